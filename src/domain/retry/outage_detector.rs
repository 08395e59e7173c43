//! Detects an outage from the results of attempts, grouped by the order in which they started.
//!
//! Network failures arrive sooner than successes, so a window of ended attempts overstates them.
//! Here an attempt counts from its start, and one that has no result yet is not a failure.
//!
//! The state is stored as JSON, so changing a serialized field name requires a migration.

use super::budget::CircuitBreakerConfig;
use derive_more::{Add, Sub};
use serde::{Deserialize, Serialize};

/// Bounds the stored state. Older cohorts are merged, so their size grows with their age.
const MAX_COHORTS: usize = 32;
/// The smallest sample that can indicate an outage: a canary of ten.
const MIN_OUTAGE_ATTEMPTS: i64 = 10;
/// Retries select the devices that are individually broken, so first attempts must agree.
const MIN_OUTAGE_FIRST_FAILURES: i64 = 5;
/// The sample and the share of failed first attempts from which an outage is suspected.
const MIN_SUSPICION_FIRST_ATTEMPTS: i64 = 20;
const SUSPICION_PERCENT: i64 = 25;

/// The 0-based position of an attempt in the order of starts.
pub type SequenceNumber = i64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// Many first attempts have failed, but too few to open the breaker so far.
    Suspicion,
    /// Retries fail, which individually broken devices can also cause.
    Retries,
    FirstAttempts,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct OutageDetector {
    next_sequence: SequenceNumber,
    /// Consecutive ranges of attempts, oldest first. The last one ends at `next_sequence`.
    cohorts: Vec<Cohort>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Add, Sub, Serialize, Deserialize)]
#[serde(from = "[i64; 5]", into = "[i64; 5]")]
struct Cohort {
    started: i64,
    started_first: i64,
    /// The attempts that failed because of the infrastructure.
    failed: i64,
    failed_first: i64,
    /// The attempts that completed their download.
    downloaded: i64,
}

impl From<[i64; 5]> for Cohort {
    fn from([started, started_first, failed, failed_first, downloaded]: [i64; 5]) -> Self {
        Self { started, started_first, failed, failed_first, downloaded }
    }
}

impl From<Cohort> for [i64; 5] {
    fn from(cohort: Cohort) -> Self {
        [
            cohort.started,
            cohort.started_first,
            cohort.failed,
            cohort.failed_first,
            cohort.downloaded,
        ]
    }
}

impl OutageDetector {
    /// Discards all attempts, so that their late results are ignored.
    pub fn clear(&mut self) {
        self.cohorts.clear();
    }

    pub fn record_start(&mut self, is_first_attempt: bool) -> SequenceNumber {
        let started_first = i64::from(is_first_attempt);
        self.cohorts.push(Cohort { started: 1, started_first, ..Cohort::default() });
        if self.cohorts.len() > MAX_COHORTS {
            self.merge_smallest_pair();
        }
        self.next_sequence += 1;
        self.next_sequence - 1
    }

    pub fn record_download(&mut self, sequence: SequenceNumber) {
        if let Some(index) = self.find_cohort_index(sequence) {
            self.cohorts[index].downloaded += 1;
        }
    }

    /// Records an infrastructure failure, and returns the strongest evidence that any range of
    /// cohorts around it provides.
    pub fn record_failure(
        &mut self,
        config: &CircuitBreakerConfig,
        sequence: SequenceNumber,
        is_first_attempt: bool,
    ) -> Option<Evidence> {
        let index = self.find_cohort_index(sequence)?;
        self.cohorts[index].failed += 1;
        self.cohorts[index].failed_first += i64::from(is_first_attempt);

        let mut prefix_sums = vec![Cohort::default()];
        for cohort in &self.cohorts {
            prefix_sums.push(prefix_sums[prefix_sums.len() - 1] + *cohort);
        }
        let total = prefix_sums[self.cohorts.len()];
        let (starts, ends) = prefix_sums.split_at(index + 1);
        let ranges = starts.iter().flat_map(|start| ends.iter().map(move |end| (*start, *end)));
        ranges
            .filter_map(|(start, end)| {
                evaluate_range(config, end - start, (total - end).downloaded)
            })
            .max()
    }

    fn find_cohort_index(&self, sequence: SequenceNumber) -> Option<usize> {
        let mut first_sequence = self.next_sequence;
        self.cohorts.iter().rposition(|cohort| {
            first_sequence -= cohort.started;
            first_sequence <= sequence
        })
    }

    /// Merges the two adjacent cohorts that are smallest relative to the number of later attempts.
    fn merge_smallest_pair(&mut self) {
        let mut later_count = 1;
        let costs = self.cohorts.windows(2).enumerate().rev().map(|(index, pair)| {
            let cost = (pair[0].started + pair[1].started) as f64 / later_count as f64;
            later_count += pair[1].started;
            (index, cost)
        });
        if let Some((index, _)) = costs.min_by(|a, b| a.1.total_cmp(&b.1)) {
            self.cohorts[index] = self.cohorts[index] + self.cohorts.remove(index + 1);
        }
    }
}

