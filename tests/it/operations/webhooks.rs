use crate::support::fleet::*;
use crate::support::process::run_bash_script;
use crate::support::webhook_receiver::WebhookReceiver;

fn send_test_event(server: &Server, webhook: &Value) {
    server.api.post(&format!("/webhooks/{}/test", webhook["id"]), json!(null)).assert_status(204);
}

#[test]
fn bulk_failures_are_batched_into_one_message() {
    let (fleet, receiver) = (Fleet::with_mock_clock(30), WebhookReceiver::start());
    let webhook = receiver.create_webhook(&fleet.api, json!({"batchSeconds": 3600}));
    let rollout = fleet
        .start_rollout(merge_json(build_budget_options(100, 100), json!({"name": "<!channel>"})));
    fail_updates(&fleet.devices, HTTP_503_MESSAGE);
    assert_eq!(receiver.list_requests().len(), 0);
    for _ in 0..3 {
        fail_updates(&fleet.devices, HTTP_503_MESSAGE);
    }
    rollout.wait_for_state(json!({"status": "finished"}));

    // A test event flushes the pending batch.
    send_test_event(&fleet, &webhook);

    receiver.wait_for_event("test");
    let [message] = &receiver.list_accepted_messages()[..] else {
        panic!("{:?}", receiver.list_accepted_messages())
    };
    let source = json!({"type": "rollout", "id": rollout.id, "name": "<!channel>"});
    let events = json!([
        {"type": "retries.exhausted", "count": 30, "source": source},
        {"type": "rollout.finished", "count": 1, "source": source},
        {"type": "test"},
    ]);
    let text = "Rollout 1: 30 update(s) failed with no retry left.\nRollout 1: finished.\nThis is a test from Harrier.";
    assert_json_contains(message, json!({"tenant": "DEFAULT", "text": text, "events": events}));
    let examples = message["events"][0]["actions"].as_array().unwrap();
    assert_eq!(examples.len(), 10);
    assert_eq!(
        examples[0],
        json!({"id": fleet.get_latest_action(&fleet.devices[0])["id"], "controllerId": "d0000"})
    );
}

#[test]
fn webhook_receives_only_subscribed_event_types() {
    let (fleet, unfiltered, filtered) =
        (Fleet::with_mock_clock(4), WebhookReceiver::start(), WebhookReceiver::start());
    unfiltered.create_webhook(&fleet.api, json!({"batchSeconds": 1}));
    let webhook = filtered
        .create_webhook(&fleet.api, json!({"batchSeconds": 1, "events": ["rollout.paused"]}));
    let breaker =
        set_policy_field(build_long_delay_policy(1), "circuitBreaker", json!({"window": 2}));
    let auto_assignment =
        fleet.start_auto_assignment(merge_json(breaker, json!({"targetFilterQuery": "id<d0002"})));
    let rollout = fleet.start_rollout(merge_json(
        build_equal_groups(2, 100, 10),
        json!({"targetFilterQuery": "id>=d0002"}),
    ));

    fail_updates(&fleet.devices[..3], HTTP_503_MESSAGE);

    assert_json_contains(
        &unfiltered.wait_for_event("breaker.opened"),
        json!({"count": 1, "source": {"type": "auto_assignment", "id": auto_assignment.id}}),
    );
    let event = json!({"count": 1, "source": {"id": rollout.id}, "pauseReason": "errorThreshold", "totalTargets": 2});
    let counts = build_status_counts(json!({"error": 1, "scheduled": 1}));
    assert_json_contains(&unfiltered.wait_for_event("rollout.paused"), merge_json(event, counts));
    send_test_event(&fleet, &webhook);
    filtered.wait_for_event("test");
    assert_eq!(
        [filtered.count_events("rollout.paused"), filtered.count_events("breaker.opened")],
        [1, 0]
    );
    // The failed rollout action had no retry policy, so it does not count as exhausted.
    assert_eq!(unfiltered.count_events("retries.exhausted"), 0);
}

#[test]
fn failed_delivery_is_retried_with_exponential_backoff() {
    let (server, receiver) = (Server::start_with_mock_clock(), WebhookReceiver::start());
    let webhook = receiver.create_webhook(&server.api, json!({}));
    receiver.set_response_status(503);
    send_test_event(&server, &webhook);
    wait_until("the first delivery", || receiver.list_requests().pop());

    for (request_count, max_delay_millis) in [(1, 2000), (2, 4000), (3, 8000)] {
        assert_eq!(receiver.list_requests().len(), request_count);
        let retry_at = server.database.query_scalar("SELECT not_before FROM webhooks");
        let delay_millis = retry_at - get_epoch_millis();
        assert!(
            (max_delay_millis / 2..=max_delay_millis).contains(&delay_millis),
            "{delay_millis}"
        );
        assert_becomes_true_at(&server, retry_at, || {
            receiver.list_requests().len() > request_count
        });
    }
}

