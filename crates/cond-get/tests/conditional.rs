//! Which responses get a tag, and which requests a 304.

use std::{
    collections::VecDeque,
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll},
};

use axum::{Router, routing};
use bytes::Bytes;
use cond_get::{ConditionalGetOptions, ConditionalLayer, ConditionalOptions, EtagOptions};
use futures_util::FutureExt;
use http::{HeaderMap, Request, Response};
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use layer_contract::support::{Body, HttpService, call, get, request, seeded};
use proptest::prelude::*;
use tower::{Layer, service_fn};

layer_contract::suite!(ConditionalLayer::default());

/// XXH3's published 128-bit hash of no bytes.
const TAG_OF_NOTHING: &str = "W/\"99aa06d3014798d86001c324468d497f\"";

fn answer(
    options: ConditionalOptions,
    request: Request<Body>,
    status: u16,
    headers: &[(&str, &str)],
    size: usize,
) -> Response<String> {
    let app = service_fn(async |_| {
        let response =
            headers.iter().fold(Response::builder(), |response, (name, value)| response.header(*name, *value));
        Ok::<_, Infallible>(response.status(status).body("x".repeat(size)).unwrap())
    });
    call(ConditionalLayer::new(options).unwrap().layer(app), request).now_or_never().unwrap()
}

fn tag(method: &str, status: u16, headers: &[(&str, &str)], size: usize) -> Option<String> {
    let response = answer(ConditionalOptions::default(), request(method, "/", &[]), status, headers, size);
    assert_eq!(response.body().len(), size);
    response.headers().get("etag").map(|tag| tag.to_str().unwrap().into())
}

fn status(conditions: &[(&str, &str)], headers: &[(&str, &str)]) -> u16 {
    answer(ConditionalOptions::default(), request("GET", "/", conditions), 200, headers, 0).status().as_u16()
}

#[test]
fn a_get_200_of_up_to_1_mib_gets_a_weak_and_stable_tag() {
    assert_eq!(tag("GET", 200, &[], 0).unwrap(), TAG_OF_NOTHING);
    assert_ne!(tag("GET", 200, &[], 1 << 20).unwrap(), tag("GET", 200, &[], 1).unwrap());
    assert_eq!(tag("GET", 200, &[("etag", "\"own\"")], 1).unwrap(), "\"own\"");
    let untagged = [
        tag("GET", 200, &[], (1 << 20) + 1),
        tag("GET", 404, &[], 1),
        tag("POST", 200, &[], 1),
        tag("HEAD", 200, &[], 0),
    ];
    assert_eq!(untagged, [None, None, None, None]);
    assert_eq!(tag("GET", 200, &[("cache-control", "private, No-Store")], 1), None);
}

