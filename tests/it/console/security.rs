//! Content security policy, output escaping and disclosure of tokens.

use super::client::ConsoleClient;
use super::fixture::{ConsoleFixture, GATEWAY_TOKEN, XSS_PAYLOAD, XSS_TARGET_ID};
use crate::support::encode_query_string;
use crate::support::fleet::*;

#[test]
fn every_page_sends_strict_csp_and_has_no_inline_or_cross_origin_content() {
    let fixture = ConsoleFixture::new();
    let console = ConsoleClient::sign_in_as_admin(&fixture.fleet);

    for path in fixture.list_page_paths().into_iter().chain(["sign-in".into(), "actions/0".into()])
    {
        let page = console.load_page(&path, console.client.get(&path));
        let policy = page.response.get_header("content-security-policy");
        for directive in ["default-src", "frame-ancestors"] {
            assert_message_contains(policy, &format!("{directive} 'none'"));
        }
        for directive in ["script-src", "style-src", "form-action", "base-uri"] {
            assert_message_contains(policy, &format!("{directive} 'self'"));
        }
        let mut sources =
            policy.split(';').flat_map(|directive| directive.split_whitespace().skip(1));
        assert!(sources.all(|source| matches!(source, "'self'" | "'none'")), "{policy}");
        assert_eq!(page.response.get_header("x-content-type-options"), "nosniff");
        assert_eq!(page.response.get_header("cache-control"), "no-store");
        assert!(page.select_elements("style, [style], script:not([src])").is_empty(), "{path}");
        for asset in
            [page.get_attribute_values("[src]", "src"), page.get_attribute_values("link", "href")]
                .concat()
        {
            let url = page.resolve_href(&asset);
            assert!(url.starts_with(&console.client.base_url), "{url}");
            assert_message_contains(
                console.client.get(&url).get_header("cache-control"),
                "immutable",
            );
        }
    }
}

#[test]
fn html_in_user_input_is_escaped() {
    let fixture = ConsoleFixture::new();
    let console = ConsoleClient::sign_in_as_admin(&fixture.fleet);
    let names = ["q", "name", "tag", "cause", "targets", "targetFilterQuery", "next", XSS_PAYLOAD];
    let injected_query = encode_query_string(&names.map(|name| (name, XSS_PAYLOAD)));

    for path in fixture.list_page_paths().into_iter().chain(["sign-in".into()]) {
        let injected_path = format!("{}?{injected_query}", path.split('?').next().unwrap());
        for path in [path, injected_path] {
            assert!(
                console
                    .load_page(&path, console.client.get(&path))
                    .select_elements("#planted")
                    .is_empty(),
                "{path}"
            );
        }
    }
    let action = format!("actions/{}", fixture.xss_action);
    for path in
        ["", "failures", "attempts", &action, "rollouts", "targets", "targets/odd", "releases"]
    {
        assert_message_contains(&console.open_page(path).get_text("main"), XSS_PAYLOAD);
    }
    for (path, name) in
        [("previews/targets", "targetFilterQuery"), ("previews/policy", "retry.delayPolicy.type")]
    {
        let response = console
            .post_form(path, &[("policy", "own"), ("retry.maxRetries", "1"), (name, XSS_PAYLOAD)]);
        let preview = console.load_page(path, response);
        assert_eq!(
            (preview.select_elements(".error").len(), preview.select_elements("#planted").len()),
            (1, 0),
            "{path}"
        );
    }
    let tag_form =
        console.open_page("targets/idle").find_form("Add tag").with_values(&[("tag", XSS_PAYLOAD)]);
    tag_form.submit().assert_flash_message(&format!("Tagged 1 target as {XSS_PAYLOAD}."));
}

#[test]
fn pages_and_exports_omit_tokens_unless_requested() {
    let fixture = ConsoleFixture::new();
    let console = ConsoleClient::sign_in_as_admin(&fixture.fleet);
    let devices = fixture.fleet.devices.iter().chain([&fixture.xss_device]);
    let tokens: Vec<&str> =
        devices.map(|device| device.token.as_str()).chain([GATEWAY_TOKEN]).collect();

    for path in fixture.list_page_paths() {
        let export = format!("{}?format=csv", path.split('?').next().unwrap());
        let text = console.client.get(&path).to_text() + &console.client.get(&export).to_text();
        assert!(!tokens.iter().any(|token| text.contains(token)), "{path}");
    }
    for (path, token) in [
        (format!("targets/{XSS_TARGET_ID}"), fixture.xss_device.token.as_str()),
        ("settings".into(), GATEWAY_TOKEN),
    ] {
        let token_page = console.open_page(&path).follow_link("Show token");
        assert_message_contains(&token_page.get_text("pre"), token);
        assert!(!token_page.follow_link("Hide token").response.to_text().contains(token));
    }
}

#[test]
fn welcome_page_shows_token_only_on_request() {
    let server = Server::start();
    let device = server.create_device("first");
    let page = ConsoleClient::sign_in_as_admin(&server).open_page("");

    assert!(!page.response.to_text().contains(&device.token));
    assert_message_contains(&page.follow_link("Fill in its token").get_text("pre"), &device.token);
}

#[test]
fn target_export_escapes_formulas() {
    let server = Server::start();
    let console = ConsoleClient::sign_in_as_admin(&server);
    let formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "＝1"];
    let targets = formulas
        .iter()
        .zip(0..)
        .map(|(name, n)| json!({"controllerId": format!("={n}"), "name": name}));
    server.api.post("/targets", targets.collect()).assert_status(201);

    let rows = console.export_csv("targets");

    assert_eq!(rows.len(), formulas.len() + 1);
    for ((row, formula), n) in rows[1..].iter().zip(formulas).zip(0..) {
        assert_eq!(row[..2], [format!("'={n}"), format!("'{formula}")]);
    }
}

#[test]
fn action_exports_escape_formulas_but_not_negative_codes() {
    let server = Server::start();
    let console = ConsoleClient::sign_in_as_admin(&server);
    let device = server.create_device("dev");
    server.assign_set(&device, server.create_release("1"), json!({}));
    report_failure_with_code(&device, device.start_attempt(), Some(-5), &["=1;=2"]);
    for list_path in ["failures", "attempts", "actions"] {
        let row = console.export_csv(list_path).remove(1);
        assert!(row.contains(&"-5".into()) && row.contains(&"'=1;=2".into()), "{row:?}");
    }
    assert_message_contains(&console.client.get("failures?format=csv").to_text(), r#","'=1;=2","#);
}
