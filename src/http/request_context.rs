//! The required role and the audit log data of a user's request.

use super::AppState;
use super::proxy_headers::resolve_client_address;
use crate::domain::auth::Role;
use crate::service::auth::audit_log::{AuditedRequest, RedactedBody};
use crate::service::{Actor, App, Result};
use actix_web::http::Method;
use actix_web::{HttpMessage, HttpRequest};
use serde_json::Value;

/// Returns the default minimum role: `Viewer` for GET and HEAD, `Operator` for other methods.
pub fn get_required_role(request: &HttpRequest) -> Role {
    if matches!(*request.method(), Method::GET | Method::HEAD) {
        Role::Viewer
    } else {
        Role::Operator
    }
}

/// Stores the audit log details of `body` in the extensions of `request`.
pub fn record_audit_details(request: &HttpRequest, body: &Value) {
    let key_name =
        ["keyName", "metadataKey"].iter().find_map(|name| request.match_info().get(name));
    if let Some(details) = RedactedBody::from_json(body, key_name.unwrap_or_default()) {
        request.extensions_mut().insert(details);
    }
}

/// Returns the audit log's operation name: the route name, with `command` replaced by the path
/// parameter of that name. A management API route's name must equal its OpenAPI operation id.
fn resolve_operation_name(request: &HttpRequest) -> String {
    let name = request.match_name().unwrap_or_default();
    let command = request.match_info().get("command");
    command.map_or(name.to_owned(), |command| name.replacen("command", command, 1))
}

/// Returns a copy of `actor` with the operation, path, details and client address of `request`.
pub fn attach_request_context(actor: &Actor, request: &HttpRequest) -> Actor {
    let request = AuditedRequest {
        operation: resolve_operation_name(request),
        path: format!(
            "{} {}",
            request.method(),
            request.uri().path_and_query().map_or("", |path| path.as_str())
        ),
        details: request.extensions().get::<RedactedBody>().cloned(),
        address: resolve_client_address(request),
    };
    actor.with_request(request)
}

/// Runs `operation` on the blocking thread pool as `actor`, with the audit context of `request`.
pub async fn call_service<T: Send + 'static>(
    actor: &Actor,
    request: &HttpRequest,
    operation: impl FnOnce(&App, &Actor) -> Result<T> + Send + 'static,
) -> Result<T> {
    let actor = attach_request_context(actor, request);
    AppState::from_request(request)
        .app
        .spawn_blocking_limited(move |app| operation(app, &actor))
        .await
}
