//! `--canary`, which adds a first group before a rollout's equally sized groups.

use crate::service::action_sources::rollout_group_input::RolloutGroupsInput;
use anyhow::{Context, Error, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use std::num::NonZeroU32;
use std::str::FromStr;

#[derive(Clone, Copy)]
pub enum CanarySize {
    Percent(f64),
    TargetCount(NonZeroU32),
}

impl FromStr for CanarySize {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let size = match text.strip_suffix('%') {
            Some(number) => {
                let percent = number.trim().parse().ok();
                percent.filter(|percent| *percent > 0.0 && *percent < 100.0).map(Self::Percent)
            }
            None => text.parse().ok().map(Self::TargetCount),
        };
        size.context("expected a percentage above 0% and below 100%, or a positive target count")
    }
}

/// Returns `canary_count` as a percentage of `target_count`, because the API sizes groups by
/// percentage.
pub fn compute_canary_percent(canary_count: NonZeroU32, target_count: u64) -> Result<f64> {
    ensure!(
        u64::from(canary_count.get()) < target_count,
        "--canary {canary_count} must be less than the number of matching targets, {target_count}"
    );
    Ok(100.0 * f64::from(canary_count.get()) / target_count as f64)
}

/// Replaces `amountGroups` in `body` with `groups`: a canary of `percent`, followed by that number
/// of groups, which share the remainder equally.
pub fn insert_canary_group(body: &mut Value, percent: f64) -> Result<()> {
    let build_definitions = |body: &Value| -> Result<_> {
        Ok(RolloutGroupsInput::deserialize(body)?.build_definitions(false)?)
    };
    let group_count = build_definitions(body)?.len();
    let mut groups = vec![json!({"name": "canary", "targetPercentage": percent})];
    groups.resize(
        1 + group_count,
        json!({"targetPercentage": (100.0 - percent) / group_count as f64}),
    );
    body["groups"] = json!(groups);
    body.as_object_mut().and_then(|fields| fields.remove("amountGroups"));
    build_definitions(body)
        .with_context(|| format!("invalid --canary, which is {percent:.3}% of the targets"))?;
    Ok(())
}
