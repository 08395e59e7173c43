//! The recorded installed set stays correct when an update is interrupted around the reboot.

use crate::support::fleet::*;

fn build_timeout_policy(retries: u32) -> Value {
    set_policy_field(build_short_delay_policy(retries), "attemptTimeoutSeconds", json!(1))
}

#[track_caller]
fn assert_awaits_result(device: &Device, id: i64) {
    assert_eq!(device.fetch_offered_deployment(), Some((id, "skip".into())));
}

/// Advances the clock to the timeout of `build_timeout_policy`.
#[track_caller]
fn advance_to_timeout(fleet: &Fleet, action: i64) {
    assert_times_out_at(fleet, action, get_epoch_millis() + 1000);
}

/// Writes the image of `fleet.set` on the first device, then force-cancels the action.
#[track_caller]
fn force_cancel_written_image(fleet: &Fleet) {
    let device = &fleet.devices[0];
    let action = fleet.assign_set(device, fleet.set, json!({}));
    device.report_image_written(device.start_attempt());
    cancel_action(fleet, device, action).assert_status(204);
    force_cancel_action(fleet, device, action).assert_status(204);
}

#[test]
fn interruption_does_not_lose_post_reboot_feedback() {
    for interruption in ["stop", "pause", "cancel", "assign", "autoclose"] {
        let (fleet, _) = create_installed_fleet(1);
        let (rollout, device) = (fleet.start_rollout(json!({})), &fleet.devices[0]);
        let id = device.start_attempt();
        device.report_image_written(id);

        match interruption {
            "stop" | "pause" => rollout.send_command(interruption),
            "cancel" => drop(cancel_action(&fleet, device, id).assert_status(204)),
            _ => {
                let autoclose = interruption == "autoclose";
                fleet.update_settings(json!({"repository.actions.autoclose.enabled": autoclose}));
                fleet.assign_set(device, fleet.create_release("newer"), json!({"weight": 1000}));
            }
        }
        fleet.wait_for_background_tasks();

        assert_awaits_result(device, id);
        device.report_success(id);
        assert_json_contains(&fleet.get_action(id), json!({"status": "finished"}));
        assert_eq!(
            get_installed_state(&fleet, device),
            json!([fleet.set, false]),
            "{interruption}"
        );
        rollout.assert_counts_match_actions();
    }
}

#[test]
fn duplicate_post_reboot_feedback_does_not_finish_rollback() {
    let (fleet, previous_set) = create_installed_fleet(1);
    let (rollout, device) = (fleet.start_rollout(json!({})), &fleet.devices[0]);
    let id = device.start_attempt();
    device.report_image_written(id);
    rollout.send_command("stop");
    let rollback = fleet.start_rollout(json!({"distributionSetId": previous_set}));

    assert_awaits_result(device, id);
    device.report_success(id);

    // The device resends its feedback, as it would after a lost response.
    let next = device.start_attempt();
    device.report_success(next);

    assert_json_contains(&rollback.get_json(), build_status_counts(json!({"running": 1})));
    assert_eq!(get_installed_state(&fleet, device), json!([fleet.set, false]));
    device.report_image_written(next);
    device.report_success(next);
    assert_eq!(get_target_state(&fleet, device), json!(["in_sync", previous_set, previous_set]));
}

#[test]
fn success_after_timeout_finishes_action_without_reflash() {
    for retries in [0, 3] {
        let fleet = Fleet::with_mock_clock(1);
        let device = &fleet.devices[0];
        let action = fleet.assign_set(device, fleet.set, build_timeout_policy(retries));
        device.report_image_written(device.start_attempt());
        advance_to_timeout(&fleet, action);
        fleet.advance_time(SECOND);
        assert_eq!(get_installed_state(&fleet, device), json!([null, true]));

        assert_awaits_result(device, action);
        device.report_success(action);

        assert_json_contains(&fleet.get_action(action), json!({"status": "finished"}));
        assert_eq!(get_target_state(&fleet, device), json!(["in_sync", fleet.set, fleet.set]));
        assert_eq!(get_installed_state(&fleet, device), json!([fleet.set, false]));
        assert_eq!(device.poll_deployment_id(), None);
    }
}

#[test]
fn timed_out_attempt_is_offered_before_newer_assignment() {
    let fleet = Fleet::with_mock_clock(1);
    let device = &fleet.devices[0];
    let action = fleet.assign_set(device, fleet.set, build_timeout_policy(3));
    device.report_image_written(device.start_attempt());
    advance_to_timeout(&fleet, action);
    let newer = fleet.assign_set(device, fleet.create_release("newer"), json!({}));

    assert_awaits_result(device, action);
    device.report_success(action);

    assert_eq!(get_installed_state(&fleet, device), json!([fleet.set, false]));
    assert_eq!(device.fetch_offered_deployment(), Some((newer, "forced".into())));
}

