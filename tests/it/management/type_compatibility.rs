//! Compatibility between target types and distribution set types.

use crate::support::fleet::*;

/// Assigns target `d0000` a type with no compatible distribution set types.
/// Returns the path of the type's `compatibledistributionsettypes` collection.
fn assign_incompatible_type(fleet: &Fleet) -> String {
    let id =
        fleet.api.post("/targettypes", json!([{"name": "Sensor"}])).assert_status(201)[0]["id"]
            .take();
    fleet.api.post("/targets/d0000/targettype", json!({"id": id})).assert_status(204);
    format!("/targettypes/{id}/compatibledistributionsettypes")
}

#[test]
fn assignment_with_incompatible_target_creates_no_action() {
    let fleet = Fleet::with_devices(2);
    assign_incompatible_type(&fleet);

    let targets = json!([{"id": "d0001"}, {"id": "d0000"}]);
    let response =
        fleet.api.post(&format!("/distributionsets/{}/assignedTargets", fleet.set), targets);

    assert_message_contains(
        &response.assert_error(400, "target.type.incompatible"),
        "d0000 has the type Sensor",
    );
    assert_eq!(get_total_count(&fleet, "/actions"), 0);
}

#[test]
fn auto_assignment_assigns_target_once_type_is_compatible() {
    let fleet = Fleet::with_devices(2);
    let compatible_types_path = assign_incompatible_type(&fleet);
    let auto_assignment = fleet.start_auto_assignment(json!({}));
    auto_assignment.wait_for_state(json!({"totalTargets": 1}));
    assert_eq!(fleet.devices[0].poll_deployment_id(), None);

    let default_set_type =
        fleet.api.get("/system/configs/default.ds.type").assert_status(200)["value"].take();
    fleet.api.post(&compatible_types_path, json!([{"id": default_set_type}])).assert_status(204);

    fleet.devices[0].start_attempt();
}

#[test]
fn rollout_skips_incompatible_target_and_finishes() {
    let fleet = Fleet::with_devices(2);
    let rollout = fleet.create_rollout(json!({}));
    assign_incompatible_type(&fleet);

    rollout.send_command("start");
    install_updates(&fleet.devices[1..]);

    rollout.wait_for_state(json!({"status": "finished"}));
    assert_eq!(fleet.devices[0].poll_deployment_id(), None);
}
