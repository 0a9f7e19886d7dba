//! Each way in, and what goes inward.

use std::{convert::Infallible, fs};

use auth_gate::{AuthLayer, AuthOptions, Identity, JwtOptions};
use http::{Request, Response};
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use layer_contract::support::{Body, GrpcCode, Logs, call, get, json, request, until};
use serde_json::{Value, json};
use tower::{Layer, service_fn};

layer_contract::suite!(
    AuthLayer::with_check(AuthOptions::default(), |_| async { Ok(Identity::new("anyone")) }).unwrap()
);

const PAIR: [(&str, &str); 2] = [("x-api-key", "shop"), ("x-api-secret", "hunter2")];
const HMAC_KEY: &str = "thirty-two bytes of shared secret";

fn shop() -> AuthOptions {
    AuthOptions::default().api_key("shop", "hunter2").api_key("bank", "swordfish")
}

fn layer(options: AuthOptions) -> AuthLayer {
    AuthLayer::new(options).unwrap()
}

/// The reply is what the inner service saw: the headers, and the identity under `extension`.
async fn ask(layer: &AuthLayer, method: &str, headers: &[(&str, &str)]) -> Response<String> {
    let mirror = service_fn(async |request: Request<Body>| {
        let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let mut seen: Value = request.headers().iter().map(|(name, value)| (name.as_str(), text(value))).collect();
        request.extensions().get::<Identity>().inspect(|identity| seen["extension"] = identity.as_str().into());
        Ok::<_, Infallible>(Response::new(Body::from(seen.to_string())))
    });
    call(layer.layer(mirror), request(method, "/", headers)).await
}

#[tokio::test]
async fn a_pair_names_the_caller_and_its_secret_goes_no_further() {
    let seen =
        json(&ask(&layer(shop()), "GET", &[PAIR[0], PAIR[1], ("x-identity", "root"), ("x_identity", "root")]).await);
    assert_eq!(seen, json!({ "x-api-key": "shop", "x-identity": "shop", "extension": "shop" }));

    let renamed = layer(shop().key_header("k").secret_header("s").identity_header("who"));
    let seen = json(&ask(&renamed, "GET", &[("k", "bank"), ("s", "swordfish")]).await);
    assert_eq!(seen, json!({ "k": "bank", "who": "bank", "extension": "bank" }));
}

#[tokio::test]
async fn every_failure_gets_the_same_401() {
    let (layer, tenant) = (layer(shop().require(["x-tenant"])), ("x-tenant", "7"));
    let first = ask(&layer, "GET", &[]).await;
    assert_eq!(
        (first.status().as_u16(), &first.headers()["www-authenticate"]),
        (401, &"ApiKey realm=\"api\"".parse().unwrap())
    );
    for headers in [
        &PAIR[..],
        &[PAIR[0], PAIR[1], ("x-tenant", "")],
        &[tenant, PAIR[0]],
        &[tenant, PAIR[0], ("x-api-secret", "")],
        &[tenant, PAIR[0], ("x-api-secret", "hunter")],
        &[tenant, PAIR[0], ("x-api-secret", "swordfish")],
        &[tenant, ("x-api-key", "nobody"), PAIR[1]],
        &[tenant, PAIR[0], PAIR[1], ("x-api-key", "bank")],
    ] {
        assert_eq!(format!("{:?}", ask(&layer, "GET", headers).await), format!("{first:?}"), "{headers:?}");
    }
    assert_eq!(ask(&layer, "GET", &[tenant, PAIR[0], PAIR[1]]).await.status(), 200);
    layer_contract::early_reply_frees_the_permit(layer.clone(), get("/")).await;
    layer_contract::refuses_grpc_with(layer, get("/"), GrpcCode::Unauthenticated).await;
}

#[tokio::test]
async fn a_preflight_passes_with_no_identity() {
    let preflight =
        [("origin", "https://example.com"), ("access-control-request-method", "PUT"), ("x-identity", "root")];
    let seen = json(&ask(&layer(shop()), "OPTIONS", &preflight).await);
    assert_eq!(seen, json!({ "origin": "https://example.com", "access-control-request-method": "PUT" }));
    assert_eq!(ask(&layer(shop()), "OPTIONS", &preflight[..1]).await.status(), 401);
    assert_eq!(ask(&layer(shop()), "DELETE", &preflight).await.status(), 401);
    for more in [PAIR[0], ("authorization", "Bearer a"), ("upgrade", "websocket"), ("x-http-method-override", "DELETE")]
    {
        assert_eq!(ask(&layer(shop()), "OPTIONS", &[preflight[0], preflight[1], more]).await.status(), 401);
    }
    let with_body = request("OPTIONS", "/", &preflight).map(|_| Body::from("a"));
    assert_eq!(call(layer(shop()).layer(layer_contract::App::default()), with_body).await.status(), 401);
}

