use crate::support::fleet::*;
use crate::support::process::{assert_exit_code, build_harrier_command};
use crate::support::{MockServer, PASSWORD, Request};

fn run_benchmark(expected_code: i32, url: &str, options: &[&str]) -> String {
    let mut bench = build_harrier_command(&[
        "bench",
        "--url",
        url,
        "--devices=40",
        "--period=500ms",
        "--artifact-mib=2",
        "--connections=20",
    ]);
    assert_exit_code(expected_code, bench.args(options).env("HARRIER_PASSWORD", PASSWORD))
}

#[test]
fn benchmark_reports_all_metrics_and_does_not_modify_other_targets() {
    let server = Server::start();
    let unrelated_device = server.create_device("bystander");
    assert_message_contains(&run_benchmark(1, &server.url, &[]), "--allow-existing");
    assert_eq!(get_total_count(&server, "/targets"), 1);

    let output = run_benchmark(0, &server.url, &["--allow-existing", "--history=2", "--json"]);

    let report: Value = serde_json::from_str(output.lines().next().unwrap()).unwrap();
    assert_json_contains(&report, json!({"updated": 40, "healed": 20}));
    let measurements =
        ["perSecond", "millis"].iter().flat_map(|unit| report[unit].as_object().unwrap().values());
    assert_eq!(measurements.filter(|measurement| measurement.as_f64() > Some(0.0)).count(), 11);
    assert!(report["perSecond"]["pollsRefused"].as_f64() > Some(0.0), "{report}");
    assert_eq!(get_total_count(&server, "/actions?q=status==finished"), 3 * 40);
    assert_eq!(unrelated_device.poll_deployment_id(), None);
    assert_message_contains(&run_benchmark(1, &server.url, &["--allow-existing"]), "--seed");
}

/// Runs the benchmark through a proxy that responds with `status` to each request whose path and
/// body satisfy `is_dropped`, instead of forwarding it. Returns the benchmark's output.
fn run_benchmark_dropping_requests(
    expected_code: i32,
    status: u16,
    is_dropped: fn(&str, &str) -> bool,
) -> String {
    let server = Server::start();
    let anonymous_client = Client::new(&server.url);
    let proxy = MockServer::start(move |Request { method, path, headers, body }| {
        if is_dropped(&path, &String::from_utf8_lossy(&body)) {
            return Some(Response { status, headers: Default::default(), body: Vec::new() });
        }
        let client = headers.iter().fold(anonymous_client.clone(), |client, (name, value)| {
            client.with_header(name, value)
        });
        client.try_send_request(&method, &path, &body).ok()
    });
    run_benchmark(expected_code, &proxy.url, &[])
}

fn run_benchmark_dropping_feedback(status: u16) -> String {
    run_benchmark_dropping_requests(1, status, |path, body| {
        body.contains("Update installed.") && path.contains("0/deploymentBase")
    })
}

#[test]
fn benchmark_skips_refused_polls_on_server_without_safety() {
    let output = run_benchmark_dropping_requests(0, 404, |path, _| path.contains("system/configs"));

    let row = output.lines().find(|line| line.starts_with("Polls refused")).expect(&output);
    assert_message_contains(row, "not supported by this server");
}

#[test]
fn benchmark_detects_errors_and_lost_updates() {
    // The runs are concurrent, because each waits for fixed measurement periods.
    let [lost_update_output, error_output] = std::thread::scope(|scope| {
        [200, 503]
            .map(|status| scope.spawn(move || run_benchmark_dropping_feedback(status)))
            .map(|thread| thread.join().unwrap())
    });

    assert_message_contains(
        &lost_update_output,
        "40 updates were acknowledged, but the rollout counts 36",
    );
    assert_message_contains(&error_output, "4  503");
}
