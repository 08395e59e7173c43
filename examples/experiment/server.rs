//! An in-memory server with one release and its targets. `harrier::domain` has all the rules.

use crate::model::{Delivery, ExperimentCase};
use anyhow::{Context, Result, bail};
use harrier::domain::action::spec::ActionSpec;
use harrier::domain::action::{Action, ActionEvent, DeviceActivity};
use harrier::domain::action_source::admission::Gate;
use harrier::domain::action_source::guards::{Guards, SetBreaker, SetBreakers};
use harrier::domain::action_source::partition::partition_targets;
use harrier::domain::action_source::rollout_group::{CHUNK_SIZE, RolloutGroup};
use harrier::domain::action_source::{
    ActionSource, ActionSourceKind, ActionSources, DeploymentSpec, SchedulerStep, SourceInfo,
};
use harrier::domain::assignment::Assignment;
use harrier::domain::audit::{AuditStamp, SYSTEM_USERNAME};
use harrier::domain::error::DomainError;
use harrier::domain::feedback::ActionFeedback;
use harrier::domain::ids::{AttemptId, DistributionSetId, GroupId, PolicyId, TargetId, TenantId};
use harrier::domain::poll_instruction::PollInstruction;
use harrier::domain::poll_state::PollState;
use harrier::domain::retry::budget::BoolOr;
use harrier::domain::retry::policy::PolicyInput;
use harrier::domain::retry::{PolicySource, SharedPolicy};
use harrier::domain::settings::Settings;
use harrier::domain::target::{IdGenerator, TargetAggregate};
use harrier::domain::time::{Duration, Timestamp};
use harrier::service::action_sources::rollout_group_input::RolloutGroupsInput;
use serde_json::{from_value, json};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;

const SET: DistributionSetId = DistributionSetId(1);

#[derive(Default)]
struct SequentialIdCounter(i64);

impl IdGenerator for SequentialIdCounter {
    type Error = DomainError;

    fn generate_id(&mut self) -> Result<i64, DomainError> {
        self.0 += 1;
        Ok(self.0)
    }
}

/// What a real server keeps in the row of a target.
#[derive(Clone, Default)]
struct TargetRow {
    poll_state: PollState,
    polled_at: Option<Timestamp>,
    due_at: Option<Timestamp>,
}

/// A target's id is its index in `targets`, and it has at most one action.
#[derive(Default)]
pub struct InMemoryServer {
    pub settings: Settings,
    targets: Vec<TargetAggregate>,
    rows: Vec<TargetRow>,
    sources: ActionSources,
    set_breakers: SetBreakers,
    gate: Gate,
    timers: BinaryHeap<Reverse<(Timestamp, usize)>>,
    chunks: HashMap<(GroupId, i32), Vec<TargetId>>,
    id_counter: SequentialIdCounter,
    pub active_action_count: usize,
}

fn build_audit_stamp(timestamp: Timestamp) -> AuditStamp<'static> {
    AuditStamp { username: SYSTEM_USERNAME, timestamp }
}

impl InMemoryServer {
    /// Creates a server with default settings, on which the release starts at time 0.
    pub fn new(case: ExperimentCase) -> Result<Self> {
        let device_count = case.device_count as usize;
        let mut server = Self {
            settings: Settings::from_values([])?,
            targets: vec![TargetAggregate::default(); device_count],
            rows: vec![TargetRow::default(); device_count],
            ..Self::default()
        };
        let rules = case.policy.to_json().map(|retry| {
            Ok::<_, anyhow::Error>(from_value::<PolicyInput>(retry)?.into_source_policy()?)
        });
        let policy = rules.transpose()?.map(|rules| {
            Arc::new(SharedPolicy { id: PolicyId(1), source: PolicySource::Tenant, rules })
        });
        match case.delivery {
            Delivery::Rollout { group_count, has_safety } => {
                server.create_rollout(group_count, has_safety, policy)?
            }
            Delivery::DirectAssignments => {
                let assignment =
                    Assignment::new(ActionSpec::new_forced(SET), policy, false, &server.settings);
                for index in 0..device_count {
                    server.update_target(index, Timestamp::EPOCH, |target, _, ids, stamp| {
                        target.assign_set(&assignment, ids, stamp)
                    })?;
                }
            }
        }
        Ok(server)
    }

    fn create_rollout(
        &mut self,
        group_count: usize,
        has_safety: bool,
        policy: Option<Arc<SharedPolicy>>,
    ) -> Result<()> {
        let deployment = DeploymentSpec {
            query: String::new(),
            action_spec: ActionSpec::new_forced(SET),
            confirmation_required: false,
            start_at: Some(Timestamp::EPOCH),
            dynamic: None,
            reinstall: false,
            skip_reassigned: None,
        };
        let stamp = build_audit_stamp(Timestamp::EPOCH);
        let mut rollout = ActionSource::new(
            TenantId(1),
            ActionSourceKind::Rollout,
            SourceInfo::default(),
            deployment,
            false,
            stamp,
        );
        rollout.set_policy(policy);
        let polling_interval = self.settings.polling.default_interval.mean;
        rollout.set_safety(
            BoolOr::Enabled(has_safety).normalize()?,
            polling_interval,
            "1",
            stamp.timestamp,
        );

        let definitions = from_value::<RolloutGroupsInput>(json!({"amountGroups": group_count}))?
            .build_definitions(false)?;
        let ids: Vec<TargetId> = (0..self.targets.len() as i64).map(TargetId).collect();
        let members = partition_targets::<DomainError>(&ids, &definitions, |_| Ok(ids.clone()))?;
        for ((definition, members), number) in definitions.into_iter().zip(members).zip(1..) {
            let mut group = RolloutGroup::new(rollout.id, number, definition);
            for chunk in members.chunks(CHUNK_SIZE) {
                self.chunks.insert((group.id, group.add_chunk(chunk.len())), chunk.to_vec());
            }
            rollout.groups.push(group);
        }
        self.sources = ActionSources::from_iter([rollout]);
        Ok(())
    }

