//! Multi-node operation, database outages and query plans, which apply only to PostgreSQL.

use crate::console::client::ConsoleClient;
use crate::support::fleet::{
    Fleet, HTTP_503_MESSAGE, assert_json_contains, build_budget_options, count_concurrent_offers,
    fail_updates, get_integer, merge_json, sleep_until,
};
use crate::support::process::{Process, build_sqlite_serve_command, create_admin_client};
use crate::support::{Client, Device, PASSWORD, Server, json, wait_until};
use diesel::connection::SimpleConnection;
use diesel::{Connection, PgConnection};
use url::Url;

fn get_database_url(server: &Server) -> Url {
    server.database.url().expect("this test needs HARRIER_TEST_POSTGRES").parse().unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_nodes_start_concurrently_on_empty_database() {
    let mut server = Server::start_binary();
    let url = get_database_url(&server);
    server.kill();
    server.database.execute_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public");

    let mut command = build_sqlite_serve_command(&server.data_dir());
    command.env("HARRIER_DATABASE_URL", url.as_str());
    let mut nodes = [Process::spawn(&mut command), Process::spawn(&mut command)];
    let urls = nodes.each_mut().map(Process::wait_for_url);

    let migrated = nodes.iter().filter(|node| node.read_stderr().contains("migrated the database"));
    assert_eq!(migrated.count(), 1);
    let output: String = nodes.iter().map(Process::read_stdout).collect();
    assert_eq!(output.lines().count(), 1, "{output}");
    let password = output.split_whitespace().last().unwrap();
    create_admin_client(&urls[0], password)
        .post("/targets", json!([{"controllerId": "shared"}]))
        .assert_status(201);
    create_admin_client(&urls[1], password).get("/targets/shared").assert_status(200);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn node_offers_retry_scheduled_by_another_node() {
    let server = Server::start_binary();
    let mut url = get_database_url(&server);
    if url.password().is_none() {
        url.set_password(Some("open-sesame")).unwrap();
    }
    let mut command = build_sqlite_serve_command(&server.data_dir());
    command.env("HARRIER_DATABASE_URL", url.as_str()).arg("--log-level=debug");
    let mut second_node = Process::spawn(&mut command);
    let device_on_first = server.create_device("roaming");
    let device_on_second =
        Device::new(&second_node.wait_for_url(), &device_on_first.id, &device_on_first.token);
    let retry = json!({"maxRetries": 1, "delayPolicy": {"initialDelaySeconds": 1}});
    let action =
        server.assign_set(&device_on_first, server.create_release("1.0"), json!({"retry": retry}));

    device_on_first.report_failure(device_on_second.start_attempt(), &["It broke."]);
    device_on_first.report_success(device_on_second.start_attempt());

    let resource = create_admin_client(&second_node.wait_for_url(), PASSWORD)
        .get(&format!("/actions/{action}"))
        .assert_status(200);
    assert_eq!(
        (&resource["status"], &resource["retry"]["retryCount"]),
        (&json!("finished"), &json!(1))
    );
    let secret = format!(":{}@", url.password().unwrap());
    assert!(
        !second_node.read_stderr().contains(&secret)
            && !second_node.read_stderr().contains("open-sesame")
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn console_session_is_valid_on_all_nodes_until_logout() {
    let server = Server::start_binary();
    let mut command = build_sqlite_serve_command(&server.data_dir());
    let mut second_node =
        Process::spawn(command.env("HARRIER_DATABASE_URL", get_database_url(&server).as_str()));
    let client_on_first = ConsoleClient::sign_in_as_admin(&server);
    let client_on_second = client_on_first.with_base_url(&second_node.wait_for_url());

    assert_eq!(client_on_second.open_page("targets").get_text("h1"), "Targets");
    client_on_second.open_page("targets").click_button("Sign out");

    assert_eq!(client_on_first.open_page("targets").get_text("h1"), "Sign in");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn node_is_healthy_but_not_ready_during_database_outage() {
    let server = Server::start_binary();
    let name = get_database_url(&server).path()[1..].to_owned();
    let mut admin_conn =
        PgConnection::establish(&std::env::var("HARRIER_TEST_POSTGRES").unwrap()).unwrap();
    let mut execute = |sql: String| admin_conn.batch_execute(&sql).unwrap();
    let (anonymous_client, device) = (Client::new(&server.url), server.create_device("patient"));
    let probe_status =
        |client: &Client, path, status| (client.get(path).status == status).then_some(());

    execute(format!("ALTER DATABASE {name} ALLOW_CONNECTIONS false"));
    wait_until("/ready to fail", || {
        execute(format!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
        ));
        probe_status(&anonymous_client, "/ready", 503)
    });
    assert_eq!(anonymous_client.get("/health").status, 200);
    assert_eq!(device.ddi.get("").status, 503);

    execute(format!("ALTER DATABASE {name} ALLOW_CONNECTIONS true"));
    wait_until("/ready to recover", || probe_status(&anonymous_client, "/ready", 200));
    wait_until("polls to recover", || probe_status(&device.ddi, "", 200));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_nodes_assign_each_target_once_and_share_retry_budget() {
    let fleet = Fleet::with_binary(40);
    get_database_url(&fleet);
    let mut second_node = Process::spawn(&mut fleet.build_serve_command());
    let urls = [fleet.url.clone(), second_node.wait_for_url()];
    let devices: Vec<Device> = (fleet.devices.iter().zip(urls.iter().cycle()))
        .map(|(device, url)| Device::new(url, &device.id, &device.token))
        .collect();
    let build_options =
        |query: &str| merge_json(build_budget_options(0, 2), json!({"targetFilterQuery": query}));
    let sources = [
        fleet.start_rollout(build_options("id<d0020")),
        fleet.start_auto_assignment(build_options("id>=d0020")),
    ];
    fail_updates(&devices, HTTP_503_MESSAGE);
    sleep_until(get_integer(&fleet.get_latest_action(&devices[39])["retry"]["nextRetryAt"]));

    for _ in 0..10 {
        assert_eq!(count_concurrent_offers(&devices), 4);
        let offers: Vec<_> = devices
            .iter()
            .filter_map(|device| Some((device, device.poll_deployment_id()?)))
            .collect();
        offers.into_iter().for_each(|(device, id)| device.report_success(id));
    }

    assert_eq!(fleet.count_matches("/actions", "id>0"), 40);
    for source in sources {
        assert_json_contains(
            &source.get_json(),
            json!({"totalTargets": 20, "retries": {"healed": 20, "inFlight": 0}}),
        );
        source.assert_counts_match_actions();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn generic_query_plan_on_empty_table_uses_controller_id_index() {
    Server::start_binary().database.execute_sql(
        "
        SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off;
        PREPARE named (bigint, text[]) AS
            SELECT id FROM targets WHERE tenant_id = $1 AND controller_id = ANY($2);
        DO $$ DECLARE plan json; BEGIN
            EXECUTE 'EXPLAIN (FORMAT JSON) EXECUTE named(1, ''{a}'')' INTO plan;
            ASSERT plan->0->'Plan'->>'Index Cond' LIKE '%controller_id%', plan::text;
        END $$
        ",
    );
}
