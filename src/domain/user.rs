//! User accounts.

use super::audit::AuditFields;
use super::auth::Role;
use super::ids::UserId;
use diesel::Queryable;

#[derive(Debug, Clone, Queryable)]
pub struct User {
    pub id: UserId,
    pub name: String,
    pub role: Role,
    pub audit: AuditFields,
}
