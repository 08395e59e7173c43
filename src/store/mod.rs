//! The persistence layer. No other layer contains SQL or depends on the database backend.

pub mod action_sources;
pub mod actions;
pub mod auth;
pub mod catalog;
mod connection_manager;
pub mod copy_to_postgres;
mod database;
pub mod entity;
mod error;
pub mod idempotency;
pub mod metadata;
mod migrations;
pub mod retry_policies;
mod schema;
mod sql;
pub mod sqlite_backup;
pub mod statistics;
pub mod tags;
pub mod targets;
pub mod tenants;
#[cfg(test)]
mod test_support;
pub mod uptime;
pub mod webhooks;

pub use database::{Conn, Database, DatabaseLocation, PoolKind};
pub use error::{Error, FailureKind, OperationError, Result};
pub use sql::fiql_compiler::FiqlVariables;
