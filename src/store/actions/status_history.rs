//! The status history of actions.

use crate::domain::action::status_history::{MAX_ENTRIES, StatusEntry, StatusEntryType};
use crate::domain::feedback::FeedbackDetails;
use crate::domain::ids::{ActionId, AttemptId};
use crate::domain::pagination::{ListParams, Page};
use crate::domain::retry::failure_cause::AttemptMessages;
use crate::domain::time::Timestamp;
use crate::store::schema::action_log;
use crate::store::sql::bulk::row;
use crate::store::sql::fiql_compiler::{FieldType, define_field};
use crate::store::sql::in_list::InListMethods;
use crate::store::sql::list_query::ListSchema;
use crate::store::sql::query_builder::QueryBuilder;
use crate::store::{Conn, FiqlVariables, Result};
use diesel::prelude::*;
use std::collections::HashMap;

row! {
    pub(in crate::store) struct StatusEntryRow in action_log, keys = 2 {
        action_id: ActionId,
        number: i64,
        entry_type: StatusEntryType,
        reported_at: Timestamp,
        device_time: Option<Timestamp>,
        attempt: Option<AttemptId>,
        code: Option<i32>,
        details: String,
    }
}

impl StatusEntryRow {
    pub(in crate::store) fn new(action_id: ActionId, entry: &StatusEntry) -> Result<Self> {
        Ok(Self {
            action_id,
            number: entry.number,
            entry_type: entry.entry_type,
            reported_at: entry.reported_at,
            device_time: entry.feedback.timestamp,
            attempt: entry.attempt_id,
            code: entry.feedback.code,
            details: serde_json::to_string(&entry.feedback.messages)?,
        })
    }

    fn into_entry(self) -> Result<StatusEntry> {
        let Self { number, entry_type, reported_at, attempt: attempt_id, code, .. } = self;
        let feedback = FeedbackDetails {
            code,
            messages: serde_json::from_str(&self.details)?,
            timestamp: self.device_time,
        };
        Ok(StatusEntry { number, entry_type, reported_at, attempt_id, feedback })
    }
}

const LIST_SCHEMA: ListSchema = ListSchema {
    table: "action_log",
    id_column: "number",
    order_column: "number",
    newest_first: true,
    fields: &[&[
        define_field("id", "number", FieldType::Number),
        define_field("timestamp", "coalesce(device_time, reported_at)", FieldType::Number),
        define_field("reportedAt", "reported_at", FieldType::Number),
        define_field("createdAt", "reported_at", FieldType::Number),
    ]],
};

pub fn list_entries(
    conn: &mut Conn,
    action: ActionId,
    params: &ListParams,
    variables: FiqlVariables,
) -> Result<Page<StatusEntry>> {
    let load = |conn: &mut Conn, numbers: &[i64]| {
        let query = action_log::table
            .filter(action_log::action_id.eq(action))
            .filter(action_log::number.in_list(numbers.iter().copied()));
        query.load::<StatusEntryRow>(conn)?.into_iter().map(StatusEntryRow::into_entry).collect()
    };
    LIST_SCHEMA.load_page(
        conn,
        QueryBuilder::new("action_id = ").bind_int(action),
        params,
        variables,
        load,
        |entry| entry.number,
    )
}

/// Lists the entries of `action`, newest first, omitting those of attempts other than `attempt`.
pub fn list_entries_for_attempt(
    conn: &mut Conn,
    action: ActionId,
    attempt: AttemptId,
) -> Result<Vec<StatusEntry>> {
    let entries = action_log::table
        .filter(action_log::action_id.eq(action))
        .filter(action_log::attempt.is_null().or(action_log::attempt.eq(attempt)))
        .order(action_log::number.desc());
    entries.load::<StatusEntryRow>(conn)?.into_iter().map(StatusEntryRow::into_entry).collect()
}

/// Loads the feedback messages and status codes of each attempt in `attempts`.
pub fn load_attempt_messages(
    conn: &mut Conn,
    attempts: &[(ActionId, AttemptId)],
) -> Result<HashMap<AttemptId, AttemptMessages>> {
    let mut messages: HashMap<AttemptId, AttemptMessages> = HashMap::new();
    if attempts.is_empty() {
        return Ok(messages);
    }
    let rows: Vec<StatusEntryRow> = action_log::table
        .filter(action_log::action_id.in_list(attempts.iter().map(|(action, _)| *action)))
        .filter(action_log::attempt.in_list(attempts.iter().map(|(_, attempt)| *attempt)))
        .order((action_log::action_id, action_log::number))
        .load(conn)?;
    for row in rows {
        if let StatusEntry { attempt_id: Some(attempt), feedback, .. } = row.into_entry()? {
            messages.entry(attempt).or_default().append_feedback(&feedback.messages, feedback.code);
        }
    }
    Ok(messages)
}

/// Deletes all but the newest `MAX_ENTRIES` entries. `length` is the newest entry's number.
pub(in crate::store) fn delete_oldest_entries(
    conn: &mut Conn,
    action: ActionId,
    length: i64,
) -> Result<()> {
    if length > MAX_ENTRIES {
        let query = action_log::table.filter(action_log::action_id.eq(action));
        diesel::delete(query.filter(action_log::number.le(length - MAX_ENTRIES))).execute(conn)?;
    }
    Ok(())
}
