//! Polling, device authentication, target attributes and content encodings.

use crate::support::helpers::*;

fn create_gateway_client(server: &Server, key: &str) -> Client {
    Client::new(format!("{}/DEFAULT/controller/v1", server.url))
        .with_header("Authorization", &format!("GatewayToken {key}"))
}

fn enable_gateway_auth(server: &Server) -> Client {
    server.update_settings(json!({
        "authentication.gatewaytoken.enabled": true, "authentication.gatewaytoken.key": "gate"
    }));
    create_gateway_client(server, "gate")
}

#[test]
fn idle_poll_contains_only_interval_and_config_data_link() {
    let server = Server::start();
    let device = server.create_device("dev");
    let config = json!({"polling": {"sleep": "00:05:00"}});
    let link = json!({"configData": {"href": format!("{}/configData", device.ddi.base_url)}});
    assert_eq!(device.send_poll(), json!({"config": config, "_links": link}));

    device.ddi.put("/configData", json!({"data": {"board": "a"}})).assert_status(200);
    assert_eq!(device.send_poll(), json!({"config": config}));
}

#[test]
fn poll_registers_target_and_records_time_and_ip_address() {
    let server = Server::start();
    let device = server.create_device("dev");
    assert_json_contains(
        &get_target(&server, &device),
        json!({"updateStatus": "unknown", "pollStatus": null}),
    );
    let start_time = get_epoch_millis();
    device.send_poll();
    assert_eq!(get_target(&server, &device)["updateStatus"], "registered");

    let polled_target = wait_until("the last-seen time", || {
        Some(get_target(&server, &device)).filter(|target| target["pollStatus"].is_object())
    });
    let last_seen_time = get_integer(&polled_target["lastControllerRequestAt"]);
    assert!((start_time..=get_epoch_millis()).contains(&last_seen_time));
    assert_json_contains(
        &polled_target,
        json!({"ipAddress": "127.0.0.1", "pollStatus": {"lastRequestAt": last_seen_time, "overdue": false}}),
    );
    assert!(
        get_integer(&polled_target["pollStatus"]["nextExpectedRequestAt"])
            >= last_seen_time + 300_000
    );
}

#[test]
fn poll_requires_matching_target_token() {
    let server = Server::start();
    let (device, other_device) = (server.create_device("dev"), server.create_device("other"));
    let token = &device.token;
    assert_eq!(Client::new(&device.ddi.base_url).get("").status, 401);
    for invalid_header in [
        format!("TargetToken {}", other_device.token),
        format!("TargetToken {}", &token[..31]),
        format!("TargetToken {token}0"),
        format!("targettoken {token}"),
        format!("GatewayToken {token}"),
        "TargetToken".to_owned(),
        format_basic_auth("admin", crate::support::PASSWORD),
    ] {
        assert_eq!(
            device.ddi.with_header("Authorization", &invalid_header).get("").status,
            401,
            "{invalid_header}"
        );
    }
    assert_eq!(Device::new(&server.url, "stranger", token).ddi.get("").status, 401);
    assert_eq!(get_total_count(&server, "/targets"), 2);
    assert_eq!(get_target(&server, &device)["updateStatus"], "unknown");
}

#[test]
fn target_token_is_rejected_after_replacement_disabling_or_deletion() {
    let server = Server::start();
    let old_token_device = server.create_device("dev");
    old_token_device.send_poll();
    server.api.put("/targets/dev", json!({"securityToken": "fresh"})).assert_status(200);
    assert_eq!(old_token_device.ddi.get("").status, 401);

    let device = Device::new(&server.url, "dev", "fresh");
    for (enabled, status) in [(false, 401), (true, 200)] {
        server.update_settings(json!({"authentication.targettoken.enabled": enabled}));
        assert_eq!(device.ddi.get("").status, status);
    }
    server.api.delete("/targets/dev").assert_status(204);
    assert_eq!(device.ddi.get("").status, 401);
}

