//! No new attempt begins in a paused or stopped rollout.

use crate::support::fleet::*;

#[track_caller]
fn assert_no_offers(devices: &[Device]) {
    assert_eq!(devices.iter().filter_map(Device::poll_deployment_id).count(), 0);
}

#[test]
fn error_threshold_in_last_group_pauses_rollout_synchronously() {
    let fleet = Fleet::with_mock_clock(20);
    let rollout = fleet.start_rollout(build_equal_groups(1, 50, 5));

    fail_updates(&fleet.devices[..2], HTTP_503_MESSAGE);

    assert_no_offers(&fleet.devices[2..]);
    assert_json_contains(
        &rollout.get_json(),
        merge_json(
            build_paused_state("errorThreshold"),
            build_status_counts(json!({"running": 18})),
        ),
    );
    assert_eq!(fleet.get_metric("harrier_rollouts_paused{reason=\"errorThreshold\"}"), 1.0);
    rollout.send_command("stop");
    rollout.wait_for_state(json!({"status": "stopped", "pauseReason": null}));
    assert_no_offers(&fleet.devices[2..]);
}

#[test]
fn rollout_finishes_if_last_action_exceeds_error_threshold() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout = fleet.start_rollout(build_equal_groups(1, 50, 50));

    fail_updates(&fleet.devices, HTTP_503_MESSAGE);

    rollout.wait_for_state(json!({"status": "finished", "pauseReason": null}));
    rollout.try_send_command("pause").assert_error(400, ROLLOUT_ILLEGAL_STATE);
    rollout.try_send_command("stop").assert_error(400, ROLLOUT_ILLEGAL_STATE);
}

#[test]
fn finished_rollout_with_open_retry_can_be_paused_and_stopped() {
    let fleet = Fleet::with_mock_clock(1);
    let (rollout, device) = (fleet.start_rollout(json!({})), &fleet.devices[0]);
    let action = fail_next_attempt(device);
    rollout.wait_for_state(json!({"status": "finished"}));
    retry_action(&fleet, action, Value::Null).assert_status(200);

    rollout.send_command("pause");
    assert_eq!(device.poll_deployment_id(), None);
    rollout.send_command("resume");
    assert!(device.poll_deployment_id().is_some());
    rollout.send_command("stop");

    assert_eq!(device.poll_deployment_id(), None);
    rollout.wait_for_state(json!({"status": "stopped"}));
}

#[test]
fn pause_holds_unstarted_attempts_across_restart() {
    let mut fleet = Fleet::with_binary(3);
    let resource = fleet.start_rollout(json!({})).get_json();
    let (begun, polled) =
        (fleet.devices[0].start_attempt(), fleet.devices[1].poll_deployment_id().unwrap());

    SourceHandle::from_server(&fleet, &resource).send_command("pause");
    fleet.kill_and_restart();

    let rollout = SourceHandle::from_server(&fleet, &resource);
    assert_json_contains(&rollout.get_json(), build_paused_state("operator"));
    assert_no_offers(&fleet.devices[1..]);
    fleet.devices[1].fetch_deployment(polled).assert_error(404, NOT_FOUND);
    assert_eq!(fleet.devices[0].fetch_offered_deployment(), Some((begun, "forced".into())));
    fleet.devices[0].report_success(begun);
    rollout.send_command("resume");
    install_updates(&fleet.devices[1..]);
    rollout.wait_for_state(json!({"status": "finished"}));
}

#[test]
fn window_opening_during_pause_starts_no_installation_or_timeout() {
    let fleet = Fleet::with_mock_clock(1);
    let (window, opens_at) = build_upcoming_window(600);
    let policy = json!({"maxRetries": 0, "attemptTimeoutSeconds": 1});
    let rollout = fleet.start_rollout(json!({"maintenanceWindow": window, "retry": policy}));
    let device = &fleet.devices[0];
    let (id, update) = device.fetch_offered_deployment().unwrap();
    assert_eq!(update, "skip");

    rollout.send_command("pause");
    fleet.advance_time_to(opens_at);
    for _ in 0..3 {
        fleet.advance_time(SECOND);
    }

    assert_eq!(device.poll_deployment_id(), None);
    device.fetch_deployment(id).assert_error(404, NOT_FOUND);
    rollout.send_command("resume");
    assert_eq!(device.fetch_offered_deployment(), Some((id, "forced".into())));
    assert_times_out_at(&fleet, id, get_epoch_millis() + 1000);
}

#[test]
fn pause_holds_confirmation_request() {
    let fleet = Fleet::with_mock_clock(1);
    fleet.update_settings(json!({"user.confirmation.flow.enabled": true}));
    let (rollout, device) = (fleet.start_rollout(json!({})), &fleet.devices[0]);
    let id = device.poll_link_id("confirmationBase").unwrap();

    rollout.send_command("pause");

    assert_eq!(device.poll_link_id("confirmationBase"), None);
    device.ddi.get(&format!("/confirmationBase/{id}")).assert_error(404, NOT_FOUND);
}

#[test]
fn manual_retry_bypasses_current_pause_but_not_later_pause() {
    let fleet = Fleet::with_mock_clock(2);
    let (rollout, device) = (fleet.start_rollout(build_equal_groups(1, 50, 0)), &fleet.devices[0]);
    let action = fail_next_attempt(device);

    retry_action(&fleet, action, Value::Null).assert_status(200);
    assert!(device.poll_deployment_id().is_some());
    fleet.advance_time(MILLISECOND);
    rollout.send_command("resume");
    rollout.send_command("pause");

    assert_eq!(device.poll_deployment_id(), None);
}

#[test]
fn stopping_or_deleting_paused_source_cancels_held_actions() {
    for (collection, command) in
        [("/rollouts", "stop"), ("/rollouts", "delete"), ("/autoassignments", "delete")]
    {
        let fleet = Fleet::with_mock_clock(3);
        let source = fleet.create_source(
            collection,
            merge_json(build_short_delay_policy(3), json!({"startAt": 1})),
        );
        let [retrying, unstarted, begun] = &fleet.devices[..] else { unreachable!() };
        fail_next_attempt(retrying);
        begun.start_attempt();
        source.send_command("pause");
        assert_eq!(fleet.poll_hold_reason(retrying), "pause");

        let expected_status = if command == "stop" {
            source.send_command("stop");
            "canceling"
        } else {
            fleet.api.delete(&source.path).assert_status(204);
            "canceled"
        };

        assert_no_offers(&fleet.devices[..2]);
        wait_for_json(json!({"status": "canceled"}), || fleet.get_latest_action(retrying));
        wait_for_json(json!({"status": expected_status}), || fleet.get_latest_action(unstarted));
        fleet.wait_for_background_tasks();
        assert_no_offers(&fleet.devices[..2]);
        assert_eq!(begun.poll_deployment_id().is_some(), collection == "/autoassignments");
    }
}

#[test]
fn stopped_rollout_is_not_offered_after_device_rejects_cancellation() {
    let fleet = Fleet::with_mock_clock(1);
    let (rollout, device) = (fleet.start_rollout(json!({})), &fleet.devices[0]);
    rollout.send_command("stop");
    rollout.wait_for_state(json!({"status": "stopped"}));

    send_cancel_feedback(device, device.poll_link_id("cancelAction").unwrap(), "rejected", "none")
        .assert_status(200);

    assert_eq!(device.poll_deployment_id(), None);
    assert_json_contains(&fleet.get_latest_action(device), json!({"status": "canceled"}));
}