#[test]
fn background_thread_of_binary_delivers_message() {
    let (server, receiver) = (Server::start_binary(), WebhookReceiver::start());
    let webhook = receiver.create_webhook(&server.api, json!({}));

    send_test_event(&server, &webhook);

    receiver.wait_for_event("test");
    assert_eq!(receiver.list_requests().len(), 1);
}

#[test]
fn message_is_redelivered_unchanged_until_accepted_across_restart() {
    let (mut fleet, receiver) = (Fleet::with_mock_clock(1), WebhookReceiver::start());
    let webhook = receiver.create_webhook(&fleet.api, json!({"batchSeconds": 1}));
    let path = format!("/webhooks/{}", webhook["id"]);
    receiver.set_response_status(307);
    fleet.start_rollout(json!({})).send_command("pause");
    let resource = wait_until("two failed deliveries", || {
        Some(fleet.api.get(&path).assert_status(200))
            .filter(|webhook_state| get_integer(&webhook_state["failures"]) >= 2)
    });
    assert_eq!(resource["lastError"], "the receiver returned HTTP status 307 Temporary Redirect");
    assert_eq!(fleet.get_metric("harrier_webhooks_failing"), 1.0);
    let secret = webhook["secret"].as_str().unwrap();
    let audit_log = fleet.api.get("/audit").to_text();
    assert!(
        ![fleet.read_log(), audit_log]
            .iter()
            .any(|text| text.contains("url-secret") || text.contains(secret))
    );
    assert_eq!(resource.get("secret"), None);

    fleet.server.kill();
    receiver.set_response_status(200);
    fleet.restart();

    receiver.wait_for_event("rollout.paused");
    wait_for_json(json!({"failures": 0}), || fleet.api.get(&path).assert_status(200));
    let requests = receiver.list_requests();
    for request in &requests {
        assert_eq!(request.path, "/hook?key=url-secret");
        assert_eq!(
            (request.get_header("webhook-id"), &request.body),
            (requests[0].get_header("webhook-id"), &requests[0].body)
        );
    }
}

#[test]
#[ignore = "needs openssl"]
fn documented_script_reproduces_webhook_signature() {
    let (server, receiver) = (Server::start(), WebhookReceiver::start());
    let webhook = receiver.create_webhook(&server.api, json!({}));
    send_test_event(&server, &webhook);
    let request = wait_until("the message", || receiver.list_requests().pop());
    let (_, section) =
        include_str!("../../../docs/webhooks.md").split_once("## Signature").unwrap();
    let script = section.split("```").nth(1).unwrap().strip_prefix("sh").unwrap();
    let variables = [
        ("SECRET", webhook["secret"].as_str().unwrap()),
        ("ID", request.get_header("webhook-id").unwrap()),
        ("TIMESTAMP", request.get_header("webhook-timestamp").unwrap()),
        ("BODY", str::from_utf8(&request.body).unwrap()),
    ];

    let expected = run_bash_script(&server.data_dir(), &variables, script);

    assert_eq!(request.get_header("webhook-signature"), Some(expected.trim()));
    assert!((get_epoch_millis() / 1000 - variables[2].1.parse::<i64>().unwrap()).abs() < 300);
}

#[test]
fn webhook_update_validates_fields_and_preserves_omitted_fields() {
    let (server, receiver) = (Server::start(), WebhookReceiver::start());
    let webhook = receiver.create_webhook(&server.api, json!({"events": ["breaker.opened"]}));
    let path = format!("/webhooks/{}", webhook["id"]);
    for (change, expected_text) in [
        (json!({"url": "ftp://127.0.0.1/"}), "url"),
        (json!({"url": "127.0.0.1/hook"}), "url"),
        (json!({"name": " "}), "name"),
        (json!({"batchSeconds": 0}), "batchSeconds"),
        (json!({"events": ["rollout.ended"]}), "rollout.finished"),
        (json!({"secret": "mine"}), "secret"),
    ] {
        assert_message_contains(
            server.api.put(&path, change).assert_status(400)["message"].as_str().unwrap(),
            expected_text,
        );
    }
    assert_message_contains(
        &server
            .api
            .post("/webhooks", json!({"name": "bare"}))
            .assert_error(400, "repo.constraintViolation"),
        "url",
    );

    let changed = server.api.put(&path, json!({"batchSeconds": 5})).assert_status(200);

    assert_json_contains(
        &changed,
        json!({"url": webhook["url"], "events": ["breaker.opened"], "batchSeconds": 5}),
    );
    server.api.delete(&path).assert_status(204);
    assert_eq!(get_total_count(&server, "/webhooks"), 0);
}
