//! Merges pending webhook events into signed messages, and stores each message until the receiver
//! accepts it.

use crate::domain::ids::{ActionId, WebhookId};
use crate::domain::retry::backoff::{BackoffType, DelayPolicy, Jitter};
use crate::domain::time::Duration;
use crate::domain::webhook::{DeliveryState, Webhook};
use crate::domain::webhook_event::WebhookEvent;
use crate::service::{App, Error, Result, generate_random_token};
use crate::store::webhooks::{self, outbox};
use crate::store::{Conn, PoolKind, tenants};
use anyhow::anyhow;
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use sha2::Sha256;

pub const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a node's claim on a webhook lasts. If the node crashes, another can then send.
const CLAIM_DURATION: Duration = Duration::from_secs(15);
const SECRET_PREFIX: &str = "whsec_";
const DELIVERY_BACKOFF: DelayPolicy = DelayPolicy {
    backoff_type: BackoffType::Exponential,
    initial_delay_seconds: 2,
    max_delay_seconds: 900,
    multiplier: 2.0,
    jitter: Jitter::Equal,
};

/// A request in the format of the Standard Webhooks specification.
pub struct WebhookMessage {
    pub webhook: WebhookId,
    pub url: String,
    pub id: String,
    /// Unix time in seconds.
    pub timestamp: i64,
    pub signature: String,
    pub body: String,
}

pub(super) fn generate_secret() -> String {
    format!("{SECRET_PREFIX}{}", BASE64_STANDARD.encode(rand::random::<[u8; 32]>()))
}

fn compute_signature(secret: &str, payload: &str) -> Result<String> {
    let key = BASE64_STANDARD.decode(secret.trim_start_matches(SECRET_PREFIX)).ok();
    let mac = key.and_then(|key| Hmac::<Sha256>::new_from_slice(&key).ok());
    let mac =
        mac.ok_or_else(|| Error::new_internal(anyhow!("the webhook secret is not valid base64")))?;
    Ok(format!("v1,{}", BASE64_STANDARD.encode(mac.chain_update(payload).finalize().into_bytes())))
}

/// Claims the due webhooks for this node, and returns the messages to send.
pub fn claim_due_messages(app: &App) -> Result<Vec<WebhookMessage>> {
    let due_ids = app
        .db
        .with_connection(PoolKind::General, |conn| outbox::list_due_webhooks(conn, app.now()))?;
    let claimed = due_ids.into_iter().map(|id| {
        app.begin_unaudited().with_general_pool().run(|tx| claim_webhook_message(app, tx.conn, id))
    });
    claimed.filter_map(Result::transpose).collect()
}

fn claim_webhook_message(
    app: &App,
    conn: &mut Conn,
    webhook: WebhookId,
) -> Result<Option<WebhookMessage>> {
    let (locked_webhook, now) = (webhooks::lock_webhook(conn, webhook)?, app.now());
    let Some(Webhook { tenant, fields, mut delivery, .. }) =
        locked_webhook.filter(|candidate| candidate.delivery.not_before <= now)
    else {
        return Ok(None);
    };
    if delivery.message.is_none() {
        let events = WebhookEvent::merge_events(outbox::dequeue_events(conn, webhook, now)?);
        let text = events.iter().map(WebhookEvent::to_string).collect::<Vec<_>>().join("\n");
        let body = json!({"tenant": tenants::get_tenant_name(conn, tenant)?, "text": text, "events": events});
        delivery.message_id = Some(format!("msg_{}", generate_random_token()));
        delivery.message = (!events.is_empty()).then(|| body.to_string());
    }
    let Some((id, body)) = delivery.message_id.clone().zip(delivery.message.clone()) else {
        return Ok(None);
    };
    webhooks::set_delivery_state(
        conn,
        webhook,
        &DeliveryState { not_before: now + CLAIM_DURATION, ..delivery },
    )?;
    let timestamp = now.as_secs();
    let signature = compute_signature(&fields.secret, &format!("{id}.{timestamp}.{body}"))?;
    Ok(Some(WebhookMessage { webhook, url: fields.url, id, timestamp, signature, body }))
}

/// Records the delivery result of `message`. `error` is `None` on success and is shown to admins.
pub fn record_delivery_result(
    app: &App,
    message: &WebhookMessage,
    error: Option<String>,
) -> Result<()> {
    app.begin_unaudited().with_general_pool().run(|tx| {
        let stored =
            webhooks::lock_webhook(tx.conn, message.webhook)?.map(|webhook| webhook.delivery);
        let Some(stored) =
            stored.filter(|delivery| delivery.message_id.as_ref() == Some(&message.id))
        else {
            return Ok(());
        };
        let failures = stored.failures + 1;
        let retry_delay =
            DELIVERY_BACKOFF.compute_delay(ActionId(message.webhook.0), failures as u32);
        let new_state = match error {
            None => DeliveryState { delivered_at: Some(app.now()), ..DeliveryState::default() },
            last_error => DeliveryState {
                not_before: app.now() + retry_delay,
                failures,
                last_error,
                ..stored
            },
        };
        Ok(webhooks::set_delivery_state(tx.conn, message.webhook, &new_state)?)
    })
}
