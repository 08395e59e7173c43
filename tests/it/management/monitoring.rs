//! Monitoring: action query filters and `/metrics`.

use crate::support::fleet::*;

/// Creates six actions and returns their IDs in this order: not started, waiting (code 503),
/// recovered (code 7), exhausted, ineligible, expired.
fn setup_retry_outcomes() -> (Server, [i64; 6]) {
    let (server, _, set, not_started) = setup_assigned_device(json!({}));
    let assign_and_fail = |name, options, code, detail| {
        let device = server.create_device(name);
        let action = server.assign_set(&device, set, options);
        report_failure_with_code(&device, device.start_attempt(), code, &[detail]);
        (device, action)
    };
    let (_, waiting) =
        assign_and_fail("waiting", build_long_delay_policy(1), None, "HTTP error code 503");
    let (device, recovered) =
        assign_and_fail("healed", build_long_delay_policy(1), Some(7), "HASH mismatch");
    retry_action(&server, recovered, Value::Null).assert_status(200);
    fail_next_attempt(&device);
    retry_action(&server, recovered, Value::Null).assert_status(200);
    device.report_success(device.start_attempt());
    let (_, exhausted) = assign_and_fail("exhausted", build_long_delay_policy(0), Some(503), "");
    let matcher = json!({"mode": "allowlist", "codes": [1]});
    let (_, ineligible) = assign_and_fail(
        "ineligible",
        set_policy_field(build_long_delay_policy(1), "statusCodeMatcher", matcher),
        None,
        "",
    );
    let (_, expired) = assign_and_fail(
        "expired",
        set_policy_field(build_long_delay_policy(1), "deadlineSeconds", json!(60)),
        None,
        "",
    );
    (server, [not_started, waiting, recovered, exhausted, ineligible, expired])
}

#[track_caller]
fn list_action_ids(server: &Server, query: &str, sort: &str) -> Value {
    let response = server.api.get_with_query("/actions", &[("q", query), ("sort", sort)]);
    collect_field(&response.assert_status(200), "id")
}

#[test]
fn actions_can_be_filtered_by_retry_fields() {
    let (server, [not_started, waiting, recovered, exhausted, ineligible, expired]) =
        setup_retry_outcomes();
    for (query, expected) in [
        ("retryCount=gt=1", json!([recovered])),
        ("retryCount==0", json!([not_started, exhausted, ineligible, expired])),
        ("hadRetries==true", json!([waiting, recovered])),
        ("hadRetries==false;active==true", json!([not_started])),
        ("retryState==WAITING", json!([waiting])),
        ("retryState=in=(succeeded,exhausted,expired)", json!([recovered, exhausted, expired])),
        ("nextRetryAt=gt=${NOW_TS}", json!([waiting])),
        ("nextRetryAt=not=null", json!([waiting])),
        ("retryStatusCode==503", json!([waiting, exhausted])),
        ("retryCount=gt=0;retryStatusCode==503", json!([waiting])),
        ("retryCause==corrupt;retryCause==install;retryStatusCode==7", json!([recovered])),
        ("retryCause==unknown", json!([exhausted, ineligible, expired])),
    ] {
        assert_eq!(list_action_ids(&server, query, "id:ASC"), expected, "{query}");
    }
}

#[test]
fn actions_can_be_sorted_by_retry_fields_except_cause() {
    let (server, [not_started, waiting, recovered, ..]) = setup_retry_outcomes();
    let subset_query = "retryState!=ineligible;retryState!=expired;retryState!=exhausted";
    assert_eq!(
        list_action_ids(&server, subset_query, "retryCount:DESC"),
        json!([recovered, waiting, not_started])
    );
    assert_eq!(
        list_action_ids(&server, subset_query, "hadRetries:ASC,id:DESC"),
        json!([not_started, recovered, waiting])
    );
    assert_eq!(
        list_action_ids(&server, subset_query, "nextRetryAt:ASC,retryState:ASC"),
        json!([waiting, recovered, not_started])
    );
    server.api.get("/actions?sort=retryCause:ASC").assert_error(400, "rest.param.invalidField");
}

