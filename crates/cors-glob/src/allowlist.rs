//! Decides whether an origin is allowed, in time that does not grow with the number of domains.

use globset::{Candidate, GlobBuilder, GlobSet};
use hashbrown::HashMap;

use crate::{
    origin::{MAX_HOST_LEN, Origin},
    pattern::{Endpoint, Pattern},
};

#[derive(Debug, Default)]
pub(crate) struct Allowlist {
    allows_null: bool,
    by_domain: HashMap<String, Vec<Rule>>,
}

/// What may stand before one domain, on one scheme and port.
#[derive(Debug)]
struct Rule {
    endpoint: Endpoint,
    nothing: bool,
    one_label: bool,
    any_labels: bool,
    globs: Option<GlobSet>,
}

impl Allowlist {
    /// `origins` does not hold `*`.
    pub(crate) fn new<'a>(origins: impl Iterator<Item = &'a str>, credentials: bool) -> Result<Self, String> {
        let mut allowlist = Self::default();
        let mut wildcards: HashMap<String, Vec<(Endpoint, Vec<String>)>> = HashMap::new();
        for text in origins {
            let is_null = text.eq_ignore_ascii_case("null");
            let patterns = if is_null {
                Vec::new()
            } else {
                Pattern::parse(text).map_err(|fix| format!("{text:?} can never match: {fix}"))?
            };
            if credentials && (is_null || !patterns.iter().all(Pattern::has_fixed_domain)) {
                return Err(too_wide_for_credentials(text));
            }
            allowlist.allows_null |= is_null;
            for Pattern { endpoint, wildcard, domain } in patterns {
                let groups = wildcards.entry(domain).or_default();
                match groups.iter_mut().find(|(known, _)| *known == endpoint) {
                    Some((_, group)) => group.push(wildcard),
                    None => groups.push((endpoint, vec![wildcard])),
                }
            }
        }
        for (domain, groups) in wildcards {
            let rules = groups.into_iter().map(|(endpoint, wildcards)| Rule::new(endpoint, &wildcards));
            allowlist.by_domain.insert(domain, rules.collect::<Result<_, _>>().map_err(|error| error.to_string())?);
        }
        Ok(allowlist)
    }

    /// The error says why not.
    pub(crate) fn check(&self, origin: &str) -> Result<(), &'static str> {
        if origin.bytes().fold(false, |any, byte| any | byte.is_ascii_uppercase()) {
            return self.check(&origin.to_ascii_lowercase());
        }
        if origin == "null" {
            return if self.allows_null { Ok(()) } else { Err("`null` is not listed") };
        }
        let origin = Origin::parse(origin).ok_or(MALFORMED)?;
        let mut reason = "its host matches no pattern";
        for (labels, domain) in splits(origin.host) {
            for rule in self.by_domain.get(domain).into_iter().flatten().filter(|rule| rule.admits(labels)) {
                if rule.endpoint.admits(&origin) {
                    return Ok(());
                }
                reason = "its host matches, but not its scheme or port";
            }
        }
        Err(reason)
    }
}

pub(crate) const MALFORMED: &str = "it is not an origin";

pub(crate) fn too_wide_for_credentials(pattern: &str) -> String {
    format!(
        "{pattern:?} would let any site call with a user's credentials; \
         name a domain, as in \"*.example.com\", or turn `credentials` off"
    )
}

/// `a.b` gives `("", "a.b")`, `("a", "b")` and `("a.b", "")`.
fn splits(host: &str) -> impl Iterator<Item = (&str, &str)> {
    let dots = host.bytes().enumerate().filter(|(_, byte)| *byte == b'.');
    [("", host)].into_iter().chain(dots.map(|(at, _)| (&host[..at], &host[at + 1..]))).chain([(host, "")])
}

impl Rule {
    fn new(endpoint: Endpoint, wildcards: &[String]) -> Result<Self, globset::Error> {
        let has = |wildcard: &str| wildcards.iter().any(|given| given == wildcard);
        // Labels become path segments, so that `*` stops at a dot. A glob's `**` may match nothing; ours may not.
        let globs: Vec<_> = wildcards
            .iter()
            .filter(|wildcard| !matches!(wildcard.as_str(), "" | "*" | "**"))
            .map(|wildcard| {
                GlobBuilder::new(&wildcard.replace('.', "/").replace("**", "**/*")).literal_separator(true).build()
            })
            .collect::<Result<_, _>>()?;
        let globs = if globs.is_empty() { None } else { Some(GlobSet::new(globs)?) };
        Ok(Self { endpoint, nothing: has(""), one_label: has("*"), any_labels: has("**"), globs })
    }

    fn admits(&self, labels: &str) -> bool {
        if labels.is_empty() {
            return self.nothing;
        }
        self.any_labels
            || (self.one_label && labels.bytes().all(|byte| byte != b'.'))
            || self.globs.as_ref().is_some_and(|globs| {
                let mut path = [0; MAX_HOST_LEN];
                for (slot, byte) in path.iter_mut().zip(labels.bytes()) {
                    *slot = if byte == b'.' { b'/' } else { byte };
                }
                globs.is_match_candidate(&Candidate::from_bytes(&path[..labels.len()]))
            })
    }
}
