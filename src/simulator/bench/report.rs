//! The benchmark results, serialized as JSON or formatted as a table.

use super::Workload;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// The JSON key and the label of each table row, in display order.
const LABELS: [(&str, &str); 11] = [
    ("polls", "Polls"),
    ("pollsRefused", "Polls refused by a full ramp-up"),
    ("pollP99AtHalfLoad", "Poll p99 latency at half load"),
    ("updates", "Complete updates"),
    ("updatesWithRetry", "Updates with one retry each"),
    ("createTargets", "Creating the targets"),
    ("rollout", "A rollout, until all are pending"),
    ("autoAssign", "Auto-assignment, until all pending"),
    ("searchTargets", "A search of the targets"),
    ("upload", "Uploading the artifact"),
    ("download", "Downloading the artifact"),
];

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BenchmarkReport {
    seed: u64,
    devices: u32,
    connections: usize,
    artifact_mib: u32,
    per_second: BTreeMap<&'static str, f64>,
    millis: BTreeMap<&'static str, f64>,
    updated: u32,
    /// The number of `updated` devices that succeeded on a retry.
    healed: u32,
    /// The number of failed device requests and unexpected responses, by kind.
    errors: BTreeMap<String, u64>,
}

impl BenchmarkReport {
    pub(super) fn new(workload: &Workload) -> Self {
        let Workload { seed, devices, connections, artifact_mib, .. } = *workload;
        Self { seed, devices, connections, artifact_mib, ..Self::default() }
    }

    pub(super) fn add_duration(&mut self, key: &'static str, duration: Duration) {
        self.millis.insert(key, duration.as_micros() as f64 / 1000.0);
    }

    pub(super) fn add_rate(&mut self, key: &'static str, per_second: f64) {
        self.per_second.insert(key, per_second.round());
    }

    pub(super) fn set_totals(&mut self, updated_count: u32, recovered_count: u32) {
        self.updated = updated_count;
        self.healed = recovered_count;
    }

    pub(super) fn add_errors(&mut self, errors: BTreeMap<String, u64>) {
        for (kind, count) in errors {
            *self.errors.entry(kind).or_default() += count;
        }
    }

    pub fn is_error_free(&self) -> bool {
        self.errors.is_empty()
    }
}

impl fmt::Display for BenchmarkReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, devices, connections, artifact_mib, updated, .. } = self;
        writeln!(
            f,
            "{devices} devices, {connections} connections, an artifact of {artifact_mib} MiB, seed {seed}\n"
        )?;
        for (key, label) in LABELS {
            match (self.per_second.get(key), self.millis.get(key)) {
                (Some(rate), _) => writeln!(f, "{label:<36}{rate:>10.0} a second")?,
                (_, Some(millis)) => writeln!(f, "{label:<36}{millis:>10.1} ms")?,
                _ => writeln!(f, "{label:<36}{:>10} (not supported by this server)", "-")?,
            }
        }
        if self.is_error_free() {
            return writeln!(f, "\nNo errors. The server has recorded all {updated} updates.");
        }
        writeln!(f, "\nErrors occurred, so the results are not verified:")?;
        self.errors.iter().try_for_each(|(kind, count)| writeln!(f, "{count:>10}  {kind}"))
    }
}
