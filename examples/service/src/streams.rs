//! Responses that never end by themselves, and so watch the shutdown token.

use std::{convert::Infallible, time::Duration};

use axum::{
    extract::{
        Query, State, WebSocketUpgrade,
        ws::{CloseFrame, Message, WebSocket, close_code},
    },
    response::{Response, Sse, sse::Event},
};
use futures_util::{Stream, StreamExt, stream};
use kit::CancellationToken;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::routes::AppState;

#[derive(Deserialize, IntoParams)]
pub(crate) struct Manners {
    /// 1 ignores the shutdown token, to show `drainTimeout` at work.
    #[serde(default)]
    stubborn: u8,
}

/// Count, as server-sent events
#[utoipa::path(get, path = "/sse", tag = "streams", params(Manners), responses((status = OK, content_type = "text/event-stream")))]
pub(crate) async fn events(
    State(state): State<AppState>,
    Query(manners): Query<Manners>,
) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    let end = if manners.stubborn == 0 { state.shutdown } else { CancellationToken::new() };
    let ticks =
        stream::unfold((tokio::time::interval(Duration::from_millis(250)), 0_u64), async |(mut interval, count)| {
            interval.tick().await;
            Some((Ok(Event::default().data(count.to_string())), (interval, count + 1)))
        });
    Sse::new(ticks.take_until(end.cancelled_owned()))
}

/// Echo over a WebSocket
#[utoipa::path(get, path = "/ws", tag = "streams", responses((status = SWITCHING_PROTOCOLS)))]
pub(crate) async fn echo_socket(State(state): State<AppState>, upgrade: WebSocketUpgrade) -> Response {
    upgrade.on_upgrade(async move |mut socket| {
        if state.shutdown.run_until_cancelled(echo(&mut socket)).await.is_none() {
            let goodbye = CloseFrame { code: close_code::AWAY, reason: "The service is stopping".into() };
            let _ = socket.send(Message::Close(Some(goodbye))).await;
        }
    })
}

async fn echo(socket: &mut WebSocket) {
    while let Some(Ok(message)) = socket.recv().await {
        if matches!(message, Message::Text(_) | Message::Binary(_)) && socket.send(message).await.is_err() {
            return;
        }
    }
}
