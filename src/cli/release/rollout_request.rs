//! Builds and validates the request that creates a release's rollout.

use super::canary::{CanarySize, compute_canary_percent, insert_canary_group};
use super::catalog::get_type_keys;
use super::resources::find_resource;
use super::targets::MatchingTargets;
use super::terms::{insert_default, merge_flag};
use super::{Options, Rollout};
use crate::client::ManagementClient;
use crate::domain::action::spec::MAX_WEIGHT;
use crate::domain::error::validate_range;
use crate::domain::fiql::Query;
use crate::domain::maintenance_window::MaintenanceWindow;
use crate::domain::retry::budget::BoolOr;
use crate::domain::retry::failure_cause::FailureCause;
use crate::domain::retry::matcher::MatchMode;
use crate::domain::retry::policy::PolicyInput;
use crate::domain::safety::Safety;
use crate::domain::time::{Duration, format_hms_duration, parse_duration};
use crate::domain::validation::{
    MAX_DESCRIPTION_LENGTH, MAX_NAME_LENGTH, validate_optional_text, validate_required_text,
};
use crate::http::ROLLOUT_KEYS;
use crate::service::action_sources::SourceInput;
use crate::service::action_sources::rollout_group_input::RolloutGroupsInput;
use crate::service::assignments::AssignmentOptions;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use serde_path_to_error::deserialize;
use std::num::NonZeroU32;

/// Keys that the command sets itself, each with the argument that determines it.
const RESERVED_KEYS: [(&str, &str); 3] = [
    ("name", "--rollout-name"),
    ("targetFilterQuery", "--rollout"),
    ("distributionSetId", "--name and --version"),
];

/// The failure causes that `--retries` does not retry, because the same file would fail again.
const PERMANENT_CAUSES: [FailureCause; 3] =
    [FailureCause::Signature, FailureCause::Incompatible, FailureCause::Fallback];

pub struct RolloutRequest {
    pub name: String,
    pub query: String,
    /// The normalized settings, or `None` if `safety` is off.
    pub safety: Option<Safety>,
    set_type: &'static str,
    /// The request body, without `distributionSetId` and without the group for `canary_count`.
    body: Value,
    canary_count: Option<NonZeroU32>,
}

impl RolloutRequest {
    /// Validates everything that requires no server. Returns `None` without `--rollout`.
    pub fn from_options(options: &Options) -> Result<Option<Self>> {
        let Some(query) = options.rollout.clone() else { return Ok(None) };
        Query::parse(&query).context("invalid --rollout")?;
        let default_name = || format!("{} {}", options.name, options.version);
        let name = options.rollout_name.clone().unwrap_or_else(default_name);
        let mut body = merge_options(options)?;
        (body["name"], body["targetFilterQuery"]) = (json!(name), json!(query));
        let safety = validate_body(&body).context("invalid rollout")?;
        let mut canary_count = None;
        match options.canary {
            Some(CanarySize::Percent(percent)) => insert_canary_group(&mut body, percent)?,
            Some(CanarySize::TargetCount(count)) => canary_count = Some(count),
            None => {}
        }
        let (_, set_type) = get_type_keys(options);
        Ok(Some(Self { name, query, safety, set_type, body, canary_count }))
    }

    pub async fn find_existing_rollout(&self, api: &ManagementClient) -> Result<Option<Rollout>> {
        find_resource(api, "rollouts", &["name"], &self.body).await
    }

    pub async fn load_targets<'a>(
        &'a self,
        api: &'a ManagementClient,
    ) -> Result<MatchingTargets<'a>> {
        MatchingTargets::load(api, &self.query, self.set_type).await
    }

    /// Returns the complete request body. `set_id` is `None` if the set does not exist.
    pub async fn build_body(&self, api: &ManagementClient, set_id: Option<i64>) -> Result<Value> {
        let mut body = self.body.clone();
        body["distributionSetId"] = json!(set_id);
        if let Some(canary_count) = self.canary_count {
            // A repeated run must compute the same percentage, even if the fleet has changed.
            let target_count = match self.find_existing_rollout(api).await? {
                Some(rollout) => rollout.progress.total_targets,
                None => self.load_targets(api).await?.target_count,
            };
            insert_canary_group(&mut body, compute_canary_percent(canary_count, target_count)?)?;
        }
        Ok(body)
    }
}

