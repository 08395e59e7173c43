//! Concurrent changes to the targets of a running rollout.

use crate::support::fleet::*;
use std::thread;

#[test]
fn manual_assignment_cancels_rollout_action() {
    let fleet = Fleet::with_devices(4);
    let rollout = fleet
        .start_rollout(merge_json(build_equal_groups(2, 100, 100), build_long_delay_policy(1)));
    let [waiting, installing, scheduled, offline_updated] = &fleet.devices[..] else {
        unreachable!()
    };
    fail_next_attempt(waiting);
    let running_attempt = installing.start_attempt();
    let other_set = fleet.create_release("2");
    let offline = format!("/targets/{}/assignedDS?offline=true", offline_updated.id);
    fleet.api.post(&offline, json!({"id": other_set})).assert_status(200);
    for device in [scheduled, waiting, installing] {
        fleet.assign_set(device, other_set, json!({}));
    }
    assert_json_contains(
        &rollout.get_json(),
        build_status_counts(json!({"cancelled": 3, "running": 1})),
    );

    send_cancel_feedback(installing, running_attempt, "closed", "success").assert_status(200);
    rollout.wait_for_state(merge_json(
        json!({"status": "finished"}),
        build_status_counts(json!({"cancelled": 4})),
    ));
    for device in &fleet.devices[..3] {
        let id = device.start_attempt();
        device.report_image_written(id);
        device.report_success(id);
    }
    for device in &fleet.devices {
        assert_eq!(get_target_state(&fleet, device), json!(["in_sync", other_set, other_set]));
    }
    rollout.assert_counts_match_actions();
}

#[test]
fn installed_base_request_keeps_target_in_rollout() {
    let fleet = Fleet::with_devices(2);
    let (factory, second_device) = (fleet.create_release("0"), &fleet.devices[1]);
    fleet.start_rollout(build_equal_groups(2, 100, 0));

    second_device
        .ddi
        .put("/installedBase", json!({"name": "firmware", "version": "0"}))
        .assert_status(201);

    assert_eq!(get_target_state(&fleet, second_device), json!(["in_sync", factory, factory]));
    install_updates(&fleet.devices);
    assert_eq!(get_target_state(&fleet, second_device), json!(["in_sync", fleet.set, fleet.set]));
}

#[test]
fn deleted_targets_do_not_block_rollout() {
    let fleet = Fleet::with_devices(6);
    let delete =
        |device: &Device| fleet.api.delete(&format!("/targets/{}", device.id)).assert_status(204);
    let rollout = fleet
        .create_rollout(merge_json(build_equal_groups(3, 100, 100), build_long_delay_policy(1)));
    delete(&fleet.devices[5]);
    let duplicate = fleet.create_device(&fleet.devices[5].id);
    rollout.send_command("start");
    fail_next_attempt(&fleet.devices[0]);
    install_updates(&fleet.devices[1..2]);
    for n in [2, 3, 0] {
        delete(&fleet.devices[n]);
    }

    install_updates(&fleet.devices[4..5]);
    let counts = build_status_counts(json!({"finished": 2, "notstarted": 4}));
    rollout.wait_for_state(merge_json(json!({"status": "finished", "totalTargets": 6}), counts));
    assert_eq!(duplicate.poll_deployment_id(), None);
    rollout.assert_counts_match_actions();
}

#[test]
fn newer_rollout_cancels_unfinished_actions_of_older_rollout() {
    let fleet = Fleet::with_devices(2);
    let older = fleet.start_rollout(build_equal_groups(2, 100, 0));
    let set = fleet.create_release("2");
    let newer = fleet.start_rollout(json!({"distributionSetId": set}));
    let canceling = &fleet.devices[0];
    send_cancel_feedback(
        canceling,
        canceling.poll_link_id("cancelAction").unwrap(),
        "closed",
        "success",
    )
    .assert_status(200);
    install_updates(&fleet.devices);

    older.wait_for_state(merge_json(
        json!({"status": "finished"}),
        build_status_counts(json!({"cancelled": 2})),
    ));
    newer.wait_for_state(merge_json(
        json!({"status": "finished"}),
        build_status_counts(json!({"finished": 2})),
    ));
    assert_eq!(get_target_state(&fleet, &fleet.devices[1]), json!(["in_sync", set, set]));
}

