//! Creating rollouts, and reading their groups.

use super::rollout_group_input::RolloutGroupsInput;
use super::{SourceInput, SourceRef, build_source, validate_target_query};
use crate::domain::action::spec::InstallSchedule;
use crate::domain::action_source::partition::partition_targets;
use crate::domain::action_source::rollout_group::{GroupDefinition, RolloutGroup};
use crate::domain::action_source::{ActionSource, ActionSourceKind, SourceStatus};
use crate::domain::action_source_details::ActionSourceDetails;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::fiql::Query;
use crate::domain::ids::{GroupId, SourceId, TargetId};
use crate::domain::pagination::{ListParams, Page};
use crate::domain::retry::PolicySource;
use crate::domain::settings::Settings;
use crate::domain::string_enum::StringEnum;
use crate::domain::target_record::Target;
use crate::domain::time::Timestamp;
use crate::domain::validation;
use crate::service::assignments::AssignmentOptions;
use crate::service::guard_updates::save_locked_sources;
use crate::service::idempotency::IdempotencyKey;
use crate::service::{Actor, App, Result};
use crate::store::action_sources::{self, LockedSources, details, group_chunks};
use crate::store::entity::{Entity, Scope};
use crate::store::{Conn, tenants};
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;

#[derive(Debug, Clone, ToSchema)]
pub struct NewRollout {
    #[serde(flatten)]
    pub input: SourceInput,
    #[serde(flatten)]
    pub options: AssignmentOptions,
    #[serde(flatten)]
    pub group_options: RolloutGroupsInput,
}

/// Creates a rollout and its groups atomically. `render` builds the response, which is stored
/// under the idempotency `key`.
pub fn create_rollout<T: Serialize + DeserializeOwned>(
    app: &App,
    actor: &Actor,
    new_rollout: NewRollout,
    key: Option<&IdempotencyKey>,
    render: impl FnOnce(ActionSourceDetails) -> serde_json::Result<T>,
) -> Result<T> {
    // The query can be slow, so it runs before the transaction. Its error is deferred, because a
    // repeated request must get the stored response regardless.
    let groups = app.read_snapshot(|conn| partition_targets_into_groups(conn, actor, &new_rollout));
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run_idempotent(key, |tx| {
        let groups = groups?;
        let mut rollout = build_source(
            tx.conn,
            actor,
            ActionSourceKind::Rollout,
            new_rollout.input,
            new_rollout.options,
        )?;
        rollout.deployment.dynamic = new_rollout
            .group_options
            .build_dynamic_template(groups.last().map_or(0, |(_, members)| members.len()))?;
        let id = action_sources::insert_source(tx.conn, &rollout)?;
        add_groups(tx.conn, id, &groups, actor.now(), |_| Ok(()))?;
        Ok(render(SourceRef(ActionSourceKind::Rollout, id).load_source(tx.conn, actor)?)?)
    })
}

pub(super) fn partition_targets_into_groups(
    conn: &mut Conn,
    actor: &Actor,
    new_rollout: &NewRollout,
) -> Result<Vec<(GroupDefinition, Vec<TargetId>)>> {
    let confirmation_flow = tenants::load_settings(conn, actor.tenant)?.confirmation_flow;
    let definitions = new_rollout.group_options.build_definitions(
        new_rollout.options.confirmation_required.unwrap_or(confirmation_flow),
    )?;
    if definitions.is_empty() {
        return Ok(Vec::new());
    }
    let fiql_variables = actor.load_fiql_variables(conn)?;
    let mut find_targets = |query: &str| -> Result<_> {
        let query: Query = validate_target_query(conn, actor, "targetFilterQuery", query)?;
        let scope = Scope::from_tenant(actor.tenant)
            .filter_by_compatible_set(new_rollout.input.distribution_set_id);
        Ok(Target::list_matching_ids(conn, scope, Some(&query), fiql_variables)?)
    };
    let targets = find_targets(&new_rollout.input.target_filter_query)?;
    if targets.is_empty() {
        let query = validation::truncate_text(
            &new_rollout.input.target_filter_query,
            validation::MAX_NAME_LENGTH,
        );
        return Err(DomainError::invalid_field(
            "targetFilterQuery",
            format!("matches no target that is compatible with the set: {query}"),
        )
        .into());
    }
    let add_group_label =
        |error: DomainError| error.with_label("A group's targetFilterQuery").with_field("groups");
    let members = partition_targets(&targets, &definitions, |query| {
        find_targets(query).map_err(|error| error.map_domain_error(add_group_label))
    })?;
    Ok(definitions.into_iter().zip(members).collect())
}

