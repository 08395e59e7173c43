//! User management within a tenant.

use super::{Actor, passwords};
use crate::domain::auth::{Role, validate_username};
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::ids::UserId;
use crate::domain::pagination::{ListParams, Page};
use crate::domain::user::User;
use crate::service::{App, Result, listing};
use crate::store::Conn;
use crate::store::auth::{sessions, users};
use crate::store::entity::{Entity, NameMatch, Scope};
use serde::Deserialize;
use utoipa::ToSchema;

#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    pub name: String,
    pub role: Role,
    /// Generated if omitted.
    pub password: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UserUpdate {
    pub role: Option<Role>,
    /// Changing the password ends all of the user's sessions.
    pub password: Option<String>,
    /// If `true`, generates a new password unless `password` is set.
    pub reset_password: Option<bool>,
}

/// A user and the generated password, if one was generated.
pub type UserWithPassword = (User, Option<String>);

pub(super) fn get_user_id(conn: &mut Conn, actor: &Actor, name: &str) -> Result<UserId> {
    let user_id =
        if name.contains('\0') { None } else { users::find_user_id(conn, actor.tenant, name)? };
    Ok(user_id.ok_or_else(|| DomainError::not_found(User::DISPLAY_NAME, name))?)
}

fn load_user(conn: &mut Conn, actor: &Actor, name: &str) -> Result<User> {
    let id = get_user_id(conn, actor, name)?;
    Ok(User::get_by_id(conn, actor.tenant, id)?)
}

pub fn list_users(app: &App, actor: &Actor, params: &ListParams) -> Result<Page<User>> {
    actor.role.require_role(Role::Admin)?;
    listing::list_page(app, actor, listing::ListScope::All, params)
}

pub fn get_user(app: &App, actor: &Actor, name: &str) -> Result<User> {
    actor.role.require_role(Role::Admin)?;
    app.read_snapshot(|conn| load_user(conn, actor, name))
}

pub fn create_user(app: &App, actor: &Actor, input: NewUser) -> Result<UserWithPassword> {
    actor.role.require_role(Role::Admin)?;
    validate_username("name", &input.name)?;
    let (hash, generated_password) =
        passwords::hash_or_generate_password(input.password.as_deref())?;
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        // Compare case-insensitively, so that no user can impersonate another in the audit log.
        let scope = Scope::from_tenant(actor.tenant);
        if !User::list_ids_by_name(tx.conn, scope, &input.name, NameMatch::CaseInsensitive)?
            .is_empty()
        {
            return Err(DomainError::new(
                ErrorKind::AlreadyExists,
                format!("A user named {} already exists. Choose another name.", input.name),
            )
            .with_field("name")
            .into());
        }
        users::insert_user(
            tx.conn,
            actor.tenant,
            &input.name,
            input.role,
            &hash,
            actor.create_stamp(),
        )?;
        Ok((load_user(tx.conn, actor, &input.name)?, generated_password))
    })
}

pub fn update_user(
    app: &App,
    actor: &Actor,
    name: &str,
    update: UserUpdate,
) -> Result<UserWithPassword> {
    actor.role.require_role(Role::Admin)?;
    apply_user_update(app, actor, name, update)
}

/// Sets the password of `actor`. The caller must have verified the current password.
pub fn change_own_password(app: &App, actor: &Actor, password: String) -> Result<()> {
    apply_user_update(
        app,
        actor,
        &actor.name,
        UserUpdate { password: Some(password), ..UserUpdate::default() },
    )
    .map(drop)
}

fn apply_user_update(
    app: &App,
    actor: &Actor,
    name: &str,
    update: UserUpdate,
) -> Result<UserWithPassword> {
    let is_new_password = update.password.is_some() || update.reset_password == Some(true);
    let (hash, generated_password) = is_new_password
        .then(|| passwords::hash_or_generate_password(update.password.as_deref()))
        .transpose()?
        .unzip();
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        let id = get_user_id(tx.conn, actor, name)?;
        users::update_user(tx.conn, id, update.role, hash.as_deref(), actor.create_stamp())?;
        if is_new_password {
            sessions::delete_user_sessions(tx.conn, id)?;
        }
        ensure_admin_exists(tx.conn, actor)?;
        Ok((load_user(tx.conn, actor, name)?, generated_password.flatten()))
    })
}

/// Deletes the user `name`, including the user's sessions and API tokens.
pub fn delete_user(app: &App, actor: &Actor, name: &str) -> Result<()> {
    actor.role.require_role(Role::Admin)?;
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        let id = get_user_id(tx.conn, actor, name)?;
        User::delete_by_id(tx.conn, id)?;
        ensure_admin_exists(tx.conn, actor)
    })
}

fn ensure_admin_exists(conn: &mut Conn, actor: &Actor) -> Result<()> {
    if users::has_admin(conn, actor.tenant)? {
        Ok(())
    } else {
        Err(DomainError::new(
            ErrorKind::LastAdmin,
            "This is the tenant's last admin. Make another user an admin first.",
        )
        .into())
    }
}
