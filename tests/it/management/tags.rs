//! Target tags.

use crate::support::fleet::*;

/// Creates the target `d0000` and the tags `b` and `a`. Returns the fleet and the URL of tag `b`.
fn setup_tags() -> (Fleet, String) {
    let fleet = Fleet::with_devices(1);
    let tags = json!([{"name": "b", "colour": "#f00"}, {"name": "a"}]);
    let created = fleet.api.post("/targettags", tags).assert_status(201);
    (fleet, get_href(&created[0], "self").to_owned())
}

#[track_caller]
fn list_tagged_targets(server: &Server, assigned_path: &str) -> Value {
    collect_field(&server.api.get(assigned_path).assert_status(200), "controllerId")
}

#[test]
fn rejected_tag_batch_creates_no_tag() {
    let (fleet, _) = setup_tags();
    fleet
        .api
        .post("/targettags", json!([{"name": "c"}, {"name": "a"}]))
        .assert_error(409, ALREADY_EXISTS);
    for (invalid_tag, field) in
        [(json!({}), "name"), (json!({"name": "c", "colour": "x".repeat(17)}), "colour")]
    {
        assert_message_contains(
            &fleet
                .api
                .post("/targettags", json!([invalid_tag]))
                .assert_error(400, CONSTRAINT_VIOLATION),
            field,
        );
    }
    assert_eq!(
        collect_field(&fleet.api.get("/targettags?sort=name:ASC").assert_status(200), "name"),
        json!(["a", "b"])
    );
}

#[test]
fn tag_can_be_queried_updated_assigned_and_deleted() {
    let (fleet, tag_url) = setup_tags();
    assert_eq!(fleet.count_matches("/targettags", "colour==#F00"), 1);

    fleet.api.put(&tag_url, json!({"name": "a"})).assert_error(409, ALREADY_EXISTS);
    fleet.api.put(&tag_url, json!({"description": "Red"})).assert_status(200);
    assert_json_contains(
        &fleet.api.get(&tag_url).assert_status(200),
        json!({"name": "b", "colour": "#f00", "description": "Red"}),
    );
    fleet.api.post(&format!("{tag_url}/assigned/d0000"), Value::Null).assert_status(204);
    assert_json_contains(
        &fleet.api.get("/targets/d0000/tags").assert_status(200),
        json!([{"name": "b"}]),
    );

    fleet.api.delete(&tag_url).assert_status(204);
    fleet.api.get(&format!("{tag_url}/assigned")).assert_error(404, NOT_FOUND);
    assert_eq!(fleet.api.get("/targets/d0000/tags").assert_status(200), json!([]));
}

#[test]
fn tag_assignment_applies_on_not_found_policy() {
    let fleet = Fleet::with_devices(3);
    let path = fleet.create_tag("beta", &[]);
    let build_policy_path = |policy: &str| format!("{path}?onNotFoundPolicy={policy}");

    assert_message_contains(
        &fleet.api.post(&path, json!(["d0000", "missing-target"])).assert_error(404, NOT_FOUND),
        "missing-target",
    );
    assert_eq!(list_tagged_targets(&fleet, &path), json!([]));
    fleet
        .api
        .post(&build_policy_path("ON_WHAT_FOUND_AND_FAIL"), json!(["d0000", "missing-target"]))
        .assert_error(404, NOT_FOUND);
    let repeated = json!(["d0000", "d0001", "d0001", "d0002", "missing-target"]);
    fleet.api.post(&build_policy_path("ON_WHAT_FOUND_AND_SUCCESS"), repeated).assert_status(204);
    fleet.api.post(&build_policy_path("SHRUG"), json!([])).assert_error(400, BODY_NOT_READABLE);
    assert_eq!(list_tagged_targets(&fleet, &path), json!(["d0000", "d0001", "d0002"]));
}

#[test]
fn unassigned_or_deleted_target_is_removed_from_tag() {
    let fleet = Fleet::with_devices(3);
    let path = fleet.create_tag("beta", &fleet.devices);

    fleet.api.send_json("DELETE", &path, json!(["d0000"])).assert_status(204);
    fleet.api.delete(&format!("{path}/d0001")).assert_status(204);
    assert_eq!(list_tagged_targets(&fleet, &path), json!(["d0002"]));
    fleet.api.delete("/targets/d0002").assert_status(204);
    assert_eq!(list_tagged_targets(&fleet, &path), json!([]));
}
