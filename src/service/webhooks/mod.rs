//! Webhook configuration. It is restricted to admins, because webhooks make the server send
//! outbound requests.

pub mod delivery;

use super::unique_names::validate_unique_name;
use super::{Actor, App, Result};
use crate::domain::error::{DomainError, check_quota, validate_range};
use crate::domain::ids::WebhookId;
use crate::domain::string_enum::StringEnum;
use crate::domain::validation;
use crate::domain::webhook::{Webhook, WebhookFields};
use crate::domain::webhook_event::{WebhookEvent, WebhookEventType};
use crate::store::Conn;
use crate::store::entity::{Entity, Scope};
use crate::store::webhooks::{self, outbox};
use serde::Deserialize;
use utoipa::ToSchema;

const MAX_WEBHOOKS_PER_TENANT: usize = 20;
const MAX_URL_LENGTH: usize = 2000;
const DEFAULT_BATCH_SECONDS: i64 = 30;

/// In an update, omitted fields keep their values.
#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WebhookInput {
    pub name: Option<String>,
    pub url: Option<String>,
    /// The event types to deliver. Defaults to all types.
    pub events: Option<Vec<WebhookEventType>>,
    /// The period in which events are batched into one message, from 1 to 3,600. Defaults to 30.
    pub batch_seconds: Option<i64>,
}

impl WebhookInput {
    fn apply_to_fields(
        self,
        conn: &mut Conn,
        actor: &Actor,
        existing_id: Option<WebhookId>,
        fields: &mut WebhookFields,
    ) -> Result<()> {
        self.name.into_iter().for_each(|name| fields.name = name);
        self.url.into_iter().for_each(|url| fields.url = url);
        validate_unique_name::<Webhook>(
            conn,
            Scope::from_tenant(actor.tenant),
            &fields.name,
            existing_id,
        )?;
        validation::validate_required_text("url", &fields.url, MAX_URL_LENGTH)?;
        if !url::Url::parse(&fields.url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            return Err(
                DomainError::invalid_field("url", "must begin with https:// or http://").into()
            );
        }
        fields.batch_seconds = validate_range(
            "batchSeconds",
            self.batch_seconds.unwrap_or(fields.batch_seconds),
            1..=3600,
        )?;
        match self.events {
            Some(events) => {
                Ok(fields.set_event_types(&list_subscribable_event_types(|event_type| {
                    events.contains(event_type)
                }))?)
            }
            None => Ok(()),
        }
    }
}

fn list_subscribable_event_types(
    predicate: impl Fn(&WebhookEventType) -> bool,
) -> Vec<WebhookEventType> {
    WebhookEventType::ALL
        .iter()
        .copied()
        .filter(|event_type| *event_type != WebhookEventType::Test && predicate(event_type))
        .collect()
}

pub fn create_webhook(app: &App, actor: &Actor, input: WebhookInput) -> Result<Webhook> {
    let mut fields = WebhookFields::default();
    (fields.secret, fields.batch_seconds) = (delivery::generate_secret(), DEFAULT_BATCH_SECONDS);
    fields.set_event_types(&list_subscribable_event_types(|_| true))?;
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        input.apply_to_fields(tx.conn, actor, None, &mut fields)?;
        let fiql_variables = actor.load_fiql_variables(tx.conn)?;
        let existing_ids = Webhook::list_matching_ids(
            tx.conn,
            Scope::from_tenant(actor.tenant),
            None,
            fiql_variables,
        )?;
        check_quota("webhooks", existing_ids.len() + 1, MAX_WEBHOOKS_PER_TENANT)?;
        let id = webhooks::insert_webhook(tx.conn, actor.tenant, &fields, actor.create_stamp())?;
        Ok(Webhook::get_by_id(tx.conn, actor.tenant, id)?)
    })
}

pub fn update_webhook(
    app: &App,
    actor: &Actor,
    id: WebhookId,
    input: WebhookInput,
) -> Result<Webhook> {
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        let mut fields = Webhook::get_by_id(tx.conn, actor.tenant, id)?.fields;
        input.apply_to_fields(tx.conn, actor, Some(id), &mut fields)?;
        webhooks::update_webhook(tx.conn, id, &fields, actor.create_stamp())?;
        webhooks::clear_backoff(tx.conn, id)?;
        Ok(Webhook::get_by_id(tx.conn, actor.tenant, id)?)
    })
}

pub fn delete_webhook(app: &App, actor: &Actor, id: WebhookId) -> Result<()> {
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        Webhook::get_by_id(tx.conn, actor.tenant, id)?;
        Webhook::delete_by_id(tx.conn, id)?;
        Ok(outbox::delete_orphaned_events(tx.conn)?)
    })
}

/// Enqueues a test event for webhook `id`, and makes all its pending events due immediately.
pub fn send_test_event(app: &App, actor: &Actor, id: WebhookId) -> Result<()> {
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        Webhook::get_by_id(tx.conn, actor.tenant, id)?;
        outbox::insert_event(
            tx.conn,
            id,
            &WebhookEvent::new(WebhookEventType::Test, app.now()),
            app.now(),
        )?;
        Ok(webhooks::clear_backoff(tx.conn, id)?)
    })
}
