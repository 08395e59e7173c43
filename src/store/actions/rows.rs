//! Converts actions and their attempts to and from table rows.

use super::safety::load_safety_states;
use crate::domain::action::spec::{ActionSpec, ActionType, InstallSchedule};
use crate::domain::action::state::{ActionState, Status};
use crate::domain::action::status_history::{StatusEntryType, StatusHistory};
use crate::domain::action::{Action, ActionOrigin};
use crate::domain::audit::AuditFields;
use crate::domain::ids::{
    ActionId, AttemptId, DistributionSetId, GroupId, PolicyId, SourceId, TargetId, TenantId,
};
use crate::domain::retry::failure_cause::FailureCause;
use crate::domain::retry::history::{EndedAttempt, Outcome};
use crate::domain::retry::{Retries, RetryState};
use crate::domain::time::{Duration, Timestamp};
use crate::store::entity::group_by_key;
use crate::store::schema::{actions, attempts};
use crate::store::sql::bulk::row;
use crate::store::sql::in_list::InListMethods;
use crate::store::sql::type_mapping::{parse_optional_json, serialize_optional_json};
use crate::store::statistics::status_counters::CounterDeltas;
use crate::store::{Conn, Result, retry_policies};
use diesel::prelude::*;

row! {
    pub struct ActionRow in actions, keys = 1 {
        pub id: ActionId,
        tenant_id: TenantId,
        pub target_id: TargetId,
        pub set_id: DistributionSetId,
        source_id: Option<SourceId>,
        group_id: Option<GroupId>,
        migration_step: bool,
        weight: i32,
        force_type: ActionType,
        force_time: Option<Timestamp>,
        maintenance_window: Option<String>,
        status: Status,
        pub ended: bool,
        phase: Option<String>,
        pub device_id: Option<AttemptId>,
        last_status_code: Option<i32>,
        policy_id: Option<PolicyId>,
        retry_state: Option<RetryState>,
        retry_count: i32,
        automatic_retries: i32,
        deadline_from: Option<Timestamp>,
        last_retry_code: Option<i32>,
        next_retry_at: Option<Timestamp>,
        failure_cause: Option<FailureCause>,
        failure_code: Option<i32>,
        due_at: Option<Timestamp>,
        pub log_length: i64,
        log_newest: StatusEntryType,
        created_at: Timestamp,
        created_by: String,
        modified_at: Timestamp,
        modified_by: String,
    }
}

impl ActionRow {
    pub fn new(
        tenant_id: TenantId,
        target_id: TargetId,
        action: &Action,
        is_newest: bool,
    ) -> Result<Self> {
        let Action { spec, retries, audit, .. } = action;
        let failure = action.find_unresolved_failure(is_newest);
        Ok(Self {
            id: action.id,
            tenant_id,
            target_id,
            set_id: spec.set,
            source_id: action.origin.map(|origin| origin.source),
            group_id: action.origin.and_then(|origin| origin.group),
            migration_step: spec.migration_step,
            weight: spec.weight,
            force_type: spec.schedule.action_type,
            force_time: spec.schedule.force_time,
            maintenance_window: serialize_optional_json(spec.schedule.window.as_ref())?,
            status: action.status(),
            ended: action.has_ended(),
            phase: serialize_optional_json((!action.has_ended()).then_some(&action.state))?,
            device_id: Some(action.attempt_id).filter(|id| *id != action.id.to_first_attempt_id()),
            last_status_code: action.last_status_code,
            policy_id: retries.policy.as_ref().map(|policy| policy.id),
            retry_state: action.retry_state(),
            retry_count: retries.count,
            automatic_retries: retries.automatic_count,
            deadline_from: retries.deadline_start,
            last_retry_code: retries.last_code,
            next_retry_at: action.next_retry_at(),
            failure_cause: failure.and_then(|failure| failure.cause),
            failure_code: failure.and_then(|failure| failure.status_code),
            due_at: action.compute_due_time(),
            log_length: action.status_history.length,
            log_newest: action.status_history.newest_entry_type,
            created_at: audit.created_at,
            created_by: audit.created_by.clone(),
            modified_at: audit.last_modified_at,
            modified_by: audit.last_modified_by.clone(),
        })
    }

    /// Whether the action itself was modified, as opposed to only its target.
    pub fn is_modified_from(&self, other: &Self) -> bool {
        (self.modified_at, self.log_length) != (other.modified_at, other.log_length)
    }

