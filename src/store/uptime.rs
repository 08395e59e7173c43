//! The periods in which at least one node was running, so that timeouts can exclude outages.

use super::database::with_backend;
use super::schema::uptime;
use super::{Conn, Result};
use crate::domain::time::{Duration, Timestamp};
use diesel::prelude::*;
use std::ops::Range;

/// The number of periods to retain. Earlier time counts as an outage, which only delays timeouts.
const MAX_PERIODS: i64 = 1000;

#[derive(Queryable, Insertable)]
#[diesel(table_name = uptime)]
struct PeriodRow {
    started_at: Timestamp,
    ended_at: Timestamp,
}

pub fn get_last_heartbeat(conn: &mut Conn) -> Result<Option<Timestamp>> {
    Ok(uptime::table.select(diesel::dsl::max(uptime::ended_at)).get_result(conn)?)
}

/// Extends the period that ended at most `max_gap` before `now`, or starts a new one.
pub fn record_heartbeat(conn: &mut Conn, now: Timestamp, max_gap: Duration) -> Result<()> {
    let current = uptime::table.filter(uptime::ended_at.ge(now - max_gap));
    if diesel::update(current).set(uptime::ended_at.eq(now)).execute(conn)? > 0 {
        return Ok(());
    }
    let insert =
        diesel::insert_into(uptime::table).values(PeriodRow { started_at: now, ended_at: now });
    with_backend!(conn => insert.on_conflict_do_nothing().execute(conn))?;
    let newest_first = uptime::table.select(uptime::started_at).order(uptime::started_at.desc());
    if let Some(cutoff) = newest_first.offset(MAX_PERIODS).first::<Timestamp>(conn).optional()? {
        diesel::delete(uptime::table.filter(uptime::started_at.le(cutoff))).execute(conn)?;
    }
    Ok(())
}

/// Lists the gaps between uptime periods, oldest first.
pub fn list_outages(conn: &mut Conn) -> Result<Vec<Range<Timestamp>>> {
    let periods: Vec<PeriodRow> = uptime::table.order(uptime::started_at).load(conn)?;
    let (mut outages, mut uptime_end) = (Vec::new(), Timestamp::EPOCH);
    for period in periods {
        if uptime_end < period.started_at {
            outages.push(uptime_end..period.started_at);
        }
        uptime_end = uptime_end.max(period.ended_at);
    }
    Ok(outages)
}
