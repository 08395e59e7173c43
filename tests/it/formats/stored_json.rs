//! The JSON and the enum values that are stored in the database.
//!
//! Several stored types have serde defaults, so a renamed field would silently lose its value.
//! Each sample therefore sets every field to a non-default value. Never edit a sample of a
//! released format.

use crate::support::helpers::{Value, is_json_superset, json};
use harrier::domain::action::spec::{ActionType, InstallSchedule};
use harrier::domain::action::state::{ActionState, Status};
use harrier::domain::action::status_history::StatusEntryType;
use harrier::domain::action_source::admission::AdmissionRequest;
use harrier::domain::action_source::counts::ActionCounts;
use harrier::domain::action_source::pause::{Pause, PauseReason};
use harrier::domain::action_source::rollout_group::{
    DynamicGroupTemplate, GroupDefinition, GroupStatus, SuccessAction,
};
use harrier::domain::action_source::{ActionSourceKind, SourceStatus};
use harrier::domain::auth::Role;
use harrier::domain::error::NotRetryable;
use harrier::domain::poll_instruction::PollInstruction;
use harrier::domain::retry::backoff::Jitter;
use harrier::domain::retry::budget::HoldReason;
use harrier::domain::retry::circuit_breaker::BreakerState;
use harrier::domain::retry::failure_cause::FailureCause;
use harrier::domain::retry::history::Outcome;
use harrier::domain::retry::policy::RetryPolicy;
use harrier::domain::retry::{PolicySource, RetryState, Trigger};
use harrier::domain::settings::Setting;
use harrier::domain::string_enum::StringEnum;
use harrier::domain::target::{AutoConfirm, InstallRecord};
use harrier::domain::update_status::UpdateStatus;
use harrier::domain::webhook_event::{WebhookEvent, WebhookEventType};
use harrier::service::assignments::AssignmentOutcome;
use harrier::service::retries::BulkRetryCounts;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Deserializes and serializes each sample, and asserts that no value is lost.
#[track_caller]
pub(super) fn assert_round_trip<T: Serialize + DeserializeOwned>(
    column: &str,
    samples: &[Value],
) -> String {
    let format_line = |sample: &Value| {
        let parsed: T = serde_json::from_value(sample.clone()).unwrap();
        let serialized = serde_json::to_value(parsed).unwrap();
        assert!(
            is_json_superset(&serialized, sample),
            "{column}: {sample} was rewritten as {serialized}"
        );
        format!("{column}: {serialized}\n")
    };
    samples.iter().map(format_line).collect()
}

fn create_timing() -> Value {
    let window = json!({"schedule": "0 0 2 * * ?", "duration": "01:00:00", "timezone": "+01:00", "jitterSeconds": 60});
    json!({"force_type": "timeforced", "force_time": 1, "window": window})
}

#[test]
fn action_json_matches_snapshot() {
    let attempt = json!({
        "served": "install", "cancellation": "requested", "is_last": true, "is_revoked": true,
        "begun_at": 1, "place_heard_at": 2, "probe": 3, "reported": true, "progressed": true,
        "awaiting_reboot": true, "overridden_pause": 4, "fetches_since_report": 5,
        "silence": {"since": 6, "check_at": 7},
    });
    let pending_retry = json!({
        "until": 1, "trigger": "manual", "guarded": true, "held_by": "breaker",
        "is_result_overdue": true, "overridden_pause": 2,
    });
    let states = [
        json!("scheduled"),
        json!("unconfirmed"),
        json!({"attempt": {}}),
        json!({"attempt": {"served": "skip", "cancellation": "rejected"}}),
        json!({"attempt": attempt}),
        json!({"waiting": {"until": 1, "trigger": "automatic", "guarded": false}}),
        json!({"waiting": pending_retry}),
    ];

    insta::assert_snapshot!("action", assert_round_trip::<ActionState>("actions.phase", &states));
}

#[test]
fn retry_policy_json_matches_snapshot() {
    let create_policy = |backoff_type: &str, jitter: &str, mode: &str, breaker: Value| {
        json!({
            "maxRetries": 1,
            "delayPolicy": {"type": backoff_type, "initialDelaySeconds": 2, "maxDelaySeconds": 3, "multiplier": 4.5, "jitter": jitter},
            "statusCodeMatcher": {"mode": mode, "codes": [5], "ranges": [[6, 7]], "causes": ["network"], "messages": ["text"]},
            "attemptTimeoutSeconds": 8, "deadlineSeconds": 9,
            "budget": {"percent": 11, "minConcurrent": 12},
            "circuitBreaker": breaker,
        })
    };
    let breaker = json!({"failurePercent": 13, "window": 14, "openSeconds": 15, "probes": 16, "maxHoldSeconds": 17});
    let policies = [
        create_policy("exponential", "full", "allowlist", breaker),
        create_policy("fixed", "equal", "denylist", json!(false)),
        create_policy("fixed", "none", "denylist", json!(false)),
    ];

    insta::assert_snapshot!(
        "retry_policy",
        assert_round_trip::<RetryPolicy>("policies", &policies)
    );
}

