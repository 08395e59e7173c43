//! A rollout group starts automatically only after an earlier group meets its success condition.

use crate::support::fleet::*;

#[track_caller]
fn cancel_latest_action(fleet: &Fleet, device: &Device) {
    cancel_action(fleet, device, get_integer(&fleet.get_latest_action(device)["id"]))
        .assert_status(204);
}

#[track_caller]
fn assert_group_statuses(fleet: &Fleet, rollout: &SourceHandle, expected: Value) {
    fleet.wait_for_background_tasks();
    assert_eq!(collect_field(&rollout.list_groups(), "status"), expected);
}

#[test]
fn canceled_canary_pauses_rollout_and_resume_starts_next_group() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout = fleet.start_rollout(build_equal_groups(2, 50, 50));

    cancel_latest_action(&fleet, &fleet.devices[0]);

    rollout.wait_for_state(build_paused_state("successThreshold"));
    assert_eq!(fleet.devices[1].poll_deployment_id(), None);
    rollout.send_command("resume");
    install_updates(&fleet.devices[1..]);
    rollout.wait_for_state(json!({"status": "finished"}));
}

#[test]
fn unreachable_success_threshold_pauses_rollout() {
    let fleet = Fleet::with_mock_clock(10);
    let rollout = fleet.start_rollout(build_equal_groups(2, 100, 50));
    install_updates(&fleet.devices[..3]);

    fail_next_attempt(&fleet.devices[3]);

    rollout.wait_for_state(merge_json(
        build_paused_state("successThreshold"),
        build_status_counts(json!({"scheduled": 5})),
    ));
}

#[test]
fn canceled_and_deleted_targets_are_excluded_from_denominator() {
    let fleet = Fleet::with_mock_clock(6);
    let rollout = fleet.start_rollout(build_equal_groups(2, 100, 0));
    install_updates(&fleet.devices[..1]);
    fleet.api.delete(&format!("/targets/{}", fleet.devices[1].id)).assert_status(204);
    assert_group_statuses(&fleet, &rollout, json!(["running", "scheduled"]));

    cancel_latest_action(&fleet, &fleet.devices[2]);

    rollout.wait_for_group_statuses(json!(["finished", "running"]));
}

#[test]
fn zero_success_threshold_starts_next_group_immediately() {
    let fleet = Fleet::with_mock_clock(2);

    let rollout = fleet.start_rollout(build_equal_groups(2, 0, 50));

    rollout.wait_for_group_statuses(json!(["running", "running"]));
}

#[test]
fn empty_first_group_pauses_rollout() {
    let fleet = Fleet::with_mock_clock(2);
    let groups = json!([{"name": "canary", "targetFilterQuery": "tag==lab"}, {"name": "rest"}]);

    let rollout = fleet.start_rollout(json!({"groups": groups}));

    rollout.wait_for_state(merge_json(
        build_paused_state("successThreshold"),
        build_status_counts(json!({"scheduled": 2})),
    ));
}

#[test]
fn nonzero_group_percentage_rounds_up_to_one_target() {
    let fleet = Fleet::with_mock_clock(40);
    let groups = json!([{"targetPercentage": 1}, {"targetPercentage": 99}]);

    let rollout = fleet.create_rollout(json!({"groups": groups}));

    assert_eq!(collect_field(&rollout.list_groups(), "totalTargets"), json!([1, 39]));
}

#[test]
fn resume_excludes_earlier_failures_from_error_threshold() {
    let fleet = Fleet::with_mock_clock(10);
    let rollout = fleet.start_rollout(build_equal_groups(1, 50, 25));
    fail_updates(&fleet.devices[..3], HTTP_503_MESSAGE);

    rollout.send_command("resume");
    fail_next_attempt(&fleet.devices[3]);
    fleet.wait_for_background_tasks();
    assert_json_contains(&rollout.get_json(), json!({"status": "running", "pauseReason": null}));

    // 2 failures among the 7 remaining targets exceed the 25% error threshold.
    fail_next_attempt(&fleet.devices[4]);
    assert_json_contains(&rollout.get_json(), build_paused_state("errorThreshold"));
}

#[test]
fn next_group_waits_for_retried_canaries_after_resume() {
    let fleet = Fleet::with_mock_clock(4);
    let rollout = fleet.start_rollout(build_equal_groups(2, 100, 50));
    fail_updates(&fleet.devices[..2], HTTP_503_MESSAGE);
    let bulk = json!({"q": "status==error", "spreadSeconds": 0});
    assert_json_contains(
        &fleet.api.post("/actions/retry", bulk).assert_status(200),
        json!({"retried": 2}),
    );

    rollout.send_command("resume");
    install_updates(&fleet.devices[..1]);

    assert_group_statuses(&fleet, &rollout, json!(["error", "scheduled"]));
    assert_json_contains(
        &rollout.get_json(),
        json!({"status": "running", "waitingFor": "retries"}),
    );
    install_updates(&fleet.devices[1..2]);
    rollout.wait_for_group_statuses(json!(["error", "running"]));
}

#[test]
fn failed_retry_of_acknowledged_failure_counts_as_new_failure() {
    let fleet = Fleet::with_mock_clock(3);
    let rollout = fleet.start_rollout(build_equal_groups(1, 50, 10));
    let action = fail_next_attempt(&fleet.devices[0]);
    rollout.send_command("resume");

    retry_action(&fleet, action, Value::Null).assert_status(200);
    fail_next_attempt(&fleet.devices[0]);

    assert_json_contains(&rollout.get_json(), build_paused_state("errorThreshold"));
}

#[test]
fn pause_reason_is_not_overwritten_by_later_failure() {
    let fleet = Fleet::with_mock_clock(4);
    let fields = json!({"successAction": {"action": "PAUSE"}});
    let rollout = fleet.start_rollout(merge_json(build_equal_groups(2, 50, 0), fields));
    let pending_attempt = fleet.devices[1].start_attempt();
    install_updates(&fleet.devices[..1]);
    rollout.wait_for_state(build_paused_state("successAction"));

    fleet.devices[1].report_failure(pending_attempt, &[HTTP_503_MESSAGE]);

    assert_group_statuses(&fleet, &rollout, json!(["error", "scheduled"]));
    assert_json_contains(&rollout.get_json(), build_paused_state("successAction"));
}

#[test]
fn rollout_waits_for_cancel_feedback_only_if_attempt_was_fetched() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout = fleet.start_rollout(json!({}));
    let [offline, installing] = &fleet.devices[..] else { unreachable!() };
    let fetched = installing.start_attempt();

    cancel_latest_action(&fleet, offline);
    cancel_latest_action(&fleet, installing);
    fleet.wait_for_background_tasks();
    assert_json_contains(&rollout.get_json(), json!({"status": "running"}));
    send_cancel_feedback(installing, fetched, "closed", "success").assert_status(200);

    rollout.wait_for_state(json!({"status": "finished"}));
    assert_json_contains(&fleet.get_latest_action(offline), json!({"status": "canceling"}));
    rollout.assert_counts_match_actions();
}
