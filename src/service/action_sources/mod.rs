//! Operator use cases that rollouts and auto-assignments share.

pub mod auto_assignments;
pub mod exclusion;
pub mod executor;
pub mod group_preview;
pub mod related_sources;
pub mod rollback;
pub mod rollout_group_input;
pub mod rollouts;
mod steps;
mod stragglers;
pub mod target_filters;
pub mod target_matching;
pub mod target_selection;

use super::assignments::{AssignmentOptions, resolve_effective_policy};
use super::catalog::distribution_sets::lock_set_for_assignment;
use super::guard_updates::save_locked_sources;
use super::list_query::load_page;
use super::unfinished_sources::update_unfinished_sources;
use super::unique_names::validate_unique_name;
use super::{Actor, App, Result};
use crate::domain::action_source::{
    ActionSource, ActionSourceKind, Command, DeploymentSpec, SourceInfo, SourceStatus,
};
use crate::domain::action_source_details::ActionSourceDetails;
use crate::domain::auth::Role;
use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::error::{DomainError, ErrorKind, validate_range};
use crate::domain::fiql::Query;
use crate::domain::ids::{DistributionSetId, SourceId};
use crate::domain::pagination::{ListParams, Page, SoftDeletedMode};
use crate::domain::retry::budget::BoolOr;
use crate::domain::retry::policy::PolicyInput;
use crate::domain::retry::{PolicySource, SharedPolicy};
use crate::domain::safety::Safety;
use crate::domain::target_record::Target;
use crate::domain::time::Timestamp;
use crate::domain::validation;
use crate::store::action_sources::LockedSources;
use crate::store::entity::{Entity, Scope};
use crate::store::{Conn, tenants};
use serde::Deserialize;
use std::sync::Arc;
use utoipa::ToSchema;

#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceInput {
    pub name: String,
    pub description: Option<String>,
    pub distribution_set_id: DistributionSetId,
    /// FIQL on targets.
    pub target_filter_query: String,
    /// The time of the automatic start, in epoch milliseconds.
    pub start_at: Option<Timestamp>,
    /// For the retry of a rollout, the creation time of the original rollout.
    #[serde(skip)]
    pub skip_reassigned_since: Option<Timestamp>,
    /// For the retry of a rollout, the exclusions of the original rollout.
    #[serde(skip)]
    pub exclusion_queries: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
pub struct SourceUpdate {
    pub name: Option<String>,
    pub description: Option<String>,
    /// The retry policy of actions that have not started. Its retry budget and circuit breaker
    /// apply to all actions immediately.
    pub retry: Option<PolicyInput>,
    /// Replaces the settings. Those of `verification` apply to the attempts that start afterwards.
    pub safety: Option<BoolOr<Safety>>,
}

/// Identifies an action source by the kind and id in a URL.
#[derive(Debug, Clone, Copy)]
pub struct SourceRef(pub ActionSourceKind, pub SourceId);

impl SourceRef {
    /// Loads the source. A deleted rollout is returned; a deleted auto-assignment is not found.
    fn load_source(self, conn: &mut Conn, actor: &Actor) -> Result<ActionSourceDetails> {
        let is_match = |ActionSourceDetails { source, .. }: &ActionSourceDetails| {
            let is_deleted = source.kind == ActionSourceKind::AutoAssignment
                && source.status == SourceStatus::Deleted;
            (source.tenant, source.kind) == (actor.tenant, self.0) && !is_deleted
        };
        Ok(ActionSourceDetails::load_by_ids(conn, &[self.1])?
            .pop()
            .filter(is_match)
            .ok_or_else(|| self.build_not_found_error())?)
    }

    pub(super) fn modify_source(
        self,
        conn: &mut Conn,
        actor: &Actor,
        operation: impl FnOnce(&mut ActionSource) -> Result<(), DomainError>,
    ) -> Result<()> {
        self.load_source(conn, actor)?;
        let mut locked = LockedSources::new(conn, &[], &[self.1])?;
        operation(locked.sources.0.get_mut(&self.1).ok_or_else(|| self.build_not_found_error())?)?;
        save_locked_sources(conn, &locked, actor.now())
    }

    /// Like [`Self::load_source`], but a deleted rollout is not found either.
    fn load_undeleted_source(self, conn: &mut Conn, actor: &Actor) -> Result<ActionSource> {
        let source =
            Some(self.load_source(conn, actor)?.source).filter(|source| !source.is_deleted());
        Ok(source.ok_or_else(|| self.build_not_found_error())?)
    }

