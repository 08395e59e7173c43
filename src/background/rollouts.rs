//! Advances the rollouts and auto-assignments that are due. Error backoff is per action source,
//! so a failing source does not delay the others.

use super::runner::{catch_panic, sample_backoff_delay};
use crate::domain::ids::SourceId;
use crate::service::action_sources::executor;
use crate::service::{App, Result};
use std::collections::HashMap;
use std::time::Instant;

#[derive(Default)]
pub struct RolloutScheduler {
    backoffs: HashMap<SourceId, Backoff>,
}

struct Backoff {
    failure_count: u32,
    retry_at: Instant,
    change_count: u64,
}

impl Backoff {
    /// Whether the delay still applies. A different `change_count` ends it, because the user's
    /// change may be a command to stop the failing source.
    fn is_active(&self, now: Instant, change_count: u64) -> bool {
        now < self.retry_at && change_count == self.change_count
    }
}

impl RolloutScheduler {
    /// Runs one step of each source that is due, and returns whether any has another step due.
    pub fn run_pass(&mut self, app: &App) -> Result<bool> {
        let due_ids = executor::list_due_sources(app)?;
        self.backoffs.retain(|id, _| due_ids.contains(id));
        let mut has_more_work = false;
        for id in due_ids {
            has_more_work |= self.advance_source(app, id);
        }
        Ok(has_more_work)
    }

    fn advance_source(&mut self, app: &App, id: SourceId) -> bool {
        let change_count = app.tasks.get_change_count();
        if self
            .backoffs
            .get(&id)
            .is_some_and(|backoff| backoff.is_active(Instant::now(), change_count))
        {
            return false;
        }
        let failure_count =
            self.backoffs.remove(&id).map_or(0, |backoff| backoff.failure_count) + 1;
        catch_panic(|| executor::run_next_step(app, id)).unwrap_or_else(|error| {
            tracing::error!(
                source = id.0,
                error = format!("{error:#}"),
                "a step of a rollout or auto-assignment failed"
            );
            let retry_at = Instant::now() + sample_backoff_delay(failure_count);
            self.backoffs.insert(id, Backoff { failure_count, retry_at, change_count });
            false
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn backoff_ends_at_deadline_or_on_user_change() {
        let now = Instant::now();
        let retry_at = now + Duration::from_secs(30);
        let backoff = Backoff { failure_count: 5, retry_at, change_count: 1 };

        assert!(backoff.is_active(now, 1));
        assert!(!backoff.is_active(retry_at, 1));
        assert!(!backoff.is_active(now, 2));
    }
}
