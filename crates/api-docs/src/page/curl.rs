//! The curl line of an operation.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{message::BodyKind, operation::Operation, security::Scheme};

/// Within single quotes, a shell gives nothing a meaning.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn encoded(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// With the required parameters, and a blank for each credential of `schemes`.
pub(super) fn line(operation: &Operation<'_>, server: &str, schemes: &[Scheme<'_>]) -> String {
    let (mut path, mut query, mut options) = (operation.path.to_owned(), Vec::new(), Vec::new());
    let mut add = |place: &str, name: &str, value: &str| match place {
        "path" => {
            path =
                path.replace(&format!("{{{name}}}"), &encoded(value)).replace(&format!("{{*{name}}}"), &encoded(value))
        }
        "query" => query.push(format!("{}={}", encoded(name), encoded(value))),
        "header" => options.push(format!("-H {}", quoted(&format!("{name}: {value}")))),
        "cookie" => options.push(format!("-b {}", quoted(&format!("{name}={value}")))),
        "basic" => options.push("-u 'USER:PASSWORD'".into()),
        _ => {}
    };
    for scheme in schemes {
        add(
            scheme.place,
            scheme.field,
            &format!("{}{}", scheme.prefix, if scheme.prefix.is_empty() { "KEY" } else { "TOKEN" }),
        );
    }
    for field in operation.fields.iter().filter(|field| field.is_required) {
        field.values().into_iter().for_each(|value| add(field.place, &field.name, value));
    }
    if let Some(body) = operation.sent_body() {
        if !matches!(body.kind, BodyKind::Form | BodyKind::Multipart) {
            add("header", "Content-Type", body.media_type);
        }
        let fields = operation.fields.iter().filter(|field| field.place == "form");
        let pairs = fields.flat_map(|field| field.values().into_iter().map(move |value| (field, value)));
        match body.kind {
            BodyKind::Text if !body.example.is_empty() => options.push(format!("--data-raw {}", quoted(&body.example))),
            BodyKind::Text | BodyKind::File => options.push("--data-binary @FILE".into()),
            BodyKind::Form | BodyKind::Multipart => options.extend(pairs.map(|(field, value)| match body.kind {
                BodyKind::Form => format!("--data-urlencode {}", quoted(&format!("{}={value}", encoded(&field.name)))),
                _ if field.is_file => format!("-F {}", quoted(&format!("{}=@FILE", field.name))),
                _ => format!("--form-string {}", quoted(&format!("{}={value}", field.name))),
            })),
        }
    }

    let method = match operation.method {
        "get" if operation.sent_body().is_none() => String::new(),
        "head" => "-I ".into(),
        method => format!("-X {} ", method.to_uppercase()),
    };
    let url = format!("{server}{path}{}{}", if query.is_empty() { "" } else { "?" }, query.join("&"));
    [format!("curl {method}{}", quoted(&url))].into_iter().chain(options).collect::<Vec<_>>().join(" \\\n  ")
}
