//! An HTTP client that is restricted to a single origin.

use crate::transport::{DEFAULT_READ_TIMEOUT, build_client};
use anyhow::{Context, ensure};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use std::time::Duration;
use url::Url;

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("the server returned {status}{}", message.as_ref().map_or_else(String::new, |text| format!(": {text}")))]
    Status { status: StatusCode, message: Option<String> },
    #[error("the server sent a link to another origin")]
    CrossOriginLink,
    #[error(transparent)]
    Http(#[from] reqwest::Error),
}

impl RequestError {
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Status { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Whether a retry of the same request may succeed.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Status { status, .. } => matches!(status.as_u16(), 408 | 429 | 500..),
            Self::CrossOriginLink => false,
            Self::Http(_) => true,
        }
    }

    /// The key under which the simulator and benchmark reports count this error.
    pub fn kind(&self) -> &str {
        match self {
            Self::Status { status, .. } => status.as_str(),
            Self::CrossOriginLink => "foreign_link",
            Self::Http(error) if error.is_timeout() => "timeout",
            Self::Http(error) if error.is_decode() => "unreadable",
            Self::Http(_) => "connection",
        }
    }
}

#[derive(Debug, Clone)]
pub struct HttpClient {
    client: Client,
    base_url: Url,
}

impl HttpClient {
    /// Creates a client for the base URL `url`. Errors omit `url`, which may contain a password.
    pub fn new(url: &str) -> anyhow::Result<Self> {
        Self::with_read_timeout(url, DEFAULT_READ_TIMEOUT)
    }

    /// Like [`Self::new`]. `timeout` also covers sending a request and waiting for the response.
    pub fn with_read_timeout(url: &str, timeout: Duration) -> anyhow::Result<Self> {
        let base_url = Url::parse(url).ok().filter(|url| {
            matches!(url.scheme(), "http" | "https")
                && url.query().is_none()
                && url.fragment().is_none()
        });
        let base_url = base_url
            .context("the URL must be an HTTP or HTTPS base URL such as http://127.0.0.1:8080")?;
        ensure!(
            base_url.username().is_empty() && base_url.password().is_none(),
            "the URL must not contain a username or password"
        );
        Ok(Self { client: build_client(&base_url, timeout)?, base_url })
    }

    /// Appends `path`, which has no leading slash, to the base URL.
    pub fn build_url(&self, path: &str) -> String {
        format!("{}/{path}", self.base_url.as_str().trim_end_matches('/'))
    }

    /// Builds a request for `url`. Rejects another origin, because requests contain credentials.
    pub fn build_request(&self, method: Method, url: &str) -> Result<RequestBuilder, RequestError> {
        let url = Url::parse(url).ok().filter(|url| url.origin() == self.base_url.origin());
        Ok(self.client.request(method, url.ok_or(RequestError::CrossOriginLink)?))
    }
}

/// Sends `request`. Returns [`RequestError::Status`] if the status is not 2xx.
pub async fn send_request(request: RequestBuilder) -> Result<Response, RequestError> {
    #[derive(Deserialize)]
    struct ErrorBody {
        message: String,
    }

    let response = request.send().await?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let message = response.json().await.ok().map(|body: ErrorBody| body.message);
    Err(RequestError::Status { status, message })
}
