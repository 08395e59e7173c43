//! The simulation results, serialized as JSON or formatted as text.

use super::fault::Fault;
use crate::client::ddi::RequestKind;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    #[serde(rename = "settled")]
    IdleTimeout,
    #[serde(rename = "time_up")]
    DurationElapsed,
    Stopped,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SimulationReport {
    pub seed: u64,
    pub devices: u32,
    pub seconds: f64,
    /// `None` while the fleet runs.
    #[serde(rename = "ended")]
    pub stop_reason: Option<StopReason>,
    #[serde(flatten)]
    pub counts: SimulationCounts,
    /// The latency of successful requests by kind, measured to the last byte of the response.
    pub latency: BTreeMap<RequestKind, Latency>,
}

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SimulationCounts {
    /// Devices whose latest attempt succeeded, excluding `devices_bricked`.
    pub devices_updated: u64,
    /// Devices whose latest attempt failed or ended in a fallback.
    pub devices_failing: u64,
    /// Devices that reported a success and then stopped polling.
    pub devices_bricked: u64,
    /// Devices that began an attempt with the bad release, or with any release if it has no version.
    pub devices_begun: u64,
    /// Devices that were offline at the start of the run.
    pub devices_offline: u64,
    pub polls: u64,
    pub peak_polls_per_second: u64,
    /// Completed attempts: the sum of `successes`, `failures`, `fallbacks` and `skipped`.
    pub attempts: u64,
    pub successes: u64,
    pub failures: BTreeMap<Fault, u64>,
    /// The `install` failures that the bad release's `failing_attribute` caused.
    pub attribute_failures: u64,
    pub fallbacks: u64,
    /// Attempts whose deployment had `download: skip` or `update: skip`.
    pub skipped: u64,
    pub repeated_reports: u64,
    pub cancellations: u64,
    pub confirmations: u64,
    /// Failed HTTP requests by status or error kind. Injected faults are not included.
    pub http_errors: BTreeMap<String, u64>,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Latency {
    pub requests: u64,
    pub p50_millis: f64,
    pub p90_millis: f64,
    pub p99_millis: f64,
    pub max_millis: f64,
}

impl Display for SimulationReport {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let Self { seed, devices, seconds, stop_reason, counts, latency } = self;
        let status_label = match stop_reason {
            Some(StopReason::IdleTimeout) => "Idle",
            Some(StopReason::DurationElapsed) => "Duration elapsed",
            Some(StopReason::Stopped) => "Stopped",
            None => "Still running",
        };
        writeln!(formatter, "{status_label} after {seconds:.1} s, with seed {seed}.\n")?;
        let updated = counts.devices_updated;
        let failing = counts.devices_failing;
        let peak = counts.peak_polls_per_second;
        let rows: [(&str, &dyn Display); 15] = [
            ("Devices", &format!("{devices} ({updated} updated, {failing} failing)")),
            ("  begun", &counts.devices_begun),
            ("  bricked", &counts.devices_bricked),
            ("  offline", &counts.devices_offline),
            ("Polls", &format!("{} (at the peak, {peak} a second)", counts.polls)),
            ("Attempts", &counts.attempts),
            ("  succeeded", &counts.successes),
            ("  failed", &format_count_breakdown(&counts.failures)),
            ("    by attribute", &counts.attribute_failures),
            ("  fell back", &counts.fallbacks),
            ("  skipped", &counts.skipped),
            ("Repeated reports", &counts.repeated_reports),
            ("Cancellations", &counts.cancellations),
            ("Confirmations", &counts.confirmations),
            ("HTTP errors", &format_count_breakdown(&counts.http_errors)),
        ];
        for (label, value) in rows {
            writeln!(formatter, "{label:<18}{value}")?;
        }
        write!(formatter, "\nLatency in ms     requests      p50      p90      p99      max")?;
        for (kind, summary) in latency {
            write!(formatter, "\n  {:<14}{:>10}", get_serialized_name(kind), summary.requests)?;
            for millis in
                [summary.p50_millis, summary.p90_millis, summary.p99_millis, summary.max_millis]
            {
                write!(formatter, "{millis:>9.1}")?;
            }
        }
        Ok(())
    }
}

/// Formats the total of `counts` with a breakdown, such as `7 (network: 4, server: 3)`.
fn format_count_breakdown(counts: &BTreeMap<impl Serialize, u64>) -> String {
    let parts: Vec<_> = counts
        .iter()
        .map(|(kind, count)| format!("{}: {count}", get_serialized_name(kind)))
        .collect();
    match counts.values().sum::<u64>() {
        0 => "0".to_owned(),
        total => format!("{total} ({})", parts.join(", ")),
    }
}

/// Returns the string to which `kind` is serialized in the JSON report.
fn get_serialized_name(kind: impl Serialize) -> String {
    serde_json::json!(kind).as_str().unwrap_or_default().to_owned()
}
