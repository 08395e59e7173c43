//! Migration tests: the snapshot of each released schema must migrate without data loss.
//!
//! Snapshots are never regenerated. For a new schema, migrate an existing snapshot and dump it.

use crate::support::fleet::*;

pub const CURRENT_SCHEMA: &str = "0005";

/// Replaces the database of `server` with the snapshot for `schema`, and restarts the server.
pub fn load_snapshot(server: &mut Server, schema: &str) {
    let read_dump = |backend: &str| {
        let path = format!(
            "{}/tests/fixtures/db_snapshots/{schema}-{backend}.sql",
            env!("CARGO_MANIFEST_DIR")
        );
        std::fs::read_to_string(path).unwrap()
    };
    server.kill();
    if server.database.url().is_some() {
        server.database.execute_sql(&format!(
            "DROP SCHEMA public CASCADE; CREATE SCHEMA public; {}",
            read_dump("postgres")
        ));
    } else {
        std::fs::remove_dir_all(server.data_dir()).unwrap();
        std::fs::create_dir(server.data_dir()).unwrap();
        server.database.execute_sql(&read_dump("sqlite"));
    }
    server.restart();
}

#[test]
fn every_schema_snapshot_migrates_and_resumes_pending_retry() {
    ["0002", "0003", "0004", CURRENT_SCHEMA].into_iter().for_each(assert_snapshot_migrates);
}

#[test]
fn current_schema_has_snapshot() {
    let directories =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/migrations/sqlite")).unwrap();
    let newest = directories.map(|directory| directory.unwrap().file_name()).max().unwrap();
    assert!(newest.to_str().unwrap().starts_with(CURRENT_SCHEMA), "{newest:?}");
}

#[test]
fn running_rollout_continues_after_migration_from_schema_0003() {
    let mut server = Server::start_binary();
    load_snapshot(&mut server, "0003-rollouts");
    let rollout =
        SourceHandle::from_server(&server, &server.api.get("/rollouts/1").assert_status(200));
    let [slow, rebooting, last] =
        ["a-slow", "a-rebooting", "a-last"].map(|id| create_device_client(&server, id));

    // The first group's failure was acknowledged, and the second group does not wait for `a-offline`.
    let (id, update) = rebooting.fetch_offered_deployment().unwrap();
    assert_eq!(update, "skip");
    assert_eq!(last.poll_deployment_id(), None);
    rebooting.report_success(id);
    install_updates(&[last, slow]);

    let counts = build_status_counts(json!({"finished": 3, "error": 1, "running": 1}));
    rollout.wait_for_state(merge_json(json!({"status": "finished"}), counts));
    rollout.assert_counts_match_actions();
}

#[test]
fn paused_rollouts_hold_actions_and_have_pause_reason_after_migration() {
    let mut server = Server::start_binary();

    load_snapshot(&mut server, "0003-rollouts");

    assert_eq!(create_device_client(&server, "b-held").poll_deployment_id(), None);
    for (id, reason, next_group_device) in
        [(2, "errorThreshold", "b-later"), (3, "successAction", "c-later")]
    {
        let resource = server.api.get(&format!("/rollouts/{id}")).assert_status(200);
        assert_json_contains(&resource, build_paused_state(reason));
        SourceHandle::from_server(&server, &resource).send_command("resume");
        create_device_client(&server, next_group_device).start_attempt();
    }
    create_device_client(&server, "b-held").start_attempt();
}

fn create_device_client(server: &Server, controller_id: &str) -> Device {
    Device::new(&server.url, controller_id, &format!("token-of-{controller_id}"))
}

fn assert_snapshot_migrates(schema: &str) {
    let mut server = Server::start_binary();

    load_snapshot(&mut server, schema);

    let action = &server
        .api
        .get_with_query("/actions", &[("q", "target.controllerId==waiting")])
        .assert_status(200)["content"][0];
    let history = json!([{"attempt": 1, "outcome": "retried", "cause": "server", "statusCode": 503, "delayMillis": 1000}]);
    assert_json_contains(
        action,
        json!({"status": "running", "retry": {"state": "waiting", "maxRetries": 2, "retryCount": 1, "history": history}}),
    );
    let rollout =
        SourceHandle::from_server(&server, &server.api.get("/rollouts/1").assert_status(200));
    assert_json_contains(
        &rollout.get_json(),
        build_status_counts(json!({"finished": 1, "error": 1, "running": 1})),
    );
    assert_json_contains(
        &server.api.get("/targets/updated/installedDS").assert_status(200),
        json!({"name": "firmware", "version": "1"}),
    );
    assert_eq!(
        server.api.get("/targets/updated/attributes").assert_status(200),
        json!({"board": "rev-2"})
    );
    assert_eq!(
        server.find_log_record(
            "repairing status counters that differ from the target and action rows"
        ),
        None
    );
    assert_eq!(server.get_metric("harrier_retries_waiting"), 1.0);
    assert_eq!(server.get_metric("harrier_targets{status=\"in_sync\"}"), 1.0);
    assert_eq!(server.get_metric("harrier_actions{status=\"error\"}"), 1.0);

    let device = create_device_client(&server, "waiting");
    let retry = device.start_attempt();
    assert!(retry > 3);
    device.report_success(retry);
    rollout.wait_for_state(json!({"status": "finished", "retries": {"healed": 1}}));
    rollout.assert_counts_match_actions();
}