/// Stores `groups` for the new rollout `id`, and then applies `operation` to it.
pub(super) fn add_groups(
    conn: &mut Conn,
    id: SourceId,
    groups: &[(GroupDefinition, Vec<TargetId>)],
    now: Timestamp,
    mut operation: impl FnMut(&mut ActionSource) -> Result<(), DomainError>,
) -> Result<()> {
    let mut locked = LockedSources::new(conn, &[], &[id])?;
    let mut rows = Vec::new();
    for rollout in locked.sources.0.values_mut() {
        for (index, (definition, members)) in groups.iter().enumerate() {
            let mut group = RolloutGroup::new(id, index + 1, definition.clone());
            rows.extend(
                members
                    .chunks(group_chunks::get_chunk_size(conn))
                    .map(|chunk| (group.id, group.add_chunk(chunk.len()), chunk)),
            );
            rollout.total_targets += group.total_targets;
            rollout.groups.push(group);
        }
        if groups.is_empty() {
            rollout.ensure_dynamic_group();
        }
        operation(rollout)?;
    }
    save_locked_sources(conn, &locked, now)?;
    Ok(group_chunks::insert_chunks(conn, &rows)?)
}

/// Builds a rollout request for the targets that failed in the finished rollout `id`.
pub fn build_retry_rollout(app: &App, actor: &Actor, id: SourceId) -> Result<NewRollout> {
    let ActionSource { status, info, deployment, policy, safety, audit, .. } =
        super::get_source(app, actor, SourceRef(ActionSourceKind::Rollout, id))?.source;
    if status != SourceStatus::Finished {
        let error_kind =
            if status == SourceStatus::Deleted { ErrorKind::NotFound } else { ErrorKind::Invalid };
        return Err(DomainError::new(
            error_kind,
            format!("Rollout {id} is {}; only a finished rollout can be retried.", status.as_str()),
        )
        .into());
    }
    let explicit_policy = policy.filter(|policy| policy.source == PolicySource::Rollout);
    let InstallSchedule { action_type, force_time, window } = deployment.action_spec.schedule;
    Ok(NewRollout {
        input: SourceInput {
            name: validation::truncate_text(
                &info.name,
                validation::MAX_NAME_LENGTH - "_retry".len(),
            ) + "_retry",
            description: info.description,
            distribution_set_id: deployment.action_spec.set,
            target_filter_query: format!("failedrollout=={id}"),
            exclusion_queries: safety.exclusions.queries.clone(),
            start_at: deployment.start_at,
            skip_reassigned_since: Some(audit.created_at),
        },
        options: AssignmentOptions {
            force_type: Some(action_type),
            forcetime: force_time,
            weight: None,
            reinstall: Some(deployment.reinstall),
            confirmation_required: Some(false),
            safety: safety.requested().cloned(),
            maintenance_window: window.map(|window| window.spec().clone()),
            retry: explicit_policy
                .map(|policy| serde_json::from_value(serde_json::json!(policy.rules)))
                .transpose()?,
        },
        group_options: RolloutGroupsInput::default(),
    })
}

/// One rollout group or a page of groups, with the rollout and settings needed to render them.
pub struct GroupsWithContext<T> {
    pub groups: T,
    pub rollout: ActionSource,
    pub settings: Settings,
}

pub fn list_groups(
    app: &App,
    actor: &Actor,
    id: SourceId,
    params: &ListParams,
) -> Result<GroupsWithContext<Page<RolloutGroup>>> {
    load_groups_with_context(app, actor, id, |conn, rollout| {
        let fiql_variables = actor.load_fiql_variables(conn)?;
        Ok(details::list_rollout_groups(conn, rollout, params, fiql_variables)?)
    })
}

pub fn get_group(
    app: &App,
    actor: &Actor,
    id: SourceId,
    group: GroupId,
) -> Result<GroupsWithContext<RolloutGroup>> {
    load_groups_with_context(app, actor, id, |_, rollout| {
        Ok(get_group_by_id(rollout, group)?.clone())
    })
}

pub(in crate::service) fn list_group_target_ids(
    conn: &mut Conn,
    actor: &Actor,
    id: SourceId,
    group: GroupId,
) -> Result<Vec<TargetId>> {
    let rollout = SourceRef(ActionSourceKind::Rollout, id).load_source(conn, actor)?.source;
    Ok(group_chunks::load_chunk_targets(
        conn,
        group,
        0..get_group_by_id(&rollout, group)?.chunk_count,
    )?)
}

fn load_groups_with_context<T>(
    app: &App,
    actor: &Actor,
    id: SourceId,
    load_groups: impl FnOnce(&mut Conn, &ActionSource) -> Result<T>,
) -> Result<GroupsWithContext<T>> {
    app.read_snapshot(|conn| {
        let rollout = SourceRef(ActionSourceKind::Rollout, id).load_source(conn, actor)?.source;
        Ok(GroupsWithContext {
            groups: load_groups(conn, &rollout)?,
            settings: tenants::load_settings(conn, actor.tenant)?,
            rollout,
        })
    })
}

fn get_group_by_id(rollout: &ActionSource, id: GroupId) -> Result<&RolloutGroup, DomainError> {
    let selected = rollout.groups.iter().find(|group| group.id == id);
    selected
        .ok_or_else(|| DomainError::not_found("Group", format!("{id} of rollout {}", rollout.id)))
}
