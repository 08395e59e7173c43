//! Sends webhook messages over HTTP.

use crate::service::webhooks::delivery::{self, DELIVERY_TIMEOUT, WebhookMessage};
use crate::service::{App, Error, Result};
use crate::transport::{DEFAULT_READ_TIMEOUT, build_client};
use anyhow::ensure;
use futures_util::future::join_all;
use reqwest::header::CONTENT_TYPE;
use url::Url;

/// Sends all due messages concurrently, so a slow receiver delays the others by at most one
/// request timeout.
pub fn deliver_due_messages(app: &App) -> Result<bool> {
    let messages = delivery::claim_due_messages(app)?;
    if messages.is_empty() {
        return Ok(false);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(Error::new_internal)?;
    let results = runtime.block_on(join_all(messages.iter().map(async |message| {
        let error = send_message(message).await.err().map(|error| format!("{error:#}"));
        if let Some(cause) = &error {
            tracing::warn!(webhook = message.webhook.0, cause, "a webhook was not delivered");
        }
        delivery::record_delivery_result(app, message, error)
    })));
    results.into_iter().collect::<Result<()>>().map(|()| false)
}

/// Posts `message` to its URL. Errors omit the URL, which may be a credential, and include no
/// part of the response except its status code.
async fn send_message(message: &WebhookMessage) -> anyhow::Result<()> {
    let url = Url::parse(&message.url)?;
    let request = build_client(&url, DEFAULT_READ_TIMEOUT)?
        .post(url)
        .timeout(DELIVERY_TIMEOUT.to_std())
        .header(CONTENT_TYPE, "application/json")
        .header("webhook-id", &message.id)
        .header("webhook-timestamp", message.timestamp)
        .header("webhook-signature", &message.signature);
    let response = request.body(message.body.clone()).send().await;
    let status = response.map_err(reqwest::Error::without_url)?.status();
    ensure!(status.is_success(), "the receiver returned HTTP status {status}");
    Ok(())
}
