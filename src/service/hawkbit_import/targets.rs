//! Imports targets and their actions, preserving the action ids that devices already use.

use super::replace_tags;
use crate::domain::attributes::{self, Attributes};
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::ids::{ActionId, FIRST_ID_AFTER_IMPORT, TagId, TargetId};
use crate::domain::target::ImportedTargetState;
use crate::domain::target_record::{NewTarget, Target};
use crate::domain::time::Timestamp;
use crate::service::metadata::{self, Pair};
use crate::service::targets::TargetInput;
use crate::service::{Actor, App, Result};
use crate::store::actions::id_allocator;
use crate::store::entity::{Entity, Scope};
use crate::store::metadata::{Metadata, Owner};
use crate::store::targets::aggregate::LoadOptions;
use crate::store::targets::last_seen::{self, LastPollRow};
use crate::store::targets::{self, Creator, attributes as stored_attributes};
use crate::store::{Conn, metadata as stored_metadata};
use std::collections::{HashMap, HashSet};

/// The data of an imported target other than its fields and metadata.
pub struct ImportedTargetDetails {
    pub polled_at: Option<Timestamp>,
    pub attributes: Attributes,
    pub tags: Vec<TagId>,
    pub state: ImportedTargetState,
}

/// An imported target that has been validated, so that it cannot fail its batch.
pub struct ImportedTarget {
    new_target: NewTarget,
    metadata: Metadata,
    details: ImportedTargetDetails,
}

impl ImportedTarget {
    pub fn new(
        input: TargetInput,
        metadata: Vec<Pair>,
        details: ImportedTargetDetails,
    ) -> Result<Self> {
        details
            .attributes
            .iter()
            .try_for_each(|(key, value)| attributes::validate_attribute(key, value))?;
        Ok(Self {
            new_target: input.into_new_target()?,
            metadata: metadata::validate_metadata(metadata)?,
            details,
        })
    }

    fn controller_id(&self) -> &str {
        &self.new_target.fields.controller_id
    }
}

#[derive(Debug, Default)]
pub struct TargetImportResult {
    /// The number of imported actions.
    pub action_count: usize,
    /// The controller ids of the targets that were skipped because they were modified in Harrier.
    pub locally_modified: Vec<String>,
    /// The controller id and action id of each action whose id is in use or in Harrier's id range.
    pub id_conflicts: Vec<(String, ActionId)>,
}

/// Advances the action id sequence to `FIRST_ID_AFTER_IMPORT`, reserving lower ids for the import.
pub fn reserve_action_ids(app: &App, actor: &Actor) -> Result<()> {
    let message = "This installation already has actions, whose ids would conflict with hawkBit's. \
                   Import into a new installation, or delete the targets that have them.";
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        if id_allocator::reserve_import_id_range(tx.conn)? {
            Ok(())
        } else {
            Err(DomainError::new(ErrorKind::AlreadyExists, message).into())
        }
    })
}

/// Creates or updates `imported_targets`, which must have distinct controller ids.
pub fn import_targets(
    app: &App,
    actor: &Actor,
    imported_targets: Vec<ImportedTarget>,
) -> Result<TargetImportResult> {
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        let ids = create_missing_targets(tx.conn, actor, &imported_targets)?;
        let load_options: Vec<LoadOptions> = ids
            .values()
            .map(|id| LoadOptions { load_all_threshold: Some(0), ..LoadOptions::new(*id) })
            .collect();
        tx.run_unit_of_work(&load_options, |unit_of_work| {
            let stored_targets =
                Target::load_by_ids(unit_of_work.conn(), &Vec::from_iter(ids.values().copied()))?;
            let modified_ids: HashSet<TargetId> = stored_targets
                .iter()
                .filter(|target| target.audit.is_modified_by_user_or_device())
                .map(|target| target.id)
                .collect();
            let actions =
                imported_targets.iter().flat_map(|imported| &imported.details.state.actions);
            let owners = id_allocator::find_action_targets(
                unit_of_work.conn(),
                actions.map(|action| action.id),
            )?;
            let mut result = TargetImportResult::default();
            for mut imported in imported_targets {
                let (id, name) =
                    (ids[imported.controller_id()], imported.controller_id().to_owned());
                if modified_ids.contains(&id)
                    || unit_of_work.get_target(id, &actor.name)?.target.has_local_changes()
                {
                    result.locally_modified.push(name);
                    continue;
                }
                let conflicts = imported.details.state.actions.extract_if(.., |action| {
                    action.id.0 >= FIRST_ID_AFTER_IMPORT
                        || owners.get(&action.id).is_some_and(|owner| *owner != id)
                });
                result.id_conflicts.extend(conflicts.map(|action| (name.clone(), action.id)));
                let state = save_target_details(unit_of_work.conn(), actor, id, imported)?;
                result.action_count += state.actions.len();
                let handle = unit_of_work.get_target(id, &actor.name)?;
                handle.target.apply_imported_state(state, handle.stamp);
            }
            Ok(result)
        })
    })
}

fn create_missing_targets(
    conn: &mut Conn,
    actor: &Actor,
    imported_targets: &[ImportedTarget],
) -> Result<HashMap<String, TargetId>> {
    let existing_ids = targets::find_target_ids(
        conn,
        actor.tenant,
        imported_targets.iter().map(ImportedTarget::controller_id),
    )?;
    let missing = imported_targets
        .iter()
        .filter(|imported| !existing_ids.contains_key(imported.controller_id()));
    let new_targets: Vec<NewTarget> = missing.map(|imported| imported.new_target.clone()).collect();
    targets::insert_targets(
        conn,
        actor.tenant,
        &new_targets,
        Creator::Operator,
        actor.create_stamp(),
    )?;
    Ok(targets::find_target_ids(
        conn,
        actor.tenant,
        imported_targets.iter().map(ImportedTarget::controller_id),
    )?)
}

/// Stores the data of `imported` except the state machine's state, which it returns.
fn save_target_details(
    conn: &mut Conn,
    actor: &Actor,
    id: TargetId,
    imported: ImportedTarget,
) -> Result<ImportedTargetState> {
    let ImportedTarget { new_target, metadata, details } = imported;
    targets::update_target(conn, id, &new_target.fields, actor.create_stamp())?;
    let polled =
        LastPollRow { target_id: id, polled_at: details.polled_at, address: new_target.address };
    last_seen::record_polls(conn, &[polled])?;
    stored_attributes::replace_attributes(conn, id, details.attributes)?;
    stored_metadata::replace_metadata(conn, Owner::Target(id), metadata)?;
    replace_tags::<Target>(conn, id, &details.tags)?;
    Ok(details.state)
}

/// Returns the controller ids of previously imported targets that are not in `seen`.
pub fn find_orphaned_targets(
    app: &App,
    actor: &Actor,
    seen: &HashSet<String>,
) -> Result<Vec<String>> {
    app.read_snapshot(|conn| {
        let fiql_variables = actor.load_fiql_variables(conn)?;
        let mut orphaned_ids = Vec::new();
        for ids in
            Target::list_matching_ids(conn, Scope::from_tenant(actor.tenant), None, fiql_variables)?
                .chunks(1000)
        {
            let imported = Target::load_by_ids(conn, ids)?
                .into_iter()
                .filter(|target| target.audit.created_by == actor.name);
            orphaned_ids.extend(
                imported.map(|target| target.fields.controller_id).filter(|id| !seen.contains(id)),
            );
        }
        Ok(orphaned_ids)
    })
}
