//! Software modules, distribution sets and their types.

use crate::support::helpers::*;

fn create_entity(server: &Server, path: &str, item: Value) -> Value {
    server.api.post(path, json!([item])).assert_status(201)[0].clone()
}

#[test]
fn new_tenant_has_hawkbit_default_types() {
    let server = Server::start();
    let get_json = |path: &str| server.api.get(path).assert_status(200);
    let modules = get_json("/softwaremoduletypes?sort=key:ASC");
    assert_json_contains(
        &modules["content"],
        json!([{"key": "application"}, {"key": "os", "maxAssignments": 1}]),
    );
    let sets = get_json("/distributionsettypes?sort=key:ASC");
    assert_eq!(collect_field(&sets, "key"), json!(["app", "os", "os_app"]));
    let default_type = get_json(get_href(&sets["content"][2], "self"));
    assert_eq!(
        collect_field(&get_json(get_href(&default_type, "mandatorymodules")), "key"),
        json!(["os"])
    );
    assert_eq!(
        collect_field(&get_json(get_href(&default_type, "optionalmodules")), "key"),
        json!(["application"])
    );
    assert_eq!(get_json("/system/configs/default.ds.type")["value"], default_type["id"]);
}

#[test]
fn software_module_can_be_created_updated_and_deleted() {
    let server = Server::start();
    let input =
        json!({"name": "fw", "version": "1", "type": "os", "vendor": "Acme", "description": "d"});
    let module = create_entity(&server, "/softwaremodules", input.clone());
    assert_json_contains(&module, input.clone());
    assert_json_contains(
        &module,
        json!({"locked": false, "deleted": false, "encrypted": false, "createdBy": "admin"}),
    );
    server.api.post("/softwaremodules", json!([input])).assert_error(409, ALREADY_EXISTS);
    create_entity(
        &server,
        "/softwaremodules",
        json!({"name": "fw", "version": "1", "type": "application"}),
    );

    let url = get_href(&module, "self");
    let updated =
        server.api.put(url, json!({"vendor": "Other", "name": "ignored"})).assert_status(200);
    assert_json_contains(&updated, json!({"vendor": "Other", "name": "fw", "description": "d"}));
    server.api.delete(url).assert_status(204);
    server.api.get(url).assert_error(404, NOT_FOUND);
    create_entity(&server, "/softwaremodules", input);
}

#[test]
fn distribution_set_can_be_created_updated_and_deleted() {
    let server = Server::start();
    let input =
        json!({"name": "fw", "version": "1", "modules": [{"id": server.create_module("1")}]});
    let set = create_entity(&server, "/distributionsets", input.clone());
    assert_json_contains(&set, input.clone());
    assert_json_contains(
        &set,
        json!({"type": "os_app", "valid": true, "locked": false, "deleted": false, "requiredMigrationStep": false}),
    );
    server.api.post("/distributionsets", json!([input])).assert_error(409, ALREADY_EXISTS);

    let url = get_href(&set, "self");
    create_entity(&server, "/distributionsets", json!({"name": "fw", "version": "2"}));
    server.api.put(url, json!({"version": "2"})).assert_error(409, ALREADY_EXISTS);
    let updated = server.api.put(url, json!({"version": "3", "requiredMigrationStep": true}));
    assert_json_contains(
        &updated.assert_status(200),
        json!({"name": "fw", "version": "3", "requiredMigrationStep": true}),
    );
    server.api.delete(url).assert_status(204);
    server.api.get(url).assert_error(404, NOT_FOUND);
}

#[test]
fn complete_set_has_exactly_one_os_module() {
    let server = Server::start();
    let set = create_entity(&server, "/distributionsets", json!({"name": "fw", "version": "1"}));
    let (url, modules) = (get_href(&set, "self"), format!("{}/assignedSM", get_href(&set, "self")));
    assert_eq!(set["complete"], false);
    server.create_device("dev");
    server
        .api
        .post("/targets/dev/assignedDS", json!({"id": set["id"]}))
        .assert_error(400, "distributionset.incomplete");

    for version in ["1", "2"] {
        let module = server.create_module(version);
        server.upload_artifact(module, "a.swu", b"a").assert_status(201);
        server.api.post(&modules, json!([{"id": module}])).assert_status(204);
        assert_json_contains(
            &server.api.get(url).assert_status(200),
            json!({"complete": true, "modules": [{"id": module}]}),
        );
    }
    let module = &server.api.get(&modules).assert_status(200)["content"][0]["id"];
    server.api.delete(&format!("{modules}/{module}")).assert_status(204);
    assert_eq!(server.api.get(url).assert_status(200)["complete"], false);
}

