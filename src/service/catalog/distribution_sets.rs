//! Distribution sets.

use super::{
    MAX_ENTITIES_PER_REQUEST, build_duplicate_version_error, ensure_not_deleted, ensure_not_locked,
    types,
};
use crate::domain::audit::AuditStamp;
use crate::domain::catalog::distribution_set::{DistributionSet, DistributionSetFields};
use crate::domain::catalog::software_module::SoftwareModule;
use crate::domain::catalog::types::SetType;
use crate::domain::catalog::{
    ActionCancellationType, MAX_MODULES_PER_SET, is_skip_implicit_lock_tag, merge_modules,
};
use crate::domain::error::{DomainError, ErrorKind, check_quota};
use crate::domain::ids::{DistributionSetId, ModuleId, TagId, TenantId};
use crate::domain::pagination::{ListParams, Page};
use crate::domain::settings::Settings;
use crate::domain::tag::Tag;
use crate::domain::validation;
use crate::service::bulk_requests::try_map_indexed;
use crate::service::list_query::load_page;
use crate::service::{Actor, App, Result, unfinished_sources};
use crate::store::catalog::{distribution_sets, software_modules};
use crate::store::entity::{Entity, Scope};
use crate::store::{Conn, tags, tenants};
use serde::Deserialize;
use utoipa::ToSchema;

#[derive(Debug, Clone, Copy, Deserialize, ToSchema)]
pub struct ModuleReference {
    pub id: ModuleId,
}

#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NewSet {
    pub name: String,
    pub version: String,
    /// The key of a distribution set type. Defaults to the tenant setting `default.ds.type`.
    #[serde(rename = "type")]
    pub type_key: Option<String>,
    pub description: Option<String>,
    pub modules: Option<Vec<ModuleReference>>,
    pub required_migration_step: Option<bool>,
}

#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetUpdate {
    pub name: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    pub locked: Option<bool>,
    pub required_migration_step: Option<bool>,
}

/// Validates `fields`, including uniqueness. `existing_id` is the set being updated, if any.
pub(in crate::service) fn validate_set_fields(
    conn: &mut Conn,
    actor: &Actor,
    fields: &DistributionSetFields,
    existing_id: Option<DistributionSetId>,
) -> Result<()> {
    validation::validate_required_text("name", &fields.name, validation::MAX_NAME_LENGTH)?;
    validation::validate_required_text("version", &fields.version, validation::MAX_VERSION_LENGTH)?;
    validation::validate_optional_text(
        "description",
        fields.description.as_deref(),
        validation::MAX_DESCRIPTION_LENGTH,
    )?;
    match find_set_id(conn, actor, fields)?.filter(|id| Some(*id) != existing_id) {
        Some(_) => Err(build_duplicate_version_error(
            DistributionSet::DISPLAY_NAME,
            &fields.name,
            &fields.version,
        )
        .into()),
        None => Ok(()),
    }
}

/// Returns the id of the set with exactly the type, name and version of `fields`.
pub(in crate::service) fn find_set_id(
    conn: &mut Conn,
    actor: &Actor,
    fields: &DistributionSetFields,
) -> Result<Option<DistributionSetId>> {
    let candidates = distribution_sets::find_sets_by_name_and_version(
        conn,
        actor.tenant,
        &fields.name,
        &fields.version,
    )?;
    let is_exact_match = |other: &DistributionSetFields| {
        (other.type_id, &other.name, &other.version)
            == (fields.type_id, &fields.name, &fields.version)
    };
    Ok(candidates.into_iter().find(|(_, other)| is_exact_match(other)).map(|(id, _)| id))
}

pub(super) fn get_undeleted_set(
    conn: &mut Conn,
    tenant: TenantId,
    id: DistributionSetId,
) -> Result<DistributionSet> {
    let set = DistributionSet::get_by_id(conn, tenant, id)?;
    ensure_not_deleted(DistributionSet::DISPLAY_NAME, id, set.fields.deleted)?;
    Ok(set)
}

pub(in crate::service) fn get_valid_set(
    conn: &mut Conn,
    tenant: TenantId,
    id: DistributionSetId,
) -> Result<DistributionSet> {
    let set = get_undeleted_set(conn, tenant, id)?;
    if !set.fields.valid {
        let message = format!("Set {id} has been invalidated permanently. Use another set.");
        return Err(DomainError::new(ErrorKind::InvalidSet, message).into());
    }
    Ok(set)
}

