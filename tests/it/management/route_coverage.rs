//! Verifies that every hawkBit 1.1.0 API operation has a route.

use crate::support::helpers::*;

#[test]
fn every_hawkbit_operation_has_route() {
    let server = Server::start();
    let device = server.create_device("dev");
    let mut missing = Vec::new();
    for operation in include_str!("../../fixtures/hawkbit-operations.txt").lines() {
        let (method, template) = operation.split_once(' ').unwrap();
        let client = if template.starts_with("/rest") { &server.api } else { &device.ddi };
        let path =
            template.replace("{tenant}/controller/v1/{controllerId}", "DEFAULT/controller/v1/dev");
        let segments = path.split('/').map(|segment| match segment.split_once('}') {
            Some((_, suffix)) => format!("999{suffix}"),
            None => segment.to_owned(),
        });
        let url = format!("{}{}", server.url, segments.collect::<Vec<_>>().join("/"));
        let response = client.send_request(method, &url, b"");
        assert!(
            response.status < 500 && response.status != 401,
            "{operation}: {}",
            response.to_text()
        );
        if response.status == 405 || response.to_text().contains("No route matches") {
            missing.push(operation);
        }
    }
    assert_eq!(missing, [""; 0]);
    assert_message_contains(
        &server.api.get("/nowhere").assert_error(404, NOT_FOUND),
        "No route matches",
    );
}
