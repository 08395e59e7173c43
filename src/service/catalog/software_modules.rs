//! Software modules.

use super::retention::release_unused_artifacts;
use super::{
    MAX_ENTITIES_PER_REQUEST, artifacts, build_duplicate_version_error, ensure_not_deleted, types,
};
use crate::domain::catalog::ContentDigest;
use crate::domain::catalog::software_module::{SoftwareModule, SoftwareModuleFields};
use crate::domain::catalog::types::ModuleType;
use crate::domain::error::{DomainError, ErrorKind, check_quota};
use crate::domain::ids::ModuleId;
use crate::domain::validation;
use crate::service::bulk_requests::try_map_indexed;
use crate::service::{Actor, App, Result};
use crate::store::Conn;
use crate::store::catalog::{artifacts as stored_artifacts, software_modules};
use crate::store::entity::Entity;
use serde::Deserialize;
use utoipa::ToSchema;

#[derive(Debug, Clone, Deserialize, ToSchema)]
pub struct NewModule {
    pub name: String,
    pub version: String,
    /// The key of a module type, such as `os`.
    #[serde(rename = "type")]
    pub type_key: String,
    pub description: Option<String>,
    pub vendor: Option<String>,
    /// Must be `false`: Harrier does not encrypt artifacts.
    pub encrypted: Option<bool>,
}

#[derive(Debug, Clone, Deserialize, ToSchema)]
pub struct ModuleUpdate {
    pub description: Option<String>,
    pub vendor: Option<String>,
    pub locked: Option<bool>,
}

pub(in crate::service) fn validate_module_fields(
    fields: &SoftwareModuleFields,
) -> Result<(), DomainError> {
    validation::validate_required_text("name", &fields.name, validation::MAX_NAME_LENGTH)?;
    validation::validate_required_text("version", &fields.version, validation::MAX_VERSION_LENGTH)?;
    validation::validate_optional_text(
        "description",
        fields.description.as_deref(),
        validation::MAX_DESCRIPTION_LENGTH,
    )?;
    validation::validate_optional_text(
        "vendor",
        fields.vendor.as_deref(),
        validation::MAX_VENDOR_LENGTH,
    )
}

pub(in crate::service) fn get_undeleted_module(
    conn: &mut Conn,
    actor: &Actor,
    id: ModuleId,
) -> Result<SoftwareModule> {
    let module = SoftwareModule::get_by_id(conn, actor.tenant, id)?;
    ensure_not_deleted(SoftwareModule::DISPLAY_NAME, id, module.fields.deleted)?;
    Ok(module)
}

pub fn create_modules(
    app: &App,
    actor: &Actor,
    inputs: Vec<NewModule>,
) -> Result<Vec<SoftwareModule>> {
    check_quota("modules per request", inputs.len(), MAX_ENTITIES_PER_REQUEST)?;
    app.begin_audited(actor).with_revision_bump(actor.tenant).run(|tx| {
        let ids = try_map_indexed(inputs, |input| {
            let fields = validate_new_module(tx.conn, actor, input)?;
            Ok(software_modules::insert_module(
                tx.conn,
                actor.tenant,
                &fields,
                actor.create_stamp(),
            )?)
        })?;
        Ok(SoftwareModule::load_by_ids(tx.conn, &ids)?)
    })
}

pub(super) fn validate_new_module(
    conn: &mut Conn,
    actor: &Actor,
    input: NewModule,
) -> Result<SoftwareModuleFields> {
    let NewModule { name, version, type_key, description, vendor, encrypted } = input;
    if encrypted == Some(true) {
        let message = "Harrier does not encrypt artifacts; omit encrypted or set it to false.";
        return Err(DomainError::new(ErrorKind::EncryptionUnsupported, message).into());
    }
    let type_id = types::get_type_id_by_key::<ModuleType>(conn, actor.tenant, &type_key)?;
    let fields = SoftwareModuleFields {
        type_id,
        name,
        version,
        description,
        vendor,
        locked: false,
        deleted: false,
    };
    validate_module_fields(&fields)?;
    if software_modules::find_module_id(conn, &fields)?.is_some() {
        return Err(build_duplicate_version_error(
            SoftwareModule::DISPLAY_NAME,
            &fields.name,
            &fields.version,
        )
        .into());
    }
    Ok(fields)
}

pub fn update_module(
    app: &App,
    actor: &Actor,
    id: ModuleId,
    update: ModuleUpdate,
) -> Result<SoftwareModule> {
    app.begin_audited(actor).with_revision_bump(actor.tenant).run(|tx| {
        let mut module = get_undeleted_module(tx.conn, actor, id)?;
        let fields = &mut module.fields;
        fields.description = update.description.or(fields.description.take());
        fields.vendor = update.vendor.or(fields.vendor.take());
        fields.locked = update.locked.unwrap_or(fields.locked);
        validate_module_fields(fields)?;
        software_modules::update_module(tx.conn, &module, actor.create_stamp())?;
        Ok(SoftwareModule::get_by_id(tx.conn, actor.tenant, id)?)
    })
}

pub fn delete_module(app: &App, actor: &Actor, id: ModuleId) -> Result<()> {
    let removed = app
        .begin_audited(actor)
        .with_revision_bump(actor.tenant)
        .run(|tx| delete_module_in_transaction(tx.conn, actor, id))?;
    artifacts::remove_unused_files(app, actor.tenant, &removed);
    Ok(())
}

/// Deletes module `id`, or soft-deletes it if a set contains it. Returns the artifact contents
/// that no deployment needs any more.
pub(super) fn delete_module_in_transaction(
    conn: &mut Conn,
    actor: &Actor,
    id: ModuleId,
) -> Result<Vec<ContentDigest>> {
    let mut module = SoftwareModule::get_by_id(conn, actor.tenant, id)?;
    let containing_sets = software_modules::list_containing_sets(conn, id)?;
    if let Some((set, _)) = containing_sets.iter().find(|(_, locked)| *locked) {
        let message = format!(
            "Module {id} is part of the locked set {set}. Delete or unlock that set first."
        );
        return Err(DomainError::new(ErrorKind::Locked, message).into());
    }
    if !module.fields.deleted {
        stored_artifacts::retain_artifacts(
            conn,
            module.artifacts.iter().map(|artifact| artifact.id),
            false,
        )?;
    }
    let released = release_unused_artifacts(conn, id)?;
    module.fields.deleted = true;
    if containing_sets.is_empty() {
        SoftwareModule::delete_by_id(conn, id)?;
    } else {
        software_modules::update_module(conn, &module, actor.create_stamp())?;
    }
    Ok(released)
}
