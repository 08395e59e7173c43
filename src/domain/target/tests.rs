//! Applies random event sequences to a single target, checking invariants after each event.

use super::TargetAggregate;
use crate::domain::action::spec::DeploymentInstructions;
use crate::domain::action::state::{ActionState, Status};
use crate::domain::action::{Action, ActionEvent, DeviceActivity};
use crate::domain::action_source::ActionSources;
use crate::domain::action_source::guards::Guards;
use crate::domain::error::DomainError;
use crate::domain::feedback::{ActionFeedback, Execution, FinishedResult};
use crate::domain::ids::{ActionId, AttemptId};
use crate::domain::poll_instruction::PollInstruction;
use crate::domain::retry::MAX_ATTEMPTS;
use crate::domain::retry::failure_cause::FailureCause;
use crate::domain::retry::history::EndedAttempt;
use crate::domain::test_support::{self, InMemoryIdCounter, MONDAY, build_seeded_config};
use crate::domain::time::{Duration, SECOND};
use crate::domain::update_status::UpdateStatus;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use std::collections::{BTreeSet, HashMap};

/// Index of an action or attempt, counted from the newest.
type ReverseIndex = usize;

#[derive(Debug, Clone)]
enum Step {
    Assign { set: i64, retry: Option<Value>, migration_step: bool, autoclose: bool },
    Poll,
    Fetch(ReverseIndex),
    Feedback(ReverseIndex, ActionFeedback),
    CancelFeedback(ReverseIndex, ActionFeedback),
    Cancel(ReverseIndex),
    ForceQuit(ReverseIndex),
    Tick(Duration),
    Retry(ReverseIndex, Duration, Option<Value>),
}

fn generate_policy() -> impl Strategy<Value = Value> {
    (0..4, option::of(5..30), option::weighted(0.3, 5..200)).prop_map(
        |(max_retries, timeout, deadline)| {
            json!({"maxRetries": max_retries, "delayPolicy": {"initialDelaySeconds": 2},
            "attemptTimeoutSeconds": timeout, "deadlineSeconds": deadline})
        },
    )
}

fn build_failure_feedback() -> ActionFeedback {
    test_support::build_feedback(Execution::Closed, FinishedResult::Failure, "HASH mismatch")
}

fn generate_feedback() -> impl Strategy<Value = ActionFeedback> {
    let others = [
        (Execution::Closed, FinishedResult::Success, "Update Installed."),
        (Execution::Closed, FinishedResult::Success, "Skipped Update."),
        (Execution::Closed, FinishedResult::Failure, "Update Failed."),
        (Execution::Proceeding, FinishedResult::None, "All Chunks Installed."),
        (Execution::Downloaded, FinishedResult::None, "Downloaded."),
        (Execution::Rejected, FinishedResult::None, "No."),
        (Execution::Canceled, FinishedResult::None, "Stopped."),
    ];
    let others = others
        .map(|(execution, finished, text)| test_support::build_feedback(execution, finished, text));
    prop_oneof![Just(build_failure_feedback()), select(others.to_vec())]
}

fn generate_step() -> impl Strategy<Value = Step> {
    let reverse_index = || prop_oneof![3 => Just(0), 1 => 0..20usize];
    let options = (
        1..4i64,
        option::weighted(0.8, generate_policy()),
        prop::bool::weighted(0.2),
        any::<bool>(),
    );
    prop_oneof![
        2 => options.prop_map(|(set, retry, migration_step, autoclose)| {
            Step::Assign { set, retry, migration_step, autoclose }
        }),
        8 => Just(Step::Poll),
        4 => reverse_index().prop_map(Step::Fetch),
        10 => (reverse_index(), generate_feedback()).prop_map(|(reverse_index, feedback)| Step::Feedback(reverse_index, feedback)),
        1 => (reverse_index(), generate_feedback()).prop_map(|(reverse_index, feedback)| Step::CancelFeedback(reverse_index, feedback)),
        1 => reverse_index().prop_map(Step::Cancel),
        1 => reverse_index().prop_map(Step::ForceQuit),
        6 => (0..20_000_i64).prop_map(Duration::from_millis).prop_map(Step::Tick),
        2 => (reverse_index(), select(vec![Duration::ZERO, 3 * SECOND]), option::weighted(0.2, generate_policy()))
            .prop_map(|(reverse_index, delay, retry)| Step::Retry(reverse_index, delay, retry)),
    ]
}

