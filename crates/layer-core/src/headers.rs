//! Reads and edits headers.

use http::{
    HeaderMap, HeaderName, HeaderValue, Uri,
    header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, Entry, HOST},
};

/// The items of a comma-separated header, trimmed, from all of its lines.
pub fn items<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    headers.get_all(name).into_iter().flat_map(items_of)
}

fn items_of(line: &HeaderValue) -> impl Iterator<Item = &[u8]> {
    line.as_bytes().split(|byte| *byte == b',').map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
}

/// Adds the items of `list` that the header `name` lacks, as `Vary` needs. `*` covers every item.
#[inline]
pub fn merge(headers: &mut HeaderMap, name: HeaderName, list: HeaderValue) {
    match headers.try_entry(name) {
        Ok(Entry::Vacant(entry)) => drop(entry.try_insert(list)),
        Ok(Entry::Occupied(mut entry)) => {
            let mut merged: Vec<&[u8]> = entry.iter().flat_map(items_of).collect();
            for item in items_of(&list) {
                if !merged.iter().any(|present| *present == b"*" || present.eq_ignore_ascii_case(item)) {
                    merged.push(item);
                }
            }
            if let Ok(merged) = HeaderValue::try_from(merged.join(&b", "[..])) {
                entry.insert(merged);
            }
        }
        Err(_map_is_full) => {}
    }
}

/// Whether the content type is `media_type`, whatever its case and parameters.
pub fn has_content_type(headers: &HeaderMap, media_type: &str) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|value| {
        parameters(value.as_bytes()).next().is_some_and(|given| given.eq_ignore_ascii_case(media_type.as_bytes()))
    })
}

/// How much the request's `Accept` wants `media_type`, from 0 (ruled out) to 1000.
///
/// The most specific range decides (RFC 9110, 12.5.1). With no `Accept`, everything is welcome.
pub fn accept_quality(headers: &HeaderMap, media_type: &str) -> u16 {
    let mut ranges = items(headers, &ACCEPT).peekable();
    if ranges.peek().is_none() {
        return FULL_QUALITY;
    }
    ranges
        .filter_map(|range| {
            let mut parts = parameters(range);
            Some((specificity(parts.next()?, media_type.as_bytes())?, quality(parts)))
        })
        .max()
        .map_or(0, |(_, quality)| quality)
}

/// Whether the request's `Accept-Encoding` names `coding`, and does not rule it out.
pub fn names_encoding(headers: &HeaderMap, coding: &str) -> bool {
    items(headers, &ACCEPT_ENCODING).map(parameters).any(|mut parts| {
        parts.next().is_some_and(|name| name.eq_ignore_ascii_case(coding.as_bytes())) && quality(parts) > 0
    })
}

const FULL_QUALITY: u16 = 1000;

fn parameters(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|byte| *byte == b';').map(<[u8]>::trim_ascii)
}

fn specificity(range: &[u8], media_type: &[u8]) -> Option<u8> {
    let covers = |prefix: &[u8]| {
        prefix.ends_with(b"/") && media_type.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
    };
    match range {
        b"*/*" | b"*" => Some(0),
        [prefix @ .., b'*'] => covers(prefix).then_some(1),
        _ => range.eq_ignore_ascii_case(media_type).then_some(2),
    }
}

fn quality<'a>(mut parameters: impl Iterator<Item = &'a [u8]>) -> u16 {
    parameters
        .find_map(|parameter| match parameter {
            [b'q' | b'Q', b'=', weight @ ..] => str::from_utf8(weight).ok()?.parse::<f32>().ok(),
            _ => None,
        })
        .map_or(FULL_QUALITY, |weight| (weight.clamp(0.0, 1.0) * f32::from(FULL_QUALITY)).round() as u16)
}

/// The host that a request is for: its target's if that has one, as in HTTP/2, or else that of its first `Host` line.
#[inline]
pub fn host<'a>(uri: &'a Uri, headers: &'a HeaderMap) -> Option<&'a [u8]> {
    let of_target = uri.authority().and_then(|authority| authority.as_str().rsplit('@').next());
    of_target.map(str::as_bytes).or_else(|| headers.get(HOST).map(HeaderValue::as_bytes))
}

/// The value of a header that must not be repeated. None if it is.
#[inline]
pub fn only<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a HeaderValue> {
    let mut lines = headers.get_all(name).into_iter();
    lines.next().filter(|_| lines.next().is_none())
}

/// Removes each header whose name `is_unwanted`.
#[inline]
pub fn remove_where(headers: &mut HeaderMap, is_unwanted: impl Fn(&HeaderName) -> bool) {
    for name in headers.keys().filter(|name| is_unwanted(name)).cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
}

/// Whether an upstream could take one header name for the other, as CGI and its heirs do with `-` and `_`.
#[inline]
pub fn reads_as(name: &str, other: &str) -> bool {
    name.len() == other.len()
        && name
            .bytes()
            .zip(other.bytes())
            .all(|(a, b)| a == b || !(a.is_ascii_alphanumeric() || b.is_ascii_alphanumeric()))
}
