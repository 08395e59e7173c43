//! The invariants that the property test asserts after each event.

use super::FleetModel;
use crate::domain::action::state::Status;
use crate::domain::action::status_history::StatusEntryType;
use crate::domain::action::verification::Verification;
use crate::domain::action::{Action, ActionOrigin};
use crate::domain::action_source::counts::ActionCounts;
use crate::domain::action_source::rollout_group::RolloutGroup;
use crate::domain::action_source::{ActionSource, SourceStatus};
use crate::domain::ids::SourceId;
use crate::domain::target::TargetAggregate;
use crate::domain::time::MINUTE;

impl FleetModel {
    pub(super) fn assert_invariants(&self) {
        self.assert_counts();
        self.assert_idle_rollouts_have_pending_work();
        self.assert_installed_sets();
    }

    /// Asserts that the group before `index` met its success condition, recounted from its actions.
    pub(super) fn assert_success_condition_met(&self, id: i64, index: usize) {
        let groups = &self.sources.0[&SourceId(id)].groups;
        let previous = &groups[index - 1];
        let count = |groups: &[RolloutGroup], predicate: fn(&Action) -> bool| {
            let is_member =
                |origin: ActionOrigin| groups.iter().any(|group| origin.group == Some(group.id));
            let members =
                self.iter_actions().filter(|(_, action)| action.origin.is_some_and(is_member));
            members.filter(|(_, action)| predicate(action)).count() as i64
        };
        let is_finished = |action: &Action| {
            action.status() == Status::Finished
                && is_counted(action)
                && matches!(action.verification(), None | Some(Verification::Verified))
        };
        let is_expected =
            |action: &Action| action.status() != Status::Canceled && is_counted(action);
        let previous_groups = std::slice::from_ref(previous);
        let expected = count(previous_groups, is_expected) - previous.acknowledged_failures;
        let percent = previous.definition.conditions.success_percent;
        assert!(count(previous_groups, is_finished) * 100 >= percent * expected, "{previous:?}");
        assert!(percent == 0 || count(&groups[..index], is_finished) > 0, "no device has the set");
    }

    fn assert_idle_rollouts_have_pending_work(&self) {
        let is_idle = |source: &&ActionSource| {
            source.status == SourceStatus::Running && source.due_at.is_none()
        };
        for source in self.sources.0.values().filter(is_idle) {
            let mut actions = self.iter_rollout_actions(source.id.0);
            let waits_for_device = actions.any(|(_, action)| is_awaited(action));
            let waits_for_targets = source
                .groups
                .iter()
                .any(|group| group.has_started() && group.remaining_capacity() > 0);
            assert!(
                waits_for_device || waits_for_targets,
                "idle rollout has no active action or open group: {source:?}"
            );
        }
    }

    /// Asserts that each client runs the recorded installed set, or the set of a begun attempt.
    fn assert_installed_sets(&self) {
        for (target, device) in
            self.devices.iter().filter(|(_, aggregate)| !aggregate.state.installed_uncertain)
        {
            let client = &self.clients[*target];
            let begun = device.iter_active_actions().filter(|action| action.has_begun());
            let mut possible: Vec<_> = begun.map(|action| Some(action.spec.set)).collect();
            possible.push(device.state.installed.map(|installed| installed.set));
            for set in [client.running, client.get_next_set()] {
                assert!(possible.contains(&set), "{client:?}\n{device:#?}");
            }
        }
    }

    fn assert_counts(&self) {
        let recount = |is_member: &dyn Fn(ActionOrigin) -> bool| {
            let mut counts = ActionCounts::default();
            let matching_actions =
                self.iter_actions().filter(|(_, action)| action.origin.is_some_and(is_member));
            matching_actions.for_each(|(_, action)| counts += ActionCounts::from_action(action));
            counts
        };
        for source in self.sources.0.values() {
            assert_eq!(source.counts, recount(&|origin| origin.source == source.id));
            for group in &source.groups {
                assert_eq!(group.counts, recount(&|origin| origin.group == Some(group.id)));
                assert!(
                    group.has_started() || group.counts.count_started_actions() == 0,
                    "{group:?}"
                );
            }
            let targets: Vec<usize> =
                self.iter_rollout_actions(source.id.0).map(|(target, _)| target).collect();
            assert!(targets.is_sorted_by(|a, b| a < b), "a target has two actions: {targets:?}");
        }
    }

