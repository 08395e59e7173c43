//! The second part of the demo: `safety` pauses a bad release and rolls it back.

use super::seed::{self, BAD_VERSION, FAILING_ATTRIBUTE, FALLBACK_PERCENT, GOOD_VERSION};
use crate::cli::progress::REDRAW_INTERVAL;
use crate::client::ManagementClient;
use crate::client::management::Rollout;
use crate::simulator::FleetHandle;
use anyhow::Result;
use std::io::{Write, stdout};

pub async fn run_bad_release(api: &ManagementClient, fleet: &FleetHandle) -> Result<()> {
    writeln!(
        stdout(),
        "\nNext is version {BAD_VERSION}, a bad release. It fails on devices with {FAILING_ATTRIBUTE}, \
         and about {FALLBACK_PERCENT}% of the others fall back after the reboot.\n\
         Its rollout has a ramp-up, and rolls back on failure.\n"
    )?;
    let id = seed::start_bad_rollout(api).await?;
    // The automatic rollback stops the rollout, so the pause can end between two requests.
    wait_for_status(api, id, &["paused", "stopping", "stopped"]).await?;
    writeln!(
        stdout(),
        "The failure rate paused the rollout, and the rollback to {GOOD_VERSION} starts.\n"
    )?;
    let rollout = wait_for_status(api, id, &["stopped"]).await?;
    // `rampUp.begun` omits the actions that the rollback has canceled, so the fleet's count is used.
    writeln!(
        stdout(),
        "{:>5} of {} devices began the update.\n{:>5} of those failed or fell back.",
        fleet.build_report().counts.devices_begun,
        rollout.progress.total_targets,
        rollout.progress.total_targets_per_status.error,
    )?;

    let mut returned_count = 0;
    for rollback_id in rollout.rollbacks {
        let rollback = wait_for_status(api, rollback_id, &["finished"]).await?;
        returned_count += rollback.progress.total_targets_per_status.finished;
    }
    let query = format!("limit=1&q=installedDS.version=={BAD_VERSION}");
    let remaining_count = api.count_items("targets", &query).await?;
    writeln!(
        stdout(),
        "{returned_count:>5} devices were rolled back to {GOOD_VERSION}.\n\
         {remaining_count:>5} devices still have {BAD_VERSION}."
    )?;
    Ok(())
}

/// Polls rollout `id` until its status is one of `statuses`.
async fn wait_for_status(api: &ManagementClient, id: i64, statuses: &[&str]) -> Result<Rollout> {
    loop {
        let rollout: Rollout = api.get_rollout(id).await?;
        if statuses.contains(&rollout.status.as_str()) {
            return Ok(rollout);
        }
        tokio::time::sleep(REDRAW_INTERVAL).await;
    }
}
