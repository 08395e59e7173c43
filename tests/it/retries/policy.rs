//! Retry policy parsing, precedence and backoff delays.

use crate::support::helpers::*;

#[test]
fn policy_response_includes_default_values() {
    let (server, _, set, action) = setup_mock_clock_device(json!({"retry": {"maxRetries": 3}}));
    let expected = json!({
        "maxRetries": 3, "source": "action", "state": "running", "retryCount": 0, "nextRetryAt": null,
        "attemptTimeoutSeconds": null, "deadlineSeconds": null,
        "delayPolicy": {"type": "exponential", "initialDelaySeconds": 30, "maxDelaySeconds": 900, "multiplier": 2, "jitter": "full"}
    });
    assert_json_contains(&server.get_action(action)["retry"], expected.clone());
    assert_json_contains(
        &server.api.get("/actions").assert_status(200)["content"],
        json!([{"retry": expected}]),
    );

    let policy = json!({
        "maxRetries": 100, "delayPolicy": {"type": "FIXED", "initialDelaySeconds": 604_800, "jitter": "Equal"},
        "statusCodeMatcher": {"mode": "DenyList", "causes": ["NO_SPACE"], "codes": [i32::MIN]}
    });
    let action = server.assign_set(&server.create_device("other"), set, json!({"retry": policy}));
    assert_json_contains(
        &server.get_action(action)["retry"],
        json!({
            "delayPolicy": {"type": "fixed", "maxDelaySeconds": 604_800, "jitter": "equal"},
            "statusCodeMatcher": {"mode": "denylist", "causes": ["no_space"], "codes": [i32::MIN]}
        }),
    );
}

#[test]
fn invalid_policy_is_rejected_with_field_name_and_creates_no_action() {
    let server = Server::start_with_mock_clock();
    server.create_devices(&["a", "b"]);
    let set = server.create_release("1");
    let build_policy_case = |key: &str, value: Value| {
        (set_policy_field(json!({"retry": {"maxRetries": 1}}), key, value), key.to_owned())
    };
    let build_delay_case = |key: &str, value: Value| {
        (build_policy_case("delayPolicy", json!({key: value})).0, key.to_owned())
    };
    let build_matcher_case = |key: &str, value: Value| {
        let mut matcher = json!({"mode": "denylist"});
        matcher[key] = value;
        (build_policy_case("statusCodeMatcher", matcher).0, key.to_owned())
    };
    for (options, field) in [
        (json!({"retry": {}}), "maxRetries".to_owned()),
        build_policy_case("maxRetries", json!(-1)),
        build_policy_case("maxRetries", json!(101)),
        build_policy_case("maxRetries", json!(1.5)),
        build_policy_case("maxRetrys", json!(1)),
        build_policy_case("attemptTimeoutSeconds", json!(0)),
        build_policy_case("deadlineSeconds", json!(-1)),
        build_policy_case("deadlineSeconds", json!(i64::MAX)),
        build_policy_case("attemptTimeoutSeconds", json!(i64::MAX)),
        build_policy_case("budget", json!({"percent": 10})),
        build_policy_case("circuitBreaker", json!({"window": 50})),
        build_policy_case("statusCodeMatcher", json!({"mode": "allowlist"})),
        build_policy_case("statusCodeMatcher", json!({"codes": [1]})),
        build_delay_case("type", json!("linear")),
        build_delay_case("jitter", json!("some")),
        build_delay_case("typo", json!(1)),
        build_delay_case("initialDelaySeconds", json!(0)),
        build_delay_case("initialDelaySeconds", json!(604_801)),
        build_delay_case("maxDelaySeconds", json!(29)),
        build_delay_case("maxDelaySeconds", json!(604_801)),
        build_delay_case("multiplier", json!(0.9)),
        build_delay_case("multiplier", json!(101)),
        build_matcher_case("mode", json!("greylist")),
        build_matcher_case("typo", json!([])),
        build_matcher_case("causes", json!(["gremlins"])),
        build_matcher_case("codes", json!([1_i64 << 31])),
        build_matcher_case("codes", (0..101).collect()),
        build_matcher_case("ranges", json!([[599, 500]])),
        build_matcher_case("ranges", json!([[500]])),
        build_matcher_case("messages", json!(["a\0b"])),
        build_matcher_case("messages", (0..101).map(|n| n.to_string()).collect()),
    ] {
        let policy = &options["retry"];
        for (path, body) in [
            ("/targets/a/assignedDS".to_owned(), json!({"id": set, "retry": policy})),
            (
                format!("/distributionsets/{set}/assignedTargets"),
                json!([{"id": "a"}, {"id": "b", "retry": policy}]),
            ),
        ] {
            let response = server.api.post(&path, body);
            assert_eq!(response.status, 400, "{policy}: {}", response.to_text());
            assert_message_contains(
                response.assert_status(400)["message"].as_str().unwrap(),
                &field,
            );
        }
    }
    assert_eq!(get_total_count(&server, "/actions"), 0);
}

