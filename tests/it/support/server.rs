use super::database_template::create_from_template;
use super::in_process::{self, InProcessServer};
use super::mock_time::MockTime;
use super::server_process::{ServerProcess, build_server_command};
use super::temp_directory::create_temp_directory;
use super::{Client, Database, Value, process};
use harrier::domain::time::{Duration, Timestamp};
use harrier::service::Clock;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use tempfile::TempDir;

/// The name of the threads that run management requests.
pub const BLOCKING_POOL_THREAD: &str = "tokio-rt-worker";
pub const PASSWORD: &str = "correct-horse-battery";

/// A server with a dedicated port, directory and database. Stopped on drop.
///
/// - [`Server::start`] runs it in the test process.
/// - [`Server::start_with_mock_clock`] does too, for tests that depend on time.
/// - The other constructors run the binary, for tests of flags, logs, signals and crashes.
pub struct Server {
    runtime: Runtime,
    arguments: Vec<String>,
    variables: Vec<(&'static str, String)>,
    /// The base URL, such as `http://127.0.0.1:41234`.
    pub url: String,
    /// A management API client authenticated as `admin`.
    pub api: Client,
    pub database: Arc<Database>,
    directory: TempDir,
}

/// `server` and `process` are `None` before the first start, and `server` also after a stop.
enum Runtime {
    InProcess {
        server: Option<InProcessServer>,
        mock_clock: Option<Clock>,
        mock_time: Option<Arc<MockTime>>,
        log_offset: usize,
    },
    Binary {
        process: Option<ServerProcess>,
    },
}

impl Server {
    pub fn start() -> Self {
        Self::start_in_process(None)
    }

    /// Starts a server whose clock and background tasks run only in [`Self::advance_time`],
    /// `wait_until` and `sleep_until`. Events in between have equal timestamps.
    pub fn start_with_mock_clock() -> Self {
        Self::start_in_process(Some(Clock::new_mock(Clock::new_system().now())))
    }

    fn start_in_process(mock_clock: Option<Clock>) -> Self {
        let runtime =
            Runtime::InProcess { server: None, mock_clock, mock_time: None, log_offset: 0 };
        Self::start_runtime(runtime, create_from_template, Vec::new(), &[])
    }

    pub fn start_binary() -> Self {
        Self::start_with_args(&[])
    }

    pub fn start_with_args(extra_arguments: &[&str]) -> Self {
        Self::start_with_database(create_from_template, Vec::new(), extra_arguments)
    }

