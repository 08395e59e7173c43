//! Creates a scenario's targets over the management API.

use super::scenario::Scenario;
use crate::client::management::Target;
use crate::client::{MAX_PAGE_SIZE, ManagementClient};
use anyhow::{Context, Result};
use serde_json::json;
use std::collections::HashMap;

/// Creates the missing targets of `scenario`. Returns all security tokens in device order.
pub async fn provision_targets(api: &ManagementClient, scenario: &Scenario) -> Result<Vec<String>> {
    let query = format!("q=controllerId=={}*", scenario.prefix);
    let mut tokens = index_tokens_by_controller_id(
        api.list_items("targets", &query).await.context("cannot list the targets")?,
    )?;
    let ids = (1..=scenario.device_count).map(|number| scenario.format_controller_id(number));
    let missing: Vec<String> = ids.clone().filter(|id| !tokens.contains_key(id)).collect();
    for batch in missing.chunks(MAX_PAGE_SIZE) {
        tokens.extend(create_targets(api, batch).await?);
    }
    ids.map(|id| tokens.remove(&id).with_context(|| format!("{id} was not created"))).collect()
}

/// Creates the targets `ids` in one request. Returns their security tokens by controller id.
pub async fn create_targets(
    api: &ManagementClient,
    ids: &[String],
) -> Result<HashMap<String, String>> {
    let targets = ids.iter().map(|id| json!({"controllerId": id, "name": id})).collect();
    index_tokens_by_controller_id(
        api.post_json("targets", &targets).await.context("cannot create the targets")?,
    )
}

fn index_tokens_by_controller_id(targets: Vec<Target>) -> Result<HashMap<String, String>> {
    let to_entry = |Target { controller_id: id, security_token }| {
        let token = security_token
            .with_context(|| format!("the user lacks permission to read the token of {id}"))?;
        Ok((id, token))
    };
    targets.into_iter().map(to_entry).collect()
}
