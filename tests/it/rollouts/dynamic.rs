//! Dynamic rollouts, which add newly matching targets while they run.

use crate::support::fleet::*;

fn build_dynamic_options(capacity: u32) -> Value {
    json!({"dynamic": true, "dynamicGroupTemplate": {"nameSuffix": "-late", "targetCount": capacity}})
}

#[test]
fn new_targets_fill_dynamic_groups_that_start_sequentially() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout =
        fleet.start_rollout(merge_json(build_equal_groups(1, 100, 100), json!({"dynamic": true})));
    let new_devices = fleet.create_devices(&["d-a", "d-b", "d-c"]);
    fleet.create_device("stranger");
    rollout.wait_for_state(build_status_counts(json!({"running": 2, "scheduled": 2})));
    assert_eq!(new_devices[0].poll_deployment_id(), None);

    install_updates(&fleet.devices);
    install_updates(&new_devices);
    rollout.wait_for_state(merge_json(
        json!({"status": "running", "totalTargets": 5}),
        build_status_counts(json!({"finished": 5})),
    ));
    let expected = json!([
        {"name": "group-1", "dynamic": false, "status": "finished"},
        {"name": "group-2", "dynamic": true, "status": "finished", "targetPercentage": 2, "totalTargets": 2},
        {"name": "group-3", "dynamic": true, "status": "running", "totalTargets": 1},
    ]);
    assert_json_contains(&rollout.list_groups(), expected);
    rollout.assert_counts_match_actions();

    rollout.send_command("stop");
    rollout.wait_for_state(json!({"status": "stopped"}));
    let device_after_stop = fleet.create_device("d-d");
    fleet.wait_for_background_tasks();
    assert_eq!(device_after_stop.poll_deployment_id(), None);
}

#[test]
fn dynamic_rollout_starts_empty_and_pauses_on_error_threshold() {
    let fleet = Fleet::with_mock_clock(3);
    let fields = merge_json(build_dynamic_options(2), json!({"targetFilterQuery": "tag==beta"}));
    let rollout = fleet.start_rollout(merge_json(build_equal_groups(0, 100, 0), fields));
    assert_json_contains(
        &rollout.list_groups(),
        json!([{"name": "group-1-late", "status": "running", "totalTargets": 0}]),
    );
    let tagged = fleet.create_tag("beta", &fleet.devices[..1]);
    fail_next_attempt(&fleet.devices[0]);
    rollout.wait_for_state(json!({"status": "paused"}));

    fleet.api.post(&tagged, json!(["d0001", "d0002"])).assert_status(204);
    fleet.wait_for_background_tasks();
    assert_eq!(fleet.devices[1].poll_deployment_id(), None);

    rollout.send_command("resume");
    install_updates(&fleet.devices[1..]);
    rollout.wait_for_group_statuses(json!(["error", "finished", "running"]));
    assert_eq!(
        fleet.devices[0].poll_deployment_id(),
        None,
        "a target is added to the rollout only once"
    );
    rollout.assert_counts_match_actions();
}

#[test]
fn dynamic_rollout_skips_targets_of_newer_rollout() {
    let fleet = Fleet::with_mock_clock(2);
    let older = fleet.start_rollout(merge_json(
        build_dynamic_options(5),
        json!({"amountGroups": 0, "targetFilterQuery": "tag==beta"}),
    ));
    fleet.start_rollout(
        json!({"distributionSetId": fleet.create_release("2"), "targetFilterQuery": "id==d0000"}),
    );

    fleet.create_tag("beta", &fleet.devices);

    fleet.devices[1].start_attempt();
    assert_json_contains(&older.get_json(), json!({"totalTargets": 1}));
    assert_json_contains(&fleet.list_actions(&fleet.devices[0]), json!([{"status": "running"}]));
}
