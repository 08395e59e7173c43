//! Regression tests for issues that operators have reported with other update servers.

use crate::support::fleet::*;
use std::io::Read;

#[test]
fn final_feedback_is_accepted_after_history_limit_is_reached() {
    let (server, device, _, action) = setup_assigned_device(json!({}));
    let lines: Vec<_> = (1..=51).map(|n| format!("line {n}")).collect();
    report_progress(
        &device,
        device.start_attempt(),
        "proceeding",
        &lines.iter().map(String::as_str).collect::<Vec<_>>(),
    );
    let stored_messages =
        get_status_history(&server, &device, action)["content"][0]["messages"].clone();
    let stored_messages = stored_messages.as_array().unwrap();
    assert!(
        stored_messages.len() <= 50 && stored_messages.last().unwrap() == "line 51",
        "{stored_messages:?}"
    );

    run_concurrently(10, || {
        (0..101).for_each(|_| report_progress(&device, action, "proceeding", &["more"]))
    });
    device
        .send_feedback(action, Device::build_feedback("closed", "success", None, &["booted <new>"]))
        .assert_status(200);
    assert_eq!(server.get_action(action)["status"], "finished");
    let history = get_status_history(&server, &device, action);
    assert_json_contains(
        &history["content"][0],
        json!({"type": "finished", "messages": ["booted <new>"]}),
    );
    assert!(get_integer(&history["total"]) <= 1001);
}

#[test]
fn streaming_2000_ranges_succeeds_and_adds_at_most_one_history_entry() {
    const BLOCK_SIZE_BYTES: usize = 128 << 10;
    let (server, content) = (Server::start(), generate_bytes(8 * BLOCK_SIZE_BYTES));
    let (device, set) =
        (server.create_device("dev"), server.create_release_with_content("1", &content));
    let action = server.assign_set(
        &device,
        set,
        set_policy_field(build_long_delay_policy(1), "attemptTimeoutSeconds", json!(3600)),
    );
    let path = get_artifact_path(&server, set);
    device.start_attempt();
    let initial_entry_count = get_integer(&get_status_history(&server, &device, action)["total"]);
    for start in (0..2000).map(|n| n * 401) {
        let response = device
            .ddi
            .with_header("Range", &format!("bytes={start}-{}", start + BLOCK_SIZE_BYTES - 1))
            .get(&path);
        assert!(
            response.status == 206 && response.body == content[start..start + BLOCK_SIZE_BYTES],
            "wrong response for the range at offset {start}"
        );
    }
    assert!(
        get_integer(&get_status_history(&server, &device, action)["total"])
            <= initial_entry_count + 1
    );
}

#[test]
fn slow_download_does_not_time_out() {
    // 12 MiB exceeds the socket buffers, so the server's writes block until the client reads.
    let (server, content) = (Server::start(), generate_bytes(12 << 20));
    let (device, set) =
        (server.create_device("dev"), server.create_release_with_content("1", &content));
    server.assign_set(&device, set, json!({}));
    let request_line = format!("GET /DEFAULT/controller/v1/dev{}", get_artifact_path(&server, set));
    let mut stream = send_request_head(
        &server,
        &request_line,
        &[format!("Authorization: TargetToken {}", device.token)],
    );
    assert_message_contains(&read_response_head(&mut stream), "HTTP/1.1 200");
    // Reading takes 7 s, which exceeds the HTTP library's default timeouts of 5 s.
    let mut received = vec![0; 7 * 500];
    for chunk in received.chunks_mut(500) {
        stream.read_exact(chunk).unwrap();
        sleep_until(get_epoch_millis() + 1000);
    }
    stream.read_to_end(&mut received).unwrap();
    assert!(received == content, "got {} bytes", received.len());
}

#[test]
fn execution_canceled_completes_cancellation() {
    let (server, device, _, action) = setup_assigned_device(json!({}));
    cancel_action(&server, &device, action).assert_status(204);
    send_cancel_feedback(&device, action, "canceled", "success").assert_status(200);
    assert_json_contains(
        &server.get_action(action),
        json!({"status": "canceled", "active": false}),
    );
}

