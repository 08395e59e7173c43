//! Client certificate and forwarding headers from a reverse proxy.

use super::*;

fn poll_with_certificate(server: &Server, subject: &str, issuer: &str) -> u16 {
    let client = Client::new(&server.url)
        .with_header("X-Controller-Id", subject)
        .with_header("X-Authority-1", issuer);
    client.get("/DEFAULT/controller/v1/dev").status
}

fn enable_certificate_auth(server: &Server) {
    server.update_settings(json!({"authentication.header.enabled": true, "authentication.header.authority": "AA:01;bb:02"}));
}

#[test]
fn certificate_auth_requires_setting_matching_subject_and_trusted_issuer() {
    let server = Server::start_with_args(&["--trusted-proxy=127.0.0.0/8"]);
    server.update_settings(json!({"authentication.header.authority": "AA:01"}));
    assert_eq!(poll_with_certificate(&server, "dev", "AA:01"), 401);

    enable_certificate_auth(&server);

    assert_eq!(poll_with_certificate(&server, "other", "AA:01"), 401);
    assert_eq!(poll_with_certificate(&server, "dev", "cc:03"), 401);
    assert_eq!(poll_with_certificate(&server, "dev", ""), 401);
    assert_eq!(get_total_count(&server, "/targets"), 0);
    assert_eq!(poll_with_certificate(&server, "dev", "BB:02"), 200);
    assert_eq!(get_total_count(&server, "/targets"), 1);
}

#[test]
fn certificate_headers_are_accepted_only_from_trusted_proxy() {
    for arguments in [&[][..], &["--trusted-proxy=192.0.2.1"]] {
        let server = Server::start_with_args(arguments);
        enable_certificate_auth(&server);
        assert_eq!(poll_with_certificate(&server, "dev", "AA:01"), 401);
    }
}

#[test]
fn trusted_proxy_headers_set_link_origin_and_device_address() {
    let server = Server::start_with_args(&["--trusted-proxy=127.0.0.1,10.0.0.0/8"]);
    let device = server.create_device("dev");
    let proxied_client = (device.ddi.with_header("X-Forwarded-Proto", "https"))
        .with_header("X-Forwarded-Host", "updates.example")
        .with_header("X-Forwarded-Prefix", "/fleet/")
        .with_header("X-Forwarded-For", "203.0.113.9, 192.0.2.7, 10.1.2.3");

    let poll = proxied_client.get("").assert_status(200);

    assert_eq!(
        get_href(&poll, "configData"),
        "https://updates.example/fleet/DEFAULT/controller/v1/dev/configData"
    );
    assert_json_contains(&get_target(&server, &device), json!({"ipAddress": "192.0.2.7"}));
}
