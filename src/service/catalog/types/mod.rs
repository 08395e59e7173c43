//! Creates, finds, updates and deletes software module types, distribution set types and target
//! types.

mod compatible_set_types;
mod defaults;
mod module_type_constraints;

use super::{MAX_ENTITIES_PER_REQUEST, ensure_not_deleted};
use crate::domain::catalog::types::{
    ModuleType, ModuleTypeLimits, SetType, TargetType, TypeAttributes,
};
use crate::domain::error::{DomainError, ErrorKind, check_quota, validate_range};
use crate::domain::ids::{ModuleTypeId, SetTypeId, TargetTypeId, TenantId};
use crate::domain::validation;
use crate::service::bulk_requests::try_map_indexed;
use crate::service::unique_names::validate_unique_name;
use crate::service::{Actor, App, Result, unfinished_sources};
use crate::store::catalog::types::{self, TypeEntity};
use crate::store::entity::{Entity, Scope};
use crate::store::{Conn, tenants};
use compatible_set_types::write_type_compatibility;
use module_type_constraints::write_module_type_constraint;
use serde::Deserialize;
use utoipa::ToSchema;

pub use compatible_set_types::{
    SetTypeReference, list_compatible_set_types, set_type_compatibility,
};
pub(in crate::service) use defaults::create_default_types;
pub use module_type_constraints::{
    ModuleTypeReference, get_module_type_for_set_type, list_module_types_for_set_type,
    set_module_type_constraint,
};

#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NewModuleType {
    pub key: String,
    pub name: String,
    pub description: Option<String>,
    pub colour: Option<String>,
    /// The minimum number of artifacts of a complete module. Defaults to 0.
    pub min_artifacts: Option<i32>,
    /// The maximum number of modules of this type in one distribution set.
    pub max_assignments: i32,
}

#[derive(Debug, Clone, Deserialize, ToSchema)]
pub struct NewSetType {
    pub key: String,
    pub name: String,
    pub description: Option<String>,
    pub colour: Option<String>,
    pub mandatorymodules: Option<Vec<ModuleTypeReference>>,
    pub optionalmodules: Option<Vec<ModuleTypeReference>>,
}

/// At least one of `key` and `name` is required. Each defaults to the other.
#[derive(Debug, Clone, Deserialize, ToSchema)]
pub struct NewTargetType {
    pub key: Option<String>,
    pub name: Option<String>,
    pub description: Option<String>,
    pub colour: Option<String>,
    pub compatibledistributionsettypes: Option<Vec<SetTypeReference>>,
}

#[derive(Debug, Clone, Deserialize, ToSchema)]
pub struct TypeUpdate {
    /// Ignored, except for a target type.
    pub name: Option<String>,
    pub description: Option<String>,
    pub colour: Option<String>,
}

/// Returns the id of the type with `key`, compared case-insensitively with preference for an
/// exact match. Rejects a deleted type.
pub(super) fn get_type_id_by_key<T: TypeEntity>(
    conn: &mut Conn,
    tenant: TenantId,
    key: &str,
) -> Result<T::Id> {
    let type_keys = T::list_keys(conn, tenant)?;
    let matches =
        type_keys.iter().filter(|(_, stored_key, _)| stored_key.eq_ignore_ascii_case(key));
    let error_kind = match matches.min_by_key(|(_, stored_key, _)| stored_key != key) {
        Some((id, _, false)) => return Ok((*id).into()),
        Some(_) => ErrorKind::Invalid,
        None => ErrorKind::NotFound,
    };
    let usable = type_keys
        .iter()
        .filter(|(.., deleted)| !deleted)
        .map(|(_, stored_key, _)| stored_key.as_str());
    Err(DomainError::for_field(
        error_kind,
        "type",
        format!("must be one of {}", Vec::from_iter(usable).join(", ")),
    )
    .into())
}

pub(in crate::service) fn get_undeleted_type<T: TypeEntity>(
    conn: &mut Conn,
    actor: &Actor,
    id: T::Id,
) -> Result<T> {
    let stored_type = T::get_by_id(conn, actor.tenant, id)?;
    ensure_not_deleted(T::DISPLAY_NAME, id.into(), stored_type.attributes().deleted)?;
    Ok(stored_type)
}

