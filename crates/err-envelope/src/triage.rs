//! Decides what to do with a 4xx or 5xx response.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Response, header::*};
use http_body::Body;
use layer_core::{Final, Refusal, ReplyBody, headers::has_content_type};

use crate::{
    error::{Carried, Fault},
    render::Reporter,
};

const MAX_TEXT_BYTES: usize = 8 * 1024;

pub(crate) enum Triaged<B> {
    Done(Response<ReplyBody<B>>),
    Read(Box<Reading<B>>),
}

#[cold]
pub(crate) fn triage<B: Body>(reporter: &Reporter, mut response: Response<B>) -> Triaged<B> {
    let status = response.status();
    if response.extensions().get::<Final>().is_some() {
        return Triaged::Done(response.map(ReplyBody::inner));
    }
    let carried = response.extensions_mut().remove::<Carried>();
    let mut own = Fault::bare(status);
    let is_wrapped = if let Some(refusal) = response.extensions().get::<Refusal>() {
        (own.message, own.code, own.is_public) = (Some(refusal.message.into()), Some(refusal.code.into()), true);
        true
    } else if let Some(Carried(fault)) = &carried {
        reporter.log(status, fault);
        true
    } else {
        let is_text = has_content_type(response.headers(), "text/plain");
        if is_text && reporter.settings.is_enabled && !is_encoded(&response) && !response.body().is_end_stream() {
            let (head, body) = response.into_parts();
            let head = Response::from_parts(head, ());
            return Triaged::Read(Box::new(Reading { head, body: Box::pin(body), text: Vec::new() }));
        }
        reporter.log(status, &own);
        is_text || is_empty(&response, reporter.is_head)
    };
    if !(is_wrapped && reporter.settings.is_enabled) {
        return Triaged::Done(response.map(ReplyBody::inner));
    }

    let is_text_withheld = reporter.is_head && carried.is_none() && !is_empty(&response, true);
    let mut reply = reporter.reply(response.map(drop), carried.as_ref().map_or(&own, |carried| &carried.0));
    if is_text_withheld {
        // GET's length depends on a text that the router has already dropped.
        reply.headers_mut().remove(CONTENT_LENGTH);
    }
    Triaged::Done(reply.map(ReplyBody::ready))
}

fn is_encoded<B>(response: &Response<B>) -> bool {
    response.headers().get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity")
}

fn is_empty(response: &Response<impl Body>, is_head: bool) -> bool {
    let has_no_bytes = response.body().is_end_stream() || response.body().size_hint().exact() == Some(0);
    // A router empties every answer to HEAD, so there the headers tell what GET would get.
    let headers = response.headers();
    let describes_a_body =
        || headers.get(CONTENT_LENGTH).map_or(headers.contains_key(CONTENT_TYPE), |length| length != "0");
    has_no_bytes && !(is_head && describes_a_body())
}

/// A response whose text is to become the message.
pub(crate) struct Reading<B> {
    head: Response<()>,
    body: Pin<Box<B>>,
    text: Vec<u8>,
}

impl<B: Body<Data = Bytes>> Reading<B> {
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>, reporter: &Reporter) -> Poll<Response<Bytes>> {
        // A failing upstream's stream may never end, and the text of a 5xx is for the log only.
        let can_wait = self.head.status().is_client_error() || self.body.size_hint().exact().is_some();
        while self.text.len() < MAX_TEXT_BYTES {
            let frame = match self.body.as_mut().poll_frame(cx) {
                Poll::Pending if can_wait => return Poll::Pending,
                Poll::Ready(Some(Ok(frame))) => frame,
                _ => break,
            };
            let data = frame.into_data().unwrap_or_default();
            self.text.extend_from_slice(&data[..data.len().min(MAX_TEXT_BYTES - self.text.len())]);
        }
        let text = String::from_utf8_lossy(&self.text);
        let mut fault = Fault::bare(self.head.status());
        fault.message = Some(text.trim()).filter(|text| !text.is_empty()).map(|text| text.to_owned().into());
        reporter.log(fault.status, &fault);
        Poll::Ready(reporter.reply(std::mem::take(&mut self.head), &fault))
    }
}
