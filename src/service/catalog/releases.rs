//! Releases: a software module, its artifact and a distribution set, created from one file in one
//! transaction.

use super::artifacts::{self, UploadParams};
use super::distribution_sets::{self, ModuleReference, NewSet};
use super::software_modules::{self, NewModule};
use crate::artifacts::StagedUpload;
use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::ids::{DistributionSetId, ModuleId};
use crate::service::{Actor, App, Result};
use crate::store::catalog::software_modules as stored_modules;

#[derive(Debug, Clone)]
pub struct NewRelease {
    pub name: String,
    pub version: String,
    pub description: Option<String>,
    /// Whether the module type is `application` instead of `os`.
    pub is_application: bool,
    pub migration_step: bool,
}

impl NewRelease {
    fn to_new_module(&self) -> NewModule {
        NewModule {
            name: self.name.clone(),
            version: self.version.clone(),
            type_key: if self.is_application { "application" } else { "os" }.into(),
            description: self.description.clone(),
            vendor: None,
            encrypted: None,
        }
    }

    fn to_new_set(&self, module: Option<ModuleId>) -> NewSet {
        NewSet {
            name: self.name.clone(),
            version: self.version.clone(),
            type_key: Some(if self.is_application { "app" } else { "os" }.into()),
            description: self.description.clone(),
            modules: module.map(|id| vec![ModuleReference { id }]),
            required_migration_step: Some(self.migration_step),
        }
    }
}

/// Validates the set and module of `release` before its file is uploaded.
pub fn validate_release(app: &App, actor: &Actor, release: &NewRelease) -> Result<()> {
    app.read_snapshot(|conn| {
        distribution_sets::validate_new_set(conn, actor, release.to_new_set(None))?;
        software_modules::validate_new_module(conn, actor, release.to_new_module()).map(drop)
    })
}

pub fn publish_release(
    app: &App,
    actor: &Actor,
    release: &NewRelease,
    params: &UploadParams,
    staged: StagedUpload,
) -> Result<DistributionSetId> {
    artifacts::run_upload_transaction(app, actor, staged, |conn, staged| {
        let fields = software_modules::validate_new_module(conn, actor, release.to_new_module())?;
        let module =
            stored_modules::insert_module(conn, actor.tenant, &fields, actor.create_stamp())?;
        let set = distribution_sets::create_set_in_transaction(
            conn,
            actor,
            release.to_new_set(Some(module)),
        )?;
        artifacts::attach_artifact(app, conn, actor, module, params, staged)?;
        Ok(set)
    })
}

/// Deletes set `id`. Also deletes its modules of the same name and version that no set contains
/// afterwards, so that the version of an unused release can be reused.
pub fn delete_release(app: &App, actor: &Actor, id: DistributionSetId) -> Result<()> {
    let removed = app.begin_audited(actor).with_revision_bump(actor.tenant).run(|tx| {
        let DistributionSet { fields, modules, .. } =
            distribution_sets::delete_set_in_transaction(tx.conn, actor, id)?;
        let release_modules = modules.iter().filter(|module| {
            (&module.fields.name, &module.fields.version) == (&fields.name, &fields.version)
        });
        let mut removed = Vec::new();
        for module in release_modules {
            if stored_modules::list_containing_sets(tx.conn, module.id)?.is_empty() {
                removed.extend(software_modules::delete_module_in_transaction(
                    tx.conn, actor, module.id,
                )?);
            }
        }
        Ok(removed)
    })?;
    artifacts::remove_unused_files(app, actor.tenant, &removed);
    Ok(())
}
