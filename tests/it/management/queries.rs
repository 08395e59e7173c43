//! Pagination, sorting and FIQL filters.

use crate::support::helpers::*;

/// Starts a server with four targets, whose controller IDs are `a` to `d`.
fn setup_targets() -> Server {
    let server = Server::start();
    let targets = json!([
        {"controllerId": "c", "name": "50%_off", "description": ""},
        {"controllerId": "a", "name": "Ärger", "description": "null", "securityToken": "t"},
        {"controllerId": "d", "name": "star*it's"},
        {"controllerId": "b", "name": "500 Off", "description": "Zone", "securityToken": "t"},
    ]);
    server.api.post("/targets", targets).assert_status(201);
    for (id, data) in
        [("a", json!({"Board": "Rev1", "hw.rev": "2"})), ("b", json!({"board": "rev2"}))]
    {
        Device::new(&server.url, id, "t")
            .ddi
            .put("/configData", json!({"data": data}))
            .assert_status(200);
    }
    server
}

#[track_caller]
fn list_controller_ids(server: &Server, parameter: &str, value: &str) -> String {
    let page = server.api.get_with_query("/targets", &[(parameter, value)]);
    assert_eq!(page.status, 200, "{value}: {}", page.to_text());
    let ids = collect_field(&page.assert_status(200), "controllerId");
    ids.as_array().unwrap().iter().map(|id| id.as_str().unwrap()).collect()
}

#[track_caller]
fn assert_query_results(server: &Server, cases: &[(&str, &str)]) {
    let results = cases
        .iter()
        .map(|(query, expected)| (query, list_controller_ids(server, "q", query), expected));
    let mismatches: Vec<_> = results.filter(|(_, actual, expected)| actual != *expected).collect();
    assert!(mismatches.is_empty(), "(query, actual, expected): {mismatches:?}");
}

#[test]
fn page_size_defaults_to_50_and_is_capped_at_500() {
    let server = Server::start();
    server.create_devices(&(0..510).map(|n| format!("{n:03}")).collect::<Vec<_>>());
    for (query, size, first_id) in [
        ("", 50, json!("000")),
        ("limit=0", 50, json!("000")),
        ("limit=-1", 50, json!("000")),
        ("limit=9999", 500, json!("000")),
        ("offset=7&limit=3", 3, json!("007")),
        ("offset=505", 5, json!("505")),
        ("offset=600", 0, Value::Null),
    ] {
        let page = server.api.get(&format!("/targets?{query}")).assert_status(200);
        assert_json_contains(&page, json!({"total": 510, "size": size}));
        assert_eq!(page["content"][0]["controllerId"], first_id, "{query}");
    }
    assert_json_contains(
        &server.api.get("/targets?q=id==01*&limit=4").assert_status(200),
        json!({"total": 10, "size": 4}),
    );
}

#[test]
fn sort_accepts_multiple_case_insensitive_fields() {
    let server = setup_targets();
    assert_eq!(list_controller_ids(&server, "sort", "CONTROLLERID:desc"), "dcba");
    assert_eq!(list_controller_ids(&server, "sort", "updateStatus:ASC,controllerId:DESC"), "dcba");
}

#[test]
fn sort_orders_text_by_code_point_with_null_as_largest() {
    let server = setup_targets();
    // The order must not depend on the database collation.
    assert_eq!(list_controller_ids(&server, "sort", "description:ASC"), "cbad");
    assert_eq!(list_controller_ids(&server, "sort", "description:DESC"), "dabc");
}

#[test]
fn invalid_sort_parameter_returns_400() {
    let server = Server::start();
    for (sort, code) in
        [("name", "sortParamSyntax"), ("nope:ASC", "invalidField"), ("name:UP", "invalidDirection")]
    {
        server
            .api
            .get_with_query("/targets", &[("sort", sort)])
            .assert_error(400, &format!("rest.param.{code}"));
    }
}

