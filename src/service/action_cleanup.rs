//! Deletes actions automatically after they expire.

use super::{App, Result};
use crate::domain::audit::SYSTEM_USERNAME;
use crate::domain::ids::{ActionId, TenantId};
use crate::domain::settings::{CleanupPolicy, Setting};
use crate::domain::time::{Duration, HOUR, MINUTE, Timestamp};
use crate::store::targets::aggregate::LoadOptions;
use crate::store::{PoolKind, actions, tenants};
use parking_lot::Mutex;
use std::collections::HashMap;

const CHUNK_SIZE: usize = 500;

/// This node's cleanup cursor for each tenant. Losing a cursor only repeats a scan.
#[derive(Default)]
pub(super) struct CleanupCursors(Mutex<HashMap<TenantId, CleanupCursor>>);

struct CleanupCursor {
    settings: CleanupPolicy,
    last_id: ActionId,
    next_scan_at: Timestamp,
}

/// Deletes one chunk of each tenant's expired actions. Returns whether more may remain.
pub fn delete_expired_actions(app: &App) -> Result<bool> {
    let mut has_more = false;
    let mut cursors = app.cleanup_cursors.0.lock();
    let tenants = app.db.with_connection(PoolKind::PointQuery, |conn| {
        tenants::list_tenants_with_override(conn, Setting::CleanupExpiry)
    })?;
    cursors.retain(|tenant, _| tenants.contains(tenant));
    for tenant in tenants {
        let settings = app
            .db
            .with_connection(PoolKind::PointQuery, |conn| tenants::load_settings(conn, tenant))?
            .cleanup;
        let previous_cursor = cursors.remove(&tenant).filter(|cursor| cursor.settings == settings);
        let mut cursor = previous_cursor.unwrap_or(CleanupCursor {
            settings,
            last_id: ActionId(0),
            next_scan_at: Timestamp::MIN,
        });
        let CleanupPolicy { expiry, statuses } = &cursor.settings;
        if *expiry >= Duration::ZERO && !statuses.is_empty() && cursor.next_scan_at <= app.now() {
            match delete_expired_chunk(app, tenant, &cursor)? {
                Some(last) => (cursor.last_id, has_more) = (last, true),
                // Delay the next scan: it has no index, so that writing an action stays cheap.
                None => {
                    let scan_interval = *expiry.clamp(&MINUTE, &HOUR);
                    (cursor.last_id, cursor.next_scan_at) =
                        (ActionId(0), app.now() + scan_interval);
                }
            }
        }
        cursors.insert(tenant, cursor);
    }
    Ok(has_more)
}

/// Deletes one chunk of expired actions after `cursor`, and returns the last id examined, if any.
fn delete_expired_chunk(
    app: &App,
    tenant: TenantId,
    cursor: &CleanupCursor,
) -> Result<Option<ActionId>> {
    let rows = app.read_snapshot(|conn| {
        Ok(actions::list_expired_actions(
            conn,
            tenant,
            cursor.last_id,
            &cursor.settings,
            app.now(),
            CHUNK_SIZE,
        )?)
    })?;
    let Some(&(last, _)) = rows.last() else { return Ok(None) };
    let load_options: Vec<LoadOptions> =
        rows.iter().map(|(id, target)| LoadOptions::from_action(*target, *id)).collect();
    app.begin_unaudited().run(|tx| {
        tx.run_unit_of_work(&load_options, |unit_of_work| {
            for (id, target) in rows {
                // The action may have been retried before the lock was taken, so recheck expiry.
                if let Some(handle) = unit_of_work.find_target(target, SYSTEM_USERNAME) {
                    handle.target.delete_action_if_expired(
                        id,
                        &cursor.settings,
                        handle.stamp.timestamp,
                    );
                }
            }
            Ok(Some(last))
        })
    })
}
