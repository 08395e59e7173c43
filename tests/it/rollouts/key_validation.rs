//! Validation of misspelled, incorrectly nested and immutable JSON keys.

use crate::support::fleet::*;

const SOURCE_COLLECTIONS: [&str; 2] = ["/rollouts", "/autoassignments"];

/// Returns the path and a valid body of every POST endpoint that accepts assignment options.
fn list_assignment_requests(fleet: &Fleet) -> Vec<(String, Value)> {
    let filter = json!({"name": "filter", "query": "id==none"});
    let filter = fleet.api.post("/targetfilters", filter).assert_status(201);
    let mut requests = vec![
        ("/targets/d0000/assignedDS".into(), json!({"id": fleet.set})),
        (format!("/distributionsets/{}/assignedTargets", fleet.set), json!({"id": "d0000"})),
        (get_href(&filter, "autoAssignDS").into(), json!({"id": fleet.set})),
    ];
    requests
        .extend(SOURCE_COLLECTIONS.map(|path| (path.into(), fleet.build_source_body(json!({})))));
    requests
}

fn build_threshold(percent: u32) -> Value {
    json!({"condition": "THRESHOLD", "expression": percent.to_string()})
}

#[track_caller]
fn assert_put_rejected(fleet: &Fleet, source: &SourceHandle, cases: &[(Value, &str)]) {
    let before = source.get_json();
    for (fields, expected) in cases {
        println!("{fields}");
        let body = merge_json(json!({"description": "changed"}), fields.clone());
        assert_message_contains(
            &fleet.api.put(&source.path, body).assert_error(400, CONSTRAINT_VIOLATION),
            expected,
        );
    }
    assert_eq!(source.get_json(), before);
}

#[test]
fn assignment_endpoints_reject_misspelled_and_misplaced_keys() {
    let fleet = Fleet::with_devices(1);
    let window =
        |fields| json!({"maintenanceWindow": merge_json(build_maintenance_window(5), fields)});
    let cases = [
        (
            json!({"maintenancewindow": build_maintenance_window(5)}),
            "Did you mean maintenanceWindow?",
        ),
        (
            json!({"maintainanceWindow": build_maintenance_window(5)}),
            "maintainanceWindow is not a known key",
        ),
        (json!({"confirmation_required": true}), "confirmation_required"),
        (json!({"forceTime": 1}), "forceTime is not a known key. Did you mean forcetime?"),
        (json!({"Type": "soft"}), "Type"),
        (json!({"actiontype": "soft"}), "actiontype"),
        (json!({"maxRetries": 3}), "maxRetries is at the wrong level. It belongs in retry."),
        (json!({"maxRetrys": 3}), "Did you mean retry.maxRetries?"),
        (json!({"schedule": "* * * * *"}), "It belongs in maintenanceWindow."),
        (json!({"circuitBreaker": false}), "circuitBreaker is at the wrong level"),
        (json!({"circuitBreaker": {"probes": 1}}), "circuitBreaker is at the wrong level"),
        (window(json!({"jitterSecond": 1})), "maintenanceWindow.jitterSecond "),
        (window(json!({"weight": 1})), "It belongs at the top level."),
        (set_policy_field(build_long_delay_policy(1), "maxretries", json!(1)), "maxretries"),
        (set_policy_field(build_long_delay_policy(1), "weight", json!(1)), "weight"),
    ];

    for (path, body) in list_assignment_requests(&fleet) {
        for (fields, expected) in &cases {
            println!("{path} {fields}");
            let error =
                fleet.api.post(&path, merge_json(body.clone(), fields.clone())).assert_status(400);
            assert_message_contains(error["message"].as_str().unwrap(), expected);
        }
    }

    assert_eq!(
        ["/actions", "/rollouts", "/autoassignments"]
            .map(|collection| get_total_count(&fleet, collection)),
        [0; 3]
    );
    for collection in SOURCE_COLLECTIONS {
        let source = fleet.create_source(collection, json!({}));
        for (fields, expected) in &cases {
            let error = fleet.api.put(&source.path, fields.clone()).assert_status(400);
            assert_message_contains(error["message"].as_str().unwrap(), expected);
        }
    }
}

