//! Key-value metadata of targets, distribution sets and software modules.

use super::bulk_requests::try_map_indexed;
use super::catalog::distribution_sets;
use super::{Actor, App, Result};
use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::catalog::software_module::SoftwareModule;
use crate::domain::error::{DomainError, ErrorKind, check_quota};
use crate::domain::ids::{DistributionSetId, ModuleId};
use crate::domain::validation;
use crate::store::catalog::{distribution_sets as stored_sets, software_modules};
use crate::store::entity::Entity;
use crate::store::metadata::{self, Metadata, MetadataEntry, Owner};
use crate::store::{Conn, targets};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MAX_PAIRS: usize = 100;

/// Identifies the owner of metadata by a URL path parameter.
#[derive(Debug, Clone)]
pub enum OwnerRef {
    Target(String),
    Set(DistributionSetId),
    Module(ModuleId),
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Metadata)]
pub struct Pair {
    pub key: String,
    pub value: Option<String>,
    /// For software modules only: whether the device API includes this entry with the module.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_visible: Option<bool>,
}

impl Pair {
    /// Validates the pair and inserts it into `pairs`. Returns whether the key already existed.
    fn insert_into_metadata(self, pairs: &mut Metadata) -> Result<bool> {
        let Self { key, value, target_visible } = self;
        validation::validate_required_text("key", &key, validation::MAX_NAME_LENGTH)?;
        validation::validate_optional_text(
            "value",
            value.as_deref(),
            validation::MAX_METADATA_VALUE_LENGTH,
        )?;
        let replaced =
            pairs.insert(key, MetadataEntry { value: value.unwrap_or_default(), target_visible });
        check_quota("metadata entries", pairs.len(), MAX_PAIRS)?;
        Ok(replaced.is_some())
    }
}

pub(super) fn validate_metadata(pairs: Vec<Pair>) -> Result<Metadata> {
    let mut metadata = Metadata::new();
    pairs.into_iter().try_for_each(|pair| pair.insert_into_metadata(&mut metadata).map(drop))?;
    Ok(metadata)
}

fn build_key_not_found_error(key: &str) -> DomainError {
    DomainError::not_found("Metadata key", key)
}

pub fn list_metadata(app: &App, actor: &Actor, owner_ref: &OwnerRef) -> Result<Vec<Pair>> {
    let pairs = app.read_snapshot(|conn| {
        let owner = match owner_ref {
            OwnerRef::Target(name) => {
                Owner::Target(targets::get_target_id(conn, actor.tenant, name)?)
            }
            OwnerRef::Set(id) => {
                Owner::Set(DistributionSet::get_by_id(conn, actor.tenant, *id)?.id)
            }
            OwnerRef::Module(id) => {
                Owner::Module(SoftwareModule::get_by_id(conn, actor.tenant, *id)?.id)
            }
        };
        Ok(metadata::load_metadata(conn, owner)?)
    })?;
    let pair = |(key, MetadataEntry { value, target_visible })| Pair {
        key,
        value: Some(value),
        target_visible,
    };
    Ok(pairs.into_iter().map(pair).collect())
}

pub fn get_metadata_entry(
    app: &App,
    actor: &Actor,
    owner_ref: &OwnerRef,
    key: &str,
) -> Result<Pair> {
    let entry = list_metadata(app, actor, owner_ref)?.into_iter().find(|pair| pair.key == key);
    Ok(entry.ok_or_else(|| build_key_not_found_error(key))?)
}

/// Adds `new_pairs` atomically. An existing key is overwritten, or rejected on a target.
pub fn add_metadata_entries(
    app: &App,
    actor: &Actor,
    owner_ref: &OwnerRef,
    new_pairs: Vec<Pair>,
) -> Result<()> {
    update_metadata(app, actor, owner_ref, |pairs| {
        let added = try_map_indexed(new_pairs, |pair| {
            let duplicate_error = DomainError::new(
                ErrorKind::AlreadyExists,
                format!("The metadata key {:?} already exists. Update it with PUT.", pair.key),
            );
            let is_conflict =
                pair.insert_into_metadata(pairs)? && matches!(owner_ref, OwnerRef::Target(_));
            if is_conflict { Err(duplicate_error.into()) } else { Ok(()) }
        });
        added.map(drop)
    })
}

pub fn set_metadata_entry(
    app: &App,
    actor: &Actor,
    owner_ref: &OwnerRef,
    pair: Pair,
) -> Result<()> {
    update_metadata(app, actor, owner_ref, |pairs| pair.insert_into_metadata(pairs).map(drop))
}

pub fn delete_metadata_entry(
    app: &App,
    actor: &Actor,
    owner_ref: &OwnerRef,
    key: &str,
) -> Result<()> {
    update_metadata(app, actor, owner_ref, |pairs| {
        Ok(pairs.remove(key).map(drop).ok_or_else(|| build_key_not_found_error(key))?)
    })
}

fn update_metadata(
    app: &App,
    actor: &Actor,
    owner_ref: &OwnerRef,
    operation: impl FnOnce(&mut Metadata) -> Result<()>,
) -> Result<()> {
    let rewrite = |conn: &mut Conn, owner| -> Result<()> {
        let mut pairs = metadata::load_metadata(conn, owner)?;
        operation(&mut pairs)?;
        Ok(metadata::replace_metadata(conn, owner, pairs)?)
    };
    match owner_ref {
        OwnerRef::Target(name) => app.begin_audited(actor).run(|tx| {
            let id = targets::get_target_id(tx.conn, actor.tenant, name)?;
            let locked = targets::lock_targets(tx.conn, [id])?.pop();
            rewrite(
                tx.conn,
                Owner::Target(locked.ok_or_else(|| DomainError::not_found("Target", name))?),
            )
        }),
        OwnerRef::Set(id) => app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
            let set = distribution_sets::get_valid_set(tx.conn, actor.tenant, *id)?;
            stored_sets::update_set(tx.conn, &set, actor.create_stamp())?;
            rewrite(tx.conn, Owner::Set(*id))
        }),
        OwnerRef::Module(id) => {
            app.begin_audited(actor).with_revision_bump(actor.tenant).run(|tx| {
                let module =
                    super::catalog::software_modules::get_undeleted_module(tx.conn, actor, *id)?;
                software_modules::update_module(tx.conn, &module, actor.create_stamp())?;
                rewrite(tx.conn, Owner::Module(*id))
            })
        }
    }
}
