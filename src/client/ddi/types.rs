//! The request and response bodies of the device API.

use crate::client::Link;
use serde::Deserialize;
use serde_json::{Value, json};
use std::time::Duration;

#[derive(Deserialize)]
pub struct PollResponse {
    config: Config,
    #[serde(rename = "_links", default)]
    pub links: PollLinks,
}

#[derive(Deserialize)]
struct Config {
    polling: PollingConfig,
}

#[derive(Deserialize)]
struct PollingConfig {
    sleep: String,
}

impl PollResponse {
    /// Parses the sleep interval. Returns `None` if it is zero or not in `HH:MM:SS` format.
    pub fn parse_sleep_interval(&self) -> Option<Duration> {
        let mut parts = self.config.polling.sleep.splitn(3, ':').map(str::parse::<u16>);
        let seconds = parts.try_fold(0, |total, part| Some(60 * total + u64::from(part.ok()?)))?;
        (seconds > 0).then(|| Duration::from_secs(seconds))
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PollLinks {
    pub deployment_base: Option<Link>,
    pub cancel_action: Option<Link>,
    pub confirmation_base: Option<Link>,
    pub config_data: Option<Link>,
}

#[derive(Deserialize)]
pub(super) struct DeploymentBase {
    pub deployment: Deployment,
}

#[derive(Deserialize)]
pub struct Deployment {
    pub download: HandlingType,
    pub update: HandlingType,
    chunks: Vec<Chunk>,
}

impl Deployment {
    pub fn list_artifacts(&self) -> Vec<&Artifact> {
        self.chunks.iter().flat_map(|chunk| &chunk.artifacts).collect()
    }

    /// Returns the version of the first software module. The device API omits the set's version.
    pub fn version(&self) -> Option<&str> {
        self.chunks.first()?.version.as_deref()
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HandlingType {
    Skip,
    Attempt,
    Forced,
}

#[derive(Deserialize)]
struct Chunk {
    version: Option<String>,
    #[serde(default)]
    artifacts: Vec<Artifact>,
}

#[derive(Deserialize)]
pub struct Artifact {
    hashes: Hashes,
    #[serde(rename = "_links")]
    links: ArtifactLinks,
}

impl Artifact {
    /// Returns the download URLs, HTTPS first.
    pub(super) fn list_download_urls(&self) -> impl Iterator<Item = &str> {
        let ArtifactLinks { download, download_http } = &self.links;
        [download, download_http].into_iter().flatten().map(|link| link.href.as_str())
    }

    pub(super) fn has_sha256(&self, sha256: &str) -> bool {
        self.hashes.sha256.eq_ignore_ascii_case(sha256)
    }
}

#[derive(Deserialize)]
struct Hashes {
    sha256: String,
}

#[derive(Deserialize)]
struct ArtifactLinks {
    download: Option<Link>,
    #[serde(rename = "download-http")]
    download_http: Option<Link>,
}

/// The request body of feedback on a deployment or a cancellation.
#[derive(Debug, Clone)]
pub struct Feedback(pub(super) Value);

impl Feedback {
    pub fn new_proceeding<'a>(details: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new("proceeding", "none", details)
    }

    pub fn new_downloaded<'a>(details: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new("downloaded", "success", details)
    }

    pub fn new_success<'a>(details: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new("closed", "success", details)
    }

    pub fn new_failure<'a>(details: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new("closed", "failure", details)
    }

    pub fn with_code(mut self, code: u16) -> Self {
        self.0["status"]["code"] = code.into();
        self
    }

    fn new<'a>(
        execution: &str,
        finished: &str,
        details: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let result = json!({"finished": finished});
        let details = Value::from_iter(details);
        Self(json!({"status": {"execution": execution, "result": result, "details": details}}))
    }
}
