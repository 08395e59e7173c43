//! Audit log endpoints.

use super::extractors::{RequireAdmin, RequireRole};
use super::pagination::{ListQuery, Paged};
use crate::domain::audit_log::{AffectedAction, AuditEntry};
use crate::domain::ids::{ActionId, DistributionSetId, EntryId};
use crate::domain::time::Timestamp;
use crate::http::links::{Links, Url};
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::auth::audit_log;
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, get};
use serde::Serialize;
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry.add_handler(list_audit_entries).add_handler(get_audit_entry);
}

#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = AuditEntry)]
struct AuditEntryView {
    id: EntryId,
    timestamp: Timestamp,
    user: String,
    /// The name of the API token that was used.
    token: Option<String>,
    address: Option<String>,
    operation: String,
    path: String,
    /// The request body, truncated and with secrets redacted.
    details: Option<String>,
    /// The number of actions that the request created, updated or deleted.
    action_count: i64,
    /// The affected actions. Omitted in list responses.
    actions: Option<Vec<ActionReference>>,
    #[serde(rename = "_links")]
    links: Links,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ActionReference {
    id: ActionId,
    controller_id: String,
    distribution_set_id: DistributionSetId,
}

impl AuditEntryView {
    fn new(
        AuditEntry { id, fields }: AuditEntry,
        actions: Option<Vec<AffectedAction>>,
        api_url: &Url,
    ) -> Self {
        let to_reference = |AffectedAction { action, controller_id, set }| ActionReference {
            id: action,
            controller_id,
            distribution_set_id: set,
        };
        Self {
            id,
            timestamp: fields.recorded_at,
            user: fields.user_name,
            token: fields.token_name,
            address: fields.address,
            operation: fields.operation,
            path: fields.path,
            details: fields.details,
            action_count: fields.action_count,
            actions: actions.map(|actions| actions.into_iter().map(to_reference).collect()),
            links: Links::default()
                .with_link("self", api_url.build_link(format_args!("audit/{id}"))),
        }
    }
}

/// Search the audit log, newest first.
#[utoipa::path(tag = "Access", params(ListQuery), responses((status = 200, body = Paged<AuditEntryView>)))]
#[get("/audit")]
async fn list_audit_entries(
    RequireRole(request): RequireAdmin,
    query: Query<ListQuery>,
) -> Result<HttpResponse> {
    let list_params = query.to_list_params()?;
    let page = request
        .call_service(move |app, actor| audit_log::list_audit_entries(app, actor, &list_params))
        .await?;
    request.respond_ok(&Paged::from_page(page, |entry| {
        AuditEntryView::new(entry, None, &request.api_url)
    }))
}

/// Read an audit log entry, including the affected actions.
#[utoipa::path(tag = "Access", responses((status = 200, body = AuditEntryView)))]
#[get("/audit/{entryId}")]
async fn get_audit_entry(
    RequireRole(request): RequireAdmin,
    id: Path<EntryId>,
) -> Result<HttpResponse> {
    let (entry, actions) =
        request.call_service(move |app, actor| audit_log::get_audit_entry(app, actor, *id)).await?;
    request.respond_ok(&AuditEntryView::new(entry, Some(actions), &request.api_url))
}
