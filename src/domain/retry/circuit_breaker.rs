//! A circuit breaker that holds attempts while failures indicate an infrastructure outage.
//!
//! The state is stored as JSON, so changing a serialized field name requires a migration.

mod probing;

use super::budget::BreakerSettings;
use super::failure_cause::FailureCause;
use super::outage_detector::{Evidence, OutageDetector};
use crate::domain::serialization::is_default;
use crate::domain::string_enum::string_enum;
use crate::domain::time::{Duration, SECOND, Timestamp};
use probing::{OpenState, Outage};
use serde::{Deserialize, Serialize};

pub use super::outage_detector::SequenceNumber;
pub use probing::{BreakerGate, ProbeRound};

/// A deferral is at most this fraction of `openSeconds`.
const DEFERRALS_PER_OPEN_INTERVAL: i64 = 10;
const FAULT_MARKER: char = 'x';
const NON_FAULT_MARKER: char = '.';

string_enum! {
    #[schema(as = BreakerState)]
    pub enum CircuitState {
        Closed = "closed",
        Open = "open",
        /// Half-open: a limited number of attempts are admitted as probes.
        Probing = "probing",
    }
}

/// An attempt's result or activity, as input to the circuit breaker.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BreakerEvent {
    Ended(AttemptResult),
    ProbeActivity(ProbeRound),
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct AttemptResult {
    /// `None` for a success.
    pub cause: Option<FailureCause>,
    pub begun_at: Timestamp,
    /// `None` if the device sent feedback without fetching the attempt.
    pub sequence: Option<SequenceNumber>,
    pub probe: Option<ProbeRound>,
    pub is_first_attempt: bool,
    pub max_retries: i32,
}

impl AttemptResult {
    fn is_infrastructure_failure(&self) -> bool {
        use FailureCause::{Network, Server, Timeout};
        matches!(self.cause, Some(Network | Server | Timeout))
    }

    /// Returns whether the result shows that the device reached the artifact.
    fn proves_download(&self) -> bool {
        use FailureCause::{Fallback, Incompatible, Install, Signature};
        matches!(self.cause, None | Some(Install | Signature | Incompatible | Fallback))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BreakerState {
    /// The sliding window: one marker character for each recently ended attempt, oldest first.
    window: String,
    open: Option<OpenState>,
    /// Evaluates infrastructure failures instead of `window`, unless its size is explicit.
    #[serde(default, skip_serializing_if = "is_default")]
    detector: OutageDetector,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deferral: Option<RetryDeferral>,
}

/// Delays retries briefly while an outage is suspected. The failures that confirm it are still
/// arriving, and a retry that starts before then would be lost.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct RetryDeferral {
    until: Timestamp,
    max_delay: Duration,
}

impl RetryDeferral {
    pub fn holds_retry(&self, due_at: Timestamp, now: Timestamp) -> bool {
        now < self.until.min(due_at + self.max_delay)
    }
}

impl BreakerState {
    pub fn opened_at(&self) -> Option<Timestamp> {
        self.open.map(|open| open.since)
    }

    /// Returns whether the breaker is open for an outage, in which case it holds first attempts.
    pub fn has_detected_outage(&self) -> bool {
        self.open.is_some_and(|open| open.outage.is_some())
    }

    /// Closes the breaker and discards its evidence.
    pub fn reset(&mut self) {
        self.window.clear();
        (self.open, self.deferral) = (None, None);
        self.detector.clear();
    }

    pub fn compute_circuit_state(
        &self,
        settings: &BreakerSettings,
        now: Timestamp,
    ) -> CircuitState {
        match self.open {
            None => CircuitState::Closed,
            Some(open) if open.is_probing(settings, now) => CircuitState::Probing,
            Some(_) => CircuitState::Open,
        }
    }

    /// Returns `None` while the breaker is closed. `has_first_attempts` tells whether any first
    /// attempt could serve as a probe.
    pub fn compute_gate(
        &self,
        settings: &BreakerSettings,
        has_first_attempts: bool,
    ) -> Option<BreakerGate> {
        Some(self.open?.compute_gate(settings, has_first_attempts))
    }

