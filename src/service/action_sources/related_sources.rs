//! Finds the action sources that a rollback links to each other.

use crate::domain::action_source::{ActionSource, SourceStatus};
use crate::service::{App, Result};
use crate::store::action_sources;

/// Lists the rollbacks of `source` and the source that it rolls back, without the deleted ones.
pub fn list_related_sources(app: &App, source: &ActionSource) -> Result<Vec<ActionSource>> {
    let ids: Vec<_> =
        source.safety.rollbacks.iter().copied().chain(source.safety.rollback_of).collect();
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let mut sources =
        app.read_snapshot(|conn| Ok(action_sources::load_sources_with_groups(conn, &ids)?))?;
    sources.retain(|related| related.status != SourceStatus::Deleted);
    Ok(sources)
}
