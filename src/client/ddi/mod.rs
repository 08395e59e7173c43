//! A client of the device API (DDI).

mod types;

use super::{HttpClient, Link, RequestError, send_request};
use anyhow::Context;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Method, Response};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::time::{Duration, Instant};
use types::DeploymentBase;

pub use types::{Artifact, Deployment, Feedback, HandlingType, PollLinks, PollResponse};

type Result<T> = std::result::Result<T, RequestError>;

/// The category under which a request is passed to a [`RequestObserver`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestKind {
    Poll,
    /// A GET of a deployment, a cancellation or a confirmation request.
    Fetch,
    Download,
    /// A POST of feedback or a PUT of attributes.
    Feedback,
}

/// Receives the result of every request of a [`DdiClient`].
pub trait RequestObserver: Sync {
    /// `latency` is measured to the last byte of the response.
    fn record_response(&self, kind: RequestKind, latency: Duration);

    fn record_request_error(&self, error: &RequestError);
}

/// The client of one device. It borrows the connection pool, so it is cheap to create per poll.
pub struct DdiClient<'a> {
    http_client: &'a HttpClient,
    poll_url: String,
    authorization: HeaderValue,
    observer: Option<&'a dyn RequestObserver>,
}

impl<'a> DdiClient<'a> {
    /// See [`build_poll_url`] and [`build_authorization_header`] for the arguments.
    pub fn new(http_client: &'a HttpClient, poll_url: String, authorization: HeaderValue) -> Self {
        Self { http_client, poll_url, authorization, observer: None }
    }

    pub fn with_observer(self, observer: &'a dyn RequestObserver) -> Self {
        Self { observer: Some(observer), ..self }
    }

    pub async fn send_poll(&self) -> Result<PollResponse> {
        self.send_timed_request(
            RequestKind::Poll,
            Method::GET,
            &self.poll_url,
            None,
            Response::json,
        )
        .await
    }

    pub async fn fetch_deployment(&self, link: &Link) -> Result<Deployment> {
        let base: DeploymentBase = self
            .send_timed_request(RequestKind::Fetch, Method::GET, &link.href, None, Response::json)
            .await?;
        Ok(base.deployment)
    }

    /// Fetches a cancellation or a confirmation request, and discards the response body.
    pub async fn fetch_action(&self, link: &Link) -> Result<()> {
        self.send_timed_request(RequestKind::Fetch, Method::GET, &link.href, None, Response::bytes)
            .await
            .map(drop)
    }

    /// Downloads `artifact` and returns whether its SHA-256 matches the hash in the deployment.
    pub async fn download_and_verify_artifact(&self, artifact: &Artifact) -> Result<bool> {
        let hash = self.download_artifact(artifact, compute_sha256).await?;
        Ok(artifact.has_sha256(&hash))
    }

    pub async fn download_artifact<T, Body: Future<Output = reqwest::Result<T>>>(
        &self,
        artifact: &Artifact,
        read_body: impl FnOnce(Response) -> Body,
    ) -> Result<T> {
        let mut urls = artifact.list_download_urls();
        // Without a same-origin link, the empty URL is rejected and counted as a cross-origin link.
        let url =
            urls.find(|url| self.http_client.build_request(Method::GET, url).is_ok()).unwrap_or("");
        self.send_timed_request(RequestKind::Download, Method::GET, url, None, read_body).await
    }

    pub async fn send_feedback(&self, link: &Link, feedback: &Feedback) -> Result<()> {
        self.send_json(Method::POST, &build_feedback_url(link), &feedback.0).await
    }

    /// Confirms the action of the `confirmationBase` link, with `message` as the feedback's details.
    pub async fn send_confirmation(&self, link: &Link, message: &str) -> Result<()> {
        let body = json!({"confirmation": "confirmed", "details": [message]});
        self.send_json(Method::POST, &build_feedback_url(link), &body).await
    }

    pub async fn send_attributes(&self, link: &Link, attributes: Value) -> Result<()> {
        self.send_json(Method::PUT, &link.href, &json!({"mode": "merge", "data": attributes})).await
    }

    async fn send_json(&self, method: Method, url: &str, body: &Value) -> Result<()> {
        self.send_timed_request(RequestKind::Feedback, method, url, Some(body), Response::bytes)
            .await
            .map(drop)
    }

    async fn send_timed_request<T, Body: Future<Output = reqwest::Result<T>>>(
        &self,
        kind: RequestKind,
        method: Method,
        url: &str,
        body: Option<&Value>,
        read_body: impl FnOnce(Response) -> Body,
    ) -> Result<T> {
        let started_at = Instant::now();
        let exchange = async {
            let request = self.http_client.build_request(method, url)?;
            let mut request = request.header(AUTHORIZATION, &self.authorization);
            if let Some(body) = body {
                request = request.json(body);
            }
            Ok(read_body(send_request(request).await?).await?)
        };
        let result = exchange.await;
        if let Some(observer) = self.observer {
            match &result {
                Ok(_) => observer.record_response(kind, started_at.elapsed()),
                Err(error) => observer.record_request_error(error),
            }
        }
        result
    }
}

async fn compute_sha256(mut response: Response) -> reqwest::Result<String> {
    let mut hasher = Sha256::new();
    while let Some(bytes) = response.chunk().await? {
        hasher.update(bytes);
    }
    Ok(hex::encode(hasher.finalize()))
}

fn build_feedback_url(link: &Link) -> String {
    format!("{}/feedback", link.href.split_once('?').map_or(&*link.href, |(path, _)| path))
}

/// Builds the URL that a device polls. `tenant` and `controller_id` are not percent-encoded.
pub fn build_poll_url(http_client: &HttpClient, tenant: &str, controller_id: &str) -> String {
    http_client.build_url(&format!("{tenant}/controller/v1/{controller_id}"))
}

/// Builds the `Authorization` header. `scheme` is `TargetToken` or `GatewayToken`.
pub fn build_authorization_header(scheme: &str, token: &str) -> anyhow::Result<HeaderValue> {
    let mut header = HeaderValue::try_from(format!("{scheme} {token}"))
        .context("the token contains characters that are invalid in an HTTP header")?;
    header.set_sensitive(true);
    Ok(header)
}
