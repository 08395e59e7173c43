//! Snapshots of the output that a refactoring must not change.
//!
//! To accept an intended change, run the tests with `INSTA_UPDATE=always` on both databases and
//! review the diff of `snapshots/`.

mod error_bodies;
mod generated_sql;
mod stored_json;
mod stored_safety_json;
