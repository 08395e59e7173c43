//! Runs one rollout with random guards and device faults, and asserts that it cannot deadlock.

use super::invariants::is_awaited;
use super::safety_model::VERSION_ATTRIBUTE;
use super::{FleetModel, Operation, generate_conditions};
use crate::domain::action::Action;
use crate::domain::action::verification::Verification;
use crate::domain::action_source::counts::ActionCounts;
use crate::domain::action_source::pause::PauseReason;
use crate::domain::action_source::rollout_group::GroupConditions;
use crate::domain::action_source::{ActionSource, Command, SourceStatus};
use crate::domain::ids::{DistributionSetId, SourceId};
use crate::domain::poll_state::PollState;
use crate::domain::retry::budget::BoolOr;
use crate::domain::safety::Safety;
use crate::domain::test_support::client_model::{ClientKind, CycleOutcome};
use crate::domain::test_support::{self, build_seeded_config, build_stamp};
use crate::domain::time::{Duration, MINUTE, SECOND};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, from_value, json};
use std::ops::Range;

/// More than the ten attempts that the default circuit breaker needs to open.
const DEVICE_COUNT: usize = 14;
const ROLLOUT: i64 = 1;
const NEW_SET: i64 = 1;
const OLD_SET: i64 = 2;
/// Coprime to the hourly maintenance window, so that the rounds sample all its phases.
const ROUND_INTERVAL: Duration = Duration::from_mins(37);
const MAX_ROUNDS: usize = 200;

const NETWORK_FAILURE: Behavior = Behavior::Fails("Download failed: connection refused");
const SERVER_FAILURE: Behavior = Behavior::Fails("HTTP error code 503");
const INSTALL_FAILURE: Behavior = Behavior::Fails("Installation failed !");
const UNKNOWN_FAILURE: Behavior = Behavior::Fails("Error 17");