#[test]
fn metrics_require_authentication_unlike_health_checks() {
    let server = Server::start();
    let anonymous = Client::new(&server.url);
    assert_eq!(
        ["/metrics", "/health", "/ready"].map(|path| anonymous.get(path).status),
        [401, 200, 200]
    );
}

#[test]
fn metrics_start_at_zero() {
    let server = Server::start();
    for series in [
        r#"retries_attempted_total{trigger="automatic"}"#,
        r#"retries_attempted_total{trigger="manual"}"#,
        "retries_succeeded_total",
        "retries_exhausted_total",
        "retries_ineligible_total",
        "retries_expired_total",
        "retries_waiting",
        "retries_held",
        "retry_breakers_open",
        "retry_delay_seconds_count",
        "silent_devices_total",
        "stragglers",
        r#"rollbacks_total{trigger="automatic"}"#,
        r#"rollouts_paused{reason="silence"}"#,
        r#"verification_actions{verification="silent"}"#,
        r#"actions{status="error"}"#,
        r#"targets{status="pending"}"#,
    ] {
        assert_eq!(server.get_metric(&format!("harrier_{series}")), 0.0, "{series}");
    }
}

#[test]
fn metrics_count_each_outcome_once() {
    let (server, [_, _, recovered, exhausted, ..]) = setup_retry_outcomes();
    retry_action(&server, recovered, Value::Null).assert_status(409);
    server
        .api
        .post("/actions/retry", json!({"ids": [exhausted], "dryRun": true}))
        .assert_status(200);
    for (series, value) in [
        (r#"retries_attempted_total{trigger="automatic"}"#, 2),
        (r#"retries_attempted_total{trigger="manual"}"#, 1),
        ("retries_succeeded_total", 1),
        ("retries_exhausted_total", 2),
        ("retries_ineligible_total", 1),
        ("retries_expired_total", 1),
        ("retries_waiting", 1),
        ("retry_delay_seconds_count", 2),
        ("retry_delay_seconds_sum", 7200),
        (r#"retry_triggers_total{cause="server",code="503"}"#, 1),
        (r#"retry_triggers_total{cause="corrupt",code="7"}"#, 1),
        (r#"actions{status="error"}"#, 3),
        (r#"actions{status="running"}"#, 2),
        (r#"targets{status="in_sync"}"#, 1),
        (r#"targets{status="pending"}"#, 2),
    ] {
        assert_eq!(server.get_metric(&format!("harrier_{series}")), f64::from(value), "{series}");
    }
}

#[test]
fn status_code_label_cardinality_is_bounded() {
    let server = Server::start();
    let set = server.create_release("1");
    let names: Vec<_> = (0..104).map(|n| format!("dev{n}")).collect();
    for (code, device) in (0..).zip(server.create_devices(&names)) {
        let action = server.assign_set(&device, set, build_long_delay_policy(1));
        report_failure_with_code(&device, action, (code < 103).then_some(code), &[]);
    }
    let get_trigger_count = |code| {
        server.get_metric(&format!(
            r#"harrier_retry_triggers_total{{cause="unknown",code="{code}"}}"#
        ))
    };
    assert_eq!(["99", "other", "none"].map(get_trigger_count), [1.0, 3.0, 1.0]);
}

#[test]
fn requests_are_counted_by_route_pattern() {
    let server = Server::start();
    for device in server.create_devices(&["needle1", "needle2"]) {
        device.send_poll();
    }
    server.api.get("/needle3").assert_status(404);
    server.api.get("/targets/needle4").assert_status(404);
    let labels = r#"method="GET",route="/{tenant}/controller/v1/{controllerId}""#;
    assert_eq!(
        server.get_metric(&format!(r#"harrier_http_requests_total{{{labels},status="200"}}"#)),
        2.0
    );
    let text = server.api.get(&format!("{}/metrics", server.url)).to_text();
    assert_message_contains(&text, "harrier_http_request_duration_seconds_bucket{");
    assert!(!text.contains("needle"), "{text}");
}

#[track_caller]
fn wait_for_metric(server: &Server, series: &str, expected: f64) {
    wait_until(series, || {
        (server.get_metric(&format!("harrier_{series}")) == expected).then_some(())
    });
}

fn get_verification_gauges(server: &Server) -> [f64; 4] {
    ["pending", "verified", "silent", "fallback"].map(|state| {
        server.get_metric(&format!(r#"harrier_verification_actions{{verification="{state}"}}"#))
    })
}

#[test]
fn gauges_count_verification_states_and_stragglers() {
    let (fleet, _) = create_installed_fleet(4);
    let auto_assignment = fleet.start_auto_assignment(json!({"safety": {}}));
    auto_assignment.wait_for_state(json!({"totalTargets": 4}));
    install_updates(&fleet.devices[..2]);
    let action = fleet.devices[2].start_attempt();
    fleet.devices[2].report_success(action);
    assert_eq!(get_verification_gauges(&fleet), [3.0, 0.0, 0.0, 0.0]);

    fleet.advance_time(60 * SECOND);
    fleet.devices[0].send_poll();
    fleet.devices[2].report_failure(action, &["Health check failed."]);
    fleet.advance_time(2 * HOUR);

    wait_for_metric(&fleet, "stragglers", 1.0);
    wait_for_metric(&fleet, "silent_devices_total", 1.0);
    assert_eq!(get_verification_gauges(&fleet), [0.0, 1.0, 1.0, 1.0]);
}

#[test]
fn silent_gauge_omits_stopped_rollout() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout = fleet.start_rollout(json!({"safety": {}}));
    install_updates(&fleet.devices[..1]);
    fleet.advance_time(1000 * SECOND);
    wait_for_metric(&fleet, r#"verification_actions{verification="silent"}"#, 1.0);

    rollout.send_command("stop");

    assert_eq!(get_verification_gauges(&fleet), [0.0; 4]);
}

#[test]
fn paused_gauge_counts_auto_assignment_that_paused_itself() {
    let fleet = Fleet::with_mock_clock(3);
    let auto_assignment =
        fleet.start_auto_assignment(json!({"safety": {"failureRate": {"minFailures": 2}}}));
    auto_assignment.wait_for_state(json!({"totalTargets": 3}));

    fail_updates(&fleet.devices[..2], "Installation failed !");

    assert_eq!(fleet.get_metric(r#"harrier_rollouts_paused{reason="failureRate"}"#), 1.0);
}

#[test]
fn blocked_gauge_is_set_during_soak() {
    let fleet = Fleet::with_mock_clock(2);
    let safety = json!({"safety": {"verification": false, "soakSeconds": 600}});
    let rollout = fleet.start_rollout(merge_json(build_equal_groups(2, 100, 50), safety));
    let id = rollout.get_json()["id"].take();
    let series = format!(r#"rollout_blocked{{guard="soak",rollout="{id}"}}"#);

    install_updates(&fleet.devices[..1]);
    wait_for_metric(&fleet, &series, 1.0);

    fleet.advance_time(600 * SECOND);
    wait_for_metric(&fleet, &series, 0.0);
}

#[test]
fn open_breaker_gauge_omits_stopped_rollout() {
    let fleet = Fleet::with_mock_clock(3);
    let breaker = json!({"window": 2});
    let rollout = fleet.start_rollout(set_policy_field(
        build_long_delay_policy(1),
        "circuitBreaker",
        breaker,
    ));
    fail_updates(&fleet.devices[..2], HTTP_503_MESSAGE);
    assert_eq!(fleet.get_metric("harrier_retry_breakers_open"), 1.0);

    rollout.send_command("stop");

    assert_eq!(fleet.get_metric("harrier_retry_breakers_open"), 0.0);
}
