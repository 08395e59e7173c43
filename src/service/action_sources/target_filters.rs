//! Saved target filters and their optional auto-assignments.

use super::{SourceInput, SourceRef, auto_assignments, validate_target_query};
use crate::domain::action_source::{ActionSource, ActionSourceKind, Command};
use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::ids::{DistributionSetId, FilterId};
use crate::domain::pagination::{ListParams, Page};
use crate::domain::settings::WithSettings;
use crate::domain::target_filter::{TargetFilter, TargetFilterFields};
use crate::service::assignments::AssignmentOptions;
use crate::service::list_query::load_page;
use crate::service::unique_names::validate_unique_name;
use crate::service::{Actor, App, Result};
use crate::store::action_sources::target_filters;
use crate::store::entity::{Entity, Scope};
use crate::store::{Conn, tenants};
use serde::Deserialize;
use utoipa::ToSchema;

/// `name` and `query` are both required to create a target filter.
#[derive(Debug, Clone, Deserialize, ToSchema)]
pub struct FilterInput {
    pub name: Option<String>,
    /// FIQL on targets.
    pub query: Option<String>,
}

pub(in crate::service) fn validate_filter_fields(
    conn: &mut Conn,
    actor: &Actor,
    fields: &TargetFilterFields,
    existing_id: Option<FilterId>,
) -> Result<()> {
    validate_unique_name::<TargetFilter>(
        conn,
        Scope::from_tenant(actor.tenant),
        &fields.name,
        existing_id,
    )?;
    validate_target_query(conn, actor, "query", &fields.query).map(drop)
}

fn load_filter(conn: &mut Conn, actor: &Actor, id: FilterId) -> Result<WithSettings<TargetFilter>> {
    Ok((
        TargetFilter::get_by_id(conn, actor.tenant, id)?,
        tenants::load_settings(conn, actor.tenant)?,
    ))
}

pub fn get_filter(app: &App, actor: &Actor, id: FilterId) -> Result<WithSettings<TargetFilter>> {
    app.read_snapshot(|conn| load_filter(conn, actor, id))
}

/// Lists the target filters, restricted to those that auto-assign `set` if it is given.
pub fn list_filters(
    app: &App,
    actor: &Actor,
    set: Option<DistributionSetId>,
    params: &ListParams,
) -> Result<WithSettings<Page<TargetFilter>>> {
    app.read_snapshot(|conn| {
        let mut scope = Scope::from_tenant(actor.tenant);
        if let Some(set) = set {
            scope = scope.filter_by_auto_assigned_set(
                DistributionSet::get_by_id(conn, actor.tenant, set)?.id,
            );
        }
        Ok((load_page(conn, actor, scope, params)?, tenants::load_settings(conn, actor.tenant)?))
    })
}

pub fn create_filter(
    app: &App,
    actor: &Actor,
    input: FilterInput,
) -> Result<WithSettings<TargetFilter>> {
    let fields = TargetFilterFields {
        name: input.name.unwrap_or_default(),
        query: input.query.unwrap_or_default(),
        source_id: None,
    };
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        validate_filter_fields(tx.conn, actor, &fields, None)?;
        let id = target_filters::insert_target_filter(
            tx.conn,
            actor.tenant,
            &fields,
            actor.create_stamp(),
        )?;
        load_filter(tx.conn, actor, id)
    })
}

/// Updates filter `id`, and copies its name and query to its auto-assignment.
pub fn update_filter(
    app: &App,
    actor: &Actor,
    id: FilterId,
    input: FilterInput,
) -> Result<WithSettings<TargetFilter>> {
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        let TargetFilter { fields: old, auto_assignment, .. } =
            TargetFilter::get_by_id(tx.conn, actor.tenant, id)?;
        let fields = TargetFilterFields {
            name: input.name.unwrap_or(old.name),
            query: input.query.unwrap_or(old.query),
            ..old
        };
        validate_filter_fields(tx.conn, actor, &fields, Some(id))?;
        target_filters::update_target_filter(tx.conn, id, &fields, actor.create_stamp())?;
        if let Some(linked) = auto_assignment {
            SourceRef::validate_name(
                ActionSourceKind::AutoAssignment,
                tx.conn,
                actor,
                &fields.name,
                Some(linked.id()),
            )?;
            SourceRef(ActionSourceKind::AutoAssignment, linked.id()).modify_source(
                tx.conn,
                actor,
                |source| {
                    (source.info.name, source.deployment.query) = (fields.name, fields.query);
                    source.audit.record_modification(actor.create_stamp());
                    source.schedule_full_scan(app.now());
                    Ok(())
                },
            )?;
        }
        load_filter(tx.conn, actor, id)
    })
}

pub fn delete_filter(app: &App, actor: &Actor, id: FilterId) -> Result<()> {
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        delete_linked_auto_assignment(tx.conn, actor, id)?;
        Ok(TargetFilter::delete_by_id(tx.conn, id)?)
    })
}

/// Replaces the auto-assignment of filter `id`, or removes it if `assignment` is `None`.
pub fn set_auto_assignment(
    app: &App,
    actor: &Actor,
    id: FilterId,
    assignment: Option<(DistributionSetId, AssignmentOptions)>,
) -> Result<WithSettings<TargetFilter>> {
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        let mut fields = delete_linked_auto_assignment(tx.conn, actor, id)?;
        if let Some((set, options)) = assignment {
            let input = SourceInput {
                name: fields.name.clone(),
                description: None,
                distribution_set_id: set,
                target_filter_query: fields.query.clone(),
                start_at: None,
                skip_reassigned_since: None,
                exclusion_queries: Vec::new(),
            };
            fields.source_id =
                Some(auto_assignments::insert_auto_assignment(tx.conn, actor, input, options)?);
        }
        target_filters::update_target_filter(tx.conn, id, &fields, actor.create_stamp())?;
        load_filter(tx.conn, actor, id)
    })
}

fn delete_linked_auto_assignment(
    conn: &mut Conn,
    actor: &Actor,
    id: FilterId,
) -> Result<TargetFilterFields> {
    let filter = TargetFilter::get_by_id(conn, actor.tenant, id)?;
    if let Some(linked) = filter.auto_assignment {
        let delete =
            |source: &mut ActionSource| source.apply_command(Command::Delete, actor.create_stamp());
        SourceRef(ActionSourceKind::AutoAssignment, linked.id())
            .modify_source(conn, actor, delete)?;
    }
    Ok(filter.fields)
}
