//! Applies a change of the catalogue, the tags or the settings to all unfinished action sources.

use super::guard_updates::save_locked_sources;
use super::{Actor, Result};
use crate::domain::action_source::ActionSource;
use crate::domain::catalog::ActionCancellationType;
use crate::domain::error::DomainError;
use crate::domain::ids::DistributionSetId;
use crate::store::Conn;
use crate::store::action_sources::{self, LockedSources};

/// Applies `operation` to each unfinished action source of the tenant.
pub(super) fn update_unfinished_sources(
    conn: &mut Conn,
    actor: &Actor,
    mut operation: impl FnMut(&mut ActionSource) -> Result<(), DomainError>,
) -> Result<()> {
    let unfinished_ids = action_sources::list_unfinished_sources(conn, actor.tenant)?;
    let mut locked = LockedSources::new(conn, &[], &unfinished_ids)?;
    locked.sources.0.values_mut().try_for_each(&mut operation)?;
    save_locked_sources(conn, &locked, actor.now())
}

/// Restarts the target scans, after a change that can make unmodified targets match a query.
pub(super) fn restart_target_scans(conn: &mut Conn, actor: &Actor) -> Result<()> {
    update_unfinished_sources(conn, actor, |source| {
        source.schedule_full_scan(actor.now());
        Ok(())
    })
}

/// Applies `cancellation_type` to the sources of `set`, which has been deleted or invalidated.
pub(super) fn cancel_sources_for_set(
    conn: &mut Conn,
    actor: &Actor,
    set: DistributionSetId,
    cancellation_type: ActionCancellationType,
) -> Result<()> {
    update_unfinished_sources(conn, actor, |source| {
        if source.deployment.action_spec.set == set {
            source.handle_set_invalidation(cancellation_type, actor.create_stamp())
        } else {
            Ok(())
        }
    })
}
