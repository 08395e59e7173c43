//! FIQL fields for tags, metadata, action sources and failures.

use crate::support::fleet::*;

#[test]
fn target_query_matches_same_targets_in_listing_and_dynamic_rollout() {
    let fleet = Fleet::with_mock_clock(4);
    fleet.create_tag("Beta", &fleet.devices[..2]);
    fleet.create_tag("Öst", &fleet.devices[1..3]);
    for (id, key, value) in
        [("d0000", "Site", "Oslo"), ("d0001", "site", "Rome"), ("d0002", "hw.rev", "")]
    {
        fleet
            .api
            .put(&format!("/targets/{id}/metadata/{key}"), json!({"value": value}))
            .assert_status(204);
    }
    send_attributes(&fleet.devices[2], json!({"site": "Oslo"}));
    fleet
        .api
        .post("/targets/d0003/assignedDS?offline=true", json!({"id": fleet.set}))
        .assert_status(200);
    let cases = [
        ("tag==BETA", "01"),
        ("tag.name==öS*", "12"),
        ("tag==beta;tag==öst", "1"),
        ("tag!=beta", "23"),
        ("tag!=*", "3"),
        ("tag=in=(beta,öst)", "012"),
        ("tag=out=(beta,öst)", "3"),
        ("tag=is=null", "3"),
        ("metadata.SITE==oslo", "0"),
        ("metadata.site!=oslo", "1"),
        ("metadata.site=out=(rome,bern)", "0"),
        ("metadata.site=is=null", "23"),
        ("metadata.site=gt=p", "1"),
        ("metadata.hw.rev=not=null", "2"),
        ("attribute.site==oslo or metadata.site==rome", "12"),
        ("installedDS.name==firmware and installedDS.version==1", "3"),
        ("installedDS.version!=1;(tag==öst,id==d0000)", "012"),
        ("type.name==board,targetType.id==1", ""),
        ("type.key=is=null;type!=board;createdAt=le=${NOW_TS}", "0123"),
    ];
    let join_id_suffixes = |ids: Value| -> String {
        ids.as_array().unwrap().iter().map(|id| &id.as_str().unwrap()[4..]).collect()
    };
    for (query, expected) in cases {
        let page = fleet.api.get_with_query("/targets", &[("q", query)]).assert_status(200);
        assert_eq!(join_id_suffixes(collect_field(&page, "controllerId")), expected, "{query}");
    }

    // A dynamic rollout uses the same matching as an auto-assignment, but needs no distinct set.
    for (query, expected) in cases {
        let fields = json!({
            "targetFilterQuery": query, "amountGroups": 0, "dynamic": true,
            "dynamicGroupTemplate": {"targetCount": 9},
        });
        let rollout = fleet.start_rollout(fields);
        rollout.wait_for_state(json!({"totalTargets": expected.len()}));
        let members =
            fleet.api.get(&format!("{}/targets", get_href(&rollout.list_groups()[0], "self")));
        assert_eq!(
            join_id_suffixes(collect_field(&members.assert_status(200), "controllerId")),
            expected,
            "{query}"
        );
    }
}

#[test]
fn actions_can_be_filtered_by_source_group_and_unresolved_failure() {
    let fleet = Fleet::with_mock_clock(5);
    let fields = json!({"name": "Spring", "targetFilterQuery": "id<d0004"});
    let rollout = fleet.start_rollout(merge_json(
        merge_json(build_equal_groups(2, 100, 100), build_long_delay_policy(1)),
        fields,
    ));
    let auto_assignment = fleet.start_auto_assignment(json!({"targetFilterQuery": "id==d0004"}));
    let [waiting, recovered, .., failed] = &fleet.devices[..] else { unreachable!() };
    fail_updates(&fleet.devices[..2], HTTP_503_MESSAGE);
    retry_action(&fleet, get_integer(&fleet.get_latest_action(recovered)["id"]), Value::Null)
        .assert_status(200);
    install_updates(&fleet.devices[1..2]);
    report_failure_with_code(failed, failed.start_attempt(), Some(7), &["HASH mismatch"]);
    assert_eq!(fleet.count_matches("/actions", "failureCause==corrupt;failureCode==7"), 1);
    fleet.assign_set(failed, fleet.create_release("2"), json!({}));

    let second_group = get_integer(&rollout.list_groups()[1]["id"]);
    for (query, expected) in [
        (format!("rollout.id=={}", rollout.id), 4),
        (format!("rollout.id=={}", auto_assignment.id), 0),
        (format!("autoAssignment.id=={}", auto_assignment.id), 1),
        (format!("autoAssignment.id=={}", rollout.id), 0),
        (format!("rolloutGroup.id=={second_group}"), 2),
        (format!("failureCause==server;target.controllerId=={}", waiting.id), 1),
    ] {
        assert_eq!(fleet.count_matches("/actions", &query), expected, "{query}");
    }
    for (query, expected) in [
        ("rollout.name==spring", 4),
        ("rollout.name!=spring", 2),
        ("rollout.id=is=null", 2),
        ("autoAssignment.id=not=null", 1),
        ("rolloutGroup.name==group-1", 2),
        ("newest==true", 3),
        ("newest==false", 3),
        ("newest==false;status==error", 1),
        ("failureCause==server", 1),
        ("retryCause==server", 2),
        ("failureCode=in=(503,7)", 1),
        ("failureCause=is=null", 5),
    ] {
        assert_eq!(fleet.count_matches("/actions", query), expected, "{query}");
    }
}
