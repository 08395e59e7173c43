//! Health checks, the `/metrics` endpoint, and request metrics and logging.

use super::AppState;
use super::mgmt::{RequireAnyRole, RequireRole, require_user};
use super::route_registry::RouteRegistry;
use crate::domain::auth::Role;
use crate::domain::error::{DomainError, ErrorKind};
use crate::service::{App, Error, Result, metrics};
use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::middleware::{Next, from_fn};
use actix_web::web::Data;
use actix_web::{HttpResponse, get};
use std::time::Instant;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry.add_handler(check_health).add_handler(check_readiness).add_handler(get_metrics);
}

/// Liveness check. Does not access the database.
#[utoipa::path(operation_id = "health", tag = "Monitoring", security(()), responses((status = 200, body = String)))]
#[get("/health", name = "health")]
async fn check_health() -> &'static str {
    "up\n"
}

/// Readiness check. Succeeds if the database is reachable and no background task has exited.
#[utoipa::path(operation_id = "ready", tag = "Monitoring", security(()), responses((status = 200, body = String)))]
#[get("/ready", name = "ready")]
async fn check_readiness(state: Data<AppState>) -> Result<&'static str> {
    state.app.spawn_blocking(App::check_readiness).await?;
    Ok("ready\n")
}

/// Metrics aggregated over all tenants, in the Prometheus text format.
#[utoipa::path(tag = "Monitoring", responses((status = 200, body = String)))]
#[get("/metrics", wrap = "from_fn(require_user)")]
async fn get_metrics(
    RequireRole(request): RequireAnyRole,
    state: Data<AppState>,
) -> Result<HttpResponse> {
    request.actor().require_global_role(Role::Metrics)?;
    render_metrics(state).await
}

pub async fn render_metrics(state: Data<AppState>) -> Result<HttpResponse> {
    Ok(HttpResponse::Ok()
        .content_type(prometheus::TEXT_FORMAT)
        .body(state.app.spawn_blocking(metrics::render_metrics).await?))
}

/// Middleware that counts and logs each request. The metric is labeled with the route pattern, so
/// that no id or token becomes a label value.
pub async fn observe_request(
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    let start_time = Instant::now();
    // No valid name contains NUL, and PostgreSQL rejects NUL in text parameters.
    let response = if request.uri().path().contains("%00") {
        request.error_response(Error::from(DomainError::new(
            ErrorKind::Invalid,
            "The URL must not contain a NUL character.",
        )))
    } else {
        next.call(request).await?
    };
    let (request, status, elapsed) = (response.request(), response.status(), start_time.elapsed());
    let route = request.match_pattern();
    let route = route.as_deref().unwrap_or("unmatched");
    let method = match request.method().as_str() {
        method_name @ ("GET" | "HEAD" | "POST" | "PUT" | "DELETE") => method_name,
        _ => "other",
    };
    AppState::from_request(request).app.metrics.record_request(
        method,
        route,
        status.as_str(),
        elapsed,
    );
    tracing::debug!(method, path = request.path(), status = status.as_u16(), took = ?elapsed, "request");
    Ok(response)
}
