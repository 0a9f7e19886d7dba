use std::fmt;

use http::HeaderValue;

/// Who a caller has proved to be, found in the request's extensions.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Identity(HeaderValue);

impl Identity {
    const MAX_BYTES: usize = 256;

    /// Makes an identity of `name`, unless it is empty, is over 256 bytes, holds a control character, or has a space at
    /// either end, which a header would lose.
    pub fn new(name: &str) -> Option<Self> {
        let is_fit =
            (1..=Self::MAX_BYTES).contains(&name.len()) && name.trim() == name && !name.contains(char::is_control);
        HeaderValue::from_bytes(name.as_bytes()).ok().filter(|_| is_fit).map(Self)
    }

    /// The name.
    pub fn as_str(&self) -> &str {
        str::from_utf8(self.0.as_bytes()).unwrap_or_default()
    }

    /// The name as a header value.
    pub fn header_value(&self) -> &HeaderValue {
        &self.0
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