#[test]
fn second_rollout_of_same_set_counts_success_only_after_feedback() {
    let fleet = Fleet::with_devices(4);
    let first = fleet
        .start_rollout(merge_json(build_equal_groups(1, 100, 100), build_long_delay_policy(1)));
    let [succeeding, failing, waiting, unstarted] = &fleet.devices[..] else { unreachable!() };
    let (succeeding_attempt, failing_attempt) =
        (succeeding.start_attempt(), failing.start_attempt());
    fail_next_attempt(waiting);

    let second = fleet.start_rollout(build_equal_groups(1, 100, 100));
    assert_json_contains(
        &second.get_json(),
        build_status_counts(json!({"running": 4, "finished": 0})),
    );
    assert_eq!(succeeding.poll_deployment_id(), Some(succeeding_attempt));
    succeeding.report_success(succeeding_attempt);
    assert_eq!(succeeding.poll_deployment_id(), None, "one install serves both");
    failing.report_failure(failing_attempt, &[HTTP_503_MESSAGE]);
    send_cancel_feedback(
        unstarted,
        unstarted.poll_link_id("cancelAction").unwrap(),
        "closed",
        "success",
    )
    .assert_status(200);
    assert_json_contains(
        &second.get_json(),
        build_status_counts(json!({"running": 3, "finished": 1})),
    );
    assert_eq!(get_target_state(&fleet, waiting), json!(["pending", fleet.set, null]));

    install_updates(&fleet.devices[1..]);
    let counts = build_status_counts(json!({"finished": 1, "error": 1, "cancelled": 2}));
    first.wait_for_state(merge_json(json!({"status": "finished"}), counts));
    second.wait_for_state(merge_json(
        json!({"status": "finished"}),
        build_status_counts(json!({"finished": 4})),
    ));
    first.assert_counts_match_actions();
    second.assert_counts_match_actions();
}

#[test]
fn rollout_without_window_supersedes_action_waiting_for_window() {
    let fleet = Fleet::with_devices(1);
    let device = &fleet.devices[0];
    fleet.start_rollout(json!({"maintenanceWindow": build_maintenance_window(600)}));
    let downloaded = device.start_attempt();

    fleet.start_rollout(json!({}));

    assert_eq!(device.poll_link_id("cancelAction"), Some(downloaded));
    send_cancel_feedback(device, downloaded, "closed", "success").assert_status(200);
    let offer = device.fetch_deployment(device.poll_deployment_id().unwrap()).assert_status(200);
    assert_eq!(offer["deployment"]["update"], "forced");
}

/// Polls and handles the response. If `should_fail` is set, reports a failure and clears it.
fn run_poll_cycle(device: &Device, should_fail: &mut bool) {
    if let Some(id) = device.poll_link_id("cancelAction") {
        send_cancel_feedback(device, id, "closed", "success").assert_status(200);
    } else if let Some(id) =
        device.poll_deployment_id().filter(|id| device.fetch_deployment(*id).status == 200)
    {
        if std::mem::take(should_fail) {
            device.report_failure(id, &[HTTP_503_MESSAGE])
        } else {
            device.report_success(id)
        }
    }
}

#[test]
fn counts_stay_consistent_under_concurrent_feedback_and_commands() {
    let fleet = Fleet::with_devices(36);
    let rollout = fleet
        .create_rollout(merge_json(build_budget_options(0, 3), build_equal_groups(3, 50, 100)));
    let other_set = fleet.create_release("2");
    let (server, rollout) = (&fleet.server, &rollout);
    let (deleted, remaining) = fleet.devices.split_at(4);
    rollout.send_command("start");

    thread::scope(|scope| {
        for chunk in remaining.chunks(8) {
            scope.spawn(move || {
                let mut should_fail: Vec<bool> = (0..chunk.len()).map(|n| n % 2 == 0).collect();
                wait_until("the end", || {
                    chunk
                        .iter()
                        .zip(&mut should_fail)
                        .for_each(|(device, should_fail)| run_poll_cycle(device, should_fail));
                    let resource = rollout.get_json();
                    assert!(get_integer(&resource["retries"]["inFlight"]) <= 3, "{resource}");
                    (resource["status"] == "finished").then_some(())
                });
            });
        }
        // Reassigns only devices that do not fail: the failure of a superseded action is not retried.
        for (deleted, reassigned) in deleted.iter().zip(remaining.iter().skip(1).step_by(8)) {
            rollout.send_command("pause");
            server.assign_set(reassigned, other_set, json!({}));
            rollout.send_command("resume");
            server.api.delete(&format!("/targets/{}", deleted.id)).assert_status(204);
        }
    });

    assert_json_contains(
        &rollout.get_json(),
        build_status_counts(json!({"running": 0, "scheduled": 0, "error": 0, "notstarted": 4})),
    );
    rollout.assert_counts_match_actions();
}
