//! The `/retries/summary` and `/retries/preview` endpoints.

use crate::support::fleet::*;

/// Creates five actions: succeeded, succeeded after a retry, exhausted, waiting and held.
fn create_mixed_outcome_rollout() -> (Fleet, SourceHandle) {
    let fleet = Fleet::with_mock_clock(5);
    let rollout = fleet
        .start_rollout(merge_json(build_equal_groups(1, 100, 100), build_short_delay_policy(1)));
    let [_, _, exhausted, _, held] = &fleet.devices[..] else { unreachable!() };
    install_updates(&fleet.devices[..1]);
    fail_updates(&fleet.devices[1..], HTTP_503_MESSAGE);
    install_updates(&fleet.devices[1..2]);
    let id = exhausted.start_attempt();
    report_progress(exhausted, id, "proceeding", &["Battery LOW"]);
    report_failure_with_code(exhausted, id, Some(-7), &["Not enough free space"]);
    rollout.send_command("pause");
    assert_eq!(fleet.poll_hold_reason(held), "pause");
    (fleet, rollout)
}

#[test]
fn retry_summary_counts_actions_matching_query() {
    let (fleet, rollout) = create_mixed_outcome_rollout();
    let summary = |query: &str| fleet.api.get_with_query("/retries/summary", &[("q", query)]);
    let expected = json!({
        "attempted": 4, "succeeded": 1, "exhausted": 1, "waiting": 1, "held": 1,
        "topStatusCodes": [{"code": 503, "count": 4}, {"code": -7, "count": 1}],
        "topCauses": [{"cause": "server", "count": 4}, {"cause": "no_space", "count": 1}],
        "successRateByAttempt": [
            {"attempt": 1, "ended": 5, "succeeded": 1, "rate": 0.2},
            {"attempt": 2, "ended": 2, "succeeded": 1, "rate": 0.5},
        ],
    });
    assert_eq!(fleet.api.get("/retries/summary").assert_status(200), expected);
    assert_eq!(summary(&format!("rollout.id=={}", rollout.id)).assert_status(200), expected);
    let expected_single =
        json!({"attempted": 1, "succeeded": 0, "topStatusCodes": [{"code": -7}, {"code": 503}]});
    assert_json_contains(
        &summary("retryCause==no_space;target.name==d*").assert_status(200),
        expected_single,
    );
    assert_json_contains(
        &summary("id==0").assert_status(200),
        json!({"attempted": 0, "topCauses": [], "successRateByAttempt": []}),
    );
    summary("nope==1").assert_error(400, "rest.param.rsqlInvalidField");
}

#[test]
fn retry_preview_replays_recorded_failures_without_side_effects() {
    let (fleet, _) = create_mixed_outcome_rollout();
    let before = fleet.api.get("/actions").assert_status(200);
    for (query, matcher, failures, would_retry) in [
        ("", Value::Null, 5, 5),
        ("", json!({"mode": "allowlist", "ranges": [[500, 599]]}), 5, 4),
        ("", json!({"mode": "denylist", "causes": ["server"]}), 5, 1),
        ("", json!({"mode": "allowlist", "messages": ["battery low"]}), 5, 1),
        ("", json!({"mode": "denylist", "messages": ["battery"], "codes": [503]}), 5, 0),
        ("status==error", json!({"mode": "allowlist", "messages": ["HTTP error"]}), 2, 1),
    ] {
        let body = merge_json(
            set_policy_field(build_long_delay_policy(1), "statusCodeMatcher", matcher.clone()),
            json!({"q": query}),
        );
        let replay = fleet.api.post("/retries/preview", body).assert_status(200)["replay"].take();
        assert_eq!(replay, json!({"failures": failures, "wouldRetry": would_retry}), "{matcher}");
    }
    assert_eq!(fleet.api.get("/actions").assert_status(200), before);
}

#[test]
fn retry_preview_delays_match_scheduled_delays() {
    let policy = json!({"retry": {"maxRetries": 3, "delayPolicy": {"maxDelaySeconds": 100, "jitter": "equal"}}});
    let (server, device, _, action) = setup_mock_clock_device(policy.clone());
    let preview = |fields| server.api.post("/retries/preview", merge_json(policy.clone(), fields));
    let bounds = |retry: u32, max: u32| json!({"retry": retry, "minDelayMillis": max / 2, "maxDelayMillis": max});
    let expected = json!({"retries": [bounds(1, 30_000), bounds(2, 60_000), bounds(3, 100_000)]});
    assert_eq!(preview(json!({})).assert_status(200), expected);

    let exact = preview(json!({"actionId": action})).assert_status(200);
    fail_next_attempt(&device);
    assert_eq!(
        server.get_action(action)["retry"]["history"][0]["delayMillis"],
        exact["retries"][0]["delayMillis"]
    );

    let openings = preview(json!({"maintenanceWindow": build_maintenance_window(60)}))
        .assert_status(200)["openings"]
        .take();
    let first = get_integer(&openings[0]["start"]);
    assert!((get_epoch_millis()..get_epoch_millis() + 3_600_000).contains(&first));
    assert_json_contains(
        &openings[4],
        json!({"start": first + 4 * 86_400_000, "end": first + 4 * 86_400_000 + 7_200_000}),
    );

    preview(json!({"actionId": 99_999})).assert_error(404, NOT_FOUND);
    assert_message_contains(
        &preview(json!({"retry": null})).assert_error(400, CONSTRAINT_VIOLATION),
        "retry",
    );
    assert_message_contains(
        &preview(json!({"retry": {"maxRetries": 101}})).assert_error(400, CONSTRAINT_VIOLATION),
        "maxRetries",
    );
    assert_message_contains(
        &preview(json!({"query": "id==1"})).assert_error(400, BODY_NOT_READABLE),
        "query",
    );
}
