//! Threshold evaluation, which starts a rollout's next group, pauses the rollout or finishes it.

use super::pause::PauseReason;
use super::rollout_group::{GroupStatus, RolloutGroup, SuccessAction};
use super::{ActionSource, SchedulerStep, SourceStatus};
use crate::domain::ids::GroupId;
use crate::domain::time::{Duration, Timestamp};

impl ActionSource {
    /// Pauses the rollout if the group at `index` exceeds its error threshold. Runs in the
    /// transaction that records the failure, so no later poll is offered the set. Cases that
    /// require the other groups are deferred to [`Self::evaluate_groups`].
    pub(super) fn pause_if_group_failed(&mut self, index: usize, now: Timestamp) {
        if !self.is_withdrawn() && self.has_actions_to_hold() && self.groups[index].has_failed() {
            self.groups[index].status = GroupStatus::Error;
            let is_reported = self.groups[index].has_failed_by_reports();
            self.pause_for_failures(PauseReason::ErrorThreshold, is_reported, now);
        }
    }

    /// Returns whether any action can still be offered, other than overdue actions, which count as
    /// failures.
    pub(super) fn has_actions_to_hold(&self) -> bool {
        let counts = &self.counts;
        counts.count_unresolved_actions() + counts.stragglers + counts.silent_running
            > counts.overdue + counts.silent_overdue
    }

    pub(super) fn evaluate_groups(&mut self, now: Timestamp) {
        loop {
            self.update_group_statuses(now);
            if self.status != SourceStatus::Running {
                return;
            }
            let Some(latest_group) =
                self.find_last_started_group().filter(|_| self.find_next_group_index().is_some())
            else {
                if self.groups.iter().all(RolloutGroup::has_ended) {
                    self.status = SourceStatus::Finished;
                }
                return;
            };
            if self.is_blocked_by_absent_devices() {
                return self.pause_with_reason(PauseReason::Silence, now);
            } else if !self.can_meet_success_condition(latest_group) {
                if self.has_targets_to_start() {
                    let is_reported = latest_group.misses_success_threshold_by_reports();
                    return self.pause_for_failures(
                        PauseReason::SuccessThreshold,
                        is_reported,
                        now,
                    );
                }
            } else {
                let on_success = latest_group.definition.conditions.on_success;
                let succeeded_group =
                    self.meets_success_condition(latest_group).then_some(latest_group.id);
                self.track_soak(succeeded_group, now);
                if succeeded_group.is_none()
                    || self.is_waiting_for_retries()
                    || self.compute_soak_end().is_some_and(|soak_end| now < soak_end)
                {
                    return;
                }
                if on_success == SuccessAction::Pause {
                    return self.pause_with_reason(PauseReason::SuccessAction, now);
                }
            }
            self.start_next_group();
            // A group with no chunks to start can be evaluated immediately.
            if self.compute_next_step() != SchedulerStep::EvaluateGroups {
                return;
            }
        }
    }

    fn update_group_statuses(&mut self, now: Timestamp) {
        let has_remaining_work = self.has_actions_to_hold()
            || self.find_next_group_index().is_some()
            || self.can_add_dynamic_group();
        let mut has_failed = false;
        for group in self.groups.iter_mut().filter(|group| group.has_started()) {
            let is_failed = group.has_failed() && (has_remaining_work || group.has_ended());
            has_failed |= is_failed;
            group.status = match group.status {
                _ if is_failed => GroupStatus::Error,
                GroupStatus::Error => GroupStatus::Error,
                _ if group.has_ended() => GroupStatus::Finished,
                _ => GroupStatus::Running,
            };
        }
        self.ensure_dynamic_group();
        if has_failed && has_remaining_work {
            let is_reported = self.groups.iter().any(RolloutGroup::has_failed_by_reports);
            self.pause_for_failures(PauseReason::ErrorThreshold, is_reported, now);
        }
    }

    /// Records since when `succeeded_group` has met its success condition without interruption.
    fn track_soak(&mut self, succeeded_group: Option<GroupId>, now: Timestamp) {
        let previous = self.safety.soaking_group;
        self.safety.soaking_group = succeeded_group
            .filter(|_| self.compute_soak_duration().is_some())
            .map(|id| previous.filter(|(previous_id, _)| *previous_id == id).unwrap_or((id, now)));
    }

