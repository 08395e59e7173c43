//! Tenant endpoints, restricted to admins of the default tenant.

use super::extractors::{Body, RequireAdmin, RequireRole};
use super::pagination::Paged;
use crate::domain::pagination::Page;
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::auth::tenants::{self, CreatedTenant, NewTenant};
use actix_web::{HttpResponse, get, post};
use serde::Serialize;
use utoipa::ToSchema;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry.add_handler(list_tenants).add_handler(create_tenant);
}

#[derive(Serialize, ToSchema)]
struct Tenant {
    name: String,
}

/// List all tenants.
#[utoipa::path(tag = "Access", responses((status = 200, body = Paged<Tenant>)))]
#[get("/tenants")]
async fn list_tenants(RequireRole(request): RequireAdmin) -> Result<HttpResponse> {
    let items = request.call_service(tenants::list_tenant_names).await?;
    request.respond_ok(&Paged::from_page(Page { total: items.len() as i64, items }, |name| {
        Tenant { name }
    }))
}

/// Create a tenant and its first admin user.
#[utoipa::path(tag = "Access", request_body = NewTenant, responses((status = 201, body = CreatedTenant)))]
#[post("/tenants")]
async fn create_tenant(
    RequireRole(request): RequireAdmin,
    body: Body<NewTenant>,
) -> Result<HttpResponse> {
    request.respond_created(
        &request.call_service(|app, actor| tenants::create_tenant(app, actor, body.0)).await?,
    )
}
