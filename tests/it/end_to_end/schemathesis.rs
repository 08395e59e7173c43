//! Fuzzes both APIs with Schemathesis: no response may be a 5xx or violate `api-spec/`.

use crate::support::PASSWORD;
use crate::support::fleet::*;
use std::process::Command;
use tempfile::TempDir;

const CHECKS: &str = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";
/// Operations that can invalidate the credentials that the Schemathesis run uses.
const CREDENTIAL_OPERATIONS: &str = "^(change_password|update_user|delete_user)$";

/// Fuzzes `server` against `spec`. `parameters` are TOML lines that pin parameter values.
fn run_schemathesis(server: &Server, spec: &str, parameters: &str, arguments: &[&str]) {
    let directory = TempDir::new().unwrap();
    std::fs::write(
        directory.path().join("schemathesis.toml"),
        format!("[parameters]\n{parameters}"),
    )
    .unwrap();
    let max_examples = std::env::var("HARRIER_TEST_EXAMPLES").unwrap_or("10".into());
    let output = Command::new("schemathesis")
        .args([
            "run",
            &format!("{}/api-spec/{spec}", env!("CARGO_MANIFEST_DIR")),
            "--url",
            &server.url,
        ])
        .args([
            "--checks",
            CHECKS,
            "--phases",
            "fuzzing",
            "--seed",
            "1",
            "--max-examples",
            &max_examples,
        ])
        .args(["--suppress-health-check", "all", "--warnings", "off", "--max-redirects", "0"])
        .args(arguments)
        .env("no_proxy", "127.0.0.1")
        .current_dir(directory.path())
        .output()
        .expect("this test needs schemathesis");
    let combined_output =
        String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    println!("{combined_output}");
    assert!(output.status.success() && combined_output.contains("passed"));
}

#[test]
#[ignore = "needs Schemathesis"]
fn management_api_conforms_to_openapi_spec() {
    let fleet = Fleet::with_binary(3);
    fleet.start_rollout(build_short_delay_policy(1));
    fail_updates(&fleet.devices[..2], HTTP_503_MESSAGE);
    let auth = format!("--auth=admin:{PASSWORD}");

    run_schemathesis(
        &fleet,
        "management.json",
        "",
        &[&auth, "--exclude-operation-id-regex", CREDENTIAL_OPERATIONS],
    );

    fleet.api.get("/userinfo").assert_status(200);
    let token =
        fleet.api.post("/tokens", json!({"name": "outlasts a new password"})).assert_status(201);
    let auth = format!("--auth=any:{}", token["token"].as_str().unwrap());
    run_schemathesis(
        &fleet,
        "management.json",
        "",
        &[&auth, "--include-operation-id-regex", CREDENTIAL_OPERATIONS],
    );
}

#[test]
#[ignore = "needs Schemathesis"]
fn device_api_conforms_to_openapi_spec() {
    let (server, device, set, action) = setup_assigned_device(build_short_delay_policy(3));
    let parameters = format!(
        "tenant = 'DEFAULT'\ncontrollerId = '{}'\nactionId = {action}\nsoftwareModuleId = {}",
        device.id,
        get_module_id(&server, set)
    );

    run_schemathesis(
        &server,
        "device.json",
        &parameters,
        &["--header", &format!("Authorization: TargetToken {}", device.token)],
    );
}
