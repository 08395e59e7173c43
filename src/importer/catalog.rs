//! Imports software modules, artifacts and distribution sets.

use super::Importer;
use super::hawkbit_client::INCLUDE_DELETED_QUERY;
use crate::client::management::{Artifact, Page, ResourceRef};
use crate::domain::catalog::artifact::Artifact as StoredArtifact;
use crate::domain::catalog::distribution_set::{DistributionSet, DistributionSetFields};
use crate::domain::catalog::software_module::SoftwareModuleFields;
use crate::domain::ids::{ModuleId, TagId};
use crate::service::Error;
use crate::service::catalog::artifacts::UploadParams;
use crate::service::hawkbit_import::catalog::{self, SetAssociations};
use anyhow::{Context, Result};
use serde::Deserialize;
use std::collections::HashMap;

/// Import results by hawkBit id. `None` marks a module or set whose import failed.
#[derive(Default)]
pub struct CatalogCache {
    modules: HashMap<i64, Option<ImportedItem<ModuleId>>>,
    sets: HashMap<i64, Option<ImportedItem<DistributionSet>>>,
    tags_by_set: HashMap<i64, Vec<TagId>>,
}

pub struct ImportedItem<T> {
    pub item: T,
    /// `false` if one of the item's artifacts or software modules failed to import.
    pub is_complete: bool,
}

/// hawkBit's representation of a software module or a distribution set.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CatalogItem {
    #[serde(rename = "type")]
    type_key: String,
    name: String,
    version: String,
    description: Option<String>,
    vendor: Option<String>,
    deleted: bool,
    locked: Option<bool>,
    encrypted: Option<bool>,
    valid: Option<bool>,
    required_migration_step: Option<bool>,
    #[serde(default)]
    modules: Vec<ResourceRef>,
}

fn is_same_artifact(remote: &Artifact, stored: &StoredArtifact) -> bool {
    let hashes = &stored.content.hashes;
    remote.provided_filename == stored.filename
        && remote.hashes.sha1.eq_ignore_ascii_case(&hashes.sha1)
        && remote
            .hashes
            .sha256
            .as_ref()
            .is_none_or(|sha256| sha256.eq_ignore_ascii_case(&hashes.sha256))
}

