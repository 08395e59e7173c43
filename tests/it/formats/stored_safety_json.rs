//! The JSON that is stored for `safety` and for outages, under the rules of [`super::stored_json`].

use super::stored_json::assert_round_trip;
use crate::support::helpers::json;
use harrier::domain::action::safety_state::SafetyState;
use harrier::domain::action::state::ActionState;
use harrier::domain::action::verification::PollCheck;
use harrier::domain::action_source::admission::{AdmissionRequest, Gate};
use harrier::domain::action_source::counts::ActionCounts;
use harrier::domain::action_source::guards::SetBreaker;
use harrier::domain::action_source::pause::Pause;
use harrier::domain::action_source::safety_state::SourceSafety;
use harrier::domain::target::InstallRecord;

#[test]
fn action_and_target_json_keeps_every_value() {
    let rule = json!({"delay": 1, "timeout": 2, "version": {"attribute": "os", "value": "1"}});
    let state = json!({
        "limits": {"slot_timeout": 3, "verification": rule}, "has_begun": true,
        "slot_timer": {"since": 4, "check_at": 5}, "is_slot_expired": true,
        "silence_timer": {"since": 6, "check_at": 7}, "silent_since": 8,
        "pending_verification": {"due_at": 9, "attributes_reported_at": 10},
        "is_version_seen": true, "omission": "straggler",
    });
    let retry = json!({"retry": {"due_at": 1, "retries_left": 2, "held_by": "breaker"}});
    let requests = [retry, json!("offered_retry"), json!("admitted")]
        .map(|stage| json!({"set": 1, "stage": stage, "holds_ramp_up_slot": true}));
    let check =
        json!({"due_at": 1, "max_sleep": 2, "max_install_sleep": 3, "request_attributes_at": 4});
    let record = json!({"replaced_before_reinstall": [1, 2], "is_verification_open": true});

    assert_round_trip::<SafetyState>(
        "action_safety.state",
        &[state, json!({"omission": "excluded"})],
    );
    assert_round_trip::<ActionState>(
        "actions.phase",
        &[json!({"attempt": {"is_admitted": true, "sequence": 1}})],
    );
    assert_round_trip::<AdmissionRequest>("targets.offer_gate", &requests);
    assert_round_trip::<PollCheck>("targets.poll_check", &[check]);
    assert_round_trip::<InstallRecord>("targets.install_record", &[record]);
}

#[test]
fn action_source_json_keeps_every_value() {
    let settings = json!({
        "rampUp": {"initial": 1, "factor": 2}, "failureRate": {"percent": 0.5, "minFailures": 3},
        "verification": {"afterSeconds": 4, "timeoutSeconds": 5, "versionAttribute": "os"},
        "soakSeconds": 6, "maxConcurrent": 7, "maxStartsPerMinute": 8, "stragglerSeconds": 9,
        "onFailure": "rollback",
    });
    let safety = json!({
        "requested": settings, "polling_interval": 1, "set_version": "1", "ramp_up_limit": 2,
        "acknowledgement": {"at": 3, "failures": {"reported": 4, "timed_out": 5, "silent": 6}},
        "recent_starts": [[7, 8]], "soaking_group": [9, 10], "straggler_search_at": 11,
        "straggler_cursor": 12, "rollbacks": [13], "rollback_of": 14,
        "exclusions": {"queries": ["id==a"], "pending_chunks": {"start": 15, "end": 16}},
    });
    let counts = json!({
        "concurrent": 1, "excluded_running": 2, "excluded_finished": 3, "excluded_error": 4,
        "excluded_canceled": 5, "stragglers": 6, "verifying": 7, "verified": 8, "silent": 9,
        "fallbacks": 10, "silent_running": 11, "silent_overdue": 12, "begun": 13,
        "begun_released": 14, "begun_verified": 15, "failing_reported": 16,
        "failing_timed_out": 17, "failing_silent": 18,
    });
    let pause = json!({"reason": "failureRate", "at": 1, "is_rollback_due": true, "is_rollback_done": true});

    assert_round_trip::<SourceSafety>("sources.safety", &[safety, json!({"requested": false})]);
    assert_round_trip::<ActionCounts>("sources.counts", &[counts]);
    assert_round_trip::<Pause>("sources.pause", &[pause]);
}

#[test]
fn breaker_and_gate_json_keeps_every_value() {
    let deferral = json!({"until": 1, "max_delay": 2});
    let outage = json!({"failed_rounds": 1, "target_count": 2, "most_retries_left": 3, "last_failed_sequence": 4});
    let breaker = json!({
        "settings": {
            "config": {"failurePercent": 1, "window": 2, "openSeconds": 3, "probes": 4, "maxHoldSeconds": 5},
            "derived": {"maxDelaySeconds": 6, "window": 2, "openSeconds": 3, "probes": 4, "maxHoldSeconds": 5},
        },
        "state": {
            "window": "x", "deferral": deferral,
            "open": {"since": 1, "round": 2, "probes_sent": 3, "probes_failed": 4, "probe_heard_at": 5, "outage": outage},
            "detector": {"next_sequence": 6, "cohorts": [[5, 4, 3, 2, 1]]},
        },
    });
    let outage_gate =
        json!({"since": 1, "retry_delay": 2, "most_retries_left": 3, "preference_delay": 4});
    let gate = json!({
        "hold": {"paused": 1}, "breaker": {"round": 2, "max_hold": 3, "outage": outage_gate},
        "deferral": deferral, "is_budget_full": true, "is_ramp_up_full": true,
        "is_concurrency_full": true, "next_start_at": 4, "reserves_slots": true,
    });

    assert_round_trip::<SetBreaker>("set_breakers.breaker", &[breaker]);
    assert_round_trip::<Gate>("gates.gate", &[gate, json!({"hold": "withdrawing"})]);
}
