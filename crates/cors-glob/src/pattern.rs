//! Reads one entry of `origins`. Errors say how to spell it instead.

use crate::origin::{Origin, Parts, is_name, parse_ipv6, parse_port, unless_default};

const MAX_EXPANSIONS: usize = 1000;

/// One scheme, one port rule and one host pattern.
#[derive(Debug)]
pub(crate) struct Pattern {
    pub(crate) endpoint: Endpoint,
    /// The labels up to the last one with a wildcard. Empty for an exact host.
    pub(crate) wildcard: String,
    /// The fixed labels after those.
    pub(crate) domain: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    scheme: String,
    port: Port,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Port {
    Any,
    /// None for the scheme's default.
    Exactly(Option<u16>),
}

impl Endpoint {
    #[inline]
    pub(crate) fn admits(&self, origin: &Origin<'_>) -> bool {
        self.scheme == origin.scheme && (self.port == Port::Any || self.port == Port::Exactly(origin.port))
    }
}

impl Pattern {
    /// The patterns that `text` stands for.
    pub(crate) fn parse(text: &str) -> Result<Vec<Self>, String> {
        let text = text.to_ascii_lowercase();
        let mut patterns = Vec::new();
        for expanded in expand_braces(text.strip_suffix('/').unwrap_or(&text))? {
            patterns.extend(Self::parse_expanded(&expanded)?);
        }
        Ok(patterns)
    }

    fn parse_expanded(text: &str) -> Result<Vec<Self>, String> {
        let authority_start = text.find("://").map_or(0, |at| at + 3);
        if let Some(path) = text[authority_start..].find(['/', '#']).filter(|at| *at > 0) {
            return Err(format!("an origin has no path; write {:?}", &text[..authority_start + path]));
        }
        if text[authority_start..].parse::<std::net::Ipv6Addr>().is_ok() {
            let (scheme, address) = text.split_at(authority_start);
            return Err(format!("an IPv6 address takes brackets; write \"{scheme}[{address}]\""));
        }
        let parts = Parts::of(text);
        let host = checked_host(parts.host)?;
        let is_bare_loopback = parts.scheme.is_none() && matches!(&*host, "localhost" | "127.0.0.1" | "[::1]");
        let schemes = match parts.scheme {
            None if !is_bare_loopback => vec!["https"],
            None | Some("*") => vec!["http", "https"],
            Some(scheme) if is_name(scheme, b"+") => vec![scheme],
            Some(_) => return Err(format!("that is not a scheme; write \"https://{host}\"")),
        };
        let (wildcard, domain) = split_at_last_wildcard(&host);
        let for_scheme = |scheme: &str| {
            let port = match parts.port {
                None if !is_bare_loopback => Port::Exactly(None),
                None | Some("*") => Port::Any,
                Some(port) => {
                    let port = parse_port(port).ok_or("the port is neither a number up to 65535 nor `*`")?;
                    Port::Exactly(unless_default(scheme, port))
                }
            };
            let endpoint = Endpoint { scheme: scheme.into(), port };
            Ok(Self { endpoint, wildcard: wildcard.into(), domain: domain.into() })
        };
        schemes.into_iter().map(for_scheme).collect()
    }

    /// Whether only hosts under one owner's domain can match.
    pub(crate) fn has_fixed_domain(&self) -> bool {
        self.wildcard.is_empty() || self.domain.contains('.') || self.domain == "localhost"
    }
}

fn checked_host(host: &str) -> Result<String, String> {
    if let Some(address) = parse_ipv6(host) {
        return Ok(format!("[{address}]"));
    }
    Err(match host {
        // A lone star means any host, not any single label.
        "*" => return Ok("**".into()),
        "any" | "all" | "true" => "to allow every origin, write \"*\"".into(),
        _ if !host.is_ascii() => "browsers send such a host in Punycode; write its `xn--` form".into(),
        _ if host.contains([',', ' ']) => "give each pattern as its own item of the list".into(),
        _ if host.starts_with('.') => format!("for subdomains, write \"*{host}\""),
        _ if host.split('.').any(|label| label.contains("**") && label != "**") => {
            "`**` stands for whole labels, as in \"**.example.com\"".into()
        }
        _ if !is_name(host, b"*?") => "that is not a host; write one such as \"*.example.com\"".into(),
        _ => return Ok(host.into()),
    })
}

fn split_at_last_wildcard(host: &str) -> (&str, &str) {
    let Some(wildcard) = host.rfind(['*', '?']) else { return ("", host) };
    match host[wildcard..].find('.') {
        Some(dot) => (&host[..wildcard + dot], &host[wildcard + dot + 1..]),
        None => (host, ""),
    }
}

/// Expanded here and not by the glob, so that each alternative has a fixed domain to be looked up by.
fn expand_braces(text: &str) -> Result<Vec<String>, String> {
    const UNBALANCED: &str = "its braces do not pair up; write them as in \"{dev,qa}.example.com\"";
    let mut expanded = vec![String::new()];
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('{') {
        let (choices, after) = after.split_once('}').filter(|(choices, _)| !choices.contains('{')).ok_or(UNBALANCED)?;
        if expanded.len() * choices.split(',').count() > MAX_EXPANSIONS {
            return Err(format!("its braces expand to over {MAX_EXPANSIONS} patterns; use a wildcard"));
        }
        let with_each_choice = |start: &String| -> Vec<_> {
            choices.split(',').map(|choice| format!("{start}{before}{}", choice.trim())).collect()
        };
        expanded = expanded.iter().flat_map(with_each_choice).collect();
        rest = after;
    }
    Ok(expanded.into_iter().map(|start| start + rest).collect())
}