#[test]
fn gateway_auth_requires_enabled_setting_and_matching_key() {
    let server = Server::start();
    server.update_settings(json!({"authentication.gatewaytoken.enabled": true}));
    assert_eq!(create_gateway_client(&server, "").get("/new").status, 401);
    server.update_settings(json!({"authentication.gatewaytoken.key": "gate"}));
    assert_eq!(create_gateway_client(&server, "GATE").get("/new").status, 401);
    server.update_settings(json!({"authentication.gatewaytoken.enabled": false}));
    assert_eq!(create_gateway_client(&server, "gate").get("/new").status, 401);
    assert_eq!(get_total_count(&server, "/targets"), 0);
}

#[test]
fn first_poll_with_gateway_token_registers_target() {
    let server = Server::start();
    let gateway = enable_gateway_auth(&server);
    assert_eq!(run_concurrently(6, || gateway.get("/new").status), [200; 6]);
    let targets = server.api.get("/targets").assert_status(200);
    assert_json_contains(
        &targets["content"],
        json!([{
            "controllerId": "new", "name": "new", "description": "Plug and Play target: new",
            "updateStatus": "registered", "requestAttributes": true
        }]),
    );
    let token = targets["content"][0]["securityToken"].as_str().unwrap();
    assert!(token.len() == 32 && token.chars().all(|c| c.is_ascii_hexdigit()), "{token}");
    Device::new(&server.url, "new", token).send_poll();

    gateway.get("/second/confirmationBase").assert_status(200);
    gateway.get("/third/deploymentBase/1").assert_error(404, NOT_FOUND);
    for id in ["a%20b".to_owned(), "a%00b".to_owned(), "x".repeat(257)] {
        assert_eq!(gateway.get(&format!("/{id}")).status, 400, "{id}");
    }
    assert_eq!(get_total_count(&server, "/targets"), 2);
}

#[test]
fn tenant_name_is_case_insensitive_and_links_use_stored_case() {
    let (server, device, _, action) = setup_assigned_device(json!({}));
    let base = format!("{}/default/controller/v1/dev", server.url);
    let poll = device.ddi.get(&base).assert_status(200);
    assert_message_contains(get_href(&poll, "deploymentBase"), "/DEFAULT/controller/v1/dev/");
    let body = device.ddi.get(&format!("{base}/deploymentBase/{action}")).assert_status(200);
    let artifact = &body["deployment"]["chunks"][0]["artifacts"][0];
    assert_message_contains(get_href(artifact, "download-http"), "/DEFAULT/controller/v1/dev/");
    assert_eq!(device.ddi.get(&base.replace("default", "other")).status, 401);
}

#[test]
fn links_match_format_that_clients_parse() {
    let (server, device, _, action) = setup_assigned_device(json!({}));
    let poll = device.send_poll();
    let link = get_href(&poll, "deploymentBase");
    let cache_key =
        link.strip_prefix(&format!("{}/deploymentBase/{action}?c=", device.ddi.base_url));
    assert!(cache_key.is_some_and(|cache_key| cache_key.parse::<i64>().is_ok()), "{link}");
    assert!(link.len() - link.find("deploymentBase/").unwrap() <= 49);
    assert_eq!(device.send_poll(), poll);

    cancel_action(&server, &device, action).assert_status(204);
    let link = json!({"href": format!("{}/cancelAction/{action}", device.ddi.base_url)});
    assert_json_contains(
        &device.send_poll()["_links"],
        json!({"cancelAction": link, "deploymentBase": null}),
    );
}

#[test]
fn json_responses_have_content_length_omit_nulls_and_never_return_304() {
    let (_server, device, _, action) = setup_assigned_device(build_long_delay_policy(1));
    let deployment = format!("/deploymentBase/{action}?actionHistory=5");
    for path in ["", "/confirmationBase", &deployment] {
        let response = device.ddi.with_header("If-None-Match", "*").get(path);
        response.assert_status(200);
        assert_eq!(response.get_header("content-length"), response.body.len().to_string());
        assert!(response.get_header("content-type").contains("json"));
        assert!(!response.to_text().contains("null"), "{}", response.to_text());
        assert!(
            response.body.len() < 1100,
            "response body of {path} exceeds Zephyr's 1100-byte buffer"
        );
    }
}

