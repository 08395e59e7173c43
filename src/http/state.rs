//! The state that all workers of the HTTP server share.

use super::capacity::Capacity;
use super::cdn::DownloadTemplate;
use crate::service::App;
use actix_web::HttpRequest;
use actix_web::web::Data;
use std::sync::Arc;
use std::time::Duration;

pub struct AppState {
    pub app: Arc<App>,
    /// The base URL for links, without a trailing slash. If `None`, the request's host is used.
    pub public_url: Option<String>,
    pub download_url: Option<DownloadTemplate>,
    pub max_artifact_size: u64,
    pub client_timeout: Duration,
    pub capacity: Capacity,
    pub trusted_proxies: Vec<ipnet::IpNet>,
}

impl AppState {
    pub(super) fn from_request(request: &HttpRequest) -> &Self {
        request.app_data::<Data<Self>>().expect("AppState is registered as app data")
    }
}
