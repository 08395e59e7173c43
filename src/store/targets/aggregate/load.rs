//! Loads targets with their open actions and the ended actions that a change needs.

use super::{LoadedTarget, StoredAction, TargetAggregates};
use crate::domain::action::state::ActionState;
use crate::domain::ids::{ActionId, AttemptId, TargetId};
use crate::domain::target::{EndedActions, MAX_ACTIONS_PER_TARGET, TargetAggregate};
use crate::store::actions::rows::{ActionRow, build_actions};
use crate::store::actions::safety::StoredSafety;
use crate::store::actions::status_history;
use crate::store::database::load_locked;
use crate::store::schema::{actions, attempts, targets};
use crate::store::sql::in_list::InListMethods;
use crate::store::targets::TargetStateRow;
use crate::store::{Conn, Result};
use diesel::prelude::*;
use std::collections::{BTreeMap, HashMap, HashSet};

/// Specifies the data to load for `target` in addition to its open actions.
#[derive(Debug, Clone, Copy)]
pub struct LoadOptions {
    pub target: TargetId,
    /// Also load the action that has this attempt id, even if the action has ended.
    pub attempt: Option<AttemptId>,
    /// Load the feedback messages of the current attempt, which are needed to classify a failure.
    pub include_attempt_messages: bool,
    /// Load the newest action even if it has ended.
    pub include_newest_action: bool,
    /// Load all actions if the target's action count is at least this value.
    pub load_all_threshold: Option<i32>,
}

impl LoadOptions {
    pub fn new(target: TargetId) -> Self {
        Self {
            target,
            attempt: None,
            include_attempt_messages: false,
            include_newest_action: false,
            load_all_threshold: None,
        }
    }

    /// Options for adding an action. At `MAX_ACTIONS_PER_TARGET`, all actions are loaded so that
    /// the oldest can be deleted.
    pub fn new_for_assignment(target: TargetId) -> Self {
        Self { load_all_threshold: Some(MAX_ACTIONS_PER_TARGET), ..Self::new(target) }
    }

    pub fn from_attempt(target: TargetId, id: AttemptId) -> Self {
        Self { attempt: Some(id), ..Self::new(target) }
    }

    pub fn from_action(target: TargetId, id: ActionId) -> Self {
        Self::from_attempt(target, id.to_first_attempt_id())
    }

    fn includes_all_actions(&self, action_count: i32) -> bool {
        self.load_all_threshold.is_some_and(|threshold| action_count >= threshold)
    }

    fn record_requested_actions(&self, aggregate: &mut TargetAggregate) {
        if self.includes_all_actions(aggregate.state.action_count) {
            aggregate.ended_actions = EndedActions::All;
        } else if let EndedActions::Selected { attempts, includes_newest } =
            &mut aggregate.ended_actions
        {
            attempts.extend(self.attempt);
            *includes_newest |= self.include_newest_action;
        }
    }
}

impl TargetAggregates {
    /// Locks and loads the targets. Locking in id order prevents deadlocks between transactions.
    pub fn lock_targets(conn: &mut Conn, options: &[LoadOptions]) -> Result<Self> {
        let query =
            targets::table.filter(targets::id.in_list(options.iter().map(|option| option.target)));
        let rows =
            load_locked!(conn, query.order(targets::id).select(TargetStateRow::as_select()))?;
        Self::from_state_rows(conn, rows, options)
    }

    /// Loads the targets without locking them, for a dry run.
    pub fn load_unlocked(conn: &mut Conn, options: &[LoadOptions]) -> Result<Self> {
        let query =
            targets::table.filter(targets::id.in_list(options.iter().map(|option| option.target)));
        let rows = query.select(TargetStateRow::as_select()).load(conn)?;
        Self::from_state_rows(conn, rows, options)
    }

    fn from_state_rows(
        conn: &mut Conn,
        targets: Vec<TargetStateRow>,
        options: &[LoadOptions],
    ) -> Result<Self> {
        let action_counts: HashMap<TargetId, i32> =
            targets.iter().map(|row| (row.id, row.action_count)).collect();
        let get_action_count =
            |option: &LoadOptions| action_counts.get(&option.target).copied().unwrap_or(0);
        let with_actions = options.iter().filter(|option| get_action_count(option) > 0);
        let mut rows = load_target_actions(conn, with_actions.clone(), false)?;
        let over_threshold =
            with_actions.filter(|option| option.includes_all_actions(get_action_count(option)));
        rows.extend(load_target_actions(conn, over_threshold, true)?);

        let mut aggregates = Self { loaded: BTreeMap::new(), stored_actions: HashMap::new() };
        for row in targets {
            let ended_actions =
                EndedActions::Selected { attempts: Vec::new(), includes_newest: false };
            let aggregate = TargetAggregate {
                state: row.to_target_state()?,
                ended_actions,
                ..TargetAggregate::default()
            };
            aggregates
                .loaded
                .insert(row.id, LoadedTarget { row, aggregate, changed_by: String::new() });
        }
        for option in options {
            if let Some(loaded) = aggregates.loaded.get_mut(&option.target) {
                option.record_requested_actions(&mut loaded.aggregate);
            }
        }
        if options.iter().any(|option| option.load_all_threshold.is_some()) {
            rows.extend(aggregates.load_unresolved_failures(conn)?);
        }
        rows.extend(aggregates.load_referenced_actions(conn, options)?);
        rows.extend(load_ended_actions(conn, options, &rows)?);
        rows.sort_by_key(|row| row.id);
        rows.dedup_by_key(|row| row.id);
        for (action, row) in build_actions(conn, &rows)?.into_iter().zip(rows) {
            if let Some(loaded) = aggregates.loaded.get_mut(&row.target_id) {
                let (attempts, safety) =
                    (action.retries.history.clone(), StoredSafety::from_action(&action));
                aggregates.stored_actions.insert(row.id, StoredAction { row, attempts, safety });
                loaded.aggregate.actions.push(action);
            }
        }
        aggregates.load_attempt_messages(conn, options)?;
        Ok(aggregates)
    }

