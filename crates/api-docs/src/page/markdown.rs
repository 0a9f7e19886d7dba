//! Descriptions, which are CommonMark from anyone.

use std::fmt;

use askama::filters::HtmlSafe;
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};

/// Shows as HTML in which the text's own HTML stays text, and nothing loads or runs.
#[derive(Clone, Copy, Default)]
pub(super) struct Markdown<'a>(pub(super) &'a str);

impl HtmlSafe for Markdown<'_> {}

/// An address of the web or of mail, or a relative one.
pub(super) fn is_safe_link(url: &str) -> bool {
    let start = url.split(['/', '?', '#']).next().unwrap_or_default();
    start
        .split_once(':')
        .is_none_or(|(scheme, _)| ["http", "https", "mailto"].iter().any(|safe| safe.eq_ignore_ascii_case(scheme)))
}

/// The page's own headings take the first three levels.
fn demote(level: HeadingLevel) -> HeadingLevel {
    HeadingLevel::try_from(level as usize + 3).unwrap_or(HeadingLevel::H6)
}

impl fmt::Display for Markdown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.trim().is_empty() {
            return Ok(());
        }
        // For each open link or image, whether it was kept.
        let mut links = Vec::new();
        let events =
            Parser::new_ext(self.0, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).filter_map(|event| {
                Some(match event {
                    Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
                    Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
                    Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
                    // An image becomes a link, since loading it would call another host.
                    Event::Start(
                        Tag::Link { link_type, dest_url, title, id } | Tag::Image { link_type, dest_url, title, id },
                    ) => {
                        let is_kept = is_safe_link(&dest_url) && links.is_empty();
                        links.push(is_kept);
                        is_kept.then_some(Event::Start(Tag::Link { link_type, dest_url, title, id }))?
                    }
                    Event::End(TagEnd::Link | TagEnd::Image) => links.pop()?.then_some(Event::End(TagEnd::Link))?,
                    // Alignment would be an inline style, which the policy refuses.
                    Event::Start(Tag::Table(_)) => Event::Start(Tag::Table(Vec::new())),
                    Event::Start(Tag::Heading { level, .. }) => Event::Start(Tag::Heading {
                        level: demote(level),
                        id: None,
                        classes: Vec::new(),
                        attrs: Vec::new(),
                    }),
                    Event::End(TagEnd::Heading(level)) => Event::End(TagEnd::Heading(demote(level))),
                    event => event,
                })
            });
        f.write_str(r#"<div class="prose">"#)?;
        pulldown_cmark::html::write_html_fmt(&mut *f, events)?;
        f.write_str("</div>")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shown(text: &str) -> String {
        Markdown(text).to_string().replace(r#"<div class="prose">"#, "").replace("</div>", "").replace('\n', "")
    }

    #[test]
    fn formatting_stays_and_what_could_run_or_load_does_not() {
        for (text, html) in [
            (
                "**a** `<b>` [c](https://example.com/x)",
                r#"<p><strong>a</strong> <code>&lt;b&gt;</code> <a href="https://example.com/x">c</a></p>"#,
            ),
            ("# Title", "<h4>Title</h4>"),
            ("<script>x</script>", "<p>&lt;script&gt;x&lt;/script&gt;</p>"),
            ("[a](JavaScript:x) [b](java&#9;script:x) [c](data:text/html,x) <vbscript:x>", "<p>a b c vbscript:x</p>"),
            ("![a](https://example.com/a.png)", r#"<p><a href="https://example.com/a.png">a</a></p>"#),
            ("[![a](/a.png)](/b?c:d)", r#"<p><a href="/b?c:d">a</a></p>"#),
            ("|a|\n|:-:|", "<table><thead><tr><th>a</th></tr></thead><tbody></tbody></table>"),
        ] {
            assert_eq!(shown(text), html);
        }
    }

    proptest! {
        #![proptest_config(layer_contract::support::seeded())]

        #[test]
        fn no_text_makes_a_script_an_image_or_a_script_link(
            text in "(<script>|<img src=x>|javascript:|\\[|\\]|\\(|\\)|!|<|>|\"|`|\n| |a|&#106;|avascript:){0,24}"
        ) {
            let html = shown(&text);
            prop_assert!(!["<script", "<img", "href=\"javascript:"].iter().any(|bad| html.contains(bad)), "{html}");
        }
    }
}
