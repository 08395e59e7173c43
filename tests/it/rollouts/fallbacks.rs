//! Fallback: a device reverts to its previous distribution set after an installation.

use crate::support::fleet::*;

const FALLBACK_MESSAGE: &str = "Update Failed.";

#[track_caller]
fn assert_fallback_recorded(fleet: &Fleet, action: i64, previous: i64) {
    let history = json!([{"attempt": 1, "outcome": "failed", "cause": "fallback"}]);
    assert_json_contains(
        &fleet.get_action(action),
        json!({"status": "error", "retry": {"history": history}}),
    );
    assert_eq!(get_target_state(fleet, &fleet.devices[0]), json!(["error", null, previous]));
    assert_eq!(get_installed_state(fleet, &fleet.devices[0]), json!([previous, false]));
    assert_eq!(fleet.get_metric("harrier_fallbacks_total"), 1.0);
}

#[test]
fn startup_failure_after_image_write_is_fallback() {
    let (fleet, previous_set) = create_installed_fleet(1);
    let device = &fleet.devices[0];
    let action = fleet.assign_set(device, fleet.set, json!({}));
    device.report_image_written(device.start_attempt());

    device.report_failure(action, &[FALLBACK_MESSAGE]);

    assert_fallback_recorded(&fleet, action, previous_set);
}

#[test]
fn fallback_replaces_preceding_timeout() {
    let (fleet, previous_set) = create_installed_fleet(1);
    let device = &fleet.devices[0];
    let matcher = json!({"mode": "denylist", "causes": ["fallback"]});
    let policy = set_policy_field(
        set_policy_field(build_long_delay_policy(3), "attemptTimeoutSeconds", json!(1)),
        "statusCodeMatcher",
        matcher,
    );
    let action = fleet.assign_set(device, fleet.set, policy);
    device.report_image_written(device.start_attempt());
    assert_times_out_at(&fleet, action, get_epoch_millis() + 1000);
    assert_eq!(fleet.get_action(action)["retry"]["state"], "waiting");

    device.report_failure(device.start_attempt(), &[FALLBACK_MESSAGE]);

    let retry = json!({"state": "ineligible", "history": [{"cause": "fallback"}]});
    assert_json_contains(&fleet.get_action(action), json!({"status": "error", "retry": retry}));
    assert_eq!(get_installed_state(&fleet, device), json!([previous_set, false]));
}

#[test]
fn failure_after_success_is_fallback_and_allows_manual_retry() {
    let (fleet, previous_set) = create_installed_fleet(1);
    let device = &fleet.devices[0];
    let action = fleet.assign_set(device, fleet.set, json!({}));
    install_updates(&fleet.devices);

    device.report_failure(action, &["The health check failed."]);
    device.report_failure(action, &["The health check failed."]);
    device.report_success(action);

    assert_fallback_recorded(&fleet, action, previous_set);
    retry_action(&fleet, action, Value::Null).assert_status(200);
    install_updates(&fleet.devices);
    assert_eq!(get_target_state(&fleet, device), json!(["in_sync", fleet.set, fleet.set]));
}

#[test]
fn installed_base_with_previous_set_is_fallback() {
    let (fleet, previous_set) = create_installed_fleet(1);
    let device = &fleet.devices[0];
    let action = fleet.assign_set(device, fleet.set, json!({}));
    install_updates(&fleet.devices);
    let running = json!({"name": "firmware", "version": "old"});

    device.ddi.put("/installedBase", running.clone()).assert_status(201);
    device.ddi.put("/installedBase", running).assert_status(200);

    assert_fallback_recorded(&fleet, action, previous_set);
    assert_eq!(device.poll_link_id("installedBase"), Some(1));
}

#[test]
fn fallback_counts_toward_group_error_threshold() {
    let (fleet, _) = create_installed_fleet(4);
    let rollout = fleet.start_rollout(build_equal_groups(2, 50, 0));
    let id = fleet.devices[0].start_attempt();
    fleet.devices[0].report_success(id);
    rollout.wait_for_group_statuses(json!(["running", "running"]));

    fleet.devices[0].report_failure(id, &[FALLBACK_MESSAGE]);

    let counts = build_status_counts(json!({"error": 1, "finished": 0}));
    assert_json_contains(
        &rollout.get_json(),
        merge_json(build_paused_state("errorThreshold"), counts),
    );
    rollout.assert_counts_match_actions();
}

