//! API tokens: individually revocable credentials of a user.

use super::auth::Role;
use super::ids::TokenId;
use super::time::Timestamp;
use diesel::Queryable;

#[derive(Debug, Clone)]
pub struct TokenFields {
    pub name: String,
    /// The highest role that the token grants. The owner's role also limits the effective role.
    pub role: Role,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Queryable)]
pub struct Token {
    pub id: TokenId,
    pub user: String,
    pub fields: TokenFields,
}
