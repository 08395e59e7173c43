//! Stored responses to requests with an `Idempotency-Key` header.

use super::database::with_backend;
use super::schema::idempotency_keys as keys;
use super::{Conn, Result};
use crate::domain::ids::TenantId;
use crate::domain::time::Timestamp;
use diesel::prelude::*;

#[derive(Debug, Queryable)]
pub struct IdempotencyEntry {
    pub fingerprint: String,
    pub response: Option<String>,
}

/// Locks `key` and returns its entry. Creates the entry with `fingerprint` if it does not exist or
/// was created before `expiry`.
pub fn claim_key(
    conn: &mut Conn,
    tenant: TenantId,
    key: &str,
    fingerprint: &str,
    now: Timestamp,
    expiry: Timestamp,
) -> Result<IdempotencyEntry> {
    diesel::delete(keys::table.find((tenant, key)).filter(keys::created_at.lt(expiry)))
        .execute(conn)?;
    let row = (
        keys::tenant_id.eq(tenant),
        keys::key.eq(key),
        keys::fingerprint.eq(fingerprint),
        keys::created_at.eq(now),
    );
    // The no-op update locks and returns an existing row.
    Ok(with_backend!(conn => diesel::insert_into(keys::table)
        .values(row)
        .on_conflict((keys::tenant_id, keys::key))
        .do_update()
        .set(keys::created_at.eq(keys::created_at))
        .returning((keys::fingerprint, keys::record))
        .get_result(conn))?)
}

pub fn save_response(conn: &mut Conn, tenant: TenantId, key: &str, response: &str) -> Result<()> {
    diesel::update(keys::table.find((tenant, key))).set(keys::record.eq(response)).execute(conn)?;
    Ok(())
}

pub fn delete_expired_keys(conn: &mut Conn, expiry: Timestamp) -> Result<usize> {
    Ok(diesel::delete(keys::table.filter(keys::created_at.lt(expiry))).execute(conn)?)
}
