//! Validates the configuration files in `deploy/` with the programs that consume them.

use crate::support::fleet::*;
use crate::support::process::{Process, find_free_port, run_bash_script};
use regex::Regex;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

const REPOSITORY_ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
#[ignore = "needs promtool"]
fn alert_rules_pass_promtool_tests() {
    let script = "promtool check config prometheus.yml; promtool test rules alerts_test.yml";
    assert_message_contains(
        &run_bash_script(&Path::new(REPOSITORY_ROOT).join("deploy/prometheus"), &[], script),
        "SUCCESS: 11 rules found",
    );
}

#[test]
#[ignore = "needs docker-compose"]
fn compose_file_binds_loopback_only_and_mounts_existing_directories() {
    let variables = [("POSTGRES_PASSWORD", "one"), ("HARRIER_ADMIN_PASSWORD", "two")];
    let config = run_bash_script(
        Path::new(REPOSITORY_ROOT),
        &variables,
        "docker-compose --env-file /dev/null config --format json",
    );
    let services = serde_json::from_str::<Value>(&config).unwrap()["services"].take();
    let list_service_entries = |key: &'static str| {
        services
            .as_object()
            .unwrap()
            .values()
            .filter_map(move |service| service[key].as_array())
            .flatten()
    };

    assert_eq!(
        list_service_entries("ports").map(|port| &port["host_ip"]).collect::<Vec<_>>(),
        ["127.0.0.1"; 3]
    );
    let mounted = list_service_entries("volumes").filter(|volume| volume["type"] == "bind");
    assert_eq!(
        mounted
            .map(|volume| Path::new(volume["source"].as_str().unwrap()).is_dir())
            .collect::<Vec<_>>(),
        [true; 2]
    );
    assert_eq!(services["grafana"]["environment"]["GF_SECURITY_ADMIN_PASSWORD"], "two");
}

#[test]
#[ignore = "needs PostgreSQL and Prometheus"]
fn dashboard_and_alert_queries_return_data_without_double_counting() {
    let fleet = Fleet::from_server(Server::start_with_args(&["--metrics-listen=127.0.0.1:0"]), 3);
    assert!(fleet.database.url().is_some(), "this test needs HARRIER_TEST_POSTGRES");
    let mut second_node = Process::spawn(&mut fleet.build_serve_command());
    Client::new(second_node.wait_for_url()).get("/health");
    let address = Regex::new(r"http://([^/]+)/metrics").unwrap();
    let nodes = [fleet.read_log(), second_node.read_stderr()]
        .map(|log| address.captures(&log).unwrap()[1].to_owned());
    let breaker = set_policy_field(
        build_short_delay_policy(3),
        "circuitBreaker",
        json!({"window": 2, "openSeconds": 3600}),
    );
    fleet.start_rollout(breaker);
    fail_updates(&fleet.devices, HTTP_503_MESSAGE);
    assert_eq!(fleet.poll_hold_reason(&fleet.devices[0]), "breaker");
    // The 5xx series that an alert rule selects exists only after the first such response.
    std::fs::remove_dir_all(fleet.data_dir().join("artifacts/1")).unwrap();
    assert_eq!(fleet.devices[0].ddi.get(&get_artifact_path(&fleet, fleet.set)).status, 503);

    let (directory, port) = (TempDir::new().unwrap(), find_free_port());
    let config = include_str!("../../../deploy/prometheus/prometheus.yml")
        .replace("30s", "1s")
        .replace("harrier:9090", &nodes.join(", "))
        .replace("alerts.yml", &format!("{REPOSITORY_ROOT}/deploy/prometheus/alerts.yml"));
    std::fs::write(directory.path().join("prometheus.yml"), config).unwrap();
    let flags = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        &format!("--web.listen-address=127.0.0.1:{port}"),
    ];
    let _prometheus =
        Process::spawn(Command::new("prometheus").args(flags).current_dir(&directory));
    let api = Client::new(format!("http://127.0.0.1:{port}/api/v1"));
    wait_until("Prometheus", || {
        api.try_send_request("GET", "/rules", b"").ok().filter(|response| response.status == 200)
    });
    let query_first_value = |query: &str| {
        wait_until(query, || {
            api.get_with_query("/query", &[("query", query)]).assert_status(200)["data"]["result"]
                [0]["value"][1]
                .as_str()
                .map(String::from)
        })
    };
    query_first_value("sum(up) == 2");

    let dashboard: Value =
        serde_json::from_str(include_str!("../../../deploy/grafana/dashboards/harrier.json"))
            .unwrap();
    let mut panel_values = json!({});
    for panel in dashboard["panels"].as_array().unwrap() {
        for query in panel["targets"].as_array().unwrap() {
            panel_values[panel["title"].as_str().unwrap()] = query_first_value(
                &query["expr"].as_str().unwrap().replace("$__rate_interval", "1m"),
            )
            .into();
        }
    }
    assert_json_contains(
        &panel_values,
        json!({"Nodes up": "2", "Targets": "3", "Retries waiting": "2", "Retries held": "1", "Open breakers": "1"}),
    );

    let rules = wait_until("every rule to be evaluated", || {
        let rules =
            api.get("/rules").assert_status(200)["data"]["groups"][0]["rules"].as_array()?.clone();
        rules.iter().all(|rule| rule["health"] == "ok").then_some(rules)
    });
    let selector = Regex::new(r"\b(harrier_\w+|up)(\{[^}]*\})?").unwrap();
    for query in rules.iter().map(|rule| rule["query"].as_str().unwrap()) {
        assert!(selector.is_match(query));
        selector.find_iter(query).for_each(|series| drop(query_first_value(series.as_str())));
    }
    assert_eq!(query_first_value(r#"count(ALERTS{alertname="HarrierBreakerOpen"})"#), "1");
    query_first_value("harrier_retry_longest_hold_seconds > 0");
}
