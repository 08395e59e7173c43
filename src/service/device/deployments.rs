//! Device operations on actions: fetch, feedback, cancellation and confirmation.

use super::RegisteredDevice;
use crate::domain::action::spec::{ActionSpec, DeploymentInstructions};
use crate::domain::action::state::{ActionState, Status};
use crate::domain::action::status_history::{SERVER_PREFIX, StatusEntry};
use crate::domain::action::{Action, ActionEvent};
use crate::domain::action_source::admission::AdmissionRequest;
use crate::domain::assignment::Assignment;
use crate::domain::audit::DEVICE_USERNAME;
use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::feedback::{ActionFeedback, FeedbackDetails};
use crate::domain::ids::{ActionId, AttemptId, DistributionSetId};
use crate::domain::time::Timestamp;
use crate::domain::validation;
use crate::service::Result;
use crate::service::catalog::compatibility::validate_compatibility;
use crate::service::catalog::distribution_sets::lock_set_for_assignment;
use crate::service::unit_of_work::TargetHandle;
use crate::store::actions::status_history;
use crate::store::catalog::distribution_sets;
use crate::store::targets::aggregate::{LoadOptions, TargetAggregates};
use std::sync::Arc;

/// The device API resource through which a device reads an action.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum DeploymentResource {
    Confirmation,
    Deployment,
    Installed,
}

#[derive(Debug, Clone)]
pub struct Deployment {
    pub id: AttemptId,
    pub instructions: DeploymentInstructions,
    pub set: Arc<DistributionSet>,
    pub history: Option<ActionHistory>,
}

#[derive(Debug, Clone)]
pub struct ActionHistory {
    pub status: Status,
    /// Ordered from newest to oldest.
    pub messages: Vec<String>,
}

/// The action fields that a [`Deployment`] is built from.
struct ActionSummary {
    action: ActionId,
    attempt_id: AttemptId,
    set: DistributionSetId,
    status: Status,
    instructions: DeploymentInstructions,
}

impl ActionSummary {
    fn from_action(action: &Action, now: Timestamp) -> Self {
        let instructions = action.spec.schedule.compute_instructions(action.id, now);
        Self {
            action: action.id,
            attempt_id: action.attempt_id,
            set: action.spec.set,
            status: action.status(),
            instructions,
        }
    }
}

fn apply_attempt_event(
    handle: &mut TargetHandle<'_, '_>,
    id: AttemptId,
    event: ActionEvent<'_>,
) -> Result<()> {
    let action = handle.target.get_action_by_attempt_id(id)?.id;
    Ok(handle.target.apply_event(action, event, handle.stamp)?)
}

impl RegisteredDevice {
    /// Returns attempt `id` as `resource` shows it, with up to `max_messages` history messages.
    pub async fn get_deployment(
        &self,
        resource: DeploymentResource,
        attempt_id: AttemptId,
        max_messages: usize,
    ) -> Result<Deployment> {
        let load_options = LoadOptions::from_attempt(self.id(), attempt_id);
        let summary = match resource {
            DeploymentResource::Deployment => {
                let fetched = self.update_target(load_options, move |mut handle| {
                    let instructions = handle.fetch_deployment(attempt_id)?;
                    let action = handle.target.get_action_by_attempt_id(attempt_id)?;
                    Ok(ActionSummary {
                        attempt_id,
                        instructions,
                        ..ActionSummary::from_action(action, handle.stamp.timestamp)
                    })
                });
                fetched.await?
            }
            _ => self.read_action_summary(resource, load_options, attempt_id).await?,
        };
        let history = match max_messages {
            0 => None,
            _ => self.load_action_history(&summary, max_messages).await?,
        };
        let set = self.tenant.get_set(&self.app, summary.set).await?;
        Ok(Deployment { id: summary.attempt_id, instructions: summary.instructions, set, history })
    }

    async fn read_action_summary(
        &self,
        resource: DeploymentResource,
        load_options: LoadOptions,
        id: AttemptId,
    ) -> Result<ActionSummary> {
        let targets = self
            .app
            .spawn_blocking(move |app| {
                app.read_snapshot(|conn| {
                    Ok(TargetAggregates::load_unlocked(conn, &[load_options])?)
                })
            })
            .await?;
        let target = targets
            .get_target(load_options.target)
            .ok_or_else(|| DomainError::not_found("Action", id))?;
        let action = target.get_action_by_attempt_id(id)?;
        let (is_visible, rejection_reason) = match resource {
            DeploymentResource::Confirmation => {
                let is_held = AdmissionRequest::is_action_held(action, &self.tenant.gates);
                (
                    action.state == ActionState::Unconfirmed && !is_held,
                    "is not waiting for confirmation",
                )
            }
            _ => (
                !action.is_active() && action.status() != Status::Canceled,
                "is active or canceled",
            ),
        };
        if is_visible {
            Ok(ActionSummary::from_action(action, self.app.now()))
        } else {
            Err(DomainError::new(ErrorKind::NotFound, format!("Action {id} {rejection_reason}."))
                .into())
        }
    }

