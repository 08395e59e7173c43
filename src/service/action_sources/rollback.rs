//! Rolls an action source back, on request or because of its `onFailure`.
//!
//! One transaction stops the source, plans and creates the rollouts. It holds the source's lock, so
//! no attempt can begin that the plan does not include.

mod plan;

use super::SourceRef;
use super::exclusion::{add_exclusion, run_pending_steps};
use super::rollouts::add_groups;
use super::target_selection::{
    SelectionInput, compute_fingerprint, list_matching_targets, select_members,
};
use crate::domain::action_source::{
    ActionSource, ActionSourceKind, Command, SchedulerStep, SourceInfo,
};
use crate::domain::action_source_details::ActionSourceDetails;
use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::ids::{DistributionSetId, SourceId};
use crate::domain::pagination::SoftDeletedMode;
use crate::domain::retry::Trigger;
use crate::domain::validation::{MAX_NAME_LENGTH, truncate_text};
use crate::service::auth::audit_log::AuditedRequest;
use crate::service::catalog::distribution_sets::lock_set_for_assignment;
use crate::service::guard_updates::save_locked_sources;
use crate::service::idempotency::IdempotencyKey;
use crate::service::{Actor, App, Error, Result};
use crate::store::action_sources::{self, LockedSources};
use crate::store::entity::{Entity, NameMatch, Scope};
use crate::store::{Conn, tenants};
use plan::RollbackPlan;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