    pub(in crate::store) fn add_to_counters(&self, deltas: &mut CounterDeltas, amount: i64) {
        deltas.add_action_delta(
            self.tenant_id,
            self.status,
            self.ended,
            self.retry_state,
            self.set_id,
            amount,
        );
    }

    fn can_have_attempt_rows(&self) -> bool {
        self.retry_count > 0 || (self.retry_state.is_some() && self.ended)
    }
}

row! {
    pub struct AttemptRow in attempts, keys = 1 {
        device_id: AttemptId,
        tenant_id: TenantId,
        pub action_id: ActionId,
        number: i32,
        ended_at: Timestamp,
        outcome: Outcome,
        code: Option<i32>,
        cause: Option<FailureCause>,
        message: Option<String>,
        delay: Option<Duration>,
        retried_by: Option<String>,
        retried_at: Option<Timestamp>,
        reason: Option<String>,
    }
}

impl AttemptRow {
    pub fn new(tenant_id: TenantId, action_id: ActionId, attempt: EndedAttempt) -> Self {
        Self {
            device_id: attempt.device_action_id,
            tenant_id,
            action_id,
            number: attempt.attempt,
            ended_at: attempt.timestamp,
            outcome: attempt.outcome,
            code: attempt.status_code,
            cause: attempt.cause,
            message: attempt.message,
            delay: attempt.delay_millis,
            retried_by: attempt.retried_by,
            retried_at: attempt.retried_at,
            reason: attempt.reason,
        }
    }

    pub fn into_attempt(self) -> EndedAttempt {
        EndedAttempt {
            attempt: self.number,
            device_action_id: self.device_id,
            timestamp: self.ended_at,
            status_code: self.code,
            cause: self.cause,
            message: self.message,
            delay_millis: self.delay,
            outcome: self.outcome,
            retried_by: self.retried_by,
            retried_at: self.retried_at,
            reason: self.reason,
        }
    }
}

/// Converts `rows` to actions, loading their retry policies, attempt histories and safety states.
pub fn build_actions(conn: &mut Conn, rows: &[ActionRow]) -> Result<Vec<Action>> {
    let policies =
        retry_policies::load_policies(conn, rows.iter().filter_map(|row| row.policy_id).collect())?;
    let failed_ids: Vec<ActionId> =
        rows.iter().filter(|row| row.can_have_attempt_rows()).map(|row| row.id).collect();
    let attempts: Vec<AttemptRow> = if failed_ids.is_empty() {
        Vec::new()
    } else {
        let query = attempts::table.filter(attempts::action_id.in_list(failed_ids));
        query.select(AttemptRow::as_select()).order(attempts::number).load(conn)?
    };
    let mut histories =
        group_by_key(attempts.into_iter().map(|row| (row.action_id, row.into_attempt())));
    let sourced_ids = rows.iter().filter(|row| row.source_id.is_some()).map(|row| row.id);
    let mut safety_states = load_safety_states(conn, sourced_ids.collect())?;
    let actions = rows.iter().map(|row| {
        let window = parse_optional_json(row.maintenance_window.as_deref())?;
        let schedule =
            InstallSchedule { action_type: row.force_type, force_time: row.force_time, window };
        Ok(Action {
            id: row.id,
            spec: ActionSpec {
                set: row.set_id,
                migration_step: row.migration_step,
                weight: row.weight,
                schedule,
            },
            origin: row.source_id.map(|source| ActionOrigin { source, group: row.group_id }),
            state: parse_optional_json(row.phase.as_deref())?
                .unwrap_or_else(|| ActionState::from_terminal_status(row.status, row.retry_state)),
            attempt_id: row.device_id.unwrap_or(row.id.to_first_attempt_id()),
            last_status_code: row.last_status_code,
            retries: Retries {
                policy: row.policy_id.and_then(|id| policies.get(&id).cloned()),
                count: row.retry_count,
                automatic_count: row.automatic_retries,
                deadline_start: row.deadline_from,
                last_code: row.last_retry_code,
                history: histories.remove(&row.id).unwrap_or_default(),
            },
            safety: safety_states.remove(&row.id).unwrap_or_default(),
            status_history: StatusHistory {
                length: row.log_length,
                newest_entry_type: row.log_newest,
                unsaved_entries: Vec::new(),
            },
            audit: AuditFields {
                created_at: row.created_at,
                created_by: row.created_by.clone(),
                last_modified_at: row.modified_at,
                last_modified_by: row.modified_by.clone(),
            },
        })
    });
    actions.collect()
}
