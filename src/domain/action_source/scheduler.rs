//! The scheduler of an action source. All functions require all groups to be loaded.

use super::rescan::can_match_without_change;
use super::rollout_group::{
    GroupDefinition, GroupSize, GroupStatus, MAX_TOTAL_GROUPS, RolloutGroup,
};
use super::{ActionSource, ActionSourceKind, SourceStatus};
use crate::domain::assignment::Assignment;
use crate::domain::ids::{GroupId, TargetId};
use crate::domain::settings::Settings;
use crate::domain::time::{Duration, MINUTE, Timestamp};

/// Interval between scans for a query that targets can start to match without a recorded change.
const SCAN_INTERVAL: Duration = MINUTE;

/// A bounded unit of background work. The next step is derived only from stored state, so
/// processing resumes after a crash and two nodes cannot execute the same step.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SchedulerStep {
    /// Creates or starts the actions for the targets in chunk `chunk_index` of `group`.
    AssignChunk { group: GroupId, chunk_index: i32 },
    /// Scans for matching targets with an id greater than `after`.
    ScanTargets { after: TargetId },
    /// Cancels the actions with an id greater than `after`.
    CancelActions { after: i64 },
    /// Rolls the action source back, as `onFailure` requests.
    RollBack,
    /// Excludes the actions of the targets in the exclusion chunk `chunk_index`.
    ExcludeChunk { chunk_index: i32 },
    /// Searches for stragglers among the actions with an id greater than `after`.
    FindStragglers { after: i64 },
    /// Evaluates the status transitions of the action source and its groups.
    EvaluateGroups,
}

/// The assignment for each target of a chunk, and whether to schedule and start its action.
#[derive(Debug, Clone)]
pub struct ChunkAssignment {
    pub assignment: Assignment,
    pub schedule: bool,
    pub start: bool,
}

impl ActionSource {
    pub fn compute_next_step(&self) -> SchedulerStep {
        let step = match (self.status, self.cursor) {
            (_, Some(after)) if self.is_withdrawn() => Some(SchedulerStep::CancelActions { after }),
            _ if self.current_pause().is_some_and(|pause| pause.is_rollback_due) => {
                Some(SchedulerStep::RollBack)
            }
            _ if self.safety.exclusions.has_pending_chunks() => Some(SchedulerStep::ExcludeChunk {
                chunk_index: self.safety.exclusions.pending_chunks.start,
            }),
            (SourceStatus::Starting | SourceStatus::Running, cursor) => {
                let scan_step = cursor
                    .filter(|_| self.compute_remaining_capacity() > 0)
                    .map(|after| SchedulerStep::ScanTargets { after: TargetId(after) });
                let straggler_step = self
                    .safety
                    .straggler_cursor
                    .map(|after| SchedulerStep::FindStragglers { after });
                self.find_pending_chunk_step().or(scan_step).or(straggler_step)
            }
            _ => None,
        };
        step.unwrap_or(SchedulerStep::EvaluateGroups)
    }

    fn find_pending_chunk_step(&self) -> Option<SchedulerStep> {
        self.groups.iter().find_map(|group| {
            let processed_count = if group.has_started() {
                group.started_chunk_count
            } else {
                group.scheduled_chunk_count
            };
            (processed_count < group.chunk_count).then_some(SchedulerStep::AssignChunk {
                group: group.id,
                chunk_index: processed_count,
            })
        })
    }

    /// Marks the next chunk of the group `group_id` as processed and returns its assignment.
    pub fn claim_next_chunk(
        &mut self,
        group_id: GroupId,
        settings: &Settings,
    ) -> Option<ChunkAssignment> {
        let index = self.groups.iter().position(|other| other.id == group_id)?;
        let assignment = self.build_assignment(Some(&self.groups[index]), settings);
        let group = &mut self.groups[index];
        let start = group.has_started();
        let schedule = !start || group.started_chunk_count == group.scheduled_chunk_count;
        group.scheduled_chunk_count += i32::from(schedule);
        group.started_chunk_count += i32::from(start);
        Some(ChunkAssignment { assignment, schedule, start })
    }

    /// Returns whether the action source currently adds new or changed targets that match its
    /// query.
    pub fn is_matching_targets(&self) -> bool {
        matches!(self.status, SourceStatus::Starting | SourceStatus::Running)
            && (self.kind == ActionSourceKind::AutoAssignment || self.deployment.dynamic.is_some())
    }

    /// Returns the number of targets that can currently be added.
    fn compute_remaining_capacity(&self) -> usize {
        match self.kind {
            _ if self.status != SourceStatus::Running => 0,
            // Until a chunk has actions, a scan cannot detect that its targets were already added.
            _ if self.find_pending_chunk_step().is_some() => 0,
            ActionSourceKind::AutoAssignment => usize::MAX,
            ActionSourceKind::Rollout => self
                .groups
                .last()
                .map_or(0, |group| group.remaining_capacity().unsigned_abs() as usize),
        }
    }

    /// Truncates `targets` to the remaining capacity and schedules a scan for the rest. For a
    /// rollout, adds them as a chunk of the last group and returns the group id and chunk index.
    pub fn add_targets(
        &mut self,
        targets: &mut Vec<TargetId>,
        now: Timestamp,
    ) -> Option<(GroupId, i32)> {
        let capacity = self.compute_remaining_capacity();
        if let Some(first_excluded) = targets.get(capacity) {
            self.schedule_scan_from(*first_excluded, now);
        }
        targets.truncate(capacity);
        self.total_targets += targets.len() as i64;
        let group = self.groups.last_mut().filter(|_| !targets.is_empty())?;
        Some((group.id, group.add_chunk(targets.len())))
    }

