//! Our own reference page.

mod curl;
mod example;
mod field;
mod markdown;
mod message;
mod operation;
mod outline;
mod schema;
mod security;
mod walk;

use askama::Template;
use http::HeaderValue;
use serde_json::Value;

use crate::document::{plain, text};

pub(crate) const POLICY: HeaderValue = HeaderValue::from_static(
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; \
     connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
);

/// The parts of the page, for a [layout](crate::ApiDocsBuilder::layout_with). Each is HTML, escaped already.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page {
    /// What goes into `<title>`.
    pub title: String,
    /// What goes into `<head>` besides that.
    pub head: String,
    /// What goes into `<body>`.
    pub body: String,
}

impl Page {
    pub(crate) fn new(document: &Value, head: &str, body: String) -> Self {
        #[derive(Template)]
        #[template(source = "{{ self.0 }} · API reference", ext = "html")]
        struct Title<'a>(&'a str);
        const META: &str =
            r#"<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">"#;
        Self { title: html(&Title(text(&document["info"], "title"))), head: format!("{META}\n{head}"), body }
    }
}

pub(crate) type Layout = Box<dyn Fn(&Page) -> String + Send + Sync>;

pub(crate) fn plain_layout(Page { title, head, body }: &Page) -> String {
    // The empty icon spares the service a request, and its log a 404.
    format!(
        "<!doctype html>\n<html lang=\"en\" class=\"api-docs-page\">\n<head>\n{head}\n<title>{title}</title>\n\
         <link rel=\"icon\" href=\"data:,\">\n</head>\n<body>\n{body}\n</body>\n</html>\n"
    )
}

/// Where the page finds the rest.
pub(crate) struct Links {
    pub(crate) document: String,
    /// With no final slash.
    pub(crate) assets: String,
    pub(crate) try_it: bool,
}

impl Links {
    pub(crate) fn document_url(&self, version: Option<&str>) -> String {
        self.document.clone() + &version.map(version_query).unwrap_or_default()
    }
}

fn version_query(version: &str) -> String {
    format!("?version={}", form_urlencoded::byte_serialize(version.as_bytes()).collect::<String>())
}

pub(crate) fn html(template: &impl Template) -> String {
    template.render().expect("writing text to a string cannot fail")
}

pub(crate) fn render(document: &Value, version: Option<&str>, links: &Links) -> Page {
    #[derive(Template)]
    #[template(path = "head.html")]
    struct Head<'a> {
        links: &'a Links,
    }
    Page::new(document, &html(&Head { links }), html(&outline::Outline::new(document, version, links)))
}

/// An element's id. Distinct names give distinct ids, of characters that need no escape in a URL.
fn anchor(kind: &str, name: &str) -> String {
    const KEPT: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'/');
    format!("{kind}-{}", percent_encoding::utf8_percent_encode(name, KEPT)).replace('%', "~")
}