/// Validates `attributes`, including that key and name are unique, also among soft-deleted types.
/// `existing_id` is the type being updated, if any.
pub(in crate::service) fn validate_type_attributes<T: TypeEntity>(
    conn: &mut Conn,
    actor: &Actor,
    attributes: &TypeAttributes,
    existing_id: Option<T::Id>,
) -> Result<()> {
    validation::validate_required_text("key", &attributes.key, validation::MAX_TYPE_KEY_LENGTH)?;
    validation::validate_optional_text(
        "description",
        attributes.description.as_deref(),
        validation::MAX_DESCRIPTION_LENGTH,
    )?;
    validation::validate_optional_text(
        "colour",
        attributes.colour.as_deref(),
        validation::MAX_COLOUR_LENGTH,
    )?;
    validate_unique_name::<T>(
        conn,
        Scope::from_tenant(actor.tenant),
        &attributes.name,
        existing_id,
    )?;
    match T::list_keys(conn, actor.tenant)?
        .iter()
        .find(|(_, key, _)| *key == attributes.key && existing_id.is_none())
    {
        Some((id, key, _)) => Err(DomainError::new(
            ErrorKind::AlreadyExists,
            format!("The key {key:?} is already used by id {id}. Choose another key."),
        )
        .into()),
        None => Ok(()),
    }
}

/// Calls `create_type` for each of `inputs` in one transaction.
fn create_types<T: TypeEntity, New>(
    app: &App,
    actor: &Actor,
    inputs: Vec<New>,
    create_type: impl Fn(&mut Conn, New) -> Result<T::Id>,
) -> Result<Vec<T>> {
    check_quota("types per request", inputs.len(), MAX_ENTITIES_PER_REQUEST)?;
    app.begin_audited(actor).with_revision_bump(actor.tenant).run(|tx| {
        let ids = try_map_indexed(inputs, |input| create_type(tx.conn, input))?;
        Ok(T::load_by_ids(tx.conn, &ids)?)
    })
}

pub fn create_module_types(
    app: &App,
    actor: &Actor,
    inputs: Vec<NewModuleType>,
) -> Result<Vec<ModuleType>> {
    create_types(app, actor, inputs, |conn, input| {
        let NewModuleType { key, name, description, colour, .. } = input;
        let attributes = TypeAttributes { key, name, description, colour, deleted: false };
        let min_artifacts =
            validate_range("minArtifacts", input.min_artifacts.unwrap_or(0), 0..=i32::MAX)?;
        let max_assignments =
            validate_range("maxAssignments", input.max_assignments, 1..=i32::MAX)?;
        validate_type_attributes::<ModuleType>(conn, actor, &attributes, None)?;
        Ok(types::insert_module_type(
            conn,
            actor.tenant,
            &attributes,
            ModuleTypeLimits { min_artifacts, max_assignments },
            actor.create_stamp(),
        )?)
    })
}

pub fn create_set_types(app: &App, actor: &Actor, inputs: Vec<NewSetType>) -> Result<Vec<SetType>> {
    create_types(app, actor, inputs, |conn, input| {
        let NewSetType { key, name, description, colour, mandatorymodules, optionalmodules } =
            input;
        let attributes = TypeAttributes { key, name, description, colour, deleted: false };
        validate_type_attributes::<SetType>(conn, actor, &attributes, None)?;
        let id = types::insert_set_type(conn, actor.tenant, &attributes, actor.create_stamp())?;
        for (modules, mandatory) in [(optionalmodules, false), (mandatorymodules, true)] {
            for module_type in modules.unwrap_or_default() {
                write_module_type_constraint(conn, actor, id, module_type.id, Some(mandatory))?;
            }
        }
        Ok(id)
    })
}

