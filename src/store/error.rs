//! The error type of the store, and its classification by cause.

use crate::domain::error::{DomainError, ErrorKind};
use diesel::result::{DatabaseErrorKind, Error as DieselError};

pub type Result<T, E = Error> = std::result::Result<T, E>;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Substrings of SQLite and PostgreSQL errors for a full or failing disk. Diesel exposes no code.
const DISK_ERROR_MESSAGES: [&str; 3] =
    ["database or disk is full", "disk I/O error", "could not extend file"];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Domain(#[from] DomainError),
    #[error("database")]
    Query(#[source] DieselError),
    /// Displays the cause itself, without the line break that ends libpq's messages.
    #[error("cannot open the database: {}", .0.to_string().trim())]
    Connect(diesel::ConnectionError),
    #[error("the database connection failed")]
    Disconnected(#[source] BoxError),
    #[error("database file")]
    File(#[from] std::io::Error),
    #[error("cannot migrate the database")]
    Migration(#[source] BoxError),
    #[error("stored JSON")]
    Json(#[from] serde_json::Error),
    #[error("the database is corrupt: {0}")]
    Corrupt(String),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FailureKind {
    /// Another process held SQLite's write lock for longer than `busy_timeout`.
    Locked,
    Unreachable,
    Disk,
    Other,
}

/// The error of an operation that runs on a pooled connection. Its kind decides whether the
/// connection is reused.
pub trait OperationError: From<Error> + std::error::Error + Send + Sync + 'static {
    /// Returns `None` if the error says nothing about the connection.
    fn classify_failure(&self) -> Option<FailureKind>;
}

impl OperationError for Error {
    fn classify_failure(&self) -> Option<FailureKind> {
        Some(match self {
            Self::Domain(_) => return None,
            Self::Query(error) => classify_query_error(error),
            Self::Connect(_) | Self::Disconnected(_) => FailureKind::Unreachable,
            Self::File(_) => FailureKind::Disk,
            Self::Migration(_) | Self::Json(_) | Self::Corrupt(_) => FailureKind::Other,
        })
    }
}

fn classify_query_error(error: &DieselError) -> FailureKind {
    let message = error.to_string();
    match error {
        _ if DISK_ERROR_MESSAGES.iter().any(|part| message.contains(part)) => FailureKind::Disk,
        _ if message.ends_with("database is locked") => FailureKind::Locked,
        DieselError::DatabaseError(
            DatabaseErrorKind::ClosedConnection
            | DatabaseErrorKind::ReadOnlyTransaction
            | DatabaseErrorKind::UnableToSendCommand
            | DatabaseErrorKind::SerializationFailure,
            _,
        )
        | DieselError::RollbackErrorOnCommit { .. }
        | DieselError::BrokenTransactionManager => FailureKind::Unreachable,
        _ => FailureKind::Other,
    }
}

impl From<DieselError> for Error {
    fn from(error: DieselError) -> Self {
        match error {
            // Services check for duplicates first, so this occurs only in a concurrent insert.
            DieselError::DatabaseError(DatabaseErrorKind::UniqueViolation, _) => DomainError::new(
                ErrorKind::AlreadyExists,
                "A concurrent request has already created an entity with the same key.",
            )
            .into(),
            _ => Self::Query(error),
        }
    }
}