#[test]
fn policy_retries_fallback_unless_rollout_is_stopped() {
    let (fleet, _) = create_installed_fleet(3);
    let rollout = fleet.start_rollout(build_short_delay_policy(1));
    let [retried, stopped, _] = &fleet.devices[..] else { unreachable!() };
    let ids = [retried.start_attempt(), stopped.start_attempt()];
    retried.report_success(ids[0]);
    stopped.report_success(ids[1]);

    retried.report_failure(ids[0], &[FALLBACK_MESSAGE]);
    retried.report_success(retried.start_attempt());
    rollout.send_command("stop");
    stopped.report_failure(ids[1], &[FALLBACK_MESSAGE]);

    assert_json_contains(
        &fleet.get_action(ids[0]),
        json!({"status": "finished", "retry": {"retryCount": 1}}),
    );
    assert_json_contains(
        &fleet.get_action(ids[1]),
        json!({"status": "error", "retry": {"state": "failed"}}),
    );
}

#[test]
fn duplicate_failure_feedback_is_not_fallback() {
    let fleet = Fleet::with_mock_clock(3);
    let [retried, late, restarted] = &fleet.devices[..] else { unreachable!() };
    let ids = [retried, late, restarted]
        .map(|device| fleet.assign_set(device, fleet.set, build_short_delay_policy(1)));
    late.report_failure(late.start_attempt(), &[HTTP_503_MESSAGE]);
    late.report_success(ids[1]);
    fail_updates(&fleet.devices[..1], HTTP_503_MESSAGE);
    install_updates(&fleet.devices[..1]);
    restarted.report_failure(restarted.start_attempt(), &[FALLBACK_MESSAGE]);
    restarted.report_image_written(ids[2]);
    restarted.report_success(ids[2]);

    for ((device, id), detail) in
        fleet.devices.iter().zip(ids).zip([HTTP_503_MESSAGE, HTTP_503_MESSAGE, FALLBACK_MESSAGE])
    {
        device.report_failure(id, &[detail]);

        assert_json_contains(&fleet.get_action(id), json!({"status": "finished"}));
        assert_eq!(get_installed_state(&fleet, device), json!([fleet.set, false]));
    }
}

#[test]
fn pending_rollback_finishes_without_flashing_after_fallback() {
    for is_forced in [false, true] {
        let (fleet, previous_set) = create_installed_fleet(1);
        let device = &fleet.devices[0];
        let faulty_action = fleet.assign_set(device, fleet.set, json!({}));
        device.report_image_written(device.start_attempt());
        let rollback = fleet.assign_set(device, previous_set, json!({}));
        if is_forced {
            force_cancel_action(&fleet, device, faulty_action).assert_status(204);
        }

        device.report_failure(device.start_attempt(), &[FALLBACK_MESSAGE]);

        assert_json_contains(&fleet.get_action(rollback), json!({"status": "finished"}));
        assert_eq!(
            get_target_state(&fleet, device),
            json!(["in_sync", previous_set, previous_set])
        );
        assert_eq!(device.poll_deployment_id(), None);
    }
}

#[test]
fn fallback_after_lost_result_sets_installed_uncertain() {
    let (fleet, previous_set) = create_installed_fleet(1);
    let device = &fleet.devices[0];
    let lost = fleet.assign_set(device, fleet.set, json!({}));
    device.report_image_written(device.start_attempt());
    send_skipped_feedback(device, lost);
    let next = fleet.assign_set(device, fleet.create_release("next"), json!({}));
    device.report_image_written(device.start_attempt());

    device.report_failure(next, &[FALLBACK_MESSAGE]);

    assert_eq!(get_installed_state(&fleet, device), json!([previous_set, true]));
}

#[test]
fn fallback_after_newer_assignment_sets_installed_uncertain() {
    let (fleet, _) = create_installed_fleet(1);
    let device = &fleet.devices[0];
    let action = fleet.assign_set(device, fleet.set, json!({}));
    install_updates(&fleet.devices);
    let newer = fleet.assign_set(device, fleet.create_release("newer"), json!({}));

    device.report_failure(action, &["The health check failed."]);
    device.report_image_written(device.start_attempt());
    device.report_failure(newer, &[FALLBACK_MESSAGE]);

    assert_json_contains(&fleet.get_action(action), json!({"status": "finished"}));
    assert_eq!(get_installed_state(&fleet, device), json!([fleet.set, true]));
}

#[test]
fn fallback_of_action_canceled_after_image_write_is_not_retried() {
    let (fleet, previous_set) = create_installed_fleet(1);
    let device = &fleet.devices[0];
    let action = fleet.assign_set(device, fleet.set, build_short_delay_policy(3));
    device.report_image_written(device.start_attempt());
    cancel_action(&fleet, device, action).assert_status(204);
    device.report_success(action);

    device.report_failure(action, &["The health check failed."]);

    assert_fallback_recorded(&fleet, action, previous_set);
}