#[test]
fn rollout_keys_are_validated_at_every_nesting_level() {
    let fleet = Fleet::with_devices(1);
    let group = |fields| json!({"groups": [{}, fields]});
    let cases = [
        (json!({"start_at": 1}), "Did you mean startAt?"),
        (json!({"targetPercentage": 10}), "It belongs in groups."),
        (json!({"expression": "10"}), "expression is at the wrong level"),
        (
            group(json!({"maintenanceWindow": build_maintenance_window(5)})),
            "groups[1].maintenanceWindow is at",
        ),
        (group(json!({"retry": {"maxRetries": 1}})), "groups[1].retry is at"),
        (group(json!({"targetPrecentage": 10})), "groups[1].targetPrecentage"),
        (
            group(json!({"errorCondition": {"expresion": "5"}})),
            "groups[1].errorCondition.expresion",
        ),
        (json!({"successAction": {"Action": "PAUSE"}}), "successAction.Action"),
        (json!({"errorCondition": {"action": "PAUSE"}}), "errorCondition.action is at"),
        (json!({"dynamicGroupTemplate": {"targetcount": 5}}), "dynamicGroupTemplate.targetcount"),
    ];

    for (fields, expected) in cases {
        assert_message_contains(
            &fleet
                .api
                .post("/rollouts", fleet.build_source_body(fields))
                .assert_error(400, CONSTRAINT_VIOLATION),
            expected,
        );
    }
}

#[test]
fn unrelated_unknown_keys_and_hawkbit_model_keys_are_ignored() {
    let fleet = Fleet::with_devices(1);
    let ignored = json!({
        "externalRef": "ticket-1", "createdBy": null, "createdAt": null, "lastModifiedBy": null,
        "lastModifiedAt": null, "links": [], "_links": {}, "forcetime": 0, "weight": null,
        "maintenanceWindow": merge_json(build_maintenance_window(5), json!({"nextStartAt": 1})),
        "weigth": 1, "resource": 1, "comment": {"maxRetries": 1}, "x".repeat(1 << 20): 1, "": 1,
    });

    for (path, body) in list_assignment_requests(&fleet) {
        let response = fleet.api.post(&path, merge_json(body, ignored.clone()));
        assert!(matches!(response.status, 200 | 201), "{path}: {}", response.to_text());
    }
}

#[test]
fn keys_of_last_element_in_bulk_assignment_are_validated() {
    let fleet = Fleet::with_devices(1);
    let mut assignments = vec![json!({"id": "d0000", "externalRef": null}); 20_000];
    assignments[19_999]["forceTime"] = json!(1);

    let path = format!("/distributionsets/{}/assignedTargets", fleet.set);
    assert_message_contains(
        &fleet.api.post(&path, assignments.into()).assert_error(400, CONSTRAINT_VIOLATION),
        "[19999].forceTime",
    );
}

#[test]
fn get_response_is_accepted_as_put_and_post_body() {
    let fleet = Fleet::with_devices(3);
    let window = json!({"schedule": "0 3 * * *", "duration": "01:00:00", "timezone": "Z"});
    let options = merge_json(
        build_long_delay_policy(2),
        json!({"maintenanceWindow": window, "type": "soft", "weight": 7}),
    );

    for collection in SOURCE_COLLECTIONS {
        for fields in [json!({}), options.clone()] {
            let source =
                fleet.create_source(collection, merge_json(fields, json!({"amountGroups": 3})));
            let mut body = source.get_json();
            if collection == "/rollouts" {
                body["groups"] = source.list_groups();
            }

            body["description"] = json!("changed");
            assert_json_contains(
                &fleet.api.put(&source.path, body.clone()).assert_status(200),
                json!({"description": "changed"}),
            );
            body["name"] = json!(format!("copy of {}", source.id));
            fleet.api.post(collection, body).assert_status(201);
        }
    }
}

