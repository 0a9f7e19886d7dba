//! `Cache-Control`, of a request or a response.

use std::time::Duration;

use http::{
    HeaderMap,
    header::{CACHE_CONTROL, PRAGMA},
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Directives {
    pub(crate) no_store: bool,
    pub(crate) no_cache: bool,
    pub(crate) private: bool,
    pub(crate) public: bool,
    pub(crate) must_revalidate: bool,
    pub(crate) only_if_cached: bool,
    pub(crate) max_age: Option<Duration>,
    pub(crate) s_maxage: Option<Duration>,
    pub(crate) min_fresh: Option<Duration>,
    pub(crate) max_stale: Option<Duration>,
    pub(crate) stale_while_revalidate: Option<Duration>,
    pub(crate) stale_if_error: Option<Duration>,
}

/// RFC 9111 takes anything greater as this.
const LONGEST: Duration = Duration::from_secs(1 << 31);

/// None if it is not a number.
pub(crate) fn seconds(digits: &[u8]) -> Option<Duration> {
    let add =
        |sum: u64, digit: &u8| Some((sum * 10 + u64::from(char::from(*digit).to_digit(10)?)).min(LONGEST.as_secs()));
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty()).map(Duration::from_secs)
}

impl Directives {
    #[inline]
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        let mut found = Self::default();
        let mut lines = headers.get_all(CACHE_CONTROL).into_iter().peekable();
        if lines.peek().is_none() {
            found.no_cache =
                headers.get(PRAGMA).is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"no-cache"));
        }
        lines.for_each(|line| found.read(&line.as_bytes().to_ascii_lowercase()));
        found
    }

    /// Whatever is in doubt is read in the way that shares least.
    fn read(&mut self, line: &[u8]) {
        let mut is_quoted = false;
        for item in line.split(|byte| matches!(byte, b',' | b';')) {
            let mut parts = item.splitn(2, |byte| *byte == b'=').map(<[u8]>::trim_ascii);
            let (name, value) = (parts.next().unwrap_or_default(), parts.next());
            let number =
                value.map(|value| value.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(value));
            let shorten = |slot: &mut Option<Duration>, if_bare| {
                let given = number.map_or(if_bare, |number| seconds(number).unwrap_or_default());
                *slot = Some(slot.map_or(given, |earlier| earlier.min(given)));
            };
            match name {
                b"no-store" => self.no_store = true,
                b"no-cache" => self.no_cache = true,
                b"private" => self.private = true,
                b"must-revalidate" | b"proxy-revalidate" => self.must_revalidate = true,
                _ if is_quoted => {}
                b"public" => self.public |= value.is_none(),
                b"only-if-cached" => self.only_if_cached = true,
                b"max-age" => shorten(&mut self.max_age, Duration::ZERO),
                b"s-maxage" => shorten(&mut self.s_maxage, Duration::ZERO),
                b"min-fresh" => shorten(&mut self.min_fresh, Duration::ZERO),
                b"max-stale" => shorten(&mut self.max_stale, LONGEST),
                b"stale-while-revalidate" => shorten(&mut self.stale_while_revalidate, Duration::ZERO),
                b"stale-if-error" => shorten(&mut self.stale_if_error, Duration::ZERO),
                _ => {}
            }
            let quotes = item.iter().enumerate().filter(|(at, byte)| **byte == b'"' && !item[..*at].ends_with(b"\\"));
            is_quoted ^= quotes.count() % 2 == 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;
    use proptest::prelude::*;

    use super::*;

    fn of(line: &[u8]) -> Directives {
        Directives::of(&HeaderMap::from_iter([(CACHE_CONTROL, HeaderValue::from_bytes(line).unwrap())]))
    }

    #[test]
    fn doubt_shares_least() {
        for (line, expected) in [
            ("MAX-AGE=\"7\"", 7),
            ("max-age=9, max-age=3", 3),
            ("max-age=-1", 0),
            ("max-age", 0),
            ("max-age=99999999999999999999999", 1 << 31),
        ] {
            assert_eq!(of(line.as_bytes()).max_age, Some(Duration::from_secs(expected)), "{line}");
        }
        assert_eq!(of(b"note=\"a, public, max-age=9, b\""), Directives::default());
        assert!(of(b"note=\"a, b\", Public").public);
    }

    proptest! {
        #![proptest_config(layer_contract::support::seeded())]

        #[test]
        fn nothing_around_it_hides_private(before in "[ -~é]{0,40}", after in "[ -~é]{0,40}", private in "(?i-u:private)(=\"x\")?") {
            let line = format!("{before}, {private} ,{after}");
            prop_assert!(of(line.as_bytes()).private);
        }
    }
}