#[test]
fn set_creation_rejects_unknown_references_and_incompatible_modules() {
    let server = Server::start();
    let os_module = server.create_module("1");
    let create_sets = |set_type: &str, module: i64| {
        let set =
            json!({"name": "s", "version": "1", "type": set_type, "modules": [{"id": module}]});
        server.api.post("/distributionsets", json!([{"name": "good", "version": "1"}, set]))
    };
    create_sets("app", os_module).assert_error(400, "distributionset.modules.unsupported");
    create_sets("os", os_module + 99).assert_error(404, NOT_FOUND);
    assert_message_contains(
        &create_sets("nope", os_module).assert_error(404, NOT_FOUND),
        "[1]: type must be one of os, app",
    );
    assert_eq!(get_total_count(&server, "/distributionsets"), 0);
}

#[test]
fn assignment_locks_set_and_modules() {
    let (server, _, set, _) = setup_assigned_device(json!({}));
    let module = get_module_id(&server, set);
    let (set_url, module_url) =
        (format!("/distributionsets/{set}"), format!("/softwaremodules/{module}"));
    assert_json_contains(
        &server.api.get(&set_url).assert_status(200),
        json!({"locked": true, "modules": [{"locked": true}]}),
    );
    let artifact = &server.api.get(&format!("{module_url}/artifacts")).assert_status(200)[0]["id"];
    for response in [
        server.upload_artifact(module, "more.swu", b"more"),
        server.api.delete(&format!("{module_url}/artifacts/{artifact}")),
        server.api.delete(&module_url),
        server.api.delete(&format!("{set_url}/assignedSM/{module}")),
        server
            .api
            .post(&format!("{set_url}/assignedSM"), json!([{"id": server.create_module("2")}])),
        server.api.put(&set_url, json!({"requiredMigrationStep": true})),
    ] {
        response.assert_error(423, "locked");
    }
    assert_eq!(
        server.api.put(&set_url, json!({"name": "renamed"})).assert_status(200)["name"],
        "renamed"
    );

    let unlocked = server.api.put(&set_url, json!({"locked": false})).assert_status(200);
    assert_json_contains(&unlocked, json!({"locked": false, "modules": [{"locked": true}]}));
    server.api.put(&module_url, json!({"locked": false})).assert_status(200);
    server.upload_artifact(module, "more.swu", b"more").assert_status(201);
}

#[test]
fn implicit_locking_can_be_disabled() {
    let server = Server::start();
    server.update_settings(json!({"implicit.lock.enabled": false}));
    let set = server.create_release("1");
    server.assign_set(&server.create_device("dev"), set, json!({}));
    let set_body = server.api.get(&format!("/distributionsets/{set}")).assert_status(200);
    assert_json_contains(&set_body, json!({"locked": false, "modules": [{"locked": false}]}));
}

#[test]
fn referenced_sets_and_modules_are_soft_deleted() {
    let (server, device, set, action) = setup_assigned_device(json!({}));
    device.report_success(action);
    let module = get_module_id(&server, set);
    server.create_release("2");
    for (list_path, id) in [("/distributionsets", set), ("/softwaremodules", module)] {
        let url = format!("{list_path}/{id}");
        server.api.delete(&url).assert_status(204);
        assert_eq!(server.api.get(&url).assert_status(200)["deleted"], true);
        server.api.put(&url, json!({"description": "x"})).assert_error(404, "deleted");
        let list_versions = |query: &str| {
            collect_field(
                &server.api.get(&format!("{list_path}{query}")).assert_status(200),
                "version",
            )
        };
        assert_eq!(list_versions(""), json!(["2"]));
        assert_eq!(list_versions("?soft_deleted_mode=ONLY_SOFT_DELETED"), json!(["1"]));
        assert_eq!(list_versions("?soft_deleted_mode=INCLUDE_SOFT_DELETED"), json!(["1", "2"]));
    }
    server
        .api
        .post("/distributionsets", json!([{"name": "firmware", "version": "1"}]))
        .assert_error(409, ALREADY_EXISTS);
    server.create_device("other");
    server.api.post("/targets/other/assignedDS", json!({"id": set})).assert_error(404, "deleted");
    assert_eq!(get_target_state(&server, &device), json!(["in_sync", set, set]));
}