pub fn create_target_types(
    app: &App,
    actor: &Actor,
    inputs: Vec<NewTargetType>,
) -> Result<Vec<TargetType>> {
    create_types(app, actor, inputs, |conn, input| {
        let NewTargetType { key, name, description, colour, .. } = input;
        let key = key.or_else(|| name.clone());
        let key = key.ok_or_else(|| {
            DomainError::new(ErrorKind::UnnamedType, "At least one of name and key is required.")
        })?;
        let name = name.unwrap_or_else(|| key.clone());
        let attributes = TypeAttributes { key, name, description, colour, deleted: false };
        validate_type_attributes::<TargetType>(conn, actor, &attributes, None)?;
        let id = types::insert_target_type(conn, actor.tenant, &attributes, actor.create_stamp())?;
        let compatible = input.compatibledistributionsettypes.unwrap_or_default();
        write_type_compatibility(conn, actor, id, &compatible, true)?;
        Ok(id)
    })
}

fn apply_type_update<T: TypeEntity>(
    conn: &mut Conn,
    actor: &Actor,
    id: T::Id,
    update: TypeUpdate,
) -> Result<T> {
    let old = get_undeleted_type::<T>(conn, actor, id)?.attributes().clone();
    let attributes = TypeAttributes {
        name: update.name.unwrap_or(old.name),
        description: update.description.or(old.description),
        colour: update.colour.or(old.colour),
        ..old
    };
    validate_type_attributes::<T>(conn, actor, &attributes, Some(id))?;
    T::update_type(conn, id, &attributes, actor.create_stamp())?;
    Ok(T::get_by_id(conn, actor.tenant, id)?)
}

/// Updates a module type or set type. Their names are immutable, so `input.name` is ignored.
pub fn update_type<T: TypeEntity>(
    app: &App,
    actor: &Actor,
    id: T::Id,
    input: TypeUpdate,
) -> Result<T> {
    app.begin_audited(actor)
        .with_revision_bump(actor.tenant)
        .run(|tx| apply_type_update(tx.conn, actor, id, TypeUpdate { name: None, ..input }))
}

pub fn update_target_type(
    app: &App,
    actor: &Actor,
    id: TargetTypeId,
    input: TypeUpdate,
) -> Result<TargetType> {
    app.begin_audited(actor).with_revision_bump(actor.tenant).run(|tx| {
        // A target filter query may refer to the type by name.
        unfinished_sources::restart_target_scans(tx.conn, actor)?;
        apply_type_update(tx.conn, actor, id, input)
    })
}

/// Deletes type `id`, or soft-deletes it if it is in use.
fn delete_type<T: TypeEntity>(conn: &mut Conn, actor: &Actor, id: T::Id) -> Result<()> {
    let attributes = TypeAttributes {
        deleted: true,
        ..T::get_by_id(conn, actor.tenant, id)?.attributes().clone()
    };
    if T::is_in_use(conn, id)? {
        Ok(T::update_type(conn, id, &attributes, actor.create_stamp())?)
    } else {
        Ok(T::delete_by_id(conn, id)?)
    }
}

pub fn delete_module_type(app: &App, actor: &Actor, id: ModuleTypeId) -> Result<()> {
    app.begin_audited(actor)
        .with_revision_bump(actor.tenant)
        .run(|tx| delete_type::<ModuleType>(tx.conn, actor, id))
}

pub fn delete_set_type(app: &App, actor: &Actor, id: SetTypeId) -> Result<()> {
    app.begin_audited(actor).with_revision_bump(actor.tenant).run(|tx| {
        if tenants::load_settings(tx.conn, actor.tenant)?.default_set_type == Some(id) {
            let message =
                format!("Type {id} is the default. Set default.ds.type to another first.");
            return Err(DomainError::new(ErrorKind::ReadOnly, message).into());
        }
        delete_type::<SetType>(tx.conn, actor, id)?;
        Ok(types::delete_compatibility_rows(tx.conn, id)?)
    })
}

pub fn delete_target_type(app: &App, actor: &Actor, id: TargetTypeId) -> Result<()> {
    app.begin_audited(actor).with_revision_bump(actor.tenant).run(|tx| {
        TargetType::get_by_id(tx.conn, actor.tenant, id)?;
        if TargetType::is_in_use(tx.conn, id)? {
            let message = format!(
                "Target type {id} is assigned to targets. Change or remove their type first."
            );
            return Err(DomainError::new(ErrorKind::TypeInUse, message).into());
        }
        Ok(TargetType::delete_by_id(tx.conn, id)?)
    })
}
