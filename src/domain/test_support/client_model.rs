//! Models of the DDI clients, which track the distribution set that a device actually runs.
//!
//! Cases that the server cannot detect are omitted; `docs/installed-set.md` lists them.

use super::{InMemoryIdCounter, build_assignment, build_feedback};
use crate::domain::action::ActionEvent;
use crate::domain::action::spec::HandlingType;
use crate::domain::action_source::guards::Guards;
use crate::domain::audit::AuditStamp;
use crate::domain::error::DomainError;
use crate::domain::feedback::Execution::{self, Closed, Proceeding, Rejected};
use crate::domain::feedback::FinishedResult;
use crate::domain::ids::{AttemptId, DistributionSetId};
use crate::domain::poll_instruction::PollInstruction;
use crate::domain::target::TargetAggregate;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ClientKind {
    /// Sends its result after the reboot, for the attempt id that is offered at that time.
    Swupdate,
    /// SWUpdate 2023.12 and later, which sends the result for the attempt id that it installed.
    SwupdateWithStoredId,
    /// Sends its result before the reboot. A script sends `PUT installedBase` after a fallback.
    Rauc,
    /// Sends only success feedback, when the attempt id that it installed is offered again.
    Zephyr,
}

/// The outcome of an attempt during a single poll cycle.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CycleOutcome {
    Unfinished,
    Fails,
    Installs,
    FallsBack,
}

#[derive(Debug, Clone, Copy)]
struct Image {
    id: AttemptId,
    set: DistributionSetId,
    boots: bool,
}

#[derive(Debug, Clone)]
pub struct ClientModel {
    pub kind: ClientKind,
    pub running: Option<DistributionSetId>,
    /// The feedback for `CycleOutcome::Fails`, which determines the failure cause.
    pub failure_message: &'static str,
    downloading: Option<(AttemptId, DistributionSetId)>,
    /// The image written to the inactive slot.
    staged: Option<Image>,
    /// The last installation, as recorded in the bootloader environment.
    stored_state: Option<Image>,
    has_restarted: bool,
}

/// The server-side domain state that a client accesses during a poll cycle.
pub struct Session<'a> {
    pub device: &'a mut TargetAggregate,
    pub ids: &'a mut InMemoryIdCounter,
    pub guards: Guards<'a>,
    /// Returns whether a fallback may be retried; false for the actions of stopped rollouts.
    pub may_retry_installed: &'a dyn Fn(&TargetAggregate) -> bool,
    pub stamp: AuditStamp<'a>,
}

impl Session<'_> {
    fn send_feedback(
        &mut self,
        id: AttemptId,
        (execution, finished): (Execution, FinishedResult),
        detail: &str,
    ) -> Result<(), DomainError> {
        let may_retry = (self.may_retry_installed)(self.device);
        self.device.apply_feedback(
            id,
            &build_feedback(execution, finished, detail),
            may_retry,
            self.stamp,
        )
    }

    fn send_cancel_feedback(
        &mut self,
        id: AttemptId,
        execution: Execution,
    ) -> Result<(), DomainError> {
        let feedback = build_feedback(execution, FinishedResult::Success, "");
        let action = self.device.get_action_by_attempt_id(id)?.id;
        self.device.apply_event(action, ActionEvent::CancelFeedback(id, &feedback), self.stamp)
    }
}

const SUCCESS: (Execution, FinishedResult) = (Closed, FinishedResult::Success);
const FAILURE: (Execution, FinishedResult) = (Closed, FinishedResult::Failure);
const PROGRESS: (Execution, FinishedResult) = (Proceeding, FinishedResult::None);

impl ClientModel {
    pub fn new(kind: ClientKind) -> Self {
        Self {
            kind,
            running: None,
            failure_message: "HTTP error code 503",
            downloading: None,
            staged: None,
            stored_state: None,
            has_restarted: false,
        }
    }

    /// Returns the set that the device will run after its next reboot.
    pub fn get_next_set(&self) -> Option<DistributionSetId> {
        self.staged.filter(|image| image.boots).map(|image| image.set).or(self.running)
    }

    pub fn reboot(&mut self) {
        self.running = self.get_next_set();
        (self.staged, self.downloading, self.has_restarted) = (None, None, true);
    }