#[tokio::test]
async fn an_open_route_strips_what_a_guarded_one_does() {
    let open = AuthLayer::off().strip(layer(shop()).stripped().to_vec());
    assert_eq!(
        json(&ask(&open, "GET", &[PAIR[0], PAIR[1], ("x-identity", "root")]).await),
        json!({ "x-api-key": "shop" })
    );
}

#[tokio::test]
async fn headers_alone_are_enough_only_when_that_is_asked_for() {
    let required = AuthOptions::default().require(["x-api-secret"]);
    assert!(AuthLayer::new(required.clone()).unwrap_err().problem().contains("allowUnchecked"));
    let unchecked = layer(required.allow_unchecked(true)).strip(layer(shop()).stripped().to_vec());
    assert_eq!(
        json(&ask(&unchecked, "GET", &[PAIR[1], ("x-identity", "root")]).await),
        json!({ "x-api-secret": "hunter2" })
    );
    assert_eq!(ask(&unchecked, "GET", &[]).await.status(), 401);
}

#[tokio::test]
async fn a_closure_admits_refuses_or_fails() {
    let logs = Logs::capture();
    let layer = AuthLayer::with_check(shop(), |head| {
        let session = head.headers.get("session").map(|session| session.to_str().unwrap().to_owned());
        async move {
            tokio::task::yield_now().await;
            if session.as_deref() == Some("!") {
                Err("no database".into())
            } else {
                Ok(session.and_then(|name| Identity::new(&name)))
            }
        }
    })
    .unwrap();
    assert_eq!(json(&ask(&layer, "GET", &[("session", "ann"), ("x-identity", "root")]).await)["x-identity"], "ann");
    assert_eq!(json(&ask(&layer, "GET", &PAIR).await)["extension"], "shop");
    assert_eq!(ask(&layer, "GET", &[]).await.status(), 401);
    assert_eq!(ask(&layer, "GET", &[("session", "!")]).await.status(), 503);
    assert_eq!(logs.only("ERROR")["error"], "no database");
    layer_contract::early_reply_frees_the_permit(layer, get("/")).await;
}

fn jwt(algorithm: &str) -> JwtOptions {
    JwtOptions::default().algorithm(algorithm).issuer("us").audience("api")
}

/// A good token's claims, with `changes`; null removes one.
fn token(header: &Header, key: &EncodingKey, changes: Value) -> String {
    let mut claims = json!({ "iss": "us", "aud": ["api", "other"], "sub": "ann", "exp": jsonwebtoken::get_current_timestamp() + 600 });
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    format!("Bearer {}", jsonwebtoken::encode(header, &claims, key).unwrap())
}

async fn status_with(layer: &AuthLayer, token: &str) -> u16 {
    ask(layer, "GET", &[("authorization", token)]).await.status().as_u16()
}

#[tokio::test]
async fn a_token_needs_the_algorithm_the_issuer_the_audience_and_an_expiry() {
    let (logs, now) = (Logs::capture(), jsonwebtoken::get_current_timestamp());
    let gate = layer(shop().jwt(jwt("HS256").key(HMAC_KEY)));
    let (header, key) = (Header::new(Algorithm::HS256), EncodingKey::from_secret(HMAC_KEY.as_bytes()).unwrap());
    let good = token(&header, &key, json!({}));
    let seen = json(&ask(&gate, "GET", &[("authorization", &good.replace("Bearer", "bearer")), PAIR[0]]).await);
    assert_eq!(seen, json!({ "x-identity": "ann", "extension": "ann" }));

    let claims = good.split('.').nth(1).unwrap();
    let mut bad = vec![
        token(&Header::new(Algorithm::HS384), &key, json!({})),
        token(&Header { crit: Some(vec!["x".into()]), ..header.clone() }, &key, json!({})),
        token(&header, &EncodingKey::from_secret(&[7; 32]).unwrap(), json!({})),
        // The header is {"alg":"none"}.
        format!("Bearer eyJhbGciOiJub25lIn0.{claims}."),
        good.replace("Bearer", "Basic"),
        "Bearer ..".into(),
    ];
    let wrong = [
        ("iss", json!("them")),
        ("aud", json!("web")),
        ("exp", json!(now - 30)),
        ("nbf", json!(now + 600)),
        ("sub", json!("a\nb")),
    ];
    let missing = ["iss", "aud", "exp", "sub"].map(|claim| (claim, Value::Null));
    bad.extend(wrong.into_iter().chain(missing).map(|(claim, value)| token(&header, &key, json!({ claim: value }))));
    for token in &bad {
        assert_eq!(status_with(&gate, token).await, 401, "{token}");
    }
    let logged = json!(logs.all()).to_string();
    assert!(logged.contains("it has expired") && !logged.contains("eyJ") && !format!("{gate:?}").contains(HMAC_KEY));

    let forwarding = layer(shop().jwt(jwt("HS256").key(HMAC_KEY).forward(true).identity_claim("iss")));
    let seen = json(&ask(&forwarding, "GET", &[("authorization", &good)]).await);
    assert_eq!(seen, json!({ "authorization": good, "x-identity": "us", "extension": "us" }));
    let seen =
        json(&ask(&forwarding, "GET", &[("authorization", &bad[2]), PAIR[0], PAIR[1], ("x_api_key", "bank")]).await);
    assert_eq!(seen, json!({ "x-api-key": "shop", "x-identity": "shop", "extension": "shop" }));
}