#[test]
fn sleep_is_polling_time_formatted_as_hh_mm_ss() {
    let server = Server::start();
    let device = server.create_device("dev");
    for (polling_time, sleep) in
        [("00:00:01", "00:00:01"), ("23:59:59", "23:59:59"), ("PT90S", "00:01:30")]
    {
        server.update_settings(json!({"pollingTime": polling_time}));
        assert_eq!(device.send_poll()["config"]["polling"]["sleep"], sleep);
    }
}

#[test]
fn device_api_accepts_and_returns_cbor() {
    let (server, device, _, action) = setup_assigned_device(json!({}));
    let cbor = device
        .ddi
        .with_header("Accept", "application/cbor")
        .with_header("Content-Type", "application/cbor");
    for path in [String::new(), format!("/deploymentBase/{action}")] {
        let response = cbor.get(&path);
        assert_eq!(response.get_header("content-type"), "application/cbor");
        let decoded: Value = ciborium::from_reader(&response.body[..]).unwrap();
        assert_eq!(decoded, device.ddi.get(&path).assert_status(200));
    }
    let mut body = Vec::new();
    ciborium::into_writer(
        &Device::build_feedback("closed", "success", Some(7), &["ok"]),
        &mut body,
    )
    .unwrap();
    let path = format!("/deploymentBase/{action}/feedback");
    cbor.send_request("POST", &path, &body[..body.len() / 2]).assert_error(400, BODY_NOT_READABLE);
    cbor.send_request("POST", &path, &body).assert_status(200);
    assert_json_contains(
        &server.get_action(action),
        json!({"status": "finished", "lastStatusCode": 7}),
    );
}

#[test]
fn attributes_are_merged_replaced_and_removed() {
    let server = Server::start();
    let device = server.create_device("dev");
    server.api.get("/targets/dev/attributes").assert_status(204);
    for (body, expected) in [
        (json!({"data": {"a": "1", "b": "2"}}), json!({"a": "1", "b": "2"})),
        (
            json!({"mode": "merge", "data": {"a": null, "b": "3", "c": ""}}),
            json!({"b": "3", "c": ""}),
        ),
        (json!({"mode": "remove", "data": {"c": "x", "z": ""}}), json!({"b": "3"})),
        (json!({"id": "", "time": "", "mode": "replace", "data": {"d": "4"}}), json!({"d": "4"})),
    ] {
        device.ddi.put("/configData", body).assert_status(200);
        assert_eq!(server.api.get("/targets/dev/attributes").assert_status(200), expected);
    }
}

#[test]
fn attributes_are_requested_after_success_and_on_operator_request() {
    let (server, device, _, action) = setup_assigned_device(json!({}));
    let are_attributes_requested = || device.send_poll()["_links"]["configData"].is_object();
    let put_attributes = |mode| {
        device.ddi.put("/configData", json!({"mode": mode, "data": {"a": "1"}})).assert_status(200)
    };
    put_attributes("remove");
    assert!(are_attributes_requested());
    put_attributes("merge");
    assert!(!are_attributes_requested());
    device.report_success(action);
    assert!(are_attributes_requested());
    put_attributes("replace");
    assert!(!are_attributes_requested());
    server.api.put("/targets/dev", json!({"requestAttributes": true})).assert_status(200);
    assert!(are_attributes_requested());
}

#[test]
fn invalid_attribute_rejects_entire_request() {
    let server = Server::start();
    let device = server.create_device("dev");
    let put_attributes = |data: Value| device.ddi.put("/configData", json!({"data": data}));
    for invalid_text in ["a~b", "a`b", "é", "a\0b", &"x".repeat(129)] {
        put_attributes(json!({"good": "1", "key": invalid_text}))
            .assert_error(400, "repo.invalidTargetAttributes");
        put_attributes(json!({"good": "1", invalid_text: "value"}))
            .assert_error(400, "repo.invalidTargetAttributes");
    }
    assert_eq!(put_attributes(json!({})).status, 400);
    server.api.get("/targets/dev/attributes").assert_status(204);

    put_attributes((0..100).map(|n| (format!("key{n}"), "x".repeat(128))).collect())
        .assert_status(200);
    put_attributes(json!({"more": "1"})).assert_error(429, "quota.tooManyEntries");
    put_attributes(json!({"key0": "changed"})).assert_status(200);
}
