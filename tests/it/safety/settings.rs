//! The defaults, validation and modification of `safety`.

use super::*;

const DEFAULT_SETTING: &str = "rollout.safety.default";
/// One more than the default `rampUp.initial`.
const DEVICES_OVER_INITIAL_LIMIT: usize = 21;

fn build_timeouts(timeout_seconds: u32, straggler_seconds: u32) -> Value {
    let verification = json!({"timeoutSeconds": timeout_seconds});
    json!({"safety": {"verification": verification, "stragglerSeconds": straggler_seconds}})
}

/// Asserts that POST and PUT reject each `safety` with a message that contains its key.
#[track_caller]
fn assert_rejected_by_key(cases: &[(Value, &str)]) {
    let fleet = Fleet::with_mock_clock(1);
    let rollout = fleet.create_rollout(json!({}));
    for (safety, key) in cases {
        let fields = json!({"safety": safety});
        for response in [
            fleet.api.post("/rollouts", fleet.build_source_body(fields.clone())),
            fleet.api.post("/autoassignments", fleet.build_source_body(fields.clone())),
            fleet.api.put(&rollout.path, fields),
        ] {
            assert_message_contains(response.assert_status(400)["message"].as_str().unwrap(), key);
        }
    }
    assert_source_state(&rollout, json!({"safety": null}));
}

#[test]
fn empty_object_is_returned_with_defaults() {
    let fleet = Fleet::with_mock_clock(1);

    let rollout = fleet.create_rollout(json!({"safety": {}}));

    let expected = json!({
        "rampUp": {"initial": 20, "factor": 5},
        "failureRate": {"percent": 10, "minFailures": 10},
        "verification": {"afterSeconds": 60, "timeoutSeconds": 900},
        "stragglerSeconds": 3600,
        "onFailure": "pause",
    });
    assert_eq!(rollout.get_json()["safety"], expected);
}

#[test]
fn false_ramp_up_admits_every_device() {
    let fleet = Fleet::with_mock_clock(DEVICES_OVER_INITIAL_LIMIT);

    let rollout = start_safe_rollout(&fleet, json!({"rampUp": false}));

    assert_eq!(count_offers(&fleet.devices), DEVICES_OVER_INITIAL_LIMIT);
    assert_source_state(&rollout, json!({"safety": {"rampUp": false}, "rampUp": null}));
}

#[test]
fn false_failure_rate_never_pauses() {
    let fleet = Fleet::with_mock_clock(11);
    let rollout = start_safe_rollout(&fleet, json!({"failureRate": false}));

    fail_updates(&fleet.devices[..10], INSTALL_FAILURE_MESSAGE);

    assert_source_state(&rollout, json!({"status": "running", "safety": {"failureRate": false}}));
}

#[test]
fn false_verification_finishes_rollout_at_success() {
    let fleet = Fleet::with_mock_clock(1);
    let rollout = start_safe_rollout(&fleet, json!({"verification": false}));

    install_updates(&fleet.devices);

    assert_source_state(&rollout, json!({"status": "finished", "safety": {"verification": false}}));
    assert_eq!(get_verification(&fleet, &fleet.devices[0]), Value::Null);
}

#[test]
fn default_timeouts_grow_to_three_polling_intervals() {
    let fleet = Fleet::with_mock_clock(1);
    fleet.update_settings(json!({"pollingTime": "00:10:00"}));
    let derived = fleet.create_rollout(json!({"safety": {}}));
    let explicit = fleet.create_rollout(build_timeouts(100, 200));
    assert_source_state(&derived, build_timeouts(1800, 3600));

    fleet.update_settings(json!({"pollingTime": "01:00:00"}));

    assert_source_state(&derived, build_timeouts(10_800, 10_800));
    assert_source_state(&explicit, build_timeouts(100, 200));
}

#[test]
fn default_timeouts_stay_derived_after_get_and_put() {
    let fleet = Fleet::with_mock_clock(1);
    let rollout = start_safe_rollout(&fleet, json!({}));

    fleet.api.put(&rollout.path, rollout.get_json()).assert_status(200);
    fleet.update_settings(json!({"pollingTime": "01:00:00"}));

    assert_source_state(&rollout, build_timeouts(10_800, 10_800));
}

#[test]
fn request_without_safety_takes_tenant_default() {
    let fleet = Fleet::with_mock_clock(3);
    fleet.update_settings(json!({DEFAULT_SETTING: {"rampUp": {"initial": 2}}}));

    let rollout = fleet.start_rollout(build_equal_groups(1, 100, 100));

    assert_eq!(count_offers(&fleet.devices), 2);
    assert_source_state(&rollout, json!({"safety": {"rampUp": {"initial": 2, "factor": 5}}}));
}

