//! Tenant creation, including the default tenant at the first start.

use super::audit_log::AuditedRequest;
use super::{Actor, DEFAULT_ADMIN_NAME, passwords};
use crate::domain::audit::{AuditStamp, CLI_USERNAME, SYSTEM_USERNAME};
use crate::domain::auth::{DEFAULT_TENANT, Role, normalize_tenant_name, validate_username};
use crate::domain::error::{DomainError, ErrorKind};
use crate::service::catalog::types;
use crate::service::{App, Result};
use crate::store::Conn;
use crate::store::auth::users::{self, Identity};
use crate::store::tenants::{self, Tenant};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTenant {
    /// Letters, digits, `-` and `_`. Stored in upper case.
    pub name: String,
    /// The name of the tenant's first admin user. Defaults to `admin`.
    pub admin: Option<String>,
    /// The admin user's password. Generated if omitted.
    pub password: Option<String>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct CreatedTenant {
    pub name: String,
    /// The login name of the tenant's first admin user.
    pub login: String,
    /// The generated password, if the request had none. Only this response contains it.
    pub password: Option<String>,
}

/// Creates the default tenant and its admin user with `password`. Returns `false` if the tenant
/// already exists.
pub fn initialise_default_tenant(app: &App, password: &str) -> Result<bool> {
    if app.read_snapshot(|conn| Ok(tenants::find_tenant(conn, DEFAULT_TENANT)?))?.is_some() {
        return Ok(false);
    }
    let (hash, stamp) = (
        passwords::hash_password(password)?,
        AuditStamp { username: SYSTEM_USERNAME, timestamp: app.now() },
    );
    app.begin_unaudited()
        .with_general_pool()
        .run(|tx| insert_tenant(tx.conn, DEFAULT_TENANT, DEFAULT_ADMIN_NAME, &hash, stamp))
}

fn insert_tenant(
    conn: &mut Conn,
    name: &str,
    admin: &str,
    password_hash: &str,
    stamp: AuditStamp<'_>,
) -> Result<bool> {
    let Some(tenant) = tenants::insert_tenant(conn, name)? else { return Ok(false) };
    types::create_default_types(conn, tenant, AuditStamp { username: SYSTEM_USERNAME, ..stamp })?;
    users::insert_user(conn, tenant, admin, Role::Admin, password_hash, stamp)?;
    Ok(true)
}

pub fn create_tenant(app: &App, actor: &Actor, input: NewTenant) -> Result<CreatedTenant> {
    actor.require_global_role(Role::Admin)?;
    let (name, admin) =
        (normalize_tenant_name(&input.name)?, input.admin.unwrap_or(DEFAULT_ADMIN_NAME.into()));
    validate_username("admin", &admin)?;
    let (hash, password) = passwords::hash_or_generate_password(input.password.as_deref())?;
    app.begin_audited(actor).with_general_pool().run(|tx| {
        if insert_tenant(tx.conn, &name, &admin, &hash, actor.create_stamp())? {
            Ok(())
        } else {
            Err(DomainError::new(
                ErrorKind::AlreadyExists,
                format!("A tenant named {name} already exists. Choose another name."),
            )
            .with_field("name")
            .into())
        }
    })?;
    Ok(CreatedTenant { login: format!("{name}\\{admin}"), name, password })
}

pub fn list_tenant_names(app: &App, actor: &Actor) -> Result<Vec<String>> {
    actor.require_global_role(Role::Admin)?;
    app.read_snapshot(|conn| Ok(tenants::list_tenant_names(conn)?))
}

/// Returns an admin actor of `tenant` for CLI commands. Direct database access needs no password,
/// which allows a lost password to be reset.
pub fn get_cli_actor(app: &App, tenant: &str, request: AuditedRequest) -> Result<Actor> {
    let tenant_row =
        app.read_snapshot(|conn| Ok(tenants::find_tenant(conn, &tenant.to_uppercase())?))?;
    let tenant_row = tenant_row.ok_or_else(|| DomainError::not_found("Tenant", tenant))?;
    let Tenant { id: tenant, name: tenant_name, .. } = tenant_row;
    let identity = Identity { tenant, tenant_name, name: CLI_USERNAME.into(), role: Role::Admin };
    Ok(Actor::new(app, identity).with_request(request))
}
