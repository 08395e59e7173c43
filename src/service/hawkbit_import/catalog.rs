//! Imports types, tags, modules, artifacts and sets. The `locked` flag is not enforced, because
//! hawkBit has already enforced it.

use super::{ImportedEntity, replace_tags, upsert_tag};
use crate::artifacts::StagedUpload;
use crate::domain::catalog::artifact::Artifact;
use crate::domain::catalog::distribution_set::{DistributionSet, DistributionSetFields};
use crate::domain::catalog::software_module::{SoftwareModule, SoftwareModuleFields};
use crate::domain::catalog::types::{
    ModuleType, ModuleTypeLimits, SetType, TargetType, TypeAttributes,
};
use crate::domain::ids::{ModuleId, ModuleTypeId, SetTypeId, TagId, TargetTypeId};
use crate::domain::tag::{TagFields, Taggable};
use crate::service::catalog::artifacts::UploadParams;
use crate::service::metadata::{self, Pair};
use crate::service::{Actor, App, Result, Tx, catalog};
use crate::store::Conn;
use crate::store::catalog::types::{self, TypeEntity};
use crate::store::catalog::{artifacts, distribution_sets, software_modules};
use crate::store::entity::Entity;
use crate::store::metadata::{Owner, replace_metadata};

/// Creates or updates a type, unless a user has modified it. `write_details` stores the data that
/// is specific to `T`.
fn upsert_type<T: TypeEntity>(
    conn: &mut Conn,
    actor: &Actor,
    attributes: &TypeAttributes,
    create: impl FnOnce(&mut Conn) -> Result<T::Id>,
    write_details: impl FnOnce(&mut Conn, T::Id) -> Result<()>,
) -> Result<T::Id> {
    let keys = T::list_keys(conn, actor.tenant)?;
    let existing_id =
        keys.iter().find(|(_, key, _)| *key == attributes.key).map(|(id, ..)| (*id).into());
    catalog::types::validate_type_attributes::<T>(conn, actor, attributes, existing_id)?;
    let id = match existing_id {
        Some(id)
            if T::get_by_id(conn, actor.tenant, id)?.audit().is_modified_by_user_or_device() =>
        {
            return Ok(id);
        }
        Some(id) => T::update_type(conn, id, attributes, actor.create_stamp()).map(|()| id)?,
        None => create(conn)?,
    };
    write_details(conn, id).map(|()| id)
}

pub fn import_module_type(
    app: &App,
    actor: &Actor,
    attributes: &TypeAttributes,
    min_artifacts: i32,
    max_assignments: i32,
) -> Result<ModuleTypeId> {
    let limits = ModuleTypeLimits { min_artifacts, max_assignments };
    app.begin_audited(actor).with_revision_bump(actor.tenant).run(|Tx { conn, .. }| {
        let create = |conn: &mut Conn| -> Result<_> {
            Ok(types::insert_module_type(
                conn,
                actor.tenant,
                attributes,
                limits,
                actor.create_stamp(),
            )?)
        };
        upsert_type::<ModuleType>(conn, actor, attributes, create, |conn, id| {
            Ok(types::set_module_type_limits(conn, id, limits)?)
        })
    })
}

/// Each element of `constraints` is a module type id and whether that type is mandatory.
pub fn import_set_type(
    app: &App,
    actor: &Actor,
    attributes: &TypeAttributes,
    constraints: &[(ModuleTypeId, bool)],
) -> Result<SetTypeId> {
    app.begin_audited(actor).with_revision_bump(actor.tenant).run(|Tx { conn, .. }| {
        let create = |conn: &mut Conn| -> Result<_> {
            Ok(types::insert_set_type(conn, actor.tenant, attributes, actor.create_stamp())?)
        };
        upsert_type::<SetType>(conn, actor, attributes, create, |conn, id| {
            for old in types::load_module_type_constraints(conn, [id])?.into_values().flatten() {
                types::set_module_type_constraint(conn, id, old.module_type, None)?;
            }
            for (module_type, mandatory) in constraints {
                types::set_module_type_constraint(conn, id, *module_type, Some(*mandatory))?;
            }
            Ok(())
        })
    })
}

