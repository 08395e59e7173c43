//! The stylesheet, scripts and icon, compiled into the binary.

use crate::domain::error::DomainError;
use crate::service::Result;
use actix_web::http::header;
use actix_web::web::{Path, ServiceConfig};
use actix_web::{HttpResponse, get};
use sha2::{Digest, Sha256};
use std::sync::LazyLock;

macro_rules! include_assets {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/console/assets/", $name)))),*]
    };
}

const ASSETS: &[(&str, &str)] = include_assets![
    "base.css",
    "charts.css",
    "forms.css",
    "pages.css",
    "icon.svg",
    "main.js",
    "controls.js",
    "dom.js",
    "auto_refresh.js",
    "previews.js",
    "local_time.js",
    "upload.js",
];

/// A hash of the assets' content. It is part of their URLs, so browsers may cache indefinitely.
pub static VERSION: LazyLock<String> = LazyLock::new(|| {
    let digest =
        ASSETS.iter().fold(Sha256::new(), |digest, (_, content)| digest.chain_update(content));
    hex::encode(&digest.finalize()[..6])
});

pub fn register_routes(config: &mut ServiceConfig) {
    config.service(get_asset);
}

/// Serves the asset `name` for any `version`, because during an upgrade the page may come from
/// a node with a different version. Only the current version is cacheable.
#[get("/assets/{version}/{name}")]
async fn get_asset(path: Path<(String, String)>) -> Result<HttpResponse> {
    let (version, name) = path.into_inner();
    let (_, content) = ASSETS
        .iter()
        .find(|(asset_name, _)| *asset_name == name)
        .ok_or_else(|| DomainError::not_found("Asset", &name))?;
    let media_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        _ => "image/svg+xml",
    };
    let cache_control =
        if version == *VERSION { "public, max-age=31536000, immutable" } else { "no-store" };
    Ok(HttpResponse::Ok()
        .content_type(media_type)
        .insert_header((header::CACHE_CONTROL, cache_control))
        .body(*content))
}