    /// Records that an attempt was admitted as a probe in `round`. `retries_left` is `None` for a
    /// first attempt.
    pub fn record_probe(
        &mut self,
        settings: &BreakerSettings,
        round: ProbeRound,
        retries_left: Option<i32>,
        now: Timestamp,
    ) {
        if let Some(open) = &mut self.open {
            open.record_probe(settings, round, retries_left, now);
        }
    }

    /// Records the start of an attempt. Returns `None` if `settings` do not need its position.
    pub fn record_start(
        &mut self,
        settings: &BreakerSettings,
        is_first_attempt: bool,
    ) -> Option<SequenceNumber> {
        settings.derived.window.map(|_| self.detector.record_start(is_first_attempt))
    }

    pub fn record_event(
        &mut self,
        settings: &BreakerSettings,
        event: BreakerEvent,
        now: Timestamp,
    ) {
        match (&mut self.open, event) {
            (Some(open), BreakerEvent::ProbeActivity(round)) => {
                open.record_probe_activity(round, now)
            }
            (None, BreakerEvent::ProbeActivity(_)) => {}
            (Some(open), BreakerEvent::Ended(result)) if open.is_ended_by(&result) => self.reset(),
            (_, BreakerEvent::Ended(result)) => self.record_result(settings, &result, now),
        }
    }

    fn record_result(
        &mut self,
        settings: &BreakerSettings,
        result: &AttemptResult,
        now: Timestamp,
    ) {
        let uses_detector = settings.derived.window.is_some();
        let mut evidence = uses_detector.then(|| self.update_detector(settings, result)).flatten();
        if let Some(open) = &mut self.open {
            open.record_result(settings, result, now);
        } else if !(uses_detector && result.is_infrastructure_failure()) {
            evidence = self.update_window(settings, result);
        }
        let since = self.opened_at().unwrap_or(now);
        self.deferral.take_if(|deferral| deferral.until <= now);
        match evidence {
            Some(Evidence::Suspicion) if settings.derived.open_seconds.is_some() => {
                let max_delay = settings.config.open_seconds * SECOND / DEFERRALS_PER_OPEN_INTERVAL;
                // Extended in steps, because each change invalidates the cached gates.
                if self.deferral.is_none_or(|deferral| deferral.until < now + max_delay) {
                    self.deferral = Some(RetryDeferral { until: now + 2 * max_delay, max_delay });
                }
            }
            Some(Evidence::FirstAttempts) if !self.has_detected_outage() => {
                self.open = Some(OpenState::new(settings, since, Some(Outage::new(result)), now));
            }
            Some(Evidence::Retries) if self.open.is_none() => {
                self.open = Some(OpenState::new(settings, since, None, now));
            }
            _ => {}
        }
    }

    fn update_detector(
        &mut self,
        settings: &BreakerSettings,
        result: &AttemptResult,
    ) -> Option<Evidence> {
        if self.has_detected_outage() {
            return None;
        }
        let sequence =
            result.sequence.unwrap_or_else(|| self.detector.record_start(result.is_first_attempt));
        if result.is_infrastructure_failure() {
            return self.detector.record_failure(
                &settings.config,
                sequence,
                result.is_first_attempt,
            );
        }
        if result.proves_download() {
            self.detector.record_download(sequence);
        }
        None
    }

    fn update_window(
        &mut self,
        settings: &BreakerSettings,
        result: &AttemptResult,
    ) -> Option<Evidence> {
        let config = &settings.config;
        let is_fault =
            result.is_infrastructure_failure() || result.cause == Some(FailureCause::Unknown);
        self.window.push(if is_fault { FAULT_MARKER } else { NON_FAULT_MARKER });
        let window_size = config.window.unsigned_abs() as usize;
        self.window.drain(..self.window.len().saturating_sub(window_size));
        let fault_count = self.window.matches(FAULT_MARKER).count() as i64;
        let is_failing = fault_count * 100 >= config.failure_percent * config.window;
        (self.window.len() == window_size && is_failing).then_some(Evidence::Retries)
    }
}

#[cfg(test)]
mod tests;
