//! SQL statement counts and query plans of device requests and background tasks.

use crate::support::fleet::*;
use crate::support::{BLOCKING_POOL_THREAD, Database};
use diesel::sql_types::{Integer, Text};
use diesel::{QueryableByName, RunQueryDsl};
use std::collections::BTreeSet;

const LARGE_TABLES: [&str; 5] = ["targets", "actions", "action_log", "attempts", "sightings"];

fn count_statements<T>(server: &Server, request: impl FnOnce() -> T) -> usize {
    let count = || server.read_statements(&["lookups", "changes"]).len();
    let before = count();
    request();
    count() - before
}

fn run_update_with_retry(device: &Device) {
    let first = device.start_attempt();
    report_progress(device, first, "proceeding", &["Working."]);
    device.report_failure(first, &[HTTP_503_MESSAGE]);
    device.report_success(device.start_attempt());
}

#[test]
fn device_requests_use_expected_statement_counts_and_log_no_token() {
    let fleet = Fleet::from_server(Server::start_with_args(&["--log-level=trace"]), 2);
    let device = &fleet.devices[0];
    fleet.start_rollout(build_long_delay_policy(1));
    let id = device.poll_deployment_id().unwrap();

    let statement_counts = [
        count_statements(&fleet, || device.send_poll()),
        count_statements(&fleet, || device.fetch_deployment(id)),
        count_statements(&fleet, || report_progress(device, id, "proceeding", &["Working."])),
        count_statements(&fleet, || device.report_success(id)),
        count_statements(&fleet, || device.send_poll()),
    ];

    // SQLite executes a separate statement for each written row.
    let expected =
        if fleet.database.url().is_some() { [1, 17, 9, 17, 1] } else { [1, 18, 9, 20, 1] };
    assert_eq!(statement_counts, expected, "{:#?}", fleet.read_statements(&["lookups", "changes"]));
    assert!(!fleet.read_log().contains(&device.token));
}

#[test]
fn poll_in_paused_rollout_executes_one_statement() {
    let fleet = Fleet::from_server(Server::start_with_args(&["--log-level=trace"]), 2);
    let rollout = fleet.start_rollout(build_short_delay_policy(1));
    fail_next_attempt(&fleet.devices[0]);
    rollout.send_command("pause");
    assert_eq!(fleet.poll_hold_reason(&fleet.devices[0]), "pause");

    for device in &fleet.devices {
        assert_eq!(count_statements(&fleet, || assert_eq!(device.poll_deployment_id(), None)), 1);
    }
}

#[derive(QueryableByName)]
struct QueryPlanRow {
    #[diesel(sql_type = Integer, column_name = id)]
    _id: i32,
    #[diesel(sql_type = Text)]
    detail: String,
}

/// Returns the lines of SQLite's `EXPLAIN QUERY PLAN` output for `sql`.
fn explain_query_plan(server: &Server, sql: &str) -> Vec<String> {
    let explain = diesel::sql_query(format!("EXPLAIN QUERY PLAN {}", sql.replace('?', "1")));
    let steps: Vec<QueryPlanRow> = explain.load(&mut server.database.open_connection()).unwrap();
    steps.into_iter().map(|step| step.detail).collect()
}

#[test]
fn sqlite_target_search_uses_index_only_for_selective_queries() {
    let server =
        Server::start_with_database(Database::create_sqlite, Vec::new(), &["--log-level=trace"]);
    server.create_device("one");
    for (query, expected) in [
        (
            "id==ONE",
            "SEARCH targets USING COVERING INDEX targets_by_folded_id (tenant_id=? AND <expr>=?)",
        ),
        (
            "id==o*;name==*e",
            "SEARCH targets USING INDEX targets_by_folded_id (tenant_id=? AND <expr>>? AND <expr><?)",
        ),
        ("id==*n*,name==*n*", "SCAN targets"),
        ("tag==beta", "SEARCH targets USING INTEGER PRIMARY KEY (rowid=?)"),
    ] {
        let before = server.read_statements(&[BLOCKING_POOL_THREAD]).len();
        server.api.get_with_query("/targets", &[("q", query)]).assert_status(200);
        let statements = server.read_statements(&[BLOCKING_POOL_THREAD]).split_off(before);
        let search =
            statements.iter().find(|sql| sql.starts_with("SELECT id FROM targets")).unwrap();
        assert_eq!(explain_query_plan(&server, search)[0], expected, "{search}");
    }
}

#[test]
fn device_requests_and_background_tasks_avoid_full_table_scans() {
    let mut fleet = Fleet::from_server(Server::start_with_args(&["--log-level=trace"]), 2000);
    let rollout = fleet.start_rollout(build_short_delay_policy(1));
    rollout.wait_for_state(build_status_counts(json!({"running": 2000})));
    fleet.wait_for_background_tasks();
    let count_rows_read = |fleet: &mut Fleet| {
        // PostgreSQL flushes a connection's statistics when the connection closes.
        assert!(fleet.server.terminate().success());
        let connection_count_sql = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() \
                      AND backend_type = 'client backend' AND pid <> pg_backend_pid()";
        wait_until("the connections to end", || {
            (fleet.database.query_scalar(connection_count_sql) == 0).then_some(())
        });
        let row_count = fleet.database.query_scalar(&format!(
            "SELECT sum(seq_tup_read + idx_tup_fetch)::bigint FROM pg_stat_user_tables WHERE relname IN ('{}')",
            LARGE_TABLES.join("', '")
        ));
        fleet.restart();
        row_count
    };

    if fleet.database.url().is_some() {
        let before = count_rows_read(&mut fleet);
        run_update_with_retry(&fleet.devices[1234]);
        // Subtracts the startup recount, which reads every target and action.
        let row_count = count_rows_read(&mut fleet) - before - 2 * 2000;
        return assert!((10..1000).contains(&row_count), "{row_count} rows were read");
    }
    run_update_with_retry(&fleet.devices[1234]);
    let threads = [
        "lookups",
        "changes",
        "rollouts",
        "timeouts",
        "sightings",
        "intake",
        "tallies",
        "webhooks",
    ];
    let distinct: BTreeSet<String> = fleet.read_statements(&threads).into_iter().collect();
    assert!(distinct.len() > 20);
    for sql in distinct {
        for detail in explain_query_plan(&fleet, &sql) {
            let is_large =
                detail.split(' ').nth(1).is_some_and(|table| LARGE_TABLES.contains(&table));
            let is_full_scan = detail.starts_with("SCAN") || detail.ends_with("(tenant_id=?)");
            // The scan for the maximum id stops at the first row.
            assert!(
                !(is_large && is_full_scan) || sql.contains("`id` DESC LIMIT"),
                "{detail} in {sql}"
            );
        }
    }
}
