//! One client's rolling window. `admit.lua` is its twin, which has to run inside Redis.

use smallvec::SmallVec;

use crate::quota::Quota;

pub(crate) type Micros = u64;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rule {
    pub(crate) limit: u32,
    pub(crate) window: Micros,
}

impl Rule {
    pub(crate) fn slot(self) -> Micros {
        self.window.div_ceil(60)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Window {
    /// When each slot admitted last, and how many; oldest first.
    slots: SmallVec<[(Micros, u32); 1]>,
    used: u32,
}

impl Window {
    /// Forgets what has left the window, and says how much is still in it.
    pub(crate) fn used(&mut self, rule: Rule, now: Micros) -> u32 {
        let gone = self.slots.iter().take_while(|(last, _)| last + rule.window <= now).count();
        if gone > 0 {
            self.used -= self.slots.drain(..gone).map(|(_, count)| count).sum::<u32>();
        }
        self.used
    }

    pub(crate) fn last_seen(&self) -> Micros {
        self.slots.last().map_or(0, |(last, _)| *last)
    }

    /// Counts a request, even one past the limit that Redis has admitted.
    pub(crate) fn count(&mut self, rule: Rule, now: Micros) {
        self.used = self.used(rule, now).saturating_add(1);
        match self.slots.last_mut() {
            Some((last, count)) if *last / rule.slot() == now / rule.slot() => (*last, *count) = (now, *count + 1),
            _ => self.slots.push((now, 1)),
        }
    }

    pub(crate) fn admit(&mut self, rule: Rule, now: Micros) -> Quota {
        let is_admitted = self.used(rule, now) < rule.limit;
        if is_admitted {
            self.count(rule, now);
        }
        // Mostly the oldest slot, unless the count is over the limit.
        let mut left = self.used;
        let freeing = self.slots.iter().find(|(_, count)| {
            left -= count;
            left < rule.limit
        });
        let wait = freeing.map_or(0, |(last, _)| last + rule.window - now);
        Quota { is_admitted, remaining: rule.limit.saturating_sub(self.used), wait }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #![proptest_config(layer_contract::support::seeded())]

        #[test]
        fn no_rolling_window_is_over_the_limit_and_no_refusal_is_early_by_more_than_a_slot(
            limit in 1..200_u32,
            gaps in vec(prop_oneof![8 => 0..150_u64, 1 => 0..3000_u64], 1..600),
        ) {
            let rule = Rule { limit, window: 6000 };
            let (mut window, mut admitted, mut now, mut promised) = (Window::default(), Vec::new(), 0, None);
            for gap in gaps {
                now += gap;
                let quota = window.admit(rule, now);
                admitted.extend(quota.is_admitted.then_some(now));
                let within = |span| admitted.iter().filter(|time| *time + span > now).count() as u32;
                prop_assert!(within(rule.window) <= limit && window.slots.len() <= 61);
                prop_assert!(quota.is_admitted || within(rule.window + rule.slot()) >= limit);
                if let Some(promised) = promised {
                    prop_assert_eq!(quota.is_admitted, now >= promised);
                }
                promised = (!quota.is_admitted).then_some(now + quota.wait);
            }
        }
    }
}
