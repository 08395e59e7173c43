//! Upload and deletion of the artifacts of software modules.

use super::ensure_not_locked;
use super::retention::release_unused_artifacts;
use super::software_modules::get_undeleted_module;
use crate::artifacts::{ArtifactReader, StagedUpload};
use crate::domain::catalog::artifact::Artifact;
use crate::domain::catalog::software_module::SoftwareModule;
use crate::domain::catalog::{ContentDigest, MAX_ARTIFACTS_PER_MODULE};
use crate::domain::error::{DomainError, ErrorKind, check_quota};
use crate::domain::ids::{ArtifactId, ModuleId, TenantId};
use crate::domain::validation;
use crate::service::{Actor, App, Error, Result, UnavailableKind};
use crate::store::Conn;
use crate::store::catalog::artifacts;
use crate::store::entity::Entity;
use anyhow::anyhow;
use serde::Deserialize;
use utoipa::IntoParams;

/// The file name and checksums that the client declares for an upload.
#[derive(Debug, Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UploadParams {
    /// Defaults to the name of the uploaded file.
    pub filename: Option<String>,
    pub md5sum: Option<String>,
    pub sha1sum: Option<String>,
    pub sha256sum: Option<String>,
}

impl UploadParams {
    fn validate_content(&self, content: &ContentDigest) -> Result<(), DomainError> {
        if content.size == 0 {
            return Err(DomainError::new(ErrorKind::Invalid, "The file is empty."));
        }
        let checksums = [
            ("md5sum", &self.md5sum, &content.hashes.md5, ErrorKind::Md5Mismatch),
            ("sha1sum", &self.sha1sum, &content.hashes.sha1, ErrorKind::Sha1Mismatch),
            ("sha256sum", &self.sha256sum, &content.hashes.sha256, ErrorKind::Sha256Mismatch),
        ];
        for (name, expected, actual, error_kind) in checksums {
            if expected
                .as_ref()
                .is_some_and(|expected| !expected.trim().eq_ignore_ascii_case(actual))
            {
                return Err(DomainError::for_field(
                    error_kind,
                    name,
                    format!("does not match the uploaded file, whose checksum is {actual}"),
                ));
            }
        }
        Ok(())
    }
}

fn get_unlocked_module(conn: &mut Conn, actor: &Actor, id: ModuleId) -> Result<SoftwareModule> {
    let module = get_undeleted_module(conn, actor, id)?;
    ensure_not_locked(SoftwareModule::DISPLAY_NAME, id, module.fields.locked)?;
    Ok(module)
}

fn get_module_checking_quota(
    conn: &mut Conn,
    actor: &Actor,
    id: ModuleId,
) -> Result<SoftwareModule> {
    let module = get_unlocked_module(conn, actor, id)?;
    check_quota("artifacts per module", module.artifacts.len() + 1, MAX_ARTIFACTS_PER_MODULE)?;
    Ok(module)
}

/// Rejects an upload to a deleted, locked or full `module` before the request body is read.
pub fn validate_upload(app: &App, actor: &Actor, module: ModuleId) -> Result<()> {
    app.read_snapshot(|conn| get_module_checking_quota(conn, actor, module)).map(drop)
}

pub fn add_artifact(
    app: &App,
    actor: &Actor,
    module: ModuleId,
    params: &UploadParams,
    staged: StagedUpload,
) -> Result<Artifact> {
    run_upload_transaction(app, actor, staged, |conn, staged| {
        attach_artifact(app, conn, actor, module, params, staged)
    })
}

/// Uploads `staged` and runs `operation` as a catalogue change. If that fails, the file is removed
/// unless another artifact uses it.
pub(in crate::service) fn run_upload_transaction<T>(
    app: &App,
    actor: &Actor,
    staged: StagedUpload,
    operation: impl FnOnce(&mut Conn, StagedUpload) -> Result<T>,
) -> Result<T> {
    let content = staged.content.clone();
    app.artifact_store.upload_staged(actor.tenant, &staged)?;
    app.begin_audited(actor)
        .with_revision_bump(actor.tenant)
        .run(|tx| operation(tx.conn, staged))
        .inspect_err(|_| remove_unused_files(app, actor.tenant, [&content]))
}

