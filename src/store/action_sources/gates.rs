//! Stores the gates of action sources and sets, and the revision that invalidates cached gates.

use crate::domain::action_source::admission::{Gate, GateKey, Gates};
use crate::domain::ids::{DistributionSetId, SourceId, TenantId};
use crate::store::database::with_backend;
use crate::store::schema::{gates, hold_revisions};
use crate::store::{Conn, Result};
use diesel::prelude::*;
use std::collections::BTreeSet;

/// A gate that differs from the stored one.
pub struct GateChange {
    pub tenant: TenantId,
    pub key: GateKey,
    pub gate: Gate,
}

/// Loads the gates of `tenant`, or of all tenants if `tenant` is `None`.
pub fn load_gates(conn: &mut Conn, tenant: Option<TenantId>) -> Result<Gates> {
    let query = gates::table.select((gates::source_id, gates::set_id, gates::gate));
    let rows: Vec<(Option<SourceId>, Option<DistributionSetId>, String)> = match tenant {
        Some(tenant) => query.filter(gates::tenant_id.eq(tenant)).load(conn)?,
        None => query.load(conn)?,
    };
    let keyed_rows = rows.into_iter().filter_map(|(source, set, json)| {
        Some((source.map(GateKey::Source).or(set.map(GateKey::Set))?, json))
    });
    keyed_rows.map(|(key, json)| Ok((key, serde_json::from_str(&json)?))).collect()
}

/// Writes `changes` and increments the revisions of their tenants. In the lock order, those rows
/// follow all guards.
pub fn save_gates(conn: &mut Conn, changes: Vec<GateChange>) -> Result<()> {
    for GateChange { tenant, key, gate } in &changes {
        let (source, set) = match *key {
            GateKey::Source(id) => (Some(id.0), None),
            GateKey::Set(id) => (None, Some(id.0)),
        };
        diesel::delete(gates::table.filter(gates::source_id.eq(source).or(gates::set_id.eq(set))))
            .execute(conn)?;
        if *gate != Gate::default() {
            let row = (
                gates::tenant_id.eq(*tenant),
                gates::source_id.eq(source),
                gates::set_id.eq(set),
                gates::gate.eq(serde_json::to_string(gate)?),
            );
            diesel::insert_into(gates::table).values(row).execute(conn)?;
        }
    }
    let tenants: BTreeSet<TenantId> = changes.iter().map(|change| change.tenant).collect();
    tenants.into_iter().try_for_each(|tenant| increment_revision(conn, tenant))
}

fn increment_revision(conn: &mut Conn, tenant: TenantId) -> Result<()> {
    use hold_revisions::{revision, tenant_id};
    with_backend!(conn => diesel::insert_into(hold_revisions::table)
        .values((tenant_id.eq(tenant), revision.eq(1)))
        .on_conflict(tenant_id)
        .do_update()
        .set(revision.eq(revision + 1))
        .execute(conn))?;
    Ok(())
}
