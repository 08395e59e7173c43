//! The last-seen time and address of each target.

use crate::domain::action::DeviceActivity;
use crate::domain::ids::TargetId;
use crate::domain::target_record::LastSeen;
use crate::domain::time::Timestamp;
use crate::store::schema::sightings;
use crate::store::sql::bulk::{self, row};
use crate::store::sql::column_mapping::map_columns;
use crate::store::sql::in_list::InListMethods;
use crate::store::{Conn, Result};
use diesel::prelude::*;
use std::collections::HashMap;

map_columns! {
    LastSeen in sightings {
        polled_at: Option<Timestamp>,
        address: Option<String>,
    }
}

row! {
    pub struct LastPollRow in sightings, keys = 1 {
        pub target_id: TargetId,
        pub polled_at: Option<Timestamp>,
        pub address: Option<String>,
    }
}

row! {
    pub struct LastDownloadRow in sightings, keys = 1 {
        pub target_id: TargetId,
        pub downloaded_at: Option<Timestamp>,
    }
}

pub(super) fn insert_last_seen_rows(
    conn: &mut Conn,
    targets: Vec<(TargetId, Option<String>)>,
) -> Result<()> {
    let rows = targets.into_iter().map(|(target_id, address)| LastPollRow {
        target_id,
        polled_at: None,
        address,
    });
    bulk::insert_missing_rows(conn, &rows.collect::<Vec<_>>()).map(drop)
}

pub fn record_polls(conn: &mut Conn, polls: &[LastPollRow]) -> Result<()> {
    bulk::update_rows(conn, polls)
}

pub fn record_downloads(conn: &mut Conn, downloads: &[LastDownloadRow]) -> Result<()> {
    bulk::update_rows(conn, downloads)
}

pub fn set_address(conn: &mut Conn, target: TargetId, address: &str) -> Result<()> {
    diesel::update(sightings::table.find(target))
        .set(sightings::address.eq(address))
        .execute(conn)?;
    Ok(())
}

pub fn load_activity(
    conn: &mut Conn,
    targets: impl IntoIterator<Item = TargetId>,
) -> Result<HashMap<TargetId, DeviceActivity<'static>>> {
    let rows: Vec<(TargetId, Option<Timestamp>, Option<Timestamp>)> = sightings::table
        .filter(sightings::target_id.in_list(targets))
        .select((sightings::target_id, sightings::polled_at, sightings::downloaded_at))
        .load(conn)?;
    Ok(rows
        .into_iter()
        .map(|(id, polled_at, downloaded_at)| {
            (id, DeviceActivity { polled_at, downloaded_at, ..DeviceActivity::default() })
        })
        .collect())
}
