//! The scheduler step that finds the stragglers of an action source.

use super::steps::run_step_if_current;
use crate::domain::action::{ActionEvent, DeviceActivity};
use crate::domain::action_source::ActionSource;
use crate::domain::action_source::rollout_group::CHUNK_SIZE;
use crate::domain::audit::SYSTEM_USERNAME;
use crate::service::{App, Result, timeouts};
use crate::store::actions::safety;
use crate::store::targets::aggregate::LoadOptions;
use crate::store::uptime;

pub(super) fn run_straggler_step(app: &App, source: &ActionSource, after_id: i64) -> Result<()> {
    // Without a current heartbeat, an outage that has just ended would not be recorded yet.
    timeouts::record_heartbeat(app)?;
    // Flush first, so that a buffered poll counts.
    app.flush_last_seen()?;
    let offline_actions = app.read_snapshot(|conn| {
        let Some(timeout) = source.safety.compute_straggler_timeout() else {
            return Ok(Vec::new());
        };
        let outages = uptime::list_outages(conn)?;
        let cutoff = DeviceActivity { outages: &outages, ..DeviceActivity::default() }
            .subtract_uptime(app.now(), timeout);
        Ok(safety::list_offline_actions(conn, source.id, after_id, cutoff, CHUNK_SIZE)?)
    })?;
    let load_options: Vec<LoadOptions> =
        offline_actions.iter().map(|(_, target)| LoadOptions::new(*target)).collect();
    run_step_if_current(app, source, &load_options, |unit_of_work| {
        if let Some(source) = unit_of_work.lock_primary_source()? {
            source.safety.straggler_cursor =
                offline_actions.get(CHUNK_SIZE - 1).map(|(action, _)| action.0);
        }
        for (action, target) in &offline_actions {
            if let Some(handle) = unit_of_work.find_target(*target, SYSTEM_USERNAME)
                && handle.target.find_open_action(*action).is_some()
            {
                handle.target.apply_event(*action, ActionEvent::Offline, handle.stamp)?;
            }
        }
        Ok(())
    })
}