#[test]
fn put_accepts_immutable_field_only_if_unchanged() {
    let fleet = Fleet::with_devices(1);
    let window = json!({"schedule": "0 3 * * *", "duration": "01:00:00", "timezone": "Z"});
    let changed_window = |fields| json!({"maintenanceWindow": merge_json(window.clone(), fields)});
    let options = json!({
        "type": "SOFT", "forcetime": 5, "weight": 7, "startAt": 4_000_000_000_000_i64,
        "confirmationRequired": true, "maintenanceWindow": window,
    });
    let cases = [
        (json!({"targetFilterQuery": "id==d0000"}), "targetFilterQuery"),
        (json!({"distributionSetId": fleet.create_release("2")}), "distributionSetId"),
        (json!({"type": "forced"}), "type"),
        (json!({"actionType": "forced"}), "actionType"),
        (json!({"forcetime": 6}), "forcetime"),
        (json!({"weight": 8}), "weight"),
        (json!({"startAt": 1}), "startAt"),
        (json!({"confirmationRequired": false}), "confirmationRequired"),
        (changed_window(json!({"duration": "02:00:00"})), "maintenanceWindow"),
        (changed_window(json!({"jitterSeconds": 0})), "maintenanceWindow"),
    ];

    for collection in SOURCE_COLLECTIONS {
        let body = fleet.build_source_body(options.clone());
        let source = SourceHandle::from_server(
            &fleet,
            &fleet.api.post(collection, body.clone()).assert_status(201),
        );
        assert_put_rejected(&fleet, &source, &cases);

        let before = source.get_json();
        assert_eq!(fleet.api.put(&source.path, options.clone()).assert_status(200), before);
        fleet.api.put(&source.path, body).assert_status(200);
        let nulls =
            json!({"name": "new", "weight": null, "maintenanceWindow": null, "groups": null});
        assert_json_contains(
            &fleet.api.put(&source.path, nulls).assert_status(200),
            json!({"name": "new", "weight": 7}),
        );
    }
}

#[test]
fn put_validates_immutable_group_fields_omitted_by_get() {
    let fleet = Fleet::with_devices(4);
    let canary =
        json!({"name": "canary", "targetPercentage": 25, "errorCondition": build_threshold(0)});
    let with_canary = |fields| json!({"groups": [merge_json(canary.clone(), fields), {}]});
    let template = |count| json!({"dynamicGroupTemplate": {"targetCount": count}});
    let group_configs = [
        (
            build_equal_groups(3, 80, 10),
            vec![
                (json!({"amountGroups": 2}), "amountGroups"),
                (json!({"groups": [{}]}), "groups"),
                (json!({"successCondition": build_threshold(50)}), "successCondition"),
                (json!({"errorCondition": build_threshold(50)}), "errorCondition"),
                (json!({"successAction": {"action": "PAUSE"}}), "successAction"),
                (json!({"dynamic": true}), "dynamic"),
                (json!({"maintenanceWindow": build_maintenance_window(5)}), "maintenanceWindow"),
            ],
        ),
        (
            merge_json(with_canary(json!({})), json!({"errorCondition": build_threshold(10)})),
            vec![
                (json!({"amountGroups": 2}), "amountGroups"),
                (json!({"errorCondition": build_threshold(0)}), "errorCondition"),
                (with_canary(json!({"name": "first"})), "groups[0].name"),
                (with_canary(json!({"targetPercentage": 50})), "groups[0].targetPercentage"),
                (with_canary(json!({"targetFilterQuery": "id==a"})), "groups[0].targetFilterQuery"),
                (
                    with_canary(json!({"errorCondition": build_threshold(1)})),
                    "groups[0].errorCondition",
                ),
            ],
        ),
        (
            merge_json(template(200), json!({"dynamic": true, "amountGroups": 0})),
            vec![(template(3), "dynamicGroupTemplate"), (json!({"dynamic": false}), "dynamic")],
        ),
    ];

    for (group_config, cases) in group_configs {
        let rollout = fleet.create_rollout(group_config.clone());
        assert_put_rejected(&fleet, &rollout, &cases);
        fleet.api.put(&rollout.path, group_config).assert_status(200);
        fleet.api.put(&rollout.path, json!({"groups": rollout.list_groups()})).assert_status(200);
    }
}
