//! The settings page.

use super::client::ConsoleClient;
use crate::support::fleet::*;

fn get_setting(server: &Server, key: &str) -> Value {
    server.api.get("/system/configs").assert_status(200)[key]["value"].take()
}

#[test]
fn settings_form_saves_and_displays_values() {
    let server = Server::start();
    let form =
        ConsoleClient::sign_in_as_admin(&server).open_page("settings").find_form("Save settings");
    let changes = [
        ("pollingTime", "00:00:45"),
        ("rollout.approval.enabled", "true"),
        ("action.cleanup.onQuotaHit.percent", "15"),
    ];
    let form = form.with_values(&changes).remove_field("authentication.targettoken.enabled");

    let page = form.submit().assert_flash_message("The settings are saved.");

    let stored_values = changes.map(|(key, _)| get_setting(&server, key));
    assert_eq!(stored_values, [json!("00:00:45"), json!(true), json!(15)]);
    assert_eq!(get_setting(&server, "authentication.targettoken.enabled"), false);
    let rendered_values = page.find_form("Save settings").values;
    assert!(
        rendered_values.len() == form.values.len()
            && form.values.iter().all(|pair| rendered_values.contains(pair)),
        "{rendered_values:?}"
    );
}

#[test]
fn gateway_token_is_generated_on_enable_and_persists_until_replaced() {
    let server = Server::start();
    let get_token =
        || get_setting(&server, "authentication.gatewaytoken.key").as_str().unwrap().to_owned();
    let poll_with_token = |token: &str| {
        let gateway =
            Client::new(&server.url).with_header("Authorization", &format!("GatewayToken {token}"));
        gateway.get("/DEFAULT/controller/v1/new").status
    };
    let form =
        ConsoleClient::sign_in_as_admin(&server).open_page("settings").find_form("Save settings");
    let form = form.with_values(&[("authentication.gatewaytoken.enabled", "true")]);

    form.submit();
    let first_token = get_token();
    let page = form.submit();
    assert_eq!(poll_with_token(&first_token), 200);

    let page =
        page.click_button("Replace token").assert_flash_message("The gateway token is replaced.");
    assert_eq!(page.get_text("#gateway pre"), get_token());
    assert_eq!((poll_with_token(&first_token), poll_with_token(&get_token())), (401, 200));
}

#[test]
fn default_policy_is_saved_applied_to_new_assignments_and_removed() {
    let fleet = Fleet::with_devices(1);
    let console = ConsoleClient::sign_in_as_admin(&fleet);
    let form = console.open_page("settings").find_form("Save default policy");

    let policy_values =
        [("policy", "own"), ("retry.maxRetries", "9"), ("retry.budget.percent", "25")];
    let page = form
        .with_values(&policy_values)
        .submit()
        .assert_flash_message("The default policy is saved.");
    let stored_policy = get_setting(&fleet, "retry.policy.default");
    assert_json_contains(&stored_policy, json!({"maxRetries": 9, "budget": {"percent": 25}}));
    page.click_button("Save default policy");
    assert_eq!(get_setting(&fleet, "retry.policy.default"), stored_policy);

    console.open_page("targets/d0000").follow_link("Assign a release").click_button("Assign");
    assert_json_contains(
        &fleet.get_latest_action(&fleet.devices[0])["retry"],
        json!({"maxRetries": 9, "source": "tenant"}),
    );

    page.find_form("Save default policy").with_values(&[("policy", "none")]).submit();
    assert_eq!(get_setting(&fleet, "retry.policy.default"), Value::Null);
}
