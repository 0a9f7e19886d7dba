use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use layer_core::{Secret, options};

/// Each key with its secret.
pub type ApiKeys = BTreeMap<String, Secret>;

options! {
    /// Settings of [`AuthLayer`](crate::AuthLayer).
    pub struct AuthOptions {
        /// Headers that a request must have, whatever else it proves.
        pub require: Vec<String> = Vec::new(),
        /// The keys that may call, each with its secret.
        pub api_keys: ApiKeys = ApiKeys::new(),
        /// The header of the key.
        pub key_header: String = "x-api-key",
        /// The header of the secret.
        pub secret_header: String = "x-api-secret",
        /// Which bearer tokens are accepted.
        pub jwt: Option<JwtOptions> = None,
        /// The request header that passes the identity on.
        pub identity_header: String = "x-identity",
        /// Allows `require` with no check, so that any value passes, for an upstream to judge.
        pub allow_unchecked: bool = false,
    }
}

impl AuthOptions {
    /// Adds one of the `api_keys`.
    #[must_use]
    pub fn api_key(mut self, key: impl Into<String>, secret: impl Into<String>) -> Self {
        self.api_keys.insert(key.into(), Secret::new(secret.into()));
        self
    }
}

options! {
    /// Which bearer tokens are accepted.
    pub struct JwtOptions {
        /// The one algorithm, such as `RS256`, `ES256`, `EdDSA` or `HS256`. Required.
        pub algorithm: String = "",
        /// What `iss` must be. Required.
        pub issuer: String = "",
        /// What `aud` must be or contain. Required.
        pub audience: String = "",
        /// The shared secret, or the public key as PEM text.
        pub key: Option<Secret> = None,
        /// A file of keys, in place of `key`. A token's `kid` picks one.
        pub jwks_file: Option<PathBuf> = None,
        /// How far the issuer's clock may be from ours.
        #[serde(with = "layer_core::units::duration")]
        pub leeway: Duration = Duration::from_secs(5),
        /// The claim that names the caller.
        pub identity_claim: String = "sub",
        /// Leaves the token in the request, for an upstream that reads its other claims.
        pub forward: bool = false,
    }
}