/// Returns `--terms` with the values of the other flags and the command's defaults merged in.
fn merge_options(options: &Options) -> Result<Value> {
    let mut body = Value::Object(options.terms.clone().unwrap_or_default());
    ROLLOUT_KEYS.validate_keys_strictly(&body).context("invalid --terms")?;
    for (key, argument) in RESERVED_KEYS {
        ensure!(body.get(key).is_none(), "invalid --terms: {key} is set by {argument}");
    }
    ensure!(
        options.canary.is_none() || (body["groups"].is_null() && body["dynamic"] != true),
        "--canary defines the groups, so --terms cannot set groups or dynamic"
    );
    if body["safety"] == true && !options.no_safety {
        body["safety"] = json!({});
    }
    let window_duration = options.window_seconds.map(format_window_duration);
    let flags = [
        ("--groups", "amountGroups", json!(options.groups)),
        ("--retries", "retry.maxRetries", json!(options.retries)),
        ("--reinstall", "reinstall", json!(options.reinstall.then_some(true))),
        ("--no-safety", "safety", json!(options.no_safety.then_some(false))),
        ("--soak", "safety.soakSeconds", json!(options.soak_seconds)),
        ("--max-concurrent", "safety.maxConcurrent", json!(options.max_concurrent)),
        (
            "--max-starts-per-minute",
            "safety.maxStartsPerMinute",
            json!(options.max_starts_per_minute),
        ),
        ("--window", "maintenanceWindow.schedule", json!(options.window)),
        ("--window-duration", "maintenanceWindow.duration", json!(window_duration)),
        ("--timezone", "maintenanceWindow.timezone", json!(options.timezone)),
    ];
    for (flag, path, value) in flags.into_iter().filter(|(.., value)| !value.is_null()) {
        merge_flag(&mut body, flag, path, value)?;
    }
    insert_default(&mut body, "safety", json!({}));
    if options.retries.is_some() {
        let matcher = json!({"mode": MatchMode::Denylist, "causes": PERMANENT_CAUSES});
        insert_default(&mut body["retry"], "statusCodeMatcher", matcher);
    }
    if options.window.is_some() {
        insert_default(&mut body["maintenanceWindow"], "timezone", json!("UTC"));
    }
    Ok(body)
}

/// Formats `seconds` as `HH:mm:ss`, or as ISO 8601 if the hours need more than two digits.
fn format_window_duration(seconds: u32) -> String {
    Some(format_hms_duration(Duration::from_secs(seconds.into())))
        .filter(|text| parse_duration(text).is_some())
        .unwrap_or_else(|| format!("PT{seconds}S"))
}

/// Validates `body`, which has no `distributionSetId`, and returns its normalized `safety`.
fn validate_body(body: &Value) -> Result<Option<Safety>> {
    let mut body_with_set = body.clone();
    body_with_set["distributionSetId"] = json!(0);
    let input: SourceInput = deserialize(body_with_set)?;
    validate_required_text("name", &input.name, MAX_NAME_LENGTH)?;
    validate_optional_text("description", input.description.as_deref(), MAX_DESCRIPTION_LENGTH)?;
    deserialize::<_, RolloutGroupsInput>(body)?.build_definitions(false)?;
    let options: AssignmentOptions = deserialize(body)?;
    validate_range("weight", options.weight.unwrap_or(MAX_WEIGHT), 0..=MAX_WEIGHT)?;
    options.retry.map(PolicyInput::into_source_policy).transpose()?;
    options.maintenance_window.map(MaintenanceWindow::try_from).transpose()?;
    let safety = options.safety.map(BoolOr::normalize).transpose()?;
    Ok(safety.and_then(|safety| safety.settings().cloned()))
}
