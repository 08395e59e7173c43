//! The audit log: one entry for each transaction in which a user changed data.

use super::Actor;
use crate::domain::audit_log::{AffectedAction, AuditEntry, AuditEntryFields};
use crate::domain::auth::Role;
use crate::domain::ids::EntryId;
use crate::domain::pagination::{ListParams, Page};
use crate::domain::validation::truncate_text;
use crate::service::{App, Result, Tx, listing};
use crate::store::auth::audit_log;
use crate::store::entity::Entity;
use serde_json::Value;
use std::net::IpAddr;

const MAX_PATH_LENGTH: usize = 2000;
const MAX_DETAILS_LENGTH: usize = 8000;
/// JSON arrays and objects are truncated to this many items. The affected actions are recorded
/// separately and in full.
const MAX_JSON_ITEMS: usize = 100;
const SECRET_KEY_SUBSTRINGS: [&str; 3] = ["token", "password", "secret"];

/// The request data that an audit entry records.
#[derive(Debug, Clone, Default)]
pub struct AuditedRequest {
    /// The OpenAPI operation id, such as `retry_action`.
    pub operation: String,
    pub path: String,
    pub details: Option<RedactedBody>,
    pub address: Option<IpAddr>,
}

/// A request body, truncated and with secrets redacted.
#[derive(Debug, Clone)]
pub struct RedactedBody(String);

impl RedactedBody {
    /// Redacts `body`, or returns `None` if it is null. `name` is the key of the body as a whole,
    /// such as a setting key; if it denotes a secret, all strings and numbers are redacted.
    pub fn from_json(body: &Value, name: &str) -> Option<Self> {
        (!body.is_null()).then(|| {
            Self(truncate_text(
                &redact_secrets(body, is_secret_key(name)).to_string(),
                MAX_DETAILS_LENGTH,
            ))
        })
    }
}

fn is_secret_key(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    // A webhook URL often contains a credential.
    key == "url"
        || (SECRET_KEY_SUBSTRINGS.iter().any(|substring| key.contains(substring))
            && !key.ends_with(".enabled"))
}

fn redact_secrets(value: &Value, is_secret: bool) -> Value {
    match value {
        Value::Object(fields) => {
            // Metadata is a list of `{key, value}`.
            let is_secret_pair =
                fields.get("key").and_then(Value::as_str).is_some_and(is_secret_key);
            let should_redact =
                |key: &str| is_secret || is_secret_key(key) || (is_secret_pair && key == "value");
            fields
                .iter()
                .take(MAX_JSON_ITEMS)
                .map(|(key, value)| (key.clone(), redact_secrets(value, should_redact(key))))
                .collect()
        }
        Value::Array(items) => {
            let truncation_marker = (items.len() > MAX_JSON_ITEMS)
                .then(|| format!("and {} more", items.len() - MAX_JSON_ITEMS).into());
            items
                .iter()
                .take(MAX_JSON_ITEMS)
                .map(|item| redact_secrets(item, is_secret))
                .chain(truncation_marker)
                .collect()
        }
        Value::String(_) | Value::Number(_) if is_secret => "***".into(),
        other => other.clone(),
    }
}

impl Tx<'_> {
    pub(in crate::service) fn write_audit_entry(&mut self, actor: &Actor) -> Result<()> {
        let (AuditedRequest { operation, path, details, address }, actions) =
            (actor.request.clone(), &mut self.saved.actions);
        actions.sort_unstable();
        actions.dedup();
        let fields = AuditEntryFields {
            recorded_at: actor.now(),
            user_name: actor.name.clone(),
            token_name: actor.token_name.clone(),
            address: address.map(|address| address.to_string()),
            operation: truncate_text(&operation, MAX_PATH_LENGTH),
            path: truncate_text(&path, MAX_PATH_LENGTH),
            details: details.map(|details| details.0),
            action_count: actions.len() as i64,
        };
        Ok(audit_log::insert_audit_entry(self.conn, actor.tenant, &fields, actions)?)
    }
}

pub fn list_audit_entries(
    app: &App,
    actor: &Actor,
    params: &ListParams,
) -> Result<Page<AuditEntry>> {
    actor.role.require_role(Role::Admin)?;
    listing::list_page(app, actor, listing::ListScope::All, params)
}

pub fn get_audit_entry(
    app: &App,
    actor: &Actor,
    id: EntryId,
) -> Result<(AuditEntry, Vec<AffectedAction>)> {
    actor.role.require_role(Role::Admin)?;
    app.read_snapshot(|conn| {
        Ok((
            AuditEntry::get_by_id(conn, actor.tenant, id)?,
            audit_log::list_affected_actions(conn, id)?,
        ))
    })
}
