//! An initialised SQLite database, which saves a server the migrations and the password hashing.

use super::in_process::open_app;
use super::{Database, PASSWORD};
use argon2::password_hash::PasswordHasher;
use argon2::{Argon2, Params};
use harrier::service::Clock;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

/// A migrated SQLite database with the default tenant and its admin user.
static SQLITE_TEMPLATE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let directory = tempfile::tempdir().unwrap();
    let database = Database::create_sqlite(directory.path());
    let _app = open_app(&database, directory.path(), Clock::new_system());
    // Verification uses the parameters in the stored hash, so this one is fast to verify.
    let argon2 = Argon2::from(Params::new(Params::MIN_M_COST, 1, 1, None).unwrap());
    let hash = argon2.hash_password(PASSWORD.as_bytes()).unwrap();
    database.execute_sql(&format!("UPDATE users SET password_hash = '{hash}'"));
    let copy = directory.path().join("template.db");
    database.execute_sql(&format!("VACUUM INTO '{}'", copy.display()));
    fs::read(copy).unwrap()
});

/// Like [`Database::create`], but a SQLite database is a copy of the template.
pub fn create_from_template(data_dir: &Path) -> Database {
    let database = Database::create(data_dir);
    if let Database::Sqlite(path) = &database {
        fs::create_dir_all(data_dir).unwrap();
        fs::write(path, &*SQLITE_TEMPLATE).unwrap();
    }
    database
}
