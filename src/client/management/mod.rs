//! A client of the management API.

mod rollout;
mod types;

use super::{HttpClient, RequestError, send_request};
use reqwest::multipart::{Form, Part};
use reqwest::{Method, RequestBuilder, Response};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

pub use rollout::{
    CircuitBreakerStatus, HeldRetryCounts, RetryCounts, Rollout, RolloutGroup, RolloutProgress,
    StatusCounts, VerificationCounts,
};
pub use types::{
    Artifact, BulkRetryCounts, DistributionSet, Hashes, Page, ResourceRef, SetType, Target,
};

/// The maximum page size that hawkBit returns.
pub const MAX_PAGE_SIZE: usize = 500;

type Result<T> = std::result::Result<T, RequestError>;

/// A management API client. All `path` parameters are relative to `/rest/v1/`.
#[derive(Clone)]
pub struct ManagementClient {
    http_client: HttpClient,
    user: String,
    password: String,
}

impl ManagementClient {
    pub fn new(http_client: &HttpClient, user: &str, password: &str) -> Self {
        Self { http_client: http_client.clone(), user: user.into(), password: password.into() }
    }

    pub async fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        Ok(self.get_response(path).await?.json().await?)
    }

    /// Sends a GET request and returns the response without reading its body.
    pub async fn get_response(&self, path: &str) -> Result<Response> {
        send_request(self.build_request(Method::GET, path)?).await
    }

    /// Fetches all pages of a list. `query` is a URL query string such as `q=name==a*`, or empty.
    pub async fn list_items<T: DeserializeOwned>(&self, path: &str, query: &str) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            let path = format!("{path}?limit={MAX_PAGE_SIZE}&offset={}&{query}", items.len());
            let Page { content, .. } = self.get_json(&path).await?;
            let is_last_page = content.len() < MAX_PAGE_SIZE;
            items.extend(content);
            if is_last_page {
                return Ok(items);
            }
        }
    }

    /// Returns the `total` of the list's first page. `query` is as for [`Self::list_items`].
    pub async fn count_items(&self, path: &str, query: &str) -> Result<u64> {
        Ok(self.get_json::<Page<IgnoredAny>>(&format!("{path}?{query}")).await?.total as u64)
    }

    pub async fn post_json<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Result<T> {
        Ok(send_request(self.build_request(Method::POST, path)?.json(body)).await?.json().await?)
    }

    /// Sends a POST request with a JSON `body` and discards the response body.
    pub async fn post_and_discard_response(&self, path: &str, body: &Value) -> Result<()> {
        send_request(self.build_request(Method::POST, path)?.json(body)).await?.bytes().await?;
        Ok(())
    }

    pub async fn put_json(&self, path: &str, body: &Value) -> Result<()> {
        send_request(self.build_request(Method::PUT, path)?.json(body)).await.map(drop)
    }

    pub async fn get_rollout<Status: DeserializeOwned>(&self, id: i64) -> Result<Rollout<Status>> {
        self.get_json(&format!("rollouts/{id}")).await
    }

    pub async fn list_rollout_groups(&self, rollout_id: i64) -> Result<Vec<RolloutGroup>> {
        self.list_items(&format!("rollouts/{rollout_id}/deploygroups"), "representation=full").await
    }

    pub async fn start_rollout(&self, id: i64) -> Result<()> {
        send_request(self.build_request(Method::POST, &format!("rollouts/{id}/start"))?)
            .await
            .map(drop)
    }

    /// Uploads `file` to a software module. The server verifies it against `sha256`, if given.
    pub async fn upload_artifact(
        &self,
        module_id: i64,
        file: Part,
        sha256: Option<&str>,
    ) -> Result<()> {
        let checksum_form =
            sha256.map(|checksum| Form::new().text("sha256sum", checksum.to_owned()));
        let request =
            self.build_request(Method::POST, &format!("softwaremodules/{module_id}/artifacts"))?;
        send_request(request.multipart(checksum_form.unwrap_or_default().part("file", file)))
            .await
            .map(drop)
    }

    fn build_request(&self, method: Method, path: &str) -> Result<RequestBuilder> {
        let request = self
            .http_client
            .build_request(method, &self.http_client.build_url(&format!("rest/v1/{path}")))?;
        Ok(request.basic_auth(&self.user, Some(&self.password)))
    }
}

/// Encodes `fiql` as the URL query parameter `q`.
pub fn encode_fiql_query(fiql: &str) -> String {
    url::form_urlencoded::Serializer::new(String::new()).append_pair("q", fiql).finish()
}
