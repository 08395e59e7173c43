//! A deterministic benchmark that uses only the public HTTP APIs and validates the responses.

mod devices;
mod management;
mod report;

use crate::client::{HttpClient, ManagementClient};
use anyhow::{Result, ensure};
use devices::BenchmarkFleet;
use management::ManagementBenchmark;
use std::time::Duration;

pub use report::BenchmarkReport;

#[derive(Debug, Clone)]
pub struct Workload {
    pub tenant: String,
    pub seed: u64,
    pub devices: u32,
    /// The number of past installations recorded for each device before the measurements.
    pub history: u32,
    pub connections: usize,
    /// The maximum duration of each rate measurement.
    pub period: Duration,
    pub artifact_mib: u32,
}

/// The maximum number of additional targets created for the auto-assignment measurement.
const MAX_AUTO_ASSIGNED_TARGETS: u32 = 100_000;

impl Workload {
    /// Returns the name prefix of all resources that the benchmark creates.
    pub fn format_name_prefix(&self) -> String {
        format!("bench{}", self.seed)
    }
}

/// Runs `workload`, calling `on_phase_start` with the description of each phase.
pub async fn run_workload(
    http_client: &HttpClient,
    api: &ManagementClient,
    workload: &Workload,
    on_phase_start: impl Fn(&str),
) -> Result<BenchmarkReport> {
    let management = ManagementBenchmark { api, workload };
    let mut report = BenchmarkReport::new(workload);
    let id_prefix = format!("{}-", workload.format_name_prefix());
    let device_count = workload.devices;

    on_phase_start("creating targets");
    let (tokens, elapsed) = management.create_targets(&id_prefix, device_count).await?;
    report.add_duration("createTargets", elapsed);
    let devices = BenchmarkFleet::new(http_client, workload, &id_prefix, &tokens)?;
    drop(tokens);
    on_phase_start("warming up: every device polls once");
    devices.register_devices().await?;
    for round in 1..=workload.history {
        on_phase_start(&format!("recording past installs, {round} of {}", workload.history));
        management.record_installs(&id_prefix, round).await?;
    }

    on_phase_start("polling");
    let peak_rate = devices.measure_peak_poll_rate().await;
    report.add_rate("polls", peak_rate);
    report.add_duration("pollP99AtHalfLoad", devices.measure_poll_latency(peak_rate / 2.0).await);
    on_phase_start("searching");
    report.add_duration("searchTargets", management.measure_search_time(&id_prefix).await?);

    on_phase_start("rolling out");
    let (set_id, elapsed) = management.publish_release("rollout", workload.artifact_mib).await?;
    report.add_duration("upload", elapsed);
    let has_retries = management.has_retry_support().await;
    let has_safety = management.has_safety_support().await;
    let (rollout_id, elapsed) =
        management.measure_rollout_start(&id_prefix, set_id, has_retries, has_safety).await?;
    report.add_duration("rollout", elapsed);
    on_phase_start("downloading");
    report.add_duration(
        "download",
        devices.measure_download_time(&management::generate_block(workload.seed)).await?,
    );

    on_phase_start("updating");
    let (mut updated_count, rate) = devices.measure_updates(0..device_count / 2).await;
    report.add_rate("updates", rate);
    let mut recovered_count = 0;
    if has_retries {
        on_phase_start("updating, with a failure and a retry in each");
        let (count, rate) =
            devices.measure_updates_with_retry(device_count / 2..device_count).await;
        report.add_rate("updatesWithRetry", rate);
        updated_count += count;
        recovered_count = count;
    }
    report.add_errors(devices.error_counts());
    drop(devices);
    report.set_totals(updated_count, recovered_count);
    // After a failed request, it is unknown whether the server recorded the feedback.
    if report.is_error_free() {
        on_phase_start("verifying");
        ensure!(updated_count > 0, "no update was finished");
        management
            .verify_recorded_updates(&id_prefix, rollout_id, updated_count, recovered_count)
            .await?;
    }

    on_phase_start("auto-assigning");
    let auto_id_prefix = format!("{}auto-", workload.format_name_prefix());
    let auto_target_count = MAX_AUTO_ASSIGNED_TARGETS.min(device_count);
    management.create_targets(&auto_id_prefix, auto_target_count).await?;
    report.add_duration(
        "autoAssign",
        management.measure_auto_assignment(&auto_id_prefix, auto_target_count).await?,
    );

    if has_safety {
        on_phase_start("polling against a full ramp-up");
        measure_refused_polls(http_client, &management, &mut report).await?;
    } else {
        on_phase_start("skipping the polls against a full ramp-up: the server has no `safety`");
    }
    Ok(report)
}

/// Measures the rate of polls that a full ramp-up refuses. It uses a second fleet of the same size,
/// because its open actions would affect the other measurements.
async fn measure_refused_polls(
    http_client: &HttpClient,
    management: &ManagementBenchmark<'_>,
    report: &mut BenchmarkReport,
) -> Result<()> {
    let workload = management.workload;
    let id_prefix = format!("{}ramp-", workload.format_name_prefix());
    let (tokens, _) = management.create_targets(&id_prefix, workload.devices).await?;
    let mut devices = BenchmarkFleet::new(http_client, workload, &id_prefix, &tokens)?;
    drop(tokens);
    devices.register_devices().await?;
    let rollout_id = management.start_ramp_up_rollout(&id_prefix).await?;
    devices.occupy_ramp_up_slot().await?;
    report.add_rate("pollsRefused", devices.measure_peak_poll_rate().await);
    report.add_errors(devices.error_counts());
    management.verify_full_ramp_up(rollout_id).await
}

/// Formats the controller id of device `number`, which starts at 0.
fn format_controller_id(id_prefix: &str, number: u32) -> String {
    format!("{id_prefix}{number:07}")
}