    /// Returns `None` for direct assignments.
    pub fn find_rollout(&self) -> Option<&ActionSource> {
        self.sources.0.values().next()
    }

    /// Handles a poll, and fetches the attempt that it offers. Returns the id of that attempt and
    /// the device's sleep interval.
    pub fn handle_poll(
        &mut self,
        index: usize,
        now: Timestamp,
    ) -> Result<(Option<AttemptId>, Duration)> {
        let row = &mut self.rows[index];
        row.polled_at = Some(now);
        let response = if row.poll_state.requires_update(&self.gate, now) {
            self.update_target(index, now, |target, guards, ids, stamp| {
                target.handle_poll(guards, ids, stamp)
            })?
        } else {
            row.poll_state.clone().into_response(&self.gate, now)
        };
        let sleep = response.compute_sleep_duration(
            self.settings.polling.default_interval.mean,
            &self.settings,
            now,
        );
        let Some(PollInstruction::Install { id, .. }) = response.instruction else {
            return Ok((None, sleep));
        };
        self.update_target(index, now, |target, guards, _, stamp| {
            target.fetch_deployment(id, guards, stamp)
        })?;
        Ok((Some(id), sleep))
    }

    pub fn handle_feedback(
        &mut self,
        index: usize,
        id: AttemptId,
        feedback: &ActionFeedback,
        now: Timestamp,
    ) -> Result<()> {
        self.update_target(index, now, |target, _, _, stamp| {
            target.apply_feedback(id, feedback, true, stamp)
        })
    }

    /// Runs the timers and scheduler steps that are due at `now`. They take no simulated time.
    pub fn run_background_tasks(&mut self, now: Timestamp) -> Result<()> {
        while let Some(&Reverse((due_at, index))) =
            self.timers.peek().filter(|timer| timer.0.0 <= now)
        {
            self.timers.pop();
            if self.rows[index].due_at == Some(due_at) {
                let tick = ActionEvent::Tick(DeviceActivity {
                    polled_at: self.rows[index].polled_at,
                    ..DeviceActivity::default()
                });
                self.update_target(index, now, |target, _, _, stamp| {
                    target.apply_event(target.actions[0].id, tick, stamp)
                })?;
            }
        }
        while let Some(rollout) = self
            .sources
            .0
            .values_mut()
            .find(|rollout| rollout.due_at.is_some_and(|due_at| due_at <= now))
        {
            match rollout.compute_next_step() {
                SchedulerStep::EvaluateGroups => rollout.evaluate_status(now),
                // A device that has not begun is always online in this model.
                SchedulerStep::FindStragglers { .. } => rollout.safety.straggler_cursor = None,
                SchedulerStep::AssignChunk { group, chunk_index } => {
                    let assignment =
                        rollout.claim_next_chunk(group, &self.settings).context("no such group")?;
                    for TargetId(index) in self.chunks[&(group, chunk_index)].clone() {
                        self.update_target(index as usize, now, |target, _, ids, stamp| {
                            target.apply_chunk_assignment(&assignment, ids, stamp)
                        })?;
                    }
                }
                step => bail!("the experiment does not model the step {step:?}"),
            }
            self.update_gate();
        }
        Ok(())
    }

    /// Runs `operation` on a target, and then does what the unit of work and the store do.
    fn update_target<T>(
        &mut self,
        index: usize,
        now: Timestamp,
        operation: impl FnOnce(
            &mut TargetAggregate,
            &mut Guards<'_>,
            &mut SequentialIdCounter,
            AuditStamp<'_>,
        ) -> Result<T, DomainError>,
    ) -> Result<T> {
        let (target, row) = (&mut self.targets[index], &mut self.rows[index]);
        let mut guards =
            Guards { sources: &mut self.sources, set_breakers: &mut self.set_breakers };
        self.active_action_count -= target.iter_active_actions().count();
        let result = operation(target, &mut guards, &mut self.id_counter, build_audit_stamp(now))?;
        self.active_action_count += target.iter_active_actions().count();
        target.apply_events_to_guards(&mut guards, now);
        target.actions.iter_mut().for_each(|action| action.status_history.unsaved_entries.clear());
        row.poll_state = target.compute_poll_state();
        let due_at = target.actions.first().and_then(Action::compute_due_time);
        if std::mem::replace(&mut row.due_at, due_at) != due_at {
            self.timers.extend(due_at.map(|due_at| Reverse((due_at, index))));
        }
        self.update_gate();
        Ok(result)
    }

    fn update_gate(&mut self) {
        let set_gate = || self.set_breakers.get(&SET).map(SetBreaker::compute_gate);
        self.gate = self
            .find_rollout()
            .map(ActionSource::compute_gate)
            .or_else(set_gate)
            .unwrap_or_default();
    }
}