#[derive(Default)]
struct TargetModel {
    device: TargetAggregate,
    ids: InMemoryIdCounter,
    elapsed: Duration,
    /// Every attempt id issued so far, with its action id, oldest first.
    attempts: Vec<(AttemptId, ActionId)>,
    /// Maximum number of attempts for each action, according to its policies and manual retries.
    attempt_limits: HashMap<ActionId, i64>,
}

fn get_max_retries(retry: &Option<Value>) -> i64 {
    retry.as_ref().map_or(0, |retry| retry["maxRetries"].as_i64().unwrap())
}

/// Returns whether the attempt timed out or its result was lost.
fn is_unreported(ended: &EndedAttempt) -> bool {
    ended.has_timed_out()
        || ended.message.as_ref().is_some_and(|message| message.contains("result is lost"))
}

impl TargetModel {
    /// Returns the attempt id at `reverse_index`, or the unused id 0 if there are no attempts.
    fn select_attempt_id(&self, reverse_index: ReverseIndex) -> AttemptId {
        self.attempts.iter().rev().cycle().nth(reverse_index).map_or(AttemptId(0), |(id, _)| *id)
    }

    fn select_action_id(&self, reverse_index: ReverseIndex) -> ActionId {
        self.device
            .actions
            .iter()
            .rev()
            .cycle()
            .nth(reverse_index)
            .map_or(ActionId(0), |action| action.id)
    }

    fn apply_device_event(
        &mut self,
        id: AttemptId,
        event: ActionEvent<'_>,
    ) -> Result<(), DomainError> {
        let action = self.device.get_action_by_attempt_id(id)?.id;
        self.device.apply_event(action, event, test_support::build_stamp(MONDAY + self.elapsed))
    }

    fn execute_step(&mut self, step: &Step) -> Result<(), DomainError> {
        let stamp = test_support::build_stamp(MONDAY + self.elapsed);
        match *step {
            Step::Assign { set, ref retry, migration_step, autoclose } => {
                let assignment =
                    test_support::build_assignment(set, retry.clone(), migration_step, autoclose);
                let id = self.device.assign_set(&assignment, &mut self.ids, stamp)?;
                self.attempt_limits.extend(id.map(|id| (id, 1 + get_max_retries(retry))));
                Ok(())
            }
            Step::Poll => run_unguarded(|guards| {
                self.device.handle_poll(guards, &mut self.ids, stamp).map(drop)
            }),
            Step::Fetch(reverse_index) => self.apply_device_event(
                self.select_attempt_id(reverse_index),
                ActionEvent::Fetch(self.select_attempt_id(reverse_index)),
            ),
            Step::Feedback(reverse_index, ref feedback) => self.device.apply_feedback(
                self.select_attempt_id(reverse_index),
                feedback,
                true,
                stamp,
            ),
            Step::CancelFeedback(reverse_index, ref feedback) => self.apply_device_event(
                self.select_attempt_id(reverse_index),
                ActionEvent::CancelFeedback(self.select_attempt_id(reverse_index), feedback),
            ),
            Step::Cancel(reverse_index) => self.device.apply_event(
                self.select_action_id(reverse_index),
                ActionEvent::Cancel("Stop."),
                stamp,
            ),
            Step::ForceQuit(reverse_index) => self.device.apply_event(
                self.select_action_id(reverse_index),
                ActionEvent::ForceQuit,
                stamp,
            ),
            Step::Tick(duration) => {
                self.elapsed += duration;
                let stamp = test_support::build_stamp(MONDAY + self.elapsed);
                let ids: Vec<_> = self.device.actions.iter().map(|action| action.id).collect();
                let tick = ActionEvent::Tick(DeviceActivity::default());
                ids.into_iter().try_for_each(|id| self.device.apply_event(id, tick, stamp))
            }
            Step::Retry(reverse_index, delay, ref retry) => {
                let id = self.select_action_id(reverse_index);
                let is_reopened = !self.device.get_action(id)?.is_active();
                let request = test_support::build_manual_retry(delay, retry.clone());
                self.device.retry_action(id, &request, None, &mut self.ids, stamp)?;
                *self.attempt_limits.get_mut(&id).unwrap() +=
                    i64::from(is_reopened) + get_max_retries(retry);
                Ok(())
            }
        }
    }

