//! Rollback: each target returns to the set that it had before a rollout.

use crate::support::fleet::*;
use std::thread;

/// Starts a rollout of one group that no threshold pauses. Later events get a later timestamp.
fn start_bad_rollout(fleet: &Fleet, fields: Value) -> SourceHandle {
    let rollout = fleet.start_rollout(merge_json(build_equal_groups(1, 100, 100), fields));
    fleet.advance_time(SECOND);
    rollout
}

/// Returns a fleet with version `old` installed, that set's id, and a rollout of the next release.
fn setup_rollout(device_count: usize, fields: Value) -> (Fleet, i64, SourceHandle) {
    let (fleet, previous_set) = create_installed_fleet(device_count);
    let rollout = start_bad_rollout(&fleet, fields);
    (fleet, previous_set, rollout)
}

fn build_rollback_path(source: &SourceHandle) -> String {
    format!("{}/rollback", source.path)
}

/// Requests a rollback, runs the background tasks, and returns the response.
#[track_caller]
fn roll_back(fleet: &Fleet, source: &SourceHandle, body: Value) -> Value {
    let result = fleet.api.post(&build_rollback_path(source), body).assert_status(200);
    fleet.advance_time(SECOND);
    result
}

/// Builds the response of a rollback that returns `target_count` targets to `set` and skips none.
fn build_result(set: i64, target_count: usize) -> Value {
    json!({
        "rollouts": [{"distributionSetId": set, "targetCount": target_count}],
        "skipped": {"noPreviousSet": 0, "setUnusable": 0, "superseded": 0},
    })
}

/// Asserts that `device` is told to install `set`, and completes that installation.
#[track_caller]
fn assert_flashed_with(fleet: &Fleet, device: &Device, set: i64) {
    let id = device.start_attempt();
    let resource = fleet.api.get(&format!("/distributionsets/{set}")).assert_status(200);
    assert_json_contains(
        &device.fetch_deployment(id).assert_status(200)["deployment"],
        json!({"update": "forced", "chunks": [{"version": resource["version"]}]}),
    );
    device.report_image_written(id);
    device.report_success(id);
    assert_eq!(get_installed_state(fleet, device), json!([set, false]));
}

fn build_timeout_policy() -> Value {
    set_policy_field(build_short_delay_policy(0), "attemptTimeoutSeconds", json!(60))
}

/// Begins an attempt under [`build_timeout_policy`] that ends without the device's result.
#[track_caller]
fn time_out_attempt(fleet: &Fleet, device: &Device) {
    device.start_attempt();
    fleet.advance_time(61 * SECOND);
    assert_eq!(get_target(fleet, device)["installedUncertain"], true);
}

/// Deletes the ended actions by the automatic cleanup, and waits until `remaining_count` remain.
fn clean_up_actions(fleet: &Fleet, remaining_count: i64) {
    fleet.update_settings(
        json!({"action.cleanup.auto.status": "ERROR,FINISHED", "action.cleanup.auto.expiry": 0}),
    );
    fleet.advance_time(HOUR);
    assert_eq!(get_total_count(fleet, "/actions"), remaining_count);
}

fn build_automatic_rollback_options() -> Value {
    json!({"safety": {"onFailure": "rollback", "failureRate": {"minFailures": 3}}})
}

#[test]
fn each_target_returns_to_its_own_previous_set() {
    let (fleet, previous_set) = create_installed_fleet(4);
    let other_set = fleet.create_release("other");
    fleet.assign_set(&fleet.devices[2], other_set, json!({}));
    install_updates(&fleet.devices[2..3]);
    let rollout = start_bad_rollout(&fleet, json!({}));
    install_updates(&fleet.devices[..3]);

    let result = roll_back(&fleet, &rollout, Value::Null);

    assert_json_contains(
        &result["rollouts"],
        json!([
            {"distributionSetId": previous_set, "targetCount": 2},
            {"distributionSetId": other_set, "targetCount": 1},
        ]),
    );
    for (device, set) in fleet.devices.iter().zip([previous_set, previous_set, other_set]) {
        assert_flashed_with(&fleet, device, set);
    }
}

