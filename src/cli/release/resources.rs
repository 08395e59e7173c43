//! Finds resources by their identifying fields, and creates those that do not exist.

use crate::client::{ManagementClient, encode_fiql_query};
use crate::domain::fiql;
use anyhow::{Context, Result};
use reqwest::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Returns the item of `collection` that matches `body` in all `keys`.
pub async fn find_resource<T: DeserializeOwned>(
    api: &ManagementClient,
    collection: &str,
    keys: &[&str],
    body: &Value,
) -> Result<Option<T>> {
    let conditions = keys.iter().map(|key| {
        format!("{key}=={}", fiql::quote_literal(body[key].as_str().unwrap_or_default()))
    });
    let query = encode_fiql_query(&conditions.collect::<Vec<_>>().join(";"));
    let items: Vec<Value> = api.list_items(collection, &query).await?;
    // FIQL matching is case-insensitive but names are case-sensitive, so compare the results again.
    let item = items.into_iter().find(|item| keys.iter().all(|key| item[key] == body[key]));
    Ok(item.map(serde_json::from_value).transpose()?)
}

/// Like [`find_resource`], but creates the item from `body` if none exists. The flag is `true` if
/// this call created the item.
pub async fn find_or_create_resource<T: DeserializeOwned>(
    api: &ManagementClient,
    collection: &str,
    keys: &[&str],
    body: &Value,
) -> Result<(T, bool)> {
    if let Some(item) = find_resource(api, collection, keys, body).await? {
        return Ok((item, false));
    }
    let create_result = api.post_json::<Value>(collection, body).await;
    let is_created = create_result.is_ok();
    // A concurrent run may have created the item first.
    let item = find_resource(api, collection, keys, body).await?;
    if let Err(error) = create_result
        && (item.is_none() || error.status() != Some(StatusCode::CONFLICT))
    {
        return Err(error.into());
    }
    Ok((item.context("the resource was deleted immediately after creation")?, is_created))
}
