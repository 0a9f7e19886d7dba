//! Where an event stands. It is stored as words of a sign and a queue, each followed by a space: `+inbox:mail ?inbox:tax `.

use crate::names::Queue;

pub(crate) const WAITING: char = '?';
pub(crate) const HANDLED: char = '+';
pub(crate) const DEAD: char = '!';
pub(crate) const DISCARDED: char = '-';

pub(crate) fn word(sign: char, queue: &Queue) -> String {
    format!("{sign}{} ", queue.0)
}

/// Where an event stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transaction {
    /// It waits for a dispatcher.
    Stored,
    /// It waits for a first subscriber.
    Parked,
    /// A dispatcher has made it a dead letter.
    Rejected,
    /// It has gone to these services. One that wants it in every instance is listed for each.
    Routed(Vec<(String, State)>),
}

/// Where an event stands with one service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It is in the inbox, in a handler, or between attempts.
    Waiting,
    /// A handler has succeeded.
    Handled,
    /// It is a dead letter.
    Dead,
    /// The service was forgotten first.
    Discarded,
}

impl Transaction {
    pub(crate) fn parse(words: &str) -> Self {
        let mut services = Vec::new();
        for (sign, queue) in
            words.split(' ').filter_map(|word| Some((word.chars().next()?, Queue(word.get(1..)?.into()))))
        {
            let state = match (sign, queue.service()) {
                (DEAD, None) => return Self::Rejected,
                (_, None) => return if queue.is_intake() { Self::Stored } else { Self::Parked },
                (WAITING, _) => State::Waiting,
                (HANDLED, _) => State::Handled,
                (DEAD, _) => State::Dead,
                _ => State::Discarded,
            };
            services.extend(queue.service().map(|service| (service.to_owned(), state)));
        }
        Self::Routed(services)
    }

    /// Whether nothing more will happen to it by itself.
    pub fn is_finished(&self) -> bool {
        match self {
            Self::Stored | Self::Parked => false,
            Self::Rejected => true,
            Self::Routed(services) => services.iter().all(|(_, state)| *state != State::Waiting),
        }
    }

    /// Whether each of its services has handled it.
    pub fn is_handled(&self) -> bool {
        matches!(self, Self::Routed(services) if services.iter().all(|(_, state)| *state == State::Handled))
    }
}
