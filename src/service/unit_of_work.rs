//! The unit of work for all changes to targets and actions: lock, load, run the state machine,
//! write.

use super::guard_updates::GuardUpdates;
use super::list_query::load_fiql_variables;
use super::{Result, Tx};
use crate::domain::action::spec::DeploymentInstructions;
use crate::domain::action::{ActionEffect, ActionOrigin};
use crate::domain::action_source::ActionSource;
use crate::domain::action_source::guards::Guards;
use crate::domain::audit::AuditStamp;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::ids::{AttemptId, SourceId, TargetId};
use crate::domain::poll_state::PollResponse;
use crate::domain::target::{TargetAggregate, TargetEvent};
use crate::domain::time::Timestamp;
use crate::domain::webhook_event::EventOccurrence;
use crate::store::Conn;
use crate::store::action_sources::exclusions;
use crate::store::actions::id_allocator::ActionIdAllocator;
use crate::store::catalog::distribution_sets;
use crate::store::targets::aggregate::{LoadOptions, TargetAggregates};
use crate::store::webhooks::outbox;

pub struct UnitOfWork<'c> {
    targets: TargetAggregates,
    guard_updates: GuardUpdates,
    id_allocator: ActionIdAllocator<'c>,
    now: Timestamp,
    /// The target of the latest handle, whose events have not been consumed.
    current_target: Option<TargetId>,
    effects: Vec<ActionEffect>,
    webhook_events: Vec<EventOccurrence>,
}

/// A target in a unit of work, with the context that the state machine needs to change it.
pub struct TargetHandle<'b, 'c> {
    id: TargetId,
    pub target: &'b mut TargetAggregate,
    pub id_allocator: &'b mut ActionIdAllocator<'c>,
    pub stamp: AuditStamp<'b>,
    guard_updates: &'b mut GuardUpdates,
}

impl TargetHandle<'_, '_> {
    /// Locks and returns the action source that `origin` refers to.
    pub fn lock_source(&mut self, origin: Option<ActionOrigin>) -> Result<Option<&ActionSource>> {
        if origin.is_none() {
            return Ok(None);
        }
        Ok(self
            .guard_updates
            .lock_guards(self.id_allocator.conn, self.stamp.timestamp)?
            .sources
            .find_by_origin_mut(origin)
            .map(|source| &*source))
    }

    /// Whether a fallback from the installed set may be retried. Returns `false` if the action
    /// that installed the set is not loaded.
    pub fn can_retry_installed_set(&mut self) -> Result<bool> {
        let Some(action) = self.target.find_installed_action() else { return Ok(false) };
        let (set, origin) = (action.spec.set, action.origin);
        Ok(!distribution_sets::filter_usable_sets(self.id_allocator.conn, [set])?.is_empty()
            && !self.lock_source(origin)?.is_some_and(ActionSource::is_withdrawn))
    }

    pub fn apply_poll(&mut self) -> Result<PollResponse> {
        self.run_with_guards(|target, guards, id_allocator, stamp| {
            Ok(target.handle_poll(guards, id_allocator, stamp)?)
        })
    }

    pub fn fetch_deployment(&mut self, id: AttemptId) -> Result<DeploymentInstructions> {
        self.run_with_guards(|target, guards, _, stamp| {
            Ok(target.fetch_deployment(id, guards, stamp)?)
        })
    }

    /// Runs `operation`, which can start an attempt, with the guards locked if they apply.
    fn run_with_guards<T>(
        &mut self,
        operation: impl FnOnce(
            &mut TargetAggregate,
            &mut Guards<'_>,
            &mut ActionIdAllocator<'_>,
            AuditStamp<'_>,
        ) -> Result<T>,
    ) -> Result<T> {
        if !self.target.has_guarded_action() {
            let mut guards =
                Guards { sources: &mut Default::default(), set_breakers: &mut Default::default() };
            return operation(self.target, &mut guards, self.id_allocator, self.stamp);
        }
        let (conn, now) = (&mut *self.id_allocator.conn, self.stamp.timestamp);
        let mut guards = self.guard_updates.lock_guards(conn, now)?;
        // The background task that follows target changes may not have seen the latest one yet.
        for (action, source) in self.target.list_excludable_actions(guards.sources) {
            let variables = load_fiql_variables(conn, source.tenant, now)?;
            if !exclusions::find_matching_targets(conn, source, &[self.id], variables)?.is_empty() {
                self.target.exclude_action(action, self.stamp)?;
            }
        }
        operation(self.target, &mut guards, self.id_allocator, self.stamp)
    }
}