#[test]
fn false_opts_out_of_tenant_default() {
    let fleet = Fleet::with_mock_clock(3);
    fleet.update_settings(json!({DEFAULT_SETTING: {"rampUp": {"initial": 2}}}));

    let rollout = start_safe_rollout(&fleet, json!(false));

    assert_eq!(count_offers(&fleet.devices), 3);
    assert_source_state(&rollout, json!({"safety": false, "rampUp": null}));
}

#[test]
fn rollout_without_safety_has_no_ramp_up_and_no_verification() {
    let fleet = Fleet::with_mock_clock(DEVICES_OVER_INITIAL_LIMIT);
    let rollout = fleet.start_rollout(build_equal_groups(1, 100, 100));

    assert_eq!(count_offers(&fleet.devices), DEVICES_OVER_INITIAL_LIMIT);
    install_updates(&fleet.devices);

    assert_source_state(
        &rollout,
        json!({"status": "finished", "safety": null, "rampUp": null, "verification": null}),
    );
}

#[test]
fn put_changes_limit_of_running_rollout_at_once() {
    let fleet = Fleet::with_mock_clock(4);
    let rollout = start_safe_rollout(&fleet, json!({"maxConcurrent": 1}));
    assert_eq!(count_offers(&fleet.devices), 1);

    update_safety(&fleet, &rollout, json!({"maxConcurrent": 3}));
    assert_eq!(count_offers(&fleet.devices), 3);

    update_safety(&fleet, &rollout, json!({"maxConcurrent": 2}));
    install_updates(&fleet.devices[..1]);
    assert_eq!(count_offers(&fleet.devices[3..]), 0);
}

#[test]
fn safety_enabled_on_running_rollout_counts_attempts_in_progress() {
    let fleet = Fleet::with_mock_clock(4);
    let rollout = fleet.start_rollout(build_equal_groups(1, 100, 100));
    begin_attempts(&fleet.devices[..2]);

    update_safety(&fleet, &rollout, json!({"rampUp": {"initial": 3}}));

    assert_eq!(count_offers(&fleet.devices[2..]), 1);
    assert_source_state(&rollout, json!({"rampUp": {"limit": 3, "begun": 3}}));
}

#[test]
fn out_of_range_value_is_rejected_by_key() {
    assert_rejected_by_key(&[
        (json!({"rampUp": {"initial": 0}}), "rampUp.initial"),
        (json!({"rampUp": {"factor": 1}}), "rampUp.factor"),
        (json!({"failureRate": {"percent": 101}}), "failureRate.percent"),
        (json!({"failureRate": {"minFailures": 0}}), "failureRate.minFailures"),
        (json!({"verification": {"afterSeconds": -1}}), "verification.afterSeconds"),
        (json!({"verification": {"timeoutSeconds": 0}}), "verification.timeoutSeconds"),
        (json!({"verification": {"versionAttribute": ""}}), "verification.versionAttribute"),
        (json!({"soakSeconds": i64::MAX}), "soakSeconds"),
        (json!({"maxConcurrent": 0}), "maxConcurrent"),
        (json!({"maxStartsPerMinute": -1}), "maxStartsPerMinute"),
        (json!({"stragglerSeconds": 0}), "stragglerSeconds"),
        (json!({"onFailure": "ignore"}), "onFailure"),
    ]);
}

#[test]
fn unknown_key_is_rejected_by_key() {
    assert_rejected_by_key(&[
        (json!({"bandwidth": 1}), "bandwidth"),
        (json!({"rampUp": {"stepCount": 1}}), "stepCount"),
        (json!({"failureRate": {"sampleSize": 1}}), "sampleSize"),
        (json!({"verification": {"healthUrl": "/"}}), "healthUrl"),
    ]);
}

#[test]
fn auto_assignment_applies_ramp_up_and_verification() {
    let fleet = Fleet::with_mock_clock(3);
    let safety = json!({"rampUp": {"initial": 1, "factor": 2}});
    let auto_assignment = fleet.start_auto_assignment(json!({"safety": safety}));
    install_updates(&fleet.devices[..1]);
    assert_eq!(count_offers(&fleet.devices[1..]), 0);

    verify_updates(&fleet, &fleet.devices[..1]);

    assert_eq!(count_offers(&fleet.devices[1..]), 1);
    assert_source_state(
        &auto_assignment,
        json!({"rampUp": {"limit": 2, "begun": 2}, "verification": {"verified": 1}}),
    );
}
