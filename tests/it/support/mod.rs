//! Test infrastructure: servers, HTTP clients, fixtures and assertions.

mod assertions;
mod builders;
mod database;
mod database_template;
mod device;
mod fixtures;
pub mod fleet;
pub mod helpers;
mod http;
mod in_process;
mod mock_server;
mod mock_time;
pub mod process;
mod raw_http;
mod requests;
pub mod s3_server;
mod server;
mod server_process;
mod temp_directory;
mod wait;
pub mod webhook_receiver;

pub use database::Database;
pub use device::Device;
pub use http::{Client, Response, encode_query_string, format_basic_auth};
pub use mock_server::{MockServer, Request};
pub use serde_json::{Value, json};
pub use server::{BLOCKING_POOL_THREAD, PASSWORD, Server};
pub use wait::{get_epoch_millis, sleep_until, wait_until};

use std::path::{Path, PathBuf};
use std::sync::Barrier;

pub fn list_files_recursively(directory: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let paths = entries.map(|entry| entry.path());
    paths
        .flat_map(|path| if path.is_dir() { list_files_recursively(&path) } else { vec![path] })
        .collect()
}

/// Runs `operation` on `thread_count` threads that start at a barrier, and returns the results.
pub fn run_concurrently<T: Send>(thread_count: usize, operation: impl Fn() -> T + Sync) -> Vec<T> {
    let barrier = Barrier::new(thread_count);
    let run_after_barrier = || {
        barrier.wait();
        operation()
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..thread_count).map(|_| scope.spawn(run_after_barrier)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
