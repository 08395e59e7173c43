//! Attribution of feedback to an attempt, and its effect on the installed set.

use super::{Installation, TargetAggregate, TargetEvent, UnreportedAttempt};
use crate::domain::action::{Action, ActionEffect, ActionEvent};
use crate::domain::audit::AuditStamp;
use crate::domain::error::DomainError;
use crate::domain::feedback::{ActionFeedback, FeedbackDetails};
use crate::domain::ids::{AttemptId, DistributionSetId};
use crate::domain::update_status::UpdateStatus;
use sha2::{Digest, Sha256};

impl TargetAggregate {
    /// Applies `feedback` that the device sent for attempt `id`. If `may_retry_installed` is false,
    /// a fallback from [`Self::find_installed_action`] is not retried.
    pub fn apply_feedback(
        &mut self,
        id: AttemptId,
        feedback: &ActionFeedback,
        may_retry_installed: bool,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        let digest = feedback.is_failure().then(|| compute_digest(id, feedback));
        let record = &self.state.install_record;
        let contradicts_success = digest
            .is_some_and(|digest_value| Some(digest_value) != record.last_failure_digest)
            && self.find_installed_action().and_then(Action::find_installing_attempt) == Some(id);
        let current_action = self.iter_active_actions().find(|action| action.attempt_id == id);
        let attempt = current_action.and_then(Action::current_attempt);

        if let Some(unreported) = record.unreported.filter(|attempt| attempt.id == id) {
            self.apply_late_result(unreported, feedback, stamp)?;
        } else if attempt.is_some_and(|attempt| !attempt.has_progress)
            && feedback.is_start_up_feedback()
        {
            self.apply_start_up_feedback(id, feedback, stamp)?;
        } else if contradicts_success && self.can_fall_back() {
            self.state.restore_previous_installation();
            self.apply_fallback(id, &feedback.details, may_retry_installed, stamp)?;
        } else {
            if attempt.is_some() && feedback.indicates_progress() {
                self.state.install_record.record_progress();
            } else if contradicts_success {
                self.state.mark_installation_uncertain();
            }
            self.apply_attempt_feedback(id, feedback, stamp)?;
        }
        let record = &mut self.state.install_record;
        record.last_failure_digest = digest.or(record.last_failure_digest);
        Ok(())
    }

    /// Returns the action that installed the target's set, if that action is loaded.
    pub fn find_installed_action(&self) -> Option<&Action> {
        self.find_loaded_action(self.state.installed?.action)
    }

    /// Records that the device reports `set` as installed. Returns whether the state changed, or
    /// `None` if `set` is neither the installed nor the previous set. The newest action must be
    /// loaded.
    pub fn confirm_running_set(
        &mut self,
        set: DistributionSetId,
        may_retry_installed: bool,
        stamp: AuditStamp<'_>,
    ) -> Result<Option<bool>, DomainError> {
        self.assert_newest_action_loaded();
        if self.state.installed.is_some_and(|installed| installed.set == set) {
            // A written image becomes the running image only after the reboot.
            let resolves_uncertainty = self.state.installed_uncertain
                && self.state.install_record.awaited_attempt().is_none()
                && !self.iter_active_actions().any(Action::has_begun);
            if resolves_uncertainty {
                self.state.confirm_installation();
                self.finish_redundant_action(stamp)?;
            }
            return Ok(Some(resolves_uncertainty));
        }
        let is_fallback =
            self.state.install_record.previous_set() == Some(set) && self.can_fall_back();
        let attempt = self.find_installed_action().and_then(Action::find_installing_attempt);
        if attempt.is_none() || !is_fallback {
            // While an action is active, `set` is not recorded, but it contradicts the installed
            // set.
            if self.state.installed.is_some() && self.iter_active_actions().next().is_some() {
                self.state.mark_installation_uncertain();
            }
            return Ok(None);
        }
        self.fall_back_from_installed_set(
            "The device runs its previous set.",
            may_retry_installed,
            stamp,
        )?;
        self.state.confirm_installation();
        Ok(Some(true))
    }

    /// Applies a fallback that the server has detected, with `message` in place of feedback.
    pub(super) fn fall_back_from_installed_set(
        &mut self,
        message: &str,
        may_retry: bool,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        let Some(id) = self.find_installed_action().and_then(Action::find_installing_attempt)
        else {
            return Ok(());
        };
        self.state.restore_previous_installation();
        let details =
            FeedbackDetails { messages: vec![message.to_owned()], ..FeedbackDetails::default() };
        self.apply_fallback(id, &details, may_retry, stamp)
    }

    pub(super) fn can_fall_back(&self) -> bool {
        self.state.installed.map(|installed| installed.action) == self.state.newest_action
    }

    fn apply_fallback(
        &mut self,
        id: AttemptId,
        feedback_details: &FeedbackDetails,
        may_retry: bool,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        let may_retry = may_retry && !self.state.install_record.is_installed_action_withdrawn;
        self.events.push(TargetEvent::Effect(ActionEffect::Fallback));
        self.apply_event(
            self.get_action_by_attempt_id(id)?.id,
            ActionEvent::Fallback { details: feedback_details, may_retry },
            stamp,
        )
    }

