//! Imports target filters and auto-assignments from hawkBit.

use super::find_entity_by_name;
use crate::domain::action_source::pause::PauseReason;
use crate::domain::action_source::{ActionSourceKind, Command};
use crate::domain::action_source_details::ActionSourceDetails;
use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::pagination::SoftDeletedMode;
use crate::domain::target_filter::{TargetFilter, TargetFilterFields};
use crate::service::action_sources::target_filters::validate_filter_fields;
use crate::service::action_sources::{SourceInput, SourceRef, auto_assignments};
use crate::service::assignments::AssignmentOptions;
use crate::service::{Actor, App, Result};
use crate::store::action_sources::target_filters;
use crate::store::entity::{Entity, Scope};

/// Creates or updates the filter `name`. Returns `false`, and skips it, if it was modified in
/// Harrier.
pub fn import_filter(app: &App, actor: &Actor, name: String, query: String) -> Result<bool> {
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        let existing =
            find_entity_by_name::<TargetFilter>(tx.conn, Scope::from_tenant(actor.tenant), &name)?;
        let source_id = existing.as_ref().and_then(|existing| existing.fields.source_id);
        let fields = TargetFilterFields { name, query, source_id };
        validate_filter_fields(tx.conn, actor, &fields, existing.as_ref().map(TargetFilter::id))?;
        match existing {
            Some(existing) if existing.audit.is_modified_by_user_or_device() => return Ok(false),
            Some(existing) => target_filters::update_target_filter(
                tx.conn,
                existing.id,
                &fields,
                actor.create_stamp(),
            )?,
            None => drop(target_filters::insert_target_filter(
                tx.conn,
                actor.tenant,
                &fields,
                actor.create_stamp(),
            )?),
        }
        Ok(true)
    })
}

/// Creates the auto-assignment paused, and links it to the filter with the same name and query.
/// Returns `false`, and skips it, if it was modified in Harrier.
pub fn import_auto_assignment(
    app: &App,
    actor: &Actor,
    input: SourceInput,
    options: AssignmentOptions,
) -> Result<bool> {
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        let scope = Scope::from_tenant(actor.tenant)
            .filter_sources_by_kind(ActionSourceKind::AutoAssignment, SoftDeletedMode::Exclude);
        if let Some(ActionSourceDetails { source, .. }) =
            find_entity_by_name(tx.conn, scope, &input.name)?
        {
            if source.audit.is_modified_by_user_or_device() {
                return Ok(false);
            }
            let action_spec = options.build_action_spec(
                &DistributionSet::get_by_id(tx.conn, actor.tenant, input.distribution_set_id)?,
                actor.now(),
            )?;
            let deployment_spec = &source.deployment;
            if (&deployment_spec.query, &deployment_spec.action_spec)
                == (&input.target_filter_query, &action_spec)
                && options
                    .confirmation_required
                    .is_none_or(|is_required| is_required == deployment_spec.confirmation_required)
            {
                return Ok(true);
            }
            SourceRef(ActionSourceKind::AutoAssignment, source.id).modify_source(
                tx.conn,
                actor,
                |source| source.apply_command(Command::Delete, actor.create_stamp()),
            )?;
        }
        let filter = find_entity_by_name::<TargetFilter>(
            tx.conn,
            Scope::from_tenant(actor.tenant),
            &input.name,
        )?
        .filter(|filter| filter.fields.query == input.target_filter_query);
        let id = auto_assignments::insert_auto_assignment(tx.conn, actor, input, options)?;
        SourceRef(ActionSourceKind::AutoAssignment, id).modify_source(
            tx.conn,
            actor,
            |source| {
                source.pause_with_reason(PauseReason::Operator, actor.create_stamp().timestamp);
                Ok(())
            },
        )?;
        if let Some(TargetFilter { id: filter, fields, .. }) = filter {
            let fields = TargetFilterFields { source_id: Some(id), ..fields };
            target_filters::update_target_filter(tx.conn, filter, &fields, actor.create_stamp())?;
        }
        Ok(true)
    })
}
