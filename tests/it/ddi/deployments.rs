//! The `deploymentBase`, deployment feedback and `installedBase` endpoints.

use crate::support::helpers::*;

#[test]
fn deployment_response_matches_hawkbit_fields() {
    let server = Server::start();
    let (device, set) =
        (server.create_device("dev"), server.create_release_with_content("1", b"abc"));
    let action = server.assign_set(&device, set, build_long_delay_policy(2));
    let url = format!("{}{}", device.ddi.base_url, get_artifact_path(&server, set));
    let artifact = json!({
        "filename": "firmware.swu", "size": 3,
        "hashes": {
            "md5": "900150983cd24fb0d6963f7d28e17f72",
            "sha1": "a9993e364706816aba3e25717850c26c9cd0d89d",
            "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
        },
        "_links": {"download-http": {"href": url}, "md5sum-http": {"href": format!("{url}.MD5SUM")}}
    });
    let chunk = json!({"part": "os", "name": "firmware", "version": "1", "artifacts": [artifact]});
    let deployment = json!({"download": "forced", "update": "forced", "chunks": [chunk]});
    assert_eq!(
        device.fetch_deployment(action).assert_status(200),
        json!({"id": action.to_string(), "deployment": deployment})
    );

    let list = device.ddi.get(url.strip_suffix("/firmware.swu").unwrap());
    assert_eq!(list.assert_status(200), json!([artifact]));
}

#[test]
fn application_module_maps_to_chunk_part_bapp() {
    let server = Server::start();
    let module = json!([{"name": "app", "version": "1", "type": "application"}]);
    let module = server.api.post("/softwaremodules", module).assert_status(201)[0]["id"].clone();
    server.upload_artifact(get_integer(&module), "app.bin", b"app").assert_status(201);
    let set = json!([{"name": "app", "version": "1", "type": "app", "modules": [{"id": module}]}]);
    let set = get_integer(&server.api.post("/distributionsets", set).assert_status(201)[0]["id"]);
    let device = server.create_device("dev");
    let action = server.assign_set(&device, set, json!({}));
    assert_json_contains(
        &device.fetch_deployment(action).assert_status(200)["deployment"]["chunks"],
        json!([{"part": "bApp"}]),
    );
}

#[test]
fn action_type_determines_download_and_update_fields() {
    let server = Server::start();
    let set = server.create_release("1");
    let cases = [
        (json!({"type": "forced"}), "forced", "forced"),
        (json!({"type": "soft"}), "attempt", "attempt"),
        (json!({"type": "downloadonly"}), "forced", "skip"),
        (
            json!({"type": "timeforced", "forcetime": get_epoch_millis() + 3_600_000}),
            "attempt",
            "attempt",
        ),
        (json!({"type": "timeforced", "forcetime": get_epoch_millis() - 1000}), "forced", "forced"),
    ];
    for (index, (options, download, update)) in cases.into_iter().enumerate() {
        let device = server.create_device(&format!("dev{index}"));
        let action = server.assign_set(&device, set, options);
        let body = device.fetch_deployment(action).assert_status(200);
        assert_json_contains(&body["deployment"], json!({"download": download, "update": update}));
    }
}

#[test]
fn time_forced_action_becomes_forced_at_forcetime() {
    let server = Server::start_with_mock_clock();
    let (device, forcetime) = (server.create_device("dev"), get_epoch_millis() + 3_600_000);
    let options = json!({"type": "timeforced", "forcetime": forcetime});
    server.assign_set(&device, server.create_release("1"), options);

    assert_becomes_true_at(&server, forcetime, || {
        device.fetch_offered_deployment().unwrap().1 == "forced"
    });
}

#[test]
fn progress_feedback_is_logged_and_action_remains_active() {
    let (server, device, set, action) = setup_assigned_device(json!({}));
    assert_eq!(server.get_action(action)["status"], "running");
    device.start_attempt();
    for (execution, entry_type) in [
        ("proceeding", "running"),
        ("scheduled", "running"),
        ("resumed", "running"),
        ("download", "download"),
        ("downloaded", "downloaded"),
        ("rejected", "warning"),
        ("canceled", "canceled"),
    ] {
        device
            .send_feedback(action, Device::build_feedback(execution, "failure", None, &[execution]))
            .assert_status(200);
        let entry = &get_status_history(&server, &device, action)["content"][0];
        assert_json_contains(entry, json!({"type": entry_type, "messages": [execution]}));
        assert_json_contains(
            &server.get_action(action),
            json!({"status": "retrieved", "active": true, "retry": null}),
        );
    }
    assert_eq!(get_target_state(&server, &device), json!(["pending", set, null]));
    assert_eq!(device.poll_deployment_id(), Some(action));
}

