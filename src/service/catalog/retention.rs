//! Retains the files of deleted artifacts while a deployment needs them.

use super::artifacts::remove_unused_files;
use crate::domain::catalog::ContentDigest;
use crate::domain::catalog::software_module::SoftwareModule;
use crate::domain::ids::{ModuleId, TenantId};
use crate::service::{App, Result};
use crate::store::catalog::{artifacts, distribution_sets, software_modules};
use crate::store::entity::Entity;
use crate::store::{Conn, PoolKind};

fn is_module_being_deployed(conn: &mut Conn, module: ModuleId) -> Result<bool> {
    for (set, _) in software_modules::list_containing_sets(conn, module)? {
        if distribution_sets::has_active_deployment(conn, set)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Ends the retention of the artifacts of module `id`, unless it is being deployed. Returns the
/// contents to pass to [`remove_unused_files`] after the commit. The caller must have incremented
/// the tenant's revision.
pub(super) fn release_unused_artifacts(
    conn: &mut Conn,
    id: ModuleId,
) -> Result<Vec<ContentDigest>> {
    if is_module_being_deployed(conn, id)? {
        return Ok(Vec::new());
    }
    let retained = SoftwareModule::load_by_ids(conn, &[id])?
        .into_iter()
        .flat_map(|module| module.retained_artifacts);
    artifacts::end_retention(conn, id)?;
    Ok(retained.map(|artifact| artifact.content).collect())
}

/// Removes the retained files that no deployment needs any more.
pub fn remove_expired_files(app: &App) -> Result<()> {
    let retaining_modules: Vec<(TenantId, ModuleId)> = app
        .db
        .with_connection(PoolKind::General, artifacts::list_modules_with_retained_artifacts)?;
    for (tenant, module) in retaining_modules {
        if app
            .db
            .with_connection(PoolKind::General, |conn| is_module_being_deployed(conn, module))?
        {
            continue;
        }
        let released = app
            .begin_unaudited()
            .with_revision_bump(tenant)
            .run(|tx| release_unused_artifacts(tx.conn, module))?;
        remove_unused_files(app, tenant, &released);
    }
    Ok(())
}
