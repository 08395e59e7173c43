//! Invalidation of distribution sets.

use super::distribution_sets::{ensure_set_complete, get_undeleted_set};
use crate::domain::action_source::rollout_group::CHUNK_SIZE;
use crate::domain::catalog::ActionCancellationType;
use crate::domain::ids::DistributionSetId;
use crate::service::{Actor, App, Result, unfinished_sources};
use crate::store::catalog::distribution_sets;
use crate::store::targets::aggregate::LoadOptions;
use crate::store::{actions, targets};

/// Marks set `id` as invalid, then applies `cancellation_type` to its actions in chunks. If that
/// is interrupted, repeating the call completes it.
pub fn invalidate_set(
    app: &App,
    actor: &Actor,
    id: DistributionSetId,
    cancellation_type: ActionCancellationType,
) -> Result<()> {
    app.begin_audited(actor).with_revision_bump(actor.tenant).run(|tx| {
        let mut set = get_undeleted_set(tx.conn, actor.tenant, id)?;
        if set.fields.valid {
            ensure_set_complete(&set)?;
        }
        set.fields.valid = false;
        distribution_sets::update_set(tx.conn, &set, actor.create_stamp())?;
        unfinished_sources::cancel_sources_for_set(tx.conn, actor, id, cancellation_type)
    })?;
    let affected_targets = app.read_snapshot(|conn| {
        Ok([
            actions::list_targets_with_active_action(conn, id)?,
            targets::list_targets_with_unreported_set(conn, id)?,
        ]
        .concat())
    })?;
    for targets in affected_targets.chunks(CHUNK_SIZE) {
        let load_options: Vec<LoadOptions> =
            targets.iter().copied().map(LoadOptions::new).collect();
        app.begin_audited(actor).run(|tx| {
            tx.run_unit_of_work(&load_options, |unit_of_work| {
                for target in targets {
                    if let Some(handle) = unit_of_work.find_target(*target, &actor.name) {
                        handle.target.cancel_actions_for_invalid_sets(
                            &[id],
                            cancellation_type,
                            handle.stamp,
                        )?;
                    }
                }
                Ok(())
            })
        })?;
    }
    Ok(())
}
