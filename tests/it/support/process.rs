//! Child processes other than the harness's `Server`: external programs and custom startups.

use super::wait::poll_until;
use super::{Client, Value};
use std::env;
use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use tempfile::TempDir;

/// A child process with captured stdout and stderr. Its process group is killed on drop.
pub struct Process {
    child: Child,
    output_directory: TempDir,
}

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let output_directory = TempDir::new().unwrap();
        let create_file = |name| File::create(output_directory.path().join(name)).unwrap();
        command
            .stdin(Stdio::null())
            .stdout(create_file("out"))
            .stderr(create_file("err"))
            .process_group(0);
        match command.spawn() {
            Ok(child) => Self { child, output_directory },
            Err(error) => {
                panic!("failed to spawn required program {:?}: {error}", command.get_program())
            }
        }
    }

    pub fn read_stdout(&self) -> String {
        self.read_output_file("out")
    }

    pub fn read_stderr(&self) -> String {
        self.read_output_file("err")
    }

    fn read_output_file(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output_directory.path().join(name)).unwrap())
            .into_owned()
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn send_sigterm(&self) {
        assert!(send_signal(&format!("TERM {}", self.child.id())));
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        poll_until("the process to exit", || self.child.try_wait().unwrap())
    }

    /// Waits for Harrier's `listening` log record and returns its `url` field.
    #[track_caller]
    pub fn wait_for_url(&mut self) -> String {
        poll_until("the server to listen", || {
            assert_eq!(self.child.try_wait().unwrap(), None, "the server exited");
            let log = self.read_stderr();
            let mut records =
                log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            Some(records.find(|record| record["message"] == "listening")?["url"].as_str()?.into())
        })
    }

    /// Waits for Harrier to exit with code 1 and returns stdout followed by stderr.
    #[track_caller]
    pub fn wait_for_startup_error(&mut self) -> String {
        assert_eq!(self.wait_for_exit().code(), Some(1));
        self.read_stdout() + &self.read_stderr()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Only signal a running child: the PID of a reaped process can be reused.
        if matches!(self.child.try_wait(), Ok(None)) {
            send_signal(&format!("KILL -- -{}", self.child.id()));
            drop(self.child.kill().and_then(|()| self.child.wait()));
        }
        if std::thread::panicking() {
            eprintln!("stdout:\n{}\nstderr:\n{}", self.read_stdout(), self.read_stderr());
        }
    }
}

pub(super) fn send_signal(arguments: &str) -> bool {
    let command = format!("kill -s {arguments}");
    Command::new("sh").args(["-c", &command]).status().is_ok_and(|status| status.success())
}

/// Builds a `harrier serve` command with an ephemeral port and no admin password.
pub fn build_serve_command() -> Command {
    build_harrier_command(&["serve", "--listen=127.0.0.1:0", "--log-format=json"])
}

/// Builds a `harrier serve` command that uses SQLite in `data_dir`.
pub fn build_sqlite_serve_command(data_dir: &Path) -> Command {
    let mut command = build_serve_command();
    command.arg("--data-dir").arg(data_dir);
    command
}

/// Runs `script` in `directory`, asserts that it succeeds, and returns its stdout.
#[track_caller]
pub fn run_bash_script(directory: &Path, variables: &[(&str, &str)], script: &str) -> String {
    let mut command = Command::new("bash");
    command.args(["-euo", "pipefail", "-c", script]).current_dir(directory);
    command.env_clear().env("PATH", env::var_os("PATH").unwrap()).envs(variables.iter().copied());
    let mut process = Process::spawn(&mut command);
    assert!(process.wait_for_exit().success(), "this script failed:\n{script}");
    process.read_stdout()
}

/// Creates a management API client for the server at `url`, authenticated as `admin`.
pub fn create_admin_client(url: &str, password: &str) -> Client {
    Client::new(format!("{url}/rest/v1")).with_basic_auth("admin", password)
}

/// Builds a `harrier` command with `arguments` and an empty environment.
pub fn build_harrier_command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_harrier"));
    command.env_clear().args(arguments);
    command
}

/// Runs `command`, asserts `expected_code`, and returns stdout followed by stderr.
#[track_caller]
pub fn assert_exit_code(expected_code: i32, command: &mut Command) -> String {
    let mut process = Process::spawn(command);
    assert_eq!(process.wait_for_exit().code(), Some(expected_code));
    process.read_stdout() + &process.read_stderr()
}

/// Finds an unused port below the ephemeral range, for programs that cannot bind port 0.
pub fn find_free_port() -> u16 {
    static NEXT_OFFSET: AtomicU16 = AtomicU16::new(0);
    let first_port = 10_000 + (std::process::id() % 45) as u16 * 200;
    let mut ports =
        std::iter::repeat_with(|| first_port + NEXT_OFFSET.fetch_add(1, Ordering::Relaxed));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}