    fn compute_soak_duration(&self) -> Option<Duration> {
        self.safety.settings()?.soak_seconds.map(Duration::from_secs)
    }

    /// Returns the earliest start of the next group, if the latest group has met its success
    /// condition and the rollout has a soak time.
    pub fn compute_soak_end(&self) -> Option<Timestamp> {
        let (id, succeeded_at) = self.safety.soaking_group?;
        let is_latest = self.find_last_started_group()?.id == id;
        is_latest.then_some(succeeded_at + self.compute_soak_duration()?)
    }

    /// Returns whether `group` meets its success threshold and, unless `success_percent` is 0, some
    /// action of the rollout has finished. A group with only canceled actions meets the threshold
    /// alone.
    fn meets_success_condition(&self, group: &RolloutGroup) -> bool {
        group.has_reached_success_threshold()
            && (group.definition.conditions.success_percent == 0
                || self.counts.count_successes() > 0)
    }

    fn can_meet_success_condition(&self, group: &RolloutGroup) -> bool {
        let started_count = self.counts.count_unresolved_actions() - self.counts.scheduled;
        // `resume` leaves the next group unstarted while there are retries. If the silent devices
        // that it acknowledged paused the rollout again, those retries could never run.
        let returning_count = i64::from(group.has_retries())
            * group.counts.silent.min(self.count_acknowledged_rate_failures());
        group.can_reach_success_threshold(returning_count)
            && (group.definition.conditions.success_percent == 0
                || self.counts.count_successes() + self.counts.verifying + started_count > 0)
    }

    /// Returns false if other assignments replaced all scheduled actions, so that a pause would hold
    /// no action.
    fn has_targets_to_start(&self) -> bool {
        self.counts.scheduled > 0 || self.can_add_dynamic_group()
    }

    /// Returns whether the next group can start only if silent devices or stragglers return.
    pub(super) fn is_blocked_by_absent_devices(&self) -> bool {
        let counts = &self.counts;
        let possible_count =
            counts.count_successes() + counts.verifying + counts.count_unresolved_actions()
                - counts.scheduled
                + counts.silent
                + counts.stragglers;
        let latest_group = self.find_next_group_index().and(self.find_last_started_group());
        latest_group.is_some_and(|group| {
            !self.can_meet_success_condition(group)
                && group.can_reach_success_threshold(group.counts.silent)
                && possible_count > 0
                && self.has_targets_to_start()
        })
    }

    /// Returns whether the start of the next group is blocked until pending retries have a result.
    pub fn is_waiting_for_retries(&self) -> bool {
        let is_waiting = |latest_group: &RolloutGroup| {
            if self.meets_success_condition(latest_group) {
                self.groups.iter().any(RolloutGroup::can_fail_after_retries)
            } else {
                latest_group.status == GroupStatus::Error && latest_group.has_retries()
            }
        };
        self.status == SourceStatus::Running
            && self.find_next_group_index().is_some()
            && self.find_last_started_group().is_some_and(is_waiting)
    }

    /// Acknowledges the current failures. If a group caused the pause, starts the next group,
    /// unless that group has retries in progress: then its success condition applies.
    pub(super) fn resume_groups(&mut self, reason: PauseReason, now: Timestamp) {
        self.groups.iter_mut().for_each(|group| group.acknowledge_failures(now));
        self.ensure_dynamic_group();
        let starts_next = self.find_last_started_group().is_some_and(|latest_group| match reason {
            PauseReason::Operator => false,
            PauseReason::ErrorThreshold => {
                latest_group.status == GroupStatus::Error && !latest_group.has_retries()
            }
            PauseReason::SuccessThreshold => !latest_group.has_retries(),
            PauseReason::FailureRate | PauseReason::Silence => {
                !self.can_meet_success_condition(latest_group) && !latest_group.has_retries()
            }
            PauseReason::SuccessAction => {
                !latest_group.has_retries() || self.meets_success_condition(latest_group)
            }
        });
        if starts_next {
            self.start_next_group();
        }
    }
}
