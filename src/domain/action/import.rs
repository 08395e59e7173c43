//! Import of actions from another server.

use super::Action;
use super::spec::ActionSpec;
use super::state::{ActionState, Attempt, CancellationState, FetchState, Status};
use super::status_history::StatusEntryType;
use crate::domain::audit::{AuditFields, AuditStamp};
use crate::domain::ids::ActionId;
use crate::domain::retry::failure_cause::AttemptMessages;
use crate::domain::retry::history::{EndedAttempt, Outcome};
use crate::domain::string_enum::StringEnum;

/// The state of an action on the server that it is imported from.
#[derive(Debug, Clone)]
pub struct ImportedAction {
    pub id: ActionId,
    pub spec: ActionSpec,
    pub status: Status,
    /// The messages and status code from the device's feedback, if available.
    pub messages: AttemptMessages,
    pub audit: AuditFields,
}

impl Action {
    /// Sets the action to the state of `imported`. Produces no
    /// [`ActionEffect`](super::ActionEffect), because the other server has already applied the
    /// effects.
    pub fn apply_imported_state(&mut self, imported: ImportedAction, stamp: AuditStamp<'_>) {
        let ImportedAction { spec, status, messages, audit, .. } = imported;
        self.spec = spec;
        self.audit = AuditFields { last_modified_by: stamp.username.to_owned(), ..audit };
        self.last_status_code = messages.last_code;
        if self.status() == status {
            return;
        }
        // The device may already be installing, so its next feedback must apply to this attempt.
        let begun_attempt = Attempt {
            fetch_state: FetchState::Install,
            begun_at: Some(self.audit.last_modified_at),
            has_feedback: true,
            has_progress: true,
            ..Attempt::default()
        };
        self.state = match status {
            Status::Scheduled => ActionState::Scheduled,
            Status::WaitForConfirmation => ActionState::Unconfirmed,
            Status::Running => ActionState::new_attempt(),
            Status::Retrieved => ActionState::Attempt(begun_attempt),
            Status::Canceling => ActionState::Attempt(Attempt {
                cancellation: CancellationState::Requested,
                ..begun_attempt
            }),
            terminal_status => ActionState::from_terminal_status(terminal_status, None),
        };
        if status == Status::Error {
            let (failure, failed_at) = (messages.classify_failure(), self.audit.last_modified_at);
            self.retries.history = vec![
                EndedAttempt::new(1, self.attempt_id, Outcome::Failed, failed_at)
                    .with_failure(&failure),
            ];
        }
        let entry_type = StatusEntryType::parse(status.as_str()).unwrap_or_default();
        self.status_history.append_server_message(
            entry_type,
            "Imported in this state.",
            stamp.timestamp,
        );
    }
}
