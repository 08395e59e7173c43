//! The fleet model's replacements for the services that apply `safety`: polls, timers, attribute
//! reports, exclusions and the search for stragglers.

use super::{CHUNK_SIZE, FleetModel};
use crate::domain::action::{Action, ActionEvent, DeviceActivity};
use crate::domain::action_source::admission::{AdmissionRequest, GateKey, Gates};
use crate::domain::action_source::guards::Guards;
use crate::domain::attributes::AttributeUpdate;
use crate::domain::ids::ActionId;
use crate::domain::poll_state::PollState;
use crate::domain::test_support::build_stamp;
use crate::domain::update_status::UpdateStatus;

/// The attribute in which a device reports the id of its running set.
pub(super) const VERSION_ATTRIBUTE: &str = "version";

impl FleetModel {
    fn compute_gates(&self) -> Gates {
        self.sources
            .0
            .iter()
            .map(|(id, source)| (GateKey::Source(*id), source.compute_gate()))
            .collect()
    }

    /// Applies a poll of `target`, and returns whether the response requests the attributes.
    /// Asserts that the poll path without locks is equivalent whenever the service would take it.
    pub(super) fn apply_poll(&mut self, target: usize) -> bool {
        let (now, gates) = (self.now, self.compute_gates());
        self.polled_at.insert(target, now);
        let mut requests_attributes = false;
        self.update_target(target, |device, sources, ids| {
            let state = device.compute_poll_state();
            let gate = AdmissionRequest::select_gate(state.request, &gates);
            let requires_update =
                device.state.status == UpdateStatus::Unknown || state.requires_update(&gate, now);
            // An empty state consults no guard, so the costly comparison is skipped.
            let is_compared = !requires_update && state != PollState::default();
            let before = is_compared.then(|| (device.clone(), sources.clone()));
            let mut guards = Guards { sources, set_breakers: &mut Default::default() };
            let response = device.handle_poll(&mut guards, ids, build_stamp(now))?;
            if let Some(before) = before {
                assert_eq!(state.into_response(&gate, now), response);
                assert_eq!((&before.0, &before.1), (&*device, &*sources));
            }
            requests_attributes =
                device.state.request_attributes || response.requests_attributes(now);
            Ok(())
        });
        requests_attributes
    }

    pub(super) fn report_version(&mut self, target: usize) {
        let version = self.clients[target].running.map(|set| set.to_string());
        let update =
            AttributeUpdate { mode: None, data: [(VERSION_ATTRIBUTE.into(), version)].into() };
        let stamp = build_stamp(self.now);
        self.update_target(target, |device, sources, _| {
            let installed_action = device.find_installed_action();
            let may_retry =
                installed_action.is_some_and(|action| !sources.is_origin_withdrawn(action.origin));
            device.handle_attributes(&update, may_retry, stamp)
        });
    }

    pub(super) fn deliver_due_ticks(&mut self) {
        let (now, gates) = (self.now, self.compute_gates());
        let is_due =
            |action: &Action| action.compute_due_time().is_some_and(|due_at| due_at <= now);
        let due_actions = self.iter_actions().filter(|(_, action)| is_due(action));
        let ticks = due_actions.map(|(target, action)| {
            let activity = DeviceActivity {
                polled_at: self.polled_at.get(&target).copied(),
                is_held: AdmissionRequest::is_action_held(action, &gates),
                ..DeviceActivity::default()
            };
            (target, action.id, ActionEvent::Tick(activity))
        });
        for (target, id, tick) in ticks.collect::<Vec<_>>() {
            self.update_target(target, |device, _, _| {
                device.apply_event(id, tick, build_stamp(now))
            });
            let action = self.devices[&target].get_action(id).unwrap();
            assert!(!is_due(action), "a timer is still due after its tick: {action:?}");
        }
    }

    pub(super) fn exclude_target(&mut self, id: i64, target: usize) {
        let now = self.now;
        let index = self.source_mut(id).add_exclusion(&format!("id=={target}"), 1, now).unwrap();
        self.exclusion_chunks.insert(index, target);
        self.excluded_targets.insert(target);
    }

    pub(super) fn exclude_chunk(&mut self, id: i64, chunk_index: i32) {
        self.source_mut(id).safety.exclusions.pending_chunks.start += 1;
        let (target, stamp) =
            (self.exclusion_chunks.remove(&chunk_index).unwrap(), build_stamp(self.now));
        let member = self.iter_rollout_actions(id).find(|(member, _)| *member == target);
        if let Some(action) = member.map(|(_, action)| action.id) {
            self.update_target(target, |device, _, _| device.exclude_action(action, stamp));
        }
    }

    /// Processes one chunk of the offline actions of rollout `id` with an id greater than `after`.
    pub(super) fn find_stragglers(&mut self, id: i64, after: i64) {
        let (now, timeout) = (self.now, self.source_mut(id).safety.compute_straggler_timeout());
        let is_offline = |(target, action): &(usize, &Action)| {
            let started_at = action.retries.deadline_start.unwrap_or(action.audit.created_at);
            let seen_at = self.polled_at.get(target).map_or(started_at, |at| started_at.max(*at));
            action.is_active()
                && action.safety.omission.is_none()
                && action.safety.silent_since.is_none()
                && timeout.is_some_and(|timeout| seen_at + timeout <= now)
        };
        let remaining = self.iter_rollout_actions(id).filter(|(_, action)| action.id.0 > after);
        let mut chunk: Vec<(ActionId, usize)> =
            remaining.filter(is_offline).map(|(target, action)| (action.id, target)).collect();
        chunk.sort_unstable();
        chunk.truncate(CHUNK_SIZE);
        self.source_mut(id).safety.straggler_cursor =
            chunk.get(CHUNK_SIZE - 1).map(|(action, _)| action.0);
        for (action, target) in chunk {
            self.update_target(target, |device, _, _| {
                device.apply_event(action, ActionEvent::Offline, build_stamp(now))
            });
        }
    }
}
