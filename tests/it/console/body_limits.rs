//! Limits on request body size and form field count.

use super::client::ConsoleClient;
use crate::support::PASSWORD;
use crate::support::helpers::*;
use std::io::Write;

const SAME_ORIGIN: &str = "Sec-Fetch-Site: same-origin";
const MAX_FIELDS: usize = 2000;

#[test]
fn sign_in_rejects_body_over_64_kib() {
    let server = Server::start();
    let chunk_size = (64 << 10) + 1;
    let chunk = format!("{chunk_size:x}\r\n{}", "a".repeat(chunk_size));

    for (framing, body) in [("Content-Length: 65537", ""), ("Transfer-Encoding: chunked", &chunk)] {
        let mut stream =
            send_request_head(&server, "POST /sign-in", &[SAME_ORIGIN.into(), framing.into()]);
        stream.write_all(body.as_bytes()).unwrap();
        assert_message_contains(&read_response_head(&mut stream), "HTTP/1.1 413");
    }

    let long_link = format!("targets?q={}", "a".repeat(16_384));
    assert_eq!(
        ConsoleClient::new(&server.url, "").send_sign_in_request(PASSWORD, &long_link).status,
        303
    );
}

/// `Content-Length` exceeds the limit, so a route that read the body first would return 413.
#[test]
fn body_is_not_read_before_authentication() {
    let server = Server::start();
    server.create_device("board");
    let cases = [
        ("POST /new/targets", 303),
        ("POST /new/import", 303),
        ("POST /new/release-file", 303),
        ("POST /previews/policy", 303),
        ("POST /settings", 303),
        ("POST /rest/v1/targets", 401),
        ("POST /rest/v1/softwaremodules/1/artifacts", 401),
        ("PUT /DEFAULT/controller/v1/board/configData", 401),
        ("POST /DEFAULT/controller/v1/board/deploymentBase/1/feedback", 401),
    ];
    let headers = [
        SAME_ORIGIN,
        "Cookie: harrier_session=wrong",
        "Authorization: TargetToken wrong",
        "Content-Length: 9000000",
    ];

    for (request_line, expected_status) in cases {
        println!("{request_line}");
        let mut stream = send_request_head(&server, request_line, &headers.map(String::from));
        assert_message_contains(
            &read_response_head(&mut stream),
            &format!("HTTP/1.1 {expected_status}"),
        );
    }
}

#[test]
fn form_over_field_count_limit_returns_413() {
    let server = Server::start();
    let (anonymous, admin) =
        (ConsoleClient::new(&server.url, ""), ConsoleClient::sign_in_as_admin(&server));
    let build_fields = |field_count| {
        let mut fields = vec![("controllerId", "board")];
        fields.resize(field_count, ("padding", ""));
        fields
    };

    assert_eq!(anonymous.post_form("sign-in", &build_fields(MAX_FIELDS + 1)).status, 413);
    assert_eq!(
        anonymous.client.get_with_query("sign-in", &build_fields(MAX_FIELDS + 1)).status,
        413
    );
    assert_eq!(admin.post_form("new/target", &build_fields(MAX_FIELDS + 1)).status, 413);
    assert_eq!(get_total_count(&server, "/targets"), 0);
    assert_eq!(admin.post_form("new/target", &build_fields(MAX_FIELDS)).status, 303);
    assert_eq!(get_total_count(&server, "/targets"), 1);
}