#[derive(Debug, Clone, Copy, PartialEq)]
enum Behavior {
    Succeeds,
    /// Reports a failure with this message.
    Fails(&'static str),
    FallsBack,
    BricksDuringAttempt,
    BricksAfterAttempt,
    Offline,
}

#[derive(Debug, Clone)]
struct Scenario {
    safety: Value,
    retry: Value,
    group_size: usize,
    conditions: GroupConditions,
    has_window: bool,
    behaviors: Vec<Behavior>,
}

#[derive(Debug, Clone)]
enum Event {
    Apply(Operation),
    /// Runs a poll cycle on each of these targets that is online.
    Poll(Range<usize>),
    SetBehavior(Range<usize>, Behavior),
    PutSafety(Value),
    Exclude(usize),
    RunDueSchedulerSteps,
}

/// Generates `false` or one of `settings`.
fn generate_switch(settings: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    option::weighted(0.75, settings).prop_map(|settings| settings.unwrap_or(json!(false)))
}

fn generate_safety() -> impl Strategy<Value = Value> {
    let ramp_up =
        (1..13, 2..4).prop_map(|(initial, factor)| json!({"initial": initial, "factor": factor}));
    let failure_rate = (select(&[0, 10, 50, 100][..]), 1..6)
        .prop_map(|(percent, count)| json!({"percent": percent, "minFailures": count}));
    let verification = (select(&[0, 60, 600][..]), option::of(30..2000), option::of(Just(VERSION_ATTRIBUTE)))
        .prop_map(|(delay, timeout, attribute)| {
            json!({"afterSeconds": delay, "timeoutSeconds": timeout, "versionAttribute": attribute})
        });
    let rules =
        (generate_switch(ramp_up), generate_switch(failure_rate), generate_switch(verification));
    let limits = (option::of(0..3000), option::of(1..6), option::of(1..8), option::of(30..3000));
    let on_failure = prop_oneof![9 => Just("pause"), 1 => Just("rollback")];
    let safety = (rules, limits, on_failure).prop_map(|(rules, limits, on_failure)| {
        let (ramp_up, failure_rate, verification) = rules;
        let (soak, max_concurrent, max_starts, straggler_timeout) = limits;
        json!({
            "rampUp": ramp_up, "failureRate": failure_rate, "verification": verification,
            "soakSeconds": soak, "maxConcurrent": max_concurrent, "maxStartsPerMinute": max_starts,
            "stragglerSeconds": straggler_timeout, "onFailure": on_failure,
        })
    });
    prop_oneof![9 => safety, 1 => Just(json!(false))]
}

fn generate_retry_policy() -> impl Strategy<Value = Value> {
    let budget = (1..4).prop_map(|count| json!({"percent": 10, "minConcurrent": count}));
    let breakers = vec![
        json!({}),
        json!({}),
        json!({"maxHoldSeconds": 600}),
        json!({"window": 4, "probes": 1}),
    ];
    (0..3, 1..30, option::of(60..2000), option::of(budget), generate_switch(select(breakers)))
        .prop_map(|(max_retries, delay, timeout, budget, breaker)| {
            json!({
                "maxRetries": max_retries, "delayPolicy": {"initialDelaySeconds": delay},
                "attemptTimeoutSeconds": timeout, "budget": budget, "circuitBreaker": breaker,
            })
        })
}

fn generate_behavior() -> impl Strategy<Value = Behavior> {
    use Behavior::*;
    prop_oneof![
        3 => Just(Succeeds),
        3 => select(vec![NETWORK_FAILURE, SERVER_FAILURE]),
        2 => select(vec![INSTALL_FAILURE, UNKNOWN_FAILURE, FallsBack]),
        3 => select(vec![BricksDuringAttempt, BricksAfterAttempt, Offline]),
    ]
}

fn generate_scenario() -> impl Strategy<Value = Scenario> {
    // Most devices share a behavior, as they do in an outage or with a bad release.
    let exceptions = vec(option::weighted(0.25, generate_behavior()), DEVICE_COUNT);
    let behaviors = (generate_behavior(), exceptions).prop_map(|(common, exceptions)| {
        exceptions.into_iter().map(|exception| exception.unwrap_or(common)).collect()
    });
    let group_size = prop_oneof![2..DEVICE_COUNT, Just(DEVICE_COUNT)];
    let has_window = proptest::bool::weighted(0.2);
    (
        generate_safety(),
        generate_retry_policy(),
        group_size,
        generate_conditions(),
        has_window,
        behaviors,
    )
        .prop_map(|(safety, retry, group_size, conditions, has_window, behaviors)| Scenario {
            safety,
            retry,
            group_size,
            conditions,
            has_window,
            behaviors,
        })
}

fn generate_event() -> impl Strategy<Value = Event> {
    use Command::*;
    let target = || 0..DEVICE_COUNT;
    let targets =
        || prop_oneof![target().prop_map(|target| target..target + 1), Just(0..DEVICE_COUNT)];
    let commands = vec![Pause, Resume, Resume, Resume, TriggerNextGroup, ResetBreaker];
    let operation = prop_oneof![
        40 => prop_oneof![0..90_i64, 0..4000_i64].prop_map(|seconds| Operation::AdvanceTime(seconds * SECOND)),
        15 => select(commands).prop_map(|command| Operation::SendCommand(ROLLOUT, command)),
        1 => Just(Operation::SendCommand(ROLLOUT, Stop)),
        10 => Just(Operation::RunScheduler(ROLLOUT)),
        6 => target().prop_map(Operation::Retry),
        4 => target().prop_map(Operation::Cancel),
    ];
    prop_oneof![
        38 => operation.prop_map(Event::Apply),
        30 => targets().prop_map(Event::Poll),
        18 => Just(Event::RunDueSchedulerSteps),
        6 => (targets(), generate_behavior()).prop_map(|(targets, behavior)| Event::SetBehavior(targets, behavior)),
        4 => generate_safety().prop_map(Event::PutSafety),
        4 => target().prop_map(Event::Exclude),
    ]
}

struct Simulation {
    model: FleetModel,
    behaviors: Vec<Behavior>,
}

impl Simulation {
    fn start(scenario: Scenario) -> Self {
        use ClientKind::*;
        // A maintenance window does not restrain Zephyr.
        let fifth_kind = if scenario.has_window { Rauc } else { Zephyr };
        let kinds = [Swupdate, Rauc, SwupdateWithStoredId, Rauc, fifth_kind];
        let mut model = FleetModel::with_devices(DEVICE_COUNT, &kinds);
        let (assignment, stamp) =
            (test_support::build_assignment(OLD_SET, None, false, false), build_stamp(model.now));
        for target in 0..DEVICE_COUNT {
            model.clients[target].running = Some(DistributionSetId(OLD_SET));
            model.update_target(target, |device, _, ids| {
                device.record_offline_installation(&assignment, ids, stamp).map(drop)
            });
        }
        let mut rollout = test_support::build_rollout(ROLLOUT, NEW_SET, scenario.retry, None);
        let window =
            json!({"schedule": "0 20 * * * ?", "duration": "00:30:00", "timezone": "+00:00"});
        rollout.deployment.action_spec.schedule.window =
            scenario.has_window.then(|| test_support::parse_window(window).unwrap().into());
        model.add_rollout(rollout, DEVICE_COUNT, scenario.group_size, scenario.conditions);

        let mut simulation = Self { model, behaviors: scenario.behaviors };
        simulation.apply_event(Event::PutSafety(scenario.safety));
        simulation.send_command(Command::Start);
        simulation.apply_event(Event::RunDueSchedulerSteps);
        simulation
    }

