//! Compares an existing rollout with the requested one, without modifying it.

use super::Rollout;
use super::rollout_request::RolloutRequest;
use crate::client::{ManagementClient, RequestError};
use crate::domain::action::spec::{ActionType, MAX_WEIGHT};
use crate::domain::action_source::rollout_group::GroupConditions;
use crate::domain::retry::budget::BoolOr;
use crate::domain::retry::policy::{PolicyInput, RetryPolicy};
use crate::domain::safety::Safety;
use crate::domain::time::Timestamp;
use crate::http::{ACTION_TYPE_ALIAS, ROLLOUT_KEYS};
use crate::service::action_sources::rollout_group_input::{
    GroupConditionFields, RolloutGroupsInput,
};
use anyhow::{Context, Result, bail, ensure};
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// Returns an error that names the field if `rollout` differs from `request`, whose body is `body`.
pub async fn validate_existing_rollout(
    api: &ManagementClient,
    rollout: &Rollout,
    request: &RolloutRequest,
    body: &Value,
) -> Result<()> {
    let name = &request.name;
    ensure!(
        body["distributionSetId"] == rollout.distribution_set_id
            && rollout.target_filter_query == request.query,
        "the rollout {name:?} already exists with a different distributionSetId or targetFilterQuery; \
         choose another --rollout-name"
    );
    compare_settings(api, rollout.id, body, request.safety.as_ref()).await.with_context(|| {
        format!("cannot use the existing rollout {name:?} (a new one needs another --rollout-name)")
    })
}

async fn compare_settings(
    api: &ManagementClient,
    id: i64,
    requested: &Value,
    requested_safety: Option<&Safety>,
) -> Result<()> {
    let path = format!("rollouts/{id}");
    let existing: Map<String, Value> = api.get_json(&path).await?;
    compare_safety(requested_safety, existing.get("safety"))?;
    let immutable_fields = collect_immutable_fields(requested)?;
    // A PUT of only immutable fields changes nothing, and also compares the fields that GET omits.
    match api.put_json(&path, &immutable_fields).await {
        Err(RequestError::Status { status: StatusCode::BAD_REQUEST, message: Some(message) }) => {
            bail!("{message}")
        }
        result => result?,
    }
    // A PUT cannot express that an optional field is absent.
    for key in existing.keys().filter(|key| ROLLOUT_KEYS.is_immutable_field(key)) {
        ensure!(
            immutable_fields.get(key).is_some(),
            "the rollout has {key}, which was not requested"
        );
    }
    if let Some(policy) = Option::<PolicyInput>::deserialize(&requested["retry"])? {
        let existing_policy = existing.get("retry").map(RetryPolicy::deserialize).transpose()?;
        ensure!(
            existing_policy == Some(policy.into_source_policy()?),
            "retry differs from the rollout's retry policy"
        );
    }
    Ok(())
}

fn compare_safety(requested: Option<&Safety>, existing: Option<&Value>) -> Result<()> {
    let (requested, mut existing) = match (requested, existing) {
        (None, None | Some(Value::Bool(false))) => return Ok(()),
        (None, Some(_)) => bail!("the rollout has safety, but the command turns it off"),
        (Some(_), None) => bail!(
            "the rollout has no safety, because an older harrier release or another client created \
             it; to use it as it is, add --no-safety and omit --retries"
        ),
        (Some(_), Some(Value::Bool(false))) => {
            bail!("the rollout has safety turned off; to use it as it is, add --no-safety")
        }
        (Some(requested), Some(existing)) => (requested, Safety::deserialize(existing)?),
    };
    // A response does not distinguish these values from defaults that follow the polling interval.
    existing.straggler_seconds.take_if(|_| requested.straggler_seconds.is_none());
    if let (BoolOr::Settings(requested), BoolOr::Settings(existing)) =
        (&requested.verification, &mut existing.verification)
    {
        existing.timeout_seconds.take_if(|_| requested.timeout_seconds.is_none());
    }
    let (requested, existing) = (json!(requested), json!(existing));
    for (key, _) in [&requested, &existing].into_iter().filter_map(Value::as_object).flatten() {
        let (requested, existing) = (&requested[key], &existing[key]);
        ensure!(
            requested == existing,
            "safety.{key} is {existing} in the rollout, but {requested} in the request"
        );
    }
    Ok(())
}

/// Returns the immutable fields of `requested`, with the server's defaults for the omitted ones,
/// because a PUT compares only the fields that it contains.
fn collect_immutable_fields(requested: &Value) -> Result<Value> {
    let default_groups = RolloutGroupsInput::default().build_definitions(false)?;
    let mut fields = json!(GroupConditionFields::from(GroupConditions::default()));
    fields["type"] = json!(ActionType::default());
    fields["forcetime"] = json!(Timestamp::default());
    fields["weight"] = json!(MAX_WEIGHT);
    fields["dynamic"] = json!(false);
    if requested["groups"].as_array().is_none_or(Vec::is_empty) {
        fields["amountGroups"] = json!(default_groups.len());
    }
    for (key, value) in requested.as_object().into_iter().flatten() {
        if ROLLOUT_KEYS.is_immutable_field(key) && !value.is_null() {
            fields[if key == ACTION_TYPE_ALIAS { "type" } else { key }] = value.clone();
        }
    }
    Ok(fields)
}
