//! A read-only hawkBit client that retries requests after rate limiting and short outages.

use crate::client::management::Page;
use crate::client::{MAX_PAGE_SIZE, ManagementClient, RequestError};
use anyhow::{Context, Result};
use backon::{ExponentialBuilder, Retryable};
use reqwest::{Response, StatusCode};
use serde::de::DeserializeOwned;
use std::time::Duration;

/// The delay doubles with each retry, so the total delay is about 30 seconds.
const RETRY_BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_max_times(7);
/// Query parameter that includes soft-deleted items. hawkBit releases before 1.1 ignore it; the
/// items that they omit are fetched by id when another item references them.
pub const INCLUDE_DELETED_QUERY: &str = "soft_deleted_mode=INCLUDE_SOFT_DELETED";

pub struct HawkbitClient(ManagementClient);

impl HawkbitClient {
    pub async fn connect(api: ManagementClient) -> Result<Self> {
        // Not retried, so that an incorrect URL fails immediately.
        api.get_json::<Page<serde_json::Value>>("targets?limit=1")
            .await
            .context("cannot read from hawkBit")?;
        Ok(Self(api))
    }

    pub async fn get_response(&self, path: &str) -> Result<Response> {
        send_with_retries(path, || self.0.get_response(path)).await
    }

    /// Fetches and deserializes `path`. An empty response body is parsed as `null`.
    pub async fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let fetch_body = || async { Ok(self.0.get_response(path).await?.bytes().await?) };
        let body = send_with_retries(path, fetch_body).await?;
        let json = if body.is_empty() { &b"null"[..] } else { &body };
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json))
            .with_context(|| format!("cannot parse the response of {path}"))
    }

    pub async fn get_page<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &str,
        offset: usize,
    ) -> Result<Page<T>> {
        self.get_json(&format!("{path}?limit={MAX_PAGE_SIZE}&offset={offset}&sort=id:ASC&{query}"))
            .await
    }

    pub async fn list_items<T: DeserializeOwned>(&self, path: &str, query: &str) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            let Page { content, total } = self.get_page(path, query, items.len()).await?;
            let is_empty = content.is_empty();
            items.extend(content);
            if is_empty || items.len() >= total {
                return Ok(items);
            }
        }
    }
}

async fn send_with_retries<T, Fut: Future<Output = Result<T, RequestError>>>(
    path: &str,
    request: impl FnMut() -> Fut,
) -> Result<T> {
    let result = request.retry(RETRY_BACKOFF).when(is_outage).await;
    result.with_context(|| format!("cannot read {path}"))
}

/// Whether `error` is transient. Excludes 500, which hawkBit returns for a single corrupt item,
/// such as an artifact whose file is missing.
fn is_outage(error: &RequestError) -> bool {
    error.is_transient() && error.status() != Some(StatusCode::INTERNAL_SERVER_ERROR)
}

pub fn get_http_status(error: &anyhow::Error) -> Option<StatusCode> {
    error.downcast_ref::<RequestError>()?.status()
}

/// Whether `error` would recur for every item: an outage, a 401 or a 403.
pub fn is_fatal(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(is_outage)
        || matches!(get_http_status(error), Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN))
}
