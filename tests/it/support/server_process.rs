//! Runs the `harrier serve` binary for a `Server`.

use super::wait::poll_until;
use super::{PASSWORD, Value, process};
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};

pub struct ServerProcess {
    child: Child,
    log_path: PathBuf,
}

impl ServerProcess {
    pub fn spawn(mut command: Command, log_path: PathBuf) -> Self {
        let child = command.stderr(File::create(&log_path).unwrap()).spawn().unwrap();
        Self { child, log_path }
    }

    /// Waits for the `listening` log record and returns its `url` field.
    pub fn wait_for_url(&mut self) -> String {
        let record = poll_until("the server to listen", || {
            let exit_status = self.child.try_wait().unwrap();
            assert!(exit_status.is_none(), "the server exited: {}", self.read_log());
            self.find_log_record("listening")
        });
        record["url"].as_str().unwrap().to_owned()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        poll_until("the server to exit", || self.child.try_wait().unwrap())
    }

    pub fn read_log(&self) -> String {
        fs::read_to_string(&self.log_path).unwrap()
    }

    pub fn list_log_records(&self) -> Vec<Value> {
        self.read_log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn find_log_record(&self, message: &str) -> Option<Value> {
        self.list_log_records().into_iter().find(|record| record["message"] == message)
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn build_server_command(arguments: &[String], variables: &[(&str, String)]) -> Command {
    let mut command = process::build_serve_command();
    command.args(arguments).env("HARRIER_ADMIN_PASSWORD", PASSWORD).envs(variables.iter().cloned());
    command
}
