//! When a connection has had its time. Plain functions of a snapshot.

use std::time::Duration;

use crate::ServerOptions;

/// Milliseconds since the registry was made.
pub(super) type Millis = u64;

/// A busy client sends its next request within this time, so a connection that is quiet for longer can be closed.
const QUIET: Millis = 500;

/// What a connection needs from its client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wait {
    /// The next request.
    Idle,
    /// The rest of a request's head.
    Head,
    /// More of a request's body.
    Body,
    /// That it reads what we send.
    Send,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Snapshot {
    pub(super) wait: Option<(Wait, Millis)>,
    pub(super) is_http2: bool,
    /// Whether it should take no more requests.
    pub(super) is_spent: bool,
    pub(super) sent_away_at: Option<Millis>,
}

impl Snapshot {
    /// Lower ranks make room first. None if the connection counts as active.
    pub(super) fn eviction_rank(&self, now: Millis) -> Option<(u8, Millis)> {
        let (wait, since) = self.wait?;
        let (class, patience) = match wait {
            Wait::Idle | Wait::Head => (0, 250),
            Wait::Body => (1, 1000),
            // A slow reader opens its window in large steps.
            Wait::Send => (2, 5000),
        };
        (now.saturating_sub(since) >= patience).then_some((class, since))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    Timeout,
    Room,
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Action {
    pub(super) reason: Reason,
    /// GOAWAY, in place of closing the socket.
    pub(super) is_polite: bool,
}

impl Action {
    pub(super) fn close(reason: Reason) -> Self {
        Self { reason, is_polite: false }
    }

    fn send_away(reason: Reason) -> Self {
        Self { reason, is_polite: true }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Stage {
    Listening,
    /// The listener closed at this time.
    Closing(Millis),
    Cutting,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Policy {
    header_timeout: Millis,
    idle_timeout: Millis,
    send_timeout: Millis,
    pub(super) stage: Stage,
}

impl Policy {
    pub(super) fn new(options: &ServerOptions) -> Self {
        let millis = |timeout: Duration| timeout.as_millis().min(u128::from(u64::MAX / 2)) as Millis;
        Self {
            header_timeout: millis(options.header_timeout),
            idle_timeout: millis(options.idle_timeout),
            send_timeout: millis(options.send_timeout),
            stage: Stage::Listening,
        }
    }

    /// A deadline that is not known yet cannot fall sooner than this. Within it, a client that has left is noticed.
    pub(super) fn horizon(&self) -> Millis {
        match self.stage {
            Stage::Listening => self.header_timeout.min(self.idle_timeout).min(self.send_timeout).min(1000),
            Stage::Closing(_) | Stage::Cutting => 0,
        }
    }

    /// The next thing to do to a connection that stays as it is, and when.
    pub(super) fn deadline(&self, connection: &Snapshot) -> Option<(Millis, Action)> {
        let closing_since = match self.stage {
            Stage::Listening => None,
            Stage::Closing(since) => Some(since),
            Stage::Cutting => return Some((0, Action::close(Reason::Finished))),
        };
        let needs_goaway = connection.is_http2 && connection.sent_away_at.is_none();
        if needs_goaway && (connection.is_spent || closing_since.is_some()) {
            return Some((0, Action::send_away(Reason::Finished)));
        }
        let (wait, since) = connection.wait?;
        let finish_after = |time: Millis| (time + QUIET, Action::close(Reason::Finished));
        let time_out_after = |timeout: Millis| (since + timeout, Action::close(Reason::Timeout));
        Some(match (wait, connection.sent_away_at, closing_since) {
            // The limits layer times bodies, since it can answer 408.
            (Wait::Body, ..) => return None,
            (Wait::Send, ..) => time_out_after(self.send_timeout),
            (Wait::Head, _, Some(closing_since)) => finish_after(since.max(closing_since)),
            (Wait::Head, _, None) => time_out_after(self.header_timeout),
            (Wait::Idle, Some(sent_away_at), _) => finish_after(since.max(sent_away_at)),
            (Wait::Idle, None, Some(_)) => finish_after(since),
            (Wait::Idle, None, None) if needs_goaway => (since + self.idle_timeout, Action::send_away(Reason::Timeout)),
            (Wait::Idle, None, None) => time_out_after(self.idle_timeout),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn http1(wait: Wait, since: Millis) -> Snapshot {
        Snapshot { wait: Some((wait, since)), is_http2: false, is_spent: false, sent_away_at: None }
    }

    fn deadline(stage: Stage, connection: Snapshot) -> Option<Millis> {
        Policy { stage, ..Policy::new(&ServerOptions::default()) }.deadline(&connection).map(|(time, _)| time)
    }

    #[test]
    fn each_wait_has_its_own_timeout() {
        let deadlines =
            [Wait::Head, Wait::Idle, Wait::Send, Wait::Body].map(|wait| deadline(Stage::Listening, http1(wait, 7)));
        assert_eq!(deadlines, [Some(10_007), Some(90_007), Some(60_007), None]);
    }

    #[test]
    fn a_closing_server_waits_for_500_quiet_milliseconds_and_for_the_app() {
        let closing = Stage::Closing(1000);
        assert_eq!(deadline(closing, http1(Wait::Idle, 900)), Some(1400));
        assert_eq!(deadline(closing, http1(Wait::Head, 100)), Some(1500));
        let working = Snapshot { wait: None, ..http1(Wait::Idle, 0) };
        assert_eq!((deadline(closing, working), deadline(Stage::Cutting, working)), (None, Some(0)));
    }

    #[test]
    fn idle_connections_make_room_before_stalled_ones_and_fresh_ones_never() {
        let rank = |wait, since| http1(wait, since).eviction_rank(2000);
        assert!(rank(Wait::Idle, 1000).unwrap() < rank(Wait::Head, 1750).unwrap());
        assert!(rank(Wait::Head, 1750).unwrap() < rank(Wait::Body, 0).unwrap());
        assert_eq!((rank(Wait::Idle, 1751), rank(Wait::Body, 1001), rank(Wait::Send, 0)), (None, None, None));
    }
}
