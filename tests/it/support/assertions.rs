//! Assertions, and accessors that panic if a JSON value has an unexpected shape.

use super::{Device, Server, Value, json};

pub const NOT_FOUND: &str = "repo.entityNotFound";
pub const CONSTRAINT_VIOLATION: &str = "repo.constraintViolation";
pub const BODY_NOT_READABLE: &str = "rest.body.notReadable";
pub const ALREADY_EXISTS: &str = "repo.entityAlreadyExists";

/// Asserts that `actual` contains `expected`: objects may have additional keys, arrays must have
/// equal lengths, and `null` in `expected` requires the key to be absent.
#[track_caller]
pub fn assert_json_contains(actual: &Value, expected: Value) {
    assert!(is_json_superset(actual, &expected), "expected {expected}\n  within {actual}");
}

pub fn is_json_superset(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            expected.iter().all(|(key, expected_value)| match actual.get(key) {
                Some(actual_value) => {
                    !expected_value.is_null() && is_json_superset(actual_value, expected_value)
                }
                None => expected_value.is_null(),
            })
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len()
                && actual.iter().zip(expected).all(|(actual_value, expected_value)| {
                    is_json_superset(actual_value, expected_value)
                })
        }
        (Value::Number(actual), Value::Number(expected)) => actual.as_f64() == expected.as_f64(),
        _ => actual == expected,
    }
}

#[track_caller]
pub fn assert_message_contains(message: &str, substring: &str) {
    assert!(message.contains(substring), "{message:?} does not contain {substring:?}");
}

#[track_caller]
pub fn get_integer(value: &Value) -> i64 {
    value.as_i64().unwrap_or_else(|| panic!("{value} is not an integer"))
}

#[track_caller]
pub fn get_href<'a>(entity: &'a Value, relation: &str) -> &'a str {
    let link = entity["_links"][relation]["href"].as_str();
    link.unwrap_or_else(|| panic!("no link {relation} in {entity}"))
}

/// Returns `field` of each item in `list`, which is a paged response or a JSON array.
#[track_caller]
pub fn collect_field(list: &Value, field: &str) -> Value {
    let items = list.get("content").unwrap_or(list).as_array().unwrap();
    items.iter().map(|item| item[field].clone()).collect()
}

/// Advances the mock clock to `timestamp`. Asserts that `condition` is false 1 ms before it, and
/// true at it.
#[track_caller]
pub fn assert_becomes_true_at(server: &Server, timestamp: i64, condition: impl Fn() -> bool) {
    server.advance_time_to(timestamp - 1);
    assert!(!condition(), "the condition is true 1 ms before {timestamp}");
    server.advance_time_to(timestamp);
    assert!(condition(), "the condition is false at {timestamp}");
}

/// Asserts that `device` is offered a deployment from exactly `timestamp` on.
#[track_caller]
pub fn assert_offered_at(server: &Server, device: &Device, timestamp: i64) {
    assert_becomes_true_at(server, timestamp, || device.poll_deployment_id().is_some());
}

/// Asserts that the first attempt of `action` times out at exactly `timestamp`.
#[track_caller]
pub fn assert_times_out_at(server: &Server, action: i64, timestamp: i64) {
    let get_first_failure = || server.get_action(action)["retry"]["history"][0].clone();
    assert_becomes_true_at(server, timestamp, || !get_first_failure().is_null());
    assert_json_contains(&get_first_failure(), json!({"cause": "timeout", "timestamp": timestamp}));
}
