//! Tenant configuration.

use crate::support::helpers::*;

#[test]
fn default_settings_match_hawkbit_except_target_token_auth() {
    let server = Server::start();
    let settings = server.api.get("/system/configs").assert_status(200);
    for (key, value) in [
        ("pollingTime", json!("00:05:00")),
        ("pollingOverdueTime", json!("00:05:00")),
        ("maintenanceWindowPollCount", json!(3)),
        ("authentication.targettoken.enabled", json!(true)),
        ("authentication.gatewaytoken.enabled", json!(false)),
        ("user.confirmation.flow.enabled", json!(false)),
        ("repository.actions.autoclose.enabled", json!(false)),
        ("implicit.lock.enabled", json!(true)),
        ("action.cleanup.onQuotaHit.percent", json!(0)),
    ] {
        assert_json_contains(&settings, json!({key: {"value": value, "global": true}}));
        assert_eq!(
            server.api.get(get_href(&settings[key], "self")).assert_status(200)["value"],
            value
        );
    }
}

#[test]
fn setting_persists_across_restart_until_deleted() {
    let mut server = Server::start_binary();
    let path = "/system/configs/pollingTime";
    server.api.put(path, json!({"value": "00:00:42"})).assert_status(204);
    server.kill();
    server.restart();
    assert_json_contains(
        &server.api.get(path).assert_status(200),
        json!({"value": "00:00:42", "global": false, "lastModifiedBy": "admin"}),
    );
    server.api.delete(path).assert_status(204);
    assert_json_contains(
        &server.api.get(path).assert_status(200),
        json!({"value": "00:05:00", "global": true}),
    );
}

#[test]
fn deleting_default_set_type_setting_returns_404() {
    let server = Server::start();
    assert_eq!(server.api.delete("/system/configs/default.ds.type").status, 404);
}

#[test]
fn invalid_key_or_value_leaves_settings_unchanged() {
    let server = Server::start();
    let settings_before = server.api.get("/system/configs").assert_status(200);
    let update_setting = |key: &str, value| {
        server.api.put("/system/configs", json!({"implicit.lock.enabled": false, key: value}))
    };
    assert_message_contains(
        &update_setting("no.such.key", json!(1)).assert_error(400, "configKeyInvalid"),
        "no.such.key",
    );
    server.api.get("/system/configs/no.such.key").assert_error(400, "configKeyInvalid");
    for (key, value) in [
        ("pollingTime", json!("24:00:00")),
        ("pollingTime", json!("00:00:00")),
        ("pollingTime", json!("PT99999999999999999H")),
        ("pollingTime", json!(30)),
        ("authentication.gatewaytoken.enabled", json!("maybe")),
        ("authentication.gatewaytoken.key", json!("a\0b")),
        ("action.cleanup.onQuotaHit.percent", json!(100)),
        ("retry.policy.default", json!({"maxRetries": 101})),
        ("retry.policy.default", json!({"maxRetries": 1, "typo": 1})),
    ] {
        assert_message_contains(
            &update_setting(key, value).assert_error(400, "configValueInvalid"),
            key,
        );
    }
    assert_eq!(server.api.get("/system/configs").assert_status(200), settings_before);
}
