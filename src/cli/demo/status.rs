//! Reads the demo rollout's status from the management API and formats it for the terminal.

use crate::client::ManagementClient;
use crate::client::management::{
    RetryCounts, Rollout, RolloutGroup, RolloutProgress, StatusCounts,
};
use crate::simulator::SimulationReport;
use anyhow::Result;

/// The demo rollout and its groups at one point in time.
pub struct RolloutSnapshot {
    rollout: Rollout,
    groups: Vec<RolloutGroup>,
}

fn list_labeled_counts(progress: &RolloutProgress) -> [(&'static str, u64); 5] {
    let RetryCounts { waiting, held, finished_after_retry } = &progress.retries;
    [
        ("succeeded", progress.total_targets_per_status.finished),
        ("healed", *finished_after_retry),
        ("waiting", *waiting),
        ("held", held.budget + held.breaker + held.pause),
        ("failed", progress.total_targets_per_status.error),
    ]
}

impl RolloutSnapshot {
    pub async fn fetch_status(api: &ManagementClient, id: i64) -> Result<Self> {
        Ok(Self { rollout: api.get_rollout(id).await?, groups: api.list_rollout_groups(id).await? })
    }

    pub fn total_targets(&self) -> u64 {
        self.rollout.progress.total_targets
    }

    fn breaker_state(&self) -> &str {
        self.rollout.circuit_breaker.as_ref().map_or("closed", |breaker| &breaker.state)
    }

    pub fn count_completed_devices(&self) -> u64 {
        let counts = &self.rollout.progress.total_targets_per_status;
        counts.finished + counts.error
    }

    pub fn count_started_groups(&self) -> usize {
        self.groups
            .iter()
            .filter(|group| matches!(group.status.as_str(), "running" | "finished" | "error"))
            .count()
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.rollout.status.as_str(), "finished" | "stopped")
    }

    pub fn describe_changes_since(&self, previous: &Self) -> Vec<String> {
        let started = self
            .groups
            .iter()
            .take(self.count_started_groups())
            .skip(previous.count_started_groups());
        let mut messages: Vec<_> = started
            .map(|group| {
                format!(
                    "The group {} starts: {} devices.",
                    group.name, group.progress.total_targets
                )
            })
            .collect();
        let is_closed = |snapshot: &Self| snapshot.breaker_state() == "closed";
        match (is_closed(previous), is_closed(self)) {
            (true, false) => messages
                .push("The circuit breaker opens and holds further attempts except probes.".into()),
            (false, true) => {
                messages.push("A download succeeded, so the circuit breaker closes.".into())
            }
            _ => {}
        }
        messages
    }

    pub fn format_status_line(&self) -> String {
        let counts = list_labeled_counts(&self.rollout.progress)
            .map(|(name, count)| format!("{count} {name}"));
        format!("{}; breaker {}", counts.join(", "), self.breaker_state())
    }

    pub fn format_group_table(&self) -> String {
        let names = list_labeled_counts(&self.rollout.progress)
            .map(|(name, _)| format!("{name:>10}"))
            .concat();
        let rows = self.groups.iter().map(|group| {
            let counts = list_labeled_counts(&group.progress)
                .map(|(_, count)| format!("{count:>10}"))
                .concat();
            format!(
                "\n{:<10}{:<10}{:>7}{counts}",
                group.name, group.status, group.progress.total_targets
            )
        });
        format!("\n{:<20}devices{names}{}", "group", rows.collect::<String>())
    }

    pub async fn build_summary(
        &self,
        api: &ManagementClient,
        fleet_report: &SimulationReport,
    ) -> Result<String> {
        let Rollout { id, status, progress, .. } = &self.rollout;
        let RolloutProgress { total_targets, retries, .. } = progress;
        let StatusCounts { finished, error, .. } = progress.total_targets_per_status;
        let query = format!("limit=1&q=rollout.id=={id};retryState==ineligible");
        let ineligible_count = api.count_items("actions", &query).await?;
        Ok(format!(
            "The rollout {status} after {:.0} s and {} attempts.\n\n\
             {finished:>5} of {total_targets} devices were updated.\n\
             {:>5} of those had failed, and were recovered by an automatic retry.\n\
             {error:>5} devices failed permanently.\n\
             {ineligible_count:>5} of those were not retried, because a retry cannot fix a full disk, an invalid \
             signature or a similar fault.",
            fleet_report.seconds, fleet_report.counts.attempts, retries.finished_after_retry,
        ))
    }
}