#[test]
fn text_match_is_case_insensitive_with_asterisk_as_only_wildcard() {
    assert_query_results(
        &setup_targets(),
        &[
            ("NAME==äRGER", "a"),
            ("name==äR*", "a"),
            ("name=in=(ÄRGER,'500 off')", "ab"),
            ("name==arger", ""),
            ("name==*OFF", "bc"),
            ("name!=*off", "ad"),
            ("name==*", "abcd"),
            ("name==50%*", "c"),
            ("name==*_off", "c"),
            ("name==50_*", ""),
            ("name==%", ""),
            (r"name==*\**", "d"),
            (r"name==star\*", ""),
            (r#"name=="star*it's""#, "d"),
            (r"name=='*it\'s'", "d"),
        ],
    );
}

#[test]
fn null_and_empty_string_comparisons_match_hawkbit() {
    assert_query_results(
        &setup_targets(),
        &[
            ("description=is=null", "d"),
            ("description=eq=null", "d"),
            ("description=not=null", "abc"),
            ("description=ne=null", "abc"),
            ("description==null", "a"),
            ("description==''", "cd"),
            ("description!=\"\"", "ab"),
            ("description!=zone", "acd"),
            ("description!=z*", "acd"),
            ("description=out=(zone,null)", "cd"),
            ("lastControllerRequestAt!=5", "abcd"),
        ],
    );
}

#[test]
fn query_applies_operator_precedence() {
    assert_query_results(
        &setup_targets(),
        &[
            ("id==a,id==b;id==c", "a"),
            ("(id==a,id==b);id==b", "b"),
            ("id==a or id==b and name==5*", "ab"),
        ],
    );
}

#[test]
fn query_compares_text_and_timestamps() {
    assert_query_results(
        &setup_targets(),
        &[
            ("id=gt=B", "cd"),
            ("id=ge=b;id=lt=d", "bc"),
            ("id<=b", "ab"),
            ("id>c", "d"),
            ("createdAt=le=${NOW_TS}", "abcd"),
            ("createdAt=le=${OVERDUE_TS}", ""),
            ("createdBy==ADMIN", "abcd"),
        ],
    );
}

#[test]
fn attribute_filter_matches_only_existing_keys() {
    assert_query_results(
        &setup_targets(),
        &[
            ("attribute.BOARD==rev1", "a"),
            ("attribute.board==REV*", "ab"),
            ("attribute.board!=rev1", "b"),
            ("attribute.board=out=(rev2)", "a"),
            ("attribute.hw.rev==2", "a"),
            ("attribute.none!=x", ""),
            ("attribute.board==rev1;attribute.hw.rev==2", "a"),
            ("attribute.board==2", ""),
        ],
    );
}

#[test]
fn list_endpoints_filter_by_direct_and_related_fields() {
    let server = setup_targets();
    let build_device = |id| Device::new(&server.url, id, "t");
    let finished_action =
        server.assign_set(&build_device("a"), server.create_release("1"), json!({"weight": 9}));
    build_device("a").report_success(finished_action);
    let set = server.create_release("2");
    let active_action = server.assign_set(&build_device("b"), set, json!({"weight": 10}));
    assert_query_results(
        &server,
        &[
            ("updateStatus==IN_SYNC", "a"),
            ("updatestatus=in=(pending,in_sync)", "ab"),
            ("assignedDS.name==FIRMWARE", "ab"),
            ("installedDS.version==1", "a"),
            ("assignedDS.version!=1", "bcd"),
        ],
    );
    for (list_path, query, field, expected) in [
        ("/actions", "active==true", "id", json!([active_action])),
        ("/actions", "status==finished", "id", json!([finished_action])),
        ("/actions", "weight=gt=9", "id", json!([active_action])),
        ("/actions", "target.controllerId==A", "id", json!([finished_action])),
        ("/actions", &format!("distributionSet.id=={set}"), "id", json!([active_action])),
        ("/targets/a/actions", "active==true,weight==10", "id", json!([])),
        ("/distributionsets", "type==os_app;version!=1;valid==true", "version", json!(["2"])),
        ("/distributionsets", "module.name==firm*", "version", json!(["1", "2"])),
        ("/distributionsets", "module.name!=firmware", "version", json!([])),
        ("/softwaremodules", "type.key==OS;version==1", "version", json!(["1"])),
        ("/softwaremoduletypes", "maxAssignments==1", "key", json!(["os"])),
        ("/distributionsettypes", "key==os_*", "key", json!(["os_app"])),
    ] {
        let page = server.api.get_with_query(list_path, &[("q", query)]).assert_status(200);
        assert_eq!(collect_field(&page, field), expected, "{list_path}?q={query}");
    }
}

#[test]
fn invalid_query_returns_400_with_cause() {
    let server = Server::start();
    let send_query = |list_path, query: &str| server.api.get_with_query(list_path, &[("q", query)]);
    for query in ["name", "name==", "name==a;", "(name==a", "name=='a", "name=li=a", "name==a b"] {
        send_query("/targets", query).assert_error(400, "rest.param.rsqlParamSyntax");
    }
    for list_path in
        ["/targets", "/actions", "/distributionsets", "/softwaremodules", "/softwaremoduletypes"]
    {
        assert_message_contains(
            &send_query(list_path, "shoeSize==9").assert_error(400, "rest.param.rsqlInvalidField"),
            "shoeSize",
        );
    }
    assert_message_contains(
        &send_query("/targets", "updateStatus==asleep")
            .assert_error(400, "rest.param.rsqlInvalidField"),
        "asleep",
    );
    let nested_query = format!("{}id==1{}", "(".repeat(500), ")".repeat(500));
    for query in [
        "active=gt=true",
        "status=lt=error",
        "id==x",
        "id==99999999999999999999",
        "target.name==a\0b",
        &nested_query,
        &"id==1,".repeat(500),
    ] {
        assert_eq!(send_query("/actions", query).status, 400, "{query}");
    }
}