    /// Loads each target's newest action if it has an unresolved failure. A new action clears that.
    fn load_unresolved_failures(&self, conn: &mut Conn) -> Result<Vec<ActionRow>> {
        let newest = self.loaded.values().filter_map(|loaded| loaded.aggregate.state.newest_action);
        let failed = actions::failure_cause.is_not_null();
        let query = actions::table.filter(actions::id.in_list(newest)).filter(failed);
        Ok(query.select(ActionRow::as_select()).load(conn)?)
    }

    /// Loads the ended actions that feedback about the installed set or its verification can modify.
    fn load_referenced_actions(
        &self,
        conn: &mut Conn,
        options: &[LoadOptions],
    ) -> Result<Vec<ActionRow>> {
        let referenced = options.iter().flat_map(|option| {
            let state = self.get_target(option.target).map(|aggregate| &aggregate.state);
            let unreported = state.and_then(|state| state.install_record.unreported);
            let newest = state
                .filter(|_| option.include_newest_action)
                .and_then(|state| state.newest_action);
            let verified = state
                .filter(|state| state.install_record.is_verification_open)
                .and_then(|state| Some(state.installed?.action));
            unreported.map(|attempt| attempt.action).into_iter().chain(newest).chain(verified)
        });
        let ids: Vec<ActionId> = referenced.collect();
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        Ok(actions::table
            .filter(actions::id.in_list(ids))
            .select(ActionRow::as_select())
            .load(conn)?)
    }

    fn load_attempt_messages(&mut self, conn: &mut Conn, options: &[LoadOptions]) -> Result<()> {
        let target_ids: HashSet<TargetId> = options
            .iter()
            .filter(|option| option.include_attempt_messages)
            .map(|option| option.target)
            .collect();
        let actions = self.loaded.iter_mut().filter(|(target, _)| target_ids.contains(target));
        let (ids, attempts): (Vec<_>, Vec<_>) = actions
            .flat_map(|(_, loaded)| &mut loaded.aggregate.actions)
            .filter_map(|action| match &mut action.state {
                ActionState::Attempt(attempt) if attempt.has_feedback => {
                    Some(((action.id, action.attempt_id), attempt))
                }
                _ => None,
            })
            .unzip();
        let mut messages = status_history::load_attempt_messages(conn, &ids)?;
        for ((_, id), attempt) in ids.iter().zip(attempts) {
            attempt.messages = Some(messages.remove(id).unwrap_or_default());
        }
        Ok(())
    }
}

fn load_target_actions<'a>(
    conn: &mut Conn,
    options: impl Iterator<Item = &'a LoadOptions>,
    ended: bool,
) -> Result<Vec<ActionRow>> {
    let targets: Vec<TargetId> = options.map(|option| option.target).collect();
    if targets.is_empty() {
        return Ok(Vec::new());
    }
    let query =
        actions::table.filter(actions::target_id.in_list(targets)).filter(actions::ended.eq(ended));
    Ok(query.select(ActionRow::as_select()).load(conn)?)
}

/// Loads the actions that `options` reference by attempt id and that are not in `loaded`.
fn load_ended_actions(
    conn: &mut Conn,
    options: &[LoadOptions],
    loaded: &[ActionRow],
) -> Result<Vec<ActionRow>> {
    let mut missing: Vec<(TargetId, AttemptId)> =
        options.iter().filter_map(|option| Some((option.target, option.attempt?))).collect();
    let mut list_missing = |rows: &[ActionRow]| {
        let ids = rows.iter().flat_map(|row| [Some(row.id.to_first_attempt_id()), row.device_id]);
        let loaded_ids: HashSet<AttemptId> = ids.flatten().collect();
        missing.retain(|(_, id)| !loaded_ids.contains(id));
        missing.iter().copied().unzip::<_, _, Vec<_>, Vec<_>>()
    };
    let (targets, ids) = list_missing(loaded);
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    // Most attempt ids equal their action id, so try the primary key before searching the history.
    let by_primary_key = actions::table.filter(actions::id.in_list(ids.iter().map(|id| id.0)));
    let mut action_rows = by_primary_key.select(ActionRow::as_select()).load::<ActionRow>(conn)?;
    let locked: HashSet<TargetId> = targets.into_iter().collect();
    action_rows.retain(|row| locked.contains(&row.target_id));
    let (targets, ids) = list_missing(&action_rows);
    if !ids.is_empty() {
        let recorded = attempts::table.filter(attempts::device_id.in_list(ids.iter().copied()));
        let action_ids: Vec<i64> = recorded.select(attempts::action_id).load(conn)?;
        let has_attempt_id = actions::id.in_list(action_ids).or(actions::device_id.in_list(ids));
        let ended = actions::table
            .filter(actions::target_id.in_list(targets))
            .filter(actions::ended.eq(true));
        action_rows.extend(
            ended.filter(has_attempt_id).select(ActionRow::as_select()).load::<ActionRow>(conn)?,
        );
    }
    Ok(action_rows)
}