    async fn load_action_history(
        &self,
        summary: &ActionSummary,
        max_messages: usize,
    ) -> Result<Option<ActionHistory>> {
        let ActionSummary { action, attempt_id, status, .. } = *summary;
        let entries = self
            .app
            .spawn_blocking(move |app| {
                app.read_snapshot(|conn| {
                    Ok(status_history::list_entries_for_attempt(conn, action, attempt_id)?)
                })
            })
            .await?;
        let lines =
            entries.iter().flat_map(|entry| StatusEntry::format_messages(entry).into_iter().rev());
        let messages: Vec<String> =
            lines.filter(|line| !line.starts_with(SERVER_PREFIX)).take(max_messages).collect();
        Ok((!messages.is_empty()).then_some(ActionHistory { status, messages }))
    }

    pub async fn submit_feedback(&self, id: AttemptId, feedback: ActionFeedback) -> Result<()> {
        let load_options = LoadOptions {
            include_attempt_messages: feedback.is_failure(),
            ..LoadOptions::from_attempt(self.id(), id)
        };
        let applied = self.update_target(load_options, move |mut handle| {
            let may_retry = feedback.is_failure() && handle.can_retry_installed_set()?;
            Ok(handle.target.apply_feedback(id, &feedback, may_retry, handle.stamp)?)
        });
        applied.await
    }

    pub async fn fetch_cancellation(&self, id: AttemptId) -> Result<()> {
        self.update_attempt(id, move |handle| {
            apply_attempt_event(handle, id, ActionEvent::FetchCancel(id))
        })
        .await
    }

    pub async fn submit_cancel_feedback(
        &self,
        id: AttemptId,
        feedback: ActionFeedback,
    ) -> Result<()> {
        self.update_attempt(id, move |handle| {
            apply_attempt_event(handle, id, ActionEvent::CancelFeedback(id, &feedback))
        })
        .await
    }

    pub async fn submit_confirmation(
        &self,
        id: AttemptId,
        confirmed: bool,
        remarks: FeedbackDetails,
    ) -> Result<()> {
        self.update_attempt(id, move |handle| {
            apply_attempt_event(handle, id, ActionEvent::Confirm { confirmed, details: &remarks })
        })
        .await
    }

    async fn update_attempt(
        &self,
        id: AttemptId,
        operation: impl Fn(&mut TargetHandle<'_, '_>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.update_target(LoadOptions::from_attempt(self.id(), id), move |mut handle| {
            operation(&mut handle)
        })
        .await
    }

    /// Records that the device runs the set with `name` and `version`. Returns whether that changed
    /// the stored state.
    pub async fn record_installed_set(&self, name: String, version: String) -> Result<bool> {
        validation::validate_required_text("name", &name, validation::MAX_NAME_LENGTH)?;
        validation::validate_required_text("version", &version, validation::MAX_VERSION_LENGTH)?;
        let (tenant, target) = (Arc::clone(&self.tenant), self.id());
        let recorded = self.app.spawn_blocking(move |app| {
            app.begin_unaudited().with_tenant_lock(tenant.id).run(|tx| {
                let candidates = distribution_sets::find_sets_by_name_and_version(
                    tx.conn, tenant.id, &name, &version,
                )?;
                let best_match = candidates.iter().min_by_key(|(_, set)| {
                    (set.deleted, (&set.name, &set.version) != (&name, &version))
                });
                let set = best_match
                    .ok_or_else(|| {
                        DomainError::not_found("Distribution set", format!("{name}:{version}"))
                    })?
                    .0;
                tx.update_target(
                    LoadOptions {
                        include_newest_action: true,
                        ..LoadOptions::new_for_assignment(target)
                    },
                    DEVICE_USERNAME,
                    |mut handle| {
                        let may_retry = !handle.target.has_installed(set)
                            && handle.can_retry_installed_set()?;
                        // Reporting the same set after a failed update must neither hide the failure
                        // nor prevent its retry.
                        if let Some(has_changed) =
                            handle.target.confirm_running_set(set, may_retry, handle.stamp)?
                        {
                            return Ok(has_changed);
                        }
                        let conn = &mut *handle.id_allocator.conn;
                        let locked_set = lock_set_for_assignment(
                            conn,
                            tenant.id,
                            set,
                            &tenant.settings,
                            handle.stamp,
                        )?;
                        validate_compatibility(conn, &locked_set, &[target])?;
                        let assignment = Assignment::new(
                            ActionSpec::new_forced(set),
                            None,
                            false,
                            &tenant.settings,
                        );
                        Ok(handle
                            .target
                            .record_offline_installation(
                                &assignment,
                                handle.id_allocator,
                                handle.stamp,
                            )?
                            .is_some())
                    },
                )
            })
        });
        recorded.await
    }
}
