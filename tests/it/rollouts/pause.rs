//! The effect of a pause on retries, groups and running attempts.

use crate::support::fleet::*;

#[test]
fn paused_rollout_holds_retries_and_groups_but_not_begun_attempts() {
    let fleet = Fleet::with_mock_clock(6);
    let rollout = fleet
        .start_rollout(merge_json(build_equal_groups(2, 30, 100), build_short_delay_policy(1)));
    let [flaky, manually_retried, begun, scheduled, ..] = &fleet.devices[..] else {
        unreachable!()
    };
    fail_updates(&fleet.devices[..2], HTTP_503_MESSAGE);
    begun.start_attempt();
    rollout.send_command("pause");
    rollout.try_send_command("pause").assert_error(400, ROLLOUT_ILLEGAL_STATE);

    begun.report_success(begun.poll_deployment_id().unwrap());
    let bulk =
        json!({"ids": [fleet.get_latest_action(manually_retried)["id"]], "spreadSeconds": 0});
    assert_json_contains(
        &fleet.api.post("/actions/retry", bulk).assert_status(200),
        json!({"retried": 1}),
    );
    assert_eq!(
        [fleet.poll_hold_reason(flaky), fleet.poll_hold_reason(manually_retried)],
        ["pause", "pause"]
    );
    retry_action(
        &fleet,
        get_integer(&fleet.get_latest_action(manually_retried)["id"]),
        Value::Null,
    )
    .assert_status(200);
    assert!(manually_retried.poll_deployment_id().is_some());
    fleet.wait_for_background_tasks();
    assert_eq!(scheduled.poll_deployment_id(), None);
    assert_json_contains(
        &rollout.get_json(),
        json!({"status": "paused", "retries": {"held": {"pause": 1}}}),
    );
    rollout.assert_counts_match_actions();

    rollout.send_command("resume");
    flaky.report_success(flaky.poll_deployment_id().unwrap());
    assert_json_contains(
        &fleet.get_latest_action(flaky),
        json!({"status": "finished", "retry": {"retryCount": 1}}),
    );
    scheduled.start_attempt();
}

/// Starts a rollout with `policy`, pauses it, and fails the attempts that began before the pause.
fn start_rollout_with_held_retries(fleet: &Fleet, policy: Value) -> SourceHandle {
    let rollout = fleet.start_rollout(policy);
    fleet.devices.iter().for_each(|device| _ = device.start_attempt());
    rollout.send_command("pause");
    fail_updates(&fleet.devices, HTTP_503_MESSAGE);
    for device in &fleet.devices {
        assert_eq!(fleet.poll_hold_reason(device), "pause");
    }
    rollout
}

#[test]
fn held_retry_expires_after_deadline() {
    let fleet = Fleet::with_mock_clock(1);
    let policy = set_policy_field(build_short_delay_policy(1), "deadlineSeconds", json!(600));
    let (rollout, device) = (start_rollout_with_held_retries(&fleet, policy), &fleet.devices[0]);
    let deadline = get_integer(&fleet.get_latest_action(device)["createdAt"]) + 600_000;

    assert_becomes_true_at(&fleet, deadline + 1, || {
        assert_eq!(device.poll_deployment_id(), None);
        fleet.get_latest_action(device)["retry"]["state"] == "expired"
    });

    rollout.send_command("resume");
    rollout.wait_for_state(json!({"status": "finished"}));
    rollout.assert_counts_match_actions();
}

#[test]
fn held_retry_ends_on_cancellation_or_stop() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout = start_rollout_with_held_retries(&fleet, build_short_delay_policy(1));
    let canceled = &fleet.devices[0];

    cancel_action(&fleet, canceled, get_integer(&fleet.get_latest_action(canceled)["id"]))
        .assert_status(204);
    assert_json_contains(
        &rollout.get_json(),
        build_status_counts(json!({"cancelled": 1, "running": 1})),
    );

    rollout.send_command("stop");
    rollout.wait_for_state(merge_json(
        json!({"status": "stopped"}),
        build_status_counts(json!({"cancelled": 2})),
    ));
    rollout.assert_counts_match_actions();
}

#[test]
fn paused_auto_assignment_defers_retries_and_new_targets_until_resume() {
    let fleet = Fleet::with_mock_clock(1);
    let auto_assignment = fleet.start_auto_assignment(build_short_delay_policy(2));
    let flaky = &fleet.devices[0];
    fail_next_attempt(flaky);
    auto_assignment.send_command("pause");
    let new_device = fleet.create_device("d-new");
    assert_eq!(fleet.poll_hold_reason(flaky), "pause");
    fleet.wait_for_background_tasks();
    assert_eq!(new_device.poll_deployment_id(), None);

    auto_assignment.send_command("resume");
    new_device.start_attempt();
    fail_next_attempt(flaky);
    auto_assignment.assert_counts_match_actions();
}
