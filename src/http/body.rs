//! Reads and deserializes request bodies, with a size limit and errors that name the invalid field.

use crate::domain::error::{DomainError, ErrorKind};
use actix_web::HttpRequest;
use actix_web::dev::Payload;
use actix_web::http::header;
use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use serde_json::Value;

const MAX_BODY_BYTES: usize = 8 << 20;

/// Reads up to [`MAX_BODY_BYTES`] of `payload`. Call it only after authenticating `request`.
pub async fn read_body(request: &HttpRequest, payload: Payload) -> Result<Bytes, DomainError> {
    read_body_with_limit(request, payload, MAX_BODY_BYTES).await
}

pub async fn read_body_with_limit(
    request: &HttpRequest,
    mut payload: Payload,
    max_bytes: usize,
) -> Result<Bytes, DomainError> {
    let too_large_error = || {
        let limit = match max_bytes >> 20 {
            0 => format!("{} KiB", max_bytes >> 10),
            mebibytes => format!("{mebibytes} MiB"),
        };
        DomainError::new(
            ErrorKind::BodyTooLarge,
            format!("The request body exceeds the size limit of {limit}."),
        )
    };
    let content_length = get_header_text(request, header::CONTENT_LENGTH)
        .and_then(|length| length.parse::<usize>().ok());
    if content_length.is_some_and(|length| length > max_bytes) {
        return Err(too_large_error());
    }
    let mut body = BytesMut::new();
    while let Some(chunk) = payload.next().await {
        body.extend_from_slice(&chunk.map_err(build_body_error)?);
        if body.len() > max_bytes {
            return Err(too_large_error());
        }
    }
    Ok(body.freeze())
}

pub fn get_header_text(request: &HttpRequest, name: impl header::AsHeaderName) -> Option<&str> {
    request.headers().get(name)?.to_str().ok()
}

pub fn build_body_error(cause: impl std::fmt::Display) -> DomainError {
    DomainError::new(ErrorKind::MalformedRequest, format!("The body cannot be read: {cause}."))
}

/// Parses `bytes` as JSON, nested at most 128 levels deep. An empty body is parsed as `null`, so
/// that an `Option` makes the body optional.
pub fn parse_json(bytes: &[u8]) -> Result<Value, DomainError> {
    match bytes.trim_ascii() {
        [] => Ok(Value::Null),
        _ => serde_json::from_slice(bytes)
            .map_err(|error| build_body_error(format!("it is not valid JSON: {error}"))),
    }
}

pub fn deserialize_value<T: DeserializeOwned>(value: Value) -> Result<T, DomainError> {
    let is_empty = value.is_null();
    serde_path_to_error::deserialize(value).map_err(|error| {
        if is_empty { build_body_error("it is empty") } else { build_body_error(error) }
    })
}
