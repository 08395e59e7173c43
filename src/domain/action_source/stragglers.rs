//! Schedules the search for stragglers: targets that are offline and have not begun.
//!
//! A periodic query finds them, because a timer for each action would rewrite the whole fleet.

use super::{ActionSource, SourceStatus};
use crate::domain::time::{SECOND, Timestamp};

/// A straggler is found at most this fraction of `stragglerSeconds` late.
const SEARCHES_PER_TIMEOUT: i64 = 20;

impl ActionSource {
    /// Starts a search if one is due, and sets the time of the next one.
    pub(super) fn schedule_straggler_search(&mut self, now: Timestamp) {
        let timeout =
            self.safety.compute_straggler_timeout().filter(|_| self.can_have_new_stragglers());
        let safety = &mut self.safety;
        if safety.straggler_search_at.take_if(|search_at| *search_at <= now).is_some() {
            safety.straggler_cursor = Some(0);
        }
        safety.straggler_search_at = timeout.map(|timeout| {
            safety.straggler_search_at.unwrap_or(now + (timeout / SEARCHES_PER_TIMEOUT).max(SECOND))
        });
    }

    pub(super) fn lacks_straggler_search(&self) -> bool {
        self.safety.straggler_search_at.is_none() && self.can_have_new_stragglers()
    }

    fn can_have_new_stragglers(&self) -> bool {
        self.safety.settings().is_some()
            && self.status == SourceStatus::Running
            && self.counts.count_unresolved_actions() > self.counts.scheduled
    }
}
