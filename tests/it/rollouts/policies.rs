//! Resolution of the retry policy for the actions of rollouts and auto-assignments.

use crate::support::fleet::*;

#[test]
fn most_specific_policy_applies_with_default_budget_and_breaker() {
    let fleet = Fleet::with_mock_clock(4);
    fleet.update_settings(
        json!({"retry.policy.default": {"maxRetries": 7, "deadlineSeconds": 9000}}),
    );
    let restrict_to_device =
        |n: usize, fields| merge_json(fields, json!({"targetFilterQuery": format!("id==d000{n}")}));
    let short_delay_options =
        json!({"retry": {"maxRetries": 2, "delayPolicy": {"initialDelaySeconds": 2}}});
    let build_defaults = |open_seconds: i64| {
        let breaker = json!({"failurePercent": 80, "window": 50, "openSeconds": open_seconds, "probes": 3, "maxHoldSeconds": 12 * open_seconds});
        json!({"budget": {"percent": 10, "minConcurrent": 100}, "circuitBreaker": breaker})
    };
    let cases = [
        (
            fleet.start_rollout(restrict_to_device(0, json!({}))),
            json!({"maxRetries": 7, "source": "tenant"}),
            300,
        ),
        (
            fleet.start_rollout(restrict_to_device(1, short_delay_options.clone())),
            json!({"source": "rollout", "deadlineSeconds": null}),
            20,
        ),
        (
            fleet.start_auto_assignment(restrict_to_device(2, short_delay_options)),
            json!({"maxRetries": 2, "source": "autoAssignment"}),
            20,
        ),
        (
            fleet.start_auto_assignment(restrict_to_device(3, json!({"retry": {"maxRetries": 0}}))),
            json!({"maxRetries": 0}),
            300,
        ),
    ];
    for ((source, policy, open_seconds), device) in cases.into_iter().zip(&fleet.devices) {
        fail_next_attempt(device);
        let expected = merge_json(policy, build_defaults(open_seconds));
        assert_json_contains(&source.get_json()["retry"], expected.clone());
        assert_json_contains(&fleet.get_latest_action(device)["retry"], expected);
    }
    assert_eq!(fleet.count_matches("/actions", "retryState==waiting"), 3);
}

#[test]
fn policy_update_applies_to_unstarted_actions_and_budget_to_all() {
    let fleet = Fleet::with_mock_clock(4);
    let rollout =
        fleet.start_rollout(merge_json(build_budget_options(0, 1), json!({"amountGroups": 2})));
    let [first, second, scheduled, _] = &fleet.devices[..] else { unreachable!() };
    fail_updates(&fleet.devices[..2], HTTP_503_MESSAGE);
    first.start_attempt();
    assert_eq!(fleet.poll_hold_reason(second), "budget");

    let changed = fleet.api.put(
        &rollout.path,
        set_policy_field(build_long_delay_policy(9), "budget", json!({"minConcurrent": 2})),
    );
    assert_json_contains(
        &changed.assert_status(200),
        json!({"retry": {"maxRetries": 9}, "retries": {"budget": 2}}),
    );

    assert!(second.poll_deployment_id().is_some());
    assert_json_contains(
        &fleet.get_latest_action(second)["retry"],
        json!({"maxRetries": 3, "budget": {"minConcurrent": 2}}),
    );
    assert_json_contains(
        &fleet.get_latest_action(scheduled),
        json!({"status": "scheduled", "retry": {"maxRetries": 9}}),
    );
    rollout.send_command("triggerNextGroup");
    fail_next_attempt(scheduled);
    assert_json_contains(
        &fleet.get_latest_action(scheduled)["retry"],
        json!({"maxRetries": 9, "history": [{"delayMillis": 3_600_000}]}),
    );
    assert_json_contains(
        &fleet.api.put(&rollout.path, json!({"name": "x"})).assert_status(200),
        json!({"retry": {"maxRetries": 9}}),
    );
}

#[test]
fn put_accepts_get_response_with_edited_policy() {
    let fleet = Fleet::with_mock_clock(1);
    for source in [
        fleet.create_rollout(build_long_delay_policy(1)),
        fleet.start_auto_assignment(build_long_delay_policy(1)),
    ] {
        let edited = set_policy_field(source.get_json(), "maxRetries", json!(2));
        assert_eq!(
            fleet.api.put(&source.path, edited.clone()).assert_status(200)["retry"],
            edited["retry"]
        );
    }
}

#[test]
fn source_without_policy_applies_tenant_default_to_new_actions() {
    let fleet = Fleet::with_mock_clock(1);
    let auto_assignment = fleet.start_auto_assignment(json!({}));
    let rollout_with_policy = fleet.create_rollout(build_long_delay_policy(1));
    let get_max_retries = |device: &Device| {
        device.start_attempt();
        fleet.get_latest_action(device)["retry"]["maxRetries"].take()
    };
    assert_eq!(get_max_retries(&fleet.devices[0]), Value::Null);

    fleet.update_settings(json!({"retry.policy.default": {"maxRetries": 4}}));
    let second = fleet.create_device("d-second");
    assert_eq!(get_max_retries(&second), 4);
    assert_eq!(get_max_retries(&fleet.devices[0]), Value::Null);
    assert_json_contains(&rollout_with_policy.get_json()["retry"], json!({"maxRetries": 1}));

    fleet.api.delete("/system/configs/retry.policy.default").assert_status(204);
    assert_eq!(get_max_retries(&fleet.create_device("d-third")), Value::Null);
    assert_eq!(get_max_retries(&second), 4);

    fleet.api.put(&auto_assignment.path, build_long_delay_policy(6)).assert_status(200);
    fleet.update_settings(json!({"retry.policy.default": {"maxRetries": 4}}));
    assert_eq!(get_max_retries(&fleet.create_device("d-fourth")), 6);
}

#[test]
fn retry_deadline_is_measured_from_group_start() {
    let fleet = Fleet::with_mock_clock(2);
    let rollout = fleet.start_rollout(merge_json(
        build_equal_groups(2, 100, 100),
        set_policy_field(build_fixed_delay_policy(1, 3000), "deadlineSeconds", json!(3600)),
    ));
    fleet.advance_time(HOUR);
    fail_next_attempt(&fleet.devices[0]);
    rollout.wait_for_state(build_paused_state("successThreshold"));
    rollout.send_command("resume");
    fail_next_attempt(&fleet.devices[1]);

    assert_json_contains(
        &fleet.get_latest_action(&fleet.devices[0])["retry"],
        json!({"state": "expired"}),
    );
    assert_json_contains(
        &fleet.get_latest_action(&fleet.devices[1])["retry"],
        json!({"state": "waiting"}),
    );
    rollout.assert_counts_match_actions();
}
