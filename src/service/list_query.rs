//! Runs the list queries of use cases.

use super::{Actor, Result};
use crate::domain::ids::TenantId;
use crate::domain::pagination::{ListParams, Page};
use crate::domain::time::Timestamp;
use crate::store::entity::{Entity, Scope};
use crate::store::statistics::status_counters;
use crate::store::{Conn, FiqlVariables, tenants};

pub(super) fn load_fiql_variables(
    conn: &mut Conn,
    tenant: TenantId,
    now: Timestamp,
) -> Result<FiqlVariables> {
    let threshold = tenants::load_settings(conn, tenant)?.compute_default_overdue_threshold();
    Ok(FiqlVariables { now, overdue: now - threshold })
}

pub(super) fn load_page<E: Entity>(
    conn: &mut Conn,
    actor: &Actor,
    scope: Scope,
    params: &ListParams,
) -> Result<Page<E>> {
    let fiql_variables = actor.load_fiql_variables(conn)?;
    let is_tenant_scope = scope == Scope::from_tenant(actor.tenant);
    let counter_total = is_tenant_scope.then(|| {
        status_counters::count_from_counters::<E>(
            conn,
            actor.tenant,
            params.filter.as_ref(),
            fiql_variables,
        )
    });
    let Some(total) = counter_total.transpose()?.flatten() else {
        return Ok(E::list_page(conn, scope, params, fiql_variables)?);
    };
    // With `total` known, the query can stop at the last match and scan from the nearer end.
    let limit = params.limit.min(total - params.offset).max(0);
    let reverse_offset = (total - params.offset).max(0) - limit;
    let (is_reversed, offset) = (reverse_offset < params.offset, reverse_offset.min(params.offset));
    let params_without_count =
        ListParams { is_reversed, offset, limit, count_limit: Some(0), ..params.clone() };
    let mut items = E::list_page(conn, scope, &params_without_count, fiql_variables)?.items;
    if is_reversed {
        items.reverse();
    }
    let max_total = params.count_limit.unwrap_or(total).max(params.offset + limit);
    Ok(Page { items, total: total.min(max_total) })
}
