//! Validation errors name the invalid field and have no side effects.

use crate::support::fleet::*;

const QUERY_SYNTAX_ERROR: &str = "rest.param.rsqlParamSyntax";
const QUERY_FIELD_ERROR: &str = "rest.param.rsqlInvalidField";
const WINDOW_ERROR: &str = "maintenanceScheduleInvalid";

type ValidationCase = (Value, &'static str, &'static str);

fn assert_creation_rejected(fleet: &Fleet, collection: &str, cases: Vec<ValidationCase>) {
    for (fields, code, expected_text) in cases {
        println!("{collection} {fields}");
        assert_message_contains(
            &fleet.api.post(collection, fleet.build_source_body(fields)).assert_error(400, code),
            expected_text,
        );
    }
    assert_eq!(get_total_count(fleet, collection), 0);
    assert_eq!(get_total_count(fleet, "/actions"), 0);
    assert_json_contains(
        &fleet.api.get(&format!("/distributionsets/{}", fleet.set)).assert_status(200),
        json!({"locked": false}),
    );
}

#[test]
fn invalid_options_are_rejected_for_rollouts_and_auto_assignments() {
    let fleet = Fleet::with_devices(1);
    let empty_set = fleet.api.post("/distributionsets", json!([{"name": "empty", "version": "1"}]));
    let window =
        |fields| json!({"maintenanceWindow": merge_json(build_maintenance_window(5), fields)});
    let build_policy = |key, value| set_policy_field(build_long_delay_policy(1), key, value);
    let cases = vec![
        (json!({"targetFilterQuery": "name=="}), QUERY_SYNTAX_ERROR, "targetFilterQuery"),
        (json!({"targetFilterQuery": ""}), QUERY_SYNTAX_ERROR, "targetFilterQuery"),
        (json!({"targetFilterQuery": "name=='a\0'"}), QUERY_SYNTAX_ERROR, "targetFilterQuery"),
        (json!({"targetFilterQuery": "colour==red"}), QUERY_FIELD_ERROR, "colour"),
        (json!({"targetFilterQuery": "updateStatus==fine"}), QUERY_FIELD_ERROR, "fine"),
        (json!({"targetFilterQuery": null}), BODY_NOT_READABLE, "targetFilterQuery"),
        (
            json!({"distributionSetId": empty_set.assert_status(201)[0]["id"]}),
            "distributionset.incomplete",
            "not complete",
        ),
        (json!({"name": " "}), CONSTRAINT_VIOLATION, "name"),
        (json!({"name": "n".repeat(129)}), CONSTRAINT_VIOLATION, "name"),
        (json!({"description": "a\0"}), CONSTRAINT_VIOLATION, "description"),
        (json!({"weight": 1001}), CONSTRAINT_VIOLATION, "weight"),
        (json!({"startAt": -1}), CONSTRAINT_VIOLATION, "startAt"),
        (json!({"type": "gentle"}), BODY_NOT_READABLE, "gentle"),
        (window(json!({"schedule": "at dawn"})), WINDOW_ERROR, "schedule"),
        (window(json!({"schedule": "0 0 0 1 1 ? 2001"})), WINDOW_ERROR, "schedule"),
        (window(json!({"timezone": "Mars/Olympus"})), WINDOW_ERROR, "timezone"),
        (window(json!({"duration": "long"})), WINDOW_ERROR, "duration"),
        (window(json!({"jitterSeconds": 7200})), WINDOW_ERROR, "jitterSeconds"),
        (
            window(json!({"schedule": "* * * * *", "jitterSeconds": 60})),
            WINDOW_ERROR,
            "jitterSeconds",
        ),
        (json!({"retry": {"maxRetries": 101}}), CONSTRAINT_VIOLATION, "retry.maxRetries"),
        (
            build_policy("budget", json!({"percent": 101})),
            CONSTRAINT_VIOLATION,
            "retry.budget.percent",
        ),
        (
            build_policy("budget", json!({"minConcurrent": 0})),
            CONSTRAINT_VIOLATION,
            "retry.budget.minConcurrent",
        ),
        (build_policy("budget", json!({"share": 1})), BODY_NOT_READABLE, "share"),
        (
            build_policy("circuitBreaker", json!({"window": 0})),
            CONSTRAINT_VIOLATION,
            "retry.circuitBreaker.window",
        ),
        (build_policy("circuitBreaker", json!({"probe": 1})), BODY_NOT_READABLE, "probe"),
        (build_policy("circuitBreaker", json!("off")), BODY_NOT_READABLE, "circuitBreaker"),
    ];
    for collection in ["/rollouts", "/autoassignments"] {
        assert_creation_rejected(&fleet, collection, cases.clone());
        let unknown_set = fleet.build_source_body(json!({"distributionSetId": 99}));
        fleet.api.post(collection, unknown_set).assert_error(404, NOT_FOUND);
        fleet.api.post(collection, json!([])).assert_error(400, BODY_NOT_READABLE);
    }
    let timeforced_case =
        (json!({"actionType": "timeforced"}), "repo.invalidAutoAssignActionType", "timeforced");
    assert_creation_rejected(&fleet, "/autoassignments", vec![timeforced_case]);
}

