//! The webhook events for failed, silent and fallen-back devices, and for their containment.

use crate::support::fleet::*;
use crate::support::webhook_receiver::WebhookReceiver;

const INSTALL_FAILURE_MESSAGE: &str = "Installation failed !";

fn start_receiver(fleet: &Fleet) -> WebhookReceiver {
    let receiver = WebhookReceiver::start();
    receiver.create_webhook(&fleet.api, json!({"batchSeconds": 1}));
    receiver
}

fn start_rollout_with_safety(fleet: &Fleet) -> SourceHandle {
    fleet.start_rollout(merge_json(build_equal_groups(1, 100, 100), json!({"safety": {}})))
}

#[test]
fn failed_direct_assignments_without_policy_are_batched_into_one_event() {
    let fleet = Fleet::with_mock_clock(3);
    let receiver = start_receiver(&fleet);
    let actions = fleet.devices.iter().map(|device| {
        json!({"id": fleet.assign_set(device, fleet.set, json!({})), "controllerId": device.id})
    });
    let actions: Value = actions.collect();

    fail_updates(&fleet.devices, INSTALL_FAILURE_MESSAGE);

    assert_json_contains(
        &receiver.wait_for_event("action.failed"),
        json!({"count": 3, "source": null, "actions": actions}),
    );
}

#[test]
fn silent_event_lists_only_devices_that_did_not_return() {
    let fleet = Fleet::with_mock_clock(2);
    let (receiver, rollout) = (start_receiver(&fleet), start_rollout_with_safety(&fleet));
    install_updates(&fleet.devices);
    fleet.advance_time(60 * SECOND);
    fleet.devices[0].send_poll();

    fleet.advance_time(900 * SECOND);

    assert_json_contains(
        &receiver.wait_for_event("action.silent"),
        json!({"count": 1, "source": {"id": rollout.id}, "actions": [{"controllerId": "d0001"}]}),
    );
}

#[test]
fn repeated_fallback_report_is_one_event() {
    let (fleet, _) = create_installed_fleet(1);
    let (receiver, rollout) = (start_receiver(&fleet), start_rollout_with_safety(&fleet));
    let device = &fleet.devices[0];
    let action = device.start_attempt();
    device.report_success(action);

    for _ in 0..2 {
        device.report_failure(action, &["The health check failed."]);
    }

    assert_json_contains(
        &receiver.wait_for_event("action.fallback"),
        json!({"count": 1, "source": {"id": rollout.id}, "actions": [{"id": action}]}),
    );
}

#[test]
fn rolled_back_event_names_original_rollout() {
    let (fleet, _) = create_installed_fleet(2);
    let (receiver, rollout) = (start_receiver(&fleet), start_rollout_with_safety(&fleet));
    install_updates(&fleet.devices[..1]);

    fleet.api.post(&format!("{}/rollback", rollout.path), Value::Null).assert_status(200);

    assert_json_contains(
        &receiver.wait_for_event("rollout.rolledBack"),
        json!({
            "count": 1, "source": {"type": "rollout", "id": rollout.id},
            "totalTargets": 2, "totalTargetsPerStatus": {"finished": 1},
        }),
    );
}

#[test]
fn paused_event_has_failure_rate_reason_and_counts() {
    let fleet = Fleet::with_mock_clock(15);
    let (receiver, rollout) = (start_receiver(&fleet), start_rollout_with_safety(&fleet));
    install_updates(&fleet.devices[..2]);

    fail_updates(&fleet.devices[2..12], INSTALL_FAILURE_MESSAGE);

    assert_json_contains(
        &receiver.wait_for_event("rollout.paused"),
        json!({
            "count": 1, "source": {"id": rollout.id}, "pauseReason": "failureRate",
            "totalTargets": 15, "totalTargetsPerStatus": {"finished": 2, "error": 10, "running": 3},
            "verification": {"pending": 2, "verified": 0, "silent": 0, "fallback": 0},
            "stragglers": 0,
        }),
    );
}

#[test]
fn breaker_event_of_direct_assignments_names_their_set() {
    let fleet = Fleet::with_mock_clock(10);
    let receiver = start_receiver(&fleet);
    for device in &fleet.devices {
        fleet.assign_set(device, fleet.set, build_long_delay_policy(3));
    }

    fail_updates(&fleet.devices, HTTP_503_MESSAGE);

    assert_json_contains(
        &receiver.wait_for_event("breaker.opened"),
        json!({"count": 1, "distributionSetId": fleet.set, "source": null}),
    );
}
