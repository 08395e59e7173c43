//! Sign-in, sessions and cross-site request protection.

use super::client::ConsoleClient;
use super::fixture::ConsoleFixture;
use crate::support::PASSWORD;
use crate::support::fleet::*;
use url::Url;

fn create_anonymous_client(server: &Server) -> ConsoleClient {
    ConsoleClient::new(&server.url, "")
}

fn list_cookie_attributes(response: &Response) -> Vec<&str> {
    let mut attributes: Vec<&str> = response.get_header("set-cookie").split("; ").skip(1).collect();
    attributes.sort();
    attributes
}

#[test]
fn session_cookie_is_http_only_same_site_and_secure_over_tls() {
    let server = Server::start();
    let mut console = create_anonymous_client(&server);
    assert_eq!(
        list_cookie_attributes(&console.send_sign_in_request(PASSWORD, "")),
        ["HttpOnly", "Path=/", "SameSite=Lax"]
    );

    console.client = console.client.with_header("Origin", "https://updates.example");
    let tls_response = console.send_sign_in_request(PASSWORD, "");
    assert_eq!(
        list_cookie_attributes(&tls_response),
        ["HttpOnly", "Path=/", "SameSite=Lax", "Secure"]
    );
}

#[test]
fn sign_out_revokes_only_current_session() {
    let server = Server::start();
    let (revoked_session, active_session) =
        (ConsoleClient::sign_in_as_admin(&server), ConsoleClient::sign_in_as_admin(&server));

    let response = revoked_session.open_page("").find_form("Sign out").send_request();

    assert!(list_cookie_attributes(&response).contains(&"Max-Age=0"));
    assert_eq!(revoked_session.open_page("targets").get_text("h1"), "Sign in");
    assert_eq!(active_session.open_page("targets").get_text("h1"), "Targets");
}

#[test]
fn repeated_sign_in_revokes_previous_session() {
    let server = Server::start();
    let first_session = ConsoleClient::sign_in_as_admin(&server);

    assert_eq!(first_session.send_sign_in_request(PASSWORD, "").status, 303);

    assert_eq!(first_session.open_page("targets").get_text("h1"), "Sign in");
}

#[test]
fn session_persists_across_restart() {
    let mut server = Server::start_binary();
    let original_session = ConsoleClient::sign_in_as_admin(&server);
    server.kill();
    server.restart();
    let console = original_session.with_base_url(&server.url);

    assert_eq!(console.open_page("targets").get_text("h1"), "Targets");
}

#[test]
fn session_grants_no_api_access() {
    let server = Server::start();
    let console = ConsoleClient::sign_in_as_admin(&server);
    assert_eq!(console.open_page("targets").get_text("h1"), "Targets");

    assert_eq!(console.client.get("rest/v1/targets").status, 401);
}

#[test]
fn expired_session_redirects_to_sign_in() {
    let server = Server::start();
    let console = ConsoleClient::sign_in_as_admin(&server);
    assert_eq!(console.open_page("targets").get_text("h1"), "Targets");

    server
        .database
        .execute_sql(&format!("UPDATE sessions SET expires_at = {}", get_epoch_millis() - 1));
    assert_eq!(console.open_page("targets").get_text("h1"), "Sign in");
}

/// Calls `send_requests` with a new fixture and asserts that the fixture's data is unchanged.
fn assert_no_side_effects(send_requests: impl FnOnce(&ConsoleFixture)) {
    let fixture = ConsoleFixture::new();
    let server = &fixture.fleet;
    let count_entities = || {
        ["/targets", "/actions", "/distributionsets"]
            .map(|list_path| get_total_count(server, list_path))
    };
    let counts_before = count_entities();

    send_requests(&fixture);

    assert_eq!(count_entities(), counts_before);
    assert_json_contains(&fixture.rollout.get_json(), json!({"status": "running"}));
    assert_json_contains(&server.get_action(fixture.xss_action), json!({"status": "error"}));
}

#[test]
fn every_route_redirects_unauthenticated_request_to_sign_in() {
    assert_no_side_effects(|fixture| {
        for session in ["", "harrier_session=guessed"] {
            let console = ConsoleClient::new(&fixture.fleet.url, session);
            let get_requests = fixture.list_page_paths().into_iter().flat_map(|path| {
                [format!("{path}{}format=csv", if path.contains('?') { '&' } else { '?' }), path]
            });
            let get_requests = get_requests.map(|path| (console.client.get(&path), path));
            let post_paths = fixture.list_route_paths("post").into_iter();
            for (response, path) in
                get_requests.chain(post_paths.map(|path| (console.post_form(&path, &[]), path)))
            {
                assert_eq!((response.status, response.to_text()), (303, String::new()), "{path}");
                assert_eq!(console.load_page(&path, response).url.path(), "/sign-in", "{path}");
            }
        }
    });
}

#[test]
fn every_route_rejects_cross_site_post() {
    assert_no_side_effects(|fixture| {
        let server = &fixture.fleet;
        let console = ConsoleClient::sign_in_as_admin(server);
        let cookie_only_client =
            Client::new(&console.client.base_url).with_header("Cookie", &console.session);
        let cross_site_clients = [
            cookie_only_client
                .with_header("Sec-Fetch-Site", "cross-site")
                .with_header("Origin", &server.url),
            cookie_only_client.with_header("Sec-Fetch-Site", "same-site"),
            cookie_only_client.with_header("Origin", "http://127.0.0.1"),
            cookie_only_client.with_header("Origin", &format!("{}.example", server.url)),
            cookie_only_client.with_header("Origin", "null"),
            cookie_only_client,
        ];
        for path in fixture.list_route_paths("post").into_iter().chain(["sign-in".into()]) {
            for client in &cross_site_clients {
                client.send_request("POST", &path, b"").assert_error(403, "crossSite");
            }
        }
    });
}

