//! The SQL that requests generate, with one snapshot per database.
//!
//! Background task statements are excluded, because their batching depends on timing.

use crate::support::BLOCKING_POOL_THREAD;
use crate::support::fleet::*;
use std::collections::BTreeSet;

const REQUEST_THREADS: [&str; 3] = ["lookups", "changes", BLOCKING_POOL_THREAD];

/// Records each distinct SQL statement once, under the first step that executed it.
struct SqlRecorder<'a> {
    server: &'a Server,
    recorded: BTreeSet<String>,
    text: String,
}

impl<'a> SqlRecorder<'a> {
    fn new(server: &'a Server) -> Self {
        Self { server, recorded: BTreeSet::new(), text: String::new() }
    }

    fn record_step<T>(&mut self, name: &str, run_step: impl FnOnce() -> T) -> T {
        let earlier_count = self.server.read_statements(&REQUEST_THREADS).len();
        let result = run_step();
        self.text += &format!("\n-- {name}\n");
        for sql in self.server.read_statements(&REQUEST_THREADS).split_off(earlier_count) {
            // SQLite sets only the columns that changed, and two writes may share a millisecond.
            let sql = sql.replace(", modified_at = ?", "");
            if self.recorded.insert(sql.clone()) {
                self.text += &format!("{sql}\n");
            }
        }
        result
    }

    fn get_snapshot_name(&self, subject: &str) -> String {
        let database = if self.server.database.url().is_some() { "postgres" } else { "sqlite" };
        format!("{subject}_{database}")
    }
}

fn start_traced_server() -> Server {
    Server::start_with_args(&["--log-level=trace"])
}

#[test]
fn update_with_retry_sql_matches_snapshot() {
    let server = start_traced_server();
    let mut sql = SqlRecorder::new(&server);

    let device = sql.record_step("create a target", || server.create_device("board"));
    let set = sql.record_step("create a release", || server.create_release("1"));
    let action =
        sql.record_step("assign", || server.assign_set(&device, set, build_long_delay_policy(1)));
    sql.record_step("poll", || device.send_poll());
    sql.record_step("fetch", || device.fetch_deployment(action).assert_status(200));
    sql.record_step("report a failure", || device.report_failure(action, &[HTTP_503_MESSAGE]));
    sql.record_step("retry", || retry_action(&server, action, json!({})).assert_status(200));
    sql.record_step("install", || device.report_success(device.start_attempt()));
    sql.record_step("send attributes", || send_attributes(&device, json!({"board": "rev-2"})));
    sql.record_step("create a rollout", || {
        let body =
            json!({"name": "rollout", "distributionSetId": set, "targetFilterQuery": "id==board"});
        server.api.post("/rollouts", body).assert_status(201)
    });
    sql.record_step("delete the target", || server.api.delete("/targets/board").assert_status(204));

    insta::assert_snapshot!(sql.get_snapshot_name("update"), sql.text);
}

#[test]
fn list_query_sql_matches_snapshot() {
    let server = start_traced_server();
    server.assign_set(&server.create_device("board"), server.create_release("1"), json!({}));
    let mut sql = SqlRecorder::new(&server);

    for (path, parameter, value) in [
        ("/targets", "q", "id==board"),
        ("/targets", "q", "id==bo*;name!=*x*"),
        ("/targets", "q", "name=in=(a,b),description=is=null"),
        ("/targets", "q", "attribute.board==rev-2;metadata.ring=out=(1,2)"),
        ("/targets", "q", "tag!=beta;assignedDS.name==firmware"),
        ("/targets", "q", "updateStatus==pending;lastControllerRequestAt=le=${OVERDUE_TS}"),
        ("/targets", "sort", "name:DESC,lastModifiedAt:ASC"),
        ("/actions", "q", "active==true;target.name==board"),
        ("/actions", "sort", "id:DESC"),
        ("/distributionsets", "q", "type==os;version==1"),
        ("/softwaremodules", "q", "name==firm*"),
        ("/rollouts", "q", "status==running"),
        ("/autoassignments", "q", "name==all"),
        ("/targetfilters", "q", "name==all"),
        ("/targettags", "q", "name==beta"),
        ("/targettypes", "q", "name==gateway"),
    ] {
        sql.record_step(&format!("{path}?{parameter}={value}"), || {
            server.api.get_with_query(path, &[(parameter, value)]).assert_status(200)
        });
    }

    insta::assert_snapshot!(sql.get_snapshot_name("lists"), sql.text);
}
