//! Temporary directories in memory, where a commit does not wait for the disk.

use std::process::Command;
use std::sync::LazyLock;
use tempfile::TempDir;

const TMPFS_PATH: &str = "/dev/shm";
/// A container has only 64 MiB by default, which is too small for the tests with large artifacts.
const MIN_AVAILABLE_KIB: u64 = 1 << 20;

/// Creates a directory in `TMPFS_PATH` if that has `MIN_AVAILABLE_KIB`, and otherwise in `TMPDIR`.
pub fn create_temp_directory() -> TempDir {
    static HAS_TMPFS: LazyLock<bool> =
        LazyLock::new(|| query_available_kib(TMPFS_PATH) >= Some(MIN_AVAILABLE_KIB));
    if *HAS_TMPFS { TempDir::new_in(TMPFS_PATH) } else { TempDir::new() }.unwrap()
}

fn query_available_kib(path: &str) -> Option<u64> {
    let output = Command::new("df").args(["-k", "--output=avail", path]).output().ok()?;
    String::from_utf8(output.stdout).ok()?.split_whitespace().last()?.parse().ok()
}