#[test]
fn closed_feedback_with_success_or_none_sets_installed_set() {
    let server = Server::start();
    let set = server.create_release("1");
    for finished in ["success", "none"] {
        let device = server.create_device(finished);
        let action = server.assign_set(&device, set, json!({}));
        let start_time = get_epoch_millis();
        device
            .send_feedback(
                device.start_attempt(),
                Device::build_feedback("closed", finished, None, &[]),
            )
            .assert_status(200);
        assert_json_contains(
            &server.get_action(action),
            json!({"status": "finished", "active": false, "retry": null}),
        );
        assert_eq!(get_target_state(&server, &device), json!(["in_sync", set, set]));
        assert!(get_integer(&get_target(&server, &device)["installedAt"]) >= start_time);
        assert_eq!(
            (device.poll_deployment_id(), device.poll_link_id("installedBase")),
            (None, Some(action))
        );
    }
}

#[test]
fn failure_clears_assigned_set_and_preserves_installed_set() {
    let (server, device, old_set, first_action) = setup_assigned_device(json!({}));
    device.report_success(first_action);
    let new_set = server.create_release("2");
    for finished in ["failure", "error"] {
        let action = server.assign_set(&device, new_set, json!({}));
        device
            .send_feedback(
                device.start_attempt(),
                Device::build_feedback("closed", finished, None, &["no"]),
            )
            .assert_status(200);
        assert_json_contains(
            &server.get_action(action),
            json!({"status": "error", "active": false}),
        );
        assert_eq!(get_target_state(&server, &device), json!(["error", null, old_set]));
        assert_eq!(
            (device.poll_deployment_id(), device.poll_link_id("installedBase")),
            (None, Some(first_action))
        );
    }
}

#[test]
fn downloaded_feedback_completes_download_only_action() {
    let (server, device, set, action) = setup_assigned_device(json!({"type": "downloadonly"}));
    report_progress(&device, device.start_attempt(), "downloaded", &[]);
    assert_json_contains(
        &server.get_action(action),
        json!({"status": "downloaded", "active": false}),
    );
    assert_eq!(get_target_state(&server, &device), json!(["in_sync", set, null]));
    assert_eq!(device.poll_deployment_id(), None);

    let install_action = server.assign_set(&device, set, json!({}));
    assert_eq!(device.poll_deployment_id(), Some(install_action));
}

#[test]
fn status_code_is_stored_and_cleared_by_feedback_without_code() {
    let (server, device, _, action) = setup_assigned_device(json!({}));
    let mut body = Device::build_feedback("proceeding", "none", Some(-42), &["step"]);
    body["timestamp"] = json!(1_700_000_000_000_i64);
    let start_time = get_epoch_millis();
    device.send_feedback(action, body).assert_status(200);
    let entry = &get_status_history(&server, &device, action)["content"][0];
    assert_json_contains(entry, json!({"code": -42, "timestamp": 1_700_000_000_000_i64}));
    assert_message_contains(&entry["messages"].to_string(), "Device reported status code: -42");
    assert!(get_integer(&entry["reportedAt"]) >= start_time);
    assert_eq!(server.get_action(action)["lastStatusCode"], -42);

    report_progress(&device, action, "proceeding", &[]);
    assert_json_contains(&server.get_action(action), json!({"lastStatusCode": null}));
    let entry = &get_status_history(&server, &device, action)["content"][0];
    assert_message_contains(entry["messages"][0].as_str().unwrap(), "Update Server: ");
}

#[test]
fn feedback_uses_url_id_and_ignores_malformed_optional_fields() {
    let (server, device, _, action) = setup_assigned_device(json!({}));
    let initial_entry_count = get_integer(&get_status_history(&server, &device, action)["total"]);
    for (id, time, progress) in [
        (json!(999), json!("20260104T210547"), json!({"cnt": 0, "of": 0})),
        (json!("999"), json!(""), json!("half")),
        (json!(""), json!(null), json!([1, {"a": 2.5}])),
    ] {
        let status = json!({"execution": "proceeding", "result": {"finished": "none", "progress": progress}});
        device
            .send_feedback(action, json!({"id": id, "time": time, "status": status, "x": {}}))
            .assert_status(200);
    }
    assert_eq!(get_status_history(&server, &device, action)["total"], initial_entry_count + 3);
}

