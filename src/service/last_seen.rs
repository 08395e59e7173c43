//! Write-behind buffer for last-seen times, so that polls and downloads need no database write.

use super::Result;
use crate::domain::ids::TargetId;
use crate::domain::target_record::LastSeen;
use crate::domain::time::Timestamp;
use crate::store::Conn;
use crate::store::targets::last_seen::{self, LastDownloadRow, LastPollRow};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::net::IpAddr;

/// Rows per transaction, small enough not to delay device feedback.
const CHUNK_SIZE: usize = 5000;

type BufferedPoll = (Timestamp, Option<IpAddr>);

#[derive(Default)]
pub struct LastSeenBuffer {
    polls: Mutex<HashMap<TargetId, BufferedPoll>>,
    /// The polls of the latest flush, sorted by id, for reads whose snapshot predates that flush.
    last_flushed: Mutex<Vec<(TargetId, BufferedPoll)>>,
    downloads: Mutex<HashMap<TargetId, Timestamp>>,
    /// Serializes flushes, so that all earlier entries are in the database when `flush` returns.
    flush_lock: Mutex<()>,
}

fn format_address_uri(ip: IpAddr) -> String {
    match ip.to_canonical() {
        IpAddr::V4(ip) => format!("http://{ip}"),
        IpAddr::V6(ip) => format!("http://[{ip}]"),
    }
}

impl LastSeenBuffer {
    pub fn record_poll(
        &self,
        target: TargetId,
        timestamp: Timestamp,
        client_address: Option<IpAddr>,
    ) {
        self.polls.lock().insert(target, (timestamp, client_address));
    }

    pub fn record_download(&self, target: TargetId, timestamp: Timestamp) {
        self.downloads.lock().insert(target, timestamp);
    }

    /// Updates `stored` with the buffered poll of `target`, so that reads see it before the flush.
    pub fn apply_buffered_poll(&self, target: TargetId, stored: &mut LastSeen) {
        let buffered = self.polls.lock().get(&target).copied();
        let find_flushed_poll = || {
            let saved = self.last_flushed.lock();
            let index = saved.binary_search_by_key(&target, |(id, _)| *id).ok()?;
            Some(saved[index].1).filter(|(timestamp, _)| Some(*timestamp) > stored.polled_at)
        };
        if let Some((timestamp, client_address)) = buffered.or_else(find_flushed_poll) {
            *stored = LastSeen {
                polled_at: Some(timestamp),
                address: client_address.map(format_address_uri),
            };
        }
    }

    pub fn flush(&self, app: &super::App) -> Result<()> {
        let _guard = self.flush_lock.lock();
        let to_poll_row = |target_id, (timestamp, client_address): BufferedPoll| LastPollRow {
            target_id,
            polled_at: Some(timestamp),
            address: client_address.map(format_address_uri),
        };
        let to_download_row =
            |target_id, timestamp| LastDownloadRow { target_id, downloaded_at: Some(timestamp) };
        let polls = list_pending_entries(&self.polls);
        if !polls.is_empty() {
            self.last_flushed.lock().clone_from(&polls);
        }
        flush_entries(app, &self.polls, &polls, to_poll_row, last_seen::record_polls)?;
        flush_entries(
            app,
            &self.downloads,
            &list_pending_entries(&self.downloads),
            to_download_row,
            last_seen::record_downloads,
        )
    }
}

/// Copies the entries of `buffer`, sorted by id for page locality and so that two nodes cannot
/// deadlock.
fn list_pending_entries<V: Copy>(buffer: &Mutex<HashMap<TargetId, V>>) -> Vec<(TargetId, V)> {
    let mut pending: Vec<(TargetId, V)> =
        buffer.lock().iter().map(|(id, value)| (*id, *value)).collect();
    pending.sort_unstable_by_key(|(id, _)| *id);
    pending
}

/// Writes `pending` in chunks, and removes each written entry from `buffer` unless it has changed.
fn flush_entries<V: Copy + PartialEq, Row>(
    app: &super::App,
    buffer: &Mutex<HashMap<TargetId, V>>,
    pending: &[(TargetId, V)],
    to_row: impl Fn(TargetId, V) -> Row,
    write_rows: fn(&mut Conn, &[Row]) -> crate::store::Result<()>,
) -> Result<()> {
    for chunk in pending.chunks(CHUNK_SIZE) {
        let rows: Vec<Row> = chunk.iter().map(|(id, value)| to_row(*id, *value)).collect();
        app.begin_unaudited().run(|tx| Ok(write_rows(tx.conn, &rows)?))?;
        let mut buffer = buffer.lock();
        for (id, saved) in chunk {
            if buffer.get(id) == Some(saved) {
                buffer.remove(id);
            }
        }
    }
    buffer.lock().shrink_to(2 * pending.len());
    Ok(())
}
