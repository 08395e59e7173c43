//! Bulk retry through `POST /actions/retry`.

use crate::support::helpers::*;

fn create_failed_actions(server: &Server, count: usize) -> Vec<(Device, i64)> {
    let set = server.create_release("1");
    (0..count).map(|n| create_failed_action(server, &format!("dev{n}"), set, json!({}))).collect()
}

#[test]
fn retries_are_distributed_evenly_over_spread_seconds() {
    let server = Server::start_with_mock_clock();
    let failures = create_failed_actions(&server, 4);
    let start_time = get_epoch_millis();
    let body = json!({"q": "status==error", "spreadSeconds": 4000, "reason": "CDN is back", "retry": {"maxRetries": 2}});
    let result = server.api.post("/actions/retry", body).assert_status(200);
    assert_eq!(result, json!({"matched": 4, "retried": 4, "skipped": {}}));

    let get_start_quarter = |(_, action): &(Device, i64)| {
        let state = &server.get_action(*action)["retry"];
        assert_json_contains(
            state,
            json!({"retryCount": 1, "maxRetries": 2, "history": [{"retriedBy": "admin", "reason": "CDN is back"}]}),
        );
        (state["nextRetryAt"].as_i64().unwrap_or(start_time) - start_time) / 1_000_000
    };
    let mut quarters: Vec<_> = failures.iter().map(get_start_quarter).collect();
    quarters.sort();
    assert_eq!(quarters, [0, 1, 2, 3]);
}

#[test]
fn dry_run_returns_same_result_without_modifying_actions() {
    let server = Server::start_with_mock_clock();
    let failures = create_failed_actions(&server, 3);
    let set = server.create_release("2");
    let newer_failed_action = server.assign_set(&failures[0].0, set, json!({}));
    fail_next_attempt(&failures[0].0);
    let active_action = server.assign_set(&failures[1].0, set, json!({}));
    let ids = json!([failures[0].1, newer_failed_action, failures[1].1, failures[2].1]);
    let expected = json!({"matched": 4, "retried": 2, "skipped": {
        "hawkbit.server.error.retry.notNewest": 1, "hawkbit.server.error.retry.otherActionActive": 1
    }});

    let actions_before = server.api.get("/actions").assert_status(200);
    assert_eq!(
        server.api.post("/actions/retry", json!({"ids": ids, "dryRun": true})).assert_status(200),
        expected
    );
    assert_eq!(server.api.get("/actions").assert_status(200), actions_before);

    assert_eq!(
        server
            .api
            .post("/actions/retry", json!({"ids": ids, "spreadSeconds": 0}))
            .assert_status(200),
        expected
    );
    assert!(failures[2].0.poll_deployment_id().is_some());
    let active = server.api.get("/actions?q=active==true").assert_status(200);
    assert_eq!(
        collect_field(&active, "id"),
        json!([active_action, newer_failed_action, failures[2].1])
    );
}

#[test]
fn actions_spanning_multiple_pages_are_each_retried_once() {
    let server = Server::start_with_mock_clock();
    let set = server.create_release("1");
    let names: Vec<_> = (0..520).map(|n| format!("dev{n}")).collect();
    let devices = server.create_devices(&names);
    let items = names.iter().map(|name| json!({"id": name})).collect();
    server.api.post(&format!("/distributionsets/{set}/assignedTargets"), items).assert_status(200);
    std::thread::scope(|scope| {
        for chunk in devices.chunks(65) {
            scope.spawn(move || {
                chunk.iter().for_each(|device| {
                    device.report_failure(device.poll_deployment_id().unwrap(), &[])
                })
            });
        }
    });
    let result =
        server.api.post("/actions/retry", json!({"q": "status==error"})).assert_status(200);
    assert_json_contains(&result, json!({"matched": 520, "retried": 520}));
    assert_eq!(get_total_count(&server, "/actions?q=retryCount==1;active==true"), 520);
    assert_eq!(
        get_total_count(
            &server,
            &format!("/actions?q=nextRetryAt=gt={}", get_epoch_millis() + 60_000)
        ),
        0
    );
}

#[test]
fn invalid_or_unmatched_request_retries_no_action() {
    let server = Server::start_with_mock_clock();
    let action = create_failed_actions(&server, 1)[0].1;
    for body in [
        json!({}),
        json!({"q": ""}),
        json!({"q": "nope==1"}),
        json!({"ids": ["x"]}),
        json!({"ids": [action], "spreadSeconds": -1}),
        json!({"ids": [action], "retry": {}}),
    ] {
        assert_eq!(server.api.post("/actions/retry", body.clone()).status, 400, "{body}");
    }
    for body in [json!({"q": "status==finished"}), json!({"ids": [action + 1]})] {
        assert_json_contains(
            &server.api.post("/actions/retry", body).assert_status(200),
            json!({"matched": 0, "retried": 0}),
        );
    }
    assert_eq!(server.get_action(action)["status"], "error");
}
