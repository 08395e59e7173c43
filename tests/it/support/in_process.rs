//! Runs the HTTP server and the services inside the test process, which avoids most of the cost
//! of starting the binary.

use super::wait::poll_until;
use super::{Database, PASSWORD};
use actix_web::dev::ServerHandle;
use actix_web::web::Data;
use harrier::artifacts::ArtifactStore;
use harrier::background::{self, TaskRunner};
use harrier::http::{self, AppState, Capacity};
use harrier::service::auth::tenants::initialise_default_tenant;
use harrier::service::{App, Clock};
use harrier::store::{self, DatabaseLocation};
use std::net::TcpListener;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fs, io, mem};

/// The log of all in-process servers. A record does not identify the server that wrote it.
static SHARED_LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

/// Performs the process-wide setup of `harrier serve`, and computes the capacity of a server.
static CAPACITY: LazyLock<Capacity> = LazyLock::new(|| {
    harrier::transport::install_crypto_provider();
    let subscriber = tracing_subscriber::fmt().with_env_filter("warn,harrier=info");
    subscriber.with_writer(|| SharedLogWriter).json().flatten_event(true).init();
    let open_file_limit = rlimit::increase_nofile_limit(u64::MAX).unwrap();
    thread::spawn(retain_compiled_routes).join().unwrap();
    // Each worker builds a routing table at startup, so a second one would slow every test.
    Capacity::new(open_file_limit, NonZeroUsize::MIN)
});

/// Leaks a routing table. The router reuses the regular expression of a route while any table
/// contains it, so no server has to compile the routes again.
fn retain_compiled_routes() {
    let app = actix_web::App::new().configure(http::register_routes);
    mem::forget(actix_web::rt::System::new().block_on(actix_web::test::init_service(app)));
}

pub struct InProcessServer {
    pub url: String,
    pub app: Arc<App>,
    handle: ServerHandle,
    http_thread: JoinHandle<()>,
    tasks: Option<TaskRunner>,
}

impl InProcessServer {
    /// Starts a server. With a `mock_clock`, it has no background threads.
    pub fn start(database: &Database, data_dir: &Path, mock_clock: Option<Clock>) -> Self {
        let capacity = *CAPACITY;
        fs::create_dir_all(data_dir).unwrap();
        let has_background_threads = mock_clock.is_none();
        let app = open_app(database, data_dir, mock_clock.unwrap_or_else(Clock::new_system));
        let state = Data::new(AppState {
            app: Arc::clone(&app),
            public_url: None,
            download_url: None,
            max_artifact_size: 16 << 30,
            client_timeout: Duration::from_secs(30),
            capacity,
            trusted_proxies: Vec::new(),
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, receiver) = mpsc::channel();
        let http_thread = thread::spawn(move || {
            actix_web::rt::System::new().block_on(async move {
                let server = http::start_server(state, listener, None).unwrap();
                sender.send(server.handle()).unwrap();
                server.await.unwrap();
            });
        });
        let tasks = has_background_threads.then(|| background::start_tasks(&app).unwrap());
        Self { url, app, handle: receiver.recv().unwrap(), http_thread, tasks }
    }

    /// Closes all connections without saving buffered state, and waits until the `App` is dropped.
    pub fn stop(self) {
        let Self { app, handle, http_thread, tasks, .. } = self;
        // `stop` sends the command before it returns; joining the thread awaits the completion.
        drop(handle.stop(false));
        tasks.into_iter().for_each(TaskRunner::stop);
        drop(http_thread.join());
        poll_until("the server's threads to release the App", || {
            (Arc::strong_count(&app) == 1).then_some(())
        });
    }
}

pub fn open_app(database: &Database, data_dir: &Path, clock: Clock) -> Arc<App> {
    let location = match database {
        Database::Sqlite(path) => DatabaseLocation::Sqlite(path.clone()),
        Database::Postgres { .. } => DatabaseLocation::Postgres(database.url().unwrap()),
    };
    let artifact_store = ArtifactStore::new(&data_dir.join("artifacts"), None);
    artifact_store.remove_stale_uploads().unwrap();
    let app = App::start(store::Database::open(&location).unwrap(), artifact_store, clock).unwrap();
    initialise_default_tenant(&app, PASSWORD).unwrap();
    app
}

pub fn get_shared_log_length() -> usize {
    SHARED_LOG.lock().unwrap().len()
}

pub fn read_shared_log(offset: usize) -> String {
    String::from_utf8_lossy(&SHARED_LOG.lock().unwrap()[offset..]).into_owned()
}

struct SharedLogWriter;

impl io::Write for SharedLogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        SHARED_LOG.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
