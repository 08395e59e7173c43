//! A deferred rollout start must not override assignments made after the rollout's creation.

use crate::support::fleet::*;

#[test]
fn scheduled_start_skips_reassigned_target() {
    for collection in ["/rollouts", "/autoassignments"] {
        let fleet = Fleet::with_mock_clock(4);
        let (factory, hotfix) = (fleet.create_release("factory"), fleet.create_release("hotfix"));
        fleet.update_settings(
            json!({"rollout.approval.enabled": true, "auto.assignment.approval.enabled": true}),
        );
        let source = fleet.create_source(collection, json!({"startAt": get_epoch_millis()}));
        let [fixed, pending, reporting, untouched] = &fleet.devices[..] else { unreachable!() };
        fleet.advance_time(MILLISECOND);
        for device in [fixed, pending] {
            fleet.assign_set(device, hotfix, json!({}));
        }
        install_updates(&fleet.devices[..1]);
        let running = json!({"name": "firmware", "version": "factory"});
        reporting.ddi.put("/installedBase", running).assert_status(201);

        source.send_command("approve");

        source.wait_for_state(build_status_counts(json!({"cancelled": 2, "running": 2})));
        assert_eq!(get_target_state(&fleet, fixed), json!(["in_sync", hotfix, hotfix]));
        assert_eq!(get_target_state(&fleet, pending), json!(["pending", hotfix, null]));
        assert_eq!(get_target_state(&fleet, reporting), json!(["pending", fleet.set, factory]));
        assert!(untouched.poll_deployment_id().is_some());
        let skipped =
            get_status_history(&fleet, fixed, get_integer(&fleet.get_latest_action(fixed)["id"]));
        assert_message_contains(
            &skipped["content"][0]["messages"].to_string(),
            "assigned another set",
        );
    }
}

#[test]
fn manual_start_supersedes_assignment_made_after_creation() {
    let fleet = Fleet::with_mock_clock(1);
    let (rollout, other_set) = (fleet.create_rollout(json!({})), fleet.create_release("other"));
    fleet.advance_time(MILLISECOND);
    fleet.assign_set(&fleet.devices[0], other_set, json!({}));
    install_updates(&fleet.devices);

    rollout.send_command("start");

    rollout.wait_for_state(build_status_counts(json!({"running": 1})));
}

#[test]
fn sequentially_scheduled_rollouts_all_update_target() {
    let fleet = Fleet::with_mock_clock(1);
    fleet.update_settings(json!({"rollout.approval.enabled": true}));
    let next_set = fleet.create_release("2");
    let first = fleet.create_rollout(json!({"startAt": 1}));
    let second = fleet.create_rollout(json!({"startAt": 2, "distributionSetId": next_set}));

    for rollout in [first, second] {
        fleet.advance_time(MILLISECOND);
        rollout.send_command("approve");
        install_updates(&fleet.devices);
    }

    assert_eq!(get_installed_state(&fleet, &fleet.devices[0]), json!([next_set, false]));
}

#[test]
fn rollout_retry_skips_reassigned_target() {
    let fleet = Fleet::with_mock_clock(2);
    let original = fleet.start_rollout(build_equal_groups(1, 50, 100));
    fail_updates(&fleet.devices, HTTP_503_MESSAGE);
    original.wait_for_state(json!({"status": "finished"}));
    fleet.advance_time(MILLISECOND);
    let hotfix = fleet.create_release("hotfix");
    fleet.assign_set(&fleet.devices[0], hotfix, json!({}));
    install_updates(&fleet.devices[..1]);

    let retry_rollout =
        SourceHandle::from_server(&fleet, &original.try_send_command("retry").assert_status(201));
    retry_rollout.send_command("start");

    install_updates(&fleet.devices[1..]);
    let counts = build_status_counts(json!({"cancelled": 1, "finished": 1}));
    retry_rollout.wait_for_state(merge_json(json!({"status": "finished"}), counts));
    assert_eq!(get_target_state(&fleet, &fleet.devices[0]), json!(["in_sync", hotfix, hotfix]));
}
