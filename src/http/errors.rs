//! Maps errors to HTTP status codes and hawkBit's JSON error body.

use crate::domain::error::{DomainError, ErrorKind, NotRetryable};
use crate::domain::string_enum::StringEnum;
use crate::domain::validation::truncate_text;
use crate::service::{Error, Result, UnavailableKind};
use actix_web::error::{PathError, QueryPayloadError};
use actix_web::http::{StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use serde::Serialize;
use utoipa::ToSchema;

const ERROR_CODE_PREFIX: &str = "hawkbit.server.error.";
/// Error messages are truncated to this length, because they may include client input.
const MAX_MESSAGE_CHARS: usize = 2000;

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ErrorBody {
    exception_class: &'static str,
    error_code: String,
    /// A description of the error and how to correct it.
    message: String,
}

pub fn format_retry_error_code(reason: NotRetryable) -> String {
    format!("{ERROR_CODE_PREFIX}retry.{}", reason.as_str())
}

fn get_status_and_code(kind: ErrorKind) -> (u16, &'static str) {
    match kind {
        ErrorKind::MalformedRequest => (400, "rest.body.notReadable"),
        ErrorKind::Invalid => (400, "repo.constraintViolation"),
        ErrorKind::QuerySyntax => (400, "rest.param.rsqlParamSyntax"),
        ErrorKind::QueryField => (400, "rest.param.rsqlInvalidField"),
        ErrorKind::SortSyntax => (400, "rest.param.sortParamSyntax"),
        ErrorKind::SortField => (400, "rest.param.invalidField"),
        ErrorKind::SortDirection => (400, "rest.param.invalidDirection"),
        ErrorKind::InvalidAttributes => (400, "repo.invalidTargetAttributes"),
        ErrorKind::InvalidWindow => (400, "maintenanceScheduleInvalid"),
        ErrorKind::UnknownSetting => (400, "configKeyInvalid"),
        ErrorKind::InvalidSetting => (400, "configValueInvalid"),
        ErrorKind::IncompleteSet => (400, "distributionset.incomplete"),
        ErrorKind::InvalidSet => (400, "distributionset.invalid"),
        ErrorKind::IncompatibleType => (400, "target.type.incompatible"),
        ErrorKind::UnnamedType => (400, "target.type.keyOrNameRequired"),
        ErrorKind::UnsupportedModule => (400, "distributionset.modules.unsupported"),
        ErrorKind::MultipleAssignments => (400, "multiAssignmentNotEnabled"),
        ErrorKind::EncryptionUnsupported => (400, "artifact.encryptionNotSupported"),
        ErrorKind::Md5Mismatch => (400, "artifact.uploadFailed.checksum.md5.match"),
        ErrorKind::Sha1Mismatch => (400, "artifact.uploadFailed.checksum.sha1.match"),
        ErrorKind::Sha256Mismatch => (400, "artifact.uploadFailed.checksum.sha256.match"),
        ErrorKind::RolloutState => (400, "rollout.illegalState"),
        ErrorKind::AutoAssignmentType => (400, "repo.invalidAutoAssignActionType"),
        ErrorKind::Unauthenticated => (401, "unauthenticated"),
        ErrorKind::Forbidden => (403, "insufficientPermission"),
        ErrorKind::CrossSite => (403, "crossSite"),
        ErrorKind::ReadOnly => (403, "entityReadOnly"),
        ErrorKind::NotFound => (404, "repo.entityNotFound"),
        ErrorKind::Deleted => (404, "deleted"),
        ErrorKind::MethodNotAllowed => (405, "rest.methodNotAllowed"),
        ErrorKind::NotCancelable => (405, "action.notCancelable"),
        ErrorKind::NotForceQuitable => (405, "action.notForceQuitable"),
        ErrorKind::NotDeletable => (405, "action.notDeletable"),
        ErrorKind::BodyTimeout => (408, "rest.body.stalled"),
        ErrorKind::AlreadyExists => (409, "repo.entityAlreadyExists"),
        ErrorKind::TypeInUse => (409, "target.type.used"),
        ErrorKind::LastAdmin => (409, "user.lastAdmin"),
        ErrorKind::AutoConfirmActive => (409, "repo.autoConfAlreadyActive"),
        ErrorKind::NotRetryable(_) => (409, "retry"),
        ErrorKind::AutoAssignmentState => (409, "auto.assignment.illegalState"),
        ErrorKind::ActionEnded => (410, "action.ended"),
        ErrorKind::BinaryDeleted => (410, "artifact.binaryDeleted"),
        ErrorKind::PreconditionFailed => (412, "rest.preconditionFailed"),
        ErrorKind::BodyTooLarge => (413, "rest.body.tooLarge"),
        ErrorKind::MediaType => (415, "rest.body.mediaType"),
        ErrorKind::Range => (416, "rest.rangeNotSatisfiable"),
        ErrorKind::IdempotencyKeyReused => (422, "idempotencyKeyReused"),
        ErrorKind::Locked => (423, "locked"),
        ErrorKind::QuotaExceeded => (429, "quota.tooManyEntries"),
        ErrorKind::Throttled(_) => (429, "tooManyWrongPasswords"),
        ErrorKind::FileTooLarge => (429, "quota.fileSizeExceeded"),
    }
}

impl ResponseError for Error {
    fn status_code(&self) -> StatusCode {
        match self {
            Self::Domain(error) => StatusCode::from_u16(get_status_and_code(error.kind).0)
                .unwrap_or(StatusCode::BAD_REQUEST),
            Self::Unavailable(..) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status_code());
        let server_error_body = || ErrorBody {
            exception_class: "harrier.ServerError",
            error_code: format!("{ERROR_CODE_PREFIX}repo.genericError"),
            message: self.to_public_message(),
        };
        if let Self::Domain(DomainError { kind: ErrorKind::Throttled(seconds), .. }) = self {
            response.insert_header((header::RETRY_AFTER, *seconds));
        }
        let body = match self {
            Self::Domain(error) => ErrorBody {
                exception_class: "harrier.Refusal",
                error_code: match error.kind {
                    ErrorKind::NotRetryable(reason) => format_retry_error_code(reason),
                    kind => format!("{ERROR_CODE_PREFIX}{}", get_status_and_code(kind).1),
                },
                message: truncate_text(&error.to_string(), MAX_MESSAGE_CHARS),
            },
            Self::Unavailable(kind, cause) => {
                if *kind == UnavailableKind::DownloadLimit {
                    // An idle keep-alive connection would still use a file descriptor.
                    response.force_close();
                }
                tracing::warn!(cause = format!("{cause:#}"), "a request was rejected with 503");
                response.insert_header((header::RETRY_AFTER, "5"));
                server_error_body()
            }
            Self::Internal(cause) => {
                tracing::error!(cause = format!("{cause:#}"), "a request failed");
                server_error_body()
            }
        };
        response.json(body)
    }
}

pub fn handle_path_error(error: PathError, _: &HttpRequest) -> actix_web::Error {
    Error::from(DomainError::new(
        ErrorKind::MalformedRequest,
        format!("The URL's path cannot be read: {error}."),
    ))
    .into()
}

pub fn handle_query_error(error: QueryPayloadError, request: &HttpRequest) -> actix_web::Error {
    let message = format!("The parameters {:?} cannot be read: {error}.", request.query_string());
    Error::from(DomainError::new(ErrorKind::MalformedRequest, message)).into()
}

pub async fn handle_unmatched_route(request: HttpRequest) -> Result<HttpResponse> {
    let (method, path) = (request.method(), request.path());
    Err(if request.resource_map().has_resource(path) {
        DomainError::new(
            ErrorKind::MethodNotAllowed,
            format!("{path} does not support the method {method}."),
        )
    } else {
        DomainError::new(ErrorKind::NotFound, format!("No route matches {path}."))
    }
    .into())
}
