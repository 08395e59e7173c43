//! Applies random events to a small fleet with two rollouts, checking invariants after each event.

mod guard_combinations;
mod invariants;
mod safety_model;

use super::guards::Guards;
use super::rollout_group::{GroupConditions, GroupStatus, RolloutGroup, SuccessAction};
use super::{ActionSource, ActionSources, Command, SchedulerStep, SourceStatus};
use crate::domain::action::state::ActionState;
use crate::domain::action::{Action, ActionEvent, ManualRetry};
use crate::domain::error::{DomainError, NotRetryable};
use crate::domain::ids::{GroupId, SourceId, TargetId};
use crate::domain::settings::Settings;
use crate::domain::target::TargetAggregate;
use crate::domain::test_support::client_model::{ClientKind, ClientModel, CycleOutcome, Session};
use crate::domain::test_support::{self, InMemoryIdCounter, MONDAY, build_seeded_config};
use crate::domain::time::{Duration, HOUR, MILLISECOND, MINUTE, Timestamp};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};

const DEVICE_COUNT: usize = 8;
/// Index of the first target that a dynamic rollout must add after its creation.
const FIRST_DYNAMIC_TARGET: usize = 5;
const CHUNK_SIZE: usize = 2;

#[derive(Debug, Clone)]
struct RolloutConfig {
    set: i64,
    group_size: usize,
    conditions: GroupConditions,
    dynamic_capacity: Option<i64>,
    timeout_seconds: Option<i64>,
}

#[derive(Debug, Clone, Copy)]
enum Operation {
    /// Runs a single scheduler step for the rollout with this id.
    RunScheduler(i64),
    SendCommand(i64, Command),
    /// Polls as the target, and lets its client handle the response.
    Poll(usize, CycleOutcome),
    Reboot(usize),
    /// Assigns a set. The fields are the target index, the set id and the `autoclose` flag.
    Assign(usize, i64, bool),
    /// Cancels the target's oldest active action, or forces the cancellation if it is canceling.
    Cancel(usize),
    Retry(usize),
    Delete(usize),
    AdvanceTime(Duration),
}

fn generate_conditions() -> impl Strategy<Value = GroupConditions> {
    let percent = || select(&[0, 30, 50, 100, 100][..]);
    let on_success =
        select(&[SuccessAction::NextGroup, SuccessAction::NextGroup, SuccessAction::Pause][..]);
    (percent(), on_success, percent()).prop_map(|(success_percent, on_success, error_percent)| {
        GroupConditions { success_percent, on_success, error_percent }
    })
}

fn generate_rollout_config() -> impl Strategy<Value = RolloutConfig> {
    let rules = generate_conditions();
    (1..3i64, 1..=DEVICE_COUNT, rules, option::weighted(0.3, 1..4i64), option::of(5..60i64))
        .prop_map(|(set, group_size, conditions, dynamic_capacity, timeout_seconds)| {
            RolloutConfig { set, group_size, conditions, dynamic_capacity, timeout_seconds }
        })
}

fn generate_operation() -> impl Strategy<Value = Operation> {
    use Command::*;
    let commands = [Start, Start, Pause, Resume, Resume, TriggerNextGroup, ResetBreaker];
    use CycleOutcome::*;
    let results = [Unfinished, Fails, Fails, Installs, Installs, FallsBack];
    prop_oneof![
        60 => (1..3i64).prop_map(Operation::RunScheduler),
        20 => (1..3i64, select(commands.to_vec())).prop_map(|(id, command)| Operation::SendCommand(id, command)),
        1 => (1..3i64, select(vec![Stop, Delete])).prop_map(|(id, command)| Operation::SendCommand(id, command)),
        100 => (0..DEVICE_COUNT, select(results.to_vec())).prop_map(|(target, result)| Operation::Poll(target, result)),
        25 => (0..DEVICE_COUNT).prop_map(Operation::Reboot),
        8 => (0..DEVICE_COUNT, 1..4i64, any::<bool>()).prop_map(|(target, set, autoclose)| Operation::Assign(target, set, autoclose)),
        6 => (0..DEVICE_COUNT).prop_map(Operation::Cancel),
        8 => (0..DEVICE_COUNT).prop_map(Operation::Retry),
        1 => (0..DEVICE_COUNT).prop_map(Operation::Delete),
        25 => (0..10_000_i64).prop_map(Duration::from_millis).prop_map(Operation::AdvanceTime),
    ]
}

