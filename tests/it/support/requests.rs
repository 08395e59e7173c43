//! Common requests of devices and operators.

use super::assertions::get_integer;
use super::{Device, Response, Server, Value, json};

/// Starts the next attempt, reports a failure, and returns the attempt ID.
#[track_caller]
pub fn fail_next_attempt(device: &Device) -> i64 {
    let id = device.start_attempt();
    device.report_failure(id, &["Installation failed !"]);
    id
}

#[track_caller]
pub fn report_progress(device: &Device, id: i64, execution: &str, details: &[&str]) {
    device
        .send_feedback(id, Device::build_feedback(execution, "none", None, details))
        .assert_status(200);
}

#[track_caller]
pub fn report_failure_with_code(device: &Device, id: i64, code: Option<i32>, details: &[&str]) {
    device
        .send_feedback(id, Device::build_feedback("closed", "failure", code, details))
        .assert_status(200);
}

#[track_caller]
pub fn send_cancel_feedback(device: &Device, id: i64, execution: &str, finished: &str) -> Response {
    let body = Device::build_feedback(execution, finished, None, &[]);
    device.ddi.post(&format!("/cancelAction/{id}/feedback"), body)
}

#[track_caller]
pub fn cancel_action(server: &Server, device: &Device, action: i64) -> Response {
    server.api.delete(&format!("/targets/{}/actions/{action}", device.id))
}

#[track_caller]
pub fn force_cancel_action(server: &Server, device: &Device, action: i64) -> Response {
    server.api.delete(&format!("/targets/{}/actions/{action}?force=true", device.id))
}

#[track_caller]
pub fn retry_action(server: &Server, action: i64, body: Value) -> Response {
    server.api.post(&format!("/actions/{action}/retry"), body)
}

#[track_caller]
pub fn get_target(server: &Server, device: &Device) -> Value {
    server.api.get(&format!("/targets/{}", device.id)).assert_status(200)
}

/// Returns the target's `[updateStatus, assigned set ID, installed set ID]`.
#[track_caller]
pub fn get_target_state(server: &Server, device: &Device) -> Value {
    let get_set_id = |relation: &str| {
        let response = server.api.get(&format!("/targets/{}/{relation}", device.id));
        response.assert_status(if response.body.is_empty() { 204 } else { 200 })["id"].clone()
    };
    json!([
        get_target(server, device)["updateStatus"],
        get_set_id("assignedDS"),
        get_set_id("installedDS")
    ])
}

/// Returns the latest 500 status history entries of `action`, newest first.
#[track_caller]
pub fn get_status_history(server: &Server, device: &Device, action: i64) -> Value {
    let path = format!("/targets/{}/actions/{action}/status?limit=500", device.id);
    server.api.get(&path).assert_status(200)
}

#[track_caller]
pub fn get_total_count(server: &Server, path: &str) -> i64 {
    get_integer(&server.api.get(path).assert_status(200)["total"])
}

#[track_caller]
pub fn get_module_id(server: &Server, set: i64) -> i64 {
    get_integer(
        &server.api.get(&format!("/distributionsets/{set}")).assert_status(200)["modules"][0]["id"],
    )
}

/// Returns the device API path of the `firmware.swu` artifact in `set`.
#[track_caller]
pub fn get_artifact_path(server: &Server, set: i64) -> String {
    format!("/softwaremodules/{}/artifacts/firmware.swu", get_module_id(server, set))
}
