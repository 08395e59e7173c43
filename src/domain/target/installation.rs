//! Tracking of a target's installed set and of whether that value is uncertain.
//!
//! [`InstallRecord`] is stored as JSON, so changing a serialized field name requires a migration.

use super::TargetState;
use crate::domain::action::{Action, ActionEvent};
use crate::domain::ids::{ActionId, AttemptId, DistributionSetId};
use crate::domain::time::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Installation {
    pub set: DistributionSetId,
    pub action: ActionId,
    /// `None` if the action was deleted or canceled, in which case `installedBase` has no link.
    #[serde(rename = "device_id")]
    pub attempt_id: Option<AttemptId>,
    #[serde(rename = "at")]
    pub installed_at: Timestamp,
}

/// The state that is required to interpret later feedback about the installed set.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InstallRecord {
    /// The state before the latest installation. `None` unless an attempt installed the current
    /// set.
    pub previous: Option<PreviousInstallation>,
    /// The result of [`TargetState::find_replaced_set`] before the installed set was reinstalled.
    pub replaced_before_reinstall: Option<(DistributionSetId, Timestamp)>,
    /// The attempt to which start-up feedback is attributed.
    pub unreported: Option<UnreportedAttempt>,
    /// Whether an image other than the installed set's may be running, regardless of `unreported`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_unconfirmed_image: bool,
    /// The highest action id that a start-up success cannot finish, until the device starts a new
    /// attempt. If the response is lost, SWUpdate resends that feedback for the attempt id that is
    /// offered next.
    pub start_up_success_up_to: Option<ActionId>,
    /// Whether the installing action was withdrawn before it succeeded, so a fallback is not
    /// retried.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_installed_action_withdrawn: bool,
    /// Whether the verification of the installing action can still change, so it must be loaded.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_verification_open: bool,
    /// The latest action that was assigned with `reinstall`.
    pub reinstall_action: Option<ActionId>,
    /// A digest of the latest failure feedback, used to detect duplicates.
    pub last_failure_digest: Option<u64>,
}

/// The state that a fallback restores.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PreviousInstallation {
    pub installed: Option<Installation>,
    pub is_uncertain: bool,
}

/// An attempt that began and then ended without a result from the device.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct UnreportedAttempt {
    pub id: AttemptId,
    pub action: ActionId,
    pub set: DistributionSetId,
    /// Whether the device reported any progress.
    #[serde(rename = "progressed")]
    pub has_progress: bool,
    /// Whether the device reported that the image is written.
    pub image_written: bool,
    /// Whether the attempt timed out and neither the device nor an operator has since discarded its
    /// result.
    pub is_result_expected: bool,
}

impl UnreportedAttempt {
    /// Returns the record to keep if `event` ends the current attempt of `action`. Returns `None`
    /// if the attempt has not begun or `event` is its result.
    pub(super) fn from_begun_action(action: &Action, event: ActionEvent<'_>) -> Option<Self> {
        let is_result = match event {
            ActionEvent::Feedback { feedback, .. } | ActionEvent::LateResult { feedback, .. } => {
                feedback.is_failure() || feedback.is_installation()
            }
            event => matches!(event, ActionEvent::AlreadyInstalled),
        };
        let attempt = action.current_attempt().filter(|_| action.has_begun() && !is_result)?;
        Some(Self {
            id: action.attempt_id,
            action: action.id,
            set: action.spec.set,
            has_progress: attempt.has_progress,
            image_written: attempt.awaiting_reboot,
            is_result_expected: matches!(event, ActionEvent::Tick(_)),
        })
    }
}

impl InstallRecord {
    /// Returns the timed-out attempt that remains offered so that the device can report its result.
    pub fn awaited_attempt(&self) -> Option<UnreportedAttempt> {
        self.unreported.filter(|attempt| attempt.image_written && attempt.is_result_expected)
    }

    pub fn previous_set(&self) -> Option<DistributionSetId> {
        Some(self.previous?.installed?.set)
    }

