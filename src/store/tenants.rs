//! Tenants and their configuration.

use super::database::{load_locked, with_backend};
use super::schema::{settings, tenants};
use super::sql::type_mapping::audit_columns;
use super::{Conn, Error, Result};
use crate::domain::audit::{AuditFields, AuditStamp};
use crate::domain::ids::TenantId;
use crate::domain::settings::{Setting, Settings};
use diesel::prelude::*;
use serde_json::Value;

#[derive(Debug, Clone, Queryable, Selectable)]
#[diesel(table_name = tenants)]
pub struct Tenant {
    pub id: TenantId,
    /// The tenant name, in uppercase.
    pub name: String,
    pub revision: i64,
}

/// Inserts a tenant and returns its id, or `None` if a tenant called `name` already exists.
pub fn insert_tenant(conn: &mut Conn, name: &str) -> Result<Option<TenantId>> {
    let insert = diesel::insert_into(tenants::table).values(tenants::name.eq(name));
    let created = with_backend!(conn => insert.on_conflict_do_nothing().returning(tenants::id).get_result(conn));
    Ok(created.optional()?)
}

pub fn find_tenant(conn: &mut Conn, name: &str) -> Result<Option<Tenant>> {
    let query = tenants::table.filter(tenants::name.eq(name));
    Ok(query.select(Tenant::as_select()).get_result(conn).optional()?)
}

pub fn list_tenant_names(conn: &mut Conn) -> Result<Vec<String>> {
    Ok(tenants::table.select(tenants::name).order(tenants::name).load::<String>(conn)?)
}

/// Locks `tenant`, which blocks changes to its settings and catalog until the transaction ends.
pub fn lock_tenant(conn: &mut Conn, tenant: TenantId) -> Result<()> {
    let _: Vec<TenantId> = load_locked!(conn, tenants::table.find(tenant).select(tenants::id))?;
    Ok(())
}

/// Locks `tenant` and increments its revision, which invalidates the cached settings and catalog
/// on all nodes.
pub fn increment_revision(conn: &mut Conn, tenant: TenantId) -> Result<()> {
    let increment = tenants::revision.eq(tenants::revision + 1);
    diesel::update(tenants::table.find(tenant)).set(increment).execute(conn)?;
    Ok(())
}

/// Lists the settings for which `tenant` overrides the default value.
pub fn list_setting_overrides(
    conn: &mut Conn,
    tenant: TenantId,
) -> Result<Vec<(Setting, Value, AuditFields)>> {
    let rows: Vec<(Setting, String, AuditFields)> = settings::table
        .filter(settings::tenant_id.eq(tenant))
        .select((settings::key, settings::value, audit_columns!(settings)))
        .load(conn)?;
    rows.into_iter()
        .map(|(key, json, audit)| Ok((key, serde_json::from_str(&json)?, audit)))
        .collect()
}

pub fn load_settings(conn: &mut Conn, tenant: TenantId) -> Result<Settings> {
    let values =
        list_setting_overrides(conn, tenant)?.into_iter().map(|(key, value, _)| (key, value));
    Settings::from_values(values)
        .map_err(|error| Error::Corrupt(format!("stored setting: {error}")))
}

pub fn upsert_setting(
    conn: &mut Conn,
    tenant: TenantId,
    key: Setting,
    value: &Value,
    stamp: AuditStamp<'_>,
) -> Result<()> {
    let value = settings::value.eq(value.to_string());
    let row = (
        settings::tenant_id.eq(tenant),
        settings::key.eq(key),
        value.clone(),
        audit_columns!(settings, created stamp),
    );
    with_backend!(conn => diesel::insert_into(settings::table)
        .values(row)
        .on_conflict((settings::tenant_id, settings::key))
        .do_update()
        .set((value, audit_columns!(settings, modified stamp)))
        .execute(conn))?;
    Ok(())
}

pub fn delete_setting(conn: &mut Conn, tenant: TenantId, key: Setting) -> Result<()> {
    diesel::delete(settings::table.find((tenant, key))).execute(conn)?;
    Ok(())
}

/// Lists the tenants that override the setting `key`.
pub fn list_tenants_with_override(conn: &mut Conn, key: Setting) -> Result<Vec<TenantId>> {
    let rows = settings::table.filter(settings::key.eq(key));
    Ok(rows.select(settings::tenant_id).load::<TenantId>(conn)?)
}

pub fn get_tenant_name(conn: &mut Conn, tenant: TenantId) -> Result<String> {
    Ok(tenants::table.find(tenant).select(tenants::name).get_result(conn)?)
}
