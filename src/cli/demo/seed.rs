//! Sets up the demo's fleet, releases and rollouts through the management API.

use crate::client::ManagementClient;
use crate::client::management::ResourceRef;
use crate::domain::auth::DEFAULT_TENANT;
use crate::simulator::{BadRelease, ClientProfile, OfflineDevices, Scenario};
use anyhow::Result;
use reqwest::multipart::Part;
use serde_json::{Value, json};
use std::time::Duration;

const CONTROLLER_ID_PREFIX: &str = "demo-";
pub const GOOD_VERSION: &str = "2.0";
pub const BAD_VERSION: &str = "2.1";
pub const FAILING_ATTRIBUTE: &str = "hw=B";
pub const FALLBACK_PERCENT: f64 = 50.0;

pub fn build_scenario() -> Result<Scenario> {
    Ok(Scenario {
        tenant: DEFAULT_TENANT.into(),
        prefix: CONTROLLER_ID_PREFIX.into(),
        device_count: 300,
        seed: 1,
        client_profiles: vec![ClientProfile::Swupdate, ClientProfile::Rauc, ClientProfile::Generic],
        transient_percent: 20.0,
        permanent_percent: 2.0,
        bad_release: BadRelease {
            version: Some(BAD_VERSION.into()),
            brick_percent: 0.0,
            fallback_percent: FALLBACK_PERCENT,
            failing_attribute: Some(FAILING_ATTRIBUTE.parse()?),
        },
        offline_devices: OfflineDevices::default(),
        poll_interval: Duration::from_secs(1),
        use_server_sleep_interval: false,
        max_connections: 16,
        duration: Duration::from_secs(300),
        idle_timeout: None,
    })
}

/// Creates and starts the rollout of [`GOOD_VERSION`], and returns its id.
pub async fn start_good_rollout(api: &ManagementClient) -> Result<i64> {
    let build_group = |name, percent| json!({"name": name, "targetPercentage": percent});
    let build_threshold = |percent| json!({"condition": "THRESHOLD", "expression": percent});
    let rollout = json!({
        "name": "demo",
        "groups": [build_group("canary", 10), build_group("early", 30), build_group("everyone", 60)],
        "successCondition": build_threshold("90"),
        "errorCondition": build_threshold("25"),
    });
    start_rollout(api, GOOD_VERSION, rollout).await
}

/// Creates and starts the rollout of [`BAD_VERSION`], and returns its id.
pub async fn start_bad_rollout(api: &ManagementClient) -> Result<i64> {
    let rollout = json!({
        "name": "bad release",
        "amountGroups": 1,
        "safety": {"verification": {"afterSeconds": 1}, "onFailure": "rollback"},
    });
    start_rollout(api, BAD_VERSION, rollout).await
}

/// Publishes `version`, and starts `rollout` with it on the whole fleet.
async fn start_rollout(api: &ManagementClient, version: &str, mut rollout: Value) -> Result<i64> {
    rollout["distributionSetId"] = publish_release(api, version).await?.into();
    rollout["targetFilterQuery"] = format!("controllerId=={CONTROLLER_ID_PREFIX}*").into();
    // The default delays suit real fleets and would make the demo take almost an hour. An explicit
    // `openSeconds` also disables the backoff of probes, which would delay the recovery.
    rollout["retry"] = json!({
        "maxRetries": 10,
        "delayPolicy": {"initialDelaySeconds": 1, "maxDelaySeconds": 4},
        "statusCodeMatcher": {"mode": "allowlist", "causes": ["network", "server", "corrupt"]},
        "circuitBreaker": {"openSeconds": 2},
    });
    let ResourceRef { id } = api.post_json("rollouts", &rollout).await?;
    api.start_rollout(id).await?;
    Ok(id)
}

/// Creates a software module, an artifact and a distribution set, and returns the set's id.
async fn publish_release(api: &ManagementClient, version: &str) -> Result<i64> {
    let name = "firmware";
    let module = json!([{"name": name, "version": version, "type": "os"}]);
    let [ResourceRef { id: module_id }] = api.post_json("softwaremodules", &module).await?;
    api.upload_artifact(
        module_id,
        Part::bytes(b"firmware".repeat(8192)).file_name("firmware.swu"),
        None,
    )
    .await?;
    let set = json!([{"name": name, "version": version, "modules": [{"id": module_id}]}]);
    let [ResourceRef { id: set_id }] = api.post_json("distributionsets", &set).await?;
    Ok(set_id)
}
