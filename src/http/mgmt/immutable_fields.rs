//! PUT handling for rollouts and auto-assignments: an immutable field must keep its stored value.

use super::extractors::{ApiRequest, deserialize_body};
use super::key_validation::{ACTION_TYPE_ALIAS, KeyTree, RequestKeys};
use super::pagination::{DetailLevel, View};
use crate::domain::action_source::{ActionSource, ActionSourceKind};
use crate::domain::action_source_details::ActionSourceDetails;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::maintenance_window::WindowSpec;
use crate::domain::time::Timestamp;
use crate::service::Result;
use crate::service::action_sources::rollout_group_input::RolloutGroupsInput;
use crate::service::action_sources::{self, SourceRef, SourceUpdate};
use crate::service::assignments::AssignmentOptions;
use actix_web::HttpResponse;
use serde_json::Value;
use std::sync::LazyLock;

static MUTABLE_KEYS: LazyLock<KeyTree> = LazyLock::new(KeyTree::from_schema::<SourceUpdate>);
static ROLLOUT_GROUP_KEYS: LazyLock<KeyTree> =
    LazyLock::new(KeyTree::from_schema::<RolloutGroupsInput>);

impl RequestKeys {
    /// Whether a POST sets the top-level `key` and a PUT cannot change it.
    pub fn is_immutable_field(&self, key: &str) -> bool {
        self.has_top_level_key(key) && !MUTABLE_KEYS.has_key(key)
    }
}

/// Updates `source` from `body`, and rejects changes to immutable fields. `keys` are the keys of
/// the POST request that creates this kind of action source.
pub async fn put_source<V: View<Entity = ActionSourceDetails>>(
    request: &ApiRequest,
    source: SourceRef,
    keys: &RequestKeys,
    body: Value,
) -> Result<HttpResponse> {
    keys.validate_keys(&body)?;
    let change: SourceUpdate = deserialize_body(body.clone())?;
    let non_null_fields =
        || body.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let immutable_fields: Vec<_> =
        non_null_fields().filter(|(key, _)| keys.is_immutable_field(key)).collect();
    if !immutable_fields.is_empty() {
        let details = request
            .call_service(move |app, actor| action_sources::get_source(app, actor, source))
            .await?;
        let stored = details.source.clone();
        let view = V::new(details, &request.build_view_context(), DetailLevel::Full);
        if let Some(field_path) =
            find_changed_field(&body, &immutable_fields, &stored, &serde_json::to_value(&view)?)?
        {
            let message = format!(
                "{field_path} differs from the stored value, and cannot be changed after creation."
            );
            return Err(DomainError::new(ErrorKind::Invalid, message).into());
        }
        // `harrier release` sends only immutable fields for comparison, so skip the update.
        if !non_null_fields().any(|(key, _)| MUTABLE_KEYS.has_key(key)) {
            return request.respond_ok(&view);
        }
    }
    request.update_source::<V>(source, change).await
}

/// Returns the path of the first of `immutable_fields` whose value differs from `stored`.
/// `view` is the GET response for `stored`.
fn find_changed_field(
    body: &Value,
    immutable_fields: &[(&String, &Value)],
    stored: &ActionSource,
    view: &Value,
) -> Result<Option<String>, DomainError> {
    let requested: AssignmentOptions = deserialize_body(body.clone())?;
    let schedule = &stored.deployment.action_spec.schedule;
    let is_unchanged = |key: &str, value: &Value| match key {
        "type" | ACTION_TYPE_ALIAS => requested.force_type == Some(schedule.action_type),
        // As on creation, `forcetime` is ignored unless the type is `timeforced`.
        "forcetime" if requested.force_type.is_some() && schedule.force_time.is_none() => true,
        "forcetime" => requested.forcetime == schedule.force_time.or(Some(Timestamp::EPOCH)),
        "confirmationRequired" => *value == stored.deployment.confirmation_required,
        "maintenanceWindow" => {
            (requested.maintenance_window.as_ref().zip(schedule.window.as_ref()))
                .is_some_and(|(requested, stored)| is_same_window(requested, stored.spec()))
        }
        // `view` may omit a boolean field whose value is `false`.
        _ => value == view.get(key).unwrap_or(&Value::Bool(false)),
    };
    let changed = immutable_fields
        .iter()
        .find(|(key, value)| !ROLLOUT_GROUP_KEYS.has_key(key) && !is_unchanged(key, value));
    match (changed, stored.kind) {
        (Some((key, _)), _) => Ok(Some(key.to_string())),
        (None, ActionSourceKind::Rollout) => {
            deserialize_body::<RolloutGroupsInput>(body.clone())?.find_changed_field(stored)
        }
        (None, ActionSourceKind::AutoAssignment) => Ok(None),
    }
}

/// An omitted `jitterSeconds` is not compared, because a default value is stored on creation.
fn is_same_window(requested: &WindowSpec, stored: &WindowSpec) -> bool {
    let jitter_seconds = stored.jitter_seconds;
    requested.jitter_seconds.is_none_or(|seconds| seconds == jitter_seconds.unwrap_or(0))
        && WindowSpec { jitter_seconds, ..requested.clone() } == *stored
}
