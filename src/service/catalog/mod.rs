//! The catalogue: types, software modules with their artifacts, and distribution sets.

pub mod artifacts;
pub(super) mod compatibility;
pub mod distribution_sets;
pub mod invalidation;
pub mod releases;
pub mod retention;
pub mod software_modules;
pub mod statistics;
pub mod types;

use super::list_query::load_page;
use super::{Actor, App, Result};
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::pagination::{ListParams, Page, SoftDeletedMode};
use crate::store::entity::{Entity, Scope};
use std::fmt::Display;

/// The maximum number of modules, sets or types that one request may create.
const MAX_ENTITIES_PER_REQUEST: usize = 1000;

/// Lists a page of entities. `deleted` filters soft-deleted entities, and is `None` for entity
/// types without soft deletion.
pub fn list_entities<E: Entity>(
    app: &App,
    actor: &Actor,
    deleted: Option<SoftDeletedMode>,
    params: &ListParams,
) -> Result<Page<E>> {
    let scope = Scope::from_tenant(actor.tenant)
        .filter_by_deleted_mode(deleted.unwrap_or(SoftDeletedMode::Include));
    app.read_snapshot(|conn| load_page(conn, actor, scope, params))
}

fn ensure_not_deleted(kind: &str, id: impl Display, deleted: bool) -> Result<(), DomainError> {
    if deleted {
        Err(DomainError::new(ErrorKind::Deleted, format!("{kind} {id} has been deleted.")))
    } else {
        Ok(())
    }
}

fn ensure_not_locked(kind: &str, id: impl Display, locked: bool) -> Result<(), DomainError> {
    if locked {
        Err(DomainError::new(
            ErrorKind::Locked,
            format!(
                "{kind} {id} is locked, because it may be installed on devices. Create a new version, or PUT \"locked\": false."
            ),
        ))
    } else {
        Ok(())
    }
}

fn build_duplicate_version_error(kind: &str, name: &str, version: &str) -> DomainError {
    DomainError::new(
        ErrorKind::AlreadyExists,
        format!(
            "{kind} {name}:{version} of this type already exists (it may be soft-deleted). Choose another version."
        ),
    ).with_field("version")
}
