//! What happens to a request at a gate that is not open.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use bytes::Bytes;
use http::{Response, StatusCode};
use layer_core::{Final, Refusal, grpc};
use tokio::time::timeout;

use crate::{Gate, GateState};

/// The limit that a request reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// `max_request` others were waiting.
    MaxRequest,
    /// It waited for `max_timeout`.
    MaxTimeout,
}

pub(crate) type Refuser = Arc<dyn Fn(Limit) -> Response<Bytes> + Send + Sync>;

/// One of the `max_request` places to wait in.
pub(crate) struct Slot(Gate);

impl Slot {
    pub(crate) fn take(gate: &Gate) -> Result<Self, Denial> {
        Denial::check(gate.state())?;
        let one_more = |waiting| (waiting < gate.0.options.max_request).then_some(waiting + 1);
        match gate.0.waiting.try_update(Ordering::Relaxed, Ordering::Relaxed, one_more) {
            Ok(_) => Ok(Self(gate.clone())),
            Err(_) => Err(Denial::Limit(Limit::MaxRequest)),
        }
    }

    pub(crate) async fn wait(self) -> Result<(), Denial> {
        let mut state = self.0.0.state.subscribe();
        match timeout(self.0.0.options.max_timeout, state.wait_for(|state| *state != GateState::Shut)).await {
            Ok(state) => Denial::check(state.map_or(GateState::Closed, |state| *state)),
            Err(_elapsed) => Err(Denial::Limit(Limit::MaxTimeout)),
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.0.waiting.fetch_sub(1, Ordering::Relaxed);
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Denial {
    Limit(Limit),
    Failed,
    Closed,
}

impl Denial {
    fn check(state: GateState) -> Result<(), Self> {
        match state {
            GateState::Open | GateState::Shut => Ok(()),
            GateState::Failed => Err(Self::Failed),
            GateState::Closed => Err(Self::Closed),
        }
    }

    pub(crate) fn reply(self, refuse_with: Option<&Refuser>, is_grpc: bool) -> Response<Bytes> {
        let (code, message) = match self {
            Self::Limit(Limit::MaxRequest) => {
                ("gate_full", "The service is starting, and too many requests wait for it")
            }
            Self::Limit(Limit::MaxTimeout) => ("gate_timeout", "The service is still starting"),
            Self::Failed => ("gate_failed", "The service failed to start"),
            Self::Closed => ("gate_closed", "The service is not taking requests"),
        };
        let mut refusal =
            Refusal::new("gate", StatusCode::SERVICE_UNAVAILABLE, code, message).retry_after(Duration::from_secs(5));
        if let (Self::Limit(limit), Some(refuse_with)) = (self, refuse_with) {
            let mut own = refuse_with(limit);
            if !is_grpc || grpc::is_grpc(own.headers()) {
                refusal.status = own.status();
                own.extensions_mut().insert(refusal);
                own.extensions_mut().insert(Final);
                return own;
            }
        }
        refusal.reply(is_grpc)
    }
}
