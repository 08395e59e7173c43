//! Replays feedback messages recorded from a real SWUpdate client.

use crate::support::helpers::*;

/// Loads the feedback bodies for action `recorded_id` from the recording `name`.
fn load_recorded_feedback(name: &str, recorded_id: i64) -> Vec<Value> {
    let path = format!("{}/tests/fixtures/swupdate/{name}.json", env!("CARGO_MANIFEST_DIR"));
    let recording: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let entries = recording["feedback"].as_array().unwrap().iter();
    entries
        .filter(|entry| entry["action_id"] == recorded_id)
        .map(|entry| entry["body"].clone())
        .collect()
}

fn replay_feedback(device: &Device, bodies: Vec<Value>) -> i64 {
    let id = device.start_attempt();
    for body in bodies {
        device.send_feedback(id, body).assert_status(200);
    }
    id
}

#[test]
fn recorded_failure_consumes_one_attempt_and_has_expected_cause() {
    let server = Server::start();
    let set = server.create_release("1");
    for (name, cause, code, expected_message) in [
        ("bad-signature", "signature", None, "Authentication of all signatures failed"),
        ("connection-cut", "network", None, "too many failed download attempts"),
        ("download-503", "server", Some(503), "HTTP error code 503"),
        ("hash-mismatch", "corrupt", None, "match"),
        ("no-space", "no_space", None, "Not enough free space"),
        ("script-failure", "install", None, "failed"),
        ("stale-poll-error", "install", None, "failed"),
        ("wrong-hardware", "incompatible", None, "SW not compatible with hardware"),
    ] {
        let device = server.create_device(name);
        let action = server.assign_set(&device, set, build_long_delay_policy(5));
        replay_feedback(&device, load_recorded_feedback(name, 7));
        let state = &server.get_action(action)["retry"];
        assert_json_contains(
            state,
            json!({"state": "waiting", "retryCount": 1, "history": [{"cause": cause, "statusCode": code}]}),
        );
        assert_message_contains(state["history"][0]["message"].as_str().unwrap(), expected_message);
    }
}

#[test]
fn feedback_after_client_restart_does_not_consume_next_attempt() {
    let (server, device, _, action) = setup_assigned_device(build_short_delay_policy(1));
    replay_feedback(&device, load_recorded_feedback("restart-after-failure", 7));
    let second_attempt =
        replay_feedback(&device, load_recorded_feedback("restart-after-failure", 8));
    assert_json_contains(
        &server.get_action(action)["retry"],
        json!({"state": "running", "retryCount": 1, "history": [{"cause": "install"}]}),
    );
    assert_eq!(device.poll_deployment_id(), Some(second_attempt));
    device.report_success(second_attempt);
    assert_json_contains(
        &server.get_action(action),
        json!({"status": "finished", "retry": {"retryCount": 1}}),
    );
}

#[test]
fn recorded_success_with_error_messages_triggers_no_retry() {
    let (server, device, set, action) = setup_assigned_device(build_long_delay_policy(1));
    replay_feedback(&device, load_recorded_feedback("success", 7));
    assert_json_contains(
        &server.get_action(action)["retry"],
        json!({"state": "succeeded", "retryCount": 0, "history": [{"outcome": "succeeded"}]}),
    );
    assert_eq!(get_target_state(&server, &device), json!(["in_sync", set, set]));
}
