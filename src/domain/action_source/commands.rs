//! Operator commands for action sources.

use super::counts::ActionCounts;
use super::pause::PauseReason;
use super::rollout_group::GroupStatus;
use super::safety_state::SourceSafety;
use super::{ActionSource, ActionSourceKind, DeploymentSpec, SourceInfo, SourceStatus};
use crate::domain::audit::{AuditFields, AuditStamp};
use crate::domain::catalog::ActionCancellationType;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::ids::{SourceId, TenantId};
use crate::domain::retry::circuit_breaker::BreakerState;
use crate::domain::string_enum::{StringEnum, string_enum};
use crate::domain::time::Timestamp;

string_enum! {
    pub enum Command {
        Approve = "approve",
        Deny = "deny",
        Start = "start",
        Pause = "pause",
        Resume = "resume",
        Stop = "stop",
        TriggerNextGroup = "triggerNextGroup",
        ResetBreaker = "resetBreaker",
        Delete = "delete",
    }
}

impl ActionSource {
    /// Creates an action source. Its `id` is 0 until it is stored.
    pub fn new(
        tenant: TenantId,
        kind: ActionSourceKind,
        info: SourceInfo,
        deployment: DeploymentSpec,
        needs_approval: bool,
        stamp: AuditStamp<'_>,
    ) -> Self {
        Self {
            id: SourceId(0),
            tenant,
            kind,
            status: if needs_approval {
                SourceStatus::WaitingForApproval
            } else {
                SourceStatus::Ready
            },
            pause: None,
            info,
            deployment,
            policy: None,
            total_targets: 0,
            counts: ActionCounts::default(),
            breaker: BreakerState::default(),
            safety: SourceSafety::default(),
            cursor: None,
            next_scan_at: None,
            due_at: Some(stamp.timestamp),
            groups: Vec::new(),
            audit: AuditFields::new(stamp),
        }
    }

    /// Applies `command`, or fails if `status` does not permit it. All groups must be loaded.
    pub fn apply_command(
        &mut self,
        command: Command,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        use SourceStatus::*;
        let is_rollout = self.kind == ActionSourceKind::Rollout;
        // A finished rollout can have open actions: retries, fallbacks or unconfirmed
        // cancellations.
        let is_complete = self.status == Finished && self.counts.count_open_actions() == 0;
        match (command, self.status) {
            (Command::Approve | Command::Deny, WaitingForApproval) => {
                self.status = if command == Command::Approve { Ready } else { ApprovalDenied };
                self.info.decided_by = Some(stamp.username.to_owned());
            }
            (Command::Start, Ready) => self.start(stamp.timestamp),
            (Command::Pause, Starting | Running | Finished) if !is_complete => {
                self.pause_with_reason(PauseReason::Operator, stamp.timestamp)
            }
            // The operator's pause replaces one that would end by itself.
            (Command::Pause, Paused) if self.pause_reason() == Some(PauseReason::Silence) => {
                self.pause_with_reason(PauseReason::Operator, stamp.timestamp)
            }
            (Command::Resume, Paused) => self.resume(stamp.timestamp),
            (Command::TriggerNextGroup, Running) if self.find_next_group_index().is_some() => {
                self.start_next_group()
            }
            (Command::ResetBreaker, _) => self.breaker.reset(),
            (Command::Stop, _) if is_rollout && !is_complete && !self.is_withdrawn() => {
                (self.status, self.cursor) = (Stopping, Some(0));
            }
            (Command::Delete, Deleting | Deleted) => {}
            (Command::Delete, _) if is_rollout => (self.status, self.cursor) = (Deleting, Some(0)),
            (Command::Delete, _) => (self.status, self.cursor) = (Deleted, self.pause.map(|_| 0)),
            _ => return Err(self.build_invalid_state_error(command)),
        }
        self.audit.record_modification(stamp);
        self.schedule_evaluation(stamp.timestamp);
        Ok(())
    }

    /// Stops or deletes the action source according to `cancellation_type`, after its set was
    /// deleted or invalidated. All groups must be loaded.
    pub fn handle_set_invalidation(
        &mut self,
        cancellation_type: ActionCancellationType,
        stamp: AuditStamp<'_>,
    ) -> Result<(), DomainError> {
        let has_ended = self.status == SourceStatus::Finished || self.is_withdrawn();
        match (self.kind, cancellation_type) {
            (ActionSourceKind::AutoAssignment, _) => self.apply_command(Command::Delete, stamp),
            (_, ActionCancellationType::Soft) if !has_ended => {
                self.apply_command(Command::Stop, stamp)
            }
            (_, ActionCancellationType::Force) if !has_ended => {
                self.apply_command(Command::Delete, stamp)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn start(&mut self, now: Timestamp) {
        self.status = if self.kind == ActionSourceKind::Rollout {
            SourceStatus::Starting
        } else {
            SourceStatus::Running
        };
        self.groups.iter_mut().for_each(|group| group.status = GroupStatus::Scheduled);
        self.start_next_group();
        self.schedule_full_scan(now);
    }

    fn resume(&mut self, now: Timestamp) {
        self.acknowledge_rate_failures(now);
        if let Some(reason) = self.end_pause(now) {
            self.resume_groups(reason, now);
        }
        self.raise_ramp_up_limit();
    }

    fn build_invalid_state_error(&self, command: Command) -> DomainError {
        let required_state = match command {
            Command::Approve | Command::Deny => "waiting_for_approval",
            Command::Start => "ready",
            Command::Resume => "paused",
            Command::TriggerNextGroup => "running, with a group that has not started",
            Command::Stop => "neither finished nor stopped",
            _ => "running",
        };
        let error_kind = if self.kind == ActionSourceKind::Rollout {
            ErrorKind::RolloutState
        } else {
            ErrorKind::AutoAssignmentState
        };
        let (kind, status) = (self.kind.display_name(), self.status.as_str());
        DomainError::new(
            error_kind,
            format!(
                "{kind} {} is {status}; for {} it must be {required_state}.",
                self.id,
                command.as_str()
            ),
        )
    }
}
