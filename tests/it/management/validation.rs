//! Invalid input must return a 4xx response that states the cause, and must not modify state.

use crate::support::PASSWORD;
use crate::support::helpers::*;

/// Asserts that `response` is a 4xx with a hawkBit error body, and returns its `message`.
#[track_caller]
fn assert_client_error(response: &Response, request: &str) -> String {
    assert!(
        (400..500).contains(&response.status),
        "{request}: {} {}",
        response.status,
        response.to_text()
    );
    let error = response.assert_status(response.status);
    assert!(error["exceptionClass"].is_string(), "{request}: {error}");
    assert_message_contains(error["errorCode"].as_str().unwrap(), "hawkbit.server.error.");
    error["message"].as_str().unwrap().to_owned()
}

#[test]
fn malformed_json_body_returns_400() {
    let (server, device, set, action) = setup_assigned_device(json!({}));
    let (api, ddi) = (&server.api, &device.ddi);
    let nested_array = format!("{}{}", "[".repeat(20_000), "]".repeat(20_000));
    let nested_object = format!("{}1", "{\"status\":".repeat(5000));
    let bodies: [&[u8]; 8] = [
        b"{",
        b"[{]",
        b"7",
        b"\"text\"",
        b"{} {}",
        b"\xff\xfe\0",
        nested_array.as_bytes(),
        nested_object.as_bytes(),
    ];
    for (client, method, path) in [
        (api, "POST", "/targets".to_owned()),
        (api, "PUT", "/targets/dev".into()),
        (api, "POST", "/targets/dev/assignedDS".into()),
        (api, "PUT", format!("/targets/dev/actions/{action}")),
        (api, "POST", "/softwaremodules".into()),
        (api, "POST", "/distributionsets".into()),
        (api, "PUT", format!("/distributionsets/{set}")),
        (api, "POST", format!("/distributionsets/{set}/assignedTargets")),
        (api, "POST", format!("/actions/{action}/retry")),
        (api, "POST", "/actions/retry".into()),
        (api, "PUT", "/system/configs".into()),
        (ddi, "POST", format!("/deploymentBase/{action}/feedback")),
        (ddi, "POST", format!("/cancelAction/{action}/feedback")),
        (ddi, "POST", format!("/confirmationBase/{action}/feedback")),
        (ddi, "PUT", "/configData".into()),
        (ddi, "PUT", "/installedBase".into()),
    ] {
        for (index, body) in bodies.iter().enumerate() {
            let response = client
                .with_header("Content-Type", "application/json")
                .send_request(method, &path, body);
            assert_eq!(
                response.status,
                400,
                "{method} {path}, body {index}: {}",
                response.to_text()
            );
            response.assert_error(400, BODY_NOT_READABLE);
        }
    }
    assert_eq!(get_status_history(&server, &device, action)["total"], 1);
}

#[test]
fn invalid_field_rejects_entire_batch_and_is_named_in_error() {
    let server = Server::start();
    let build_string = |length| json!("é".repeat(length));
    let collections = [
        (
            "/targets",
            json!({"controllerId": "a"}),
            "controllerId",
            &[("controllerId", 256), ("name", 128), ("description", 512), ("securityToken", 128)][..],
        ),
        (
            "/softwaremodules",
            json!({"name": "a", "version": "1", "type": "os"}),
            "name",
            &[("name", 128), ("version", 64), ("description", 512), ("vendor", 256)],
        ),
        (
            "/distributionsets",
            json!({"name": "a", "version": "1"}),
            "name",
            &[("name", 128), ("version", 64), ("description", 512)],
        ),
    ];
    for (list_path, valid_item, key, limits) in collections {
        let mut cases = vec![(key, json!("")), (key, Value::Null)];
        for &(field, limit) in limits {
            cases.extend(
                [build_string(limit + 1), json!("a\0b"), json!(["a"])].map(|value| (field, value)),
            );
        }
        for (field, value) in cases {
            let mut invalid_item = valid_item.clone();
            invalid_item[key] = json!("b");
            invalid_item[field] = value;
            let response = server.api.post(list_path, json!([valid_item, invalid_item]));
            assert_message_contains(
                &assert_client_error(&response, &format!("{list_path} {invalid_item}")),
                field,
            );
        }
        assert_eq!(get_total_count(&server, list_path), 0);

        let mut max_length_item = valid_item.clone();
        (max_length_item["name"], max_length_item["description"]) =
            (build_string(128), build_string(512));
        assert_json_contains(
            &server.api.post(list_path, json!([max_length_item])).assert_status(201),
            json!([max_length_item]),
        );
    }
}

