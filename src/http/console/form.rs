//! Parsing of URL-encoded form bodies and query strings.
//!
//! Inputs have the names of the API's fields, so an error's `field` identifies the invalid input.

use super::session::ConsoleRequest;
use crate::domain::auth::Role;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::ids::DistributionSetId;
use crate::http::{body, request_context};
use crate::service::idempotency::IdempotencyKey;
use crate::service::{Error, Result};
use actix_web::dev::Payload;
use actix_web::http::Method;
use actix_web::{FromRequest, HttpRequest};
use futures_util::future::LocalBoxFuture;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::str::FromStr;
use url::form_urlencoded;

/// Maximum number of fields in a form. The largest valid form selects every row of a page.
const MAX_FIELDS: usize = 2000;

#[derive(Debug, Clone, Default)]
pub struct Form {
    values: Vec<(String, String)>,
    error: Option<DomainError>,
}

impl FromRequest for Form {
    type Error = Error;
    type Future = LocalBoxFuture<'static, Result<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let (request, payload) = (request.clone(), payload.take());
        Box::pin(async move {
            if request.method() == Method::POST {
                // Extractors run concurrently, so authenticate here before reading the body.
                ConsoleRequest::authenticate_request(request.clone(), Role::Viewer).await?;
                let form = Self::from_urlencoded(&body::read_body(&request, payload).await?)?;
                request_context::record_audit_details(&request, &form.to_audit_json());
                Ok(form)
            } else {
                Ok(Self::from_urlencoded(request.query_string().as_bytes())?)
            }
        })
    }
}

impl Form {
    pub fn from_urlencoded(encoded: &[u8]) -> Result<Self, DomainError> {
        // PostgreSQL rejects NUL characters, even in query parameters.
        let pairs = form_urlencoded::parse(encoded)
            .map(|(name, value)| (name.into_owned(), value.replace('\0', "\u{fffd}")));
        let values: Vec<_> = pairs.take(MAX_FIELDS + 1).collect();
        if values.len() > MAX_FIELDS {
            let message = format!(
                "The form exceeds the limit of {MAX_FIELDS} fields. Submit fewer items per request."
            );
            return Err(DomainError::new(ErrorKind::BodyTooLarge, message));
        }
        Ok(Self { values, error: None })
    }

    /// Returns the first value of the input `name`, untrimmed, or an empty string if it is absent.
    pub fn get_value(&self, name: &str) -> &str {
        self.values.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    /// Returns the trimmed value of the input `name`, or `None` if it is absent or blank.
    pub fn get_text(&self, name: &str) -> Option<String> {
        Some(self.get_value(name).trim()).filter(|text| !text.is_empty()).map(str::to_owned)
    }

    pub fn get_values(&self, name: &str) -> Vec<String> {
        self.values.iter().filter(|(key, _)| key == name).map(|(_, value)| value.clone()).collect()
    }

    pub fn has_value(&self, name: &str, value: &str) -> bool {
        self.values.iter().any(|pair| (pair.0.as_str(), pair.1.as_str()) == (name, value))
    }

    pub fn is_checked(&self, name: &str) -> bool {
        self.has_value(name, "true")
    }

    pub fn parse_optional_value<T: FromStr>(&self, name: &str) -> Result<Option<T>, DomainError> {
        let expected_type = if "0.5".parse::<T>().is_ok() { "a number" } else { "an integer" };
        let parsed = self.get_text(name).map(|text| text.parse()).transpose();
        parsed.map_err(|_| DomainError::invalid_field(name, format!("must be {expected_type}")))
    }

    pub fn parse_required_value<T: FromStr>(&self, name: &str) -> Result<T, DomainError> {
        self.parse_optional_value(name)?
            .ok_or_else(|| DomainError::invalid_field(name, "must not be empty"))
    }

    /// Parses each non-empty input `path.key` into an entry of a JSON object.
    pub fn parse_integers(&self, path: &str, keys: &[&str]) -> Result<Value, DomainError> {
        let entries = keys.iter().filter_map(|key| {
            let number = self.parse_optional_value::<i64>(&format!("{path}.{key}")).transpose()?;
            Some(number.map(|number| ((*key).to_owned(), Value::from(number))))
        });
        entries.collect::<Result<Map<_, _>, _>>().map(Value::Object)
    }

    /// Parses `distributionSetId`, which is absent from the form if the tenant has no releases.
    pub fn parse_release_id(&self) -> Result<DistributionSetId, DomainError> {
        let set_id = self.parse_optional_value("distributionSetId")?.map(DistributionSetId);
        set_id.ok_or_else(|| {
            DomainError::new(ErrorKind::Invalid, "Choose a release, or upload one first.")
        })
    }

    /// Replaces all values of `name` with `value`. An empty `value` removes `name`.
    pub fn with_value(mut self, name: &str, value: impl ToString) -> Self {
        self.values.retain(|(key, _)| key != name);
        self.values.extend(
            Some((name.to_owned(), value.to_string())).filter(|(_, value)| !value.is_empty()),
        );
        self
    }

    /// Sets each input in `defaults` that is absent or empty.
    pub fn with_defaults(self, defaults: &[(&str, &str)]) -> Self {
        defaults.iter().fold(self, |form, (name, value)| {
            if form.get_value(name).is_empty() { form.with_value(name, value) } else { form }
        })
    }

    /// Adds each leaf of `value` under its dotted path.
    pub fn insert_json(&mut self, path: &str, value: &Value) {
        match value {
            Value::Null => {}
            Value::Object(fields) => fields.iter().for_each(|(field_name, value)| {
                self.insert_json(&format!("{path}.{field_name}"), value)
            }),
            Value::Array(items) => items.iter().for_each(|item| self.insert_json(path, item)),
            Value::String(text) => self.values.push((path.to_owned(), text.clone())),
            scalar => self.values.push((path.to_owned(), scalar.to_string())),
        }
    }

    pub fn as_pairs(&self) -> &[(String, String)] {
        &self.values
    }

    /// Returns a URL with `path` and the form's values as its query string.
    pub fn to_url(&self, path: &str) -> String {
        let query =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.values).finish();
        if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
    }