    pub(super) fn assert_counts_are_not_negative(&self) {
        for counts in self.sources.0.values().map(|source| source.counts) {
            let stored = serde_json::to_value(counts).unwrap();
            let stored = stored.as_object().unwrap().values().map(|count| count.as_i64().unwrap());
            let derived = [
                counts.count_unresolved_actions() - counts.scheduled - counts.retrying,
                counts.count_successes(),
                counts.count_failures(),
                counts.begun
                    - counts.begun_released
                    - counts.begun_verified
                    - counts.count_rate_failures(),
            ];
            assert!(stored.chain(derived).all(|count| count >= 0), "{counts:?}");
        }
    }

    pub(super) fn assert_retries_within_limit(&self) {
        for (_, action) in self.iter_actions() {
            let max_retries = action.retries.rules().map_or(0, |rules| rules.max_retries);
            let history = action.retries.history.iter();
            let retry_count = history.filter(|attempt| attempt.delay_millis.is_some()).count();
            assert!(retry_count as i32 <= max_retries, "{action:?}");
        }
    }

    /// Asserts that no attempt of `target` began in a paused or stopped rollout, after an exclusion,
    /// without an admission, or for an already installed set.
    pub(super) fn assert_attempts_may_begin(&self, target: usize, before: &TargetAggregate) {
        for action in self.devices[&target].actions.iter() {
            let Ok(earlier) = before.get_action(action.id) else { continue };
            let was_fetched = action.status_history.unsaved_entries
                [earlier.status_history.unsaved_entries.len()..]
                .iter()
                .any(|entry| entry.entry_type == StatusEntryType::Retrieved);
            if !was_fetched || earlier.has_begun() {
                continue;
            }
            if let Some(source) = action.origin.map(|origin| &self.sources.0[&origin.source]) {
                let is_held = source.status == SourceStatus::Paused || source.is_withdrawn();
                assert!(!is_held, "an attempt began: {action:?}");
                assert!(
                    !self.excluded_targets.contains(&target),
                    "an excluded target began: {action:?}"
                );
                assert!(
                    source.safety.settings().is_none() || is_admitted(earlier),
                    "an attempt began without an admission: {action:?}"
                );
            }
            let is_already_installed = before.has_installed(action.spec.set)
                && before.iter_active_actions().all(|other| !other.has_begun());
            assert!(!is_already_installed, "an attempt began for the installed set: {before:#?}");
        }
    }

    /// Asserts that each new admission of `target` had a free slot, and records its time. The events
    /// of the change must not be applied to the action sources yet.
    pub(super) fn assert_admissions_within_limits(
        &mut self,
        target: usize,
        before: &TargetAggregate,
    ) {
        for action in self.devices[&target].actions.iter().filter(|action| is_admitted(action)) {
            let earlier = before.get_action(action.id).unwrap();
            let source = &self.sources.0[&action.origin.unwrap().source];
            let Some(safety) = source.safety.settings().filter(|_| !is_admitted(earlier)) else {
                continue;
            };
            let delta = ActionCounts::from_action(action) - ActionCounts::from_action(earlier);
            if let Some(limit) = safety.max_concurrent {
                assert!(
                    source.counts.concurrent + delta.concurrent <= limit,
                    "over maxConcurrent: {source:?}"
                );
            }
            let is_probe = action.current_attempt().is_some_and(|attempt| attempt.probe.is_some());
            if let Some(progress) = source.compute_ramp_up_progress().filter(|_| !is_probe) {
                let takes_slot = delta.begun > delta.begun_released;
                assert!(
                    !takes_slot || progress.begun < progress.limit,
                    "over the ramp-up limit: {source:?}"
                );
            }
            if let Some(limit) = safety.max_starts_per_minute {
                self.start_times.retain(|started_at| self.now - *started_at < MINUTE);
                self.start_times.push(self.now);
                assert!(
                    self.start_times.len() as i64 <= limit,
                    "over maxStartsPerMinute: {source:?}"
                );
            }
        }
    }
}

fn is_admitted(action: &Action) -> bool {
    action.current_attempt().is_some_and(|attempt| attempt.is_admitted)
}

/// Returns false for the actions that are in no denominator: stragglers, excluded actions, and
/// canceling actions whose attempt was never fetched.
fn is_counted(action: &Action) -> bool {
    let is_fetched = action.current_attempt().is_some_and(|attempt| attempt.is_known_to_device());
    action.safety.omission.is_none() && (!action.is_canceling() || is_fetched)
}

/// Returns whether the group of `action` waits for its device.
pub(super) fn is_awaited(action: &Action) -> bool {
    is_counted(action)
        && match action.verification() {
            Some(Verification::Pending) => true,
            Some(Verification::Silent) => false,
            _ => action.is_active(),
        }
}