#[test]
fn force_cancel_unblocks_newer_action() {
    let (server, device, _, old_action) = setup_assigned_device(build_short_delay_policy(3));
    device.start_attempt();
    let new_action = server.assign_set(&device, server.create_release("2"), json!({}));
    assert_eq!(device.poll_deployment_id(), None);
    force_cancel_action(&server, &device, old_action).assert_status(204);
    device.report_failure(old_action, &["Installation failed !"]);
    assert_eq!(device.poll_deployment_id(), Some(new_action));
    assert_json_contains(
        &server.get_action(old_action),
        json!({"status": "canceled", "retry": {"state": "canceled", "retryCount": 0}}),
    );
}

#[test]
fn fetches_since_last_feedback_are_counted_in_one_history_entry() {
    let (server, device, _, action) = setup_assigned_device(json!({}));
    for (fetch_count, entry_count) in [(7, 2), (3, 4)] {
        for _ in 0..fetch_count {
            device.start_attempt();
        }
        let history = get_status_history(&server, &device, action);
        assert_eq!(history["total"], entry_count);
        assert_message_contains(
            &history["content"][0]["messages"].to_string(),
            &format!("{fetch_count} times"),
        );
        report_progress(&device, action, "proceeding", &["alive"]);
    }
}

#[test]
fn device_can_report_fallback_and_be_reassigned() {
    let (server, device, old_set, first_action) = setup_assigned_device(json!({}));
    device.report_success(first_action);
    let new_set = server.create_release("2");
    device.report_success(server.assign_set(&device, new_set, json!({})));
    assert_eq!(
        device.ddi.put("/installedBase", json!({"name": "firmware", "version": "1"})).status,
        201
    );
    assert_eq!(get_target_state(&server, &device), json!(["error", null, old_set]));
    let installed =
        device.ddi.get(get_href(&device.send_poll(), "installedBase")).assert_status(200);
    assert_eq!(installed["deployment"]["chunks"][0]["version"], "1");
    let new_action = server.assign_set(&device, new_set, json!({}));
    assert_eq!(device.poll_deployment_id(), Some(new_action));
}