    /// Returns whether this auto-assignment takes precedence over `other` for a target that both
    /// match.
    pub fn has_priority_over(&self, other: &Self) -> bool {
        (self.kind, self.tenant) == (ActionSourceKind::AutoAssignment, other.tenant)
            && self.id > other.id
    }

    pub fn schedule_full_scan(&mut self, now: Timestamp) {
        if self.is_matching_targets() {
            self.schedule_scan_from(TargetId(1), now);
        }
    }

    /// Schedules a scan and moves `cursor` back, if necessary, so that the scan includes `target`.
    fn schedule_scan_from(&mut self, target: TargetId, now: Timestamp) {
        self.cursor = Some(self.cursor.unwrap_or(i64::MAX).min(target.0 - 1));
        self.schedule_evaluation(now);
    }

    pub fn evaluate_status(&mut self, now: Timestamp) {
        self.resume_if_silence_ended(now);
        let mut next_evaluation_at = None;
        match self.status {
            SourceStatus::Ready => {
                let start_at = self
                    .deployment
                    .start_at
                    .or((self.kind == ActionSourceKind::AutoAssignment).then_some(now));
                next_evaluation_at = start_at.filter(|timestamp| *timestamp > now);
                if start_at.is_some_and(|timestamp| timestamp <= now) {
                    self.start_scheduled_source(now);
                }
            }
            SourceStatus::Starting | SourceStatus::Running => {
                self.status = SourceStatus::Running;
                self.pause_if_failure_rate_exceeded(now);
                if self.kind == ActionSourceKind::Rollout {
                    self.evaluate_groups(now);
                    next_evaluation_at = self.compute_soak_end().filter(|soak_end| *soak_end > now);
                }
            }
            SourceStatus::Stopping => self.set_terminal_status(SourceStatus::Stopped),
            SourceStatus::Deleting => self.set_terminal_status(SourceStatus::Deleted),
            _ => {}
        }
        if self.next_scan_at.take_if(|timestamp| *timestamp <= now).is_some() {
            self.schedule_full_scan(now);
        }
        self.next_scan_at = (self.is_matching_targets()
            && can_match_without_change(&self.deployment.query))
        .then(|| self.next_scan_at.unwrap_or(now + SCAN_INTERVAL));
        self.schedule_straggler_search(now);
        let has_work = self.status == SourceStatus::Starting
            || self.compute_next_step() != SchedulerStep::EvaluateGroups;
        let due_times = [
            has_work.then_some(now),
            next_evaluation_at,
            self.next_scan_at,
            self.safety.straggler_search_at,
        ];
        self.due_at = due_times.into_iter().flatten().min();
        self.reset_breaker_if_finished();
    }

    /// Starts the action source automatically. With `startAt`, targets that were assigned another
    /// set after its creation are skipped, because no operator reviews them at the start. If the
    /// source continuously adds targets, this applies only to assignments before `now`.
    fn start_scheduled_source(&mut self, now: Timestamp) {
        self.start(now);
        if self.deployment.start_at.is_some() {
            let end = if self.is_matching_targets() { now } else { Timestamp::MAX };
            self.deployment.skip_reassigned.get_or_insert(self.audit.created_at..end);
        }
    }

    fn set_terminal_status(&mut self, status: SourceStatus) {
        self.status = status;
        let unfailed_groups =
            self.groups.iter_mut().filter(|group| group.status != GroupStatus::Error);
        unfailed_groups.for_each(|group| group.status = GroupStatus::Finished);
    }

    pub(super) fn can_add_dynamic_group(&self) -> bool {
        self.deployment.dynamic.is_some() && self.groups.len() < MAX_TOTAL_GROUPS
    }

    /// Appends a group to a dynamic rollout, unless the last group is dynamic and either has
    /// remaining capacity or has not started.
    pub fn ensure_dynamic_group(&mut self) {
        let Some(template) =
            self.deployment.dynamic.as_ref().filter(|_| self.can_add_dynamic_group())
        else {
            return;
        };
        let is_dynamic =
            |group: &RolloutGroup| matches!(group.definition.size, GroupSize::Capacity(_));
        if self.groups.last().is_some_and(|last_group| {
            is_dynamic(last_group)
                && (last_group.remaining_capacity() > 0 || !last_group.has_started())
        }) {
            return;
        }
        let group_number = self.groups.len() + 1;
        let name = format!("group-{group_number}{}", template.name_suffix);
        let definition = GroupDefinition {
            description: Some(name.clone()),
            name,
            query: None,
            size: GroupSize::Capacity(template.capacity),
            conditions: template.conditions,
            confirmation_required: self.deployment.confirmation_required,
        };
        let mut group = RolloutGroup::new(self.id, group_number, definition);
        if self.find_last_started_group().is_some() {
            group.status = GroupStatus::Scheduled;
        }
        self.groups.push(group);
    }

    pub fn find_last_started_group(&self) -> Option<&RolloutGroup> {
        self.groups.iter().rfind(|group| group.has_started())
    }

    pub(super) fn find_next_group_index(&self) -> Option<usize> {
        self.groups.iter().position(|group| group.status == GroupStatus::Scheduled)
    }

    pub(super) fn start_next_group(&mut self) {
        if let Some(next_index) = self.find_next_group_index() {
            self.groups[next_index].status = GroupStatus::Running;
        }
    }
}
