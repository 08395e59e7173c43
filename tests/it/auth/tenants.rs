//! Tenant creation and isolation.

use super::*;

#[track_caller]
fn list_tenant_names(server: &Server) -> Value {
    collect_field(&server.api.get("/tenants").assert_status(200), "name")
}

#[test]
fn tenants_with_identical_controller_ids_are_isolated() {
    let fleet = Fleet::with_devices(1);
    let other_tenant_admin = create_other_tenant(&fleet);
    other_tenant_admin
        .put("/system/configs/pollingTime", json!({"value": "00:00:07"}))
        .assert_status(204);
    let auto_assignment = fleet.start_auto_assignment(json!({}));
    other_tenant_admin
        .post("/targets", json!([{"controllerId": "d0000", "securityToken": "twin"}]))
        .assert_status(201);
    let other_tenant_device = Client::new(format!("{}/other/controller/v1/d0000", fleet.url))
        .with_header("Authorization", "TargetToken twin");
    fail_next_attempt(&fleet.devices[0]);
    fleet.wait_for_background_tasks();

    assert_json_contains(&auto_assignment.get_json(), json!({"totalTargets": 1}));
    let poll = other_tenant_device.get("").assert_status(200);
    assert_eq!(
        (&poll["config"]["polling"]["sleep"], &poll["_links"]["deploymentBase"]),
        (&json!("00:00:07"), &Value::Null)
    );
    assert_eq!(fleet.devices[0].send_poll()["config"]["polling"]["sleep"], "00:05:00");
    for list in ["actions", "autoassignments", "distributionsets", "softwaremodules", "tokens"] {
        assert_eq!(
            other_tenant_admin.get(&format!("/{list}")).assert_status(200)["total"],
            0,
            "{list}"
        );
    }
    other_tenant_admin.post("/actions/retry", json!({"q": "status==error"})).assert_status(200);
    other_tenant_admin.delete("/actions?q=status==error").assert_status(204);
    assert_json_contains(&fleet.get_latest_action(&fleet.devices[0]), json!({"status": "error"}));
    assert_json_contains(
        &other_tenant_admin.get("/userinfo").assert_status(200),
        json!({"tenant": "OTHER", "username": "admin"}),
    );
}

#[test]
fn only_default_tenant_can_access_global_endpoints() {
    let server = Server::start();
    let other_tenant_admin = create_other_tenant(&server);

    other_tenant_admin.get("/tenants").assert_error(403, FORBIDDEN);
    other_tenant_admin.post("/tenants", json!({"name": "third"})).assert_error(403, FORBIDDEN);
    other_tenant_admin.get(&format!("{}/metrics", server.url)).assert_error(403, FORBIDDEN);
    assert_eq!(list_tenant_names(&server), json!(["DEFAULT", "OTHER"]));
}

#[test]
fn duplicate_or_invalid_tenant_name_is_rejected() {
    let server = Server::start();
    create_other_tenant(&server);

    server.api.post("/tenants", json!({"name": "Other"})).assert_error(409, ALREADY_EXISTS);
    assert_message_contains(
        &server
            .api
            .post("/tenants", json!({"name": "a/b"}))
            .assert_error(400, CONSTRAINT_VIOLATION),
        "letters",
    );
    assert_eq!(list_tenant_names(&server), json!(["DEFAULT", "OTHER"]));
}