#[test]
fn rollback_rollout_starts_without_approval_or_safety_and_keeps_policy_and_window() {
    let fields = json!({"safety": {}, "maintenanceWindow": build_maintenance_window(-5)});
    let (fleet, previous_set, rollout) =
        setup_rollout(2, merge_json(build_long_delay_policy(2), fields));
    install_updates(&fleet.devices);
    fleet.update_settings(json!({"rollout.approval.enabled": true, "rollout.safety.default": {}}));

    let id = roll_back(&fleet, &rollout, Value::Null)["rollouts"][0]["id"].take();

    let original = rollout.get_json();
    assert_json_contains(
        &fleet.api.get(&format!("/rollouts/{id}")).assert_status(200),
        json!({
            "status": "running", "distributionSetId": previous_set, "totalTargets": 2,
            "totalGroups": 1, "safety": false, "rollbackOf": rollout.id,
            "retry": original["retry"], "maintenanceWindow": original["maintenanceWindow"],
        }),
    );
    assert_eq!(original["rollbacks"], json!([id]));
}

#[test]
fn rollback_stops_rollout_and_flashes_no_untouched_target() {
    let (fleet, previous_set, rollout) = setup_rollout(2, json!({}));
    install_updates(&fleet.devices[..1]);

    assert_json_contains(&roll_back(&fleet, &rollout, Value::Null), build_result(previous_set, 1));

    rollout.wait_for_state(json!({"status": "stopped"}));
    assert_eq!(fleet.devices[1].poll_deployment_id(), None);
    assert_eq!(get_installed_state(&fleet, &fleet.devices[1]), json!([previous_set, false]));
}

#[test]
fn target_that_completes_begun_attempt_after_rollback_is_reflashed() {
    let (fleet, previous_set, rollout) = setup_rollout(1, json!({}));
    let attempt = fleet.devices[0].start_attempt();

    assert_json_contains(&roll_back(&fleet, &rollout, Value::Null), build_result(previous_set, 1));

    fleet.devices[0].report_success(attempt);
    assert_flashed_with(&fleet, &fleet.devices[0], previous_set);
}

#[test]
fn target_that_cancels_begun_attempt_is_reflashed() {
    let (fleet, previous_set, rollout) = setup_rollout(1, json!({}));
    let device = &fleet.devices[0];
    device.start_attempt();

    roll_back(&fleet, &rollout, Value::Null);

    let cancellation = device.poll_link_id("cancelAction").unwrap();
    send_cancel_feedback(device, cancellation, "closed", "success").assert_status(200);
    assert_flashed_with(&fleet, device, previous_set);
}

#[test]
fn target_awaiting_reboot_reports_its_result_and_is_then_reflashed() {
    let (fleet, previous_set, rollout) = setup_rollout(1, json!({}));
    let device = &fleet.devices[0];
    let attempt = device.start_attempt();
    device.report_image_written(attempt);

    assert_json_contains(&roll_back(&fleet, &rollout, Value::Null), build_result(previous_set, 1));

    assert_eq!(device.fetch_offered_deployment(), Some((attempt, "skip".into())));
    device.report_success(attempt);
    assert_eq!(get_installed_state(&fleet, device), json!([fleet.set, false]));
    assert_flashed_with(&fleet, device, previous_set);
}

#[test]
fn target_with_uncertain_set_is_reflashed() {
    let (fleet, previous_set, rollout) = setup_rollout(1, build_timeout_policy());
    time_out_attempt(&fleet, &fleet.devices[0]);

    assert_json_contains(&roll_back(&fleet, &rollout, Value::Null), build_result(previous_set, 1));

    assert_flashed_with(&fleet, &fleet.devices[0], previous_set);
}

