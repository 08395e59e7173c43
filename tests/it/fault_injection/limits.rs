//! Verifies the limits of a rollout from the traffic that the proxy recorded, without the server's
//! counters.

use super::{MAX_CONCURRENT, RAMP_UP_FACTOR, RAMP_UP_INITIAL, RETRY_BUDGET};

/// The period in which an attempt was certainly in progress: from the first response that offered
/// it until the first request with its result.
pub struct AttemptInterval {
    pub offered_at: i64,
    pub closed_at: i64,
    pub is_retry: bool,
    pub is_success: bool,
}

/// Returns a description of each limit that the `attempts` of one rollout exceeded.
pub fn find_limit_violations(attempts: &[AttemptInterval]) -> Vec<String> {
    let retries = attempts.iter().filter(|attempt| attempt.is_retry);
    let overlaps = [
        ("retries", count_max_overlap(retries), RETRY_BUDGET),
        ("attempts", count_max_overlap(attempts.iter()), MAX_CONCURRENT),
    ];
    overlaps
        .into_iter()
        .filter(|(_, count, limit)| count > limit)
        .map(|(kind, count, limit)| format!("{count} {kind} were in flight, limit {limit}"))
        .chain(find_ramp_up_violation(attempts))
        .collect()
}

fn count_max_overlap<'a>(attempts: impl Iterator<Item = &'a AttemptInterval> + Clone) -> usize {
    let count_in_flight = |timestamp: i64| {
        let intervals = attempts.clone().map(|attempt| attempt.offered_at..attempt.closed_at);
        intervals.filter(|interval| interval.contains(&timestamp)).count()
    };
    attempts.clone().map(|attempt| count_in_flight(attempt.offered_at)).max().unwrap_or(0)
}

/// The first device over a limit may be offered the set only after 90% of the limit have reported a
/// success, or all have reported a result.
fn find_ramp_up_violation(attempts: &[AttemptInterval]) -> Option<String> {
    let first_attempts = attempts.iter().filter(|attempt| !attempt.is_retry);
    let mut offer_times: Vec<i64> = first_attempts.map(|attempt| attempt.offered_at).collect();
    offer_times.sort_unstable();
    let limits = std::iter::successors(Some(RAMP_UP_INITIAL), |limit| Some(limit * RAMP_UP_FACTOR));
    limits.take_while(|limit| *limit < offer_times.len()).find_map(|limit| {
        let closed = attempts.iter().filter(|attempt| attempt.closed_at <= offer_times[limit]);
        let success_count = closed.clone().filter(|attempt| attempt.is_success).count();
        let result_count = closed.filter(|attempt| !attempt.is_retry).count();
        (success_count * 100 < limit * 90 && result_count < limit).then(|| {
            format!(
                "the ramp-up limit {limit} was passed after {result_count} results and {success_count} successes"
            )
        })
    })
}
