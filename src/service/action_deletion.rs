//! Deletion of actions by an operator.

use super::{Actor, App, MAX_ITEMS_PER_REQUEST, Result};
use crate::domain::action::state::Status;
use crate::domain::action_details::ActionDetails;
use crate::domain::error::{DomainError, ErrorKind, check_quota};
use crate::domain::fiql::Query;
use crate::domain::ids::ActionId;
use crate::domain::settings::Setting;
use crate::domain::string_enum::StringEnum;
use crate::store::entity::{Entity, Scope};
use crate::store::targets::aggregate::LoadOptions;
use crate::store::targets::{self, excluded_sets};
use crate::store::{Conn, actions, tenants};

const CHUNK_SIZE: usize = 500;

pub enum ActionSelector {
    /// The actions with these ids, which must all exist.
    Ids(Vec<ActionId>),
    Matching(Query),
    /// The actions with these ids that belong to the target with this controller id.
    TargetIds(String, Vec<ActionId>),
    /// All actions of the target with this controller id, except the given number of newest ones.
    AllExceptNewest(String, usize),
}

impl ActionSelector {
    fn resolve_ids(self, conn: &mut Conn, actor: &Actor) -> Result<Vec<ActionId>> {
        let (tenant_scope, fiql_variables) =
            (Scope::from_tenant(actor.tenant), actor.load_fiql_variables(conn)?);
        match self {
            Self::Ids(ids) => {
                check_quota("actions per request", ids.len(), MAX_ITEMS_PER_REQUEST)?;
                let existing = actions::find_action_refs(conn, actor.tenant, &ids)?;
                match ids.iter().find(|id| existing.binary_search_by_key(*id, |row| row.0).is_err())
                {
                    Some(missing_id) => {
                        Err(DomainError::not_found(ActionDetails::DISPLAY_NAME, missing_id).into())
                    }
                    None => Ok(ids),
                }
            }
            Self::Matching(query) => Ok(ActionDetails::list_matching_ids(
                conn,
                tenant_scope,
                Some(&query),
                fiql_variables,
            )?),
            Self::TargetIds(controller_id, ids) => {
                let target_scope =
                    Scope::from_target(targets::get_target_id(conn, actor.tenant, &controller_id)?);
                let scope = target_scope.filter_by_ids(ids);
                Ok(ActionDetails::list_matching_ids(conn, scope, None, fiql_variables)?)
            }
            Self::AllExceptNewest(controller_id, keep_count) => {
                let target_scope =
                    Scope::from_target(targets::get_target_id(conn, actor.tenant, &controller_id)?);
                let mut ids =
                    ActionDetails::list_matching_ids(conn, target_scope, None, fiql_variables)?;
                ids.truncate(ids.len().saturating_sub(keep_count));
                Ok(ids)
            }
        }
    }
}

fn ensure_deletable(
    conn: &mut Conn,
    ids: &[ActionId],
    deletable_statuses: &[Status],
) -> Result<()> {
    let mut details =
        ActionDetails::load_by_ids(conn, ids)?.into_iter().map(|details| details.action);
    details.find(|action| !deletable_statuses.contains(&action.status())).map_or(Ok(()), |action| {
        let (status, key) = (action.status().as_str(), Setting::DeletableStatuses.as_str());
        let message =
            format!("Action {} is {status}, which is not in the setting {key}.", action.id);
        Err(DomainError::new(ErrorKind::NotDeletable, message).into())
    })
}

/// Deletes the actions of `selector`. Deletes none if any has a status that is not deletable,
/// except that [`ActionSelector::AllExceptNewest`] skips such actions.
pub fn delete_actions(app: &App, actor: &Actor, selector: ActionSelector) -> Result<()> {
    let (ids, deletable_statuses) = app.read_snapshot(|conn| {
        let skip_undeletable = matches!(selector, ActionSelector::AllExceptNewest(..));
        let (ids, deletable_statuses) = (
            selector.resolve_ids(conn, actor)?,
            tenants::load_settings(conn, actor.tenant)?.deletable_statuses,
        );
        if !skip_undeletable {
            ids.chunks(CHUNK_SIZE)
                .try_for_each(|ids| ensure_deletable(conn, ids, &deletable_statuses))?;
        }
        Ok((ids, deletable_statuses))
    })?;
    ids.chunks(CHUNK_SIZE).try_for_each(|ids| {
        app.begin_audited(actor).run(|tx| {
            let rows = actions::find_action_refs(tx.conn, actor.tenant, ids)?;
            let load_options: Vec<LoadOptions> =
                rows.iter().map(|(id, target, _)| LoadOptions::from_action(*target, *id)).collect();
            let exclusions_to_remove = tx.run_unit_of_work(&load_options, |unit_of_work| {
                let mut pairs = Vec::new();
                for (id, target, _) in rows {
                    if let Some(handle) = unit_of_work.find_target(target, &actor.name) {
                        let set = handle.target.cancel_and_delete_action(
                            id,
                            &deletable_statuses,
                            handle.stamp,
                        )?;
                        pairs.extend(set.map(|set| (target, set)));
                    }
                }
                Ok(pairs)
            })?;
            Ok(excluded_sets::delete_exclusions(tx.conn, exclusions_to_remove)?)
        })
    })
}