pub fn import_target_type(
    app: &App,
    actor: &Actor,
    attributes: &TypeAttributes,
    compatible: &[SetTypeId],
) -> Result<TargetTypeId> {
    app.begin_audited(actor).with_revision_bump(actor.tenant).run(|Tx { conn, .. }| {
        let create = |conn: &mut Conn| -> Result<_> {
            Ok(types::insert_target_type(conn, actor.tenant, attributes, actor.create_stamp())?)
        };
        upsert_type::<TargetType>(conn, actor, attributes, create, |conn, id| {
            for set_type in types::list_compatible_set_types(conn, id)?.iter().chain(compatible) {
                types::set_compatibility(conn, id, *set_type, compatible.contains(set_type))?;
            }
            Ok(())
        })
    })
}

pub fn import_tag<On: Taggable>(app: &App, actor: &Actor, fields: &TagFields) -> Result<TagId> {
    app.begin_audited(actor)
        .with_tenant_lock(actor.tenant)
        .run(|Tx { conn, .. }| Ok(upsert_tag::<On>(conn, actor, fields)?.id))
}

pub fn import_module(
    app: &App,
    actor: &Actor,
    fields: SoftwareModuleFields,
    pairs: Vec<Pair>,
) -> Result<ImportedEntity<SoftwareModule>> {
    catalog::software_modules::validate_module_fields(&fields)?;
    let pairs = metadata::validate_metadata(pairs)?;
    app.begin_audited(actor).with_revision_bump(actor.tenant).run(|Tx { conn, .. }| {
        let id = match software_modules::find_module_id(conn, &fields)? {
            Some(id) => id,
            None => {
                software_modules::insert_module(conn, actor.tenant, &fields, actor.create_stamp())?
            }
        };
        let mut item = SoftwareModule::get_by_id(conn, actor.tenant, id)?;
        let is_locally_modified = item.audit.is_modified_by_user_or_device();
        if !is_locally_modified {
            item.fields = fields;
            software_modules::update_module(conn, &item, actor.create_stamp())?;
            replace_metadata(conn, Owner::Module(id), pairs)?;
        }
        Ok(ImportedEntity { item, is_locally_modified })
    })
}

pub fn import_artifact(
    app: &App,
    actor: &Actor,
    module: ModuleId,
    params: &UploadParams,
    staged: StagedUpload,
) -> Result<()> {
    catalog::artifacts::run_upload_transaction(app, actor, staged, |conn, staged| {
        catalog::artifacts::store_artifact(app, conn, actor, module, params, staged).map(drop)
    })
}

pub fn remove_artifact(app: &App, actor: &Actor, artifact: Artifact) -> Result<()> {
    app.begin_audited(actor)
        .with_revision_bump(actor.tenant)
        .run(|Tx { conn, .. }| Ok(artifacts::delete_artifact(conn, artifact.id)?))?;
    catalog::artifacts::remove_unused_files(app, actor.tenant, [&artifact.content]);
    Ok(())
}

pub struct SetAssociations {
    pub modules: Vec<ModuleId>,
    pub tags: Vec<TagId>,
    pub metadata: Vec<Pair>,
}

pub fn import_set(
    app: &App,
    actor: &Actor,
    fields: DistributionSetFields,
    associations: SetAssociations,
) -> Result<ImportedEntity<DistributionSet>> {
    let pairs = metadata::validate_metadata(associations.metadata)?;
    app.begin_audited(actor).with_revision_bump(actor.tenant).run(|Tx { conn, .. }| {
        let existing_id = catalog::distribution_sets::find_set_id(conn, actor, &fields)?;
        catalog::distribution_sets::validate_set_fields(conn, actor, &fields, existing_id)?;
        let id = match existing_id {
            Some(id) => id,
            None => {
                distribution_sets::insert_set(conn, actor.tenant, &fields, actor.create_stamp())?
            }
        };
        let mut item = DistributionSet::get_by_id(conn, actor.tenant, id)?;
        let is_locally_modified = item.audit.is_modified_by_user_or_device();
        if !is_locally_modified {
            (item.fields, item.modules) =
                (fields, SoftwareModule::load_by_ids(conn, &associations.modules)?);
            distribution_sets::update_set(conn, &item, actor.create_stamp())?;
            distribution_sets::replace_set_modules(conn, id, &item.list_module_refs())?;
            replace_metadata(conn, Owner::Set(id), pairs)?;
            replace_tags::<DistributionSet>(conn, id, &associations.tags)?;
        }
        Ok(ImportedEntity { item, is_locally_modified })
    })
}
