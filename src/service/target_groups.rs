//! Target groups: hierarchical names such as `eu/north`. A target is in at most one group.

use super::{Actor, App, MAX_ITEMS_PER_REQUEST, Result};
use crate::domain::error::{DomainError, check_quota};
use crate::domain::fiql::{Operator, Query, Value};
use crate::domain::target_record::Target;
use crate::domain::validation;
use crate::store::entity::{Entity, Scope};
use crate::store::targets::{self, target_groups};

pub enum TargetSelector {
    /// The targets with these controller ids. Unknown ids are skipped.
    ControllerIds(Vec<String>),
    Matching(Query),
}

pub fn list_group_names(app: &App, actor: &Actor) -> Result<Vec<String>> {
    app.read_snapshot(|conn| Ok(target_groups::list_group_names(conn, actor.tenant)?))
}

/// Builds a case-insensitive query for the targets in `group`, and optionally in its subgroups.
pub fn build_group_query(group: &str, include_subgroups: bool) -> Result<Query, DomainError> {
    validation::validate_required_text("group", group, validation::MAX_GROUP_LENGTH)?;
    let build_comparison =
        |segments| Query::new_comparison("group", Operator::Equal, Value(segments));
    let in_group = build_comparison(vec![group.to_owned()]);
    if !include_subgroups {
        return Ok(in_group);
    }
    // A wildcard separates the two segments.
    let in_subgroup = build_comparison(vec![format!("{group}/"), String::new()]);
    Ok(Query::Any(vec![in_group, in_subgroup]))
}

/// Moves the targets of `selector` into `group`, or out of any group if it is `None`. Uses one
/// transaction per `MAX_ITEMS_PER_REQUEST` targets.
pub fn set_target_group(
    app: &App,
    actor: &Actor,
    selector: TargetSelector,
    group: Option<&str>,
) -> Result<()> {
    group.map_or(Ok(()), |group| {
        validation::validate_required_text("group", group, validation::MAX_GROUP_LENGTH)
    })?;
    let ids = app.read_snapshot(|conn| match &selector {
        TargetSelector::ControllerIds(controller_ids) => {
            check_quota("targets per request", controller_ids.len(), MAX_ITEMS_PER_REQUEST)?;
            let controller_ids = || controller_ids.iter().map(String::as_str);
            controller_ids().try_for_each(|id| {
                validation::validate_required_text(
                    "controllerId",
                    id,
                    validation::MAX_CONTROLLER_ID_LENGTH,
                )
            })?;
            Ok(targets::find_target_ids(conn, actor.tenant, controller_ids())?
                .into_values()
                .collect())
        }
        TargetSelector::Matching(query) => {
            let fiql_variables = actor.load_fiql_variables(conn)?;
            Ok(Target::list_matching_ids(
                conn,
                Scope::from_tenant(actor.tenant),
                Some(query),
                fiql_variables,
            )?)
        }
    })?;
    ids.chunks(MAX_ITEMS_PER_REQUEST).try_for_each(|chunk| {
        app.begin_audited(actor).run(|tx| {
            let locked = targets::lock_targets(tx.conn, chunk.iter().copied())?;
            Ok(target_groups::set_target_group(tx.conn, locked, group, actor.create_stamp())?)
        })
    })
}
