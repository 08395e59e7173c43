//! Data files are accessible only to their owner, even in a world-readable data directory.

use crate::support::fleet::*;
use crate::support::process::assert_exit_code;
use crate::support::{Database, list_files_recursively};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tempfile::TempDir;

const DATA_PATHS: [&str; 5] =
    ["harrier.db", "harrier.db-wal", "harrier.db-shm", "harrier.lock", "artifacts"];

fn get_mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// Asserts that the entries of `directory`, and all nested files, have no group or other bits.
#[track_caller]
fn assert_contents_private(directory: &Path) {
    let entries = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let paths: Vec<_> = entries.chain(list_files_recursively(directory)).collect();
    assert!(!paths.is_empty());
    for path in paths {
        assert_eq!(get_mode(&path) & 0o077, 0, "{}", path.display());
    }
}

fn start_with_world_readable_data_dir() -> Fleet {
    let create_database = |data_dir: &Path| {
        fs::create_dir(data_dir).unwrap();
        set_mode(data_dir, 0o755);
        Database::create_sqlite(data_dir)
    };
    Fleet::from_server(Server::start_with_database(create_database, Vec::new(), &[]), 1)
}

#[test]
fn new_data_files_have_owner_only_permissions() {
    let fleet = start_with_world_readable_data_dir();

    assert!(DATA_PATHS.iter().all(|name| fleet.data_dir().join(name).exists()));
    assert_contents_private(&fleet.data_dir());
    assert_eq!(get_mode(&fleet.data_dir()), 0o755);
}

#[test]
fn startup_restricts_permissions_of_existing_data_files() {
    let mut fleet = start_with_world_readable_data_dir();
    fleet.server.kill();
    fs::create_dir(fleet.data_dir().join(".partial-restore-old")).unwrap();
    for name in DATA_PATHS.into_iter().chain([".partial-restore-old"]) {
        let path = fleet.data_dir().join(name);
        set_mode(&path, if path.is_dir() { 0o755 } else { 0o644 });
    }

    fleet.restart();

    assert_contents_private(&fleet.data_dir());
    assert_eq!(get_total_count(&fleet, "/targets"), 1);
}

#[test]
fn backup_and_restore_create_files_with_owner_only_permissions() {
    let mut fleet = start_with_world_readable_data_dir();
    let parent = TempDir::new().unwrap();
    let backup = parent.path().join("nightly");
    fs::create_dir(&backup).unwrap();
    set_mode(&backup, 0o755);

    assert_exit_code(0, fleet.build_cli_command(&["backup"]).arg(&backup));
    assert_contents_private(parent.path());

    fleet.server.kill();
    set_mode(&fleet.data_dir().join("harrier.db"), 0o644);
    assert_exit_code(0, fleet.build_cli_command(&["restore", "--replace"]).arg(&backup));
    assert_contents_private(&fleet.data_dir());
}
