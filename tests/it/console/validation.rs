//! Invalid paths, parameters and form values.

use super::client::ConsoleClient;
use super::fixture::ConsoleFixture;
use crate::support::encode_query_string;
use crate::support::fleet::*;

const EDGE_CASE_VALUES: [&str; 7] =
    ["", "-1", "9223372036854775807", "-9223372036854775808", "1e999", "\0", "é\\\"*("];

#[track_caller]
fn assert_no_server_error(description: &str, response: &Response) {
    assert!(response.status < 500, "{description}: {}", response.to_text());
}

#[test]
fn invalid_parameters_and_paths_cause_no_server_error() {
    let fixture = ConsoleFixture::with_binary();
    let console = ConsoleClient::sign_in_as_admin(&fixture.fleet);
    let parameters: [(&str, &[&str]); 9] = [
        ("", &["span", "token"]),
        (
            "actions",
            &[
                "q",
                "sort",
                "page",
                "target",
                "rollout",
                "group",
                "autoAssignment",
                "cause",
                "code",
                "state",
            ],
        ),
        ("attempts", &["q", "from", "to", "cause", "code", "result"]),
        ("targets", &["q", "sort", "page", "status", "tag"]),
        ("rollouts", &["q", "release"]),
        ("releases", &["q"]),
        ("new/retry", &["q", "ids"]),
        ("new/assignment", &["targets"]),
        ("new/rollout", &["distributionSetId"]),
    ];

    for value in EDGE_CASE_VALUES {
        for (path, name) in
            parameters.iter().flat_map(|(path, names)| names.iter().map(move |name| (path, *name)))
        {
            for format in ["", "csv"] {
                let path =
                    format!("{path}?{}", encode_query_string(&[(name, value), ("format", format)]));
                assert_no_server_error(&path, &console.client.get(&path));
            }
        }
        let segment = encode_query_string(&[("", value)]).split_off(1)
            + if value.is_empty() { "%FF" } else { "" };
        for section in ["actions", "targets", "releases", "rollouts", "auto-assignments"] {
            let path = format!("{section}/{segment}");
            let page = console.load_page(&path, console.client.get(&path));
            assert!(matches!(page.response.status, 400 | 404), "{path}: {}", page.response.status);
            match value {
                // A path with a NUL character is rejected before routing, with a JSON error body.
                "\0" => assert_message_contains(
                    &page.response.assert_error(400, CONSTRAINT_VIOLATION),
                    "NUL",
                ),
                _ => assert_message_contains(&page.get_text("main"), "Go to the overview"),
            }
            for command in ["retry", "delete", "untag", "policy", "safety", "rollback", "exclude"] {
                assert_no_server_error(
                    &path,
                    &console.post_form(&format!("{path}/{command}"), &[("tag", value)]),
                );
            }
        }
    }
    assert!(!fixture.fleet.read_log().contains(r#""level":"ERROR""#));
}

#[test]
fn invalid_form_values_cause_no_server_error() {
    let fixture = ConsoleFixture::with_binary();
    let console = ConsoleClient::sign_in_as_admin(&fixture.fleet);
    for path in fixture
        .list_route_paths("post")
        .into_iter()
        .filter(|path| path.starts_with("new/") || path.starts_with("previews/"))
    {
        for body in [&b""[..], b"\xff=%ff&&="] {
            assert_no_server_error(&path, &console.client.send_request("POST", &path, body));
        }
    }

    let rollout = [
        ("targetFilterQuery", "id==idle"),
        ("start", "later"),
        ("startAt", "4102444800000"),
        ("maintenanceWindow.schedule", "0 2 * * *"),
    ];
    let forms = [
        console.open_page("new/rollout").find_form("Create rollout").with_values(&rollout),
        console
            .open_page("new/assignment?targets=idle")
            .find_form("Assign")
            .with_values(&[("policy", "default")]),
        console.open_page("new/retry?q=target.controllerId==odd").find_form("Retry 1 action"),
        console.open_page("new/target").find_form("Create target"),
        console.open_page("targets/idle").find_form("Add tag").with_values(&[("tag", "beta")]),
    ];
    let mut submission_count = 0;
    for (index, form) in forms.iter().enumerate() {
        // All forms share the policy editor, so test the `retry.*` fields only in the first form.
        let names = form
            .values
            .iter()
            .map(|(name, _)| name)
            .filter(|name| index == 0 || !name.starts_with("retry."));
        for (name, value) in names.flat_map(|name| EDGE_CASE_VALUES.map(|value| (name, value))) {
            submission_count += 1;
            let unique_name = format!("n{submission_count}");
            let form =
                form.clone().with_values(&[("name", &unique_name), ("controllerId", &unique_name)]);
            assert_no_server_error(
                &format!("{name}={value:?}"),
                &form.with_values(&[(name, value)]).submit().response,
            );
        }
    }
    assert!(!fixture.fleet.read_log().contains(r#""level":"ERROR""#));
}

#[test]
fn unknown_path_returns_html_to_browser_and_json_to_api_client() {
    let server = Server::start();
    let console = ConsoleClient::sign_in_as_admin(&server);

    let page = console.load_page("no/such/page", console.client.get("no/such/page"));

    assert_eq!((page.response.status, page.get_text("h1").as_str()), (404, "Not Found"));
    assert_eq!(page.follow_link("Go to the overview").url.path(), "/");
    Client::new(&server.url).get("/no/such/page").assert_error(404, "repo.entityNotFound");
    assert_message_contains(&console.client.get("?token=%00").to_text(), "does not exist");
}