#[test]
fn final_feedback_with_unescaped_quote_is_accepted() {
    let (server, device, _, action) = setup_assigned_device(build_long_delay_policy(1));
    report_progress(
        &device,
        device.start_attempt(),
        "proceeding",
        &["Installing Update Chunk Artifacts."],
    );
    let body = r#"{ "id": 1, "time": "20270104T210555", "status": { "result": { "progress": { "cnt" : 0, "of" : 1 }, "finished": "failure" }, "execution": "closed", "details" : [ "ERROR : cp: "/data/x": No space left on device","No suitable .swu image found" ] } }"#;
    let client = device.ddi.with_header("Content-Type", "application/json");
    client
        .send_request("POST", &format!("/deploymentBase/{action}/feedback"), body.as_bytes())
        .assert_status(200);
    assert_json_contains(
        &server.get_action(action)["retry"],
        json!({"state": "waiting", "history": [{"cause": "no_space"}]}),
    );
}

#[test]
fn action_history_returns_latest_device_messages() {
    let (_server, device, _, action) = setup_assigned_device(json!({}));
    let get_action_history = |count: i32| {
        let path = format!("/deploymentBase/{action}?actionHistory={count}");
        device.ddi.get(&path).assert_status(200)["actionHistory"].clone()
    };
    for message in ["one", "two", "three"] {
        report_progress(&device, action, "proceeding", &[message]);
    }
    assert_eq!(get_action_history(0), Value::Null);
    assert_eq!(get_action_history(2), json!({"status": "RETRIEVED", "messages": ["three", "two"]}));
    let all_messages = get_action_history(-1)["messages"].to_string();
    assert!(
        all_messages.starts_with(r#"["three","two","one""#)
            && !all_messages.contains("Update Server: "),
        "{all_messages}"
    );
}

#[test]
fn installed_base_returns_deployment_after_success() {
    let (_server, device, _, action) = setup_assigned_device(json!({}));
    let deployment = device.fetch_deployment(action).assert_status(200);
    assert_eq!(device.ddi.get(&format!("/installedBase/{action}")).status, 404);
    device.report_success(action);
    assert_eq!(
        device.ddi.get(get_href(&device.send_poll(), "installedBase")).assert_status(200),
        deployment
    );
}

#[test]
fn put_installed_base_sets_installed_set_unless_update_is_pending() {
    let server = Server::start();
    let (device, set, next_set) =
        (server.create_device("dev"), server.create_release("1-RC"), server.create_release("2"));
    let put_installed_base =
        |version| device.ddi.put("/installedBase", json!({"name": "FIRMWARE", "version": version}));
    put_installed_base("9").assert_error(404, NOT_FOUND);
    assert_eq!((put_installed_base("1-rc").status, put_installed_base("1-rc").status), (201, 200));
    assert_eq!(get_target_state(&server, &device), json!(["in_sync", set, set]));

    server.assign_set(&device, next_set, json!({}));
    assert_eq!(put_installed_base("1-rc").status, 200);
    assert_eq!(get_target_state(&server, &device), json!(["pending", next_set, set]));
}

#[test]
fn target_token_cannot_access_resources_of_other_target() {
    let (server, device, set, action) = setup_assigned_device(json!({}));
    let other_device = server.create_device("other");
    server.assign_set(&other_device, server.create_release("2"), json!({}));
    let artifact = get_artifact_path(&server, set);
    let mut final_feedback = Device::build_feedback("closed", "success", None, &[]);
    final_feedback["confirmation"] = json!("confirmed");
    let history_before = get_status_history(&server, &device, action);
    for (method, path) in [
        ("GET", format!("/deploymentBase/{action}")),
        ("GET", format!("/cancelAction/{action}")),
        ("GET", format!("/confirmationBase/{action}")),
        ("GET", format!("/installedBase/{action}")),
        ("GET", artifact.replace("/firmware.swu", "")),
        ("GET", format!("{artifact}.MD5SUM")),
        ("HEAD", artifact.clone()),
        ("GET", artifact),
        ("POST", format!("/deploymentBase/{action}/feedback")),
        ("POST", format!("/cancelAction/{action}/feedback")),
        ("POST", format!("/confirmationBase/{action}/feedback")),
    ] {
        assert_eq!(
            other_device.ddi.send_json(method, &path, final_feedback.clone()).status,
            404,
            "{method} {path}"
        );
        let cross_device_url = format!("{}{path}", device.ddi.base_url);
        assert_eq!(
            other_device.ddi.send_json(method, &cross_device_url, final_feedback.clone()).status,
            401,
            "{method} {path}"
        );
    }
    let attributes = format!("{}/configData", device.ddi.base_url);
    assert_eq!(other_device.ddi.put(&attributes, json!({"data": {"a": "1"}})).status, 401);
    assert_eq!(other_device.ddi.get(&format!("{}/targets", server.api.base_url)).status, 401);
    assert_eq!(get_status_history(&server, &device, action), history_before);
}
