//! Pagination and export of entity lists.

use super::{Actor, App, Result};
use crate::domain::action_source::ActionSourceKind;
use crate::domain::ids::TenantId;
use crate::domain::pagination::{ListParams, Page, SoftDeletedMode};
use crate::store::entity::{Entity, Scope};

/// An entity type that can be listed, exported and read by id.
pub trait Listable: Entity {}

impl<E: Entity> Listable for E {}

/// The id type of the entity type `E`.
pub type EntityId<E> = <E as Entity>::Id;

/// Selects the tenant's entities that a list contains before its filter is applied.
#[derive(Debug, Clone, Copy)]
pub enum ListScope {
    All,
    /// Excludes soft-deleted entities. Only valid for catalog entities with soft deletion.
    NotDeleted,
    /// The action sources of one kind, excluding deleted ones.
    ActionSources(ActionSourceKind),
}

impl ListScope {
    fn to_store_scope(self, tenant: TenantId) -> Scope {
        let scope = Scope::from_tenant(tenant);
        match self {
            Self::All => scope,
            Self::NotDeleted => scope.filter_by_deleted_mode(SoftDeletedMode::Exclude),
            Self::ActionSources(kind) => {
                scope.filter_sources_by_kind(kind, SoftDeletedMode::Exclude)
            }
        }
    }
}

pub fn list_page<E: Listable>(
    app: &App,
    actor: &Actor,
    scope: ListScope,
    params: &ListParams,
) -> Result<Page<E>> {
    app.read_snapshot(|conn| {
        super::list_query::load_page(conn, actor, scope.to_store_scope(actor.tenant), params)
    })
}

/// The ids of one chunk of exported rows.
pub struct ExportChunk(Vec<i64>);

impl ExportChunk {
    /// Loads the chunk's rows, omitting those deleted since the export started.
    pub fn load_rows<E: Listable>(&self, app: &App) -> Result<Vec<E>> {
        app.read_snapshot(|conn| Ok(E::load_in_order(conn, &self.0)?))
    }
}

/// Reads all matching ids up front and splits them into chunks, so that concurrent changes cannot
/// make an export skip or duplicate a row.
pub fn list_export_chunks<E: Listable>(
    app: &App,
    actor: &Actor,
    scope: ListScope,
    params: &ListParams,
) -> Result<Vec<ExportChunk>> {
    let ids = app.read_snapshot(|conn| {
        let fiql_variables = actor.load_fiql_variables(conn)?;
        Ok(E::list_page_ids(conn, scope.to_store_scope(actor.tenant), params, fiql_variables)?)
    })?;
    Ok(ids.chunks(2000).map(|ids| ExportChunk(ids.to_vec())).collect())
}
