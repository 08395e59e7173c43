//! Polls and fetches of a device, which start attempts if the guards admit them.

use super::{IdGenerator, TargetAggregate};
use crate::domain::action::spec::DeploymentInstructions;
use crate::domain::action::state::ActionState;
use crate::domain::action::verification::PollCheck;
use crate::domain::action::{Action, ActionEvent, DeviceActivity, build_not_offered_error};
use crate::domain::action_source::admission::AdmissionRequest;
use crate::domain::action_source::guards::Guards;
use crate::domain::audit::AuditStamp;
use crate::domain::error::DomainError;
use crate::domain::ids::{ActionId, AttemptId};
use crate::domain::poll_instruction::PollInstruction;
use crate::domain::poll_state::{PollResponse, PollState};
use crate::domain::update_status::UpdateStatus;

impl TargetAggregate {
    pub fn compute_poll_instruction(&self) -> Option<PollInstruction> {
        match self.state.install_record.awaited_attempt() {
            Some(awaited) => Some(PollInstruction::AwaitResult { id: awaited.id, max_sleep: None }),
            None => self.find_current_action().and_then(PollInstruction::from_action),
        }
    }

    pub fn compute_poll_state(&self) -> PollState {
        let is_awaiting = self.state.install_record.awaited_attempt().is_some();
        let checks = self.iter_monitored_actions().map(Action::compute_poll_check);
        let mut check = checks.fold(PollCheck::default(), PollCheck::merge);
        // SWUpdate ignores a deployment in a response that also requests the attributes.
        check.request_attributes_at.take_if(|_| self.iter_active_actions().next().is_some());
        PollState {
            instruction: self.compute_poll_instruction(),
            request: self
                .find_current_action()
                .filter(|_| !is_awaiting)
                .and_then(AdmissionRequest::from_action),
            check,
        }
    }

    /// Returns whether a poll or a fetch can need the guards of an action.
    pub fn has_guarded_action(&self) -> bool {
        self.iter_active_actions().any(|action| AdmissionRequest::from_action(action).is_some())
    }

    /// Handles a poll: registers an `Unknown` target, verifies its installation, and offers or
    /// holds the attempt that is due.
    pub fn handle_poll<C: IdGenerator>(
        &mut self,
        guards: &mut Guards<'_>,
        id_generator: &mut C,
        stamp: AuditStamp<'_>,
    ) -> Result<PollResponse, C::Error> {
        if self.state.status == UpdateStatus::Unknown {
            self.state.status = UpdateStatus::Registered;
        }
        let now = stamp.timestamp;
        let due_actions =
            self.iter_monitored_actions().filter(|action| action.compute_poll_check().is_due(now));
        for id in due_actions.map(|action| action.id).collect::<Vec<_>>() {
            self.apply_event(id, ActionEvent::Poll, stamp)?;
        }
        loop {
            let state = self.compute_poll_state();
            let gate = guards.compute_gate(state.request);
            match self.find_current_action().filter(|_| state.is_instruction_outdated(&gate, now)) {
                Some(action) => self.advance_action(action.id, guards, id_generator, stamp)?,
                None => return Ok(state.into_response(&gate, now)),
            }
        }
    }

    /// Offers, holds or ends action `id`, whose poll instruction is outdated.
    fn advance_action<C: IdGenerator>(
        &mut self,
        id: ActionId,
        guards: &mut Guards<'_>,
        id_generator: &mut C,
        stamp: AuditStamp<'_>,
    ) -> Result<(), C::Error> {
        let (action, now) = (self.get_action(id)?, stamp.timestamp);
        let is_retry = matches!(action.state, ActionState::Waiting(_));
        if action.spec.schedule.has_window_expired(id, now) {
            let event = ActionEvent::Cancel("The maintenance window will not open again.");
            return Ok(self.apply_event(id, event, stamp)?);
        }
        if is_retry && action.compute_retry_due_time().is_some_and(|due_at| due_at <= now) {
            return Ok(self.apply_event(
                id,
                ActionEvent::Tick(DeviceActivity::default()),
                stamp,
            )?);
        }
        let permit = match guards.try_admit_attempt(action, now) {
            Ok(permit) => permit,
            Err(refusal) => {
                return Ok(self.apply_event(
                    id,
                    ActionEvent::HoldRetry(refusal.hold_reason()),
                    stamp,
                )?);
            }
        };
        if is_retry {
            self.apply_event(
                id,
                ActionEvent::OfferRetry(AttemptId(id_generator.generate_id()?)),
                stamp,
            )?;
        }
        Ok(permit
            .map_or(Ok(()), |permit| self.apply_event(id, ActionEvent::Admit(&permit), stamp))?)
    }

    /// Records that the device fetched the deployment of attempt `id`, and returns its
    /// instructions. The guards decide again, because they may have changed since the poll.
    pub fn fetch_deployment(
        &mut self,
        id: AttemptId,
        guards: &mut Guards<'_>,
        stamp: AuditStamp<'_>,
    ) -> Result<DeploymentInstructions, DomainError> {
        let action = self.get_action_by_attempt_id(id)?;
        if self.state.install_record.awaited_attempt().is_some_and(|awaited| awaited.id == id) {
            return Ok(DeploymentInstructions::SKIP);
        }
        let (action_id, instructions) = (action.id, action.compute_instructions(stamp.timestamp));
        if action.attempt_id == id && action.current_attempt().is_some() {
            let decision = guards.try_admit_attempt(action, stamp.timestamp);
            if let Some(permit) = decision.map_err(|_| build_not_offered_error(id, "deployment"))? {
                self.apply_event(action_id, ActionEvent::Admit(&permit), stamp)?;
            }
        }
        self.apply_event(action_id, ActionEvent::Fetch(id), stamp)?;
        Ok(instructions)
    }
}