/// `later_downloads` counts against the failures in `range`, because that outage may have ended.
fn evaluate_range(
    config: &CircuitBreakerConfig,
    range: Cohort,
    later_downloads: i64,
) -> Option<Evidence> {
    let is_failing = |failed: i64, total: i64| failed * 100 >= config.failure_percent * total;
    let total = range.started + later_downloads;
    let exceeds_threshold = total >= MIN_OUTAGE_ATTEMPTS && is_failing(range.failed, total);
    let first_total = range.started_first + later_downloads;
    if exceeds_threshold
        && range.failed_first >= MIN_OUTAGE_FIRST_FAILURES
        && is_failing(range.failed_first, range.started_first)
    {
        Some(Evidence::FirstAttempts)
    } else if exceeds_threshold && total >= config.window {
        Some(Evidence::Retries)
    } else {
        (first_total >= MIN_SUSPICION_FIRST_ATTEMPTS
            && range.failed_first * 100 >= SUSPICION_PERCENT * first_total)
            .then_some(Evidence::Suspicion)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONFIG: CircuitBreakerConfig = CircuitBreakerConfig {
        failure_percent: 80,
        window: 50,
        open_seconds: 300,
        probes: 3,
        max_hold_seconds: 3600,
    };

    fn start_attempts(
        detector: &mut OutageDetector,
        count: usize,
        is_first_attempt: bool,
    ) -> Vec<SequenceNumber> {
        (0..count).map(|_| detector.record_start(is_first_attempt)).collect()
    }

    /// Fails the attempts, and returns the strongest evidence with the index at which it appeared.
    fn fail_attempts(
        detector: &mut OutageDetector,
        sequences: impl IntoIterator<Item = SequenceNumber>,
        is_first_attempt: bool,
    ) -> Option<(Evidence, usize)> {
        let results = sequences.into_iter().enumerate().filter_map(|(index, sequence)| {
            Some((detector.record_failure(&CONFIG, sequence, is_first_attempt)?, index))
        });
        results.max_by_key(|(evidence, index)| (*evidence, std::cmp::Reverse(*index)))
    }

    #[test]
    fn eighth_failure_in_canary_of_ten_indicates_outage() {
        let mut detector = OutageDetector::default();
        let attempts = start_attempts(&mut detector, 10, true);

        assert_eq!(
            fail_attempts(&mut detector, attempts, true),
            Some((Evidence::FirstAttempts, 7))
        );
    }

    #[test]
    fn early_failures_among_undecided_attempts_indicate_nothing() {
        let mut detector = OutageDetector::default();
        let attempts = start_attempts(&mut detector, 10_000, true);

        assert_eq!(fail_attempts(&mut detector, attempts.into_iter().step_by(10), true), None);
    }

    #[test]
    fn outage_after_many_successes_is_detected() {
        let mut detector = OutageDetector::default();
        for sequence in start_attempts(&mut detector, 100_000, true) {
            detector.record_download(sequence);
        }
        let attempts = start_attempts(&mut detector, 20, true);

        let evidence = fail_attempts(&mut detector, attempts, true).map(|(evidence, _)| evidence);
        assert_eq!(evidence, Some(Evidence::FirstAttempts));
    }

    #[test]
    fn retries_of_broken_devices_do_not_indicate_outage() {
        let mut detector = OutageDetector::default();
        let first_attempts = start_attempts(&mut detector, 10_000, true);
        fail_attempts(&mut detector, first_attempts.into_iter().step_by(10), true);
        let retries = start_attempts(&mut detector, 3000, false);

        let evidence = fail_attempts(&mut detector, retries, false).map(|(evidence, _)| evidence);
        assert_eq!(evidence, Some(Evidence::Retries));
    }

    #[test]
    fn failure_of_every_third_attempt_raises_only_suspicion() {
        let mut detector = OutageDetector::default();
        let attempts = start_attempts(&mut detector, 300, true).into_iter().step_by(3);

        let evidence = fail_attempts(&mut detector, attempts, true).map(|(evidence, _)| evidence);
        assert_eq!(evidence, Some(Evidence::Suspicion));
    }

    #[test]
    fn late_failures_indicate_nothing_after_later_downloads() {
        let mut detector = OutageDetector::default();
        let timed_out = start_attempts(&mut detector, 20, true);
        for sequence in start_attempts(&mut detector, 100, true) {
            detector.record_download(sequence);
        }

        assert_eq!(fail_attempts(&mut detector, timed_out, true), None);
    }
}
