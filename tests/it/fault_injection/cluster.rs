//! Two nodes with a dedicated PostgreSQL server and S3 bucket. Node 1's clock is 5 s ahead.

use super::lossy_proxy::LossyProxy;
use crate::support::process::{
    Process, build_sqlite_serve_command, create_admin_client, find_free_port, run_bash_script,
};
use crate::support::s3_server::S3Server;
use crate::support::{Client, PASSWORD, wait_until};
use diesel::connection::SimpleConnection;
use diesel::{Connection, PgConnection};
use std::path::Path;
use std::sync::{Arc, RwLock};
use tempfile::TempDir;

/// Defines the shell function `pg`, which drops privileges because PostgreSQL cannot run as root.
const PG_SHELL_FUNCTION: &str = r#"
bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)
if ((EUID == 0)); then chown postgres .; pg() { runuser -u postgres -- "$bin/$@"; }; else pg() { "$bin/$@"; }; fi
"#;

pub struct Cluster {
    nodes: [Option<Process>; 2],
    urls: Arc<RwLock<[String; 2]>>,
    public_url: String,
    database_port: u16,
    s3: S3Server,
    directory: TempDir,
    kill_count: u64,
    restart_count: u64,
}

impl Cluster {
    pub fn start(proxy: &LossyProxy) -> Self {
        let mut cluster = Self {
            nodes: [None, None],
            urls: proxy.node_urls(),
            public_url: proxy.url().into(),
            database_port: find_free_port(),
            s3: S3Server::start(),
            directory: TempDir::new().unwrap(),
            kill_count: 0,
            restart_count: 0,
        };
        cluster.run_postgres_command("initdb -D pg -U postgres --auth=trust -E UTF8 --no-sync");
        cluster.start_database();
        (0..2).for_each(|node| cluster.start_node(node));
        cluster
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn create_api_client(&self) -> Client {
        create_admin_client(&self.urls.read().unwrap()[0], PASSWORD)
    }

    pub fn execute_sql(&self, sql: &str) {
        PgConnection::establish(&self.format_database_url()).unwrap().batch_execute(sql).unwrap();
    }

    /// Kills the nodes at the indexes in `nodes` with SIGKILL, then restarts them.
    pub fn kill_and_restart_nodes(&mut self, nodes: &[usize]) {
        nodes.iter().for_each(|node| self.nodes[*node] = None);
        nodes.iter().for_each(|node| self.start_node(*node));
        self.kill_count += nodes.len() as u64;
    }

    /// Restarts PostgreSQL with the `pg_ctl` shutdown `mode`; `immediate` simulates a crash.
    pub fn restart_database(&mut self, mode: &str) {
        self.run_postgres_command(&format!("pg_ctl stop -D pg -m {mode}"));
        self.start_database();
        self.restart_count += 1;
    }

    /// Waits until `/ready` returns 200 on every node, without restarting any node.
    pub fn wait_until_ready(&self) {
        for url in self.urls.read().unwrap().iter() {
            wait_until("the node to be ready", || {
                (Client::new(url).get("/ready").status == 200).then_some(())
            });
        }
    }

    pub fn count_faults(&self) -> u64 {
        self.kill_count + self.restart_count
    }

    pub fn format_summary(&self) -> String {
        format!("{} nodes killed, {} database restarts", self.kill_count, self.restart_count)
    }

    fn start_node(&mut self, index: usize) {
        let mut command =
            build_sqlite_serve_command(&self.directory().join(format!("node-{index}")));
        command.args([
            "--database-url",
            &self.format_database_url(),
            "--public-url",
            &self.public_url,
        ]);
        command.envs(self.s3.build_server_env()).env("HARRIER_ADMIN_PASSWORD", PASSWORD);
        if index == 1 {
            let library =
                run_bash_script(self.directory(), &[], "ls /usr/lib/*/faketime/libfaketimeMT.so.1");
            command.envs([
                ("LD_PRELOAD", library.trim()),
                ("FAKETIME", "+5"),
                ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
                ("FAKETIME_DISABLE_SHM", "1"),
            ]);
        }
        let url = self.nodes[index].insert(Process::spawn(&mut command)).wait_for_url();
        self.urls.write().unwrap()[index] = url;
    }

    fn start_database(&self) {
        self.run_postgres_command(&format!(
            "pg_ctl start -D pg -l pg/log -o \"-h 127.0.0.1 -p {} -k ''\"",
            self.database_port
        ));
    }

    fn format_database_url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.database_port)
    }

    fn run_postgres_command(&self, command: &str) {
        run_bash_script(self.directory(), &[], &format!("{PG_SHELL_FUNCTION} pg {command}"));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.run_postgres_command("pg_ctl stop -D pg -m immediate || true");
    }
}
