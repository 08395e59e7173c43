//! Authorization and administration in the console.

use super::*;
use crate::console::client::ConsoleClient;
use crate::console::fixture::{ConsoleFixture, GATEWAY_TOKEN};

const ADMIN_SECTIONS: [&str; 3] = ["users", "tenants", "audit"];
/// Sections a viewer may POST to: read-only previews and the user's own credentials.
const VIEWER_SECTIONS: [&str; 4] = ["previews", "account", "tokens", "sign-out"];
const USER_FIELDS: [(&str, &str); 2] = [("name", "night"), ("role", "operator")];

fn get_first_segment(path: &str) -> &str {
    path.split(['/', '?']).next().unwrap()
}

#[test]
fn every_route_rejects_insufficient_role() {
    let fixture = ConsoleFixture::new();
    let [viewer, operator] = ["viewer", "operator"].map(|role| {
        create_user_client(&fixture.fleet, role);
        ConsoleClient::sign_in_as_user(&fixture.fleet, role)
    });
    let audit_entry_count = get_total_count(&fixture.fleet, "/audit");

    for path in fixture.list_route_paths("post") {
        if !VIEWER_SECTIONS.contains(&get_first_segment(&path)) {
            assert_eq!(viewer.post_form(&path, &[]).status, 403, "{path}");
        }
        if ADMIN_SECTIONS.contains(&get_first_segment(&path))
            || get_first_segment(&path) == "settings"
        {
            assert_eq!(operator.post_form(&path, &[]).status, 403, "{path}");
        }
    }
    for path in fixture
        .list_page_paths()
        .iter()
        .filter(|path| ADMIN_SECTIONS.contains(&get_first_segment(path)))
    {
        assert_eq!(operator.client.get(path).status, 403, "{path}");
        assert_eq!(operator.client.get(&format!("{path}?format=csv")).status, 403, "{path}");
    }

    assert_eq!(get_total_count(&fixture.fleet, "/audit"), audit_entry_count);
}

#[test]
fn metrics_user_cannot_sign_in() {
    let server = Server::start();
    create_user_client(&server, "metrics");
    let metrics_client = ConsoleClient::new(&server.url, "");
    assert_eq!(
        metrics_client.post_form("sign-in", &[("user", "metrics"), ("password", PASSWORD)]).status,
        403
    );
}

#[test]
fn viewer_cannot_read_security_tokens() {
    let fixture = ConsoleFixture::new();
    create_user_client(&fixture.fleet, "viewer");
    let viewer = ConsoleClient::sign_in_as_user(&fixture.fleet, "viewer");

    for page in fixture.list_page_paths() {
        for query in ["token=show", "token=odd", "format=csv"] {
            let text = viewer
                .client
                .get(&format!("{page}{}{query}", if page.contains('?') { '&' } else { '?' }))
                .to_text();
            assert!(
                !text.contains(&fixture.xss_device.token) && !text.contains(GATEWAY_TOKEN),
                "{page} with {query}"
            );
        }
    }
}

#[test]
fn every_route_treats_cross_tenant_ids_as_not_found() {
    let fixture = ConsoleFixture::new();
    create_other_tenant(&fixture.fleet);
    let other_tenant_admin = ConsoleClient::sign_in_as_user(&fixture.fleet, r"other\admin");
    let has_entity_id = |path: &String| {
        path.contains('/')
            && !["new", "previews", "settings", "account"].contains(&get_first_segment(path))
    };
    let audit_entry_count = get_total_count(&fixture.fleet, "/audit");

    for path in fixture.list_page_paths().into_iter().filter(has_entity_id) {
        assert_eq!(other_tenant_admin.client.get(&path).status, 404, "{path}");
    }
    for path in fixture.list_route_paths("post").into_iter().filter(has_entity_id) {
        let page = other_tenant_admin.load_page(
            &path,
            other_tenant_admin.post_form(&path, &[("tag", "a"), ("role", "admin")]),
        );
        assert_message_contains(&page.get_text("main"), "does not exist");
    }

    assert_eq!(get_total_count(&fixture.fleet, "/audit"), audit_entry_count);
}

fn setup_admin_session() -> (Server, ConsoleClient) {
    let server = Server::start();
    let admin = ConsoleClient::sign_in_as_admin(&server);
    (server, admin)
}

/// Submits `values` with `button` on the page at `path`. Returns the generated password or token.
#[track_caller]
fn create_credential(
    admin: &ConsoleClient,
    path: &str,
    button: &str,
    values: &[(&str, &str)],
) -> String {
    admin.open_page(path).find_form(button).with_values(values).submit().get_text(".snippet pre")
}

#[track_caller]
fn get_user_info(server: &Server, login: &str, secret: &str) -> Response {
    server.api.with_basic_auth(login, secret).get("/userinfo")
}

#[test]
fn user_created_in_console_authenticates_until_deleted() {
    let (server, admin) = setup_admin_session();

    let password = create_credential(&admin, "users", "Create user", &USER_FIELDS);
    assert_json_contains(
        &get_user_info(&server, "night", &password).assert_status(200),
        json!({"role": "operator"}),
    );

    admin.post_form("users/night/delete", &[]);
    get_user_info(&server, "night", &password).assert_error(401, UNAUTHENTICATED);
}

#[test]
fn token_created_in_console_authenticates_until_revoked() {
    let (server, admin) = setup_admin_session();

    let token =
        create_credential(&admin, "account", "Create token", &[("name", "ci"), ("role", "viewer")]);
    assert_json_contains(
        &get_user_info(&server, "", &token).assert_status(200),
        json!({"role": "viewer"}),
    );

    admin.open_page("account").click_button("Revoke");
    get_user_info(&server, "", &token).assert_error(401, UNAUTHENTICATED);
}

#[test]
fn tenant_created_in_console_has_admin_user() {
    let (server, admin) = setup_admin_session();

    let password = create_credential(&admin, "tenants", "Create tenant", &[("name", "plant")]);

    assert_json_contains(
        &get_user_info(&server, r"PLANT\admin", &password).assert_status(200),
        json!({"tenant": "PLANT"}),
    );
}

#[test]
fn console_changes_appear_in_audit_log_export_and_search() {
    let (server, admin) = setup_admin_session();
    create_credential(&admin, "users", "Create user", &USER_FIELDS);
    // Adds an entry that the search must exclude.
    create_credential(&admin, "account", "Create token", &[("name", "ci"), ("role", "viewer")]);
    admin.post_form("users/night/delete", &[]);

    let rows = admin.export_csv("audit");

    assert_eq!(rows.len() as i64, get_total_count(&server, "/audit") + 1);
    assert!(rows[1].iter().any(|cell| cell.contains("users/night/delete")), "{rows:?}");
    assert_eq!(admin.open_page("audit?q=night").get_total_count(), 2);
}
