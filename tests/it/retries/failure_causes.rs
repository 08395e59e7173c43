//! Failure classification: the cause, the status code and the `statusCodeMatcher` result.

use crate::support::helpers::*;

#[test]
fn action_remains_running_after_failure_with_remaining_retries() {
    let (server, device, set, action) = setup_mock_clock_device(build_long_delay_policy(3));
    let start_time = get_epoch_millis();
    let mut final_feedback =
        Device::build_feedback("closed", "failure", Some(503), &["HTTP error code 503", "gave up"]);
    final_feedback["timestamp"] = json!(1000);
    device.send_feedback(device.start_attempt(), final_feedback).assert_status(200);
    let action_body = server.get_action(action);
    let failure_time = get_integer(&action_body["retry"]["history"][0]["timestamp"]);
    assert!((start_time..=get_epoch_millis()).contains(&failure_time));
    assert_json_contains(
        &action_body,
        json!({"status": "running", "active": true, "retry": {
            "state": "waiting", "retryCount": 1, "nextRetryAt": failure_time + 3_600_000, "lastRetryStatusCode": 503,
            "history": [{
                "attempt": 1, "deviceActionId": action, "statusCode": 503, "cause": "server",
                "message": "HTTP error code 503", "delayMillis": 3_600_000, "outcome": "retried"
            }]
        }}),
    );
    assert_eq!(get_target_state(&server, &device), json!(["pending", set, null]));
    assert_message_contains(
        &get_status_history(&server, &device, action)["content"][0]["messages"]
            .to_string()
            .to_lowercase(),
        "retry",
    );
}

#[test]
fn failure_without_retry_policy_is_final_and_has_cause() {
    let (server, device, _, action) = setup_mock_clock_device(json!({}));
    fail_next_attempt(&device);
    assert_json_contains(
        &server.get_action(action),
        json!({"status": "error", "active": false, "retry": {
            "state": "failed", "retryCount": 0, "source": null, "maxRetries": null, "nextRetryAt": null,
            "history": [{"attempt": 1, "cause": "install", "statusCode": null, "delayMillis": null, "outcome": "failed"}]
        }}),
    );
}

#[test]
fn client_error_messages_map_to_failure_causes() {
    let server = Server::start_with_mock_clock();
    let set = server.create_release("1");
    let cases: &[(&[&str], &str, Option<i32>)] = &[
        (&["Lost connection. Retrying after 5 seconds."], "network", None),
        (&["Channel operation returned error (35): 'SSL connect error'"], "network", None),
        (&["Download failed: Timeout was reached"], "network", None),
        (&["Failed to download URL: http://host/a"], "network", None),
        (&["Download failed: HTTP request failed: 503"], "server", Some(503)),
        (&["unhandled HTTP error code 502", "CPIO Header corrupted"], "server", Some(502)),
        (&["unexpected HTTP response code 429"], "server", Some(429)),
        (&["Channel operation returned HTTP error code 408."], "server", Some(408)),
        (&["Download failed: HTTP request failed: 404"], "request", Some(404)),
        (&["File size 9 exceeds available space 1"], "no_space", None),
        (&["cannot write 9 bytes: No space left on device"], "no_space", None),
        (&["Invalid checksum: abc"], "corrupt", None),
        (&["Download complete.", "SHA-256 hash mismatch"], "corrupt", None),
        (
            &["LastError: signature verification failed", "Failed to install software bundle."],
            "signature",
            None,
        ),
        (&["LastError: Compatible mismatch: Expected 'a'"], "incompatible", None),
        (&["No downgrading allowed"], "incompatible", None),
        (&["LastError: Pre-install handler error: 1"], "install", None),
        (&["Error streaming a.img", "too many failed download attempts"], "network", None),
        (&["Channel operation returned error (23)", "Compatible SW not found"], "unknown", None),
        (&[], "unknown", None),
    ];
    for (index, (details, cause, code)) in cases.iter().enumerate() {
        let device = server.create_device(&format!("dev{index}"));
        let action = server.assign_set(&device, set, json!({}));
        device.report_failure(device.start_attempt(), details);
        assert_json_contains(
            &server.get_action(action)["retry"]["history"],
            json!([{"cause": cause, "statusCode": code}]),
        );
    }
}

