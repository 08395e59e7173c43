//! Tests of `harrier simulate` against a running server.

mod bad_release;
mod demo;
mod offline_devices;

use crate::support::{Device, PASSWORD, Server, Value, json, wait_until};
use std::collections::BTreeMap;
use std::net::TcpListener;
use std::process::{Child, Command, Output, Stdio};

const GATEWAY_TOKEN: &str = "a-secret-for-all-devices";
/// An idle timeout longer than the maximum retry delay of [`build_retry_options`].
const UNTIL_SETTLED_ARGUMENT: &str = "--until-settled=1100ms";
const POLL_COUNT_METRIC: &str = r#"harrier_http_requests_total{method="GET",route="/{tenant}/controller/v1/{controllerId}",status="200"}"#;

fn build_piped_command(arguments: &str) -> Command {
    let mut command = crate::support::process::build_harrier_command(
        &arguments.split_whitespace().collect::<Vec<_>>(),
    );
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Builds a `harrier simulate` command. Its default `--duration` acts as the test's timeout.
fn build_simulate_command(server: &Server, arguments: &str) -> Command {
    let url = &server.url;
    let mut command = build_piped_command(&format!(
        "simulate --url={url} --user=admin --json --poll-interval=200ms"
    ));
    command.args(arguments.split_whitespace()).env("HARRIER_PASSWORD", PASSWORD);
    command
}

#[track_caller]
fn get_stdout(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn wait_for_report(child: Child) -> Value {
    serde_json::from_str(&get_stdout(child.wait_with_output().unwrap())).unwrap()
}

#[track_caller]
fn run_simulator(server: &Server, arguments: &str) -> Value {
    wait_for_report(build_simulate_command(server, arguments).spawn().unwrap())
}

#[track_caller]
fn count_items(server: &Server, path: &str, query: &str) -> u64 {
    server.api.get_with_query(path, &[("q", query)]).assert_status(200)["total"].as_u64().unwrap()
}

fn send_sigint(child: &Child) {
    let kill_command = format!("kill -INT {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill_command]).status().unwrap().success());
}

fn build_retry_options(max_retries: u32) -> Value {
    let delay = json!({"type": "fixed", "initialDelaySeconds": 1, "jitter": "full"});
    json!({"retry": {"maxRetries": max_retries, "delayPolicy": delay}})
}

/// Creates `device_count` targets with the simulator's IDs and returns one action ID per target.
fn create_fleet_actions(
    server: &Server,
    prefix: &str,
    device_count: u32,
    options: &Value,
) -> Vec<i64> {
    let ids: Vec<_> = (1..=device_count).map(|number| format!("{prefix}{number:06}")).collect();
    let set = server.create_release(prefix);
    let assign_set = |device: &Device| server.assign_set(device, set, options.clone());
    server.create_devices(&ids).iter().map(assign_set).collect()
}

/// Returns, per action, each attempt's result: the failure cause or `succeeded`.
fn list_attempt_results(server: &Server, actions: &[i64]) -> Vec<Vec<String>> {
    let get_result = |attempt: &Value| {
        attempt["cause"].as_str().or(attempt["outcome"].as_str()).unwrap().to_owned()
    };
    let list_action_results = |id: &i64| {
        server.get_action(*id)["retry"]["history"]
            .as_array()
            .unwrap()
            .iter()
            .map(get_result)
            .collect()
    };
    actions.iter().map(list_action_results).collect()
}

/// Simulates a fleet with all fault types and asserts that the report matches the server's data.
/// Returns the report and each action's `lastStatusCode`.
fn assert_report_matches_server(client: &str) -> (Value, Vec<Value>) {
    let server = Server::start();
    // The injected failures could open the set's breaker, whose hold exceeds the idle timeout.
    server.update_settings(
        json!({"retry.policy.default": {"maxRetries": 2, "circuitBreaker": false}}),
    );
    let actions = create_fleet_actions(&server, "sim-", 40, &build_retry_options(2));
    let report = run_simulator(
        &server,
        &format!(
            "--devices=40 --client={client} --transient=40 --permanent=40 {UNTIL_SETTLED_ARGUMENT}"
        ),
    );

    let recorded = list_attempt_results(&server, &actions).concat();
    let mut failures = BTreeMap::<_, u64>::new();
    recorded.iter().for_each(|result| *failures.entry(result.as_str()).or_default() += 1);
    let successes = failures.remove("succeeded").unwrap();
    assert_eq!(failures.len(), 7, "{failures:?}");
    assert_eq!(report["ended"], "settled");
    assert_eq!(report["attempts"], recorded.len());
    assert_eq!(report["successes"], successes);
    assert_eq!(report["failures"], json!(failures));
    assert_eq!(report["httpErrors"], json!({}));
    let count_targets = |query| count_items(&server, "/targets", query);
    assert_eq!(report["devicesUpdated"], count_targets("updateStatus==in_sync"));
    assert_eq!(report["devicesFailing"], count_targets("updateStatus==error"));
    assert_eq!(count_targets("updateStatus==pending"), 0);
    assert_eq!(report["polls"], report["latency"]["poll"]["requests"]);
    let attributes = server.api.get("/targets/sim-000040/attributes").assert_status(200);
    assert_eq!(attributes["simulatedClient"], client);
    (report, actions.iter().map(|id| server.get_action(*id)["lastStatusCode"].clone()).collect())
}

#[test]
fn generic_client_sends_status_codes_and_report_matches_server() {
    let (_, codes) = assert_report_matches_server("generic");
    assert!(codes.iter().all(Value::is_number), "{codes:?}");
}

#[test]
fn swupdate_client_repeats_feedback_and_report_matches_server() {
    let (report, codes) = assert_report_matches_server("swupdate");
    assert!(codes.iter().all(Value::is_null), "{codes:?}");
    // Each action has three failed attempts; only the first two are followed by a retry.
    assert_eq!(report["repeatedReports"], report["failures"]["install"].as_u64().unwrap() / 3 * 2);
}

#[test]
fn rauc_client_sends_no_status_codes_and_report_matches_server() {
    let (report, codes) = assert_report_matches_server("rauc");
    assert!(codes.iter().all(Value::is_null), "{codes:?}");
    assert_eq!(report["repeatedReports"], 0);
}

#[test]
fn injected_faults_depend_only_on_seed() {
    let server = Server::start();
    let simulate_fleet = |prefix: &str, arguments: &str| {
        let actions = create_fleet_actions(&server, prefix, 12, &build_retry_options(0));
        let fleet_arguments =
            format!("--prefix={prefix} --devices=12 --transient=30 --permanent=30");
        run_simulator(&server, &format!("{fleet_arguments} --until-settled=0s {arguments}"));
        list_attempt_results(&server, &actions)
    };
    let first_results = simulate_fleet("a-", "--seed=7");
    assert_eq!(
        simulate_fleet("b-", "--seed=7 --connections=1 --client=rauc,swupdate"),
        first_results
    );
    assert_ne!(simulate_fleet("c-", "--seed=8"), first_results);
}

#[test]
fn downloads_fail_only_during_outage() {
    let server = Server::start();
    let list_distinct_results = |prefix: &str, outage: &str| {
        let actions = create_fleet_actions(&server, prefix, 10, &build_retry_options(0));
        run_simulator(
            &server,
            &format!("--prefix={prefix} --devices=10 --until-settled=0s {outage}"),
        );
        let mut results = list_attempt_results(&server, &actions).concat();
        results.sort();
        results.dedup();
        results
    };
    assert_eq!(list_distinct_results("during-", "--outage=1h"), ["network", "server"]);
    assert_eq!(list_distinct_results("before-", "--outage=1h --outage-start=1h"), ["succeeded"]);
    assert_eq!(list_distinct_results("after-", "--outage=1ns"), ["succeeded"]);
}

#[test]
fn devices_handle_confirmation_cancellation_and_download_only() {
    for client in ["generic", "swupdate", "rauc"] {
        let server = Server::start();
        server.update_settings(json!({"user.confirmation.flow.enabled": true}));
        let (set, devices) = (
            server.create_release("1"),
            server.create_devices(&["sim-000001", "sim-000002", "sim-000003"]),
        );
        let actions = [
            server.assign_set(&devices[0], set, json!({"confirmationRequired": true})),
            server.assign_set(&devices[1], set, json!({"confirmationRequired": false})),
            server.assign_set(
                &devices[2],
                set,
                json!({"confirmationRequired": false, "type": "downloadonly"}),
            ),
        ];
        server
            .api
            .delete(&format!("/targets/sim-000002/actions/{}", actions[1]))
            .assert_status(204);

        let report =
            run_simulator(&server, &format!("--devices=3 --client={client} --until-settled=0s"));

        let statuses = actions.map(|id| server.get_action(id)["status"].clone());
        assert_eq!(statuses, ["finished", "canceled", "downloaded"], "{client}");
        for counter_name in ["confirmations", "successes", "cancellations", "skipped"] {
            assert_eq!(report[counter_name], 1, "{counter_name} in {report}");
        }
    }
}

#[test]
fn download_with_hash_mismatch_fails() {
    let server = Server::start();
    let actions = create_fleet_actions(&server, "sim-", 1, &build_retry_options(0));
    let mut pending_paths = vec![server.data_dir().join("artifacts")];
    while let Some(path) = pending_paths.pop() {
        match path.read_dir() {
            Ok(entries) => pending_paths.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => {
                std::fs::write(&path, vec![0; path.metadata().unwrap().len() as usize]).unwrap()
            }
        }
    }
    let report = run_simulator(&server, "--devices=1 --until-settled=0s");
    assert_eq!(report["failures"], json!({"corrupt": 1}));
    assert_eq!(list_attempt_results(&server, &actions), [["corrupt"]]);
}

#[test]
fn gateway_token_registers_devices_and_sigint_prints_report() {
    let server = Server::start();
    server.update_settings(json!({
        "authentication.gatewaytoken.enabled": true,
        "authentication.gatewaytoken.key": GATEWAY_TOKEN,
    }));
    let arguments = "--json --devices=5 --poll-interval=10ms --follow-sleep";
    let mut command = build_piped_command(&format!("simulate --url={} {arguments}", server.url));
    let child = command.env("HARRIER_GATEWAY_TOKEN", GATEWAY_TOKEN).spawn().unwrap();
    wait_until("every device to send its attributes", || {
        let response =
            server.api.get_with_query("/targets", &[("q", "attribute.simulatedClient==generic")]);
        (response.assert_status(200)["total"] == 5).then_some(())
    });
    send_sigint(&child);
    let report = wait_for_report(child);
    assert_eq!(report["ended"], "stopped");
    assert_eq!(report["polls"], 5, "expected one poll per device, because sleep is 00:05:00");
}

#[test]
fn simulator_ignores_cross_origin_links_and_proxy_variables() {
    let other_origin = TcpListener::bind("127.0.0.1:0").unwrap();
    other_origin.set_nonblocking(true).unwrap();
    let url = format!("http://{}", other_origin.local_addr().unwrap());
    let server = Server::start_with_args(&[&format!("--public-url={url}")]);
    let device = server.create_device("sim-000001");
    let action = server.assign_set(&device, server.create_release("1"), json!({}));
    assert!(
        device.send_poll()["_links"]["deploymentBase"]["href"].as_str().unwrap().starts_with(&url)
    );
    let mut command = build_simulate_command(&server, "--devices=1");
    let child = command.env("http_proxy", &url).env("ALL_PROXY", &url).spawn().unwrap();
    // The test sends one poll and the token validation another; the third is the device's.
    wait_until("the simulated device's poll", || {
        (server.get_metric(POLL_COUNT_METRIC) >= 3.0).then_some(())
    });
    send_sigint(&child);
    assert!(wait_for_report(child)["httpErrors"]["foreign_link"].as_u64() > Some(0));
    assert_eq!(server.get_action(action)["status"], "running");
    assert!(other_origin.accept().is_err());
}

#[test]
fn simulation_without_updates_ends_after_duration() {
    let server = Server::start();
    let report = run_simulator(&server, "--devices=501 --duration=300ms --until-settled=0s");
    assert_eq!((&report["ended"], &report["attempts"]), (&json!("time_up"), &json!(0)));
    // The second run lists the existing targets across pages and creates the missing target.
    run_simulator(&server, "--devices=502 --duration=1ms");
    assert_eq!(server.api.get("/targets").assert_status(200)["total"], 502);
}

#[test]
fn argument_errors_state_cause_and_omit_secrets() {
    let server = Server::start();
    let url = &server.url;
    let assert_fails = |arguments: String, expected: &str| {
        let output = build_piped_command(&format!("simulate {arguments}")).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && output.stdout.is_empty(), "{arguments}");
        assert!(error.contains(expected) && !error.contains("hunter2"), "{arguments}: {error}");
    };
    let token = "--gateway-token=hunter2";
    assert_fails(token.into(), "--url");
    assert_fails(format!("--url={url}"), "--gateway-token");
    assert_fails(format!("--url={url} --user=admin"), "--password");
    assert_fails(format!("--url={url} --user=admin --password=hunter2"), "401");
    assert_fails(format!("--url={url} {token}"), "authentication.gatewaytoken.enabled");
    assert_fails(
        format!("--url={} {token}", url.replace("//", "//admin:hunter2@")),
        "must not contain",
    );
    assert_fails(
        format!("--url={} {token}", url.replace("http://", "")),
        "must be an HTTP or HTTPS base URL",
    );
    for (option, expected) in [
        ("--devices=0", "--devices"),
        ("--transient=101", "0 to 100"),
        ("--transient=60 --permanent=60", "sum to at most 100"),
        ("--poll-interval=0s", "poll interval"),
        ("--duration=soon", "--duration"),
        ("--outage-start=1s", "--outage <TIME>"),
        ("--brick=60 --fallback=60", "--brick and --fallback"),
        ("--fail-attribute=hw=Z", "hw=A|B|C"),
        ("--fail-attribute=color", "hw=A|B|C"),
        ("--bad-version=2", "--bad-version requires"),
        ("--bad-version= --brick=1", "must not be empty"),
        ("--offline-duration=1s", "--offline <PERCENT>"),
        ("--offline=1 --offline-duration=0s", "offline duration"),
        ("--prefix=a/b", "prefix"),
    ] {
        assert_fails(format!("--url={url} {token} {option}"), expected);
    }
    // A bound, non-listening socket rejects connections and reserves the port for this test.
    let unlistening_socket = tokio::net::TcpSocket::new_v4().unwrap();
    unlistening_socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    assert_fails(
        format!("--url=http://{} {token}", unlistening_socket.local_addr().unwrap()),
        "refused",
    );
}
