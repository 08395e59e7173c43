//! An unmodified SWUpdate installs a signed image through Harrier.

use super::board::Board;
use crate::support::process::Process;
use crate::support::{Value, json, wait_until};

fn wait_for_terminal_state(board: &Board, action: i64) -> Value {
    let get_ended =
        || Some(board.server.get_action(action)).filter(|action| action["active"] == false);
    wait_until("the action to end", get_ended)
}

fn reboot_after_install(board: &Board, swupdate: Process, action: i64) -> Value {
    board.power_off_after_install(swupdate, action);
    let _rebooted = board.boot_new_image();
    wait_for_terminal_state(board, action)
}

#[track_caller]
fn assert_installed(board: &Board) {
    assert!(
        board.read_file("installed.bin") == board.read_file("payload.bin"),
        "installed.bin differs from payload.bin"
    );
    assert_eq!(
        board.server.api.get("/targets/board").assert_status(200)["updateStatus"],
        "in_sync"
    );
    assert_eq!(board.server.api.get("/actions").assert_status(200)["total"], 1);
}

/// Returns the value of `field` for each attempt in the retry history of `action`.
fn list_attempt_values(action: &Value, field: &str) -> Value {
    let history = action["retry"]["history"].as_array().unwrap();
    history.iter().map(|attempt| attempt[field].clone()).collect()
}

#[test]
#[ignore = "needs swupdate, openssl and cpio"]
fn automatic_retries_succeed_after_two_install_failures() {
    let retry = json!({"maxRetries": 3, "delayPolicy": {"initialDelaySeconds": 1}});
    let board = Board::new(2);
    let id = board.server.assign_set(&board.device, board.set, json!({"retry": retry}));

    let action = reboot_after_install(&board, board.boot(), id);

    assert_eq!(action["status"], "finished", "{action}");
    assert_eq!(action["retry"]["retryCount"], 2, "{action}");
    assert_eq!(list_attempt_values(&action, "outcome"), json!(["retried", "retried", "succeeded"]));
    assert_eq!(
        list_attempt_values(&action, "cause"),
        json!(["install", "install", null]),
        "{action}"
    );
    assert_eq!(board.count_flashes(), 3);
    assert_installed(&board);
    assert_eq!(
        board.server.get_metric("harrier_retries_attempted_total{trigger=\"automatic\"}"),
        2.0
    );
    assert_eq!(board.server.get_metric("harrier_retries_succeeded_total"), 1.0);
}

#[test]
#[ignore = "needs swupdate, openssl and cpio"]
fn manual_retry_succeeds_without_retry_policy() {
    let board = Board::new(1);
    let id = board.server.assign_set(&board.device, board.set, json!({}));
    let swupdate = board.boot();
    assert_eq!(wait_for_terminal_state(&board, id)["status"], "error");
    assert_eq!(board.count_flashes(), 1);

    board.server.api.post(&format!("/actions/{id}/retry"), json!(null)).assert_status(200);
    let action = reboot_after_install(&board, swupdate, id);

    assert_eq!(action["status"], "finished", "{action}");
    assert_eq!(action["retry"]["retryCount"], 1, "{action}");
    assert_eq!(list_attempt_values(&action, "outcome"), json!(["failed", "succeeded"]));
    assert_eq!(board.count_flashes(), 2);
    assert_installed(&board);
}
