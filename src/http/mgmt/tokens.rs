//! API tokens.

use super::extractors::{Body, RequireRole, RequireViewer, respond_no_content};
use super::pagination::{ListQuery, Paged};
use crate::domain::api_token::{Token, TokenFields};
use crate::domain::auth::Role;
use crate::domain::ids::TokenId;
use crate::domain::time::Timestamp;
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::auth::tokens::{self, NewToken};
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, delete, get, post};
use serde::Serialize;
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry.add_handler(list_tokens).add_handler(create_token).add_handler(revoke_token);
}

#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = ApiToken)]
struct TokenView {
    id: TokenId,
    name: String,
    user: String,
    role: Role,
    created_at: Timestamp,
    expires_at: Option<Timestamp>,
    /// The token's secret. It is returned only in the creation response.
    token: Option<String>,
}

impl TokenView {
    fn new(Token { id, user, fields }: Token, token: Option<String>) -> Self {
        let TokenFields { name, role, created_at, expires_at } = fields;
        Self { id, name, user, role, created_at, expires_at, token }
    }
}

/// List the current user's API tokens or, for an admin, the tokens of all users.
#[utoipa::path(tag = "Access", params(ListQuery), responses((status = 200, body = Paged<TokenView>)))]
#[get("/tokens")]
async fn list_tokens(
    RequireRole(request): RequireViewer,
    query: Query<ListQuery>,
) -> Result<HttpResponse> {
    let list_params = query.to_list_params()?;
    let page = request
        .call_service(move |app, actor| tokens::list_tokens(app, actor, &list_params))
        .await?;
    request.respond_ok(&Paged::from_page(page, |token| TokenView::new(token, None)))
}

/// Create an API token.
#[utoipa::path(tag = "Access", request_body = NewToken, responses((status = 201, body = TokenView)))]
#[post("/tokens")]
async fn create_token(
    RequireRole(request): RequireViewer,
    body: Body<NewToken>,
) -> Result<HttpResponse> {
    let (token, secret) =
        request.call_service(|app, actor| tokens::create_token(app, actor, body.0)).await?;
    request.respond_created(&TokenView::new(token, Some(secret)))
}

/// Revoke an API token. This takes effect immediately on all nodes.
#[utoipa::path(tag = "Access", responses((status = 204)))]
#[delete("/tokens/{tokenId}")]
async fn revoke_token(
    RequireRole(request): RequireViewer,
    id: Path<TokenId>,
) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| tokens::revoke_token(app, actor, *id))
        .await
        .map(respond_no_content)
}