#[test]
fn post_install_timeouts_count_toward_error_threshold_despite_retries() {
    let fleet = Fleet::with_mock_clock(4);
    let rollout =
        fleet.start_rollout(merge_json(build_equal_groups(1, 50, 25), build_timeout_policy(3)));
    let ids = [0, 1].map(|index| fleet.devices[index].start_attempt());
    for (device, id) in fleet.devices.iter().zip(ids) {
        device.report_image_written(id);
    }

    rollout.wait_for_state(merge_json(
        build_paused_state("errorThreshold"),
        build_status_counts(json!({"error": 0})),
    ));

    for (device, id) in fleet.devices.iter().zip(ids) {
        assert_awaits_result(device, id);
        device.report_success(id);
    }
    rollout.send_command("resume");
    install_updates(&fleet.devices[2..]);
    rollout.wait_for_state(merge_json(
        json!({"status": "finished"}),
        build_status_counts(json!({"finished": 4})),
    ));
}

#[test]
fn skip_after_reboot_sets_installed_uncertain_and_starts_rollback() {
    let (fleet, previous_set) = create_installed_fleet(1);
    let device = &fleet.devices[0];
    let action = fleet.assign_set(device, fleet.set, json!({}));
    device.report_image_written(device.start_attempt());
    let rollback = fleet.assign_set(device, previous_set, json!({}));

    send_skipped_feedback(device, action);

    assert_json_contains(&fleet.get_action(action), json!({"status": "canceled"}));
    assert_eq!(get_installed_state(&fleet, device), json!([previous_set, true]));
    assert_eq!(device.fetch_offered_deployment(), Some((rollback, "forced".into())));
    device.report_image_written(rollback);
    device.report_success(rollback);
    assert_eq!(get_installed_state(&fleet, device), json!([previous_set, false]));
}

#[test]
fn skip_after_timeout_starts_retry() {
    let fleet = Fleet::with_mock_clock(1);
    let device = &fleet.devices[0];
    let action = fleet.assign_set(device, fleet.set, build_timeout_policy(3));
    device.report_image_written(device.start_attempt());
    advance_to_timeout(&fleet, action);

    send_skipped_feedback(device, action);

    assert_ne!(device.start_attempt(), action);
}

#[test]
fn repeated_lost_results_are_limited_by_max_retries() {
    let fleet = Fleet::with_mock_clock(1);
    let device = &fleet.devices[0];
    let action = fleet.assign_set(device, fleet.set, build_short_delay_policy(1));

    for _ in 0..2 {
        let id = device.start_attempt();
        device.report_image_written(id);
        assert_awaits_result(device, id);
        send_skipped_feedback(device, id);
    }

    assert_json_contains(
        &fleet.get_action(action),
        json!({"status": "error", "retry": {"state": "exhausted"}}),
    );
    assert_eq!(device.poll_deployment_id(), None);
}

#[test]
fn only_begun_attempt_without_result_sets_installed_uncertain() {
    let (fleet, previous_set) = create_installed_fleet(3);
    let [canceled, failed, _offline] = &fleet.devices[..] else { unreachable!() };
    let rollout = fleet.start_rollout(build_equal_groups(1, 50, 100));
    let id = canceled.start_attempt();
    fail_next_attempt(failed);

    rollout.send_command("stop");
    rollout.wait_for_state(json!({"status": "stopped"}));
    send_cancel_feedback(canceled, id, "closed", "success").assert_status(200);

    let uncertain = fleet
        .api
        .get_with_query("/targets", &[("q", "installedUncertain==true")])
        .assert_status(200);
    assert_eq!(collect_field(&uncertain, "controllerId"), json!([canceled.id]));
    assert_eq!(fleet.get_metric("harrier_targets_installed_uncertain"), 1.0);
    let rollback = fleet.start_rollout(json!({"distributionSetId": previous_set}));
    assert_json_contains(
        &rollback.get_json(),
        build_status_counts(json!({"running": 1, "finished": 2})),
    );
    assert_eq!(get_target_state(&fleet, failed), json!(["in_sync", previous_set, previous_set]));
}

#[test]
fn repeated_startup_success_is_attributed_to_earlier_attempt() {
    let (fleet, previous_set) = create_installed_fleet(1);
    let device = &fleet.devices[0];
    force_cancel_written_image(&fleet);
    let rollback = fleet.assign_set(device, previous_set, json!({}));

    for _ in 0..2 {
        device.report_success(device.start_attempt());

        assert_eq!(get_installed_state(&fleet, device), json!([fleet.set, false]));
        assert_json_contains(&fleet.get_action(rollback), json!({"active": true}));
    }
    device.report_image_written(rollback);
    device.report_success(rollback);
    assert_eq!(get_target_state(&fleet, device), json!(["in_sync", previous_set, previous_set]));
}

#[test]
fn startup_success_finishes_new_action_for_same_set() {
    let fleet = Fleet::with_mock_clock(1);
    let device = &fleet.devices[0];
    force_cancel_written_image(&fleet);
    let new_action = fleet.assign_set(device, fleet.set, json!({}));

    device.report_success(device.start_attempt());

    assert_json_contains(&fleet.get_action(new_action), json!({"status": "finished"}));
    assert_eq!(get_installed_state(&fleet, device), json!([fleet.set, false]));
}

