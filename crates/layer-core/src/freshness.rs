//! Makes tags, and decides whether the client's copy is still good.

use std::time::SystemTime;

use http::{HeaderMap, HeaderValue, Response, StatusCode, header::*};

/// The weak entity tag of `body`. It is the same in every build.
pub fn tag_of(body: &[u8]) -> HeaderValue {
    let mut tag = *b"W/\"00000000000000000000000000000000\"";
    for (pair, byte) in tag[3..35].chunks_exact_mut(2).zip(xxhash_rust::xxh3::xxh3_128(body).to_be_bytes()) {
        pair.copy_from_slice(&[byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]));
    }
    HeaderValue::from_bytes(&tag).expect("hex makes a header value")
}

/// Whether a response forbids keeping it.
pub fn is_no_store(response: &HeaderMap) -> bool {
    crate::headers::items(response, &CACHE_CONTROL).any(|directive| directive.eq_ignore_ascii_case(b"no-store"))
}

/// Turns `response` into its 304, with `empty` for a body.
pub fn not_modified<B>(response: &mut Response<B>, empty: B) {
    (*response.status_mut(), *response.body_mut()) = (StatusCode::NOT_MODIFIED, empty);
    for about_the_body in
        [CONTENT_TYPE, CONTENT_LENGTH, CONTENT_ENCODING, CONTENT_LANGUAGE, CONTENT_RANGE, TRANSFER_ENCODING]
    {
        response.headers_mut().remove(about_the_body);
    }
}

/// What the client says it has.
#[derive(Debug)]
pub enum Condition {
    /// The lines of `If-None-Match`.
    NoneMatch(Vec<HeaderValue>),
    /// The date of `If-Modified-Since`.
    ModifiedSince(SystemTime),
}

impl Condition {
    /// The condition in a request's headers, if there is one.
    #[inline]
    pub fn of(request: &HeaderMap) -> Option<Self> {
        if request.contains_key(IF_NONE_MATCH) {
            return Some(Self::NoneMatch(request.get_all(IF_NONE_MATCH).iter().cloned().collect()));
        }
        date(crate::headers::only(request, &IF_MODIFIED_SINCE)).map(Self::ModifiedSince)
    }

    /// Whether the client has the response with these headers.
    pub fn is_fresh(&self, response: &HeaderMap) -> bool {
        match self {
            Self::ModifiedSince(known) => date(response.get(LAST_MODIFIED)).is_some_and(|modified| modified <= *known),
            Self::NoneMatch(lines) => {
                let current = response.get(ETAG).and_then(|tag| opaque_tags(tag.as_bytes()).next());
                lines.iter().any(|line| line == "*" || opaque_tags(line.as_bytes()).any(|known| Some(known) == current))
            }
        }
    }
}

/// The time in a header such as `Date`, if it is valid.
pub fn date(value: Option<&HeaderValue>) -> Option<SystemTime> {
    httpdate::parse_http_date(value?.to_str().ok()?).ok()
}

/// The quoted part of each tag in a list, up to the first malformed one. A tag may hold commas.
fn opaque_tags(mut list: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let tag = &list[list.iter().position(|byte| !b", \t".contains(byte))?..];
        let quoted = tag.strip_prefix(b"W/").unwrap_or(tag).strip_prefix(b"\"")?;
        let (opaque, rest) = quoted.split_at(quoted.iter().position(|byte| *byte == b'"')?);
        list = &rest[1..];
        Some(opaque)
    })
}