    /// Stops offering the unreported attempt if it satisfies `predicate`.
    pub(super) fn stop_awaiting_result(
        &mut self,
        predicate: impl FnOnce(&UnreportedAttempt) -> bool,
    ) {
        if let Some(attempt) = self.unreported.as_mut().filter(|attempt| predicate(attempt)) {
            attempt.is_result_expected = false;
        }
    }

    /// Records progress on a new attempt, so that a later start-up failure is attributed to that
    /// attempt.
    pub(super) fn record_progress(&mut self) {
        self.start_up_success_up_to = None;
        if let Some(attempt) = &mut self.unreported {
            self.has_unconfirmed_image |= std::mem::take(&mut attempt.image_written);
        }
    }

    /// Clears `unreported`, so that no later feedback is attributed to that attempt.
    pub(super) fn discard_unreported_attempt(&mut self) {
        self.has_unconfirmed_image |=
            self.unreported.take().is_some_and(|attempt| attempt.image_written);
    }
}

impl TargetState {
    /// Returns the other set that the installed set replaced, and the time at which it did.
    pub fn find_replaced_set(&self) -> Option<(DistributionSetId, Timestamp)> {
        let (installed, record) = (self.installed?, &self.install_record);
        let previous_set = record.previous_set().filter(|set| *set != installed.set);
        previous_set.map(|set| (set, installed.installed_at)).or(record.replaced_before_reinstall)
    }

    pub(super) fn record_unreported_attempt(&mut self, attempt: UnreportedAttempt) {
        self.installed_uncertain = true;
        let record = &mut self.install_record;
        // SWUpdate fetches every deployment, but starts none while a written image awaits a reboot.
        if attempt.has_progress
            || record.unreported.is_none_or(|earlier_attempt| !earlier_attempt.has_progress)
        {
            record.discard_unreported_attempt();
            record.unreported = Some(attempt);
        }
    }

    pub(super) fn record_installation(&mut self, installation: Installation) {
        let is_reinstall =
            self.installed.is_some_and(|installed| installed.set == installation.set);
        self.install_record.replaced_before_reinstall =
            self.find_replaced_set().filter(|_| is_reinstall);
        self.install_record.discard_unreported_attempt();
        let is_uncertain = self.install_record.has_unconfirmed_image;
        let installed = self.installed.replace(installation);
        self.install_record.previous = Some(PreviousInstallation { installed, is_uncertain });
        self.confirm_installation();
    }

    /// Marks the installed set as uncertain, after the device contradicted it without a recordable
    /// installation.
    pub(super) fn mark_installation_uncertain(&mut self) {
        self.installed_uncertain = true;
        self.install_record.has_unconfirmed_image = true;
    }

    pub(super) fn confirm_installation(&mut self) {
        self.installed_uncertain = false;
        self.install_record.has_unconfirmed_image = false;
        self.install_record.unreported = None;
    }

    /// Records that the device runs the image from before its latest attempt. That image is
    /// `installed`, unless an earlier attempt wrote another image.
    pub(super) fn confirm_fallback(&mut self) {
        self.install_record.discard_unreported_attempt();
        self.installed_uncertain = self.install_record.has_unconfirmed_image;
    }

    /// Reverts the latest installation.
    pub(super) fn restore_previous_installation(&mut self) {
        let previous = self.install_record.previous.take();
        self.installed = previous.and_then(|previous| previous.installed);
        self.install_record.has_unconfirmed_image |=
            previous.is_none_or(|installation| installation.is_uncertain);
        self.confirm_fallback();
    }

    /// Removes the references to the deleted action `id`, so that no poll response links to it.
    pub(super) fn unlink_action(&mut self, id: ActionId) {
        let previous = self
            .install_record
            .previous
            .as_mut()
            .and_then(|previous_installation| previous_installation.installed.as_mut());
        for installation in self.installed.as_mut().into_iter().chain(previous) {
            installation.attempt_id.take_if(|_| installation.action == id);
        }
        self.install_record.stop_awaiting_result(|attempt| attempt.action == id);
    }
}
