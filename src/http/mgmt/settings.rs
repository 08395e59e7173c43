//! Tenant configuration.

use super::extractors::{ApiRequest, Body, RequireAdmin, RequireRole, respond_no_content};
use crate::domain::audit::AuditFields;
use crate::domain::settings::Setting;
use crate::domain::string_enum::StringEnum;
use crate::http::links::{Links, Url};
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::settings::{self, SettingEntry};
use actix_web::web::Path;
use actix_web::{HttpResponse, delete, get, put};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use utoipa::ToSchema;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(list_configs)
        .add_handler(set_configs)
        .add_handler(get_config)
        .add_handler(set_config)
        .add_handler(reset_config);
}

#[derive(Serialize, ToSchema)]
#[schema(as = ConfigValue)]
struct ConfigView {
    #[serde(skip_serializing_if = "Value::is_null")]
    value: Value,
    /// True if the key has its default value.
    global: bool,
    #[serde(flatten)]
    audit: Option<AuditFields>,
    #[serde(rename = "_links")]
    links: Links,
}

impl ConfigView {
    fn new(SettingEntry { key, value, audit }: SettingEntry, api_url: &Url) -> Self {
        let links = Links::default()
            .with_link("self", api_url.build_link(format_args!("system/configs/{}", key.as_str())));
        Self { value, global: audit.is_none(), audit, links }
    }
}

#[derive(Deserialize, ToSchema)]
struct ConfigInput {
    value: Value,
}

/// List all configuration values.
#[utoipa::path(tag = "Configuration", responses((status = 200, body = BTreeMap<String, ConfigView>)))]
#[get("/system/configs")]
async fn list_configs(request: ApiRequest) -> Result<HttpResponse> {
    let entries = request.call_service(settings::list_settings).await?.into_iter();
    request.respond_ok(
        &entries
            .map(|entry| (entry.key.as_str(), ConfigView::new(entry, &request.api_url)))
            .collect::<BTreeMap<_, _>>(),
    )
}

/// Set several configuration values atomically.
#[utoipa::path(tag = "Configuration", request_body = BTreeMap<String, Value>, responses((status = 204)))]
#[put("/system/configs")]
async fn set_configs(
    RequireRole(request): RequireAdmin,
    body: Body<BTreeMap<String, Value>>,
) -> Result<HttpResponse> {
    let values = body
        .0
        .into_iter()
        .map(|(key, value)| Ok((Setting::from_key(&key)?, value)))
        .collect::<Result<_>>()?;
    request
        .call_service(|app, actor| settings::update_settings(app, actor, values))
        .await
        .map(respond_no_content)
}

/// Read a configuration value.
#[utoipa::path(tag = "Configuration", responses((status = 200, body = ConfigView)))]
#[get("/system/configs/{keyName}")]
async fn get_config(request: ApiRequest, key: Path<String>) -> Result<HttpResponse> {
    let key = Setting::from_key(&key)?;
    request.respond_ok(&ConfigView::new(
        request.call_service(move |app, actor| settings::get_setting(app, actor, key)).await?,
        &request.api_url,
    ))
}

/// Set a configuration value.
#[utoipa::path(tag = "Configuration", request_body = ConfigInput, responses((status = 204)))]
#[put("/system/configs/{keyName}")]
async fn set_config(
    RequireRole(request): RequireAdmin,
    key: Path<String>,
    body: Body<ConfigInput>,
) -> Result<HttpResponse> {
    let values = vec![(Setting::from_key(&key)?, body.0.value)];
    request
        .call_service(|app, actor| settings::update_settings(app, actor, values))
        .await
        .map(respond_no_content)
}

/// Reset a configuration value to its default.
#[utoipa::path(tag = "Configuration", responses((status = 204)))]
#[delete("/system/configs/{keyName}")]
async fn reset_config(
    RequireRole(request): RequireAdmin,
    key: Path<String>,
) -> Result<HttpResponse> {
    let key = Setting::from_key(&key)?;
    request
        .call_service(move |app, actor| settings::reset_setting(app, actor, key))
        .await
        .map(respond_no_content)
}