    /// Returns the non-empty values as JSON for the audit log. Omits the nonce `once`, and
    /// `content`, because an imported CSV file may contain tokens.
    pub(super) fn to_audit_json(&self) -> Value {
        let mut fields: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (name, value) in self.values.iter().filter(|(name, value)| {
            !value.is_empty() && !matches!(name.as_str(), "once" | "content")
        }) {
            fields.entry(name).or_default().push(value);
        }
        let to_json = |values: Vec<&str>| {
            if let [value] = values[..] { Value::from(value) } else { values.into() }
        };
        if fields.is_empty() {
            Value::Null
        } else {
            fields.into_iter().map(|(name, values)| (name, to_json(values))).collect()
        }
    }

    /// Derives an idempotency key from the form's values. Each rendered form has a random nonce
    /// in `once`, so equal values indicate a duplicate submission. `None` without a nonce.
    pub fn compute_idempotency_key(&self) -> Option<IdempotencyKey> {
        let key = self.get_text("once").map(|_| hex::encode(Sha256::digest(self.to_url(""))))?;
        Some(IdempotencyKey { fingerprint: key.clone(), key })
    }

    pub fn set_error(&mut self, error: DomainError) {
        self.error = Some(error);
    }

    /// Returns the name of the submitted input that matches the error's `field`, ignoring any
    /// array index.
    fn find_invalid_input(&self) -> Option<&str> {
        let name = get_input_name(self.error.as_ref()?).split('[').next()?;
        let is_submitted = !name.is_empty() && self.values.iter().any(|(key, _)| key == name);
        is_submitted.then_some(name)
    }

    /// Returns the error message if `name` is the invalid input, with `label` as the field's name.
    pub fn format_input_error(&self, name: &str, label: &str) -> Option<String> {
        let error = self.error.as_ref().filter(|_| self.find_invalid_input() == Some(name))?;
        Some(error.format_message(label))
    }

    pub fn has_error_kind(&self, kind: ErrorKind) -> bool {
        self.error.as_ref().is_some_and(|error| error.kind == kind)
    }

    /// Whether the name of the invalid input begins with `prefix`.
    pub fn has_error_in(&self, prefix: &str) -> bool {
        self.find_invalid_input().is_some_and(|name| name.starts_with(prefix))
    }

    /// Returns the error message shown at the top of the form, if the form has an error.
    pub fn format_alert(&self) -> Option<String> {
        let error = self.error.as_ref()?;
        Some(match self.find_invalid_input() {
            Some(_) => "Nothing was changed. Please correct the marked field.".to_owned(),
            None => error.format_message(get_input_name(error)),
        })
    }
}

/// The name of the input for `error.field`, or an empty string if the error has no field.
pub fn get_input_name(error: &DomainError) -> &str {
    match error.field.as_deref().unwrap_or_default() {
        // A single input contains both the codes and the ranges of a matcher.
        "retry.statusCodeMatcher.ranges" => "retry.statusCodeMatcher.codes",
        field => field,
    }
}

/// Builds a URL from `path` and the `query` parameters, omitting those with an empty value.
pub fn build_url(path: &str, query: &[(&str, &dyn ToString)]) -> String {
    query
        .iter()
        .fold(Form::default(), |form, (name, value)| form.with_value(name, value.to_string()))
        .to_url(path)
}
