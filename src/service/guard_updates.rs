//! Locks, updates and saves the guards of a unit of work: action sources and set breakers.

use super::Result;
use crate::domain::action::ActionOrigin;
use crate::domain::action_source::guards::Guards;
use crate::domain::ids::{DistributionSetId, SourceId, TenantId};
use crate::domain::target::GuardEvent;
use crate::domain::time::Timestamp;
use crate::domain::webhook_event::EventOccurrence;
use crate::store::Conn;
use crate::store::action_sources::set_breakers::LockedSetBreakers;
use crate::store::action_sources::{LockedSources, gates};
use crate::store::targets::aggregate::TargetAggregates;
use crate::store::webhooks::outbox;

/// Pending changes to the guards. Many targets share their rows, so they are locked as late as
/// possible, and only if they are read or changed.
pub(super) struct GuardUpdates {
    origins: Vec<ActionOrigin>,
    breaker_sets: Vec<(DistributionSetId, TenantId)>,
    pub primary_source: Option<SourceId>,
    locked: Option<(LockedSources, LockedSetBreakers)>,
    pub events: Vec<GuardEvent>,
}

impl GuardUpdates {
    pub fn new(targets: &TargetAggregates, primary_source: Option<SourceId>) -> Self {
        Self {
            origins: targets.list_origins(),
            breaker_sets: targets.list_breaker_sets(),
            primary_source,
            locked: None,
            events: Vec::new(),
        }
    }

    /// Returns the guards with all pending events applied.
    pub fn lock_guards(&mut self, conn: &mut Conn, now: Timestamp) -> Result<Guards<'_>> {
        let (sources, breakers) = match &mut self.locked {
            Some(locked) => locked,
            unlocked => unlocked.insert((
                LockedSources::new(conn, &self.origins, self.primary_source.as_slice())?,
                LockedSetBreakers::new(conn, &self.breaker_sets)?,
            )),
        };
        let mut guards =
            Guards { sources: &mut sources.sources, set_breakers: &mut breakers.breakers };
        self.events.drain(..).for_each(|event| event.apply_to_guards(&mut guards, now));
        Ok(guards)
    }

    pub fn save_guards(mut self, conn: &mut Conn, now: Timestamp) -> Result<()> {
        if !self.events.is_empty() {
            self.lock_guards(conn, now)?;
        }
        self.locked.map_or(Ok(()), |(sources, breakers)| {
            save_locked_guards(conn, &sources, &breakers, now)
        })
    }
}

pub(super) fn save_locked_sources(
    conn: &mut Conn,
    sources: &LockedSources,
    now: Timestamp,
) -> Result<()> {
    save_locked_guards(conn, sources, &LockedSetBreakers::default(), now)
}

/// Writes the modified guards and their gates, and enqueues the webhook events of their changes.
fn save_locked_guards(
    conn: &mut Conn,
    sources: &LockedSources,
    breakers: &LockedSetBreakers,
    now: Timestamp,
) -> Result<()> {
    let mut gate_changes = sources.save_changes(conn)?;
    gate_changes.extend(breakers.save_changes(conn)?);
    gates::save_gates(conn, gate_changes)?;
    let source_events = sources
        .iter_changes()
        .flat_map(|(before, after)| EventOccurrence::from_source_change(before, after));
    let breaker_events = breakers.iter_changes().filter_map(|(set, tenant, before, after)| {
        EventOccurrence::from_set_breaker_change(tenant, set, &before.state, &after.state)
    });
    Ok(outbox::enqueue_events(conn, source_events.chain(breaker_events).collect(), now)?)
}
