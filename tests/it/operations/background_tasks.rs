//! Background task failures are isolated, and an exited task fails the readiness check.

use crate::support::fleet::*;
use harrier::artifacts::ArtifactStore;
use harrier::service::App;
use harrier::service::tasks::TaskGuard;
use harrier::store::{Database, DatabaseLocation};

const STEP_FAILED_MESSAGE: &str = "a step of a rollout or auto-assignment failed";

#[test]
fn corrupt_rollout_does_not_block_other_rollouts() {
    let fleet = Fleet::with_binary(2);
    let corrupt = fleet.create_rollout(json!({"targetFilterQuery": "id==d0000"}));
    let intact = fleet.create_rollout(json!({"targetFilterQuery": "id==d0001"}));
    fleet.database.execute_sql(&format!(
        "UPDATE rollout_groups SET definition = '' WHERE source_id = {0}; \
         UPDATE sources SET due_at = 0 WHERE id = {0}",
        corrupt.id
    ));
    let record = wait_until("the failed step", || fleet.find_log_record(STEP_FAILED_MESSAGE));

    intact.send_command("start");
    install_updates(&fleet.devices[1..]);

    intact.wait_for_state(json!({"status": "finished"}));
    assert_eq!(record["source"], corrupt.id);
}

#[test]
fn failing_auto_assignment_blocks_no_other_and_misses_no_target() {
    let fleet = Fleet::with_binary(1);
    let failing = fleet.start_auto_assignment(json!({"targetFilterQuery": "id==late"}));
    fleet.start_auto_assignment(json!({"name": "intact", "targetFilterQuery": "id==other"}));
    fleet.wait_for_background_tasks();
    let set_query = |query: &str| {
        let sql = format!("UPDATE sources SET query = '{query}' WHERE id = {}", failing.id);
        fleet.database.execute_sql(&sql);
    };
    set_query("unknown==late");

    let devices = fleet.create_devices(&["late", "other"]);
    devices[1].start_attempt();
    assert_eq!(devices[0].poll_deployment_id(), None);

    set_query("id==late");
    devices[0].start_attempt();
}

#[test]
fn node_is_not_ready_after_background_task_exits() {
    let directory = tempfile::tempdir().unwrap();
    let database =
        Database::open(&DatabaseLocation::Sqlite(directory.path().join("harrier.db"))).unwrap();
    let app = App::start(
        database,
        ArtifactStore::new(directory.path(), None),
        harrier::service::Clock::new_system(),
    )
    .unwrap();
    let guard = TaskGuard::new(&app, "timeouts");
    app.check_readiness().unwrap();

    drop(guard);

    assert_eq!(app.check_readiness().unwrap_err().to_string(), "the task timeouts has exited");
}
