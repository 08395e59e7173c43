//! Partitions a rollout's targets into its groups.

use super::rollout_group::{GroupDefinition, GroupSize};
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::ids::TargetId;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

/// Tolerance in percentage points, so that three groups of 33.33% count as 100%.
const PERCENT_TOLERANCE: f64 = 0.05;

/// Returns the target ids of each group. `targets` must be sorted by id. `find_matching` returns
/// the targets that also match a group's query.
pub fn partition_targets<E: From<DomainError>>(
    targets: &[TargetId],
    groups: &[GroupDefinition],
    mut find_matching: impl FnMut(&str) -> Result<Vec<TargetId>, E>,
) -> Result<Vec<Vec<TargetId>>, E> {
    let mut is_assigned = vec![false; targets.len()];
    // For each query: the matching indices in `targets`, and the percentage allocated so far.
    let mut pools: HashMap<Option<&str>, (Vec<usize>, f64)> = HashMap::new();
    let mut targets_by_group = Vec::new();
    for group in groups {
        let query = group.query.as_deref();
        let (pool, allocated_percent) = match pools.entry(query) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert((
                find_target_indices(targets, query.map(&mut find_matching).transpose()?),
                0.0,
            )),
        };
        let GroupSize::Percent(percent) = group.size else {
            targets_by_group.push(Vec::new());
            continue;
        };
        let remaining_percent = 100.0 - *allocated_percent;
        // hawkBit users also specify 100 to mean all remaining targets.
        if percent > remaining_percent + PERCENT_TOLERANCE
            && (percent < 100.0 || remaining_percent <= PERCENT_TOLERANCE)
        {
            let message = format!(
                "The targetPercentage values add up to more than 100 at group {}, which can have at most {remaining_percent:.2}.",
                group.name
            );
            return Err(build_groups_error(message));
        }
        pool.retain(|index| !is_assigned[*index]);
        let fraction = if percent >= remaining_percent - PERCENT_TOLERANCE {
            1.0
        } else {
            percent / remaining_percent
        };
        // Select at least one target, because an empty canary group would not test the set.
        let target_count = ((pool.len() as f64 * fraction).round() as usize).max(1);
        let selected_indices = &pool[..target_count.min(pool.len())];
        selected_indices.iter().for_each(|index| is_assigned[*index] = true);
        targets_by_group.push(selected_indices.iter().map(|index| targets[*index]).collect());
        *allocated_percent = (*allocated_percent + percent).min(100.0);
    }
    // With few targets, rounding can assign all of them although the percentages sum to less than
    // 100.
    if let [(_, allocated_percent)] = Vec::from_iter(pools.values())[..]
        && *allocated_percent < 100.0 - PERCENT_TOLERANCE
    {
        let message =
            format!("The targetPercentage values add up to {allocated_percent:.2}, not to 100.");
        return Err(build_groups_error(message));
    }
    match is_assigned.iter().filter(|assigned| !**assigned).count() {
        0 => Ok(targets_by_group),
        unassigned_count => Err(build_groups_error(format!(
            "The groups leave {unassigned_count} of {} targets unassigned. Make the targetPercentage values add up to 100, \
                 or end with a group that has no query.",
            targets.len()
        ))),
    }
}

fn build_groups_error<E: From<DomainError>>(message: String) -> E {
    DomainError::new(ErrorKind::Invalid, message).with_field("groups").into()
}

/// Returns the indices of `matching_ids` in `targets`, or all indices if `matching_ids` is `None`.
fn find_target_indices(targets: &[TargetId], matching_ids: Option<Vec<TargetId>>) -> Vec<usize> {
    match matching_ids {
        Some(ids) => ids.iter().filter_map(|id| targets.binary_search(id).ok()).collect(),
        None => (0..targets.len()).collect(),
    }
}

#[cfg(test)]
mod tests;
