//! Loads target aggregates for the state machine and saves their changes. The number of SQL
//! statements is independent of the number of targets.

mod load;
mod save;

use super::TargetStateRow;
use crate::domain::action::ActionOrigin;
use crate::domain::ids::{ActionId, DistributionSetId, TargetId, TenantId};
use crate::domain::retry::history::EndedAttempt;
use crate::domain::target::{TargetAggregate, TargetEvent};
use crate::store::actions::rows::ActionRow;
use crate::store::actions::safety::StoredSafety;
use std::collections::{BTreeMap, HashMap};

pub use load::LoadOptions;

struct LoadedTarget {
    row: TargetStateRow,
    aggregate: TargetAggregate,
    changed_by: String,
}

struct StoredAction {
    row: ActionRow,
    attempts: Vec<EndedAttempt>,
    safety: StoredSafety,
}

pub struct TargetAggregates {
    loaded: BTreeMap<TargetId, LoadedTarget>,
    stored_actions: HashMap<ActionId, StoredAction>,
}

impl TargetAggregates {
    /// Returns the aggregate of `target`, or `None` if the target has been deleted.
    pub fn get_target(&self, target: TargetId) -> Option<&TargetAggregate> {
        self.loaded.get(&target).map(|loaded| &loaded.aggregate)
    }

    /// Lists the distinct origins of the loaded actions, sorted.
    pub fn list_origins(&self) -> Vec<ActionOrigin> {
        let actions = self.loaded.values().flat_map(|loaded| &loaded.aggregate.actions);
        let mut origins: Vec<ActionOrigin> = actions.filter_map(|action| action.origin).collect();
        origins.sort_unstable();
        origins.dedup();
        origins
    }

    /// Lists the distinct sets of the loaded direct assignments that use a circuit breaker, sorted.
    pub fn list_breaker_sets(&self) -> Vec<(DistributionSetId, TenantId)> {
        let sets = self.loaded.values().flat_map(|loaded| {
            let actions = loaded.aggregate.iter_active_actions();
            actions
                .filter(|action| action.resolve_set_breaker().is_some())
                .map(|action| (action.spec.set, loaded.row.tenant_id))
        });
        let mut sets: Vec<_> = sets.collect();
        sets.sort_unstable();
        sets.dedup();
        sets
    }

    pub fn get_target_mut(
        &mut self,
        target: TargetId,
        changed_by: &str,
    ) -> Option<&mut TargetAggregate> {
        let loaded = self.loaded.get_mut(&target)?;
        changed_by.clone_into(&mut loaded.changed_by);
        Some(&mut loaded.aggregate)
    }

    /// Removes and returns the pending events of `target`, with its tenant.
    pub fn take_events(&mut self, target: TargetId) -> Option<(TenantId, Vec<TargetEvent>)> {
        let loaded = self.loaded.get_mut(&target)?;
        Some((loaded.row.tenant_id, std::mem::take(&mut loaded.aggregate.events)))
    }
}
