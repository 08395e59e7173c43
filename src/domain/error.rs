//! The error type for rejected requests. A rejected request changes no state.

use super::string_enum::string_enum;
use std::fmt::{self, Display};
use std::ops::RangeInclusive;

/// The `Display` output is the error message for the caller, and states how to correct the request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DomainError {
    pub kind: ErrorKind,
    /// The path of the request field that caused the error, such as `retry.maxRetries`.
    pub field: Option<String>,
    /// The index of the rejected element, if the request is an array.
    pub index: Option<usize>,
    /// The separator between the field name and `text`, if the message begins with the field name.
    field_separator: Option<&'static str>,
    text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    MalformedRequest,
    Invalid,
    QuerySyntax,
    QueryField,
    SortSyntax,
    SortField,
    SortDirection,
    InvalidAttributes,
    InvalidWindow,
    UnknownSetting,
    InvalidSetting,
    IncompleteSet,
    InvalidSet,
    IncompatibleType,
    UnnamedType,
    UnsupportedModule,
    MultipleAssignments,
    EncryptionUnsupported,
    Md5Mismatch,
    Sha1Mismatch,
    Sha256Mismatch,
    RolloutState,
    AutoAssignmentState,
    AutoAssignmentType,
    Unauthenticated,
    Forbidden,
    CrossSite,
    /// Too many failed logins. Contains the number of seconds until the next attempt is allowed.
    Throttled(i64),
    ReadOnly,
    NotFound,
    Deleted,
    MethodNotAllowed,
    NotCancelable,
    NotForceQuitable,
    NotDeletable,
    AlreadyExists,
    TypeInUse,
    LastAdmin,
    AutoConfirmActive,
    NotRetryable(NotRetryable),
    ActionEnded,
    BinaryDeleted,
    PreconditionFailed,
    BodyTooLarge,
    BodyTimeout,
    MediaType,
    Range,
    IdempotencyKeyReused,
    Locked,
    QuotaExceeded,
    FileTooLarge,
}

string_enum! {
    /// The reasons for rejecting a manual retry, in validation order.
    pub enum NotRetryable {
        NotStarted = "notStarted",
        Succeeded = "succeeded",
        Canceled = "canceled",
        AttemptInProgress = "attemptUnderWay",
        OtherActionActive = "otherActionActive",
        Superseded = "superseded",
        SetUnusable = "setUnusable",
        RolloutStopped = "rolloutStopped",
        TooManyAttempts = "tooManyAttempts",
        NotNewest = "notNewest",
        Excluded = "excluded",
    }
}

impl DomainError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, field: None, index: None, field_separator: None, text: message.into() }
    }

    /// Creates an error whose message is `field` followed by `predicate`, such as "must not be
    /// empty".
    pub fn for_field(kind: ErrorKind, field: &str, predicate: impl Display) -> Self {
        let error = Self::new(kind, format!("{predicate}."));
        Self { field_separator: Some(" "), ..error.with_field(field) }
    }

    pub fn invalid_field(field: &str, predicate: impl Display) -> Self {
        Self::for_field(ErrorKind::Invalid, field, predicate)
    }

    pub fn not_found(entity: &str, id: impl Display) -> Self {
        Self::new(ErrorKind::NotFound, format!("{entity} {id} does not exist."))
    }

    /// Sets `field`. The message changes only if it began with the previous field name.
    pub fn with_field(self, field: &str) -> Self {
        Self { field: Some(field.to_owned()), ..self }
    }

    /// Sets `field`, and makes the message begin with it.
    pub fn with_field_prefix(self, field: &str) -> Self {
        Self { field_separator: self.field_separator.or(Some(": ")), ..self.with_field(field) }
    }

    /// Makes the message begin with `label` instead of a field name.
    pub fn with_label(self, label: &str) -> Self {
        let text = format!("{label}{}{}", self.field_separator.unwrap_or(": "), self.text);
        Self { field_separator: None, text, ..self }
    }

    /// Prepends `parent` to the path of the field.
    pub fn with_parent_field(self, parent: &str) -> Self {
        let field = self.field.map_or(parent.to_owned(), |field| format!("{parent}.{field}"));
        Self { field: Some(field), ..self }
    }

    pub fn with_index(self, index: usize) -> Self {
        Self { index: Some(index), ..self }
    }

    /// Returns the message without `index`, and with `field_label` instead of the field name.
    pub fn format_message(&self, field_label: &str) -> String {
        match self.field_separator {
            Some(separator) => format!("{field_label}{separator}{}", self.text),
            None => self.text.clone(),
        }
    }
}

impl Display for DomainError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(index) = self.index {
            write!(formatter, "[{index}]: ")?;
        }
        formatter.write_str(&self.format_message(self.field.as_deref().unwrap_or_default()))
    }
}

impl std::error::Error for DomainError {}

pub fn validate_range<T: PartialOrd + Display>(
    field: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<T, DomainError> {
    if range.contains(&value) {
        return Ok(value);
    }
    let (min, max) = range.into_inner();
    Err(DomainError::invalid_field(field, format!("must be from {min} to {max}, not {value}")))
}

/// Returns an error if `count` exceeds `limit`. `unit` names the quantity, such as "groups per
/// rollout".
pub fn check_quota(unit: &str, count: usize, limit: usize) -> Result<(), DomainError> {
    if count <= limit {
        return Ok(());
    }
    let message = format!("The limit is {limit} {unit}; the request would result in {count}.");
    Err(DomainError::new(ErrorKind::QuotaExceeded, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn message_includes_index_and_full_field_path() {
        let error = DomainError::invalid_field("name", "is empty");

        let error = error.with_parent_field("groups[1]").with_index(2);

        assert_eq!(error.to_string(), "[2]: groups[1].name is empty.");
        assert_eq!(error.format_message("Name"), "Name is empty.");
    }

    #[test]
    fn message_includes_field_name_only_with_field_prefix() {
        let error = DomainError::not_found("Tag", 1);

        assert_eq!(error.clone().with_field("tag").to_string(), "Tag 1 does not exist.");
        assert_eq!(error.with_field_prefix("tag").to_string(), "tag: Tag 1 does not exist.");
    }
}