/// In-memory replacement for the store and service layers.
#[derive(Default)]
struct FleetModel {
    devices: BTreeMap<usize, TargetAggregate>,
    clients: Vec<ClientModel>,
    sources: ActionSources,
    chunks: BTreeMap<(GroupId, i32), Vec<usize>>,
    /// The pending exclusion chunks by index. Each has one target.
    exclusion_chunks: BTreeMap<i32, usize>,
    excluded_targets: BTreeSet<usize>,
    polled_at: BTreeMap<usize, Timestamp>,
    /// The times of the admissions to which a `maxStartsPerMinute` applied.
    start_times: Vec<Timestamp>,
    ids: InMemoryIdCounter,
    now: Timestamp,
}

impl FleetModel {
    /// Creates `device_count` targets, whose clients cycle through `kinds`.
    fn with_devices(device_count: usize, kinds: &[ClientKind]) -> Self {
        let devices =
            (0..device_count).map(|target| (target, TargetAggregate::default())).collect();
        let clients =
            kinds.iter().copied().cycle().take(device_count).map(ClientModel::new).collect();
        Self { devices, clients, now: MONDAY, ..Self::default() }
    }

    fn new(configs: &[RolloutConfig]) -> Self {
        use ClientKind::*;
        let mut model =
            Self::with_devices(DEVICE_COUNT, &[Swupdate, Rauc, SwupdateWithStoredId, Zephyr]);
        for (id, config) in (1..).zip(configs) {
            let retry = json!({
                "maxRetries": 2, "delayPolicy": {"initialDelaySeconds": 1},
                "attemptTimeoutSeconds": config.timeout_seconds, "budget": {"percent": 25, "minConcurrent": 1},
                "circuitBreaker": {"window": 4, "probes": 1},
            });
            let dynamic = config.dynamic_capacity.map(|capacity| (capacity, config.conditions));
            let source = test_support::build_rollout(id, config.set, retry, dynamic);
            let target_count = if dynamic.is_some() { FIRST_DYNAMIC_TARGET } else { DEVICE_COUNT };
            model.add_rollout(source, target_count, config.group_size, config.conditions);
        }
        model
    }

    /// Adds `source` with the first `target_count` targets, in groups of `group_size`.
    fn add_rollout(
        &mut self,
        mut source: ActionSource,
        target_count: usize,
        group_size: usize,
        conditions: GroupConditions,
    ) {
        let targets: Vec<usize> = (0..target_count).collect();
        for (number, members) in (1..).zip(targets.chunks(group_size)) {
            let definition = test_support::build_group_definition(1.0, None, conditions);
            let mut group = RolloutGroup::new(source.id, number, definition);
            for chunk in members.chunks(CHUNK_SIZE) {
                self.chunks.insert((group.id, group.add_chunk(chunk.len())), chunk.to_vec());
            }
            source.groups.push(group);
        }
        self.sources.0.insert(source.id, source);
    }

    fn source_mut(&mut self, id: i64) -> &mut ActionSource {
        self.sources.0.get_mut(&SourceId(id)).unwrap()
    }

    fn iter_actions(&self) -> impl Iterator<Item = (usize, &Action)> {
        self.devices
            .iter()
            .flat_map(|(target, device)| device.actions.iter().map(|action| (*target, action)))
    }

