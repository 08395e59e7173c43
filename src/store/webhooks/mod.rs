//! Webhooks and their delivery state.

pub mod outbox;

use super::database::{load_locked, with_backend};
use super::entity::Entity;
use super::schema::webhooks;
use super::sql::column_mapping::map_columns;
use super::sql::fiql_compiler::{FieldType, define_field};
use super::sql::in_list::InListMethods;
use super::sql::list_query::{AUDIT_FIELDS, ID_FIELD, ListSchema};
use super::sql::type_mapping::audit_columns;
use super::{Conn, Result};
use crate::domain::audit::AuditStamp;
use crate::domain::ids::{TenantId, WebhookId};
use crate::domain::time::Timestamp;
use crate::domain::webhook::{DeliveryState, Webhook, WebhookFields};
use diesel::prelude::*;

map_columns! {
    WebhookFields in webhooks {
        name: String,
        url: String,
        secret: String,
        topics: String,
        batch_seconds: i64,
    }

    #[derive(Insertable, AsChangeset)]
    struct WebhookFieldsRow;
}

map_columns! {
    DeliveryState in webhooks {
        message_id: Option<String>,
        message: Option<String>,
        not_before: Timestamp,
        failures: i64,
        last_error: Option<String>,
        delivered_at: Option<Timestamp>,
    }

    #[derive(AsChangeset)]
    #[diesel(treat_none_as_null = true)]
    struct DeliveryStateRow;
}

impl Entity for Webhook {
    type Id = WebhookId;
    const DISPLAY_NAME: &'static str = "Webhook";
    const LIST_SCHEMA: ListSchema = ListSchema::new(
        "webhooks",
        &[ID_FIELD, &[define_field("name", "name", FieldType::Text)], AUDIT_FIELDS],
    );

    fn id(&self) -> WebhookId {
        self.id
    }

    fn load_by_ids(conn: &mut Conn, ids: &[WebhookId]) -> Result<Vec<Self>> {
        let columns = (
            webhooks::id,
            webhooks::tenant_id,
            WebhookFields::as_select(),
            DeliveryState::as_select(),
            audit_columns!(webhooks),
        );
        Ok(webhooks::table
            .filter(webhooks::id.in_list(ids.iter().copied()))
            .select(columns)
            .load::<Self>(conn)?)
    }
}

pub fn insert_webhook(
    conn: &mut Conn,
    tenant: TenantId,
    fields: &WebhookFields,
    stamp: AuditStamp<'_>,
) -> Result<WebhookId> {
    let row = (
        webhooks::tenant_id.eq(tenant),
        WebhookFieldsRow::from(fields),
        audit_columns!(webhooks, created stamp),
    );
    let insert = diesel::insert_into(webhooks::table).values(row).returning(webhooks::id);
    Ok(with_backend!(conn => insert.get_result(conn))?)
}

pub fn update_webhook(
    conn: &mut Conn,
    id: WebhookId,
    fields: &WebhookFields,
    stamp: AuditStamp<'_>,
) -> Result<()> {
    diesel::update(webhooks::table.find(id))
        .set((WebhookFieldsRow::from(fields), audit_columns!(webhooks, modified stamp)))
        .execute(conn)?;
    Ok(())
}

/// Locks and loads webhook `id`. Returns `None` if the webhook has been deleted.
pub fn lock_webhook(conn: &mut Conn, id: WebhookId) -> Result<Option<Webhook>> {
    let locked: Vec<WebhookId> = load_locked!(conn, webhooks::table.find(id).select(webhooks::id))?;
    Ok(Webhook::load_by_ids(conn, &locked)?.pop())
}

pub fn set_delivery_state(conn: &mut Conn, id: WebhookId, delivery: &DeliveryState) -> Result<()> {
    diesel::update(webhooks::table.find(id)).set(DeliveryStateRow::from(delivery)).execute(conn)?;
    Ok(())
}

/// Clears the retry backoff of webhook `id`, so that the next delivery can start immediately.
pub fn clear_backoff(conn: &mut Conn, id: WebhookId) -> Result<()> {
    diesel::update(webhooks::table.find(id)).set(webhooks::not_before.eq(0)).execute(conn)?;
    Ok(())
}

pub fn count_failing_webhooks(conn: &mut Conn) -> Result<i64> {
    Ok(webhooks::table.filter(webhooks::failures.gt(0)).count().get_result(conn)?)
}
