//! Action queries, and operator commands on a single action.

use super::list_query::load_page;
use super::{Actor, App, Result};
use crate::domain::action::ActionEvent;
use crate::domain::action::status_history::StatusEntry;
use crate::domain::action_details::ActionDetails;
use crate::domain::error::DomainError;
use crate::domain::feedback::FeedbackDetails;
use crate::domain::ids::ActionId;
use crate::domain::pagination::{ListParams, Page};
use crate::store::actions::status_history;
use crate::store::entity::{Entity, Scope};
use crate::store::targets::aggregate::LoadOptions;
use crate::store::{Conn, targets};

/// Identifies an action by the path parameters of a URL.
#[derive(Debug, Clone)]
pub struct ActionRef {
    pub id: ActionId,
    /// If set, the action must belong to the target with this controller id.
    pub controller_id: Option<String>,
}

impl ActionRef {
    pub(super) fn load_action(&self, conn: &mut Conn, actor: &Actor) -> Result<ActionDetails> {
        let details = ActionDetails::get_by_id(conn, actor.tenant, self.id)?;
        match &self.controller_id {
            Some(owner) if *owner != details.names.controller_id => {
                Err(DomainError::not_found("Action", format!("{} of target {owner}", self.id))
                    .into())
            }
            _ => Ok(details),
        }
    }
}

pub fn get_action(app: &App, actor: &Actor, action: &ActionRef) -> Result<ActionDetails> {
    app.read_snapshot(|conn| action.load_action(conn, actor))
}

pub fn list_actions(
    app: &App,
    actor: &Actor,
    controller_id: Option<&str>,
    params: &ListParams,
) -> Result<Page<ActionDetails>> {
    app.read_snapshot(|conn| {
        let scope = match controller_id {
            Some(name) => Scope::from_target(targets::get_target_id(conn, actor.tenant, name)?),
            None => Scope::from_tenant(actor.tenant),
        };
        load_page(conn, actor, scope, params)
    })
}

pub fn list_status_history(
    app: &App,
    actor: &Actor,
    action: &ActionRef,
    params: &ListParams,
) -> Result<Page<StatusEntry>> {
    app.read_snapshot(|conn| {
        action.load_action(conn, actor)?;
        let fiql_variables = actor.load_fiql_variables(conn)?;
        Ok(status_history::list_entries(conn, action.id, params, fiql_variables)?)
    })
}

pub fn cancel_action(
    app: &App,
    actor: &Actor,
    action: &ActionRef,
    force: bool,
) -> Result<ActionDetails> {
    let reason = format!("Canceled by user '{}'.", actor.name);
    apply_event(
        app,
        actor,
        action,
        if force { ActionEvent::ForceQuit } else { ActionEvent::Cancel(&reason) },
    )
}

pub fn force_action(app: &App, actor: &Actor, action: &ActionRef) -> Result<ActionDetails> {
    apply_event(app, actor, action, ActionEvent::Force)
}

pub fn confirm_action(
    app: &App,
    actor: &Actor,
    action: &ActionRef,
    confirmed: bool,
    feedback_details: &FeedbackDetails,
) -> Result<()> {
    apply_event(app, actor, action, ActionEvent::Confirm { confirmed, details: feedback_details })
        .map(drop)
}

fn apply_event(
    app: &App,
    actor: &Actor,
    action: &ActionRef,
    event: ActionEvent<'_>,
) -> Result<ActionDetails> {
    app.begin_audited(actor).run(|tx| {
        let details = action.load_action(tx.conn, actor)?;
        tx.update_target(
            LoadOptions::from_action(details.target, action.id),
            &actor.name,
            |handle| {
                handle.target.apply_event(action.id, event, handle.stamp)?;
                Ok(ActionDetails {
                    action: handle.target.get_action(action.id)?.clone(),
                    ..details
                })
            },
        )
    })
}
