//! `harrier release` and `harrier retry`.

mod release;
mod release_dry_run;
mod release_flags;
mod release_wait;
mod retry;

use crate::support::PASSWORD;
use crate::support::fleet::*;
use crate::support::process::{assert_exit_code, build_harrier_command};
use std::process::Command;

fn build_client_command(server: &Server, args: &[&str]) -> Command {
    let mut command = build_harrier_command(args);
    command
        .env("HARRIER_URL", &server.url)
        .env("HARRIER_PASSWORD", PASSWORD)
        .current_dir(server.data_dir());
    command
}

fn build_release_command(server: &Server, content: &str, args: &[&str]) -> Command {
    std::fs::write(server.data_dir().join("new.swu"), content).unwrap();
    let mut command =
        build_client_command(server, &["release", "new.swu", "--name", "o's *;", "--version", "2"]);
    command.args(args);
    command
}

/// Runs `harrier release` with a rollout to `id==d*`, asserts `expected_code`, and returns the output.
#[track_caller]
fn run_release(server: &Server, expected_code: i32, args: &[&str]) -> String {
    assert_exit_code(
        expected_code,
        build_release_command(server, "new", &["--rollout=id==d*"]).args(args),
    )
}

#[track_caller]
fn get_first_rollout(server: &Server) -> SourceHandle {
    SourceHandle::from_server(server, &server.api.get("/rollouts/1").assert_status(200))
}

fn parse_json_output(output: &str) -> Value {
    serde_json::from_str(output.lines().next().unwrap()).unwrap()
}