pub use plan::SkippedTargets;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RollbackResult {
    /// One started rollout for each previous set.
    pub rollouts: Vec<RollbackRollout>,
    pub skipped: SkippedTargets,
    /// Identifies the targets and their previous sets.
    #[serde(skip)]
    pub fingerprint: String,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RollbackRollout {
    /// Absent in a dry run.
    pub id: Option<SourceId>,
    pub distribution_set_id: DistributionSetId,
    pub target_count: usize,
}

impl RollbackResult {
    fn from_plan(plan: &RollbackPlan) -> Result<Self> {
        let rollouts = plan.targets_by_set.iter().map(|(set, targets)| RollbackRollout {
            id: None,
            distribution_set_id: *set,
            target_count: targets.len(),
        });
        Ok(Self {
            rollouts: rollouts.collect(),
            skipped: plan.skipped,
            fingerprint: compute_fingerprint(&plan.targets_by_set)?,
        })
    }
}

pub fn roll_back_source(
    app: &App,
    actor: &Actor,
    source_ref: SourceRef,
    input: &SelectionInput,
    key: Option<&IdempotencyKey>,
) -> Result<RollbackResult> {
    input.validate_reason()?;
    let find_matches = |query| app.read_snapshot(|conn| list_matching_targets(conn, actor, query));
    let matching_ids = input.q.as_deref().map(find_matches).transpose()?;
    if input.dry_run == Some(true) {
        return app.read_snapshot(|conn| {
            let source = source_ref.load_undeleted_source(conn, actor)?;
            let targets = select_members(conn, &source, matching_ids.as_deref())?;
            RollbackResult::from_plan(&RollbackPlan::load(conn, &source, &targets, actor.now())?)
        });
    }
    let mut is_rolled_back = false;
    let transaction = app.begin_audited(actor).with_tenant_lock(actor.tenant).with_general_pool();
    let result = transaction.run_idempotent(key, |tx| {
        source_ref.load_undeleted_source(tx.conn, actor)?;
        let mut locked = LockedSources::new(tx.conn, &[], &[source_ref.1])?;
        let source = locked
            .sources
            .0
            .get_mut(&source_ref.1)
            .ok_or_else(|| source_ref.build_not_found_error())?;
        let targets = select_members(tx.conn, source, matching_ids.as_deref())?;
        let plan = RollbackPlan::load(tx.conn, source, &targets, actor.now())?;
        let result = create_rollouts(tx.conn, actor, source, plan, input.reason.as_deref())?;
        input.validate_fingerprint(&result.fingerprint)?;
        match &input.q {
            Some(query) => add_exclusion(tx.conn, source, query, &targets, actor.now())?,
            None => source.stop_for_rollback(actor.create_stamp()),
        }
        save_locked_sources(tx.conn, &locked, actor.now())?;
        is_rolled_back = !result.rollouts.is_empty();
        Ok(result)
    })?;
    if is_rolled_back {
        app.metrics.record_rollback(Trigger::Manual);
    }
    run_pending_steps(app, source_ref.1)?;
    Ok(result)
}

pub(super) fn run_rollback_step(app: &App, snapshot: &ActionSource) -> Result<()> {
    let collection =
        if snapshot.kind == ActionSourceKind::Rollout { "rollouts" } else { "autoassignments" };
    let actor = app.read_snapshot(|conn| Actor::load_system_actor(app, conn, snapshot.tenant))?;
    let actor = actor.with_request(AuditedRequest {
        operation: "roll_back_automatically".into(),
        path: format!("/rest/v1/{collection}/{}/rollback", snapshot.id),
        ..AuditedRequest::default()
    });
    let transaction = app.begin_audited(&actor).with_tenant_lock(actor.tenant).with_general_pool();
    let is_rolled_back = transaction.run(|tx| {
        let mut locked = LockedSources::new(tx.conn, &[], &[snapshot.id])?;
        let source = locked.sources.0.get_mut(&snapshot.id);
        let Some(source) =
            source.filter(|source| source.compute_next_step() == SchedulerStep::RollBack)
        else {
            tx.skip_audit_entry();
            return Ok(false);
        };
        let (targets, rollback_count) =
            (select_members(tx.conn, source, None)?, source.safety.rollbacks.len());
        match RollbackPlan::load(tx.conn, source, &targets, actor.now()) {
            Ok(plan) => {
                create_rollouts(
                    tx.conn,
                    &actor,
                    source,
                    plan,
                    Some("The failures exceeded the limit."),
                )?;
                source.stop_for_rollback(actor.create_stamp());
            }
            // The source stays paused for an operator, because repeating the step cannot succeed.
            Err(Error::Domain(error)) => {
                tracing::error!(source = source.id.0, %error, "cannot roll back automatically");
                source.mark_rollback_done();
                tx.skip_audit_entry();
            }
            Err(error) => return Err(error),
        }
        let is_rolled_back = source.safety.rollbacks.len() > rollback_count;
        save_locked_sources(tx.conn, &locked, actor.now())?;
        Ok(is_rolled_back)
    })?;
    if is_rolled_back {
        app.metrics.record_rollback(Trigger::Automatic);
    }
    Ok(())
}

/// Creates and starts the rollouts of `plan`, and records them in the locked `source`.
fn create_rollouts(
    conn: &mut Conn,
    actor: &Actor,
    source: &mut ActionSource,
    plan: RollbackPlan,
    reason: Option<&str>,
) -> Result<RollbackResult> {
    let (mut result, stamp) = (RollbackResult::from_plan(&plan)?, actor.create_stamp());
    let settings = tenants::load_settings(conn, actor.tenant)?;
    for ((set, targets), summary) in plan.targets_by_set.into_iter().zip(&mut result.rollouts) {
        let set = lock_set_for_assignment(conn, actor.tenant, set, &settings, stamp)?;
        let name = generate_unique_name(conn, source, &set)?;
        let info =
            SourceInfo { name, description: reason.map(str::to_owned), ..SourceInfo::default() };
        let (rollout, group) = source.build_rollback(info, &set, stamp);
        let id = action_sources::insert_source(conn, &rollout)?;
        add_groups(conn, id, &[(group, targets)], stamp.timestamp, |rollout| {
            rollout.apply_command(Command::Start, stamp)
        })?;
        source.safety.rollbacks.push(id);
        summary.id = Some(id);
    }
    Ok(result)
}

fn generate_unique_name(
    conn: &mut Conn,
    source: &ActionSource,
    set: &DistributionSet,
) -> Result<String> {
    let suffix = format!("_rollback_to_{}", set.fields.version);
    let mut number = 0;
    loop {
        number += 1;
        let suffix = if number == 1 { suffix.clone() } else { format!("{suffix}_{number}") };
        let name =
            truncate_text(&source.info.name, MAX_NAME_LENGTH - suffix.chars().count()) + &suffix;
        let scope = Scope::from_tenant(source.tenant)
            .filter_sources_by_kind(ActionSourceKind::Rollout, SoftDeletedMode::Include);
        if ActionSourceDetails::list_ids_by_name(conn, scope, &name, NameMatch::CaseSensitive)?
            .is_empty()
        {
            return Ok(name);
        }
    }
}
