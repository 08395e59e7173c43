//! Webhooks.

use super::extractors::{Body, RequireAdmin, RequireRole, respond_no_content};
use super::pagination::{ListQuery, Paged};
use crate::domain::audit::AuditFields;
use crate::domain::ids::WebhookId;
use crate::domain::time::Timestamp;
use crate::domain::webhook::Webhook;
use crate::domain::webhook_event::WebhookEventType;
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::listing::{self, ListScope};
use crate::service::webhooks::{self, WebhookInput};
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, delete, get, post, put};
use serde::Serialize;
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(list_webhooks)
        .add_handler(create_webhook)
        .add_handler(get_webhook)
        .add_handler(update_webhook)
        .add_handler(delete_webhook)
        .add_handler(test_webhook);
}

#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Webhook)]
struct WebhookView {
    id: WebhookId,
    name: String,
    url: String,
    events: Vec<WebhookEventType>,
    batch_seconds: i64,
    /// The key that signs the messages. It is returned only in the creation response.
    secret: Option<String>,
    last_delivered_at: Option<Timestamp>,
    /// The number of failed delivery attempts since `lastDeliveredAt`.
    failures: i64,
    last_error: Option<String>,
    #[serde(flatten)]
    audit: AuditFields,
}

impl From<Webhook> for WebhookView {
    fn from(Webhook { id, fields, delivery, audit, .. }: Webhook) -> Self {
        Self {
            id,
            events: fields.parse_event_types().unwrap_or_default(),
            name: fields.name,
            url: fields.url,
            batch_seconds: fields.batch_seconds,
            secret: None,
            last_delivered_at: delivery.delivered_at,
            failures: delivery.failures,
            last_error: delivery.last_error,
            audit,
        }
    }
}

/// List webhooks.
#[utoipa::path(tag = "Webhooks", params(ListQuery), responses((status = 200, body = Paged<WebhookView>)))]
#[get("/webhooks")]
async fn list_webhooks(
    RequireRole(request): RequireAdmin,
    query: Query<ListQuery>,
) -> Result<HttpResponse> {
    let list_params = query.to_list_params()?;
    let page = request
        .call_service(move |app, actor| {
            listing::list_page::<Webhook>(app, actor, ListScope::All, &list_params)
        })
        .await?;
    request.respond_ok(&Paged::from_page(page, WebhookView::from))
}

/// Create a webhook. `name` and `url` are required.
#[utoipa::path(tag = "Webhooks", request_body = WebhookInput, responses((status = 201, body = WebhookView)))]
#[post("/webhooks")]
async fn create_webhook(
    RequireRole(request): RequireAdmin,
    body: Body<WebhookInput>,
) -> Result<HttpResponse> {
    let webhook =
        request.call_service(|app, actor| webhooks::create_webhook(app, actor, body.0)).await?;
    request.respond_created(&WebhookView {
        secret: Some(webhook.fields.secret.clone()),
        ..webhook.into()
    })
}

/// Read a webhook and its delivery status.
#[utoipa::path(tag = "Webhooks", responses((status = 200, body = WebhookView)))]
#[get("/webhooks/{webhookId}")]
async fn get_webhook(
    RequireRole(request): RequireAdmin,
    id: Path<WebhookId>,
) -> Result<HttpResponse> {
    request.respond_ok(&WebhookView::from(
        request.call_service(move |app, actor| app.get_entity::<Webhook>(actor, *id)).await?,
    ))
}

/// Update a webhook. A failed delivery is retried immediately.
#[utoipa::path(tag = "Webhooks", request_body = WebhookInput, responses((status = 200, body = WebhookView)))]
#[put("/webhooks/{webhookId}")]
async fn update_webhook(
    RequireRole(request): RequireAdmin,
    id: Path<WebhookId>,
    body: Body<WebhookInput>,
) -> Result<HttpResponse> {
    request.respond_ok(&WebhookView::from(
        request
            .call_service(move |app, actor| webhooks::update_webhook(app, actor, *id, body.0))
            .await?,
    ))
}

/// Delete a webhook and its undelivered events.
#[utoipa::path(tag = "Webhooks", responses((status = 204)))]
#[delete("/webhooks/{webhookId}")]
async fn delete_webhook(
    RequireRole(request): RequireAdmin,
    id: Path<WebhookId>,
) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| webhooks::delete_webhook(app, actor, *id))
        .await
        .map(respond_no_content)
}

/// Enqueue a test event, which is sent within about two seconds.
#[utoipa::path(tag = "Webhooks", responses((status = 204)))]
#[post("/webhooks/{webhookId}/test")]
async fn test_webhook(
    RequireRole(request): RequireAdmin,
    id: Path<WebhookId>,
) -> Result<HttpResponse> {
    request
        .call_service(move |app, actor| webhooks::send_test_event(app, actor, *id))
        .await
        .map(respond_no_content)
}
