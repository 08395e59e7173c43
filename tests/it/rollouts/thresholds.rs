//! Success thresholds, which start the next group, and error thresholds, which pause a rollout.

use crate::support::fleet::*;

#[test]
fn next_group_starts_at_success_threshold_despite_offline_device() {
    let fleet = Fleet::with_mock_clock(6);
    let rollout = fleet.start_rollout(build_equal_groups(2, 66, 50));
    install_updates(&fleet.devices[..1]);
    fleet.wait_for_background_tasks();
    assert_eq!(collect_field(&rollout.list_groups(), "status"), json!(["running", "scheduled"]));

    install_updates(&fleet.devices[1..2]);
    rollout.wait_for_group_statuses(json!(["running", "running"]));
    rollout.try_send_command("triggerNextGroup").assert_error(400, ROLLOUT_ILLEGAL_STATE);
    install_updates(&fleet.devices[3..]);
    rollout.wait_for_group_statuses(json!(["running", "finished"]));
    assert_json_contains(&rollout.get_json(), json!({"status": "running"}));

    install_updates(&fleet.devices[2..3]);
    rollout.wait_for_state(json!({"status": "finished"}));
}

#[test]
fn exceeding_error_threshold_pauses_rollout_and_resume_starts_next_group() {
    let fleet = Fleet::with_mock_clock(8);
    let rollout = fleet.start_rollout(build_equal_groups(2, 75, 25));
    fail_next_attempt(&fleet.devices[0]);
    fleet.wait_for_background_tasks();
    assert_json_contains(&rollout.get_json(), json!({"status": "running"}));

    fail_next_attempt(&fleet.devices[1]);
    rollout.wait_for_state(json!({"status": "paused"}));
    assert_eq!(collect_field(&rollout.list_groups(), "status"), json!(["error", "scheduled"]));
    rollout.try_send_command("triggerNextGroup").assert_error(400, ROLLOUT_ILLEGAL_STATE);

    rollout.send_command("resume");
    fail_updates(&fleet.devices[4..6], HTTP_503_MESSAGE);
    rollout.wait_for_state(merge_json(
        build_paused_state("errorThreshold"),
        build_status_counts(json!({"error": 4, "running": 4})),
    ));
    assert_eq!(collect_field(&rollout.list_groups(), "status"), json!(["error", "error"]));
    rollout.assert_counts_match_actions();
}

#[test]
fn group_finishes_below_success_threshold_when_all_actions_ended() {
    let fleet = Fleet::with_mock_clock(4);
    let fields = json!({"successAction": {"action": "PAUSE"}});
    let rollout = fleet.start_rollout(merge_json(build_equal_groups(2, 100, 50), fields));
    install_updates(&fleet.devices[..1]);
    fail_next_attempt(&fleet.devices[1]);
    rollout.wait_for_state(build_paused_state("successThreshold"));
    assert_eq!(collect_field(&rollout.list_groups(), "status"), json!(["finished", "scheduled"]));

    rollout.send_command("resume");
    install_updates(&fleet.devices[2..]);
    rollout.wait_for_state(json!({"status": "finished"}));
}

#[test]
fn pending_retries_above_error_threshold_block_next_group() {
    let fleet = Fleet::with_mock_clock(8);
    let rollout =
        fleet.start_rollout(merge_json(build_equal_groups(2, 50, 25), build_short_delay_policy(3)));
    fail_updates(&fleet.devices[..2], HTTP_503_MESSAGE);
    fail_updates(&fleet.devices[..2], HTTP_503_MESSAGE);
    install_updates(&fleet.devices[2..4]);
    fleet.wait_for_background_tasks();
    let counts =
        build_status_counts(json!({"error": 0, "running": 2, "finished": 2, "scheduled": 4}));
    assert_json_contains(
        &rollout.get_json(),
        merge_json(json!({"status": "running", "waitingFor": "retries"}), counts),
    );

    install_updates(&fleet.devices[..1]);
    rollout.wait_for_group_statuses(json!(["running", "running"]));
    assert_json_contains(&rollout.get_json(), json!({"waitingFor": "successes"}));
    let retries =
        json!([{"retries": {"healed": 1, "waiting": 1}}, {"retries": {"healed": 0, "waiting": 0}}]);
    assert_json_contains(&rollout.list_groups(), retries);
    rollout.assert_counts_match_actions();
}

#[test]
fn trigger_next_group_bypasses_pending_retries_for_one_group() {
    let fleet = Fleet::with_mock_clock(6);
    let rollout =
        fleet.start_rollout(merge_json(build_equal_groups(3, 50, 0), build_long_delay_policy(1)));
    fail_next_attempt(&fleet.devices[0]);
    install_updates(&fleet.devices[1..2]);
    rollout.wait_for_state(json!({"waitingFor": "retries"}));

    rollout.send_command("triggerNextGroup");
    install_updates(&fleet.devices[2..4]);
    rollout.wait_for_group_statuses(json!(["running", "finished", "scheduled"]));
    assert_json_contains(&rollout.get_json(), json!({"waitingFor": "retries"}));

    retry_action(
        &fleet,
        get_integer(&fleet.get_latest_action(&fleet.devices[0])["id"]),
        Value::Null,
    )
    .assert_status(200);
    fail_next_attempt(&fleet.devices[0]);
    rollout.wait_for_state(json!({"status": "paused", "waitingFor": null}));
    assert_eq!(
        collect_field(&rollout.list_groups(), "status"),
        json!(["error", "finished", "scheduled"])
    );
}

#[test]
fn resume_with_pending_retries_does_not_start_next_group() {
    let fleet = Fleet::with_mock_clock(4);
    let fields =
        merge_json(build_long_delay_policy(1), json!({"successAction": {"action": "PAUSE"}}));
    let rollout = fleet.start_rollout(merge_json(build_equal_groups(2, 50, 0), fields));
    fail_next_attempt(&fleet.devices[0]);
    install_updates(&fleet.devices[1..2]);

    rollout.send_command("pause");
    rollout.send_command("resume");

    assert_json_contains(
        &rollout.get_json(),
        json!({"status": "running", "waitingFor": "retries"}),
    );
    assert_eq!(collect_field(&rollout.list_groups(), "status"), json!(["running", "scheduled"]));
}

#[test]
fn attempt_timeouts_after_progress_feedback_pause_rollout() {
    let fleet = Fleet::with_mock_clock(4);
    let policy = json!({"retry": {"maxRetries": 0, "attemptTimeoutSeconds": 1}});
    let rollout = fleet.start_rollout(merge_json(build_equal_groups(2, 100, 50), policy));
    for device in &fleet.devices[..2] {
        report_progress(device, device.start_attempt(), "proceeding", &["Installing."]);
    }
    rollout.wait_for_state(merge_json(
        json!({"status": "paused"}),
        build_status_counts(json!({"error": 2, "scheduled": 2})),
    ));
    assert_eq!(fleet.count_matches("/actions", "failureCause==timeout"), 2);
}