#[test]
fn origin_must_match_host_or_public_url_without_fetch_metadata() {
    let server = Server::start_with_args(&["--public-url=http://updates.example/harrier"]);
    let cookie_only_client = Client::new(&server.url)
        .with_header("Cookie", &ConsoleClient::sign_in_as_admin(&server).session);
    let origins =
        [(server.url.as_str(), 303), ("http://updates.example", 303), ("http://example", 403)];

    for (index, (origin, status)) in origins.into_iter().enumerate() {
        let body = format!("controllerId=t{index}");
        let response = cookie_only_client.with_header("Origin", origin).send_request(
            "POST",
            "/new/target",
            body.as_bytes(),
        );
        assert_eq!(response.status, status, "{origin}");
    }
    assert_eq!(get_total_count(&server, "/targets"), 2);
}

#[test]
fn sign_in_redirects_to_requested_page() {
    let server = Server::start();
    let form =
        create_anonymous_client(&server).open_page("new/target?name=a%26b").find_form("Sign in");

    let page = form.with_values(&[("user", " admin "), ("password", PASSWORD)]).submit();

    assert_eq!(page.url.as_str(), format!("{}/new/target?name=a%26b", server.url));
}

#[test]
fn sign_in_prevents_open_redirect() {
    let server = Server::start();
    let public_url = Url::parse("https://updates.example/harrier/sign-in").unwrap();
    for next in [
        "https://other.example/",
        "//other.example",
        "/\\other.example",
        "\t//other.example",
        "javascript:alert(1)",
        "../other",
        "%2e%2e/other",
        "targets/../../other",
        "targets\\..\\..\\other",
        "targets\r\nSet-Cookie: a=b",
        "ziele/größe",
    ] {
        let response = create_anonymous_client(&server).send_sign_in_request(PASSWORD, next);
        // The `Location` header is only resolved; no request is sent to `redirect_url`.
        let redirect_url = public_url.join(response.get_header("location")).unwrap();
        assert!(
            redirect_url.as_str().starts_with("https://updates.example/harrier/"),
            "{next:?}: {redirect_url}"
        );
    }
}

#[test]
fn failed_sign_in_preserves_username_and_omits_password() {
    let server = Server::start();
    let form = create_anonymous_client(&server).open_page("sign-in").find_form("Sign in");

    for user in ["admin", "nobody"] {
        let page =
            form.clone().with_values(&[("user", user), ("password", "not-this-one")]).submit();
        assert_eq!(page.response.status, 403);
        assert_eq!(page.get_text("[role=alert]"), "The user name or password is wrong.");
        assert_eq!(page.get_attribute_values("[name=user]", "value"), [user]);
        assert!(!page.response.to_text().contains("not-this-one"));
        assert!(!page.response.headers.contains_key("set-cookie"));
    }
}

/// Calls `attempt_login` until the status differs from `failure_status`.
/// Returns the number of preceding attempts and the throttled response.
fn attempt_logins_until_throttled(
    failure_status: u16,
    attempt_login: impl Fn() -> Response,
) -> (usize, Response) {
    let responses = (0..12).map(|attempt_count| (attempt_count, attempt_login()));
    responses
        .into_iter()
        .find(|(_, response)| response.status != failure_status)
        .expect("login was not throttled within 12 attempts")
}

#[test]
fn console_throttles_failed_logins_without_revoking_sessions() {
    let server = Server::start();
    let (active_session, throttled_client) =
        (ConsoleClient::sign_in_as_admin(&server), create_anonymous_client(&server));

    let (attempt_count, response) =
        attempt_logins_until_throttled(403, || throttled_client.send_sign_in_request("guess", ""));

    assert!(attempt_count >= 5, "{attempt_count}");
    assert_eq!(response.status, 429);
    assert_message_contains(
        &throttled_client.load_page("sign-in", response).get_text("[role=alert]"),
        "Too many failed logins",
    );
    assert_eq!(active_session.open_page("targets").get_text("h1"), "Targets");
    wait_until("the login throttle to expire", || {
        (throttled_client.send_sign_in_request(PASSWORD, "").status == 303).then_some(())
    });
}

#[test]
fn api_and_console_share_login_throttle() {
    let server = Server::start();
    for _ in 0..4 {
        assert_eq!(create_anonymous_client(&server).send_sign_in_request("guess", "").status, 403);
    }
    let throttled_client =
        server.api.with_header("Authorization", &format_basic_auth("default\\admin", "guess"));

    let (attempt_count, response) =
        attempt_logins_until_throttled(401, || throttled_client.get("/targets"));

    assert!((1..5).contains(&attempt_count), "{attempt_count}");
    response.assert_error(429, "tooManyWrongPasswords");
    assert!((1..=30).contains(&response.get_header("retry-after").parse::<u32>().unwrap()));
    wait_until("the login throttle to expire", || {
        (server.api.get("/targets").status == 200).then_some(())
    });
}
