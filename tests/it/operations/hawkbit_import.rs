//! Failure cases of `harrier import`. The source server is another Harrier, so that a test can
//! corrupt its files; `hawkbit::import` tests against a real hawkBit.

use crate::support::PASSWORD;
use crate::support::fleet::*;

pub struct ImportOutput {
    exit_code: Option<i32>,
    text: String,
}

impl ImportOutput {
    #[track_caller]
    pub fn assert_success(self) -> String {
        assert_eq!(self.exit_code, Some(0), "{}", self.text);
        self.text
    }

    #[track_caller]
    fn assert_failure(self) -> String {
        assert_eq!(self.exit_code, Some(1), "{}", self.text);
        self.text
    }
}

pub fn run_import(destination: &Server, source_url: &str, username: &str) -> ImportOutput {
    let mut command =
        destination.build_cli_command(&["import", "--from", source_url, "--user", username]);
    let output = command.env("HAWKBIT_PASSWORD", PASSWORD).output().unwrap();
    ImportOutput {
        exit_code: output.status.code(),
        text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    }
}

pub fn format_token(name: &str) -> String {
    format!("token-of-{name}")
}

#[test]
fn corrupt_artifact_is_not_offered_until_reimport_succeeds() {
    let (source_server, device, _, action) = setup_assigned_device(json!({}));
    let file = source_server
        .data_dir()
        .join("artifacts/1")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let content = std::fs::read(&file).unwrap();
    std::fs::write(&file, vec![0; content.len()]).unwrap();
    let (server, audit_entry_count) = (Server::start(), get_total_count(&source_server, "/audit"));
    let migrated_device = Device::new(&server.url, &device.id, &device.token);

    let report = run_import(&server, &source_server.url, "admin").assert_failure();

    assert_message_contains(
        &report,
        "artifact firmware.swu of module firmware:1: md5sum does not match",
    );
    assert_message_contains(&report, &format!("action {action} of target {}", device.id));
    assert_eq!(migrated_device.poll_deployment_id(), None);
    assert_json_contains(
        &server.api.get("/distributionsets/1").assert_status(200),
        json!({"valid": false}),
    );

    std::fs::write(&file, content).unwrap();
    run_import(&server, &source_server.url, "admin").assert_success();
    assert_eq!(migrated_device.poll_deployment_id(), Some(action));
    assert_json_contains(
        &server.api.get("/distributionsets/1").assert_status(200),
        json!({"valid": true}),
    );
    assert_eq!(get_total_count(&source_server, "/audit"), audit_entry_count);
}

#[test]
fn reimport_applies_source_changes_and_preserves_local_changes() {
    let source_server = Fleet::with_devices(3);
    let actions = source_server
        .devices
        .iter()
        .map(|device| source_server.assign_set(device, source_server.set, json!({})));
    let actions: Vec<i64> = actions.collect();
    let tag_path = source_server.create_tag("canary", &source_server.devices[..1]);
    let server = Server::start();
    run_import(&server, &source_server.url, "admin").assert_success();
    server.api.put("/distributionsets/1", json!({"description": "Checked"})).assert_status(200);
    server.api.put("/targets/d0002", json!({"securityToken": "replaced"})).assert_status(200);
    server.update_settings(json!({"pollingTime": "00:01:00"}));
    server.api.put("/distributionsettypes/1", json!({"colour": "red"})).assert_status(200);
    source_server.api.put("/distributionsettypes/2", json!({"colour": "blue"})).assert_status(200);
    install_updates(&source_server.devices[..1]);
    fail_updates(&source_server.devices[1..], HTTP_503_MESSAGE);
    source_server.api.delete(&format!("{tag_path}/d0000")).assert_status(204);

    let report = run_import(&server, &source_server.url, "admin").assert_success();

    assert_message_contains(
        &report,
        "not overwritten:\n  setting pollingTime\n  set firmware:1\n  target d0002\n",
    );
    let statuses: Vec<Value> =
        actions.iter().map(|id| server.get_action(*id)["status"].take()).collect();
    assert_eq!(statuses, ["finished", "error", "running"]);
    assert_json_contains(
        &server.api.get("/targets/d0000").assert_status(200),
        json!({"updateStatus": "in_sync"}),
    );
    assert_eq!(get_total_count(&server, "/targets?q=tag==canary"), 0);
    let colours =
        collect_field(&server.api.get("/distributionsettypes").assert_status(200), "colour");
    assert_eq!(colours, json!(["red", "blue", null]));
    assert_json_contains(
        &server.api.get("/targets/d0002").assert_status(200),
        json!({"securityToken": "replaced"}),
    );
    assert_json_contains(
        &server.api.get("/distributionsets/1").assert_status(200),
        json!({"description": "Checked"}),
    );
}

#[test]
fn import_fails_without_token_access_or_on_action_id_conflict() {
    let (source_server, ..) = setup_assigned_device(json!({}));
    source_server
        .api
        .post("/users", json!({"name": "viewer", "role": "viewer", "password": PASSWORD}))
        .assert_status(201);
    let server = Server::start();

    assert_message_contains(
        &run_import(&server, &source_server.url, "nobody").assert_failure(),
        "401",
    );
    assert_message_contains(
        &run_import(&server, "hawkbit", "admin").assert_failure(),
        "the URL must be an HTTP or HTTPS base URL",
    );
    assert_message_contains(
        &run_import(&server, &source_server.url, "viewer").assert_failure(),
        "READ_TARGET_SECURITY_TOKEN",
    );
    assert_eq!(get_total_count(&server, "/targets"), 0);

    let (non_empty_server, ..) = setup_assigned_device(json!({}));
    assert_message_contains(
        &run_import(&non_empty_server, &source_server.url, "admin").assert_failure(),
        "already has actions",
    );
}