#[test]
fn action_policy_overrides_tenant_default_and_is_fixed_at_assignment() {
    let (server, _, set, earlier_action) = setup_mock_clock_device(json!({}));
    server.update_settings(
        json!({"retry.policy.default": set_policy_field(build_long_delay_policy(5), "deadlineSeconds", json!(86_400))["retry"]}),
    );
    let (_, default_policy_action) = create_failed_action(&server, "inherits", set, json!({}));
    let (_, no_retry_action) =
        create_failed_action(&server, "opts-out", set, json!({"retry": {"maxRetries": 0}}));
    let explicit_policy_action =
        server.assign_set(&server.create_device("own"), set, json!({"retry": {"maxRetries": 1}}));
    server.api.delete("/system/configs/retry.policy.default").assert_status(204);
    let later_action = server.assign_set(&server.create_device("later"), set, json!({}));

    assert_json_contains(
        &server.get_action(default_policy_action)["retry"],
        json!({"source": "tenant", "maxRetries": 5, "state": "waiting"}),
    );
    assert_json_contains(
        &server.get_action(no_retry_action),
        json!({"status": "error", "retry": {"source": "action", "state": "exhausted"}}),
    );
    assert_json_contains(
        &server.get_action(explicit_policy_action)["retry"],
        json!({"deadlineSeconds": null, "delayPolicy": {"initialDelaySeconds": 30}}),
    );
    for action in [earlier_action, later_action] {
        assert_json_contains(&server.get_action(action), json!({"retry": null}));
    }
}

/// Returns the delays of the first `count` retries in ms. A manual retry skips each delay.
fn collect_retry_delays(
    server: &Server,
    name: &str,
    set: i64,
    delay_policy: Value,
    count: usize,
) -> Vec<i64> {
    let device = server.create_device(name);
    let action = server.assign_set(
        &device,
        set,
        json!({"retry": {"maxRetries": 9, "delayPolicy": delay_policy}}),
    );
    let get_next_delay = |index: usize| {
        fail_next_attempt(&device);
        let state = server.get_action(action)["retry"].clone();
        let delay = get_integer(&state["history"][index]["delayMillis"]);
        assert_eq!(
            state["nextRetryAt"],
            get_integer(&state["history"][index]["timestamp"]) + delay
        );
        retry_action(server, action, Value::Null).assert_status(200);
        delay
    };
    (0..count).map(get_next_delay).collect()
}

#[test]
fn delay_increases_by_multiplier_up_to_max_delay() {
    let server = Server::start_with_mock_clock();
    let set = server.create_release("1");
    let build_policy = |backoff_type| json!({"type": backoff_type, "initialDelaySeconds": 1000, "maxDelaySeconds": 7000, "multiplier": 2.5, "jitter": "none"});
    assert_eq!(
        collect_retry_delays(&server, "a", set, build_policy("exponential"), 4),
        [1_000_000, 2_500_000, 6_250_000, 7_000_000]
    );
    assert_eq!(collect_retry_delays(&server, "b", set, build_policy("fixed"), 2), [1_000_000; 2]);
}

#[test]
fn each_jitter_mode_randomizes_delays_within_bounds() {
    let server = Server::start_with_mock_clock();
    let set = server.create_release("1");
    for (jitter, bounds) in [
        ("full", [0..=1_000_000, 0..=2_000_000]),
        ("equal", [500_000..=1_000_000, 1_000_000..=2_000_000]),
        ("decorrelated", [1_000_000..=3_000_000, 1_000_000..=3_000_000]),
    ] {
        let policy =
            json!({"initialDelaySeconds": 1000, "maxDelaySeconds": 9000, "jitter": jitter});
        let samples: Vec<_> = (0..3)
            .map(|n| collect_retry_delays(&server, &format!("{jitter}{n}"), set, policy.clone(), 2))
            .collect();
        for sample in &samples {
            assert!(
                bounds[0].contains(&sample[0]) && bounds[1].contains(&sample[1]),
                "{jitter}: {sample:?}"
            );
        }
        assert!(samples[0] != samples[1] && samples[1] != samples[2], "{jitter}: {samples:?}");
    }
}
