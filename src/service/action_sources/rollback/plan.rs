//! Determines the set to which a rollback returns each target.

use crate::domain::action_source::ActionSource;
use crate::domain::action_source::rollback::RollbackDecision;
use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::ids::{DistributionSetId, TargetId};
use crate::domain::time::Timestamp;
use crate::service::Result;
use crate::service::catalog::distribution_sets::ensure_set_complete;
use crate::store::Conn;
use crate::store::action_sources::{self, members};
use crate::store::catalog::{distribution_sets, types};
use crate::store::entity::Entity;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashSet};
use utoipa::ToSchema;

/// The number of targets per query.
const BATCH_SIZE: usize = 5000;

/// The targets that have or had the set and are not rolled back, by reason.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SkippedTargets {
    /// No other set is known, or the target had the set before the rollout was created.
    pub no_previous_set: usize,
    /// The previous set is deleted, invalid or incomplete, or does not fit the target's type.
    pub set_unusable: usize,
    /// The target has been given another set, for example by an earlier rollback.
    pub superseded: usize,
}

#[derive(Default)]
pub(super) struct RollbackPlan {
    pub targets_by_set: BTreeMap<DistributionSetId, Vec<TargetId>>,
    pub skipped: SkippedTargets,
}

impl RollbackPlan {
    pub fn load(
        conn: &mut Conn,
        source: &ActionSource,
        targets: &[TargetId],
        now: Timestamp,
    ) -> Result<Self> {
        let (mut plan, reserved_ids) = (Self::default(), list_reserved_targets(conn, source)?);
        for batch in targets.chunks(BATCH_SIZE) {
            for (id, candidate) in members::load_rollback_candidates(conn, source.id, batch)? {
                match source.decide_rollback(&candidate) {
                    RollbackDecision::Unaffected => {}
                    RollbackDecision::ReturnTo(set) if !reserved_ids.contains(&id) => {
                        plan.targets_by_set.entry(set).or_default().push(id)
                    }
                    RollbackDecision::ReturnTo(_) | RollbackDecision::Superseded => {
                        plan.skipped.superseded += 1
                    }
                    RollbackDecision::NoPreviousSet => plan.skipped.no_previous_set += 1,
                }
            }
        }
        plan.remove_unusable_sets(conn)?;
        let window = source.deployment.action_spec.schedule.window.as_ref();
        if !plan.targets_by_set.is_empty()
            && window
                .is_some_and(|window| window.iter_occurrences_without_jitter(now).next().is_none())
        {
            let message = "The maintenance window will not open again, so a rollback could not install anything. \
                           Assign the previous set directly.";
            return Err(DomainError::new(ErrorKind::InvalidWindow, message).into());
        }
        Ok(plan)
    }

    fn remove_unusable_sets(&mut self, conn: &mut Conn) -> Result<()> {
        let valid_ids =
            distribution_sets::filter_usable_sets(conn, self.targets_by_set.keys().copied())?;
        let valid_sets = DistributionSet::load_by_ids(conn, &valid_ids)?;
        for (id, targets) in &mut self.targets_by_set {
            let planned_count = targets.len();
            if valid_sets.iter().any(|set| set.id == *id && ensure_set_complete(set).is_ok()) {
                let incompatible_ids = types::find_incompatible_targets(conn, *id, targets)?;
                targets.retain(|target| incompatible_ids.binary_search(target).is_err());
            } else {
                targets.clear();
            }
            self.skipped.set_unusable += planned_count - targets.len();
        }
        self.targets_by_set.retain(|_, targets| !targets.is_empty());
        Ok(())
    }
}

/// Lists the targets of the earlier rollbacks of `source` that are in progress. They may have no
/// action yet, and a repeated request must not roll them back again.
fn list_reserved_targets(conn: &mut Conn, source: &ActionSource) -> Result<HashSet<TargetId>> {
    let mut targets = HashSet::new();
    for rollback in action_sources::load_sources_with_groups(conn, &source.safety.rollbacks)? {
        if !rollback.has_ended() && !rollback.is_withdrawn() {
            targets.extend(members::list_members(conn, &rollback)?);
        }
    }
    Ok(targets)
}