fn collect_links(value: &Value) -> Vec<String> {
    match value {
        Value::Object(link) if link.contains_key("href") => {
            vec![link["href"].as_str().unwrap().into()]
        }
        Value::Object(fields) => fields.values().flat_map(collect_links).collect(),
        Value::Array(items) => items.iter().flat_map(collect_links).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn every_link_starts_with_public_url() {
    let server = Server::start_with_args(&["--public-url=https://updates.example/ota/"]);
    let (device, set) = (server.create_device("dev"), server.create_release("1"));
    let action = server.assign_set(&device, set, json!({}));
    let deployment = device.fetch_deployment(action).assert_status(200);
    let artifact = &deployment["deployment"]["chunks"][0]["artifacts"][0];
    let download = format!(
        "https://updates.example/ota/DEFAULT/controller/v1/dev{}",
        get_artifact_path(&server, set)
    );
    assert_eq!(get_href(artifact, "download-http"), download);

    let mut bodies = vec![
        deployment,
        device.send_poll(),
        device.ddi.get("/confirmationBase").assert_status(200),
    ];
    let paths = [
        "/targets/dev",
        "/distributionsets",
        "/softwaremodules",
        "/system/configs",
        &format!("/actions/{action}"),
    ];
    bodies.extend(paths.map(|path| server.api.get(path).assert_status(200)));
    for body in bodies {
        let links = collect_links(&body);
        assert!(
            !links.is_empty()
                && links.iter().all(|link| link.starts_with("https://updates.example/ota/")),
            "{body}"
        );
    }
}

#[test]
fn forwarded_headers_from_untrusted_peer_do_not_change_links() {
    let (server, device, _, _) = setup_assigned_device(json!({}));
    let client = device
        .ddi
        .with_header("X-Forwarded-Host", "elsewhere.example")
        .with_header("X-Forwarded-Proto", "https");
    let poll = client.get("").assert_status(200);
    assert!(get_href(&poll, "deploymentBase").starts_with(&server.url), "{poll}");
}

#[test]
fn maintenance_window_is_evaluated_in_configured_time_zone() {
    let server = Server::start();
    let set = server.create_release("1");
    for (name, offset_minutes, update, window) in [
        ("before", 60, "skip", "unavailable"),
        ("during", -60, "forced", "available"),
        ("after", -180, "skip", "unavailable"),
    ] {
        let device = server.create_device(name);
        let action = server.assign_set(
            &device,
            set,
            json!({"maintenanceWindow": build_maintenance_window(offset_minutes)}),
        );
        let body = device.fetch_deployment(action).assert_status(200);
        assert_json_contains(
            &body["deployment"],
            json!({"download": "forced", "update": update, "maintenanceWindow": window}),
        );
    }
}

#[test]
fn deployment_link_changes_at_maintenance_window_boundaries() {
    let fleet = Fleet::with_mock_clock(1);
    let (device, (window, opens_at)) = (&fleet.devices[0], build_upcoming_window(600));
    let action = fleet.assign_set(device, fleet.set, json!({"maintenanceWindow": window}));
    let get_link_at = |timestamp: i64, expected_state: &str| {
        fleet.advance_time_to(timestamp);
        let poll = device.send_poll();
        let body = device.fetch_deployment(action).assert_status(200);
        assert_eq!(body["deployment"]["maintenanceWindow"], expected_state, "at {timestamp}");
        get_href(&poll, "deploymentBase").to_owned()
    };
    let closes_at = opens_at + HOUR.as_millis();

    assert_ne!(get_link_at(opens_at - 1, "unavailable"), get_link_at(opens_at, "available"));
    assert_ne!(get_link_at(closes_at - 1, "available"), get_link_at(closes_at, "unavailable"));
}

#[test]
fn purge_at_action_quota_allows_assignment_and_preserves_installed_base() {
    let (server, device, installed_set, first_action) = setup_assigned_device(json!({}));
    device.report_success(first_action);
    server.update_settings(json!({"repository.actions.autoclose.enabled": true}));
    let sets = [server.create_release("2"), server.create_release("3")];
    let ids: Vec<_> =
        (0..1999).map(|n| server.assign_set(&device, sets[n % 2], json!({}))).collect();
    server
        .api
        .post("/targets/dev/assignedDS", json!({"id": sets[1]}))
        .assert_error(429, "quota.tooManyEntries");

    server.update_settings(json!({"action.cleanup.onQuotaHit.percent": 50}));
    let newest_action = server.assign_set(&device, sets[1], json!({}));
    assert!((1000..=1002).contains(&get_total_count(&server, "/targets/dev/actions")));
    server.api.get(&format!("/actions/{}", ids[0])).assert_error(404, NOT_FOUND);
    assert_eq!(server.get_action(ids[1998])["status"], "canceled");
    assert_eq!(device.poll_deployment_id(), Some(newest_action));
    assert_eq!(
        device.ddi.get(get_href(&device.send_poll(), "installedBase")).assert_status(200)["id"],
        first_action.to_string()
    );
    assert_eq!(get_target_state(&server, &device)[2], installed_set);
}

#[test]
fn success_with_1970_timestamp_updates_installed_set() {
    let (server, device, _, first_action) = setup_assigned_device(json!({}));
    device.report_success(first_action);
    let (set, start_time) = (server.create_release("2"), get_epoch_millis());
    let mut final_feedback = Device::build_feedback("closed", "success", None, &[]);
    final_feedback["timestamp"] = json!(12_000);
    device
        .send_feedback(server.assign_set(&device, set, json!({})), final_feedback)
        .assert_status(200);
    assert_eq!(get_target_state(&server, &device), json!(["in_sync", set, set]));
    assert!(get_integer(&get_target(&server, &device)["installedAt"]) >= start_time);
}
