//! Which route a path belongs to.

use hashbrown::HashMap;
use http::{StatusCode, uri::PathAndQuery};
use layer_core::Refusal;
use percent_encoding::percent_decode_str;

use crate::refusal;

const BAD_PATH: Refusal = refusal(StatusCode::BAD_REQUEST, "bad_path", "The path has a dot segment, or is ambiguous");

/// Prefixes have no trailing slash, so the root is empty.
#[derive(Debug, Default)]
pub(crate) struct Prefixes {
    as_written: Table,
    as_loosely_read: Table,
}

#[derive(Debug, Default)]
struct Table {
    routes: HashMap<Box<[u8]>, usize>,
    longest: usize,
}

impl Table {
    fn add(&mut self, prefix: &[u8]) -> Option<usize> {
        self.longest = self.longest.max(prefix.len());
        self.routes.insert(prefix.into(), self.routes.len())
    }

    #[inline]
    fn find(&self, path: &[u8]) -> Option<usize> {
        let ends_a_segment = |end: &usize| path.get(*end).is_none_or(|byte| *byte == b'/');
        (0..=path.len().min(self.longest))
            .rev()
            .filter(ends_a_segment)
            .find_map(|end| self.routes.get(&path[..end]).copied())
    }
}

impl Prefixes {
    /// Adds the next route. The error is what is wrong with its prefix.
    pub(crate) fn add(&mut self, prefix: &str) -> Result<(), String> {
        let is_path = prefix.starts_with('/')
            && prefix.bytes().all(|byte| byte.is_ascii_graphic() && !b"*{}\"\\".contains(&byte))
            && PathAndQuery::try_from(prefix).is_ok_and(|parsed| parsed.path() == prefix);
        let Some(loose) = read_loosely(prefix).filter(|_| is_path) else {
            return Err(format!("{prefix:?} is not a prefix; write a plain path such as \"/users\", with no pattern"));
        };
        self.as_written.add(prefix.trim_end_matches('/').as_bytes());
        match self.as_loosely_read.add(&loose) {
            Some(earlier) => {
                Err(format!("{prefix:?} is also the prefix of route {earlier}, or differs only in spelling"))
            }
            None => Ok(()),
        }
    }

    /// The number of the route that has `path`, if one does.
    #[inline]
    pub(crate) fn find(&self, path: &str) -> Result<Option<usize>, &'static Refusal> {
        if !path.starts_with('/') {
            return Ok(None);
        }
        let found = self.as_written.find(path.as_bytes());
        let loosely = match has_one_reading(path) {
            true => self.as_loosely_read.find(path.as_bytes()),
            false => self.as_loosely_read.find(&read_loosely(path).ok_or(&BAD_PATH)?),
        };
        if found.is_some() && found != loosely { Err(&BAD_PATH) } else { Ok(found) }
    }
}

#[inline]
fn has_one_reading(path: &str) -> bool {
    let is_odd = |pair: &[u8]| matches!(pair, [_, b'%' | b'\\' | b';' | b'A'..=b'Z' | ..=b' '] | [b'/', b'/' | b'.']);
    !path.as_bytes().windows(2).any(is_odd)
}

/// The path as the laxest server would read it. None if that has a dot segment.
fn read_loosely(path: &str) -> Option<Vec<u8>> {
    let decoded: Vec<u8> = percent_decode_str(path).map(|byte| byte.to_ascii_lowercase()).collect();
    let mut loose = Vec::with_capacity(decoded.len());
    for segment in decoded.split(|byte| matches!(byte, b'/' | b'\\')) {
        match segment.split(|byte| matches!(byte, b';' | 0)).next().unwrap_or_default().trim_ascii() {
            b"." | b".." => return None,
            b"" => {}
            name => loose.extend([b"/", name].into_iter().flatten()),
        }
    }
    Some(loose)
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select};

    use super::*;

    const PREFIXES: [&str; 4] = ["/", "/a", "/a/b", "/B"];
    const PIECES: [&str; 16] =
        ["/", "/", "a", "b", "A", "B", ".", "..", "%2e", "%2F", "%61", ";", "\\", "%", "%20", "x"];

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4096, ..layer_contract::support::seeded() })]

        #[test]
        fn a_path_is_admitted_only_to_the_route_that_every_reading_gives(pieces in vec(select(&PIECES[..]), 0..8)) {
            let mut prefixes = Prefixes::default();
            PREFIXES.iter().for_each(|prefix| prefixes.add(prefix).unwrap());
            let path = format!("/{}", pieces.concat());
            let owner = |path: &str, fold: fn(&str) -> String| {
                let covers = |prefix: &&str| format!("{}/", fold(path)).starts_with(&format!("{}/", fold(prefix).trim_end_matches('/')));
                PREFIXES.into_iter().filter(covers).max_by_key(|prefix| prefix.len())
            };
            if let Ok(found) = prefixes.find(&path) {
                let (found, decoded) = (found.map(|index| PREFIXES[index]), percent_decode_str(&path).decode_utf8_lossy());
                prop_assert!(decoded.split(['/', '\\']).all(|segment| segment != "." && segment != ".."));
                prop_assert_eq!(found, owner(&path, str::to_owned));
                prop_assert_eq!(found, owner(&decoded, str::to_lowercase));
                prop_assert_eq!(found, owner(&path.replace("//", "/"), str::to_owned));
            } else {
                prop_assert!(pieces.iter().any(|piece| !["a", "x"].contains(piece)));
            }
        }
    }
}