    /// Applies `feedback` to attempt `id`, without attributing it to another attempt.
    fn apply_attempt_feedback(
        &mut self,
        id: AttemptId,
        feedback: &ActionFeedback,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        let action = self.get_action_by_attempt_id(id)?;
        let has_rebooted = action.attempt_id == id && action.is_awaiting_reboot();
        let (action, is_newest_action) = (action.id, self.state.newest_action == Some(action.id));
        if has_rebooted && feedback.is_start_up_failure() {
            self.events.push(TargetEvent::Effect(ActionEffect::Fallback));
            self.state.confirm_fallback();
        } else if has_rebooted && feedback.is_start_up_success() {
            self.state.install_record.start_up_success_up_to = self.state.newest_action;
        }
        self.apply_event(action, ActionEvent::Feedback { id, feedback, is_newest_action }, stamp)
    }

    /// Attributes start-up `feedback`, which SWUpdate sends for the offered attempt `id` before it
    /// starts that attempt.
    fn apply_start_up_feedback(
        &mut self,
        id: AttemptId,
        feedback: &ActionFeedback,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        let action = self.get_action_by_attempt_id(id)?;
        let (offered_id, set) = (action.id, action.spec.set);
        let is_duplicate = Some(offered_id) <= self.state.install_record.start_up_success_up_to;
        let action_in_progress = self.iter_active_actions().find(|other| {
            other.has_begun() && other.current_attempt().is_some_and(|attempt| attempt.has_progress)
        });
        let unreported = self.state.install_record.unreported;

        if feedback.is_start_up_success() {
            match (action_in_progress, unreported) {
                (Some(other), _) => {
                    self.apply_attempt_feedback(other.attempt_id, feedback, stamp)?
                }
                (None, Some(earlier_attempt)) if earlier_attempt.set != set => {
                    self.apply_late_result(earlier_attempt, feedback, stamp)?
                }
                (None, None) if is_duplicate => {}
                (None, _) => {
                    self.state.install_record.unreported = None;
                    return self.apply_attempt_feedback(id, feedback, stamp);
                }
            }
            if self.get_action(offered_id)?.is_active() {
                self.apply_event(offered_id, ActionEvent::EarlierResult(&feedback.details), stamp)?;
            }
        } else {
            self.apply_attempt_feedback(id, feedback, stamp)?;
            match unreported {
                Some(earlier_attempt) if earlier_attempt.image_written && feedback.is_failure() => {
                    self.apply_late_result(earlier_attempt, feedback, stamp)?
                }
                _ => return Ok(()),
            }
        }
        // The attempt is marked as begun only because SWUpdate fetched it to send this feedback.
        let action = self.get_action(offered_id)?;
        if action.is_active() && !action.is_canceling() && self.is_redundant(action) {
            self.finish_action_as_installed(offered_id, stamp)?;
        }
        Ok(())
    }

    fn apply_late_result(
        &mut self,
        attempt: UnreportedAttempt,
        feedback: &ActionFeedback,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        let UnreportedAttempt { id, action, set, image_written, .. } = attempt;
        let is_fallback = image_written && feedback.is_start_up_failure();
        let record = &mut self.state.install_record;
        if is_fallback || feedback.is_installation() {
            record.unreported = None;
            if feedback.is_start_up_success() {
                record.start_up_success_up_to = self.state.newest_action;
            }
        } else if feedback.is_failure() {
            record.discard_unreported_attempt();
        } else {
            record.unreported = Some(UnreportedAttempt {
                has_progress: true,
                image_written: image_written || feedback.is_awaiting_reboot(),
                is_result_expected: attempt.is_result_expected
                    && !(image_written && feedback.is_final()),
                ..attempt
            });
        }
        if is_fallback {
            self.events.push(TargetEvent::Effect(ActionEffect::Fallback));
            self.state.confirm_fallback();
        }
        // The action of the unreported attempt is always loaded, unless it has been deleted.
        if self.find_loaded_action(action).is_some() {
            self.apply_event(action, ActionEvent::LateResult { id, feedback, is_fallback }, stamp)?;
        }
        if feedback.is_installation() && self.state.installed_uncertain {
            self.verify_replaced_installation(action, stamp)?;
            let state = &mut self.state;
            state.record_installation(Installation {
                set,
                action,
                attempt_id: None,
                installed_at: stamp.timestamp,
            });
            state.request_attributes = true;
            if state.status == UpdateStatus::InSync {
                state.assigned_set = Some(set);
            }
        }
        self.finish_redundant_action(stamp)
    }
}

fn compute_digest(id: AttemptId, feedback: &ActionFeedback) -> u64 {
    let FeedbackDetails { code, messages, .. } = &feedback.details;
    let hash = Sha256::digest(serde_json::json!([id, code, messages]).to_string());
    hash[..8].iter().fold(0, |digest, byte| digest << 8 | u64::from(*byte))
}