    fn rollout(&self) -> &ActionSource {
        &self.model.sources.0[&SourceId(ROLLOUT)]
    }

    fn send_command(&mut self, command: Command) {
        self.model.apply_operation(Operation::SendCommand(ROLLOUT, command));
    }

    fn apply_event(&mut self, event: Event) {
        match event {
            Event::Apply(operation) => self.model.apply_operation(operation),
            Event::Poll(targets) => targets.for_each(|target| self.run_device(target)),
            Event::SetBehavior(targets, behavior) => self.behaviors[targets].fill(behavior),
            Event::PutSafety(safety) => {
                let safety = from_value::<BoolOr<Safety>>(safety).unwrap().normalize().unwrap();
                let now = self.model.now;
                self.model.source_mut(ROLLOUT).set_safety(
                    safety,
                    5 * MINUTE,
                    &NEW_SET.to_string(),
                    now,
                );
            }
            Event::Exclude(target) => self.model.exclude_target(ROLLOUT, target),
            Event::RunDueSchedulerSteps => self.model.run_due_scheduler_steps(ROLLOUT),
        }
    }

    /// Reboots `target` and runs one poll cycle, unless it is offline.
    fn run_device(&mut self, target: usize) {
        let (behavior, client) = (self.behaviors[target], &mut self.model.clients[target]);
        let outcome = match behavior {
            Behavior::Offline => return,
            Behavior::BricksDuringAttempt => CycleOutcome::Unfinished,
            Behavior::Succeeds | Behavior::BricksAfterAttempt => CycleOutcome::Installs,
            // Zephyr reports no failure, so it would never end an action that has no timeout.
            _ if client.kind == ClientKind::Zephyr => CycleOutcome::Installs,
            Behavior::FallsBack => CycleOutcome::FallsBack,
            Behavior::Fails(message) => {
                client.failure_message = message;
                CycleOutcome::Fails
            }
        };
        client.reboot();
        // A poll that cannot have an effect is only recorded, which shortens the test.
        let device = &self.model.devices[&target];
        if device.compute_poll_state() == PollState::default() && !device.state.request_attributes {
            self.model.polled_at.insert(target, self.model.now);
            return;
        }
        self.model.apply_operation(Operation::Poll(target, outcome));
        let is_flashed = self.model.devices[&target].iter_active_actions().any(Action::has_begun)
            || self.model.clients[target].running == Some(DistributionSetId(NEW_SET));
        if is_flashed
            && matches!(behavior, Behavior::BricksDuringAttempt | Behavior::BricksAfterAttempt)
        {
            self.behaviors[target] = Behavior::Offline;
        }
    }

    /// Polls with every online device before the timers run, so that none of them appears offline.
    fn run_round(&mut self) {
        self.model.now += ROUND_INTERVAL;
        self.apply_event(Event::Poll(0..DEVICE_COUNT));
        self.model.apply_operation(Operation::AdvanceTime(Duration::ZERO));
        self.apply_event(Event::RunDueSchedulerSteps);
    }

    fn is_offline(&self, target: usize) -> bool {
        self.behaviors[target] == Behavior::Offline
    }

    /// Returns whether the rollout waits for an offline device for which `safety` sets no timeout:
    /// it is off, or the action has begun without verification. Such a wait is unbounded by design.
    fn waits_for_unmonitored_device(&self) -> bool {
        let has_safety = self.rollout().safety.settings().is_some();
        self.model.iter_rollout_actions(ROLLOUT).any(|(target, action)| {
            let is_monitored = if action.safety.has_begun {
                action.safety.limits.as_ref().is_some_and(|limits| limits.verification.is_some())
            } else {
                has_safety
            };
            self.is_offline(target) && is_awaited(action) && !is_monitored
        })
    }

