use http::{HeaderMap, HeaderName, HeaderValue};
use layer_core::SettingError;

/// What to do about one header. In config: `true`, `false` or the value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Header {
    /// Set it to its usual value.
    On,
    /// Do not set it.
    Off,
    /// Set it to this.
    Value(String),
}

impl From<&str> for Header {
    fn from(value: &str) -> Self {
        Self::Value(value.into())
    }
}

layer_core::options! {
    /// Settings of [`SecureHeadersLayer`](crate::SecureHeadersLayer).
    pub struct SecureHeadersOptions {
        /// Turns the layer off.
        pub disable: bool = false,
        /// What pages may load and run.
        pub content_security_policy: Header = Header::On,
        /// Whether pages may embed only what opts in.
        pub cross_origin_embedder_policy: Header = Header::Off,
        /// Whether pages share a browsing context with their openers.
        pub cross_origin_opener_policy: Header = Header::On,
        /// Who may embed these resources.
        pub cross_origin_resource_policy: Header = Header::Off,
        /// Whether pages are isolated by origin.
        pub origin_agent_cluster: Header = Header::On,
        /// Which device features pages may use.
        pub permissions_policy: Header = Header::Off,
        /// What pages tell other sites about themselves.
        pub referrer_policy: Header = Header::On,
        /// For how long browsers insist on HTTPS.
        pub strict_transport_security: Header = Header::On,
        /// Whether browsers may guess content types.
        pub x_content_type_options: Header = Header::On,
        /// Whether browsers may resolve links ahead of time.
        pub x_dns_prefetch_control: Header = Header::On,
        /// Whether old browsers may open downloads in place.
        pub x_download_options: Header = Header::On,
        /// Who may frame pages, for browsers without `frame-ancestors`.
        pub x_frame_options: Header = Header::On,
        /// Whether plug-ins may load cross-domain policies.
        pub x_permitted_cross_domain_policies: Header = Header::On,
        /// Whether old browsers run their harmful script filter.
        pub x_xss_protection: Header = Header::On,
        /// Adds `upgrade-insecure-requests` to the content policy.
        pub upgrade_insecure_requests: bool = false,
        /// Adds `preload` to the transport header.
        pub hsts_preload: bool = false,
    }
}

const CONTENT_POLICY: &str = "default-src 'self';base-uri 'self';font-src 'self' https: data:;form-action 'self';\
    frame-ancestors 'self';img-src 'self' data:;object-src 'none';script-src 'self';script-src-attr 'none';\
    style-src 'self' https: 'unsafe-inline'";

impl SecureHeadersOptions {
    pub(crate) fn headers(&self) -> Result<HeaderMap, SettingError> {
        let upgrade = self.upgrade_insecure_requests.then_some(";upgrade-insecure-requests");
        let preload = self.hsts_preload.then_some("; preload");
        let table = [
            ("content-security-policy", &self.content_security_policy, CONTENT_POLICY, upgrade),
            ("cross-origin-embedder-policy", &self.cross_origin_embedder_policy, "require-corp", None),
            ("cross-origin-opener-policy", &self.cross_origin_opener_policy, "same-origin", None),
            ("cross-origin-resource-policy", &self.cross_origin_resource_policy, "same-origin", None),
            ("origin-agent-cluster", &self.origin_agent_cluster, "?1", None),
            ("permissions-policy", &self.permissions_policy, "camera=(), geolocation=(), microphone=()", None),
            ("referrer-policy", &self.referrer_policy, "no-referrer", None),
            (
                "strict-transport-security",
                &self.strict_transport_security,
                "max-age=31536000; includeSubDomains",
                preload,
            ),
            ("x-content-type-options", &self.x_content_type_options, "nosniff", None),
            ("x-dns-prefetch-control", &self.x_dns_prefetch_control, "off", None),
            ("x-download-options", &self.x_download_options, "noopen", None),
            ("x-frame-options", &self.x_frame_options, "SAMEORIGIN", None),
            ("x-permitted-cross-domain-policies", &self.x_permitted_cross_domain_policies, "none", None),
            ("x-xss-protection", &self.x_xss_protection, "0", None),
        ];
        // A copy keeps this size of index, so the handler's and the outer layers' headers cause no rehash.
        let mut headers = HeaderMap::with_capacity(24);
        for (name, setting, usual, suffix) in table {
            let value = match (setting, suffix) {
                (Header::Off, _) => continue,
                // A static value is cloned without counting.
                (Header::On, None) => HeaderValue::from_static(usual),
                (Header::On, _) => own_value(name, usual, suffix)?,
                (Header::Value(value), _) => own_value(name, value, suffix)?,
            };
            headers.insert(HeaderName::from_static(name), value);
        }
        Ok(headers)
    }
}

fn own_value(header: &str, value: &str, suffix: Option<&str>) -> Result<HeaderValue, SettingError> {
    let text = format!("{}{}", value.trim(), suffix.unwrap_or_default());
    let means_a_switch = ["", "0", "1", "on", "off", "yes", "no"].contains(&value.trim().to_ascii_lowercase().as_str())
        && !matches!(
            (header, value.trim()),
            ("x-dns-prefetch-control", "on" | "off") | ("x-xss-protection", "0" | "1")
        );
    HeaderValue::try_from(text).ok().filter(|_| !means_a_switch).ok_or_else(|| {
        let mut words = header.split('-');
        let first = words.next().unwrap_or_default().to_owned();
        let setting = words.fold(first, |setting, word| setting + &word[..1].to_uppercase() + &word[1..]);
        SettingError::new(
            setting,
            format!("{value:?} is not a header's value; write it on one line, or use true or false"),
        )
    })
}

#[cfg(feature = "serde")]
mod with_serde {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    use super::Header;

    impl Serialize for Header {
        fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
            match self {
                Self::Value(value) => to.serialize_str(value),
                switch => to.serialize_bool(*switch == Self::On),
            }
        }
    }

    impl<'de> Deserialize<'de> for Header {
        fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
            from.deserialize_any(Reader)
        }
    }

    struct Reader;

    impl de::Visitor<'_> for Reader {
        type Value = Header;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("true, false, or the header's value as text")
        }

        fn visit_bool<E>(self, is_on: bool) -> Result<Header, E> {
            Ok(if is_on { Header::On } else { Header::Off })
        }

        fn visit_unit<E>(self) -> Result<Header, E> {
            Ok(Header::Off)
        }

        /// A variable can only be text, and no header here takes `true` or `false` as its value.
        fn visit_str<E: de::Error>(self, text: &str) -> Result<Header, E> {
            text.to_ascii_lowercase().parse().map_or(Ok(text.into()), |is_on| self.visit_bool(is_on))
        }
    }
}
