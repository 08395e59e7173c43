//! Collects the counts and request latencies for the simulation report.

use super::client_profile::AttemptOutcome;
use super::report::{Latency, SimulationCounts, SimulationReport};
use super::scenario::Scenario;
use crate::client::RequestError;
use crate::client::ddi::{RequestKind, RequestObserver};
use hdrhistogram::Histogram;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub struct StatsCollector {
    started_at: Instant,
    state: Mutex<StatsState>,
}

#[derive(Default)]
struct StatsState {
    counts: SimulationCounts,
    /// The time of the latest poll, in whole seconds since `started_at`.
    current_second: u64,
    polls_in_current_second: u64,
    latency_micros: BTreeMap<RequestKind, Histogram<u64>>,
}

impl StatsCollector {
    pub fn new() -> Self {
        Self { started_at: Instant::now(), state: Mutex::default() }
    }

    /// Records an attempt's `outcome`. `previous_outcome` is that of the device's previous attempt.
    pub fn record_attempt(
        &self,
        outcome: AttemptOutcome,
        previous_outcome: Option<AttemptOutcome>,
    ) {
        let counts = &mut self.state.lock().counts;
        counts.attempts += 1;
        match previous_outcome {
            Some(AttemptOutcome::Installed) => counts.devices_updated -= 1,
            Some(AttemptOutcome::Failed(_) | AttemptOutcome::Fallback) => {
                counts.devices_failing -= 1
            }
            Some(AttemptOutcome::Skipped | AttemptOutcome::Bricked) | None => {}
        }
        match outcome {
            AttemptOutcome::Installed => {
                counts.successes += 1;
                counts.devices_updated += 1;
            }
            AttemptOutcome::Bricked => {
                counts.successes += 1;
                counts.devices_bricked += 1;
            }
            AttemptOutcome::Fallback => {
                counts.fallbacks += 1;
                counts.devices_failing += 1;
            }
            AttemptOutcome::Failed(failure) => {
                *counts.failures.entry(failure.fault).or_default() += 1;
                counts.devices_failing += 1;
            }
            AttemptOutcome::Skipped => counts.skipped += 1,
        }
    }

    pub fn record_attribute_failure(&self) {
        self.state.lock().counts.attribute_failures += 1;
    }

    pub fn record_begun_device(&self) {
        self.state.lock().counts.devices_begun += 1;
    }

    pub fn record_offline_device(&self) {
        self.state.lock().counts.devices_offline += 1;
    }

    pub fn record_cancellation(&self) {
        self.state.lock().counts.cancellations += 1;
    }

    pub fn record_confirmation(&self) {
        self.state.lock().counts.confirmations += 1;
    }

    pub fn record_repeated_feedback(&self) {
        self.state.lock().counts.repeated_reports += 1;
    }

    pub fn build_report(&self, scenario: &Scenario) -> SimulationReport {
        let state = self.state.lock();
        SimulationReport {
            seed: scenario.seed,
            devices: scenario.device_count,
            seconds: self.started_at.elapsed().as_millis() as f64 / 1000.0,
            stop_reason: None,
            counts: state.counts.clone(),
            latency: state
                .latency_micros
                .iter()
                .map(|(kind, histogram)| (*kind, summarize_latency(histogram)))
                .collect(),
        }
    }
}

impl RequestObserver for StatsCollector {
    fn record_response(&self, kind: RequestKind, latency: Duration) {
        let mut state = self.state.lock();
        let histogram = state.latency_micros.entry(kind).or_insert_with(|| {
            Histogram::new(3).expect("3 significant digits is a valid precision")
        });
        *histogram += latency.as_micros() as u64;
        if kind == RequestKind::Poll {
            state.record_poll(self.started_at.elapsed().as_secs());
        }
    }

    fn record_request_error(&self, error: &RequestError) {
        *self.state.lock().counts.http_errors.entry(error.kind().to_owned()).or_default() += 1;
    }
}

impl StatsState {
    fn record_poll(&mut self, second: u64) {
        if second != self.current_second {
            self.current_second = second;
            self.polls_in_current_second = 0;
        }
        self.polls_in_current_second += 1;
        self.counts.polls += 1;
        self.counts.peak_polls_per_second =
            self.counts.peak_polls_per_second.max(self.polls_in_current_second);
    }
}

fn summarize_latency(histogram: &Histogram<u64>) -> Latency {
    let quantile_millis = |quantile| histogram.value_at_quantile(quantile) as f64 / 1000.0;
    Latency {
        requests: histogram.len(),
        p50_millis: quantile_millis(0.5),
        p90_millis: quantile_millis(0.9),
        p99_millis: quantile_millis(0.99),
        max_millis: quantile_millis(1.0),
    }
}
