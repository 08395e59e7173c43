//! Authorization and logging of artifact downloads by devices.

use super::RegisteredDevice;
use crate::artifacts::ArtifactReader;
use crate::domain::action::ActionEvent;
use crate::domain::catalog::artifact::Artifact;
use crate::domain::catalog::software_module::SoftwareModule;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::ids::{ActionId, DistributionSetId, ModuleId};
use crate::service::Result;
use crate::store::targets::aggregate::LoadOptions;
use crate::store::{PoolKind, actions};
use std::sync::Arc;

fn build_not_assigned_error(module: ModuleId) -> DomainError {
    DomainError::new(
        ErrorKind::NotFound,
        format!("Module {module} is not part of an active action of this target."),
    )
}

impl RegisteredDevice {
    /// Returns the artifacts of `module` and the active action that authorizes their download.
    pub async fn list_downloadable_artifacts(
        &self,
        module: ModuleId,
    ) -> Result<(ActionId, Vec<Artifact>)> {
        Ok(self
            .find_assigned_artifacts(module)
            .await?
            .ok_or_else(|| build_not_assigned_error(module))?)
    }

    /// Lists the artifacts of `module`. This includes modules of the installed set, which a device
    /// may list but not download.
    pub async fn list_artifacts(&self, module: ModuleId) -> Result<Vec<Artifact>> {
        let visible_artifacts =
            match (self.find_assigned_artifacts(module).await?, self.target.installed_set_id) {
                (Some((_, artifacts)), _) => Some(artifacts),
                (None, Some(installed)) => self.find_artifacts_in_set(installed, module).await?,
                (None, None) => None,
            };
        Ok(visible_artifacts.ok_or_else(|| build_not_assigned_error(module))?)
    }

    pub async fn open_artifact(&self, artifact: &Artifact) -> Result<ArtifactReader> {
        crate::service::catalog::artifacts::open_download(&self.app, self.tenant.id, artifact).await
    }

    /// Records the download of `file` in the status history of `action`.
    pub async fn log_download(&self, action: ActionId, file: String) -> Result<()> {
        let load_options = LoadOptions::from_action(self.id(), action);
        self.update_target(load_options, move |handle| {
            Ok(handle.target.apply_event(action, ActionEvent::Download(&file), handle.stamp)?)
        })
        .await
    }

    /// Returns a callback to invoke during a transfer, so that a slow download does not count as
    /// inactivity.
    pub fn create_download_heartbeat(&self) -> impl Fn() + use<> {
        let (app, target) = (Arc::clone(&self.app), self.id());
        move || app.last_seen.record_download(target, app.now())
    }

    async fn find_assigned_artifacts(
        &self,
        module: ModuleId,
    ) -> Result<Option<(ActionId, Vec<Artifact>)>> {
        let target = self.id();
        let active_actions = self.app.spawn_blocking(move |app| {
            Ok(app.db.with_connection(PoolKind::PointQuery, |conn| {
                actions::list_downloadable_actions(conn, target)
            })?)
        });
        for (action, set) in active_actions.await? {
            if let Some(artifacts) = self.find_artifacts_in_set(set, module).await? {
                return Ok(Some((action, artifacts)));
            }
        }
        Ok(None)
    }

    async fn find_artifacts_in_set(
        &self,
        set: DistributionSetId,
        module: ModuleId,
    ) -> Result<Option<Vec<Artifact>>> {
        let set = self.tenant.get_set(&self.app, set).await?;
        let candidate = set.modules.iter().find(|candidate| candidate.id == module);
        let available = candidate.filter(|candidate| {
            !candidate.fields.deleted || !candidate.retained_artifacts.is_empty()
        });
        Ok(available.map(SoftwareModule::list_downloadable_artifacts))
    }
}
