//! Turns one request into labels and counts.

use std::time::Instant;

use http::{Extensions, HeaderMap, Method, Request, StatusCode, Uri};
use layer_core::{
    ErrorCode, Hit, Lease, Refusal, RequestContext, Route, RouteKind, grpc,
    observe::{Ending, Observer, Outcome},
};

use crate::{
    families::Recorder,
    labelled::{OVERFLOW, clip},
    requests::Key,
};

const MAX_GRPC_METHODS: usize = 1000;

/// The measurement of one request.
#[derive(Debug)]
pub struct Recording {
    recorder: Lease<Recorder>,
    context: RequestContext,
    started: Instant,
    method: &'static str,
    /// Boxed, like `code`, to keep the usual request's future and body small.
    grpc_call: Option<Box<GrpcCall>>,
    code: Option<Box<ErrorCode>>,
}

#[derive(Debug)]
struct GrpcCall {
    uri: Uri,
    /// Whether the app answered as if it has this method. Until then, the path is only a client's text.
    is_real: bool,
}

impl Recording {
    #[inline]
    pub(crate) fn start<B>(recorder: Lease<Recorder>, request: &mut Request<B>) -> Self {
        let context = RequestContext::attach(request.extensions_mut());
        let is_grpc = grpc::is_call(request);
        let grpc_call = is_grpc.then(|| Box::new(GrpcCall { uri: request.uri().clone(), is_real: false }));
        Self {
            recorder,
            context,
            started: Instant::now(),
            method: method_label(request.method()),
            grpc_call,
            code: None,
        }
    }

    fn route_label(&self) -> &str {
        let template = self.context.route().map(Route::as_str);
        // tonic routes `/service/{*rest}`; any other template is more telling than the path.
        let may_be_method = template.is_none_or(|template| template.ends_with("/{*rest}"));
        let method = self.grpc_call.as_deref().filter(|_| may_be_method).and_then(|call| self.grpc_method(call));
        clip(method.or(template).unwrap_or("unmatched"))
    }

    fn grpc_method<'a>(&self, call: &'a GrpcCall) -> Option<&'a str> {
        let (path, known) = (clip(call.uri.path()), &self.recorder.grpc_methods);
        if known.read().contains(path) {
            return Some(path);
        }
        call.is_real.then(|| {
            let mut known = known.write();
            if known.len() >= MAX_GRPC_METHODS {
                return OVERFLOW;
            }
            known.insert(path.into());
            path
        })
    }
}

impl Observer for Recording {
    #[inline]
    fn on_head(&mut self, _: StatusCode, headers: &mut HeaderMap, extensions: &Extensions) {
        let refusal = extensions.get::<Refusal>();
        if let Some(refusal) = refusal {
            self.recorder.refusals.with([refusal.layer, refusal.code]).inc();
        }
        if let Some(Hit(layer)) = extensions.get() {
            self.recorder.hits.with([*layer]).inc();
        }
        self.code = extensions.get().cloned().or(refusal.map(|refusal| ErrorCode(refusal.code.into()))).map(Box::new);
        if let Some(call) = &mut self.grpc_call {
            call.is_real =
                refusal.is_none() && grpc::is_grpc(headers) && grpc::code_in(headers) != Some(grpc::UNIMPLEMENTED);
        }
    }

    fn on_end(self, outcome: &Outcome) {
        let (recorder, status, route) = (&self.recorder, outcome.status(), self.route_label());
        let key = Key { route, method: self.method, status, grpc_status: outcome.grpc_status };
        recorder.requests.end(key, self.started.elapsed().as_secs_f64(), outcome.bytes);

        if status == 304 {
            recorder.not_modified.inc();
        }
        if status >= 400 && outcome.ending != Ending::Abandoned {
            let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
            recorder.errors.with([self.code.as_ref().map_or(status.as_str(), |code| &code.0)]).inc();
        } else if self.context.route().is_some_and(|route| route.kind() == RouteKind::Static) {
            recorder.static_responses.with([route]).inc();
        }
    }
}

#[inline]
fn method_label(method: &Method) -> &'static str {
    match *method {
        Method::GET => "GET",
        Method::POST => "POST",
        Method::PUT => "PUT",
        Method::PATCH => "PATCH",
        Method::DELETE => "DELETE",
        Method::HEAD => "HEAD",
        Method::OPTIONS => "OPTIONS",
        Method::QUERY => "QUERY",
        Method::CONNECT => "CONNECT",
        Method::TRACE => "TRACE",
        _ => "OTHER",
    }
}
