//! The action detail page: the action's attempts, its retry state and the operator commands.

use super::action_lists::build_release_link;
use super::action_sources::list::build_source_link;
use super::assignment_options;
use crate::domain::action::Action;
use crate::domain::action::safety_state::Omission;
use crate::domain::action::spec::ActionType;
use crate::domain::action::state::ActionState;
use crate::domain::action::status_history::{
    MAX_ENTRIES, SERVER_PREFIX, StatusEntry, StatusEntryType,
};
use crate::domain::action::verification::Verification;
use crate::domain::action_details::ActionDetails;
use crate::domain::action_source::admission::{AdmissionRequest, GateKey, Gates, Refusal};
use crate::domain::action_source::counts::ActionCounts;
use crate::domain::error::DomainError;
use crate::domain::ids::ActionId;
use crate::domain::pagination::ListParams;
use crate::domain::retry::PolicySource;
use crate::domain::retry::budget::HoldReason;
use crate::domain::retry::history::EndedAttempt;
use crate::domain::string_enum::StringEnum;
use crate::domain::time::Timestamp;
use crate::http::console::form::Form;
use crate::http::console::policy_editor;
use crate::http::console::response::Page;
use crate::http::console::session::ConsoleRequest;
use crate::http::console::status_badges::{ToBadge, get_cause_label};
use crate::http::console::widgets::{
    Cell, DetailRows, Icon, Link, Time, format_duration, format_quantity,
};
use crate::service::Result;
use crate::service::actions::{self, ActionRef};
use crate::service::retries::{self, RetryInput};
use actix_web::web::{Path, ServiceConfig};
use actix_web::{HttpResponse, get, post};
use askama::Template;

pub fn register_routes(config: &mut ServiceConfig) {
    config.service(show_action).service(execute_action_command);
}

/// An attempt with its status history entries, as shown on the timeline.
struct TimelineAttempt {
    number: usize,
    /// The attempt's result, or `None` if the attempt is in progress.
    ended: Option<EndedAttempt>,
    entries: Vec<StatusEntry>,
}

#[derive(Template)]
#[template(path = "action.html")]
struct ActionPage {
    action: Action,
    target: Link,
    source: Option<Link>,
    /// Whether a paused action source holds back the action.
    is_held: bool,
    /// Why a poll would currently not be offered the attempt that is due.
    refusal: Option<Refusal>,
    attempts: Vec<TimelineAttempt>,
    details: DetailRows,
    policy_details: DetailRows,
    now: Timestamp,
}

impl Page for ActionPage {
    const AUTO_REFRESH: bool = true;

    fn get_section_and_title(&self) -> (&'static str, String) {
        ("failures", format!("Action {}", self.action.id))
    }
}

impl ActionPage {
    fn new(action_details: ActionDetails, entries: Vec<StatusEntry>, now: Timestamp) -> Self {
        let (target, source) = (
            Link::from_controller_id(&action_details.names.controller_id),
            action_details.source.as_deref().map(build_source_link),
        );
        let (action, audit) = (&action_details.action, &action_details.action.audit);
        let mut details = vec![
            ("Target", Cell::Link(target.clone())),
            ("Release", Cell::Link(build_release_link(&action_details))),
            (
                action_details.source.as_ref().map_or("", |source| source.kind.display_name()),
                source.clone().map_or(Cell::Empty, Cell::Link),
            ),
        ];
        details.extend(assignment_options::build_detail_rows(&action.spec));
        details.extend([
            ("Created", Cell::from_timestamp(audit.created_at)),
            ("By", Cell::Text(audit.created_by.clone())),
        ]);
        let effective_policy = action.resolve_effective_policy(action_details.source.as_deref());
        let mut policy_details =
            policy_editor::build_policy_rows(effective_policy.as_ref().map(|(_, rules)| rules));
        let origin = effective_policy.map(|(origin, _)| match origin {
            PolicySource::Action => "This action",
            PolicySource::Rollout => "The rollout",
            PolicySource::AutoAssignment => "The auto-assignment",
            PolicySource::Tenant => "The default policy",
        });
        policy_details.push(("From", Cell::from_optional_text(origin)));
        let gates: Gates = action_details
            .source
            .iter()
            .map(|source| (GateKey::Source(source.id), source.compute_gate()))
            .collect();
        let is_held = AdmissionRequest::is_action_held(action, &gates);
        let refusal = AdmissionRequest::from_action(action)
            .filter(|_| action.next_retry_at().is_none_or(|due_at| due_at <= now))
            .and_then(|request| {
                AdmissionRequest::select_gate(Some(request), &gates)
                    .decide_admission(&request, now)
                    .err()
            });
        let attempts = build_timeline(action, entries);
        Self {
            attempts,
            action: action_details.action,
            target,
            source,
            is_held,
            refusal,
            details,
            policy_details,
            now,
        }
    }

    /// Returns the start time of the next maintenance window, if the action is active and the
    /// window is currently closed.
    fn find_next_window_start(&self) -> Option<Timestamp> {
        let opening =
            self.action.spec.schedule.window.as_ref()?.find_occurrence(self.action.id, self.now)?;
        Some(opening.start).filter(|start| *start > self.now && self.action.is_active())
    }