impl<'c> UnitOfWork<'c> {
    /// Returns a handle for `target_id`, or `None` if the target was deleted after its lookup.
    pub fn find_target<'b>(
        &'b mut self,
        target_id: TargetId,
        username: &'b str,
    ) -> Option<TargetHandle<'b, 'c>> {
        self.consume_events();
        self.current_target = Some(target_id);
        let target = self.targets.get_target_mut(target_id, username)?;
        Some(TargetHandle {
            id: target_id,
            target,
            id_allocator: &mut self.id_allocator,
            stamp: AuditStamp { username, timestamp: self.now },
            guard_updates: &mut self.guard_updates,
        })
    }

    pub fn get_target<'b>(
        &'b mut self,
        target_id: TargetId,
        username: &'b str,
    ) -> Result<TargetHandle<'b, 'c>> {
        self.find_target(target_id, username).ok_or_else(|| {
            DomainError::new(ErrorKind::NotFound, "The target has been deleted.").into()
        })
    }

    /// Locks and returns the `primary_source`, or `None` if it is unset or no longer exists.
    pub fn lock_primary_source(&mut self) -> Result<Option<&mut ActionSource>> {
        self.consume_events();
        let id = self.guard_updates.primary_source;
        let sources = self.guard_updates.lock_guards(self.id_allocator.conn, self.now)?.sources;
        Ok(id.and_then(|id| sources.0.get_mut(&id)))
    }

    pub fn conn(&mut self) -> &mut Conn {
        self.id_allocator.conn
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Routes the events of `current_target` to the guards, the metrics and the webhooks.
    fn consume_events(&mut self) {
        let Some(target) = self.current_target.take() else { return };
        let Some((tenant, events)) = self.targets.take_events(target) else { return };
        for event in events {
            match event {
                TargetEvent::Guard(event) => self.guard_updates.events.push(*event),
                TargetEvent::Effect(effect) => self.effects.push(effect),
                TargetEvent::Webhook { event_type, action, source } => {
                    self.webhook_events.push(EventOccurrence {
                        tenant,
                        event_type,
                        set: None,
                        source,
                        action: Some((action, target)),
                        progress: None,
                    })
                }
            }
        }
    }
}

impl Tx<'_> {
    pub(super) fn run_unit_of_work<T>(
        &mut self,
        load_options: &[LoadOptions],
        operation: impl FnOnce(&mut UnitOfWork<'_>) -> Result<T>,
    ) -> Result<T> {
        self.run_unit_of_work_for_source(None, load_options, operation)
    }

    /// Runs a unit of work that can also change `source` and all of its rollout groups.
    pub(super) fn run_unit_of_work_for_source<T>(
        &mut self,
        source: Option<SourceId>,
        load_options: &[LoadOptions],
        operation: impl FnOnce(&mut UnitOfWork<'_>) -> Result<T>,
    ) -> Result<T> {
        let targets = TargetAggregates::lock_targets(self.conn, load_options)?;
        let guard_updates = GuardUpdates::new(&targets, source);
        // Read the clock after taking the locks, so that a target's changes are in timestamp order.
        let mut unit_of_work = UnitOfWork {
            targets,
            guard_updates,
            id_allocator: ActionIdAllocator::new(self.conn, load_options.len()),
            now: self.clock.now(),
            current_target: None,
            effects: Vec::new(),
            webhook_events: Vec::new(),
        };
        let result = operation(&mut unit_of_work)?;
        unit_of_work.consume_events();
        let UnitOfWork { targets, guard_updates, now, effects, webhook_events, .. } = unit_of_work;
        self.saved.effects.extend(effects);
        targets.save_changes(self.conn, now, &mut self.saved.actions)?;
        outbox::enqueue_events(self.conn, webhook_events, now)?;
        guard_updates.save_guards(self.conn, now)?;
        Ok(result)
    }

    pub(super) fn update_target<T>(
        &mut self,
        load_options: LoadOptions,
        username: &str,
        operation: impl FnOnce(TargetHandle<'_, '_>) -> Result<T>,
    ) -> Result<T> {
        self.run_unit_of_work(&[load_options], |unit_of_work| {
            operation(unit_of_work.get_target(load_options.target, username)?)
        })
    }
}