    fn execute_and_verify_step(&mut self, step: &Step) {
        let before = self.device.clone();
        if let Err(error) = self.execute_step(step) {
            assert_eq!(
                self.device, before,
                "the step failed with {error}, but modified the target"
            );
            assert!(!matches!(step, Step::Poll | Step::Tick(_)), "{step:?}: {error}");
        }
        for (previous, current) in before.actions.iter().zip(&self.device.actions) {
            self.assert_valid_transition(previous, current, step);
        }
        self.record_new_attempts(&before);
        self.device.actions.iter().for_each(|action| self.assert_attempt_counts(action));
        self.assert_valid_poll_instruction();
        let pending = self.device.state.status == UpdateStatus::Pending;
        assert_eq!(pending, self.device.iter_active_actions().next().is_some());
    }

    fn assert_valid_transition(&self, previous: &Action, current: &Action, step: &Step) {
        let is_manual_retry = matches!(step, Step::Retry(reverse_index, ..) if self.select_action_id(*reverse_index) == current.id);
        if !previous.is_active() && current.state != previous.state {
            let retried = is_manual_retry && previous.status() == Status::Error;
            let is_late_success = matches!(step, Step::Feedback(_, feedback) if feedback.is_success())
                && previous.retries.history.iter().any(is_unreported)
                && current.status() == Status::Finished;
            let is_fallback = matches!(step, Step::Feedback(_, feedback) if feedback.is_failure())
                && previous.status() == Status::Finished
                && current
                    .retries
                    .history
                    .iter()
                    .any(|ended| ended.cause == Some(FailureCause::Fallback));
            assert!(
                retried || is_late_success || is_fallback,
                "{:?} became {:?}",
                previous.state,
                current.state
            );
        }
        if current.attempt_id != previous.attempt_id && !is_manual_retry {
            let due = previous.next_retry_at().expect("only a waiting retry gets a new attempt");
            assert!(due <= MONDAY + self.elapsed, "a retry was offered early");
        }
        if previous.is_canceling() {
            assert_eq!(
                current.retries.count, previous.retries.count,
                "retried while being canceled"
            );
        }
    }

    fn record_new_attempts(&mut self, before: &TargetAggregate) {
        for action in &self.device.actions {
            if before
                .get_action(action.id)
                .ok()
                .is_none_or(|previous| previous.attempt_id != action.attempt_id)
            {
                let is_unused = self.attempts.iter().all(|(id, _)| *id != action.attempt_id);
                assert!(is_unused, "the id {} is used again", action.attempt_id);
                self.attempts.push((action.attempt_id, action.id));
            }
        }
    }

    fn assert_attempt_counts(&self, action: &Action) {
        let attempt_count =
            self.attempts.iter().filter(|(_, action_id)| *action_id == action.id).count() as i64;
        assert!(
            attempt_count <= self.attempt_limits[&action.id],
            "{attempt_count} attempts of {action:?}"
        );
        assert!(
            attempt_count <= i64::from(action.retries.count) + 1,
            "an uncounted retry of {action:?}"
        );
        let history = &action.retries.history;
        let ids: BTreeSet<_> = history.iter().map(|ended| ended.device_action_id).collect();
        assert_eq!(ids.len(), history.len(), "an attempt ended twice: {history:?}");
        assert!(history.iter().zip(1..).all(|(ended, number)| ended.attempt == number));
    }

