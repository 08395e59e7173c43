//! Webhooks and their delivery state.

use super::audit::AuditFields;
use super::ids::{TenantId, WebhookId};
use super::time::Timestamp;
use super::webhook_event::WebhookEventType;
use diesel::Queryable;

#[derive(Debug, Clone, Default)]
pub struct WebhookFields {
    pub name: String,
    pub url: String,
    pub secret: String,
    /// The subscribed event types, as a JSON array.
    pub(crate) topics: String,
    pub batch_seconds: i64,
}

impl WebhookFields {
    pub fn parse_event_types(&self) -> serde_json::Result<Vec<WebhookEventType>> {
        serde_json::from_str(&self.topics)
    }

    pub fn set_event_types(&mut self, event_types: &[WebhookEventType]) -> serde_json::Result<()> {
        self.topics = serde_json::to_string(event_types)?;
        Ok(())
    }
}

#[derive(Debug, Clone, Default)]
pub struct DeliveryState {
    pub message_id: Option<String>,
    pub message: Option<String>,
    pub not_before: Timestamp,
    /// The number of consecutive failed deliveries.
    pub failures: i64,
    pub last_error: Option<String>,
    pub delivered_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Queryable)]
pub struct Webhook {
    pub id: WebhookId,
    pub tenant: TenantId,
    pub fields: WebhookFields,
    pub delivery: DeliveryState,
    pub audit: AuditFields,
}
