//! Runs the timers of actions: attempt timeouts, retry deadlines, slot timeouts and silence.

use super::{App, Result};
use crate::domain::action::{ActionEvent, DeviceActivity};
use crate::domain::action_source::admission::AdmissionRequest;
use crate::domain::audit::SYSTEM_USERNAME;
use crate::domain::time::{Duration, SECOND};
use crate::store::action_sources::{self, gates};
use crate::store::targets::aggregate::LoadOptions;
use crate::store::targets::last_seen;
use crate::store::{PoolKind, actions, uptime};

const CHUNK_SIZE: i64 = 500;
const HEARTBEAT_INTERVAL: Duration = SECOND;
/// A longer time between two heartbeats means that no node was serving.
const MAX_HEARTBEAT_GAP: Duration = Duration::from_millis(2500);

/// Processes one chunk of the actions whose timers are due. Returns whether more may remain.
pub fn process_due_timeouts(app: &App) -> Result<bool> {
    let has_pending_timers = app.db.with_connection(PoolKind::PointQuery, |conn| -> Result<_> {
        Ok(actions::has_pending_timers(conn)? || action_sources::has_pending_timers(conn)?)
    })?;
    if !has_pending_timers {
        return Ok(false);
    }
    record_heartbeat(app)?;
    let due_actions = app.db.with_connection(PoolKind::PointQuery, |conn| {
        actions::list_due_actions(conn, app.now(), CHUNK_SIZE)
    })?;
    if due_actions.is_empty() {
        return Ok(false);
    }
    // Flush first, so that a buffered poll or download counts as activity.
    app.flush_last_seen()?;
    let load_options: Vec<LoadOptions> = due_actions
        .iter()
        .map(|(action, target)| LoadOptions {
            include_attempt_messages: true,
            ..LoadOptions::from_action(*target, *action)
        })
        .collect();
    app.begin_unaudited().run(|tx| {
        let activity =
            last_seen::load_activity(tx.conn, load_options.iter().map(|options| options.target))?;
        let (gates, outages) = (gates::load_gates(tx.conn, None)?, uptime::list_outages(tx.conn)?);
        tx.run_unit_of_work(&load_options, |unit_of_work| {
            for (id, target) in &due_actions {
                // The action or the target may have been deleted before the lock was taken.
                if let Some(handle) = unit_of_work.find_target(*target, SYSTEM_USERNAME)
                    && let Ok(action) = handle.target.get_action(*id)
                {
                    let tick = ActionEvent::Tick(DeviceActivity {
                        is_held: AdmissionRequest::is_action_held(action, &gates),
                        outages: &outages,
                        ..activity.get(target).copied().unwrap_or_default()
                    });
                    handle.target.apply_event(*id, tick, handle.stamp)?;
                }
            }
            Ok(())
        })
    })?;
    Ok(due_actions.len() as i64 == CHUNK_SIZE)
}

pub(super) fn record_heartbeat(app: &App) -> Result<()> {
    let last_heartbeat =
        app.db.with_connection(PoolKind::PointQuery, uptime::get_last_heartbeat)?;
    if last_heartbeat.is_some_and(|timestamp| app.now() < timestamp + HEARTBEAT_INTERVAL) {
        return Ok(());
    }
    app.begin_unaudited()
        .run(|tx| Ok(uptime::record_heartbeat(tx.conn, app.now(), MAX_HEARTBEAT_GAP)?))
}
