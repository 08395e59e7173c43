//! Divides the process's file descriptors among the database, connections and downloads.

use std::num::NonZeroUsize;

/// File descriptors reserved for the database, listeners, webhooks and logs.
const RESERVED_DESCRIPTORS: usize = 96;
const RESERVED_DESCRIPTORS_PER_WORKER: usize = 4;
/// The default value of actix-web's `max_connections`.
const MAX_CONNECTIONS_PER_WORKER: usize = 25_600;
/// Limits downloads to a third of the connections, reserving the rest for polls and API requests.
const CONNECTIONS_PER_DOWNLOAD: usize = 3;

#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    pub(super) worker_count: usize,
    /// Further connections wait in the listener's backlog.
    pub(super) max_connections_per_worker: usize,
    pub max_downloads: usize,
}

impl Capacity {
    pub fn new(open_file_limit: u64, worker_count: NonZeroUsize) -> Self {
        let limit = usize::try_from(open_file_limit).unwrap_or(usize::MAX);
        let worker_count = worker_count.get();
        let reserved = RESERVED_DESCRIPTORS + RESERVED_DESCRIPTORS_PER_WORKER * worker_count;
        // A download needs a second descriptor, for the artifact file or the S3 connection.
        let download_count = limit.saturating_sub(reserved) / (CONNECTIONS_PER_DOWNLOAD + 1);
        let connection_count = download_count.max(1) * CONNECTIONS_PER_DOWNLOAD;
        let max_connections_per_worker =
            (connection_count / worker_count).clamp(1, MAX_CONNECTIONS_PER_WORKER);
        let max_downloads =
            (max_connections_per_worker * worker_count / CONNECTIONS_PER_DOWNLOAD).max(1);
        Self { worker_count, max_connections_per_worker, max_downloads }
    }
}
