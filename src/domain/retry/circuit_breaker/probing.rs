//! The probe rounds of an open circuit breaker.
//!
//! A failed probe consumes an attempt that its device may need later. During an outage the rounds
//! therefore back off, and the targets with the most retries left are admitted first.

use super::{AttemptResult, SequenceNumber};
use crate::domain::retry::budget::{BreakerSettings, HoldReason};
use crate::domain::time::{Duration, SECOND, Timestamp};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// The longest interval between rounds of first attempts, as a multiple of `openSeconds`.
const MAX_FIRST_ATTEMPT_BACKOFF: i64 = 4;
/// The longest interval between rounds of retries, as a multiple of `openSeconds`.
const MAX_RETRY_BACKOFF: i64 = 48;
/// With more affected targets than this, retries are proportionally more frequent as probes.
const SMALL_OUTAGE_TARGET_COUNT: i64 = 1000;
/// A held device polls at least this often, so a preferred target has polled after this time.
const MAX_PREFERENCE_DELAY: Duration = Duration::from_mins(5);
const MAX_PREFERENCE_STEPS: i32 = 3;

/// Identifies a round of probes by its earliest start time.
pub type ProbeRound = Timestamp;

#[skip_serializing_none]
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct OpenState {
    pub since: Timestamp,
    round: ProbeRound,
    probes_sent: i64,
    probes_failed: i64,
    #[serde(rename = "probe_heard_at")]
    last_probe_activity_at: Timestamp,
    /// Set if first attempts are the evidence.
    pub outage: Option<Outage>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Outage {
    failed_rounds: u32,
    /// The number of first attempts that have failed since the breaker opened.
    target_count: i64,
    /// The most retries that a held retry of an online target is assumed to have left.
    most_retries_left: i32,
    /// The position of the latest attempt, in the order of starts, that has failed.
    last_failed_sequence: Option<SequenceNumber>,
}

impl Outage {
    pub fn new(result: &AttemptResult) -> Self {
        Self {
            failed_rounds: 0,
            target_count: 1,
            most_retries_left: result.max_retries - 1,
            last_failed_sequence: result.sequence,
        }
    }
}

/// Returns the time from a failed round to the next one, for first attempts and for retries.
fn compute_intervals(settings: &BreakerSettings, outage: Option<Outage>) -> (Duration, Duration) {
    let factor = outage.filter(|_| settings.derived.open_seconds.is_some()).map_or(1, |outage| {
        let max_factor = MAX_RETRY_BACKOFF * SMALL_OUTAGE_TARGET_COUNT / outage.target_count;
        2_i64
            .saturating_pow(outage.failed_rounds)
            .min(max_factor.clamp(MAX_FIRST_ATTEMPT_BACKOFF, MAX_RETRY_BACKOFF))
    });
    let open_duration = settings.config.open_seconds * SECOND;
    (open_duration * factor.min(MAX_FIRST_ATTEMPT_BACKOFF), open_duration * factor)
}

impl OpenState {
    /// Creates the state after the breaker opened, or a round failed, at `now`.
    pub fn new(
        settings: &BreakerSettings,
        since: Timestamp,
        outage: Option<Outage>,
        now: Timestamp,
    ) -> Self {
        let round = now + compute_intervals(settings, outage).0;
        Self {
            since,
            round,
            probes_sent: 0,
            probes_failed: 0,
            last_probe_activity_at: round,
            outage,
        }
    }

    fn fail_round(self, settings: &BreakerSettings, now: Timestamp) -> Self {
        let outage =
            self.outage.map(|outage| Outage { failed_rounds: outage.failed_rounds + 1, ..outage });
        Self::new(settings, self.since, outage, now)
    }

    /// Returns the time at which the round fails if all its probes are sent and remain inactive.
    fn compute_timeout(&self, settings: &BreakerSettings) -> Option<Timestamp> {
        (self.probes_sent >= settings.config.probes)
            .then(|| self.last_probe_activity_at + settings.config.open_seconds * SECOND)
    }

    /// Returns the state in which the next probe is admitted. The timeout of a round is anticipated,
    /// so no timer is required.
    fn anticipate_timeout(self, settings: &BreakerSettings) -> Self {
        self.compute_timeout(settings).map_or(self, |timeout| self.fail_round(settings, timeout))
    }

    pub fn is_probing(&self, settings: &BreakerSettings, now: Timestamp) -> bool {
        self.compute_timeout(settings).is_some_and(|timeout| now < timeout)
            || now >= self.anticipate_timeout(settings).round
    }

    /// Returns whether `result` closes the breaker. To avoid flapping, an attempt that began before
    /// it opened counts only if it started after all failed attempts of the outage.
    pub fn is_ended_by(&self, result: &AttemptResult) -> bool {
        let Some(outage) = self.outage else {
            return result.cause.is_none() && result.begun_at >= self.since;
        };
        let follows_failures =
            outage.last_failed_sequence.is_some_and(|failed| result.sequence > Some(failed));
        result.proves_download() && (result.begun_at >= self.since || follows_failures)
    }

    /// Returns the share of a round's probes that one attempt takes. During an outage, a retry is
    /// the only probe of its round.
    fn compute_probe_weight(&self, settings: &BreakerSettings, is_first_attempt: bool) -> i64 {
        settings.derived.probes.filter(|_| self.outage.is_some() && !is_first_attempt).unwrap_or(1)
    }

    pub fn record_probe(
        &mut self,
        settings: &BreakerSettings,
        round: ProbeRound,
        retries_left: Option<i32>,
        now: Timestamp,
    ) {
        if self.round != round {
            *self = self.anticipate_timeout(settings);
        }
        self.probes_sent += self.compute_probe_weight(settings, retries_left.is_none());
        self.last_probe_activity_at = now;
        if let (Some(outage), Some(retries_left)) = (&mut self.outage, retries_left) {
            outage.most_retries_left = retries_left;
        }
    }

    pub fn record_probe_activity(&mut self, round: ProbeRound, now: Timestamp) {
        if round == self.round {
            self.last_probe_activity_at = now;
        }
    }

    pub fn record_result(
        &mut self,
        settings: &BreakerSettings,
        result: &AttemptResult,
        now: Timestamp,
    ) {
        if result.cause.is_none() {
            return;
        }
        if let Some(outage) = &mut self.outage {
            outage.last_failed_sequence = outage.last_failed_sequence.max(result.sequence);
        }
        if let Some(outage) = self.outage.as_mut().filter(|_| result.is_first_attempt) {
            outage.target_count += 1;
            outage.most_retries_left = outage.most_retries_left.max(result.max_retries - 1);
        }
        if result.probe == Some(self.round) {
            self.probes_failed += self.compute_probe_weight(settings, result.is_first_attempt);
            self.last_probe_activity_at = now;
            if self.probes_failed >= settings.config.probes {
                *self = self.fail_round(settings, now);
            }
        }
    }

    pub fn compute_gate(self, settings: &BreakerSettings, has_first_attempts: bool) -> BreakerGate {
        let Self { since, round, outage, .. } = self.anticipate_timeout(settings);
        let (first_interval, retry_interval) = compute_intervals(settings, outage);
        let preference_delay = (settings.config.open_seconds * SECOND).min(MAX_PREFERENCE_DELAY);
        let is_unbounded = outage.is_some() && settings.derived.max_hold_seconds.is_some();
        BreakerGate {
            round,
            max_hold: (!is_unbounded).then(|| settings.config.max_hold_seconds * SECOND),
            outage: outage.map(|outage| OutageGate {
                since,
                retry_delay: retry_interval - first_interval
                    + preference_delay * i64::from(has_first_attempts),
                most_retries_left: outage.most_retries_left,
                preference_delay,
            }),
        }
    }
}

/// What an open breaker admits, until its state changes.
#[skip_serializing_none]
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct BreakerGate {
    /// The round of the next probe.
    round: ProbeRound,
    max_hold: Option<Duration>,
    outage: Option<OutageGate>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct OutageGate {
    since: Timestamp,
    /// The time after the start of the round from which a retry can be a probe.
    retry_delay: Duration,
    most_retries_left: i32,
    /// The additional delay for each retry that a target has fewer than `most_retries_left`.
    preference_delay: Duration,
}

/// The probe round if the attempt is admitted as a probe.
type BreakerDecision = Result<Option<ProbeRound>, HoldReason>;

impl BreakerGate {
    pub fn holds_first_attempts(&self) -> bool {
        self.outage.is_some()
    }

    pub fn check_first_attempt(&self, now: Timestamp) -> BreakerDecision {
        self.outage.map_or(Ok(None), |outage| self.check_attempt(self.round, outage.since, now))
    }

    pub fn check_retry(
        &self,
        due_at: Timestamp,
        retries_left: i32,
        now: Timestamp,
    ) -> BreakerDecision {
        let delay = self.outage.map_or(Duration::ZERO, |outage| {
            let steps = (outage.most_retries_left - retries_left).clamp(0, MAX_PREFERENCE_STEPS);
            outage.retry_delay + outage.preference_delay * i64::from(steps)
        });
        self.check_attempt(self.round + delay, due_at, now)
    }

    fn check_attempt(
        &self,
        probe_at: Timestamp,
        held_since: Timestamp,
        now: Timestamp,
    ) -> BreakerDecision {
        if now >= probe_at {
            Ok(Some(self.round))
        } else if self.max_hold.is_some_and(|max_hold| now >= held_since + max_hold) {
            Ok(None)
        } else {
            Err(HoldReason::Breaker)
        }
    }
}