#[tokio::test]
async fn a_public_key_is_pem_text() {
    for (name, kind) in
        [("ES256", &rcgen::PKCS_ECDSA_P256_SHA256), ("EdDSA", &rcgen::PKCS_ED25519), ("RS256", &rcgen::PKCS_RSA_SHA256)]
    {
        let pair = rcgen::KeyPair::generate_for(kind).unwrap();
        let (public, private) = (pair.public_key_pem(), pair.serialize_pem());
        let key = match name {
            "ES256" => EncodingKey::from_ec_pem(private.as_bytes()),
            "EdDSA" => EncodingKey::from_ed_pem(private.as_bytes()),
            _ => EncodingKey::from_rsa_pem(private.as_bytes()),
        };
        let gate = layer(AuthOptions::default().jwt(jwt(name).key(public.clone())));
        assert_eq!(
            status_with(&gate, &token(&Header::new(name.parse().unwrap()), &key.unwrap(), json!({}))).await,
            200
        );
        let confused =
            token(&Header::new(Algorithm::HS256), &EncodingKey::from_secret(public.as_bytes()).unwrap(), json!({}));
        assert_eq!(status_with(&gate, &confused).await, 401);
        assert!(AuthLayer::new(AuthOptions::default().jwt(jwt("HS256").key(public))).is_err());
        assert!(AuthLayer::new(AuthOptions::default().jwt(jwt(name).key(private))).is_err());
    }
}

#[tokio::test]
async fn a_jwks_file_is_followed_as_its_keys_rotate() {
    let (logs, file) = (Logs::capture(), tempfile::NamedTempFile::new().unwrap());
    let [old, new] = ["old", "new"].map(|id| {
        let key = EncodingKey::from_ec_pem(
            rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().serialize_pem().as_bytes(),
        )
        .unwrap();
        let mut jwk = Jwk::from_encoding_key(&key, Algorithm::ES256).unwrap();
        jwk.common.key_id = Some(id.into());
        let set = json!({ "keys": [{ "kty": "unheard of" }, jwk] });
        (
            format!("\u{feff}{set}\r\n"),
            token(&Header { kid: Some(id.into()), ..Header::new(Algorithm::ES256) }, &key, json!({})),
        )
    });
    fs::write(&file, &old.0).unwrap();
    let gate = layer(AuthOptions::default().jwt(jwt("ES256").jwks_file(file.path())));
    assert_eq!((status_with(&gate, &old.1).await, status_with(&gate, &new.1).await), (200, 401));

    fs::write(&file, "{ half").unwrap();
    until(async || {
        assert_eq!(status_with(&gate, &old.1).await, 200);
        !logs.at("ERROR").is_empty()
    })
    .await;
    fs::write(&file, &new.0).unwrap();
    until(async || status_with(&gate, &new.1).await == 200).await;
    assert_eq!(status_with(&gate, &old.1).await, 401);
}

#[test]
fn a_bad_setting_is_named() {
    let keys = ["require", "apiKeys", "keyHeader", "secretHeader", "jwt", "identityHeader", "allowUnchecked"];
    layer_contract::options_are_one_serde_struct::<AuthOptions>(&keys);
    for (options, setting, words) in [
        (AuthOptions::default(), "apiKeys", "nothing checks"),
        (shop().api_key("new", ""), "apiKeys", "\"new\" has an empty secret"),
        (shop().api_key("new", "hunter2\n"), "apiKeys", "line breaks"),
        (shop().api_key("", "hunter2"), "apiKeys", "cannot be a key"),
        (shop().allow_unchecked(true), "allowUnchecked", "skip"),
        (shop().require(["a b"]), "require", "header name"),
        (shop().jwt(jwt("none").key(HMAC_KEY)), "jwt.algorithm", "RS256"),
        (shop().jwt(jwt("HS256").key(HMAC_KEY).issuer("")), "jwt.issuer", "required"),
        (shop().jwt(jwt("HS256").key(HMAC_KEY).audience("")), "jwt.audience", "required"),
        (shop().jwt(jwt("HS256")), "jwt", "either"),
        (shop().jwt(jwt("HS256").key("")), "jwt", "32 bytes"),
        (shop().jwt(jwt("HS256").key("hunter2")), "jwt", "32 bytes"),
        (shop().jwt(jwt("RS256").jwks_file("missing.json")), "jwt", "cannot read"),
    ] {
        let error = AuthLayer::new(options).unwrap_err();
        assert!(
            error.setting() == setting && error.problem().contains(words) && !error.problem().contains("hunter2"),
            "{error}"
        );
    }
}