#[test]
fn target_without_previous_set_is_skipped() {
    let fleet = Fleet::with_mock_clock(1);
    let rollout = start_bad_rollout(&fleet, json!({}));
    install_updates(&fleet.devices);

    assert_eq!(
        roll_back(&fleet, &rollout, Value::Null),
        json!({"rollouts": [], "skipped": {"noPreviousSet": 1, "setUnusable": 0, "superseded": 0}})
    );
}

#[test]
fn target_whose_previous_set_is_deleted_is_skipped() {
    let (fleet, previous_set, rollout) = setup_rollout(1, json!({}));
    install_updates(&fleet.devices);
    fleet.api.delete(&format!("/distributionsets/{previous_set}")).assert_status(204);

    assert_eq!(
        roll_back(&fleet, &rollout, Value::Null),
        json!({"rollouts": [], "skipped": {"noPreviousSet": 0, "setUnusable": 1, "superseded": 0}})
    );
}

#[test]
fn target_with_newer_installed_or_assigned_set_is_skipped() {
    let (fleet, _, rollout) = setup_rollout(2, json!({}));
    install_updates(&fleet.devices);
    let hotfix = fleet.create_release("hotfix");
    for device in &fleet.devices {
        fleet.assign_set(device, hotfix, json!({}));
    }
    install_updates(&fleet.devices[..1]);

    assert_eq!(
        roll_back(&fleet, &rollout, Value::Null),
        json!({"rollouts": [], "skipped": {"noPreviousSet": 0, "setUnusable": 0, "superseded": 2}})
    );
    assert_flashed_with(&fleet, &fleet.devices[1], hotfix);
}

#[test]
fn reinstallation_of_bad_set_keeps_previous_set() {
    let (fleet, previous_set, rollout) = setup_rollout(1, json!({}));
    install_updates(&fleet.devices);
    fleet.assign_set(&fleet.devices[0], fleet.set, json!({"reinstall": true}));
    install_updates(&fleet.devices);

    assert_json_contains(&roll_back(&fleet, &rollout, Value::Null), build_result(previous_set, 1));
}

#[test]
fn query_rolls_back_and_excludes_only_matching_targets() {
    let (fleet, previous_set, rollout) = setup_rollout(4, json!({}));
    install_updates(&fleet.devices[..2]);

    let result = roll_back(&fleet, &rollout, json!({"q": "id=in=(d0001,d0002)"}));

    assert_json_contains(&result, build_result(previous_set, 1));
    assert_json_contains(&rollout.get_json(), json!({"status": "running", "excluded": 2}));
    assert_eq!(fleet.devices[0].poll_deployment_id(), None);
    assert_flashed_with(&fleet, &fleet.devices[1], previous_set);
    assert_eq!(fleet.devices[2].poll_deployment_id(), None);
    assert_flashed_with(&fleet, &fleet.devices[3], fleet.set);
}

#[test]
fn dry_run_returns_plan_and_changes_nothing() {
    let (fleet, previous_set, rollout) = setup_rollout(2, json!({}));
    install_updates(&fleet.devices[..1]);
    fleet.advance_time(SECOND);
    let get_state = || ["/rollouts", "/actions"].map(|path| fleet.api.get(path).assert_status(200));
    let state_before = get_state();

    let result = roll_back(&fleet, &rollout, json!({"dryRun": true}));

    assert_eq!(result, build_result(previous_set, 1));
    assert_eq!(get_state(), state_before);
}

#[test]
fn previous_set_survives_action_cleanup() {
    let (fleet, previous_set, rollout) = setup_rollout(1, json!({}));
    install_updates(&fleet.devices);
    clean_up_actions(&fleet, 1);

    assert_json_contains(&roll_back(&fleet, &rollout, Value::Null), build_result(previous_set, 1));

    assert_flashed_with(&fleet, &fleet.devices[0], previous_set);
}

