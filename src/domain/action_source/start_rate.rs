//! The sliding window of `maxStartsPerMinute`.

use crate::domain::time::{MINUTE, Timestamp};
use serde::{Deserialize, Serialize};

/// The starts of the last minute, oldest first: for each second, the time of its last start and the
/// number of starts. It is stored as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RecentStarts(Vec<(Timestamp, i64)>);

impl RecentStarts {
    pub fn record_start(&mut self, now: Timestamp) {
        self.0.retain(|(started_at, _)| now < *started_at + MINUTE);
        match self.0.last_mut() {
            Some((started_at, count)) if started_at.as_secs() >= now.as_secs() => {
                (*started_at, *count) = (now.max(*started_at), *count + 1)
            }
            _ => self.0.push((now, 1)),
        }
    }

    /// Returns the time from which another start keeps every minute within `limit`, or `None` if
    /// there is no restriction.
    pub fn compute_next_start(&self, limit: i64) -> Option<Timestamp> {
        let mut total = 0;
        let (started_at, _) = self.0.iter().rfind(|(_, count)| {
            total += count;
            total >= limit
        })?;
        Some(*started_at + MINUTE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::test_support::build_seeded_config;
    use crate::domain::time::{Duration, SECOND};
    use proptest::collection::vec;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(build_seeded_config(200))]

        #[test]
        fn start_is_refused_only_while_last_minute_is_at_limit(
            limit in 1..8_i64,
            gaps in vec(prop_oneof![0..900_i64, 0..30_000_i64], 0..100),
        ) {
            let (mut recent, mut starts, mut now) = (RecentStarts::default(), Vec::new(), Timestamp::EPOCH);
            for gap in gaps {
                now += Duration::from_millis(gap);
                let count_within = |period| starts.iter().filter(|start| now - **start < period).count() as i64;
                if recent.compute_next_start(limit).is_none_or(|start_at| now >= start_at) {
                    prop_assert!(count_within(MINUTE) < limit);
                    recent.record_start(now);
                    starts.push(now);
                } else {
                    prop_assert!(count_within(MINUTE + SECOND) >= limit);
                }
            }
        }
    }
}
