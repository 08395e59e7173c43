//! Distribution set invalidation.

use crate::support::fleet::*;

/// Starts a rollout with one running, one waiting and one permanently failed action, then
/// invalidates its distribution set with `cancellation_type`.
fn setup_invalidated_rollout(cancellation_type: &str) -> (Fleet, SourceHandle) {
    let fleet = Fleet::with_devices(3);
    let matcher = json!({"mode": "allowlist", "causes": ["server"]});
    let rollout = fleet.start_rollout(merge_json(
        build_equal_groups(1, 100, 100),
        set_policy_field(build_long_delay_policy(3), "statusCodeMatcher", matcher),
    ));
    fleet.devices[0].start_attempt();
    fail_updates(&fleet.devices[1..2], HTTP_503_MESSAGE);
    fail_updates(&fleet.devices[2..], "No space left on device");
    let path = format!("/distributionsets/{}/invalidate", fleet.set);
    fleet.api.post(&path, json!({"actionCancelationType": cancellation_type})).assert_status(204);
    (fleet, rollout)
}

fn list_action_statuses(fleet: &Fleet) -> Vec<Value> {
    fleet.devices.iter().map(|device| fleet.get_latest_action(device)["status"].take()).collect()
}

#[test]
fn cancellation_type_none_keeps_running_attempts_and_disables_retries() {
    let (fleet, rollout) = setup_invalidated_rollout("none");
    assert_eq!(list_action_statuses(&fleet), ["retrieved", "canceled", "error"]);

    fail_updates(&fleet.devices[..1], HTTP_503_MESSAGE);

    assert_eq!(list_action_statuses(&fleet), ["error", "canceled", "error"]);
    assert_eq!(
        retry_action(
            &fleet,
            get_integer(&fleet.get_latest_action(&fleet.devices[2])["id"]),
            Value::Null
        )
        .status,
        409
    );
    rollout.wait_for_state(json!({"status": "finished"}));
    rollout.assert_counts_match_actions();
}

#[test]
fn cancellation_type_soft_awaits_device_and_force_cancels_immediately() {
    for (cancellation_type, running_action_status, rollout_status) in
        [("soft", "canceling", "stopped"), ("force", "canceled", "deleted")]
    {
        let (fleet, rollout) = setup_invalidated_rollout(cancellation_type);
        rollout.wait_for_state(json!({"status": rollout_status}));
        assert_eq!(list_action_statuses(&fleet), [running_action_status, "canceled", "error"]);
        let response = fleet.api.post("/targets/d0002/assignedDS", json!({"id": fleet.set}));
        response.assert_error(400, "distributionset.invalid");
        let counts = fleet
            .api
            .get(&format!("/distributionsets/{}/statistics", fleet.set))
            .assert_status(200);
        assert_json_contains(
            &counts,
            json!({"actions": {"ERROR": 1, "total": 3}, "rollouts": {"total": 1}}),
        );
    }
}
