//! Target filters and their `autoAssignDS` resource.

use crate::support::fleet::*;

fn create_filter(fleet: &Fleet, name: &str, query: &str) -> Value {
    fleet.api.post("/targetfilters", json!({"name": name, "query": query})).assert_status(201)
}

#[test]
fn target_filter_can_be_created_listed_updated_and_deleted() {
    let fleet = Fleet::with_mock_clock(0);
    let filter = create_filter(&fleet, "edge", "name==edge-*");
    assert_json_contains(
        &filter,
        json!({"name": "edge", "query": "name==edge-*", "createdBy": "admin"}),
    );
    assert_eq!(filter.get("autoAssignDistributionSet"), Some(&Value::Null));
    fleet.api.get(get_href(&filter, "autoAssignDS")).assert_status(204);
    create_filter(&fleet, "core", "name==core-*");
    let filter_url = get_href(&filter, "self");

    fleet
        .api
        .post("/targetfilters", json!({"name": "core", "query": "id==1"}))
        .assert_error(409, ALREADY_EXISTS);
    fleet.api.put(filter_url, json!({"name": "core"})).assert_error(409, ALREADY_EXISTS);
    assert_message_contains(
        &fleet
            .api
            .post("/targetfilters", json!({"query": "id==1"}))
            .assert_error(400, CONSTRAINT_VIOLATION),
        "name",
    );
    assert_json_contains(
        &fleet.api.put(filter_url, json!({"name": "rim"})).assert_status(200),
        json!({"name": "rim", "query": "name==edge-*"}),
    );
    let listed = fleet.api.get("/targetfilters?sort=name:ASC").assert_status(200);
    assert_eq!(collect_field(&listed, "name"), json!(["core", "rim"]));

    fleet.api.delete(filter_url).assert_status(204);
    fleet.api.get(filter_url).assert_error(404, NOT_FOUND);
    fleet.api.delete(filter_url).assert_error(404, NOT_FOUND);
}

#[test]
fn filter_update_and_deletion_propagate_to_auto_assignment() {
    let fleet = Fleet::with_mock_clock(2);
    let filter = create_filter(&fleet, "some", "id==d0000");
    let (filter_url, link) = (get_href(&filter, "self"), get_href(&filter, "autoAssignDS"));
    let linked = fleet.api.post(
        link,
        merge_json(
            build_long_delay_policy(2),
            json!({"id": fleet.set, "type": "soft", "weight": 9}),
        ),
    );
    let expected = json!({
        "autoAssignDistributionSet": fleet.set, "autoAssignActionType": "soft", "autoAssignWeight": 9,
        "retry": {"maxRetries": 2},
    });
    assert_json_contains(&linked.assert_status(200), expected);
    assert_json_contains(
        &fleet.api.get(link).assert_status(200),
        json!({"id": fleet.set, "locked": true}),
    );
    assert_json_contains(
        &fleet.get_action(fleet.devices[0].start_attempt()),
        json!({"forceType": "soft", "retry": {"source": "autoAssignment"}}),
    );
    assert_eq!(fleet.count_matches("/targetfilters", "autoAssignDistributionSet.version==1"), 1);
    assert_eq!(
        get_total_count(
            &fleet,
            &format!("/distributionsets/{}/autoAssignTargetFilters", fleet.set)
        ),
        1
    );

    let changed =
        fleet.api.put(filter_url, json!({"name": "all", "query": "id==d*"})).assert_status(200);
    install_updates(&fleet.devices);
    let resource = fleet.api.get(get_href(&changed, "autoAssignment")).assert_status(200);
    assert_json_contains(
        &resource,
        json!({"name": "all", "targetFilterQuery": "id==d*", "totalTargets": 2}),
    );

    let next_set = fleet.create_release("2");
    fleet.api.post(link, json!({"id": next_set})).assert_status(200);
    install_updates(&fleet.devices);
    assert_eq!(get_target_state(&fleet, &fleet.devices[1]), json!(["in_sync", next_set, next_set]));
    assert_eq!(get_total_count(&fleet, "/autoassignments"), 1);

    fleet.api.delete(link).assert_status(204);
    fleet.api.get(link).assert_status(204);
    assert_eq!(fleet.count_matches("/targetfilters", "autoAssignDistributionSet.name==*"), 0);
    fleet.api.post(link, json!({"id": next_set})).assert_status(200);
    fleet.api.delete(filter_url).assert_status(204);
    assert_eq!(get_total_count(&fleet, "/autoassignments"), 0);
}
