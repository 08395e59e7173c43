//! API tokens: individually revocable credentials for scripts.

use super::{Actor, hash_secret, users};
use crate::domain::api_token::{Token, TokenFields};
use crate::domain::auth::Role;
use crate::domain::error::{DomainError, ErrorKind, check_quota};
use crate::domain::ids::TokenId;
use crate::domain::pagination::{ListParams, Page};
use crate::domain::time::Timestamp;
use crate::domain::user::User;
use crate::service::list_query::load_page;
use crate::service::unique_names::validate_unique_name;
use crate::service::{App, Result, generate_random_token};
use crate::store::PoolKind;
use crate::store::auth::tokens;
use crate::store::entity::{Entity, Scope};
use serde::Deserialize;
use utoipa::ToSchema;

/// Distinguishes an API token from a password, and lets secret scanners detect it.
const TOKEN_PREFIX: &str = "harrier_";
const MAX_TOKENS_PER_USER: usize = 100;

#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewToken {
    /// A name that describes the token's purpose.
    pub name: String,
    /// Defaults to the role of the token's user, and must not exceed it.
    pub role: Option<Role>,
    pub expires_at: Option<Timestamp>,
    /// The user who owns the token. Defaults to the caller; only an admin may name another user.
    pub user: Option<String>,
}

pub fn is_token(text: &str) -> bool {
    text.strip_prefix(TOKEN_PREFIX)
        .is_some_and(|rest| rest.len() == 64 && rest.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

pub fn authenticate_token(app: &App, secret: &str) -> Result<Actor> {
    let user_and_token = app.db.with_connection(PoolKind::General, |conn| {
        tokens::find_token_by_hash(conn, &hash_secret(secret))
    })?;
    let (user, token) = user_and_token
        .filter(|(_, token)| token.expires_at.is_none_or(|expires_at| app.now() < expires_at))
        .ok_or_else(|| {
            DomainError::new(
                ErrorKind::Unauthenticated,
                "The API token is unknown, revoked or expired.",
            )
        })?;
    Ok(Actor {
        role: user.role.min(token.role),
        token_name: Some(token.name),
        ..Actor::new(app, user)
    })
}

/// Creates an API token and returns it with its secret. Only the secret's hash is stored.
pub fn create_token(app: &App, actor: &Actor, input: NewToken) -> Result<(Token, String)> {
    if actor.token_name.is_some() {
        // Otherwise a leaked token could create tokens that outlive its revocation.
        return Err(DomainError::new(
            ErrorKind::Forbidden,
            "An API token cannot create API tokens. Authenticate with a password.",
        )
        .into());
    }
    let owner = input.user.as_deref().unwrap_or(&actor.name);
    actor.role.require_role(if owner == actor.name { Role::Metrics } else { Role::Admin })?;
    if input.expires_at.is_some_and(|expires_at| expires_at <= app.now()) {
        return Err(DomainError::invalid_field(
            "expiresAt",
            "must be in the future, in epoch milliseconds",
        )
        .into());
    }
    let secret = format!("{TOKEN_PREFIX}{}{}", generate_random_token(), generate_random_token());
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        let id = users::get_user_id(tx.conn, actor, owner)?;
        let (user, fiql_variables) =
            (User::get_by_id(tx.conn, actor.tenant, id)?, actor.load_fiql_variables(tx.conn)?);
        let role = input.role.unwrap_or(user.role);
        if role > user.role {
            return Err(DomainError::invalid_field(
                "role",
                format!("must not exceed the role of user {owner}"),
            )
            .into());
        }
        let owner_scope = || Scope::from_tenant(actor.tenant).filter_by_owner(id);
        validate_unique_name::<Token>(tx.conn, owner_scope(), &input.name, None)?;
        check_quota(
            "API tokens per user",
            Token::list_matching_ids(tx.conn, owner_scope(), None, fiql_variables)?.len() + 1,
            MAX_TOKENS_PER_USER,
        )?;
        let fields = TokenFields {
            name: input.name.clone(),
            role,
            created_at: app.now(),
            expires_at: input.expires_at,
        };
        let id = tokens::insert_token(tx.conn, actor.tenant, id, &fields, &hash_secret(&secret))?;
        Ok((Token { id, user: user.name, fields }, secret.clone()))
    })
}

/// Lists the tokens of `actor` or, for an admin, all tokens of the tenant.
pub fn list_tokens(app: &App, actor: &Actor, params: &ListParams) -> Result<Page<Token>> {
    app.read_snapshot(|conn| {
        let mut scope = Scope::from_tenant(actor.tenant);
        if actor.role < Role::Admin {
            scope = scope.filter_by_owner(users::get_user_id(conn, actor, &actor.name)?);
        }
        load_page(conn, actor, scope, params)
    })
}

pub fn revoke_token(app: &App, actor: &Actor, id: TokenId) -> Result<()> {
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        let Token { user, fields, .. } = Token::get_by_id(tx.conn, actor.tenant, id)?;
        if user != actor.name && actor.role < Role::Admin {
            return Err(DomainError::not_found(Token::DISPLAY_NAME, id).into());
        }
        // A token without the admin role may revoke itself, but not its user's other tokens.
        if actor
            .token_name
            .as_ref()
            .is_some_and(|token_name| (token_name, &actor.name) != (&fields.name, &user))
        {
            actor.role.require_role(Role::Admin)?;
        }
        Ok(Token::delete_by_id(tx.conn, id)?)
    })
}