    fn iter_rollout_actions(&self, id: i64) -> impl Iterator<Item = (usize, &Action)> {
        self.iter_actions()
            .filter(move |(_, action)| action.origin.is_some_and(|origin| origin.source.0 == id))
    }

    fn update_target(
        &mut self,
        target: usize,
        operation: impl FnOnce(
            &mut TargetAggregate,
            &mut ActionSources,
            &mut InMemoryIdCounter,
        ) -> Result<(), DomainError>,
    ) {
        let Some(device) = self.devices.get_mut(&target) else { return };
        let before = device.clone();
        operation(device, &mut self.sources, &mut self.ids).unwrap();
        let has_events = !device.events.is_empty();
        self.assert_attempts_may_begin(target, &before);
        self.assert_admissions_within_limits(target, &before);
        let mut guards =
            Guards { sources: &mut self.sources, set_breakers: &mut Default::default() };
        self.devices.get_mut(&target).unwrap().apply_events_to_guards(&mut guards, self.now);
        if has_events {
            self.assert_counts_are_not_negative();
            self.assert_retries_within_limit();
        }
    }

    fn assign_chunk(&mut self, id: i64, group: GroupId, chunk: i32) {
        let assignment = self.source_mut(id).claim_next_chunk(group, &Settings::default()).unwrap();
        let stamp = test_support::build_stamp(self.now);
        for target in self.chunks[&(group, chunk)].clone() {
            let is_excluded = self.excluded_targets.contains(&target);
            self.update_target(target, |device, _, ids| {
                if is_excluded {
                    device.skip_excluded_target(
                        &assignment.assignment,
                        assignment.schedule,
                        ids,
                        stamp,
                    )
                } else {
                    device.apply_chunk_assignment(&assignment, ids, stamp)
                }
            });
        }
    }

    /// Runs a scheduler step for rollout `id` if it is due, and returns whether it was due.
    fn run_scheduler_step(&mut self, id: i64) -> bool {
        let (now, stamp) = (self.now, test_support::build_stamp(self.now));
        if self.source_mut(id).due_at.is_none_or(|due| due > now) {
            return false;
        }
        match self.source_mut(id).compute_next_step() {
            SchedulerStep::AssignChunk { group, chunk_index: chunk } => {
                self.assign_chunk(id, group, chunk)
            }
            SchedulerStep::ScanTargets { after } => {
                let unassigned = self
                    .list_unassigned_targets(id)
                    .into_iter()
                    .map(|target| TargetId(target as i64 + 1));
                let mut found: Vec<_> = unassigned.filter(|target| *target > after).collect();
                self.source_mut(id).cursor = None;
                if let Some((group, chunk)) = self.source_mut(id).add_targets(&mut found, now) {
                    self.chunks
                        .insert((group, chunk), found.iter().map(|id| id.0 as usize - 1).collect());
                    self.assign_chunk(id, group, chunk);
                }
            }
            SchedulerStep::CancelActions { after } => {
                let open = self
                    .iter_rollout_actions(id)
                    .filter(|(_, action)| !action.has_ended() && action.id.0 > after);
                let next = open.map(|(target, action)| (action.id, target)).min();
                let source = self.source_mut(id).clone();
                self.source_mut(id).cursor = next.map(|(action, _)| action.0);
                if let Some((action, target)) = next {
                    self.update_target(target, |device, _, _| {
                        device.withdraw_action(action, &source, stamp)
                    });
                }
            }
            // The rollouts that a rollback creates have no `safety`, so they are not modeled.
            SchedulerStep::RollBack => self.source_mut(id).stop_for_rollback(stamp),
            SchedulerStep::ExcludeChunk { chunk_index } => self.exclude_chunk(id, chunk_index),
            SchedulerStep::FindStragglers { after } => self.find_stragglers(id, after),
            SchedulerStep::EvaluateGroups => {
                let source = self.source_mut(id);
                let count_started_groups = |source: &ActionSource| {
                    source.groups.iter().filter(|group| group.has_started()).count()
                };
                let before = (
                    count_started_groups(source),
                    source.groups.iter().any(RolloutGroup::can_fail_after_retries),
                );
                source.evaluate_status(now);
                let after = count_started_groups(source);
                let has_targets_left =
                    source.counts.scheduled > 0 || source.deployment.dynamic.is_some();
                if has_targets_left && !source.is_withdrawn() {
                    assert!(
                        !before.1 || after == before.0,
                        "a group started while pending retries exceeded an error threshold"
                    );
                    (before.0.max(1)..after)
                        .for_each(|index| self.assert_success_condition_met(id, index));
                }
            }
        }
        true
    }