impl Importer<'_> {
    pub(super) async fn import_catalog(&mut self) -> Result<()> {
        let import_tag = catalog::import_tag::<DistributionSet>;
        for (id, tag_id) in self.import_tags("distributionsettags", import_tag).await? {
            let assigned_path = format!("distributionsettags/{id}/assigned");
            for set in self.hawkbit.list_items::<ResourceRef>(&assigned_path, "").await? {
                self.catalog.tags_by_set.entry(set.id).or_default().push(tag_id);
            }
        }
        let modules: Vec<ResourceRef> =
            self.hawkbit.list_items("softwaremodules", INCLUDE_DELETED_QUERY).await?;
        for (index, module) in modules.iter().enumerate() {
            (self.on_progress)("modules", index, modules.len());
            self.get_or_import_module(module.id).await?;
        }
        let sets: Vec<ResourceRef> =
            self.hawkbit.list_items("distributionsets", INCLUDE_DELETED_QUERY).await?;
        for (index, set) in sets.iter().enumerate() {
            (self.on_progress)("sets", index, sets.len());
            self.get_or_import_set(set.id).await?;
        }
        Ok(())
    }

    /// Returns the cached result for software module `id`, importing the module on first use.
    async fn get_or_import_module(&mut self, id: i64) -> Result<Option<&ImportedItem<ModuleId>>> {
        if !self.catalog.modules.contains_key(&id) {
            let result = self.import_module(&format!("softwaremodules/{id}")).await;
            self.catalog
                .modules
                .insert(id, self.report.record_result(format!("module {id}"), result)?);
        }
        Ok(self.catalog.modules[&id].as_ref())
    }

    /// Returns the cached result for distribution set `id`, importing the set on first use, because
    /// it may have been created after the sets were listed.
    pub(super) async fn get_or_import_set(
        &mut self,
        id: i64,
    ) -> Result<&ImportedItem<DistributionSet>> {
        if !self.catalog.sets.contains_key(&id) {
            let result = self.import_set(id).await;
            self.catalog.sets.insert(id, self.report.record_result(format!("set {id}"), result)?);
        }
        self.catalog.sets[&id]
            .as_ref()
            .with_context(|| format!("the distribution set {id} was not imported"))
    }

    async fn import_module(&mut self, path: &str) -> Result<ImportedItem<ModuleId>> {
        let remote_item: CatalogItem = self.hawkbit.get_json(path).await?;
        let label = format!("module {}:{}", remote_item.name, remote_item.version);
        let (metadata, remote_artifacts) = if remote_item.deleted {
            (Vec::new(), Vec::new())
        } else {
            (
                self.hawkbit.get_json::<Page<_>>(&format!("{path}/metadata")).await?.content,
                self.hawkbit.get_json::<Vec<Artifact>>(&format!("{path}/artifacts")).await?,
            )
        };
        if remote_item.encrypted == Some(true) {
            self.report.record_unsupported(format!(
                "the encryption of {label}, whose artifacts Harrier stores unencrypted"
            ));
        }
        let fields = SoftwareModuleFields {
            type_id: self.types.module_types.get_id_by_key(&remote_item.type_key)?,
            name: remote_item.name,
            version: remote_item.version,
            description: remote_item.description,
            vendor: remote_item.vendor,
            locked: remote_item.locked.unwrap_or(false),
            deleted: remote_item.deleted,
        };
        let outcome = catalog::import_module(self.app, self.actor, fields, metadata)?;
        self.report.record_item("modules", &label, outcome.is_locally_modified);
        let module = outcome.item;
        let mut imported = ImportedItem { item: module.id, is_complete: true };
        if outcome.is_locally_modified {
            return Ok(imported);
        }
        let (present, outdated): (Vec<_>, Vec<_>) =
            (module.artifacts.into_iter()).partition(|stored| {
                remote_artifacts.iter().any(|artifact| is_same_artifact(artifact, stored))
            });
        for stored in
            outdated.into_iter().filter(|stored| !stored.audit.is_modified_by_user_or_device())
        {
            catalog::remove_artifact(self.app, self.actor, stored)?;
        }
        for artifact in remote_artifacts {
            let label = format!("artifact {} of {label}", artifact.provided_filename);
            let copy_result = if present.iter().any(|stored| is_same_artifact(&artifact, stored)) {
                Ok(())
            } else {
                self.import_artifact(path, module.id, artifact).await
            };
            let is_imported = self.report.record_result(label, copy_result)?.is_some();
            self.report.add_imported_count("artifacts", is_imported.into());
            imported.is_complete &= is_imported;
        }
        Ok(imported)
    }

    async fn import_artifact(
        &mut self,
        path: &str,
        module_id: ModuleId,
        artifact: Artifact,
    ) -> Result<()> {
        let mut response = self
            .hawkbit
            .get_response(&format!("{path}/artifacts/{}/download", artifact.id))
            .await?;
        let size = response.content_length().unwrap_or(0) as usize;
        let mut received_bytes = 0;
        let label = format!("KiB of {}", artifact.provided_filename.escape_debug());
        let mut writer = self.app.artifact_store.begin_upload().map_err(Error::from)?;
        while let Some(chunk) = response.chunk().await.context("the download was interrupted")? {
            writer.write_chunk(&chunk).map_err(Error::from)?;
            received_bytes += chunk.len();
            (self.on_progress)(&label, received_bytes >> 10, size >> 10);
        }
        let declared = UploadParams {
            filename: Some(artifact.provided_filename),
            md5sum: artifact.hashes.md5,
            sha1sum: Some(artifact.hashes.sha1),
            sha256sum: artifact.hashes.sha256,
        };
        let staged = writer.finish_upload().map_err(Error::from)?;
        Ok(catalog::import_artifact(self.app, self.actor, module_id, &declared, staged)?)
    }

    async fn import_set(&mut self, id: i64) -> Result<ImportedItem<DistributionSet>> {
        let path = format!("distributionsets/{id}");
        let remote_item: CatalogItem = self.hawkbit.get_json(&path).await?;
        let label = format!("set {}:{}", remote_item.name, remote_item.version);
        let mut modules = Vec::new();
        let mut is_complete = true;
        for ResourceRef { id } in &remote_item.modules {
            let module = self.get_or_import_module(*id).await?;
            modules.extend(module.map(|module| module.item));
            is_complete &= module.is_some_and(|module| module.is_complete);
        }
        if !is_complete {
            self.report
                .record_failure(&label, "a module or artifact failed to import, so the set is invalid until an import succeeds");
        }
        let associations = SetAssociations {
            modules,
            tags: self.catalog.tags_by_set.remove(&id).unwrap_or_default(),
            metadata: if remote_item.deleted {
                Vec::new()
            } else {
                self.hawkbit.get_json::<Page<_>>(&format!("{path}/metadata")).await?.content
            },
        };
        let fields = DistributionSetFields {
            type_id: self.types.set_types.get_id_by_key(&remote_item.type_key)?,
            name: remote_item.name,
            version: remote_item.version,
            description: remote_item.description,
            migration_step: remote_item.required_migration_step.unwrap_or(false),
            locked: remote_item.locked.unwrap_or(false),
            deleted: remote_item.deleted,
            valid: remote_item.valid.unwrap_or(true) && is_complete,
        };
        let outcome = catalog::import_set(self.app, self.actor, fields, associations)?;
        self.report.record_item("sets", label, outcome.is_locally_modified);
        Ok(ImportedItem { item: outcome.item, is_complete })
    }
}