    fn build_not_found_error(self) -> DomainError {
        DomainError::not_found(self.0.display_name(), self.1)
    }

    /// Validates that `name` is unique among sources of `kind`, including deleted rollouts.
    fn validate_name(
        kind: ActionSourceKind,
        conn: &mut Conn,
        actor: &Actor,
        name: &str,
        existing_id: Option<SourceId>,
    ) -> Result<()> {
        let deleted = if kind == ActionSourceKind::Rollout {
            SoftDeletedMode::Include
        } else {
            SoftDeletedMode::Exclude
        };
        validate_unique_name::<ActionSourceDetails>(
            conn,
            Scope::from_tenant(actor.tenant).filter_sources_by_kind(kind, deleted),
            name,
            existing_id,
        )
    }
}

pub fn get_source(app: &App, actor: &Actor, source: SourceRef) -> Result<ActionSourceDetails> {
    app.read_snapshot(|conn| source.load_source(conn, actor))
}

pub fn list_sources(
    app: &App,
    actor: &Actor,
    kind: ActionSourceKind,
    deleted: SoftDeletedMode,
    set: Option<DistributionSetId>,
    params: &ListParams,
) -> Result<Page<ActionSourceDetails>> {
    app.read_snapshot(|conn| {
        let mut scope = Scope::from_tenant(actor.tenant).filter_sources_by_kind(kind, deleted);
        if let Some(set) = set {
            scope = scope.filter_by_set(DistributionSet::get_by_id(conn, actor.tenant, set)?.id);
        }
        load_page(conn, actor, scope, params)
    })
}

pub fn update_source(
    app: &App,
    actor: &Actor,
    source_ref: SourceRef,
    update: SourceUpdate,
) -> Result<ActionSourceDetails> {
    validation::validate_optional_text(
        "description",
        update.description.as_deref(),
        validation::MAX_DESCRIPTION_LENGTH,
    )?;
    let safety = update.safety.map(BoolOr::normalize).transpose()?;
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        let set = source_ref.load_source(tx.conn, actor)?.source.deployment.action_spec.set;
        let set_version = DistributionSet::get_by_id(tx.conn, actor.tenant, set)?.fields.version;
        let polling_interval =
            tenants::load_settings(tx.conn, actor.tenant)?.polling.default_interval.mean;
        if let Some(name) = &update.name {
            SourceRef::validate_name(source_ref.0, tx.conn, actor, name, Some(source_ref.1))?;
        }
        let policy = update
            .retry
            .map(|input| resolve_source_policy(tx.conn, actor, source_ref.0, Some(input)))
            .transpose()?;
        source_ref.modify_source(tx.conn, actor, |source| {
            if source.is_deleted() {
                let message =
                    format!("{} {} has been deleted.", source_ref.0.display_name(), source_ref.1);
                return Err(DomainError::new(ErrorKind::ReadOnly, message));
            }
            source.info.name = update.name.unwrap_or(source.info.name.clone());
            source.info.description = update.description.or(source.info.description.take());
            policy.into_iter().for_each(|policy| source.set_policy(policy));
            if let Some(safety) = safety {
                source.set_safety(safety, polling_interval, &set_version, actor.now());
            }
            source.audit.record_modification(actor.create_stamp());
            Ok(())
        })?;
        source_ref.load_source(tx.conn, actor)
    })
}

/// Applies `command` to the source. `remark` is stored only for an approval or a denial.
pub fn execute_command(
    app: &App,
    actor: &Actor,
    source_ref: SourceRef,
    command: Command,
    remark: Option<String>,
) -> Result<()> {
    validation::validate_optional_text(
        "remark",
        remark.as_deref(),
        validation::MAX_DESCRIPTION_LENGTH,
    )?;
    if matches!(command, Command::Approve | Command::Deny) {
        actor.role.require_role(Role::Admin)?;
    }
    app.begin_audited(actor).run(|tx| {
        source_ref.modify_source(tx.conn, actor, |source| {
            source.apply_command(command, actor.create_stamp())?;
            if matches!(command, Command::Approve | Command::Deny) {
                source.info.approval_remark = remark;
            }
            Ok(())
        })
    })
}

