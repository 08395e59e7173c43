//! Tests of `harrier demo`.

use super::{build_piped_command, get_stdout, send_sigint};
use crate::support::{Client, wait_until};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::io::{BufRead, BufReader};
use std::process::Child;
use tempfile::TempDir;

/// Spawns `harrier demo` with its working, temporary and data directories inside `directory`.
fn spawn_demo(directory: &TempDir, arguments: &str) -> Child {
    let mut command = build_piped_command(&format!("demo {arguments}"));
    command.current_dir(directory).env("TMPDIR", directory.path());
    command.env("HARRIER_DATA_DIR", directory.path().join("real-data"));
    command.env("HARRIER_DATABASE_URL", "not a URL").env("HARRIER_LISTEN", "not an address");
    command.spawn().unwrap()
}

fn count_directory_entries(directory: &TempDir) -> usize {
    directory.path().read_dir().unwrap().count()
}

#[test]
fn demo_recovers_from_outage_rolls_back_bad_release_and_removes_temporary_files() {
    let directory = TempDir::new().unwrap();
    let text = get_stdout(spawn_demo(&directory, "--outage=1").wait_with_output().unwrap());
    let parse_count = |label: &str| -> u32 {
        let line = text.lines().find(|line| line.contains(label)).expect(&text);
        line.split_whitespace().next().unwrap().parse().unwrap()
    };
    let (updated, failed) =
        (parse_count("of 300 devices were updated"), parse_count("failed permanently"));
    assert!(text.contains("The rollout finished"), "{text}");
    assert_eq!(updated + failed, 300, "{text}");
    assert_eq!(failed, parse_count("were not retried"), "{text}");
    assert!(failed > 0 && failed < 15 && parse_count("were recovered") > 40, "{text}");
    // The ramp-up takes a second step if fewer than ten of the first twenty devices fail.
    assert!((10..=60).contains(&parse_count("devices began the update")), "{text}");
    assert!(parse_count("failed or fell back") > 0, "{text}");
    assert!(parse_count("were rolled back to 2.0") > 0, "{text}");
    assert_eq!(parse_count("still have 2.1"), 0, "{text}");
    assert_eq!(count_directory_entries(&directory), 0);
}

#[test]
fn demo_prints_valid_credentials_and_removes_files_on_sigint() {
    let directory = TempDir::new().unwrap();
    let mut child = spawn_demo(&directory, "--stay");
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let url = lines.find(|line| line.trim().starts_with("http")).unwrap();
    let credentials = lines.next().unwrap().trim().replace("user ", "").replace(", password ", ":");
    let authorization = format!("Basic {}", BASE64_STANDARD.encode(credentials));
    assert!(Client::new(url.trim()).get("/sign-in").to_text().contains("Sign in"));
    let api = Client::new(format!("{}/rest/v1/retries/summary", url.trim()))
        .with_header("Authorization", &authorization);
    wait_until("a retry", || (api.get("").assert_status(200)["attempted"] != 0).then_some(()));
    assert_eq!(count_directory_entries(&directory), 1);

    send_sigint(&child);

    assert!(child.wait().unwrap().success());
    assert_eq!(count_directory_entries(&directory), 0);
}