/// Adds `staged` to `module`. Must be the last step of a transaction that holds the tenant lock.
pub(super) fn attach_artifact(
    app: &App,
    conn: &mut Conn,
    actor: &Actor,
    module: ModuleId,
    params: &UploadParams,
    staged: StagedUpload,
) -> Result<Artifact> {
    let name = params.filename.as_deref().unwrap_or_default();
    if get_module_checking_quota(conn, actor, module)?
        .artifacts
        .iter()
        .any(|artifact| artifact.filename == name)
    {
        let message =
            format!("Module {module} already has an artifact named {name}. Delete it first.");
        return Err(DomainError::new(ErrorKind::AlreadyExists, message).into());
    }
    store_artifact(app, conn, actor, module, params, staged)
}

/// Like [`attach_artifact`], but does not validate the state of the module.
pub(in crate::service) fn store_artifact(
    app: &App,
    conn: &mut Conn,
    actor: &Actor,
    module: ModuleId,
    params: &UploadParams,
    staged: StagedUpload,
) -> Result<Artifact> {
    let name = params.filename.as_deref().unwrap_or_default();
    validation::validate_file_name(name)?;
    params.validate_content(&staged.content)?;
    // The download URL has only the name, so a new file replaces a retained one of that name.
    let retained = SoftwareModule::get_by_id(conn, actor.tenant, module)?.retained_artifacts;
    if let Some(replaced) = retained.iter().find(|artifact| artifact.filename == name) {
        artifacts::release_filename(conn, replaced.id)?;
    }
    let artifact = artifacts::insert_artifact(
        conn,
        actor.tenant,
        module,
        name,
        &staged.content,
        actor.create_stamp(),
    )?;
    // Publish before the row is committed, and under the tenant lock that file removal also takes.
    app.artifact_store.publish_staged(actor.tenant, staged)?;
    Ok(artifact)
}

fn select_artifact(module: SoftwareModule, id: ArtifactId) -> Result<Artifact, DomainError> {
    let selected = module.artifacts.into_iter().find(|artifact| artifact.id == id);
    selected
        .ok_or_else(|| DomainError::not_found("Artifact", format!("{id} of module {}", module.id)))
}

pub fn get_artifact(
    app: &App,
    actor: &Actor,
    module: ModuleId,
    id: ArtifactId,
) -> Result<Artifact> {
    Ok(select_artifact(app.get_entity(actor, module)?, id)?)
}

/// Like [`get_artifact`], but fails if the module, and therefore the file, has been deleted.
pub fn get_downloadable_artifact(
    app: &App,
    actor: &Actor,
    module: ModuleId,
    id: ArtifactId,
) -> Result<Artifact> {
    let module: SoftwareModule = app.get_entity(actor, module)?;
    if module.fields.deleted {
        return Err(DomainError::new(
            ErrorKind::BinaryDeleted,
            "The binary was deleted with its module.",
        )
        .into());
    }
    Ok(select_artifact(module, id)?)
}

pub fn delete_artifact(app: &App, actor: &Actor, module: ModuleId, id: ArtifactId) -> Result<()> {
    let removed = app.begin_audited(actor).with_revision_bump(actor.tenant).run(|tx| {
        select_artifact(get_unlocked_module(tx.conn, actor, module)?, id)?;
        artifacts::retain_artifacts(tx.conn, [id], true)?;
        release_unused_artifacts(tx.conn, module)
    })?;
    remove_unused_files(app, actor.tenant, &removed);
    Ok(())
}

/// Removes the files of `contents` that no artifact uses. Call it after the rows' deletion is
/// committed, so that a failure only wastes storage.
pub(in crate::service) fn remove_unused_files<'a>(
    app: &App,
    tenant: TenantId,
    contents: impl IntoIterator<Item = &'a ContentDigest>,
) {
    let result = app.begin_unaudited().with_general_pool().with_tenant_lock(tenant).run(|tx| {
        for sha256 in contents.into_iter().map(|content| &content.hashes.sha256) {
            if !artifacts::is_content_referenced(tx.conn, tenant, sha256)? {
                app.artifact_store.delete_content(tenant, sha256)?;
            }
        }
        Ok(())
    });
    if let Err(error) = result {
        tracing::warn!(error = format!("{error:#}"), "failed to remove an unused artifact file");
    }
}

/// Opens the file of `artifact`, unless the limit on concurrent downloads is reached.
pub async fn open_download(
    app: &App,
    tenant: TenantId,
    artifact: &Artifact,
) -> Result<ArtifactReader> {
    let permit = app.artifact_store.try_acquire_permit().ok_or_else(|| {
        let cause =
            anyhow!("the limit on concurrent downloads is reached; raise the limit on open files");
        Error::new_unavailable(UnavailableKind::DownloadLimit, cause)
    })?;
    Ok(app
        .artifact_store
        .open_reader(tenant, &artifact.content.hashes.sha256, Some(permit))
        .await?)
}
