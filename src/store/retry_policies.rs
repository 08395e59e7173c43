//! Retry policies: immutable rows that actions share.

use super::database::with_backend;
use super::schema::policies;
use super::sql::in_list::InListMethods;
use super::{Conn, Result};
use crate::domain::ids::{PolicyId, TenantId};
use crate::domain::retry::policy::RetryPolicy;
use crate::domain::retry::{PolicySource, SharedPolicy};
use crate::domain::string_enum::StringEnum;
use diesel::prelude::*;
use sha2::{Digest, Sha256};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

/// Returns the stored policy with `source` and `rules`, inserting it if it does not exist.
pub fn find_or_insert_policy(
    conn: &mut Conn,
    tenant: TenantId,
    source: PolicySource,
    rules: RetryPolicy,
) -> Result<Arc<SharedPolicy>> {
    let json = serde_json::to_string(&rules)?;
    let digest =
        hex::encode(Sha256::new_with_prefix(source.as_str()).chain_update(&json).finalize());
    let row = (
        policies::tenant_id.eq(tenant),
        policies::digest.eq(&digest),
        policies::source.eq(source),
        policies::rules.eq(json),
    );
    let insert = diesel::insert_into(policies::table).values(row);
    with_backend!(conn => insert.on_conflict_do_nothing().execute(conn))?;
    let query =
        policies::table.filter(policies::tenant_id.eq(tenant).and(policies::digest.eq(digest)));
    let id = query.select(policies::id).get_result(conn)?;
    Ok(Arc::new(SharedPolicy { id, source, rules }))
}

pub(super) fn load_policies(
    conn: &mut Conn,
    ids: BTreeSet<PolicyId>,
) -> Result<HashMap<PolicyId, Arc<SharedPolicy>>> {
    if ids.is_empty() {
        return Ok(HashMap::new());
    }
    let query = policies::table.filter(policies::id.in_list(ids));
    let rows: Vec<(PolicyId, PolicySource, String)> =
        query.select((policies::id, policies::source, policies::rules)).load(conn)?;
    let shared = rows.into_iter().map(|(id, source, json)| {
        Ok((id, Arc::new(SharedPolicy { id, source, rules: serde_json::from_str(&json)? })))
    });
    shared.collect()
}
