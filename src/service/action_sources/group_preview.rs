//! Computes the group sizes of a rollout without creating it.

use super::rollouts::{NewRollout, partition_targets_into_groups};
use crate::service::{Actor, App, Result};

/// Returns the number of targets that each group of `new_rollout` would get.
pub fn preview_group_sizes(app: &App, actor: &Actor, new_rollout: &NewRollout) -> Result<Vec<i64>> {
    let groups =
        app.read_snapshot(|conn| partition_targets_into_groups(conn, actor, new_rollout))?;
    Ok(groups.iter().map(|(_, targets)| targets.len() as i64).collect())
}
