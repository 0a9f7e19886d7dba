use std::{
    collections::HashMap,
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{
    HeaderValue, Method, Request, Response, StatusCode,
    header::{ALLOW, RETRY_AFTER, WWW_AUTHENTICATE},
};
use http_body::Body;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited, combinators::UnsyncBoxBody};
use layer_core::{
    BoxError, BoxFuture, ErrorCode, Identity, JSON, RequestId, SettingError, headers::has_content_type, reply,
};
use serde_json::json;
use tower_service::Service;

use crate::{Bus, Error, Event, Schemas, publisher::Casts};

/// Takes an event as the JSON body of a POST, wherever it is mounted. The caller's identity is the publisher's name, so
/// put `auth-gate` in front.
///
/// | Status | Means |
/// |---|---|
/// | 202 | It is stored. The body has its `id`, its `transaction`, and whether that `wasKnown` |
/// | 422 | `data.violations` lists each `pointer`, `rule` and `message` |
/// | 400, 413, 415 | It is not JSON, is over 1 MiB, or does not say `application/json` |
/// | 401, 403 | The caller has no identity, or does not cast this name |
/// | 503 | A backlog is full, or the broker is away. Send it again, with the same `id` |
#[derive(Clone, Debug)]
pub struct Intake {
    bus: Bus,
    schemas: Schemas,
    callers: Arc<HashMap<String, Casts>>,
}

impl Bus {
    /// The HTTP service that publishes the events which fit `schemas`.
    pub fn intake(&self, schemas: Schemas) -> Intake {
        Intake { bus: self.clone(), schemas, callers: Arc::default() }
    }
}

impl Intake {
    /// Says what the caller `identity` casts. Once one is named, the others may cast nothing; until then, anything.
    pub fn casts(
        mut self,
        identity: &str,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, SettingError> {
        Arc::make_mut(&mut self.callers).insert(identity.into(), Casts::new(names)?);
        Ok(self)
    }

    async fn take(self, request: Request<UnsyncBoxBody<Bytes, BoxError>>) -> Response<Bytes> {
        let (head, body) = request.into_parts();
        if head.method != Method::POST {
            return refuse(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "Send an event by POST", None);
        }
        let Some(caller) = head.extensions.get::<Identity>() else {
            return refuse(StatusCode::UNAUTHORIZED, "unauthorized", "Only a known caller may publish", None);
        };
        // A page of another site cannot send this type without a preflight.
        if !has_content_type(&head.headers, "application/json") {
            return refuse(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "not_json",
                "The content type must be application/json",
                None,
            );
        }
        let json = match body.collect().await {
            Ok(collected) => collected.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => return explain(&Error::TooLarge),
            Err(_) => return refuse(StatusCode::BAD_REQUEST, "bad_body", "The request body broke off", None),
        };
        let published = async {
            let mut event = Event::from_json(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&json))?;
            event.from = caller.as_str().into();
            event.request_id = head.extensions.get().map(RequestId::to_string).or(event.request_id);
            let (id, casts) = (event.id.clone(), self.callers.get(caller.as_str()));
            if casts.is_none() && !self.callers.is_empty() {
                return Err(Error::NotCast(layer_core::clip(&event.name, 64).into()));
            }
            let receipt = self.bus.publish(event, casts, Some(&self.schemas)).await?;
            let body = json!({ "id": id, "transaction": receipt.transaction, "wasKnown": receipt.was_known });
            Ok(reply(StatusCode::ACCEPTED, JSON, body.to_string()))
        };
        published.await.unwrap_or_else(|error| explain(&error))
    }
}

fn explain(error: &Error) -> Response<Bytes> {
    let (status, code) = match error {
        Error::Invalid(violations) => {
            let is_malformed =
                violations.iter().any(|violation| violation.rule == "json" && violation.pointer.is_empty());
            let status = if is_malformed { StatusCode::BAD_REQUEST } else { StatusCode::UNPROCESSABLE_ENTITY };
            return refuse(status, "invalid_event", "The event is invalid", Some(json!({ "violations": violations })));
        }
        Error::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "event_too_large"),
        Error::NotCast(_) => (StatusCode::FORBIDDEN, "not_cast"),
        Error::Full(_) => (StatusCode::SERVICE_UNAVAILABLE, "backlog_full"),
        Error::Unavailable(_) | Error::Unfit(_) => {
            tracing::error!(%error, "an event could not be stored");
            return refuse(
                StatusCode::SERVICE_UNAVAILABLE,
                "broker_unavailable",
                "The event may not have been stored",
                None,
            );
        }
    };
    refuse(status, code, &error.to_string(), None)
}

/// With `err-envelope`'s names for its fields, though it has no `status` or `requestId`.
fn refuse(status: StatusCode, code: &'static str, message: &str, data: Option<serde_json::Value>) -> Response<Bytes> {
    let mut body =
        json!({ "statusCode": status.as_u16(), "error": status.canonical_reason(), "message": message, "code": code });
    data.into_iter().for_each(|data| body["data"] = data);
    let mut response = reply(status, JSON, body.to_string());
    let advice = match status {
        StatusCode::METHOD_NOT_ALLOWED => Some((ALLOW, "POST")),
        StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer realm=\"api\"")),
        StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
        _ => None,
    };
    response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response.extensions_mut().insert(ErrorCode(code.into()));
    response
}

impl<B> Service<Request<B>> for Intake
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Full<Bytes>>;
    type Error = Infallible;
    type Future = BoxFuture<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (intake, request) =
            (self.clone(), request.map(|body| Limited::new(body, Event::MAX_JSON_BYTES).boxed_unsync()));
        Box::pin(async { Ok(intake.take(request).await.map(Full::new)) })
    }
}
