//! The page that loads another project's viewer.

use askama::Template;
use http::{HeaderValue, Uri};
use layer_core::SettingError;
use serde_json::Value;

use crate::{
    DocsOptions, Page, Viewer,
    page::{Links, html},
};

const CDN: &str = "https://cdn.jsdelivr.net/npm";

/// A file of an npm package, and its hash.
type Pin = (&'static str, &'static str);

const SCALAR: Pin = (
    "@scalar/api-reference@1.46.4/dist/browser/standalone.js",
    "sha384-BbTs28WithFYxTDCiH0YPK5tv3MflhBVpABoMjfb9UqXa/hegSE9I4THoddKejMF",
);
const REDOC: Pin = (
    "redoc@2.5.4/bundles/redoc.standalone.js",
    "sha384-w447zOpYfw/1Tv/5AK9NfHTlQIqE3RVR6KY62jCyy9zNDgO64cMwGGP1Fj0zJVf5",
);
const SWAGGER: Pin = (
    "swagger-ui-dist@5.36.0/swagger-ui-bundle.js",
    "sha384-fUpRgC19yPykTqzdrUbdAg8NTiu16NEKf9U12J+IJWCg8/1mEI8f2+PEIz60Wyd+",
);
const SWAGGER_STYLE: Pin = (
    "swagger-ui-dist@5.36.0/swagger-ui.css",
    "sha384-z/AtSaOHGn5MJ5auAHXUypohywlIWLBZo1jeGmhdpVIbCnFhxAH92cwdV41oyINc",
);

struct Resource {
    url: String,
    integrity: String,
}

type Setting<'a> = (&'static str, &'a Option<String>);

impl Resource {
    fn new(
        (file, hash): Pin,
        (url_key, url): Setting<'_>,
        (hash_key, integrity): Setting<'_>,
    ) -> Result<Self, SettingError> {
        const HOW: &str = "`sha384-` and the output of `openssl dgst -sha384 -binary FILE | base64`";
        match (url.clone(), integrity.clone()) {
            (None, None) => Ok(Self { url: format!("{CDN}/{file}"), integrity: hash.into() }),
            (None, Some(_)) => Err(SettingError::new(hash_key, format!("it needs a `{url_key}`"))),
            (Some(_), None) => Err(SettingError::new(hash_key, format!("a `{url_key}` needs its hash; give {HOW}"))),
            (Some(url), _) if !is_plain_url(&url) => {
                Err(SettingError::new(url_key, format!("{url:?} is not a plain http(s) URL or a path from `/`")))
            }
            (_, Some(hash)) if !is_hash(&hash) => {
                Err(SettingError::new(hash_key, format!("{hash:?} is not a hash; give {HOW}")))
            }
            (Some(url), Some(integrity)) => Ok(Self { url, integrity }),
        }
    }

    /// What lets this file, and no other of its host, past the policy.
    fn source(&self) -> &str {
        if self.url.starts_with('/') { "" } else { self.url.split(['?', '#']).next().unwrap_or_default() }
    }
}

/// It goes into the policy, where `;`, `,`, `'` and `*` have meanings.
fn is_plain_url(url: &str) -> bool {
    let is_whole = url.starts_with("https://") || url.starts_with("http://");
    (is_whole || url.starts_with('/') && !url.starts_with("//"))
        && url.bytes().all(|byte| byte.is_ascii_graphic() && !b";,'*\\".contains(&byte))
        && Uri::try_from(url).is_ok()
}

/// A browser ignores a hash that it cannot read, and runs the script unchecked.
fn is_hash(text: &str) -> bool {
    let Some((algorithm, digest)) = text.split_once('-') else { return false };
    let digest = digest.trim_end_matches('=');
    matches!((algorithm, digest.len()), ("sha256", 43) | ("sha384", 64) | ("sha512", 86))
        && digest.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte))
}

pub(crate) struct Shell {
    name: &'static str,
    script: Resource,
    style: Option<Resource>,
}

impl Shell {
    pub(crate) fn new(options: &DocsOptions) -> Result<Option<Self>, SettingError> {
        let script = [("viewerUrl", &options.viewer_url), ("viewerIntegrity", &options.viewer_integrity)];
        let style = [("styleUrl", &options.style_url), ("styleIntegrity", &options.style_integrity)];
        let refuse = |settings: [Setting<'_>; 2], problem| match settings.iter().find(|(_, value)| value.is_some()) {
            Some((key, _)) => Err(SettingError::new(*key, problem)),
            None => Ok(()),
        };
        let is_swagger = options.viewer == Some(Viewer::Swagger);
        if !is_swagger {
            refuse(style, "only the `swagger` viewer has a stylesheet; leave it out")?;
        } else if options.viewer_url.is_some() && options.style_url.is_none() {
            return Err(SettingError::new("styleUrl", "your own copy of Swagger UI needs its `swagger-ui.css` too"));
        }
        let (name, pin) = match options.viewer {
            None => return refuse(script, "it needs a `viewer`").map(|()| None),
            Some(Viewer::Scalar) => ("scalar", SCALAR),
            Some(Viewer::Redoc) => ("redoc", REDOC),
            Some(Viewer::Swagger) => ("swagger", SWAGGER),
        };
        let style = is_swagger.then(|| Resource::new(SWAGGER_STYLE, style[0], style[1])).transpose()?;
        Ok(Some(Self { name, script: Resource::new(pin, script[0], script[1])?, style }))
    }

    /// The viewers write inline styles, and Redoc searches in a worker.
    pub(crate) fn policy(&self) -> HeaderValue {
        let (script, style) = (self.script.source(), self.style.as_ref().map_or("", Resource::source));
        let policy = format!(
            "default-src 'none'; script-src 'self' {script}; style-src 'self' 'unsafe-inline' {style}; worker-src blob:; \
             img-src 'self' data:; font-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
             frame-ancestors 'none'"
        );
        HeaderValue::try_from(policy).expect("the URLs are visible ASCII")
    }

    pub(crate) fn page(&self, document: &Value, version: Option<&str>, links: &Links) -> Page {
        #[derive(Template)]
        #[template(path = "viewer.html")]
        struct Head<'a> {
            shell: &'a Shell,
            links: &'a Links,
            document_url: String,
        }
        let head = html(&Head { shell: self, links, document_url: links.document_url(version) });
        Page::new(document, &head, r#"<div id="viewer"></div><noscript>This page needs JavaScript.</noscript>"#.into())
    }
}