#[test]
fn status_code_precedence_is_final_feedback_then_progress_then_http_status() {
    let server = Server::start_with_mock_clock();
    let set = server.create_release("1");
    for (progress_code, final_code, expected) in
        [(Some(7), Some(404), 404), (Some(7), None, 7), (None, None, 503)]
    {
        let device = server.create_device(&format!("dev{expected}"));
        let action = server.assign_set(&device, set, json!({}));
        let progress =
            Device::build_feedback("proceeding", "none", progress_code, &["HTTP error code 503"]);
        device.send_feedback(device.start_attempt(), progress).assert_status(200);
        report_progress(&device, action, "proceeding", &["cleaning up"]);
        report_failure_with_code(&device, action, final_code, &["failed"]);
        assert_json_contains(
            &server.get_action(action)["retry"]["history"],
            json!([{"statusCode": expected, "cause": "server"}]),
        );
    }
}

#[test]
fn attempt_classification_ignores_feedback_of_other_attempts() {
    let (server, device, _, action) = setup_mock_clock_device(build_long_delay_policy(3));
    report_failure_with_code(&device, device.start_attempt(), Some(9), &["HASH mismatch"]);
    retry_action(&server, action, Value::Null).assert_status(200);
    let second_attempt = device.start_attempt();
    report_failure_with_code(&device, action, Some(8), &["HTTP error code 503"]);
    device.report_failure(second_attempt, &["first line", "last line"]);
    assert_json_contains(
        &server.get_action(action)["retry"]["history"],
        json!([
            {"cause": "corrupt", "statusCode": 9},
            {"cause": "unknown", "statusCode": null, "message": "last line"}
        ]),
    );
}

#[test]
fn matcher_matches_any_criterion_and_denylist_inverts_result() {
    let server = Server::start_with_mock_clock();
    let set = server.create_release("1");
    let cases = [
        (Some(-7), "", true),
        (Some(500), "", true),
        (Some(599), "", true),
        (Some(499), "", false),
        (Some(600), "", false),
        (None, "", false),
        (None, "HTTP error code 503", true),
        (Some(1), "HASH mismatch", true),
        (None, "the GERÄT IS BUSY now", true),
        (None, "Installation failed !", false),
    ];
    for mode in ["allowlist", "denylist"] {
        let matcher = json!({
            "mode": mode, "codes": [-7, 0], "ranges": [[500, 599]], "causes": ["corrupt"], "messages": ["Gerät is busy"]
        });
        for (index, (code, detail, matches)) in cases.into_iter().enumerate() {
            let device = server.create_device(&format!("{mode}{index}"));
            let action = server.assign_set(
                &device,
                set,
                set_policy_field(build_long_delay_policy(1), "statusCodeMatcher", matcher.clone()),
            );
            report_progress(&device, device.start_attempt(), "proceeding", &[detail]);
            report_failure_with_code(&device, action, code, &["failed"]);
            let (status, outcome) = if matches == (mode == "allowlist") {
                ("running", "retried")
            } else {
                ("error", "ineligible")
            };
            assert_json_contains(
                &server.get_action(action),
                json!({"status": status, "retry": {"history": [{"outcome": outcome}]}}),
            );
        }
    }
}

#[test]
fn outcome_precedence_is_ineligible_then_exhausted_then_expired() {
    let server = Server::start_with_mock_clock();
    let set = server.create_release("1");
    let build_deadline_policy = |max_retries| {
        set_policy_field(build_long_delay_policy(max_retries), "deadlineSeconds", json!(1800))
    };
    let matcher = json!({"mode": "denylist", "causes": ["install"]});
    for (outcome, options) in [
        ("ineligible", set_policy_field(build_deadline_policy(0), "statusCodeMatcher", matcher)),
        ("exhausted", build_deadline_policy(0)),
        ("expired", build_deadline_policy(1)),
    ] {
        let (device, action) = create_failed_action(&server, outcome, set, options);
        assert_json_contains(
            &server.get_action(action),
            json!({"status": "error", "active": false, "retry": {
                "state": outcome, "retryCount": 0, "nextRetryAt": null, "history": [{"outcome": outcome}]
            }}),
        );
        assert_eq!(get_target_state(&server, &device), json!(["error", null, null]));
    }
}