    /// Starts the binary on an empty database, which it initialises according to `variables`.
    pub fn start_with_env(
        variables: Vec<(&'static str, String)>,
        extra_arguments: &[&str],
    ) -> Self {
        Self::start_with_database(Database::create, variables, extra_arguments)
    }

    /// Starts the binary on SQLite even if `HARRIER_TEST_POSTGRES` is set.
    pub fn start_on_sqlite() -> Self {
        Self::start_with_database(Database::create_sqlite, Vec::new(), &[])
    }

    pub fn start_with_database(
        create_database: fn(&Path) -> Database,
        variables: Vec<(&'static str, String)>,
        extra_arguments: &[&str],
    ) -> Self {
        let runtime = Runtime::Binary { process: None };
        Self::start_runtime(runtime, create_database, variables, extra_arguments)
    }

    fn start_runtime(
        runtime: Runtime,
        create_database: fn(&Path) -> Database,
        variables: Vec<(&'static str, String)>,
        extra_arguments: &[&str],
    ) -> Self {
        let directory = create_temp_directory();
        let data_dir = directory.path().join("data");
        let database = Arc::new(create_database(&data_dir));
        let mut arguments = vec![format!("--data-dir={}", data_dir.display())];
        arguments.extend(database.url().map(|url| format!("--database-url={url}")));
        arguments.extend(extra_arguments.iter().map(|argument| argument.to_string()));
        let (url, api) = (String::new(), Client::new(""));
        let mut server = Self { runtime, arguments, variables, url, api, database, directory };
        server.restart();
        server
    }

    /// Starts a stopped server with the same data directory and database, on a new port.
    pub fn restart(&mut self) {
        let (command, data_dir) = (self.build_serve_command(), self.data_dir());
        self.url = match &mut self.runtime {
            Runtime::InProcess { server, mock_clock, mock_time, log_offset } => {
                assert!(server.is_none(), "the server is running");
                *log_offset = in_process::get_shared_log_length();
                let InProcessServer { url, app, .. } = server.insert(InProcessServer::start(
                    &self.database,
                    &data_dir,
                    mock_clock.clone(),
                ));
                *mock_time =
                    mock_clock.clone().map(|clock| MockTime::install(clock, app, &self.database));
                url.clone()
            }
            Runtime::Binary { process } => {
                let log_path = self.directory.path().join("log");
                process.insert(ServerProcess::spawn(command, log_path)).wait_for_url()
            }
        };
        self.api = process::create_admin_client(&self.url, PASSWORD);
    }

    /// Stops the server without a graceful shutdown. The binary receives SIGKILL.
    pub fn kill(&mut self) {
        match &mut self.runtime {
            Runtime::InProcess { server, .. } => {
                server.take().into_iter().for_each(InProcessServer::stop)
            }
            Runtime::Binary { process } => process.iter_mut().for_each(ServerProcess::kill),
        }
    }

    /// Advances the mock clock, and runs the background tasks until they are idle. If the server
    /// is stopped, `duration` is downtime.
    #[track_caller]
    pub fn advance_time(&self, duration: Duration) {
        match &self.runtime {
            Runtime::InProcess { server: Some(_), mock_time: Some(mock_time), .. } => {
                mock_time.advance(duration)
            }
            Runtime::InProcess { mock_clock: Some(clock), .. } => clock.advance(duration),
            _ => panic!("advance_time requires Server::start_with_mock_clock"),
        }
    }

    /// Like [`Self::advance_time`], with `timestamp` in milliseconds since the Unix epoch.
    #[track_caller]
    pub fn advance_time_to(&self, timestamp: i64) {
        let now = Timestamp::from_millis(super::get_epoch_millis());
        self.advance_time(Timestamp::from_millis(timestamp) - now);
    }

    #[track_caller]
    fn get_process(&self) -> &ServerProcess {
        match &self.runtime {
            Runtime::Binary { process: Some(process) } => process,
            _ => panic!("this method requires Server::start_binary"),
        }
    }

    #[track_caller]
    pub fn pid(&self) -> u32 {
        self.get_process().pid()
    }

    #[track_caller]
    pub fn send_signal(&self, name: &str) {
        assert!(process::send_signal(&format!("{name} {}", self.pid())));
    }

    /// Sends SIGTERM and returns the process's exit status.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.send_signal("TERM");
        let Runtime::Binary { process: Some(process) } = &mut self.runtime else { unreachable!() };
        process.wait_for_exit()
    }

    /// Builds a `harrier serve` command that uses this server's data directory and database.
    pub fn build_serve_command(&self) -> Command {
        build_server_command(&self.arguments, &self.variables)
    }

    /// Builds a CLI command, such as `user list`, for this server's data directory and database.
    pub fn build_cli_command(&self, arguments: &[&str]) -> Command {
        let mut command = process::build_harrier_command(arguments);
        command.arg("--data-dir").arg(self.data_dir());
        command.envs(self.database.url().map(|url| ("HARRIER_DATABASE_URL", url)));
        command
    }

    pub fn data_dir(&self) -> PathBuf {
        self.directory.path().join("data")
    }

    /// Returns the log output since the last start, as JSON Lines. The log of an in-process server
    /// includes the records of the in-process servers of concurrent tests.
    pub fn read_log(&self) -> String {
        match &self.runtime {
            Runtime::InProcess { log_offset, .. } => in_process::read_shared_log(*log_offset),
            Runtime::Binary { process } => process.iter().map(ServerProcess::read_log).collect(),
        }
    }

    /// Returns the first log record whose `message` field equals `message`.
    #[track_caller]
    pub fn find_log_record(&self, message: &str) -> Option<Value> {
        self.get_process().find_log_record(message)
    }

    /// Returns the SQL statements that `threads` have executed. Requires `--log-level=trace`.
    #[track_caller]
    pub fn read_statements(&self, threads: &[&str]) -> Vec<String> {
        let records = self.get_process().list_log_records().into_iter();
        let thread_records =
            records.filter(|record| threads.iter().any(|name| record["thread"] == *name));
        thread_records.map(|record| record["sql"].as_str().unwrap().to_owned()).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("server log:\n{}", self.read_log());
        }
    }
}