#[test]
fn installed_base_request_clears_installed_uncertain() {
    let (fleet, previous_set) = create_installed_fleet(1);
    let device = &fleet.devices[0];
    force_cancel_written_image(&fleet);

    device
        .ddi
        .put("/installedBase", json!({"name": "firmware", "version": "old"}))
        .assert_status(201);

    assert_eq!(get_installed_state(&fleet, device), json!([previous_set, false]));
}

#[test]
fn startup_success_after_installed_base_request_does_not_finish_rollback() {
    let (fleet, previous_set) = create_installed_fleet(1);
    let device = &fleet.devices[0];
    force_cancel_written_image(&fleet);
    device
        .ddi
        .put("/installedBase", json!({"name": "firmware", "version": "1"}))
        .assert_status(201);
    let rollback = fleet.assign_set(device, previous_set, json!({}));

    device.report_success(device.start_attempt());

    assert_json_contains(&fleet.get_action(rollback), json!({"active": true}));
    assert_eq!(get_installed_state(&fleet, device), json!([fleet.set, false]));
}

#[test]
fn startup_failure_after_failed_rollback_attempt_is_not_fallback() {
    let (fleet, previous_set) = create_installed_fleet(1);
    let device = &fleet.devices[0];
    force_cancel_written_image(&fleet);
    let rollback = fleet.assign_set(device, previous_set, build_short_delay_policy(1));
    fail_next_attempt(device);

    device.report_failure(device.start_attempt(), &["Update Failed."]);

    assert_json_contains(&fleet.get_action(rollback), json!({"active": true}));
    assert_eq!(get_installed_state(&fleet, device), json!([previous_set, true]));
}

#[test]
fn result_of_deleted_action_updates_installed_set() {
    let (fleet, _) = create_installed_fleet(1);
    let device = &fleet.devices[0];
    force_cancel_written_image(&fleet);
    let deleted_action = get_integer(&fleet.get_latest_action(device)["id"]);
    fleet.api.delete(&format!("/actions/{deleted_action}")).assert_status(204);

    device.report_success(deleted_action);

    assert_eq!(get_installed_state(&fleet, device), json!([fleet.set, false]));
}

#[test]
fn rollback_does_not_flash_device_that_never_fetched_release() {
    let (fleet, previous_set) = create_installed_fleet(1);
    let device = &fleet.devices[0];
    let faulty_action = fleet.assign_set(device, fleet.set, json!({}));

    let rollback = fleet.start_rollout(json!({"distributionSetId": previous_set}));

    rollback.wait_for_state(merge_json(
        json!({"status": "finished"}),
        build_status_counts(json!({"finished": 1})),
    ));
    send_cancel_feedback(device, faulty_action, "rejected", "none").assert_status(200);
    assert_eq!(device.poll_deployment_id(), None);
    assert_eq!(get_target_state(&fleet, device), json!(["in_sync", previous_set, previous_set]));
}

#[test]
fn reinstall_offers_already_installed_set() {
    let (fleet, previous_set) = create_installed_fleet(2);
    let [assigned, rolled_out] = &fleet.devices[..] else { unreachable!() };

    let action = fleet.assign_set(assigned, previous_set, json!({"reinstall": true}));
    let fields = json!({"distributionSetId": previous_set, "targetFilterQuery": "id==d0001", "reinstall": true});
    let rollout = fleet.start_rollout(fields);

    assert_eq!(assigned.poll_deployment_id(), Some(action));
    assert!(rolled_out.poll_deployment_id().is_some());
    assert_json_contains(&rollout.get_json(), json!({"reinstall": true}));
    let auto_assignment =
        fleet.api.post("/autoassignments", fleet.build_source_body(json!({"reinstall": true})));
    assert_message_contains(&auto_assignment.assert_error(400, CONSTRAINT_VIOLATION), "reinstall");
}

#[test]
fn success_outside_window_finishes_action_unless_skipped() {
    let (server, device, set, action) =
        setup_mock_clock_device(json!({"maintenanceWindow": build_maintenance_window(600)}));
    assert_eq!(device.fetch_offered_deployment(), Some((action, "skip".into())));
    for detail in ["Skipped Update.", "Update (download-only) completed."] {
        device
            .send_feedback(action, Device::build_feedback("closed", "success", None, &[detail]))
            .assert_status(200);
        assert_json_contains(&server.get_action(action), json!({"active": true}));
    }

    device
        .send_feedback(action, Device::build_feedback("closed", "success", None, &[]))
        .assert_status(200);

    assert_eq!(get_target_state(&server, &device), json!(["in_sync", set, set]));
}

#[test]
fn success_of_download_only_action_sets_status_downloaded() {
    let (server, device, _, action) = setup_mock_clock_device(json!({"type": "downloadonly"}));

    device.report_success(action);

    assert_json_contains(&server.get_action(action), json!({"status": "downloaded"}));
    assert_eq!(get_installed_state(&server, &device), json!([null, false]));
}
