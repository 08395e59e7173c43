//! Passwords and tokens must not appear in logs or command output.

use crate::support::helpers::format_basic_auth;
use crate::support::process::{Process, build_sqlite_serve_command, create_admin_client};
use crate::support::{Device, PASSWORD, Server, json};
use tempfile::TempDir;

#[test]
fn debug_log_contains_no_password_or_token() {
    let mut server = Server::start_with_args(&["--log-level=debug"]);
    let (gateway_key, invalid_secret) = ("key-of-the-gateway", "mistyped-secret");
    server.update_settings(json!({
        "authentication.gatewaytoken.enabled": true,
        "authentication.gatewaytoken.key": gateway_key,
    }));
    let device = server.create_device("chatty");
    server.assign_set(&device, server.create_release("1.0"), json!({}));
    device.report_failure(device.start_attempt(), &["It broke."]);
    device
        .ddi
        .with_header("Authorization", &format!("GatewayToken {gateway_key}"))
        .get("")
        .assert_status(200);
    Device::new(&server.url, &device.id, invalid_secret).ddi.get("").assert_status(401);
    create_admin_client(&server.url, invalid_secret).get("/targets").assert_status(401);
    let duplicate = json!([{"controllerId": device.id, "securityToken": invalid_secret}]);
    server.api.post("/targets", duplicate).assert_status(409);
    assert!(server.terminate().success());

    let log = server.read_log();
    assert!(log.contains("/DEFAULT/controller/v1/chatty"), "requests are not logged: {log}");
    let header = format_basic_auth("admin", PASSWORD);
    for secret in [PASSWORD, &header["Basic ".len()..], &device.token, gateway_key, invalid_secret]
    {
        assert!(!log.contains(secret), "{secret} is in the log");
    }
}

/// Asserts that startup fails for each of `urls` without printing the password. Each URL points
/// to a Unix socket in an empty directory, so no connection is established.
#[track_caller]
fn assert_startup_fails_without_leaking_password(urls: &[&str]) {
    let directory = TempDir::new().unwrap();
    for url in urls {
        let mut command = build_sqlite_serve_command(directory.path());
        let url = url.replace("DIRECTORY", directory.path().to_str().unwrap());
        command.env("HARRIER_DATABASE_URL", &url).arg("--log-level=debug");
        let error_output = Process::spawn(&mut command).wait_for_startup_error();
        assert!(
            error_output.contains("database") && !error_output.contains("sesame"),
            "{url}: {error_output}"
        );
    }
}

#[test]
fn invalid_database_url_is_rejected_without_printing_password() {
    assert_startup_fails_without_leaking_password(&[
        "postgres://harrier:sesame@/harrier?host=DIRECTORY",
        "postgres://harrier:sesame%zz@/harrier?host=DIRECTORY",
        "postgres://harrier:open@sesame@/harrier?host=DIRECTORY",
        "postgres://harrier:open/sesame@/harrier?host=DIRECTORY",
        "postgres://harrier:sesame@[/harrier?host=DIRECTORY",
        "postgres:///harrier?host=DIRECTORY&password=sesame",
        "mysql://harrier:sesame@/harrier?host=DIRECTORY",
    ]);
}

#[test]
fn help_output_omits_database_url_value() {
    let directory = TempDir::new().unwrap();
    let mut command = build_sqlite_serve_command(directory.path());
    let mut help =
        Process::spawn(command.arg("--help").env("HARRIER_DATABASE_URL", "postgres://a:sesame@"));
    assert!(help.wait_for_exit().success());
    assert!(
        help.read_stdout().contains("HARRIER_DATABASE_URL")
            && !help.read_stdout().contains("sesame")
    );
}
