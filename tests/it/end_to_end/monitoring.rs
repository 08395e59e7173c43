use crate::support::process::run_bash_script;
use crate::support::{Client, Device, Server, json};
use tempfile::TempDir;

#[test]
fn metrics_require_authentication_but_health_and_ready_do_not() {
    let server = Server::start_binary();
    let anonymous_client = Client::new(&server.url);
    assert_eq!(
        ["/health", "/ready", "/metrics"].map(|path| anonymous_client.get(path).status),
        [200, 200, 401]
    );
}

#[test]
fn metrics_listener_serves_only_metrics_without_authentication() {
    let mut server = Server::start_with_args(&["--metrics-listen=127.0.0.1:0"]);
    server.create_device("counted");
    let listening_record = server.find_log_record("listening").unwrap();
    let metrics_client = Client::new(
        listening_record["metrics_url"].as_str().unwrap().strip_suffix("/metrics").unwrap(),
    );

    let metrics = metrics_client.get("/metrics").to_text();

    assert!(metrics.contains("harrier_targets{status=\"unknown\"} 1\n"), "{metrics}");
    assert_eq!(server.api.get(&format!("{}/rest/v1/targets", metrics_client.base_url)).status, 404);
    assert_eq!(Client::new(&server.url).get("/metrics").status, 401);
    assert!(server.terminate().success());
}

#[test]
#[ignore = "needs promtool"]
fn metrics_pass_promtool_check() {
    let server = Server::start_binary();
    let device = server.create_device("flaky");
    let retry = json!({"maxRetries": 1, "delayPolicy": {"initialDelaySeconds": 1}});
    let action = server.assign_set(&device, server.create_release("1.0"), json!({"retry": retry}));
    device.report_failure(device.start_attempt(), &["HTTP error code 503."]);
    device
        .send_feedback(
            device.start_attempt(),
            Device::build_feedback("closed", "failure", Some(-7), &[]),
        )
        .assert_status(200);
    server.api.post(&format!("/actions/{action}/retry"), json!(null)).assert_status(200);
    device.report_success(device.start_attempt());
    server.api.get("/no/such/path").assert_status(404);
    let metrics = server.api.get(&format!("{}/metrics", server.url)).to_text();
    for series in [
        "harrier_retry_triggers_total{cause=\"server\",code=\"503\"} 1\n",
        "harrier_retries_attempted_total{trigger=\"manual\"} 1\n",
        "harrier_retries_succeeded_total 1\n",
    ] {
        assert!(metrics.contains(series), "no {series} in {metrics}");
    }

    let directory = TempDir::new().unwrap();
    std::fs::write(directory.path().join("metrics"), metrics).unwrap();
    assert_eq!(run_bash_script(directory.path(), &[], "promtool check metrics < metrics 2>&1"), "");
}