pub fn create_sets(app: &App, actor: &Actor, inputs: Vec<NewSet>) -> Result<Vec<DistributionSet>> {
    check_quota("sets per request", inputs.len(), MAX_ENTITIES_PER_REQUEST)?;
    app.begin_audited(actor).with_revision_bump(actor.tenant).run(|tx| {
        let ids =
            try_map_indexed(inputs, |input| create_set_in_transaction(tx.conn, actor, input))?;
        Ok(DistributionSet::load_by_ids(tx.conn, &ids)?)
    })
}

pub(super) fn validate_new_set(
    conn: &mut Conn,
    actor: &Actor,
    input: NewSet,
) -> Result<DistributionSetFields> {
    let fields = DistributionSetFields {
        type_id: match (
            &input.type_key,
            tenants::load_settings(conn, actor.tenant)?.default_set_type,
        ) {
            (None, Some(default)) => default,
            (key, _) => types::get_type_id_by_key::<SetType>(
                conn,
                actor.tenant,
                key.as_deref().unwrap_or_default(),
            )?,
        },
        name: input.name,
        version: input.version,
        description: input.description,
        migration_step: input.required_migration_step.unwrap_or(false),
        locked: false,
        deleted: false,
        valid: true,
    };
    validate_set_fields(conn, actor, &fields, None)?;
    Ok(fields)
}

pub(super) fn create_set_in_transaction(
    conn: &mut Conn,
    actor: &Actor,
    mut input: NewSet,
) -> Result<DistributionSetId> {
    let modules = input.modules.take().unwrap_or_default();
    let fields = validate_new_set(conn, actor, input)?;
    let id = distribution_sets::insert_set(conn, actor.tenant, &fields, actor.create_stamp())?;
    let set = DistributionSet::get_by_id(conn, actor.tenant, id)?;
    insert_set_modules(conn, actor, &set, &modules)?;
    Ok(id)
}

pub fn update_set(
    app: &App,
    actor: &Actor,
    id: DistributionSetId,
    update: SetUpdate,
) -> Result<DistributionSet> {
    app.begin_audited(actor).with_revision_bump(actor.tenant).run(|tx| {
        let mut set = get_valid_set(tx.conn, actor.tenant, id)?;
        let old = set.fields;
        let migration_step = update.required_migration_step.unwrap_or(old.migration_step);
        let stays_locked = old.locked && update.locked != Some(false);
        ensure_not_locked(
            DistributionSet::DISPLAY_NAME,
            id,
            stays_locked && migration_step != old.migration_step,
        )?;
        set.fields = DistributionSetFields {
            name: update.name.unwrap_or(old.name),
            version: update.version.unwrap_or(old.version),
            description: update.description.or(old.description),
            migration_step,
            locked: stays_locked,
            ..old
        };
        validate_set_fields(tx.conn, actor, &set.fields, Some(id))?;
        // A target filter query may refer to the set by name or version.
        unfinished_sources::restart_target_scans(tx.conn, actor)?;
        match update.locked {
            Some(true) => lock_set_and_modules(tx.conn, &mut set, actor.create_stamp())?,
            _ => distribution_sets::update_set(tx.conn, &set, actor.create_stamp())?,
        }
        Ok(DistributionSet::get_by_id(tx.conn, actor.tenant, id)?)
    })
}

pub fn delete_set(app: &App, actor: &Actor, id: DistributionSetId) -> Result<()> {
    app.begin_audited(actor)
        .with_revision_bump(actor.tenant)
        .run(|tx| delete_set_in_transaction(tx.conn, actor, id).map(drop))
}

/// Deletes set `id` and its auto-assignments. A set that is in use is soft-deleted.
pub(super) fn delete_set_in_transaction(
    conn: &mut Conn,
    actor: &Actor,
    id: DistributionSetId,
) -> Result<DistributionSet> {
    let mut set = DistributionSet::get_by_id(conn, actor.tenant, id)?;
    set.fields.deleted = true;
    unfinished_sources::cancel_sources_for_set(conn, actor, id, ActionCancellationType::None)?;
    if distribution_sets::is_set_referenced(conn, id)? {
        distribution_sets::update_set(conn, &set, actor.create_stamp())?;
    } else {
        DistributionSet::delete_by_id(conn, id)?;
    }
    Ok(set)
}

pub fn list_sets_by_tag(
    app: &App,
    actor: &Actor,
    tag: TagId,
    params: &ListParams,
) -> Result<Page<DistributionSet>> {
    app.read_snapshot(|conn| {
        let tag = Tag::<DistributionSet>::get_by_id(conn, actor.tenant, tag)?;
        let scope = Scope::from_tenant(actor.tenant).filter_by_tag(&tag);
        load_page(conn, actor, scope, params)
    })
}