#[test]
fn target_json_matches_snapshot() {
    let poll_instructions = [
        json!({"confirm": 1}),
        json!({"cancel": 1}),
        json!({"install": {"id": 1, "action": 2, "retryable": false}}),
        json!({"install": {"id": 1, "action": 2, "timing": create_timing(), "retryable": true, "max_sleep": 3}}),
        json!({"await_result": {"id": 1, "max_sleep": 2}}),
        json!({"wait": {"until": 1}}),
        json!("held"),
    ];
    let record = json!({
        "previous": {"installed": {"set": 1, "action": 2, "device_id": 3, "at": 4}, "is_uncertain": true},
        "unreported": {"id": 5, "action": 6, "set": 7, "progressed": true, "image_written": true, "is_result_expected": true},
        "has_unconfirmed_image": true, "start_up_success_up_to": 8,
        "is_installed_action_withdrawn": true, "reinstall_action": 9, "last_failure_digest": 10,
    });
    let auto_confirm = json!({"initiator": "name", "remark": "text", "activated_at": 1});

    let lines = [
        assert_round_trip::<PollInstruction>("targets.offer", &poll_instructions),
        assert_round_trip::<AdmissionRequest>(
            "targets.offer_gate",
            &[json!({"source": 1, "overridden_pause": 2})],
        ),
        assert_round_trip::<InstallRecord>("targets.install_record", &[record]),
        assert_round_trip::<AutoConfirm>("targets.auto_confirm", &[auto_confirm]),
    ];
    insta::assert_snapshot!("target", lines.concat());
}

#[test]
fn rollout_json_matches_snapshot() {
    let counts = json!({
        "scheduled": 1, "running": 2, "finished": 3, "error": 4, "canceled": 5, "replaced": 6,
        "canceling_unfetched": 7, "retrying": 8, "overdue": 9, "waiting": 10, "held_by_budget": 11,
        "held_by_breaker": 12, "held_by_pause": 13, "in_flight": 14, "healed": 15,
    });
    let open_state =
        json!({"since": 1, "round": 2, "probes_sent": 3, "probes_failed": 4, "probe_heard_at": 5});
    let conditions = json!({"success_percent": 1, "on_success": "PAUSE", "error_percent": 2});
    let definitions = [json!({"percent": 12.5}), json!({"capacity": 3})].map(|size| {
        json!({"name": "name", "description": "text", "query": "id==a", "size": size, "rules": conditions, "confirmation_required": true})
    });
    let template = json!({"name_suffix": "-late", "capacity": 3, "rules": conditions});

    let lines = [
        assert_round_trip::<InstallSchedule>("sources.timing", &[create_timing()]),
        assert_round_trip::<DynamicGroupTemplate>("sources.dynamic", &[template]),
        assert_round_trip::<Pause>(
            "sources.pause",
            &[json!({"reason": "errorThreshold", "at": 1})],
        ),
        assert_round_trip::<ActionCounts>("sources.counts", &[counts]),
        assert_round_trip::<BreakerState>(
            "sources.breaker",
            &[json!({"window": "x.", "open": open_state})],
        ),
        assert_round_trip::<GroupDefinition>("groups.definition", &definitions),
    ];
    insta::assert_snapshot!("rollout", lines.concat());
}

#[test]
fn webhook_event_and_idempotency_record_json_matches_snapshot() {
    let per_status = json!({"notstarted": 1, "scheduled": 2, "running": 3, "finished": 4, "error": 5, "cancelled": 6});
    let event = json!({
        "type": "rollout.paused", "count": 1, "firstAt": 2, "lastAt": 3,
        "source": {"type": "rollout", "id": 4, "name": "name"},
        "pauseReason": "operator", "totalTargets": 21, "totalTargetsPerStatus": per_status,
        "actions": [{"id": 5, "controllerId": "board"}],
    });
    let assigned = json!({"actions": [[1, "board"]], "already_assigned": 2});

    let lines = [
        assert_round_trip::<WebhookEvent>("notices.notice", &[event]),
        assert_round_trip::<AssignmentOutcome>("idempotency", &[assigned]),
        assert_round_trip::<BulkRetryCounts>(
            "idempotency",
            &[json!({"retried": 1, "skipped": {"notNewest": 2}})],
        ),
    ];
    insta::assert_snapshot!("records", lines.concat());
}

#[test]
fn stored_enum_values_match_snapshot() {
    let enums = [
        ("action status", Status::NAMES),
        ("action type", ActionType::NAMES),
        ("attempt outcome", Outcome::NAMES),
        ("failure cause", FailureCause::NAMES),
        ("group status", GroupStatus::NAMES),
        ("held by", HoldReason::NAMES),
        ("jitter", Jitter::NAMES),
        ("not retryable", NotRetryable::NAMES),
        ("pause reason", PauseReason::NAMES),
        ("policy source", PolicySource::NAMES),
        ("retry state", RetryState::NAMES),
        ("retry trigger", Trigger::NAMES),
        ("role", Role::NAMES),
        ("setting", Setting::NAMES),
        ("source kind", ActionSourceKind::NAMES),
        ("source status", SourceStatus::NAMES),
        ("status entry type", StatusEntryType::NAMES),
        ("success action", SuccessAction::NAMES),
        ("update status", UpdateStatus::NAMES),
        ("webhook event", WebhookEventType::NAMES),
    ];

    let lines = enums.map(|(name, values)| format!("{name}: {}\n", values.join(", ")));
    insta::assert_snapshot!("enums", lines.concat());
}
