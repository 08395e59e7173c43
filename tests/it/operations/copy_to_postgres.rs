use super::migrations::{CURRENT_SCHEMA, load_snapshot};
use crate::support::Database;
use crate::support::fleet::*;
use crate::support::process::{
    Process, assert_exit_code, build_sqlite_serve_command, create_admin_client,
};
use crate::support::s3_server::S3Server;
use tempfile::TempDir;

const LIST_PATHS: [&str; 12] = [
    "targets",
    "actions",
    "rollouts?representation=full",
    "rollouts/1/deploygroups?representation=full",
    "distributionsets",
    "softwaremodules",
    "targettags",
    "targets/updated/metadata",
    "tokens",
    "users",
    "audit",
    "system/configs",
];

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn copy_migrates_sqlite_installation_to_postgres_and_s3() {
    let (mut sqlite_server, s3, directory) =
        (Server::start_on_sqlite(), S3Server::start(), TempDir::new().unwrap());
    load_snapshot(&mut sqlite_server, CURRENT_SCHEMA);
    sqlite_server
        .upload_artifact(sqlite_server.create_module("1.1"), "other", b"other")
        .assert_status(201);
    // The database snapshot lacks its artifact file, so upload the same content again.
    sqlite_server
        .upload_artifact(sqlite_server.create_module("1.2"), "same", b"firmware 1")
        .assert_status(201);
    let deleted = sqlite_server.create_module("deleted");
    sqlite_server.api.delete(&format!("/softwaremodules/{deleted}")).assert_status(204);
    sqlite_server
        .api
        .post(
            "/targets/updated/metadata",
            json!([{"key": "json", "value": "{\"a\": [\"\\\\\", \"'😀\"]}"}]),
        )
        .assert_status(201);
    let token =
        sqlite_server.api.post("/tokens", json!({"name": "ci"})).assert_status(201)["token"].take();
    let fetch_lists = |api: &Client| {
        LIST_PATHS.map(|list| {
            api.with_header("Host", "harrier").get(&format!("/{list}")).assert_status(200)
        })
    };
    let before = fetch_lists(&sqlite_server.api);
    let database = Database::create(directory.path());
    let url = database.url().expect("this test needs HARRIER_TEST_POSTGRES");
    let mut copy = sqlite_server.build_cli_command(&[
        "copy",
        "--to",
        &url,
        "--to-bucket",
        "s3://firmware/ota",
    ]);
    copy.envs(s3.build_credential_env());

    assert_message_contains(&assert_exit_code(1, &mut copy), "another Harrier");
    sqlite_server.kill();
    assert_exit_code(0, &mut copy);
    assert_message_contains(
        &Process::spawn(&mut sqlite_server.build_serve_command()).wait_for_startup_error(),
        "has moved to PostgreSQL",
    );
    std::fs::remove_file(sqlite_server.data_dir().join("moved-to-postgres")).unwrap();
    assert_message_contains(&assert_exit_code(1, &mut copy), "destination database is not empty");

    let mut postgres_node = Process::spawn(
        build_sqlite_serve_command(directory.path())
            .env("HARRIER_DATABASE_URL", &url)
            .envs(s3.build_server_env()),
    );
    let api = create_admin_client(&postgres_node.wait_for_url(), token.as_str().unwrap());
    assert_eq!(fetch_lists(&api), before);
    let module = api
        .post("/softwaremodules", json!([{"name": "new", "version": "1", "type": "os"}]))
        .assert_status(201);
    assert!(get_integer(&module[0]["id"]) > deleted);
    let device = Device::new(&postgres_node.wait_for_url(), "waiting", "token-of-waiting");
    let retry = device.start_attempt();
    assert!(retry > 3);
    assert_eq!(device.ddi.get("/softwaremodules/1/artifacts/firmware.swu").to_text(), "firmware 1");
    device.report_success(retry);
    wait_for_json(json!({"status": "finished"}), || api.get("/rollouts/1").assert_status(200));
}
