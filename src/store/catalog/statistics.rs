//! Usage statistics of distribution sets.

use crate::domain::action_source::{ActionSourceKind, SourceStatus};
use crate::domain::ids::DistributionSetId;
use crate::store::schema::sources;
use crate::store::{Conn, Result};
use diesel::dsl::count_star;
use diesel::prelude::*;

pub fn count_sources_by_status(
    conn: &mut Conn,
    set: DistributionSetId,
    kind: ActionSourceKind,
) -> Result<Vec<(SourceStatus, i64)>> {
    let query = sources::table.filter(sources::set_id.eq(set)).filter(sources::kind.eq(kind));
    let groups = query.group_by(sources::status).select((sources::status, count_star()));
    Ok(groups.load::<(SourceStatus, i64)>(conn)?)
}
