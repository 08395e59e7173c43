//! The single query that loads the data to authenticate a device and respond to its poll.

use crate::domain::ids::{AttemptId, DistributionSetId, TargetId};
use crate::domain::poll_state::PollState;
use crate::domain::update_status::UpdateStatus;
use crate::store::database::with_backend;
use crate::store::schema::{hold_revisions, targets, tenants};
use crate::store::sql::in_list::InListMethods;
use crate::store::sql::type_mapping::{parse_optional_json, parse_or_default};
use crate::store::{Conn, Result};
use diesel::prelude::*;

#[derive(Debug, Clone, Queryable, Selectable)]
#[diesel(table_name = targets)]
pub struct PollRow {
    pub id: TargetId,
    pub controller_id: String,
    pub token: String,
    pub status: UpdateStatus,
    offer: Option<String>,
    offer_gate: Option<String>,
    poll_check: Option<String>,
    pub installed_set_id: Option<DistributionSetId>,
    pub installed_device_id: Option<AttemptId>,
    pub request_attributes: bool,
}

impl PollRow {
    pub fn parse_poll_state(&self) -> Result<PollState> {
        Ok(PollState {
            instruction: parse_optional_json(self.offer.as_deref())?,
            request: parse_optional_json(self.offer_gate.as_deref())?,
            check: parse_or_default(self.poll_check.as_deref())?,
        })
    }
}

/// The revisions that invalidate the cached data of a tenant.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Revisions {
    /// Covers the settings and the catalogue.
    pub tenant: i64,
    pub gates: Option<i64>,
}

/// Returns the revisions of `tenant`, and the rows of the existing targets in `controller_ids`.
/// Returns `None` if `tenant` does not exist.
pub fn load_poll_rows<'a>(
    conn: &mut Conn,
    tenant: &str,
    controller_ids: impl IntoIterator<Item = &'a str>,
) -> Result<Option<(Revisions, Vec<PollRow>)>> {
    let join_condition =
        targets::tenant_id.eq(tenants::id).and(targets::controller_id.in_text_list(controller_ids));
    let joined = tenants::table
        .left_join(hold_revisions::table)
        .left_join(targets::table.on(join_condition));
    let (tenant_revision, hold_revision) = (tenants::revision, hold_revisions::revision.nullable());
    let query = joined.filter(tenants::name.eq(tenant));
    // `MultiConnection` would rebuild the SQL text on every call.
    let rows: Vec<(i64, Option<i64>, Option<PollRow>)> = with_backend!(conn => query.select((tenant_revision, hold_revision, Option::<PollRow>::as_select())).load(conn))?;
    let revision = rows.first().map(|&(tenant, gates, _)| Revisions { tenant, gates });
    Ok(revision.map(|revision| (revision, rows.into_iter().filter_map(|row| row.2).collect())))
}