    /// Returns whether an online device has an action for which `predicate` is true.
    fn has_online_action(&self, predicate: fn(&Action) -> bool) -> bool {
        let mut actions = self.model.iter_rollout_actions(ROLLOUT);
        actions.any(|(target, action)| !self.is_offline(target) && predicate(action))
    }

    /// Returns whether the rollout has ended, is paused, or can wait for nothing but an unmonitored
    /// device.
    fn is_settled(&self) -> bool {
        self.rollout().has_ended()
            || self.rollout().status == SourceStatus::Paused
            || (self.waits_for_unmonitored_device() && !self.has_online_action(Action::is_active))
    }

    /// Resumes a pause, or starts the group that an unmonitored device blocks.
    fn run_operator(&mut self) {
        if self.rollout().status == SourceStatus::Paused {
            self.send_command(Command::Resume);
        } else if self.is_settled() {
            self.send_command(Command::TriggerNextGroup);
        }
        self.apply_event(Event::RunDueSchedulerSteps);
    }

    /// Runs rounds, each after `prepare_round`, until `is_done` holds.
    fn run_until(
        &mut self,
        expectation: &str,
        prepare_round: fn(&mut Self),
        is_done: fn(&Self) -> bool,
    ) {
        for _ in 0..MAX_ROUNDS {
            prepare_round(self);
            self.run_round();
            if is_done(self) {
                return;
            }
        }
        let open_actions =
            self.model.iter_rollout_actions(ROLLOUT).filter(|(_, action)| !action.has_ended());
        let states = open_actions.map(|(target, action)| {
            (self.behaviors[target], &action.state, ActionCounts::from_action(action))
        });
        panic!(
            "expected within {MAX_ROUNDS} rounds: {expectation}\n{:?}\n{:?}",
            self.rollout(),
            states.collect::<Vec<_>>()
        );
    }
}

proptest! {
    #![proptest_config(build_seeded_config(90))]

    #[test]
    fn no_combination_of_guards_deadlocks(
        scenario in generate_scenario(),
        events in vec(generate_event(), 0..60),
    ) {
        let mut simulation = Simulation::start(scenario);
        events.into_iter().for_each(|event| simulation.apply_event(event));

        simulation.run_until("the rollout ends or pauses", |_| {}, Simulation::is_settled);
        simulation.run_until("every action of an online device ends", Simulation::run_operator, |simulation| {
            simulation.is_settled()
                && simulation.rollout().status != SourceStatus::Paused
                && !simulation.has_online_action(|action| !action.has_ended())
        });
    }
}

/// Starts a rollout with one group, no retries and no error threshold.
fn start_single_group(safety: Value, behavior: Behavior) -> Simulation {
    Simulation::start(Scenario {
        safety,
        retry: json!({"maxRetries": 0}),
        group_size: DEVICE_COUNT,
        conditions: GroupConditions { error_percent: 100, ..GroupConditions::default() },
        has_window: false,
        behaviors: vec![behavior; DEVICE_COUNT],
    })
}

#[test]
fn later_installation_verifies_pending_action() {
    const RAUC_TARGET: usize = 1;
    let mut simulation = start_single_group(json!({}), Behavior::Succeeds);
    simulation.run_device(RAUC_TARGET);

    simulation.model.apply_operation(Operation::Assign(RAUC_TARGET, 3, false));
    simulation.run_device(RAUC_TARGET);
    simulation.run_round();

    let (_, action) = simulation.model.iter_rollout_actions(ROLLOUT).nth(RAUC_TARGET).unwrap();
    assert_eq!(action.verification(), Some(Verification::Verified));
}

#[test]
fn finished_rollout_pauses_if_failure_rate_blocks_its_stragglers() {
    let mut simulation = start_single_group(json!({"failureRate": false}), INSTALL_FAILURE);
    simulation.behaviors[12..].fill(Behavior::Offline);
    simulation.run_until("the rollout ends", |_| {}, |simulation| simulation.rollout().has_ended());

    simulation.apply_event(Event::PutSafety(json!({"rampUp": {"initial": 12}})));

    assert_eq!(simulation.rollout().pause_reason(), Some(PauseReason::FailureRate));
}