#[test]
fn uncertain_target_is_rolled_back_after_cleanup_of_its_action() {
    for collection in ["/rollouts", "/autoassignments"] {
        let (fleet, previous_set) = create_installed_fleet(1);
        let source = match collection {
            "/rollouts" => start_bad_rollout(&fleet, build_timeout_policy()),
            _ => fleet.start_auto_assignment(build_timeout_policy()),
        };
        time_out_attempt(&fleet, &fleet.devices[0]);
        clean_up_actions(&fleet, 1);

        let result = roll_back(&fleet, &source, Value::Null);

        assert_eq!(result["rollouts"][0]["distributionSetId"], previous_set, "{collection}");
    }
}

#[test]
fn finished_rollout_is_rolled_back() {
    let (fleet, previous_set, rollout) = setup_rollout(1, json!({}));
    install_updates(&fleet.devices);
    rollout.wait_for_state(json!({"status": "finished"}));

    roll_back(&fleet, &rollout, Value::Null);

    assert_flashed_with(&fleet, &fleet.devices[0], previous_set);
}

#[test]
fn auto_assignment_is_paused_and_rolled_back() {
    let (fleet, previous_set) = create_installed_fleet(2);
    let auto_assignment = fleet.start_auto_assignment(json!({}));
    install_updates(&fleet.devices[..1]);
    fleet.advance_time(SECOND);

    let result = roll_back(&fleet, &auto_assignment, Value::Null);

    assert_json_contains(&result, build_result(previous_set, 1));
    assert_eq!(auto_assignment.get_json()["status"], "paused");
    assert_flashed_with(&fleet, &fleet.devices[0], previous_set);
    fleet.advance_time(SECOND);
    assert_eq!(count_concurrent_offers(&fleet.devices), 0);
}

#[test]
fn repeat_with_idempotency_key_returns_first_response() {
    let (fleet, _, rollout) = setup_rollout(1, json!({}));
    install_updates(&fleet.devices);
    let api = fleet.api.with_header("Idempotency-Key", "key");
    let send_request = || api.post(&build_rollback_path(&rollout), json!({})).assert_status(200);

    assert_eq!(send_request(), send_request());

    assert_eq!(get_total_count(&fleet, "/rollouts"), 2);
}

#[test]
fn repeat_without_key_creates_no_rollout_during_or_after_first_rollback() {
    let (fleet, previous_set, rollout) = setup_rollout(1, json!({}));
    install_updates(&fleet.devices);
    roll_back(&fleet, &rollout, Value::Null);
    let expected = json!({"rollouts": [], "skipped": {"superseded": 1}});

    assert_json_contains(&roll_back(&fleet, &rollout, Value::Null), expected.clone());
    assert_flashed_with(&fleet, &fleet.devices[0], previous_set);
    fleet.advance_time(SECOND);
    assert_json_contains(&roll_back(&fleet, &rollout, Value::Null), expected);
}

#[test]
fn concurrent_requests_create_one_rollout() {
    let (fleet, _, rollout) = setup_rollout(3, json!({}));
    install_updates(&fleet.devices);
    let (api, path) = (&fleet.api, build_rollback_path(&rollout));

    run_concurrently(4, || api.post(&path, json!({})).assert_status(200));

    assert_eq!(get_total_count(&fleet, "/rollouts"), 2);
}

