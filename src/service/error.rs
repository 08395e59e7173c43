//! The application's error type. Only [`Error::Domain`] is a client error.

use crate::domain::error::DomainError;
use crate::store::{self, FailureKind, OperationError};
use std::sync::Arc;
use std::{fmt, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Format it with `{:#}` to include the chain of causes. The cause is shared, because a failed
/// batch returns the same error to each of its requests.
#[derive(Debug, Clone)]
pub enum Error {
    Domain(DomainError),
    /// A transient failure. The request can be retried.
    Unavailable(UnavailableKind, Arc<anyhow::Error>),
    Internal(Arc<anyhow::Error>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum UnavailableKind {
    Overload,
    Database,
    DiskFailure,
    ArtifactStorage,
    DownloadLimit,
    BackgroundTask,
}

impl UnavailableKind {
    fn public_message(self) -> &'static str {
        match self {
            Self::Overload => "The server is busy. Try again shortly.",
            Self::Database => {
                "The server is busy or its database is unreachable. Try again shortly."
            }
            Self::DiskFailure => {
                "The server's disk is full or failing. Try again once disk space is available."
            }
            Self::ArtifactStorage => {
                "The server cannot reach its artifact storage. Try again shortly."
            }
            Self::DownloadLimit => {
                "The server has reached its limit on concurrent downloads. Try again shortly."
            }
            Self::BackgroundTask => "A background task of this node has exited. Restart the node.",
        }
    }
}

impl Error {
    pub fn new_unavailable(kind: UnavailableKind, cause: impl Into<anyhow::Error>) -> Self {
        Self::Unavailable(kind, Arc::new(cause.into()))
    }

    pub fn new_internal(cause: impl Into<anyhow::Error>) -> Self {
        Self::Internal(Arc::new(cause.into()))
    }

    /// Returns the message for the client. The cause of a server error is only logged.
    pub fn to_public_message(&self) -> String {
        match self {
            Self::Domain(error) => error.to_string(),
            Self::Unavailable(kind, _) => kind.public_message().to_owned(),
            Self::Internal(_) => "Internal server error. See the server log for the cause.".into(),
        }
    }

    /// Applies `transform` to a [`DomainError`], and returns any other error unchanged.
    pub fn map_domain_error(self, transform: impl FnOnce(DomainError) -> DomainError) -> Self {
        match self {
            Self::Domain(error) => Self::Domain(transform(error)),
            other => other,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Domain(error) => error.fmt(f),
            Self::Unavailable(_, cause) | Self::Internal(cause) => cause.fmt(f),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Domain(_) => None,
            Self::Unavailable(_, cause) | Self::Internal(cause) => cause.source(),
        }
    }
}

impl OperationError for Error {
    fn classify_failure(&self) -> Option<FailureKind> {
        match self {
            Self::Domain(_) => None,
            Self::Unavailable(_, cause) | Self::Internal(cause) => {
                cause.downcast_ref().and_then(store::Error::classify_failure)
            }
        }
    }
}

impl From<DomainError> for Error {
    fn from(error: DomainError) -> Self {
        Self::Domain(error)
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        if let store::Error::Domain(error) = error {
            return error.into();
        }
        let kind = match error.classify_failure() {
            Some(FailureKind::Locked) => UnavailableKind::Overload,
            Some(FailureKind::Unreachable) => UnavailableKind::Database,
            Some(FailureKind::Disk) => UnavailableKind::DiskFailure,
            Some(FailureKind::Other) | None => return Self::new_internal(error),
        };
        Self::new_unavailable(kind, error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::new_internal(anyhow::Error::new(error).context("stored JSON"))
    }
}

/// The artifact store is the only source of I/O errors in a use case.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        let kind = match error.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => UnavailableKind::DiskFailure,
            _ => UnavailableKind::ArtifactStorage,
        };
        Self::new_unavailable(kind, anyhow::Error::new(error).context("artifact storage"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::error::Error as _;

    #[test]
    fn store_error_keeps_its_source_chain() {
        let error = Error::from(store::Error::from(diesel::result::Error::NotFound));

        assert!(error.source().unwrap().is::<diesel::result::Error>());
        assert_eq!(format!("{error:#}"), "database: Record not found");
    }

    #[test]
    fn busy_file_is_not_reported_as_the_download_limit() {
        let error = Error::from(io::Error::from(io::ErrorKind::ResourceBusy));

        assert!(matches!(error, Error::Unavailable(UnavailableKind::ArtifactStorage, _)));
    }
}