#[test]
fn update_requests_validate_text_fields() {
    let (server, device, set, action) = setup_assigned_device(json!({}));
    fail_next_attempt(&device);
    let module = get_module_id(&server, set);
    for (method, path, field) in [
        ("PUT", "/targets/dev".to_owned(), "name"),
        ("PUT", "/targets/dev".into(), "address"),
        ("PUT", "/targets/dev".into(), "securityToken"),
        ("PUT", format!("/distributionsets/{set}"), "version"),
        ("PUT", format!("/softwaremodules/{module}"), "vendor"),
        ("POST", format!("/actions/{action}/retry"), "reason"),
        ("POST", "/targets/dev/autoConfirm/activate".into(), "remark"),
    ] {
        for value in [json!("a\0b"), json!("x".repeat(5000)), json!({})] {
            let response = server.api.send_json(method, &path, json!({field: value}));
            assert_message_contains(
                &assert_client_error(&response, &format!("{path} {field}")),
                field,
            );
        }
    }
    assert_eq!(server.get_action(action)["status"], "error");
}

#[test]
fn invalid_paths_and_parameters_return_error_body() {
    let (server, device, set, action) = setup_assigned_device(json!({}));
    for path in [
        "/nothing",
        "/targets/a%00b",
        "/targets/a%00b/actions",
        "/targets/%FF",
        "/actions/x",
        "/actions/-1",
        "/actions/99999999999999999999",
        "/actions/9223372036854775807",
        "/distributionsets/1.5",
        "/softwaremodules/4294967297/artifacts",
        "/system/configs/a%00b",
        "/targets?limit=many",
        "/targets?offset=99999999999999999999",
        "/targets?sort=na%00me:ASC",
        "/targets?q=attribute.a%00==1",
        "/distributionsets?soft_deleted_mode=some",
    ] {
        assert_client_error(&server.api.get(path), path);
    }
    assert_eq!(server.api.delete("/targets").status, 405);
    for path in [
        "/deploymentBase/x".to_owned(),
        format!("/deploymentBase/{}", action + (1 << 32)),
        format!("/deploymentBase/{action}?actionHistory=x"),
        format!("{}%00", get_artifact_path(&server, set)),
        format!("{}/DEF%00AULT/controller/v1/dev", server.url),
        format!("{}/DEFAULT/controller/v1/d%00ev", server.url),
    ] {
        assert_client_error(&device.ddi.get(&path), &path);
    }
    assert_client_error(
        &device.ddi.put("/installedBase", json!({"name": "a\0", "version": "1"})),
        "installedBase",
    );
    assert_client_error(
        &server
            .api
            .post("/softwaremodules", json!([{"name": "a", "version": "1", "type": "o\0s"}])),
        "type",
    );
    let response = server
        .api
        .post(&format!("/distributionsets/{set}/assignedTargets"), json!([{"id": "a\0"}]));
    assert!(response.status < 500, "{}", response.to_text());
}

#[test]
fn oversized_body_returns_413() {
    use std::io::Write;
    let (server, device, _, _) = setup_assigned_device(json!({}));
    for (request_line, credentials) in [
        ("POST /rest/v1/targets", format_basic_auth("admin", PASSWORD)),
        ("PUT /DEFAULT/controller/v1/dev/configData", format!("TargetToken {}", device.token)),
    ] {
        let body = vec![b' '; (8 << 20) + 1];
        let headers = [
            format!("Authorization: {credentials}"),
            "Content-Type: application/json".into(),
            format!("Content-Length: {}", body.len()),
        ];
        let mut stream = send_request_head(&server, request_line, &headers);
        // The server may respond and close the connection before it has read the entire body.
        stream.write_all(&body).ok();
        assert_message_contains(&read_response_head(&mut stream), "HTTP/1.1 413");
    }
}

#[test]
fn feedback_without_valid_status_returns_400() {
    let (server, device, _, action) = setup_assigned_device(json!({}));
    for (body, field) in [
        (json!({}), "status"),
        (json!({"status": {"result": {"finished": "none"}}}), "execution"),
        (json!({"status": {"execution": "closed"}}), "result"),
        (Device::build_feedback("exploded", "none", None, &[]), "execution"),
        (Device::build_feedback("closed", "maybe", None, &[]), "finished"),
    ] {
        assert_message_contains(
            &device.send_feedback(action, body).assert_error(400, BODY_NOT_READABLE),
            field,
        );
    }
    assert_eq!(server.get_action(action)["status"], "running");
}

#[test]
fn final_feedback_is_accepted_despite_oversized_or_invalid_details() {
    let (server, device, _, action) = setup_assigned_device(build_long_delay_policy(1));
    let long_detail = "é".repeat(100_000);
    let mut details = vec!["filler"; 5000];
    details.extend([&long_detail, "nul\0byte", "", "ERROR : HASH mismatch \0"]);
    device.report_failure(device.start_attempt(), &details);
    assert_json_contains(
        &server.get_action(action)["retry"],
        json!({"state": "waiting", "history": [{"cause": "corrupt"}]}),
    );
    let stored_history = get_status_history(&server, &device, action).to_string();
    assert_message_contains(&stored_history, "HASH mismatch");
    assert!(
        stored_history.len() < 100_000,
        "status history has {} bytes, expected fewer than 100000",
        stored_history.len()
    );
}