    fn run_due_scheduler_steps(&mut self, id: i64) {
        for _ in 0..200 {
            if !self.run_scheduler_step(id) {
                return;
            }
            self.assert_invariants();
        }
        panic!("the scheduler is still due after 200 steps: {:?}", self.source_mut(id));
    }

    fn list_unassigned_targets(&self, id: i64) -> Vec<usize> {
        let is_assigned =
            |target: &usize| self.iter_rollout_actions(id).any(|(other, _)| other == *target);
        self.devices.keys().copied().filter(|target| !is_assigned(target)).collect()
    }

    fn run_poll_cycle(&mut self, target: usize, outcome: CycleOutcome) {
        let stamp = test_support::build_stamp(self.now);
        let paused: Vec<_> =
            self.sources.0.values().map(|source| source.status == SourceStatus::Paused).collect();
        let before: Vec<_> =
            self.sources.0.values().map(|source| source.counts.in_flight).collect();
        let requests_attributes = self.apply_poll(target);
        for ((source, before), paused) in self.sources.0.values().zip(before).zip(paused) {
            if source.counts.in_flight > before {
                assert!(
                    source.counts.in_flight <= source.compute_budget_limit().unwrap(),
                    "over budget"
                );
                assert!(
                    !paused && !source.is_withdrawn(),
                    "a retry started in rollout status {:?}",
                    source.status
                );
            }
        }
        let mut client = self.clients[target].clone();
        self.update_target(target, |device, sources, ids| {
            let snapshot = sources.clone();
            let may_retry_installed = &|device: &TargetAggregate| {
                device
                    .find_installed_action()
                    .is_some_and(|action| !snapshot.is_origin_withdrawn(action.origin))
            };
            let guards = Guards { sources, set_breakers: &mut Default::default() };
            client.handle_poll_response(
                &mut Session { device, ids, guards, may_retry_installed, stamp },
                outcome,
            )
        });
        self.clients[target] = client;
        if requests_attributes {
            self.report_version(target);
        }
    }

    fn apply_operation(&mut self, operation: Operation) {
        let stamp = test_support::build_stamp(self.now);
        match operation {
            Operation::RunScheduler(id) => drop(self.run_scheduler_step(id)),
            Operation::SendCommand(id, command) => {
                let before = self.source_mut(id).clone();
                if self.source_mut(id).apply_command(command, stamp).is_err() {
                    assert_eq!(*self.source_mut(id), before);
                }
            }
            Operation::Poll(target, result) => self.run_poll_cycle(target, result),
            Operation::Reboot(target) => self.clients[target].reboot(),
            Operation::Assign(target, set, autoclose) => {
                self.update_target(target, |device, _, ids| {
                    let assignment = test_support::build_assignment(set, None, false, autoclose);
                    device.assign_set(&assignment, ids, stamp).map(drop)
                })
            }
            Operation::Cancel(target) => self.update_target(target, |device, _, _| {
                let Some(action) = device.iter_active_actions().next() else { return Ok(()) };
                let event = if action.is_canceling() {
                    ActionEvent::ForceQuit
                } else {
                    ActionEvent::Cancel("")
                };
                device.apply_event(action.id, event, stamp)
            }),
            Operation::Retry(target) => self.update_target(target, |device, sources, ids| {
                let allowed = device.actions.iter().find(|action| {
                    let rejection_reason = sources
                        .is_origin_withdrawn(action.origin)
                        .then_some(NotRetryable::RolloutStopped);
                    device.validate_bulk_retry(action, rejection_reason).is_ok()
                });
                let request = ManualRetry { guarded: true, ..ManualRetry::default() };
                allowed
                    .map(|action| action.id)
                    .map_or(Ok(()), |id| device.retry_action(id, &request, None, ids, stamp))
            }),
            Operation::Delete(target) => {
                self.update_target(target, |device, _, _| {
                    device.delete_all_actions();
                    Ok(())
                });
                self.devices.remove(&target);
            }
            Operation::AdvanceTime(duration) => {
                self.now += duration;
                self.deliver_due_ticks();
            }
        }
        self.assert_invariants();
        self.now += MILLISECOND;
    }

