//! User accounts.

use crate::domain::audit::AuditStamp;
use crate::domain::auth::Role;
use crate::domain::ids::{TenantId, UserId};
use crate::domain::string_enum::StringEnum;
use crate::domain::user::User;
use crate::store::entity::Entity;
use crate::store::schema::{tenants, users};
use crate::store::sql::fiql_compiler::{FieldType, define_field};
use crate::store::sql::in_list::InListMethods;
use crate::store::sql::list_query::{AUDIT_FIELDS, ListSchema};
use crate::store::sql::type_mapping::audit_columns;
use crate::store::{Conn, Result};
use diesel::prelude::*;

/// The user and tenant that a credential authenticates.
#[derive(Debug, Clone, Queryable)]
pub struct Identity {
    pub tenant: TenantId,
    pub tenant_name: String,
    pub name: String,
    pub role: Role,
}

pub(super) const IDENTITY_COLUMNS: (users::tenant_id, tenants::name, users::name, users::role) =
    (users::tenant_id, tenants::name, users::name, users::role);

impl Entity for User {
    type Id = UserId;
    const DISPLAY_NAME: &'static str = "User";
    const LIST_SCHEMA: ListSchema = ListSchema {
        order_column: "name",
        ..ListSchema::new(
            "users",
            &[
                &[
                    define_field("name", "name", FieldType::Text),
                    define_field("role", "role", FieldType::Enum(Role::NAMES)),
                ],
                AUDIT_FIELDS,
            ],
        )
    };

    fn id(&self) -> UserId {
        self.id
    }

    fn load_by_ids(conn: &mut Conn, ids: &[UserId]) -> Result<Vec<Self>> {
        let query = users::table.filter(users::id.in_list(ids.iter().copied()));
        Ok(query
            .select((users::id, users::name, users::role, audit_columns!(users)))
            .load::<Self>(conn)?)
    }
}

pub fn find_user_id(conn: &mut Conn, tenant: TenantId, name: &str) -> Result<Option<UserId>> {
    let user = users::table.filter(users::tenant_id.eq(tenant).and(users::name.eq(name)));
    Ok(user.select(users::id).get_result::<UserId>(conn).optional()?)
}

pub fn insert_user(
    conn: &mut Conn,
    tenant: TenantId,
    name: &str,
    role: Role,
    password_hash: &str,
    stamp: AuditStamp<'_>,
) -> Result<()> {
    let row = (
        users::tenant_id.eq(tenant),
        users::name.eq(name),
        users::role.eq(role),
        users::password_hash.eq(password_hash),
        audit_columns!(users, created stamp),
    );
    diesel::insert_into(users::table).values(row).execute(conn)?;
    Ok(())
}

pub fn update_user(
    conn: &mut Conn,
    id: UserId,
    role: Option<Role>,
    password_hash: Option<&str>,
    stamp: AuditStamp<'_>,
) -> Result<()> {
    let changes = (
        role.map(|role| users::role.eq(role)),
        password_hash.map(|hash| users::password_hash.eq(hash)),
        audit_columns!(users, modified stamp),
    );
    diesel::update(users::table.find(id)).set(changes).execute(conn)?;
    Ok(())
}

pub fn has_admin(conn: &mut Conn, tenant: TenantId) -> Result<bool> {
    let admins = users::table.filter(users::tenant_id.eq(tenant).and(users::role.eq(Role::Admin)));
    Ok(admins.count().get_result::<i64>(conn)? > 0)
}

/// Returns the identity and password hash of the user `name` in `tenant`.
pub fn find_credentials(
    conn: &mut Conn,
    tenant: &str,
    name: &str,
) -> Result<Option<(Identity, String)>> {
    let user = users::table
        .inner_join(tenants::table)
        .filter(tenants::name.eq(tenant).and(users::name.eq(name)));
    Ok(user
        .select((IDENTITY_COLUMNS, users::password_hash))
        .get_result::<(Identity, String)>(conn)
        .optional()?)
}
