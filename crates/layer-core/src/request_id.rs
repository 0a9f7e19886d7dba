use std::fmt;

use http::HeaderValue;

/// The id of a request: 1 to 128 visible ASCII characters, found in the request's extensions.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RequestId(HeaderValue);

impl RequestId {
    const MAX_LEN: usize = 128;

    /// Makes an id of `value`, unless it is empty, too long, or holds anything but visible ASCII.
    pub fn new(value: impl TryInto<HeaderValue>) -> Option<Self> {
        let value: HeaderValue = value.try_into().ok()?;
        // `fold` does not stop early, which lets it vectorise.
        let visible = || value.as_bytes().iter().fold(true, |all, byte| all & byte.is_ascii_graphic());
        ((1..=Self::MAX_LEN).contains(&value.len()) && visible()).then_some(Self(value))
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        str::from_utf8(self.0.as_bytes()).unwrap_or_default()
    }

    /// The id as a header value.
    #[inline]
    pub fn header_value(&self) -> &HeaderValue {
        &self.0
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
