//! Serializes response bodies in the media type that the `Accept` header selects.

use crate::service::{Error, Result};
use actix_web::http::StatusCode;
use actix_web::http::header::{self, ACCEPT};
use actix_web::{HttpRequest, HttpResponse};
use serde::Serialize;

pub const CBOR: &str = "application/cbor";
const HAL: &str = "application/hal+json";
const JSON: &str = "application/json";

/// Returns the first media type in the `Accept` header that is one of `media_types`, ignoring
/// wildcards, parameters and quality values. actix's `Accept` would drop `application/cbor;`, and
/// allocates on every poll.
pub fn find_accepted_type(
    request: &HttpRequest,
    media_types: &[&'static str],
) -> Option<&'static str> {
    let values = request.headers().get_all(ACCEPT).filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).find_map(|range| {
        let essence = range.split(';').next()?.trim();
        media_types.iter().copied().find(|media_type| media_type.eq_ignore_ascii_case(essence))
    })
}

pub fn build_negotiated_response(
    request: &HttpRequest,
    status: StatusCode,
    body: &impl Serialize,
) -> Result<HttpResponse> {
    let media_type = find_accepted_type(request, &[HAL, JSON, CBOR]).unwrap_or(HAL);
    let mut bytes = Vec::with_capacity(512);
    match media_type {
        CBOR => ciborium::into_writer(body, &mut bytes).map_err(Error::new_internal)?,
        _ => serde_json::to_writer(&mut bytes, body)?,
    }
    let content_type = (header::CONTENT_TYPE, header::HeaderValue::from_static(media_type));
    Ok(HttpResponse::build(status).insert_header(content_type).body(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;
    use actix_web::test::TestRequest;

    #[test]
    fn first_supported_type_is_selected_regardless_of_parameters() {
        for (header, expected) in [
            ("application/cbor;", Some(CBOR)),
            ("application/json;charset=UTF-8", Some(JSON)),
            ("text/html, Application/JSON;q=0.9, application/hal+json", Some(JSON)),
            ("*/*", None),
        ] {
            let request = TestRequest::default().insert_header((ACCEPT, header)).to_http_request();
            assert_eq!(find_accepted_type(&request, &[HAL, JSON, CBOR]), expected, "{header}");
        }
    }
}
