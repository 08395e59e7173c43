//! The webhook outbox. The transaction that causes an event inserts a row per subscribed webhook.

use crate::domain::action_source::ActionSourceKind;
use crate::domain::ids::{ActionId, SourceId, TargetId, TenantId, WebhookId};
use crate::domain::time::{SECOND, Timestamp};
use crate::domain::webhook::WebhookFields;
use crate::domain::webhook_event::{
    EventOccurrence, MAX_SAMPLE_ACTIONS, WebhookEvent, WebhookEventAction, WebhookEventSource,
    WebhookEventType,
};
use crate::store::entity::group_by_key;
use crate::store::schema::{notices, sources, targets, webhooks};
use crate::store::sql::in_list::InListMethods;
use crate::store::{Conn, Result};
use diesel::dsl::exists;
use diesel::prelude::*;
use std::collections::HashMap;

/// The maximum number of events per message. Events are merged, so the message remains small.
const MAX_EVENTS_PER_MESSAGE: i64 = 50_000;

/// Merges `new_events` by type and source, and inserts the result for each subscribed webhook.
pub fn enqueue_events(
    conn: &mut Conn,
    new_events: Vec<EventOccurrence>,
    now: Timestamp,
) -> Result<()> {
    let keyed_events = new_events
        .into_iter()
        .map(|event| ((event.tenant, event.event_type, event.source, event.set), event));
    for ((tenant, event_type, source, set), events) in group_by_key(keyed_events) {
        let subscribers = list_subscribers(conn, tenant, event_type)?;
        if subscribers.is_empty() {
            continue;
        }
        let merged_event = WebhookEvent {
            count: events.len(),
            distribution_set_id: set,
            progress: events.last().and_then(|event| event.progress),
            source: source.map(|id| load_event_source(conn, id)).transpose()?.flatten(),
            actions: load_event_actions(
                conn,
                events.iter().filter_map(|event| event.action).take(MAX_SAMPLE_ACTIONS).collect(),
            )?,
            ..WebhookEvent::new(event_type, now)
        };
        for (webhook, batch_seconds) in subscribers {
            insert_event(conn, webhook, &merged_event, now + batch_seconds * SECOND)?;
        }
    }
    Ok(())
}

/// Lists the webhooks of `tenant` that subscribe to `event_type`, with their `batch_seconds`.
fn list_subscribers(
    conn: &mut Conn,
    tenant: TenantId,
    event_type: WebhookEventType,
) -> Result<Vec<(WebhookId, i64)>> {
    let query = webhooks::table.filter(webhooks::tenant_id.eq(tenant));
    let mut subscribers = Vec::new();
    for (id, fields) in query
        .select((webhooks::id, WebhookFields::as_select()))
        .load::<(WebhookId, WebhookFields)>(conn)?
    {
        subscribers.extend(
            fields.parse_event_types()?.contains(&event_type).then_some((id, fields.batch_seconds)),
        );
    }
    Ok(subscribers)
}

fn load_event_source(conn: &mut Conn, id: SourceId) -> Result<Option<WebhookEventSource>> {
    let query = sources::table.find(id).select((sources::kind, sources::name));
    Ok(query
        .get_result::<(ActionSourceKind, String)>(conn)
        .optional()?
        .map(|(kind, name)| WebhookEventSource { kind, id, name }))
}

fn load_event_actions(
    conn: &mut Conn,
    actions: Vec<(ActionId, TargetId)>,
) -> Result<Vec<WebhookEventAction>> {
    let query =
        targets::table.filter(targets::id.in_list(actions.iter().map(|(_, target)| *target)));
    let controller_ids: HashMap<TargetId, String> = query
        .select((targets::id, targets::controller_id))
        .load::<(TargetId, String)>(conn)?
        .into_iter()
        .collect();
    let build_event_action = |(id, target)| {
        Some(WebhookEventAction { id, controller_id: controller_ids.get(&target)?.clone() })
    };
    Ok(actions.into_iter().filter_map(build_event_action).collect())
}

pub fn insert_event(
    conn: &mut Conn,
    webhook: WebhookId,
    event: &WebhookEvent,
    due_at: Timestamp,
) -> Result<()> {
    let row = (
        notices::webhook_id.eq(webhook),
        notices::due_at.eq(due_at),
        notices::notice.eq(serde_json::to_string(event)?),
    );
    diesel::insert_into(notices::table).values(row).execute(conn)?;
    Ok(())
}

/// Lists the webhooks of all tenants that have a message or an event to deliver at `now`.
pub fn list_due_webhooks(conn: &mut Conn, now: Timestamp) -> Result<Vec<WebhookId>> {
    let due_events =
        notices::table.filter(notices::webhook_id.eq(webhooks::id)).filter(notices::due_at.le(now));
    let ready_webhooks = webhooks::table.filter(webhooks::not_before.le(now));
    Ok(ready_webhooks
        .filter(webhooks::message.is_not_null().or(exists(due_events)))
        .select(webhooks::id)
        .load(conn)?)
}

/// Deletes and returns the queued events of `webhook`, if the earliest is due at `now`.
pub fn dequeue_events(
    conn: &mut Conn,
    webhook: WebhookId,
    now: Timestamp,
) -> Result<Vec<WebhookEvent>> {
    let query = notices::table
        .filter(notices::webhook_id.eq(webhook))
        .order((notices::due_at, notices::id))
        .limit(MAX_EVENTS_PER_MESSAGE);
    let rows =
        query
            .select((notices::id, notices::due_at, notices::notice))
            .load::<(i64, Timestamp, String)>(conn)?;
    if rows.first().is_none_or(|(_, due_at, _)| *due_at > now) {
        return Ok(Vec::new());
    }
    diesel::delete(notices::table.filter(notices::id.in_list(rows.iter().map(|row| row.0))))
        .execute(conn)?;
    rows.iter().map(|(_, _, json)| Ok(serde_json::from_str(json)?)).collect()
}

/// Deletes the queued events of webhooks that no longer exist.
pub fn delete_orphaned_events(conn: &mut Conn) -> Result<()> {
    diesel::delete(
        notices::table.filter(notices::webhook_id.ne_all(webhooks::table.select(webhooks::id))),
    )
    .execute(conn)?;
    Ok(())
}
