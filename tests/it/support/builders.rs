//! Builders of request bodies and test scenarios.

use super::requests::fail_next_attempt;
use super::{Device, Server, Value, get_epoch_millis, json};

/// Builds assignment options whose retry policy has a fixed delay of `delay_seconds`.
pub fn build_fixed_delay_policy(max_retries: u32, delay_seconds: u32) -> Value {
    let delay = json!({"type": "fixed", "initialDelaySeconds": delay_seconds, "jitter": "none"});
    json!({"retry": {"maxRetries": max_retries, "delayPolicy": delay}})
}

/// Builds assignment options with a retry delay of one hour, longer than any test runs.
pub fn build_long_delay_policy(max_retries: u32) -> Value {
    build_fixed_delay_policy(max_retries, 3600)
}

/// Builds assignment options with a retry delay of one second.
pub fn build_short_delay_policy(max_retries: u32) -> Value {
    build_fixed_delay_policy(max_retries, 1)
}

/// Returns `options` with `key` set to `value` in the retry policy.
pub fn set_policy_field(mut options: Value, key: &str, value: Value) -> Value {
    options["retry"][key] = value;
    options
}

/// Builds a daily two-hour maintenance window in time zone +03:00 that starts
/// `offset_minutes` from now. The offset may be negative.
pub fn build_maintenance_window(offset_minutes: i64) -> Value {
    let start_minute = (get_epoch_millis() / 60_000 + 180 + offset_minutes).rem_euclid(24 * 60);
    let schedule = format!("0 {} {} * * ?", start_minute % 60, start_minute / 60);
    json!({"schedule": schedule, "duration": "02:00:00", "timezone": "+03:00"})
}

/// Generates `length` pseudorandom bytes, so that a read at a wrong offset is detected.
pub fn generate_bytes(length: usize) -> Vec<u8> {
    (0..length as u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
}

/// Starts a server and assigns version `1` to the device `dev`.
/// Returns the server, the device, the distribution set ID and the action ID.
pub fn setup_assigned_device(options: Value) -> (Server, Device, i64, i64) {
    assign_first_release(Server::start(), options)
}

/// Like [`setup_assigned_device`], on a server with a mock clock.
pub fn setup_mock_clock_device(options: Value) -> (Server, Device, i64, i64) {
    assign_first_release(Server::start_with_mock_clock(), options)
}

fn assign_first_release(server: Server, options: Value) -> (Server, Device, i64, i64) {
    let (device, set) = (server.create_device("dev"), server.create_release("1"));
    let action = server.assign_set(&device, set, options);
    (server, device, set, action)
}

/// Creates a device, assigns `set` and fails the first attempt. Returns the device and action ID.
#[track_caller]
pub fn create_failed_action(
    server: &Server,
    name: &str,
    set: i64,
    options: Value,
) -> (Device, i64) {
    let device = server.create_device(name);
    let action = server.assign_set(&device, set, options);
    fail_next_attempt(&device);
    (device, action)
}