    /// Returns the heading and the explanation of a refusal that the action does not record.
    fn describe_refusal(&self) -> Option<(&'static str, &'static str)> {
        match self.refusal? {
            Refusal::LimitReached => Some((
                "Waiting for a free slot",
                "The ramp-up, or the limit of concurrent updates or of starts per minute, is reached. The update is offered at a poll after a slot is free.",
            )),
            Refusal::Held(HoldReason::Breaker) => Some((
                "Held by the circuit breaker",
                "Most recent attempts failed. The update is offered as a probe, or after a probe succeeds.",
            )),
            Refusal::Held(HoldReason::Budget | HoldReason::Pause) => None,
        }
    }

    fn can_force(&self) -> bool {
        self.action.is_active()
            && !self.action.is_canceling()
            && self.action.spec.schedule.action_type != ActionType::Forced
    }
}

fn describe_verification(verification: &Verification) -> &'static str {
    match verification {
        Verification::Pending => "The update counts as a success once the device has reconnected.",
        Verification::Verified => "The update counts as a success.",
        Verification::Silent => {
            "The device has not reconnected, or not reported the expected version, in time."
        }
        Verification::Fallback => "The device has returned to its previous release.",
    }
}

fn describe_omission(omission: &Omission) -> &'static str {
    match omission {
        Omission::Straggler => {
            "The device is offline, so no group waits for it. It is updated when it returns."
        }
        Omission::Excluded => "The target gets no further attempt, and counts toward no threshold.",
    }
}

fn describe_hold_reason(held_by: &HoldReason) -> &'static str {
    match held_by {
        HoldReason::Budget => {
            "The retry budget is exhausted. This retry starts when another retry ends."
        }
        HoldReason::Breaker => {
            "The circuit breaker is open, because most recent attempts failed. This retry starts after a probe succeeds."
        }
        HoldReason::Pause => {
            "Retries are held while the rollout or auto-assignment is paused. This retry starts when it is resumed."
        }
    }
}

/// Groups status history entries by attempt: device feedback by its attempt id, and server
/// entries by their timestamp.
fn build_timeline(action: &Action, entries_oldest_first: Vec<StatusEntry>) -> Vec<TimelineAttempt> {
    let current_attempt =
        matches!(action.state, ActionState::Attempt(_) | ActionState::Unconfirmed).then_some(None);
    let attempts = action.list_ended_attempts().into_iter().map(Some).chain(current_attempt);
    let mut timeline: Vec<TimelineAttempt> = attempts
        .zip(1..)
        .map(|(ended, number)| TimelineAttempt { number, ended, entries: Vec::new() })
        .collect();
    for entry in entries_oldest_first {
        let contains_entry = |attempt: &TimelineAttempt| match (&attempt.ended, entry.attempt_id) {
            (Some(ended), Some(id)) => ended.device_action_id == id,
            (Some(ended), None) => entry.reported_at <= ended.retried_at.unwrap_or(ended.timestamp),
            (None, _) => true,
        };
        let index = timeline.iter().position(contains_entry).or(timeline.len().checked_sub(1));
        index.into_iter().for_each(|index| timeline[index].entries.push(entry.clone()));
    }
    timeline
}

/// Returns each message of `entry` without `SERVER_PREFIX`, and whether the device sent it.
fn list_entry_messages(entry: &StatusEntry) -> Vec<(String, bool)> {
    let is_from_device = entry.attempt_id.is_some();
    let classify_message = |text: String| {
        text.strip_prefix(SERVER_PREFIX).map_or((text.clone(), is_from_device), |server_message| {
            (server_message.to_owned(), false)
        })
    };
    entry.format_messages().into_iter().map(classify_message).collect()
}

#[get("/actions/{id}")]
async fn show_action(request: ConsoleRequest, id: Path<ActionId>) -> Result<HttpResponse> {
    let action = ActionRef { id: *id, controller_id: None };
    let list_params = ListParams::from_limit(MAX_ENTRIES);
    let query = request.run_blocking(move |app, actor| {
        Ok((
            actions::get_action(app, actor, &action)?,
            actions::list_status_history(app, actor, &action, &list_params)?,
        ))
    });
    let (action_details, history) = query.await?;
    let entries = history.items.into_iter().rev().collect();
    request.render_page(&ActionPage::new(action_details, entries, request.actor.now()))
}

#[post("/actions/{id}/{command}", name = "command_action")]
async fn execute_action_command(
    request: ConsoleRequest,
    path: Path<(ActionId, String)>,
    form: Form,
) -> Result<HttpResponse> {
    let (id, command) = path.into_inner();
    let action = ActionRef { id, controller_id: None };
    let operation = move |app: &_, actor: &_| {
        let message = match command.as_str() {
            "retry" => {
                let input = RetryInput { reason: form.get_text("reason"), ..RetryInput::default() };
                let idempotency_key = form.with_value("action", id).compute_idempotency_key();
                retries::retry_action(
                    app,
                    actor,
                    &action,
                    input,
                    idempotency_key.as_ref(),
                    |_| Ok(().into()),
                )?;
                "Retry requested. The update is offered to the device again."
            }
            "cancel" => {
                if actions::cancel_action(app, actor, &action, false)?.action.is_canceling() {
                    "Cancellation requested. Waiting for the device to confirm."
                } else {
                    "Canceled."
                }
            }
            "abandon" => actions::cancel_action(app, actor, &action, true)
                .map(|_| "Canceled without confirmation from the device.")?,
            "force" => actions::force_action(app, actor, &action).map(
                |_| "The action is now forced. The device is instructed to install immediately.",
            )?,
            _ => return Err(DomainError::not_found("Command", command).into()),
        };
        Ok(message.to_owned())
    };
    request.execute_command(Link::from_action_id(id).href, operation).await
}