    /// Resumes the rollouts and polls with every device, for enough rounds to end all actions.
    fn run_to_completion(&mut self, succeed: bool) {
        for _ in 0..30 {
            for id in 1..3 {
                self.apply_operation(Operation::SendCommand(id, Command::Resume));
                self.run_due_scheduler_steps(id);
            }
            let outcome = if succeed { CycleOutcome::Installs } else { CycleOutcome::Fails };
            for target in 0..DEVICE_COUNT {
                // Zephyr reports no failure, so it would never end an action that has no timeout.
                let is_zephyr = self.clients[target].kind == ClientKind::Zephyr;
                let outcome = if is_zephyr { CycleOutcome::Installs } else { outcome };
                for operation in [
                    Operation::Poll(target, outcome),
                    Operation::Reboot(target),
                    Operation::Poll(target, outcome),
                ] {
                    self.apply_operation(operation);
                }
            }
            self.apply_operation(Operation::AdvanceTime(HOUR));
        }
    }
}

proptest! {
    #![proptest_config(build_seeded_config(300))]

    #[test]
    fn invariants_hold_after_every_event_and_all_rollouts_terminate(
        configs in vec(generate_rollout_config(), 2),
        operations in vec(generate_operation(), 0..200),
        succeed in any::<bool>(),
    ) {
        let mut model = FleetModel::new(&configs);
        model.apply_operation(Operation::SendCommand(1, Command::Start));
        operations.into_iter().for_each(|operation| model.apply_operation(operation));

        model.run_to_completion(succeed);

        prop_assert!(model.iter_actions().all(|(_, action)| matches!(action.state, ActionState::Ended(_))));
        for source in model.sources.0.values() {
            if source.is_matching_targets() {
                prop_assert!(model.list_unassigned_targets(source.id.0).is_empty());
                let last = source.groups.last().unwrap();
                prop_assert!(last.status == GroupStatus::Running && last.remaining_capacity() > 0, "{last:?}");
            } else {
                prop_assert!(source.has_ended() || source.status == SourceStatus::Ready, "{source:?}");
            }
        }
    }
}

#[test]
fn time_dependent_query_is_rescanned_once_per_minute() {
    let mut rollout = test_support::build_rollout(
        1,
        1,
        json!({"maxRetries": 0}),
        Some((5, GroupConditions::default())),
    );
    rollout.deployment.query = "lastControllerRequestAt=gt=${OVERDUE_TS}".into();
    rollout.ensure_dynamic_group();
    rollout.apply_command(Command::Start, test_support::build_stamp(MONDAY)).unwrap();

    let mut scan_times = Vec::new();
    for now in (0..180).map(|seconds| MONDAY + Duration::from_secs(seconds)) {
        rollout.evaluate_status(now);
        if rollout.compute_next_step() != SchedulerStep::EvaluateGroups {
            scan_times.push(now - MONDAY);
            rollout.cursor = None;
        }
    }

    assert_eq!(scan_times, [Duration::ZERO, MINUTE, 2 * MINUTE]);
}