pub fn list_modules(
    app: &App,
    actor: &Actor,
    id: DistributionSetId,
    params: &ListParams,
) -> Result<Page<SoftwareModule>> {
    app.read_snapshot(|conn| {
        DistributionSet::get_by_id(conn, actor.tenant, id)?;
        load_page(conn, actor, Scope::from_tenant(actor.tenant).filter_modules_by_set(id), params)
    })
}

pub fn add_modules(
    app: &App,
    actor: &Actor,
    id: DistributionSetId,
    added: &[ModuleReference],
) -> Result<()> {
    change_modules(app, actor, id, |conn, set| insert_set_modules(conn, actor, set, added))
}

pub fn remove_module(
    app: &App,
    actor: &Actor,
    id: DistributionSetId,
    module: ModuleId,
) -> Result<()> {
    change_modules(app, actor, id, |conn, set| {
        let mut members = set.list_module_refs();
        let index = members.iter().position(|member| member.id == module);
        members.remove(index.ok_or_else(|| {
            DomainError::not_found(SoftwareModule::DISPLAY_NAME, format!("{module} of set {id}"))
        })?);
        Ok(distribution_sets::replace_set_modules(conn, id, &members)?)
    })
}

fn change_modules(
    app: &App,
    actor: &Actor,
    id: DistributionSetId,
    operation: impl FnOnce(&mut Conn, &DistributionSet) -> Result<()>,
) -> Result<()> {
    app.begin_audited(actor).with_revision_bump(actor.tenant).run(|tx| {
        let set = get_valid_set(tx.conn, actor.tenant, id)?;
        ensure_not_locked(DistributionSet::DISPLAY_NAME, id, set.fields.locked)?;
        operation(tx.conn, &set)?;
        Ok(distribution_sets::update_set(tx.conn, &set, actor.create_stamp())?)
    })
}

fn insert_set_modules(
    conn: &mut Conn,
    actor: &Actor,
    set: &DistributionSet,
    added: &[ModuleReference],
) -> Result<()> {
    check_quota("modules per set", added.len(), MAX_MODULES_PER_SET)?;
    let members = added.iter().map(|module| {
        Ok(super::software_modules::get_undeleted_module(conn, actor, module.id)?.to_module_ref())
    });
    let members = merge_modules(
        &set.module_type_constraints,
        set.list_module_refs(),
        &members.collect::<Result<Vec<_>>>()?,
    )?;
    Ok(distribution_sets::replace_set_modules(conn, set.id, &members)?)
}

/// Validates that set `id` is assignable, and locks it if `settings.implicit_lock` is enabled.
/// The caller must hold the tenant lock.
pub(in crate::service) fn lock_set_for_assignment(
    conn: &mut Conn,
    tenant: TenantId,
    id: DistributionSetId,
    settings: &Settings,
    stamp: AuditStamp<'_>,
) -> Result<DistributionSet> {
    let add_field_name = |error: DomainError| error.with_field("distributionSetId");
    let mut set =
        get_valid_set(conn, tenant, id).map_err(|error| error.map_domain_error(add_field_name))?;
    ensure_set_complete(&set).map_err(add_field_name)?;
    if settings.implicit_lock
        && !set.fields.locked
        && !tags::list_owner_tags::<DistributionSet>(conn, id)?
            .iter()
            .any(|tag| is_skip_implicit_lock_tag(&tag.fields.name))
    {
        tenants::increment_revision(conn, tenant)?;
        lock_set_and_modules(conn, &mut set, stamp)?;
    }
    Ok(set)
}

pub(in crate::service) fn ensure_set_complete(set: &DistributionSet) -> Result<(), DomainError> {
    set.find_incomplete_reason().map_or(Ok(()), |reason| {
        Err(DomainError::new(
            ErrorKind::IncompleteSet,
            format!("Set {} is not complete: {reason}.", set.id),
        ))
    })
}

fn lock_set_and_modules(
    conn: &mut Conn,
    set: &mut DistributionSet,
    stamp: AuditStamp<'_>,
) -> Result<()> {
    ensure_set_complete(set)?;
    for module in set.modules.iter_mut().filter(|module| !module.fields.locked) {
        module.fields.locked = true;
        software_modules::update_module(conn, module, stamp)?;
    }
    set.fields.locked = true;
    Ok(distribution_sets::update_set(conn, set, stamp)?)
}
