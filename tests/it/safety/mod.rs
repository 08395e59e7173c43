//! The `safety` key of rollouts and auto-assignments, with one module for each rule.

mod admission;
mod failure_rate;
mod limits;
mod ramp_up;
mod settings;
mod soak;
mod stragglers;
mod verification;
mod waiting_for;

use crate::support::fleet::*;
use harrier::domain::time::MINUTE;

const INSTALL_FAILURE_MESSAGE: &str = "Installation failed !";

/// Starts a rollout with one group, whose thresholds cannot pause it.
#[track_caller]
fn start_safe_rollout(fleet: &Fleet, safety: Value) -> SourceHandle {
    start_safe_rollout_with(fleet, safety, json!({}))
}

/// Like [`start_safe_rollout`], with `fields` overriding the other keys of the request.
#[track_caller]
fn start_safe_rollout_with(fleet: &Fleet, safety: Value, fields: Value) -> SourceHandle {
    let defaults = merge_json(build_equal_groups(1, 100, 100), json!({"safety": safety}));
    fleet.start_rollout(merge_json(defaults, fields))
}

#[track_caller]
fn update_safety(fleet: &Fleet, source: &SourceHandle, safety: Value) {
    fleet.api.put(&source.path, json!({"safety": safety})).assert_status(200);
}

/// Runs the background tasks without advancing the mock clock, and asserts that the JSON of
/// `source` contains `expected`.
#[track_caller]
fn assert_source_state(source: &SourceHandle, expected: Value) {
    sleep_until(get_epoch_millis());
    assert_json_contains(&source.get_json(), expected);
}

/// Polls with each of `devices` in order, and returns how many were offered a deployment.
fn count_offers(devices: &[Device]) -> usize {
    devices.iter().filter_map(Device::poll_deployment_id).count()
}

fn send_polls(devices: &[Device]) {
    devices.iter().for_each(|device| _ = device.send_poll());
}

#[track_caller]
fn poll_sleep_interval(device: &Device) -> Value {
    device.send_poll()["config"]["polling"]["sleep"].take()
}

/// Asserts that each of `devices` is offered a deployment at its next poll, and fetches it.
#[track_caller]
fn begin_attempts(devices: &[Device]) {
    for device in devices {
        assert!(device.fetch_offered_deployment().is_some(), "{} has no offer", device.id);
    }
}

/// Advances the clock by the default `afterSeconds`, and polls with `devices`.
fn verify_updates(fleet: &Fleet, devices: &[Device]) {
    fleet.advance_time(MINUTE);
    send_polls(devices);
}

#[track_caller]
fn get_verification(fleet: &Fleet, device: &Device) -> Value {
    fleet.get_latest_action(device)["verification"].take()
}
