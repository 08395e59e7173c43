//! Use cases. Each is one transaction: load the data, apply the domain rules, write the result.
//!
//! They are blocking, except the device use cases, which await a batch asynchronously.

pub mod action_cleanup;
pub mod action_deletion;
pub mod action_sources;
pub mod actions;
pub mod assignments;
pub mod auth;
mod batch_queue;
mod bulk_requests;
pub mod catalog;
pub mod clock;
pub mod csv_import;
pub mod device;
mod error;
mod guard_updates;
pub mod hawkbit_import;
pub mod idempotency;
mod last_seen;
mod list_query;
pub mod listing;
pub mod metadata;
pub mod metrics;
pub mod overview;
mod random_token;
pub mod retries;
pub mod retry_preview;
pub mod retry_summary;
pub mod settings;
pub mod status_counters;
pub mod tags;
pub mod target_groups;
pub mod targets;
pub mod tasks;
pub mod timeouts;
mod transaction;
mod unfinished_sources;
mod unique_names;
mod unit_of_work;
pub mod webhooks;

use crate::artifacts::ArtifactStore;
use crate::domain::time::Timestamp;
use crate::store::entity::Entity;
use crate::store::{Conn, Database};
use anyhow::anyhow;
use std::sync::Arc;
use tokio::sync::Semaphore;
use transaction::Tx;

pub use auth::Actor;
pub use bulk_requests::MAX_ITEMS_PER_REQUEST;
pub use clock::Clock;
pub use error::{Error, Result, UnavailableKind};
pub use random_token::generate_random_token;

/// Limits concurrent user requests, because each blocks a thread while it waits for the database.
const MAX_USER_REQUESTS: usize = 128;

/// State shared by all use cases.
pub struct App {
    db: Database,
    clock: Clock,
    pub artifact_store: ArtifactStore,
    pub metrics: metrics::Metrics,
    pub tasks: tasks::TaskRegistry,
    login_throttle: auth::LoginThrottle,
    last_seen: last_seen::LastSeenBuffer,
    device_queues: device::DeviceQueues,
    cleanup_cursors: action_cleanup::CleanupCursors,
    user_request_permits: Arc<Semaphore>,
}

impl App {
    pub fn start(db: Database, artifact_store: ArtifactStore, clock: Clock) -> Result<Arc<Self>> {
        let app = Arc::new_cyclic(|app| Self {
            device_queues: device::DeviceQueues::spawn_workers(app, db.get_max_writers()),
            db,
            clock,
            artifact_store,
            metrics: metrics::Metrics::new(),
            login_throttle: auth::LoginThrottle::default(),
            last_seen: last_seen::LastSeenBuffer::default(),
            cleanup_cursors: action_cleanup::CleanupCursors::default(),
            tasks: tasks::TaskRegistry::default(),
            user_request_permits: Arc::new(Semaphore::new(MAX_USER_REQUESTS)),
        });
        // Synchronize twice: the first query is imprecise, because it also opens the connection.
        clock::sync_clock_with_database(&app)?;
        clock::sync_clock_with_database(&app)?;
        Ok(app)
    }

    /// Runs the blocking `operation` on Tokio's blocking thread pool.
    pub async fn spawn_blocking<T: Send + 'static>(
        self: &Arc<Self>,
        operation: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let app = Arc::clone(self);
        let join_result = tokio::task::spawn_blocking(move || operation(&app)).await;
        join_result.map_err(Error::new_internal)?
    }

    /// Like [`Self::spawn_blocking`], but fails immediately if `MAX_USER_REQUESTS` are in progress.
    pub async fn spawn_blocking_limited<T: Send + 'static>(
        self: &Arc<Self>,
        operation: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let overload_error = |_| {
            Error::new_unavailable(
                UnavailableKind::Overload,
                anyhow!("too many concurrent user requests"),
            )
        };
        let permit =
            Arc::clone(&self.user_request_permits).try_acquire_owned().map_err(overload_error)?;
        self.spawn_blocking(move |app| {
            let _permit = permit;
            operation(app)
        })
        .await
    }

    pub fn checkpoint_database(&self) -> Result<bool> {
        Ok(self.db.checkpoint_wal()?)
    }

    pub fn check_readiness(&self) -> Result<()> {
        self.tasks.ensure_tasks_running()?;
        Ok(self.db.ping()?)
    }

    /// Writes the buffered last-seen times to the database.
    pub fn flush_last_seen(&self) -> Result<()> {
        self.last_seen.flush(self)
    }

    pub fn get_entity<E: Entity>(&self, actor: &Actor, id: E::Id) -> Result<E> {
        self.read_snapshot(|conn| Ok(E::get_by_id(conn, actor.tenant, id)?))
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Runs `operation` in a read transaction, which sees a consistent snapshot.
    fn read_snapshot<T>(&self, operation: impl FnOnce(&mut Conn) -> Result<T>) -> Result<T> {
        self.db.read_transaction(operation)
    }
}