#[test]
fn if_none_match_takes_lists_and_stars_and_compares_weakly() {
    for (known, expected) in [
        (&["\"a,b\""][..], 304),
        (&["W/\"a,b\""], 304),
        (&["\"x\", W/\"a,b\" ,\"y\""], 304),
        (&["\"x\"", "\"a,b\""], 304),
        (&["*"], 304),
        (&["\"a\", \"b\""], 200),
        (&["a,b"], 200),
        (&["\"*\""], 200),
    ] {
        let conditions: Vec<_> = known.iter().map(|line| ("if-none-match", *line)).collect();
        assert_eq!(status(&conditions, &[("etag", "\"a,b\"")]), expected, "{known:?}");
    }
    assert_eq!(status(&[("if-none-match", TAG_OF_NOTHING)], &[]), 304);
    assert_eq!(status(&[("if-none-match", "*")], &[("cache-control", "no-store")]), 200);
    for (method, status) in [("POST", 200), ("GET", 404)] {
        assert_eq!(
            answer(ConditionalOptions::default(), request(method, "/", &[("if-none-match", "*")]), status, &[], 0)
                .status(),
            status
        );
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_list_matches_exactly_the_tags_in_it(known in prop::collection::vec(("(W/)?", "[a,*W/]{0,2}"), 1..5), current in "[a,*W/]{0,2}", gap in " ?,[ ,]{0,2}") {
        let list = known.iter().map(|(weak, tag)| format!("{weak}\"{tag}\"")).collect::<Vec<_>>().join(&gap);
        let is_listed = known.iter().any(|(_, tag)| *tag == current);
        prop_assert_eq!(status(&[("if-none-match", &list)], &[("etag", &format!("\"{current}\""))]) == 304, is_listed);
    }

    #[test]
    fn a_malformed_list_gets_304_only_if_it_has_the_tag(list in "(\"|a|W/|,| |\\*|\\\\){0,8}") {
        if status(&[("if-none-match", &list)], &[("etag", "\"a\"")]) == 304 {
            prop_assert!(list == "*" || list.contains("\"a\""));
        }
    }
}

#[test]
fn if_modified_since_counts_only_without_if_none_match() {
    let (earlier, modified) = ("Fri, 01 Jan 2027 00:00:00 GMT", "Sat, 02 Jan 2027 00:00:00 GMT");
    let headers = [("last-modified", modified)];
    assert_eq!(status(&[("if-modified-since", modified)], &headers), 304);
    assert_eq!(status(&[("if-modified-since", earlier)], &headers), 200);
    assert_eq!(status(&[("if-modified-since", "yesterday")], &headers), 200);
    assert_eq!(status(&[("if-modified-since", modified)], &[]), 200);
    assert_eq!(status(&[("if-modified-since", modified), ("if-none-match", "\"other\"")], &headers), 200);
    assert_eq!(status(&[("if-modified-since", earlier), ("if-none-match", TAG_OF_NOTHING)], &headers), 304);
}

#[tokio::test]
async fn in_a_router_a_304_keeps_its_headers_and_head_derives_nothing() {
    let kept = [("vary", "origin"), ("cache-control", "max-age=9"), ("access-control-allow-origin", "*")];
    let router = Router::new().route("/", routing::get(async move || (kept, "hi")));
    let names = |response: Response<String>| {
        response.headers().keys().map(ToString::to_string).collect::<std::collections::BTreeSet<_>>()
    };
    let inside =
        call(router.clone().layer(ConditionalLayer::default()), request("GET", "/", &[("if-none-match", "*")])).await;
    assert_eq!((inside.status().as_u16(), inside.body().as_str()), (304, ""));
    assert!(names(inside).iter().eq(["access-control-allow-origin", "cache-control", "etag", "vary"]));

    let head = call(ConditionalLayer::default().layer(router), request("HEAD", "/", &[])).await;
    assert!(head.headers()["content-length"] == "2" && !head.headers().contains_key("etag"));
}

/// Claims a size, and makes its reader wait before each frame.
struct Dribble {
    size: u64,
    frames: VecDeque<Result<Frame<Bytes>, &'static str>>,
    is_due: bool,
}

impl http_body::Body for Dribble {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, &'static str>>> {
        self.is_due = !self.is_due;
        cx.waker().wake_by_ref();
        if self.is_due { Poll::Ready(self.frames.pop_front()) } else { Poll::Pending }
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.size)
    }
}

#[tokio::test]
async fn a_sized_body_in_pieces_keeps_its_trailers_or_its_error() {
    let respond = async |size, last: fn() -> Result<Frame<Bytes>, &'static str>| {
        let frames = || [Ok(Frame::data("x".into())), Ok(Frame::data("xx".into())), last()].into();
        let app =
            service_fn(async |_| Ok::<_, Infallible>(Response::new(Dribble { size, frames: frames(), is_due: true })));
        let (head, body) = ConditionalLayer::default().layer(app).respond(get("/")).await.into_parts();
        (head.headers, body.collect().await)
    };
    let (headers, body) = respond(3, || Ok(Frame::trailers(HeaderMap::new()))).await;
    assert_eq!(headers["etag"], tag("GET", 200, &[], 3).unwrap());
    assert!(body.as_ref().unwrap().trailers().is_some() && body.unwrap().to_bytes() == "xxx");

    let (headers, body) = respond(9, || Err("disk gone")).await;
    assert_eq!((headers.get("etag"), &headers["content-length"], body.err()), (None, &9.into(), Some("disk gone")));
}

#[test]
fn each_half_turns_off() {
    let conditional = || request("GET", "/", &[("if-none-match", "*")]);
    let no_tags =
        answer(ConditionalOptions::default().etag(EtagOptions::default().disable(true)), conditional(), 200, &[], 0);
    let no_304 = answer(
        ConditionalOptions::default().conditional_get(ConditionalGetOptions::default().disable(true)),
        conditional(),
        200,
        &[],
        0,
    );
    assert_eq!(
        [no_tags, no_304].map(|response| (response.status().as_u16(), response.headers().len())),
        [(304, 0), (200, 1)]
    );
}

#[cfg(feature = "serde")]
#[test]
fn options_are_one_serde_struct() {
    layer_contract::options_are_one_serde_struct::<ConditionalOptions>(&["etag", "conditionalGet"]);
    layer_contract::options_are_one_serde_struct::<EtagOptions>(&["disable", "maxBytes"]);
}