    /// Handles the response to the poll that the caller has just applied.
    pub fn handle_poll_response(
        &mut self,
        session: &mut Session<'_>,
        outcome: CycleOutcome,
    ) -> Result<(), DomainError> {
        let state = session.device.compute_poll_state();
        let gate = session.guards.compute_gate(state.request);
        let instruction = state.into_response(&gate, session.stamp.timestamp).instruction;
        if self.downloading.is_some() {
            return self.continue_download(session, instruction, outcome);
        }
        let has_restarted = std::mem::take(&mut self.has_restarted);
        let startup_image =
            self.stored_state.take_if(|_| has_restarted && self.kind != ClientKind::Zephyr);
        let id = match instruction {
            Some(PollInstruction::Install { id, .. } | PollInstruction::AwaitResult { id, .. }) => {
                id
            }
            Some(PollInstruction::Cancel(id)) => {
                self.stored_state = None;
                return session.send_cancel_feedback(id, Closed);
            }
            _ => return Ok(()),
        };
        let update =
            session.device.fetch_deployment(id, &mut session.guards, session.stamp)?.update;
        if let Some(image) = startup_image {
            let feedback_id =
                if self.kind == ClientKind::SwupdateWithStoredId { image.id } else { id };
            let (status, detail) = if image.boots {
                (SUCCESS, "Update Installed.")
            } else {
                (FAILURE, "Update Failed.")
            };
            return session.send_feedback(feedback_id, status, detail);
        }
        match (self.kind, self.stored_state) {
            (ClientKind::Zephyr, Some(image)) if image.id == id => {
                return session.send_feedback(id, SUCCESS, "");
            }
            (ClientKind::Zephyr, _) => {}
            // SWUpdate ignores offered actions until it reboots.
            (_, Some(_)) => return Ok(()),
            _ if update == HandlingType::Skip => {
                return session.send_feedback(id, SUCCESS, "Skipped Update.");
            }
            _ => session.send_feedback(id, PROGRESS, "Installing Update Chunk Artifacts.")?,
        }
        self.downloading = Some((id, session.device.get_action_by_attempt_id(id)?.spec.set));
        self.continue_download(session, None, outcome)
    }

    fn continue_download(
        &mut self,
        session: &mut Session<'_>,
        instruction: Option<PollInstruction>,
        outcome: CycleOutcome,
    ) -> Result<(), DomainError> {
        let Some((id, set)) = self.downloading.take() else { return Ok(()) };
        // After the download completes, a client ignores or rejects a cancellation.
        match (instruction, outcome, self.kind) {
            (Some(PollInstruction::Cancel(canceled)), CycleOutcome::Unfinished, _) => {
                return session.send_cancel_feedback(canceled, Closed);
            }
            (Some(PollInstruction::Cancel(canceled)), _, ClientKind::Rauc) => {
                session.send_cancel_feedback(canceled, Rejected)?
            }
            _ => {}
        }
        let image = Image { id, set, boots: outcome == CycleOutcome::Installs };
        match (outcome, self.kind) {
            (CycleOutcome::Unfinished, _) => self.downloading = Some((id, set)),
            (CycleOutcome::Fails | CycleOutcome::FallsBack, ClientKind::Zephyr) => {}
            (CycleOutcome::Fails, _) => session.send_feedback(id, FAILURE, self.failure_message)?,
            (_, ClientKind::Zephyr) => (self.running, self.stored_state) = (Some(set), Some(image)),
            (_, ClientKind::Rauc) => {
                session.send_feedback(id, SUCCESS, "Software bundle installed successfully.")?;
                match self.running.filter(|_| !image.boots) {
                    Some(previous) => put_installed_base(session, previous)?,
                    None => self.running = Some(set),
                }
            }
            _ => {
                (self.staged, self.stored_state) = (Some(image), Some(image));
                session.send_feedback(id, PROGRESS, "All Chunks Installed.")?;
            }
        }
        Ok(())
    }
}

/// Models a `PUT installedBase` request for `set`.
fn put_installed_base(
    session: &mut Session<'_>,
    set: DistributionSetId,
) -> Result<(), DomainError> {
    let may_retry = (session.may_retry_installed)(session.device);
    if session.device.confirm_running_set(set, may_retry, session.stamp)?.is_none() {
        let assignment = build_assignment(set.0, None, false, false);
        session.device.record_offline_installation(&assignment, session.ids, session.stamp)?;
    }
    Ok(())
}