/// Validates and builds a new source, and locks its set for assignment. The caller must hold the
/// tenant lock.
fn build_source(
    conn: &mut Conn,
    actor: &Actor,
    kind: ActionSourceKind,
    input: SourceInput,
    options: AssignmentOptions,
) -> Result<ActionSource> {
    let SourceInput {
        name,
        description,
        distribution_set_id,
        target_filter_query: query,
        start_at,
        skip_reassigned_since,
        exclusion_queries,
    } = input;
    SourceRef::validate_name(kind, conn, actor, &name, None)?;
    validation::validate_optional_text(
        "description",
        description.as_deref(),
        validation::MAX_DESCRIPTION_LENGTH,
    )?;
    validate_range("startAt", start_at.unwrap_or_default(), Timestamp::EPOCH..=Timestamp::MAX)?;
    validate_target_query(conn, actor, "targetFilterQuery", &query)?;
    let settings = tenants::load_settings(conn, actor.tenant)?;
    let set = lock_set_for_assignment(
        conn,
        actor.tenant,
        distribution_set_id,
        &settings,
        actor.create_stamp(),
    )?;
    let confirmation_required = options.confirmation_required.unwrap_or(settings.confirmation_flow);
    let deployment_spec = DeploymentSpec {
        query,
        action_spec: options.build_action_spec(&set, actor.now())?,
        confirmation_required,
        start_at,
        dynamic: None,
        reinstall: options.reinstall == Some(true),
        skip_reassigned: skip_reassigned_since.map(|since| since..Timestamp::MAX),
    };
    let needs_approval = match kind {
        ActionSourceKind::Rollout => settings.rollout_approval,
        ActionSourceKind::AutoAssignment => settings.auto_assignment_approval,
    };
    let info = SourceInfo { name, description, ..SourceInfo::default() };
    let mut source = ActionSource::new(
        actor.tenant,
        kind,
        info,
        deployment_spec,
        needs_approval,
        actor.create_stamp(),
    );
    source.set_policy(resolve_source_policy(conn, actor, kind, options.retry)?);
    source.safety.exclusions.queries = exclusion_queries;
    if let Some(safety) = options.safety.or(settings.default_safety) {
        source.set_safety(
            safety.normalize()?,
            settings.polling.default_interval.mean,
            &set.fields.version,
            actor.now(),
        );
    }
    Ok(source)
}

fn resolve_source_policy(
    conn: &mut Conn,
    actor: &Actor,
    kind: ActionSourceKind,
    input: Option<PolicyInput>,
) -> Result<Option<Arc<SharedPolicy>>> {
    let source = if kind == ActionSourceKind::Rollout {
        PolicySource::Rollout
    } else {
        PolicySource::AutoAssignment
    };
    let explicit_policy =
        input.map(PolicyInput::into_source_policy).transpose()?.map(|rules| (source, rules));
    let default = tenants::load_settings(conn, actor.tenant)?.default_policy;
    resolve_effective_policy(conn, actor.tenant, explicit_policy, default)
}

/// Parses and validates the target filter `query` before it is stored. Errors name `field`.
fn validate_target_query(
    conn: &mut Conn,
    actor: &Actor,
    field: &str,
    query: &str,
) -> Result<Query> {
    let (fiql_variables, empty_scope) = (
        actor.load_fiql_variables(conn)?,
        Scope::from_tenant(actor.tenant).filter_by_ids(None::<i64>),
    );
    let result = Query::parse(query).map_err(Into::into).and_then(|query| {
        Target::list_matching_ids(conn, empty_scope, Some(&query), fiql_variables)?;
        Ok(query)
    });
    result.map_err(|error: super::Error| {
        error.map_domain_error(|error| error.with_field_prefix(field))
    })
}

/// Applies the tenant's current default retry policy to the sources that inherit it.
pub(super) fn propagate_default_policy(conn: &mut Conn, actor: &Actor) -> Result<()> {
    let default = resolve_source_policy(conn, actor, ActionSourceKind::Rollout, None)?;
    update_unfinished_sources(conn, actor, |source| {
        if source.inherits_policy() {
            source.set_policy(default.clone());
        }
        Ok(())
    })
}

/// Applies the tenant's current polling interval to the timeouts that are derived from it.
pub(super) fn propagate_polling_interval(conn: &mut Conn, actor: &Actor) -> Result<()> {
    let polling_interval =
        tenants::load_settings(conn, actor.tenant)?.polling.default_interval.mean;
    update_unfinished_sources(conn, actor, |source| {
        source.safety.set_polling_interval(polling_interval);
        Ok(())
    })
}