#[test]
fn rollback_repeated_after_sigkill_creates_each_action_once() {
    const DEVICE_COUNT: usize = 30;
    let mut fleet = Fleet::with_binary(DEVICE_COUNT);
    let previous_set = fleet.create_release("old");
    let targets = fleet.devices.iter().map(|device| json!({"id": device.id})).collect();
    let assignment_path = format!("/distributionsets/{previous_set}/assignedTargets?offline=true");
    fleet.api.post(&assignment_path, targets).assert_status(200);
    let path = build_rollback_path(&fleet.start_rollout(json!({})));
    install_updates(&fleet.devices);
    let api = fleet.api.with_header("Content-Type", "application/json");

    thread::scope(|scope| {
        scope.spawn(|| api.try_send_request("POST", &path, b"{}").is_ok());
        // This request delays the kill until approximately when the rollback is in progress.
        fleet.count_matches("/targets", "id==d*");
        fleet.server.kill();
    });
    fleet.restart();
    fleet.api.post(&path, json!({})).assert_status(200);

    wait_for_json(json!(DEVICE_COUNT), || json!(fleet.count_matches("/actions", "active==true")));
    assert_eq!(get_total_count(&fleet, "/rollouts"), 2);
    assert_eq!(get_total_count(&fleet, "/actions"), 3 * DEVICE_COUNT as i64);
    assert_flashed_with(&fleet, &fleet.devices[0], previous_set);
}

#[test]
fn audit_entry_records_user_and_reason() {
    let (fleet, _, rollout) = setup_rollout(1, json!({}));
    install_updates(&fleet.devices);

    roll_back(&fleet, &rollout, json!({"reason": "Boot loop"}));

    let entries = fleet.api.get("/audit?q=operation==roll_back_rollout").assert_status(200);
    assert_eq!(collect_field(&entries, "user"), json!(["admin"]));
    assert_message_contains(entries["content"][0]["details"].as_str().unwrap(), "Boot loop");
}

#[test]
fn unknown_key_or_invalid_query_is_rejected_by_name() {
    let (fleet, _, rollout) = setup_rollout(1, json!({}));
    for (body, expected_text) in
        [(json!({"dryrun": true}), "dryrun"), (json!({"q": "colour==red"}), "colour")]
    {
        let error = fleet.api.post(&build_rollback_path(&rollout), body).assert_status(400);
        assert_message_contains(error["message"].as_str().unwrap(), expected_text);
    }
    assert_eq!(rollout.get_json()["status"], "running");
}

#[test]
fn rollback_of_deleted_rollout_is_rejected() {
    let (fleet, _, rollout) = setup_rollout(1, json!({}));
    install_updates(&fleet.devices);
    fleet.api.delete(&rollout.path).assert_status(204);
    rollout.wait_for_state(json!({"status": "deleted"}));

    fleet.api.post(&build_rollback_path(&rollout), Value::Null).assert_error(404, NOT_FOUND);
}

#[test]
fn reported_failures_trigger_automatic_rollback() {
    let (fleet, previous_set, rollout) = setup_rollout(5, build_automatic_rollback_options());
    install_updates(&fleet.devices[..1]);

    fail_updates(&fleet.devices[1..4], "Installation failed !");

    rollout.wait_for_state(json!({"status": "stopped"}));
    assert_flashed_with(&fleet, &fleet.devices[0], previous_set);
    assert_eq!(fleet.count_matches("/audit", "operation==roll_back_automatically"), 1);
}

#[test]
fn fallbacks_trigger_automatic_rollback() {
    let (fleet, previous_set, rollout) = setup_rollout(5, build_automatic_rollback_options());
    install_updates(&fleet.devices[..1]);

    for device in &fleet.devices[1..4] {
        let attempt = device.start_attempt();
        device.report_image_written(attempt);
        device.report_failure(attempt, &["Update Failed."]);
    }

    rollout.wait_for_state(json!({"status": "stopped"}));
    assert_flashed_with(&fleet, &fleet.devices[0], previous_set);
    assert_eq!(count_concurrent_offers(&fleet.devices), 0);
}

#[test]
fn silence_never_triggers_automatic_rollback() {
    let (fleet, _, rollout) = setup_rollout(5, build_automatic_rollback_options());
    install_updates(&fleet.devices[..4]);

    fleet.advance_time(901 * SECOND);
    fleet.advance_time(2 * HOUR);

    assert_json_contains(&rollout.get_json(), build_paused_state("silence"));
    assert_eq!(get_total_count(&fleet, "/rollouts"), 1);
}
