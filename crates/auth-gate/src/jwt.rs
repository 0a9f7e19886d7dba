//! Bearer tokens.

use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey, Validation,
    jwk::{Jwk, PublicKeyUse},
};
use layer_core::{Identity, Reloading, SettingError};
use serde_json::{Map, Value};

use crate::JwtOptions;

pub(crate) struct Jwt {
    validation: Validation,
    keys: Keys,
    identity_claim: String,
}

enum Keys {
    One(DecodingKey),
    /// Each with its `kid`.
    Set(Reloading<Vec<(Option<String>, DecodingKey)>>),
}

impl Jwt {
    pub(crate) fn new(options: &JwtOptions) -> Result<Self, SettingError> {
        // With two providers compiled in, the library would panic on the first token.
        let _ = jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER.install_default();
        let algorithm: Algorithm = options.algorithm.parse().map_err(|_| {
            SettingError::new(
                "jwt.algorithm",
                "name the one that the issuer uses, such as RS256, ES256, EdDSA or HS256",
            )
        })?;
        for (setting, value) in [
            ("jwt.issuer", &options.issuer),
            ("jwt.audience", &options.audience),
            ("jwt.identityClaim", &options.identity_claim),
        ] {
            if value.is_empty() {
                return Err(SettingError::new(setting, "it is required"));
            }
        }
        if options.leeway.as_secs() > 3600 {
            return Err(SettingError::new("jwt.leeway", "give an hour at most"));
        }
        let keys = match (&options.key, &options.jwks_file) {
            (Some(key), None) => one_key(key.expose(), algorithm).map(Keys::One),
            (None, Some(file)) => {
                Reloading::new(vec![("jwksFile", file.clone())], move |files| key_set(&files[0], algorithm))
                    .map(Keys::Set)
            }
            _ => Err("give either `key` or `jwksFile`".into()),
        };

        let mut validation = Validation::new(algorithm);
        validation.set_issuer(&[&options.issuer]);
        validation.set_audience(&[&options.audience]);
        validation.set_required_spec_claims(&["iss", "aud", "exp"]);
        (validation.validate_nbf, validation.leeway) = (true, options.leeway.as_secs());
        let keys = keys.map_err(|problem| SettingError::new("jwt", problem))?;
        Ok(Self { validation, keys, identity_claim: options.identity_claim.clone() })
    }

    pub(crate) fn check(&self, token: &[u8]) -> Option<Identity> {
        self.verify(token).inspect_err(|reason| tracing::debug!(reason, "a bearer token was refused")).ok()
    }

    fn verify(&self, token: &[u8]) -> Result<Identity, &'static str> {
        let decode = |key| jsonwebtoken::decode::<Map<String, Value>>(token, key, &self.validation).map_err(reason);
        let set;
        let decoded = match &self.keys {
            Keys::One(key) => decode(key)?,
            Keys::Set(keys) => {
                set = keys.get();
                let wanted = jsonwebtoken::decode_header(token).map_err(reason)?.kid;
                let is_only_choice = |id: &Option<String>| set.len() == 1 && (id.is_none() || wanted.is_none());
                let key = set.iter().find(|(id, _)| *id == wanted || is_only_choice(id));
                decode(&key.ok_or("its `kid` is not in the JWKS file")?.1)?
            }
        };
        if decoded.header.crit.is_some() {
            return Err("it has critical extensions");
        }
        let identity = match decoded.claims.get(&self.identity_claim) {
            Some(Value::String(name)) => Identity::new(name),
            Some(Value::Number(number)) => Identity::new(&number.to_string()),
            _ => None,
        };
        identity.ok_or("it has no usable identity claim")
    }
}

/// Our own words, since the library's may quote the token.
fn reason(error: jsonwebtoken::errors::Error) -> &'static str {
    use jsonwebtoken::errors::ErrorKind::*;
    match error.kind() {
        ExpiredSignature => "it has expired",
        ImmatureSignature => "it is not valid yet",
        InvalidIssuer => "its issuer is wrong",
        InvalidAudience => "its audience is wrong",
        InvalidAlgorithm => "its algorithm is wrong",
        InvalidSignature => "its signature is wrong",
        MissingRequiredClaim(_) => "it lacks `iss`, `aud` or `exp`",
        _ => "it is malformed",
    }
}

fn one_key(text: &str, algorithm: Algorithm) -> Result<DecodingKey, String> {
    let (bytes, family) = (text.as_bytes(), algorithm.family());
    // Anyone who has a public key could sign with it as an HMAC secret.
    if family == AlgorithmFamily::Hmac && text.contains("-----BEGIN") {
        return Err(format!("`key` is PEM, but {algorithm:?} takes a shared secret"));
    }
    let key = match family {
        AlgorithmFamily::Hmac => DecodingKey::from_secret(bytes),
        AlgorithmFamily::Rsa => DecodingKey::from_rsa_pem(bytes),
        AlgorithmFamily::Ec => DecodingKey::from_ec_pem(bytes),
        _ => DecodingKey::from_ed_pem(bytes),
    };
    key.ok().filter(|key| fits(key, algorithm) && !text.contains("PRIVATE KEY-----")).ok_or_else(|| match family {
        AlgorithmFamily::Hmac => "`key` is empty or short; an HMAC secret needs 32 bytes or more".into(),
        _ => format!("`key` is not the PEM text of a public key for {algorithm:?}"),
    })
}

fn fits(key: &DecodingKey, algorithm: Algorithm) -> bool {
    let is_weak = key.family() == AlgorithmFamily::Hmac && key.try_get_as_bytes().is_ok_and(|secret| secret.len() < 32);
    key.family() == algorithm.family() && !is_weak
}

/// Keys for other algorithms and uses are left out, as RFC 7517 asks.
fn key_set(file: &[u8], algorithm: Algorithm) -> Result<Vec<(Option<String>, DecodingKey)>, String> {
    let set: Value = serde_json::from_slice(file).map_err(|error| format!("`jwksFile` is not JSON: {error}"))?;
    let usable = |key: &Value| {
        let jwk: Jwk = serde_json::from_value(key.clone()).ok()?;
        let is_meant = key["alg"].as_str().is_none_or(|named| named.parse().ok() == Some(algorithm))
            && jwk.common.public_key_use.as_ref().is_none_or(|usage| *usage == PublicKeyUse::Signature);
        let key = DecodingKey::from_jwk(&jwk).ok().filter(|key| is_meant && fits(key, algorithm))?;
        Some((jwk.common.key_id, key))
    };
    let keys: Vec<_> = set["keys"].as_array().into_iter().flatten().filter_map(usable).collect();
    if keys.is_empty() { Err(format!("`jwksFile` has no key for {algorithm:?} under `keys`")) } else { Ok(keys) }
}
