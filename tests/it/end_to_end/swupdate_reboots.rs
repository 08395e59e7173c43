//! A real SWUpdate is interrupted between its installation and its reboot.

use super::board::Board;
use crate::support::fleet::*;

/// Starts a rollout of `set` to `board`. Returns the rollout and the id of the board's action.
fn start_rollout(board: &Board, set: i64, fields: Value) -> (SourceHandle, i64) {
    let name = format!("set {set}");
    let body = json!({"name": name, "distributionSetId": set, "targetFilterQuery": "id==board"});
    let resource = board.server.api.post("/rollouts", merge_json(body, fields)).assert_status(201);
    let rollout = SourceHandle::from_server(&board.server, &resource);
    rollout.send_command("start");
    wait_until("the start", || (rollout.get_json()["status"] != "starting").then_some(()));
    let actions = board.server.api.get("/targets/board/actions").assert_status(200);
    (rollout, get_integer(&actions["content"][0]["id"]))
}

/// Installs `board.set` through a rollout, then stops the rollout. Returns the previous set's id.
fn install_and_stop_rollout(board: &Board) -> i64 {
    let previous_set = board.server.create_release_with_content("0.9", &board.read_file("fw.swu"));
    board
        .server
        .api
        .post("/targets/board/assignedDS?offline=true", json!({"id": previous_set}))
        .assert_status(200);
    let (rollout, action) = start_rollout(board, board.set, json!({}));
    let swupdate = board.boot();
    board.wait_for_message(action, "All Chunks Installed.");
    rollout.send_command("stop");
    rollout.wait_for_state(json!({"status": "stopped"}));
    // SWUpdate would discard its installation state if these polls returned a cancellation.
    wait_for_polls(board);
    board.power_off_after_install(swupdate, action);
    previous_set
}

fn wait_for_polls(board: &Board) {
    let get_last_poll =
        || get_integer(&get_target(&board.server, &board.device)["lastControllerRequestAt"]);
    let since = get_epoch_millis();
    wait_until("three more polls", || (get_last_poll() > since + 3000).then_some(()));
}

#[track_caller]
fn wait_for_installed_set(board: &Board, set: i64) {
    wait_for_json(json!([set, false]), || get_installed_state(&board.server, &board.device));
}

#[test]
#[ignore = "needs swupdate, openssl and cpio"]
fn rollback_flashes_device_that_rebooted_into_stopped_release() {
    let board = Board::new(0);
    let previous_set = install_and_stop_rollout(&board);

    let swupdate = board.boot_new_image();
    wait_for_installed_set(&board, board.set);
    let (rollback, action) = start_rollout(&board, previous_set, json!({}));
    board.power_off_after_install(swupdate, action);
    let _swupdate = board.boot_new_image();

    rollback.wait_for_state(merge_json(
        json!({"status": "finished"}),
        build_status_counts(json!({"finished": 1})),
    ));
    wait_for_installed_set(&board, previous_set);
    wait_for_polls(&board);
    assert_eq!(board.count_flashes(), 2);
}

#[test]
#[ignore = "needs swupdate, openssl and cpio"]
fn rollback_flashes_device_that_lost_its_install_result() {
    let board = Board::new(0);
    let previous_set = install_and_stop_rollout(&board);
    let (rollback, action) = start_rollout(&board, previous_set, json!({}));

    board.power_off_after_install(board.boot(), action);
    assert_eq!(get_installed_state(&board.server, &board.device), json!([previous_set, true]));
    let _swupdate = board.boot_new_image();

    rollback.wait_for_state(json!({"status": "finished"}));
    wait_for_installed_set(&board, previous_set);
    assert_eq!(board.count_flashes(), 2);
}

fn assert_reboot_after_timeout_finishes_action(policy: Value, is_paused: bool) {
    let board = Board::new(0);
    let (rollout, action) = start_rollout(
        &board,
        board.set,
        set_policy_field(policy, "attemptTimeoutSeconds", json!(8)),
    );
    board.power_off_after_install(board.boot(), action);
    if is_paused {
        rollout.send_command("pause");
    }
    wait_for_json(json!({"retry": {"history": [{"cause": "timeout"}]}}), || {
        board.server.get_action(action)
    });
    // Waits until a retry with the 1 s backoff is due.
    sleep_until(get_epoch_millis() + 1500);

    let _swupdate = board.boot_new_image();

    wait_for_installed_set(&board, board.set);
    wait_for_polls(&board);
    assert_json_contains(&board.server.get_action(action), json!({"status": "finished"}));
    assert_json_contains(&rollout.get_json(), build_status_counts(json!({"finished": 1})));
    assert_eq!(board.count_flashes(), 1);
}

#[test]
#[ignore = "needs swupdate, openssl and cpio"]
fn reboot_during_backoff_finishes_action() {
    assert_reboot_after_timeout_finishes_action(build_long_delay_policy(3), false);
}

#[test]
#[ignore = "needs swupdate, openssl and cpio"]
fn reboot_with_due_retry_in_paused_rollout_finishes_action() {
    assert_reboot_after_timeout_finishes_action(build_short_delay_policy(3), true);
}

#[test]
#[ignore = "needs swupdate, openssl and cpio"]
fn reboot_after_retries_are_exhausted_finishes_action() {
    assert_reboot_after_timeout_finishes_action(build_short_delay_policy(0), false);
}

/// Records `board.set` as installed, and installs a new release through a rollout with `safety`,
/// up to the reboot. Returns the rollout and the id of the board's action.
fn install_next_release(board: &Board) -> (SourceHandle, i64) {
    let (api, installed_set) = (&board.server.api, json!({"id": board.set}));
    api.post("/targets/board/assignedDS?offline=true", installed_set).assert_status(200);
    let set = board.create_release_with_new_payload("2.0");
    let (rollout, action) = start_rollout(board, set, json!({"safety": {}}));
    board.power_off_after_install(board.boot(), action);
    (rollout, action)
}

#[test]
#[ignore = "needs swupdate, openssl and cpio"]
fn boot_of_previous_image_is_verified_as_fallback() {
    let board = Board::new(0);
    let (rollout, action) = install_next_release(&board);

    let _swupdate = board.boot_after_fallback();

    wait_for_json(json!({"status": "error", "verification": "fallback"}), || {
        board.server.get_action(action)
    });
    assert_json_contains(&rollout.get_json(), json!({"verification": {"fallback": 1}}));
    assert_eq!(get_installed_state(&board.server, &board.device), json!([board.set, false]));
}

#[test]
#[ignore = "needs swupdate, openssl and cpio"]
fn rollback_command_flashes_previous_image() {
    let board = Board::new(0);
    let previous_payload = board.read_file("payload.bin");
    let (rollout, _) = install_next_release(&board);
    let swupdate = board.boot_new_image();
    rollout.wait_for_state(build_status_counts(json!({"finished": 1})));
    assert!(board.read_file("installed.bin") != previous_payload);

    board.server.api.post(&format!("{}/rollback", rollout.path), Value::Null).assert_status(200);

    let action = wait_until("the rollback action", || {
        let actions = board.server.api.get("/actions?q=active==true").assert_status(200);
        actions["content"][0]["id"].as_i64()
    });
    board.power_off_after_install(swupdate, action);
    let _swupdate = board.boot_new_image();
    wait_for_installed_set(&board, board.set);
    assert!(board.read_file("installed.bin") == previous_payload);
    assert_eq!(board.count_flashes(), 2);
}