#[test]
fn invalid_group_definitions_are_rejected() {
    let fleet = Fleet::with_devices(3);
    let build_groups = |percents: &[i32]| json!({"groups": percents.iter().map(|p| json!({"targetPercentage": p})).collect::<Value>()});
    let template = |template| json!({"dynamic": true, "dynamicGroupTemplate": template});
    let cases = vec![
        (json!({"targetFilterQuery": "id==nobody"}), CONSTRAINT_VIOLATION, "matches no target"),
        (build_groups(&[30, 30]), CONSTRAINT_VIOLATION, "targetPercentage"),
        // The sum is rejected although rounding would assign all three targets to groups.
        (build_groups(&[50, 40]), CONSTRAINT_VIOLATION, "add up to 90"),
        (build_groups(&[60, 60]), CONSTRAINT_VIOLATION, "more than 100"),
        (build_groups(&[100, 100]), CONSTRAINT_VIOLATION, "more than 100"),
        (build_groups(&[0, 100]), CONSTRAINT_VIOLATION, "groups[0].targetPercentage"),
        (build_groups(&[50, 101]), CONSTRAINT_VIOLATION, "groups[1].targetPercentage"),
        (
            json!({"groups": [{"targetFilterQuery": "id==d0000"}]}),
            CONSTRAINT_VIOLATION,
            "2 of 3 targets",
        ),
        (json!({"groups": [{"targetFilterQuery": "id=="}, {}]}), QUERY_SYNTAX_ERROR, "group"),
        (json!({"groups": [{"name": ""}]}), CONSTRAINT_VIOLATION, "groups[0].name"),
        (json!({"groups": [{}], "amountGroups": 1}), CONSTRAINT_VIOLATION, "amountGroups"),
        (json!({"groups": [{}], "dynamic": true}), CONSTRAINT_VIOLATION, "dynamic"),
        (json!({"amountGroups": 0}), CONSTRAINT_VIOLATION, "amountGroups"),
        (json!({"amountGroups": "two"}), BODY_NOT_READABLE, "amountGroups"),
        (build_equal_groups(1, 101, 0), CONSTRAINT_VIOLATION, "successCondition"),
        (json!({"errorCondition": {"expression": "many"}}), CONSTRAINT_VIOLATION, "errorCondition"),
        (json!({"errorAction": {"action": "IGNORE"}}), BODY_NOT_READABLE, "IGNORE"),
        (json!({"dynamicGroupTemplate": {}}), CONSTRAINT_VIOLATION, "dynamic"),
        (template(json!({"targetCount": 0})), CONSTRAINT_VIOLATION, "targetCount"),
        (
            merge_json(template(json!({})), json!({"amountGroups": 0, "targetFilterQuery": "x"})),
            QUERY_SYNTAX_ERROR,
            "targetFilterQuery",
        ),
    ];
    assert_creation_rejected(&fleet, "/rollouts", cases);
    for too_many_groups in [json!({"groups": vec![json!({}); 501]}), json!({"amountGroups": 501})] {
        fleet
            .api
            .post("/rollouts", fleet.build_source_body(too_many_groups))
            .assert_error(429, "quota.tooManyEntries");
    }
}

#[test]
fn rejected_update_leaves_resource_unchanged() {
    let fleet = Fleet::with_devices(1);
    let rollout = fleet.create_rollout(build_long_delay_policy(1));
    let before = rollout.get_json();
    let change = json!({"name": "new", "retry": {"maxRetries": -1}});
    assert_message_contains(
        &fleet.api.put(&rollout.path, change).assert_error(400, CONSTRAINT_VIOLATION),
        "retry.maxRetries",
    );
    assert_message_contains(
        &rollout.try_send_command("approve?remark=%00").assert_error(400, CONSTRAINT_VIOLATION),
        "remark",
    );
    assert_eq!(rollout.get_json(), before);

    let invalid_filter = json!({"name": "all", "query": "id=x=1"});
    assert_message_contains(
        &fleet.api.post("/targetfilters", invalid_filter).assert_error(400, QUERY_SYNTAX_ERROR),
        "query",
    );
    let filter = fleet
        .api
        .post("/targetfilters", json!({"name": "all", "query": "id==x"}))
        .assert_status(201);
    let link = get_href(&filter, "autoAssignDS");
    let before = fleet.api.post(link, json!({"id": fleet.set})).assert_status(200);
    fleet.api.post(link, json!({"id": 99})).assert_error(404, NOT_FOUND);
    fleet
        .api
        .put(get_href(&filter, "self"), json!({"query": "nope==1"}))
        .assert_error(400, QUERY_FIELD_ERROR);
    assert_eq!(fleet.api.get(get_href(&filter, "self")).assert_status(200), before);
}