    /// Asserts that at most one attempt id per action can be fetched, and that the offer matches it.
    fn assert_valid_poll_instruction(&self) {
        let stamp = test_support::build_stamp(MONDAY + self.elapsed);
        let mut fetchable = HashMap::new();
        for action in &self.device.actions {
            // One copy serves all rejected fetches, because cloning a long history is slow.
            let mut copy = action.clone();
            for &(id, _) in self.attempts.iter().filter(|(_, owner)| *owner == action.id) {
                if copy.apply_event(ActionEvent::Fetch(id), stamp).is_ok() {
                    assert_eq!(fetchable.insert(action.id, id), None, "two offers of {action:?}");
                    assert!(copy.retries.history.iter().all(|ended| ended.device_action_id != id));
                    copy = action.clone();
                }
            }
            assert_eq!(copy, *action, "a rejected fetch modified the action");
        }
        match self.device.compute_poll_instruction() {
            Some(PollInstruction::Install { id, action, .. }) => {
                assert_eq!(fetchable.get(&action), Some(&id))
            }
            Some(PollInstruction::AwaitResult { id, .. }) => {
                let instructions =
                    run_unguarded(|guards| self.device.clone().fetch_deployment(id, guards, stamp));
                assert_eq!(instructions, Ok(DeploymentInstructions::SKIP));
            }
            offer => {
                assert_eq!(offer.is_some(), self.device.iter_active_actions().next().is_some())
            }
        }
        // Only a migration step, or an action whose cancellation the device rejected, stays active
        // alongside a newer action.
        let current_actions = self.device.iter_active_actions().filter(|action| {
            let superseded =
                matches!(&action.state, ActionState::Attempt(attempt) if attempt.is_last);
            !action.spec.migration_step && !superseded
        });
        assert!(
            current_actions.count() <= 1,
            "more than one action is active and not superseded: {:?}",
            self.device.actions
        );
    }

    /// Fails every offered attempt until no action is active, and returns the attempt count.
    fn fail_all_attempts(&mut self) -> usize {
        while self.device.iter_active_actions().next().is_some() {
            [
                Step::Fetch(0),
                Step::Feedback(0, build_failure_feedback()),
                Step::Tick(900 * SECOND),
                Step::Poll,
            ]
            .iter()
            .for_each(|step| self.execute_and_verify_step(step));
        }
        self.attempts.len()
    }
}

fn create_assigned_model(retry: Option<Value>) -> TargetModel {
    let mut model = TargetModel::default();
    model.execute_and_verify_step(&Step::Assign {
        set: 1,
        retry,
        migration_step: false,
        autoclose: false,
    });
    model
}

fn run_unguarded<T>(operation: impl FnOnce(&mut Guards<'_>) -> T) -> T {
    operation(&mut Guards {
        sources: &mut ActionSources::default(),
        set_breakers: &mut Default::default(),
    })
}

proptest! {
    #![proptest_config(build_seeded_config(600))]

    #[test]
    fn invariants_hold_after_arbitrary_event_sequence(initial_policy in generate_policy(), steps in vec(generate_step(), 1..80)) {
        let mut model = create_assigned_model(Some(initial_policy));
        steps.iter().for_each(|step| model.execute_and_verify_step(step));
    }
}

#[test]
fn failing_device_gets_exactly_max_retries() {
    assert_eq!(create_assigned_model(None).fail_all_attempts(), 1);
    for max_retries in [0, 1, 3, 100] {
        assert_eq!(
            create_assigned_model(Some(json!({"maxRetries": max_retries}))).fail_all_attempts(),
            max_retries + 1
        );
    }
}

#[test]
fn manual_retries_cannot_exceed_max_attempts() {
    let mut model = create_assigned_model(None);
    let retry = Step::Retry(0, Duration::ZERO, Some(json!({"maxRetries": 100})));
    for expected in [1, 102, 203, MAX_ATTEMPTS, MAX_ATTEMPTS] {
        assert_eq!(model.fail_all_attempts(), expected);
        model.execute_and_verify_step(&retry);
    }
}
