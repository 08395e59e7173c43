//! Maintenance of the status counters of targets and actions.

use super::{App, Result};
use crate::store::PoolKind;
use crate::store::statistics::status_counters;

pub fn compact_counters(app: &App) -> Result<()> {
    if app.db.with_connection(PoolKind::PointQuery, status_counters::is_compaction_needed)? {
        app.begin_unaudited().run(|tx| Ok(status_counters::compact_counters(tx.conn)?))?;
    }
    Ok(())
}

pub fn reconcile_counters(app: &App) -> Result<()> {
    if app.db.with_connection(PoolKind::General, status_counters::has_counter_drift)? {
        tracing::warn!("repairing status counters that differ from the target and action rows");
        app.begin_unaudited()
            .with_general_pool()
            .run(|tx| Ok(status_counters::repair_counters(tx.conn)?))?;
    }
    Ok(())
}
