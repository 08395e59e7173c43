//! Manual retries of a single action or in bulk.

use super::actions::ActionRef;
use super::idempotency::{self, IdempotencyKey};
use super::{Actor, App, Result, Tx};
use crate::domain::action::ManualRetry;
use crate::domain::action_details::ActionDetails;
use crate::domain::action_source::{ActionSource, ActionSources};
use crate::domain::error::{DomainError, ErrorKind, NotRetryable, validate_range};
use crate::domain::fiql::Query;
use crate::domain::ids::{ActionId, DistributionSetId, TargetId};
use crate::domain::retry::PolicySource;
use crate::domain::retry::policy::{MAX_DELAY_SECONDS, PolicyInput, RetryPolicy};
use crate::domain::time::{Duration, SECOND};
use crate::domain::validation;
use crate::store::catalog::distribution_sets;
use crate::store::entity::{Entity, Scope};
use crate::store::targets::aggregate::{LoadOptions, TargetAggregates};
use crate::store::{Conn, PoolKind, action_sources, actions, retry_policies, tenants};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use utoipa::ToSchema;

/// Actions per transaction, small enough not to delay device feedback.
const CHUNK_SIZE: usize = 500;

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RetryInput {
    /// The delay before the attempt. Defaults to 0, which starts it immediately.
    pub delay_seconds: Option<i64>,
    pub reason: Option<String>,
    /// Replaces the action's policy.
    pub retry: Option<PolicyInput>,
}

/// Unknown keys are rejected, so that a misspelled `dryRun` cannot cause a real bulk retry.
#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct BulkRetryInput {
    /// FIQL on actions. Exactly one of `q` and `ids` is required.
    pub q: Option<String>,
    pub ids: Option<Vec<ActionId>>,
    /// The start times of the retries are distributed evenly over this period. Defaults to 60.
    pub spread_seconds: Option<i64>,
    /// If `true`, only counts the actions and changes nothing.
    pub dry_run: Option<bool>,
    /// Bypasses the retry budget, circuit breaker and pause of each action's rollout or
    /// auto-assignment.
    pub force: Option<bool>,
    pub reason: Option<String>,
    /// Replaces each action's policy.
    pub retry: Option<PolicyInput>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct BulkRetryCounts {
    pub retried: usize,
    pub skipped: BTreeMap<NotRetryable, usize>,
}

impl BulkRetryCounts {
    fn record_skipped(&mut self, reason: NotRetryable) {
        *self.skipped.entry(reason).or_default() += 1;
    }
}

/// The validated options of a single or bulk retry.
struct RetryOptions {
    delay: Duration,
    reason: Option<String>,
    policy: Option<RetryPolicy>,
    enforce_guards: bool,
}

impl RetryOptions {
    fn new(
        delay_field: &str,
        delay_seconds: i64,
        reason: Option<String>,
        policy: Option<PolicyInput>,
    ) -> Result<Self, DomainError> {
        validation::validate_optional_text(
            "reason",
            reason.as_deref(),
            validation::MAX_DESCRIPTION_LENGTH,
        )?;
        let delay = validate_range(delay_field, delay_seconds, 0..=MAX_DELAY_SECONDS)? * SECOND;
        Ok(Self {
            delay,
            reason,
            policy: policy.map(PolicyInput::into_action_policy).transpose()?,
            enforce_guards: false,
        })
    }

    fn build_manual_retry(&self, conn: &mut Conn, actor: &Actor) -> Result<ManualRetry> {
        let store_policy = |rules| {
            retry_policies::find_or_insert_policy(conn, actor.tenant, PolicySource::Action, rules)
        };
        let policy = self.policy.clone().map(store_policy).transpose()?;
        Ok(ManualRetry {
            delay: self.delay,
            guarded: self.enforce_guards,
            overridden_pause: None,
            reason: self.reason.clone(),
            policy,
        })
    }
}

/// Retries `action`. `render` builds the response, which is stored under the idempotency `key`.
pub fn retry_action(
    app: &App,
    actor: &Actor,
    action: &ActionRef,
    input: RetryInput,
    key: Option<&IdempotencyKey>,
    render: impl FnOnce(ActionDetails) -> serde_json::Result<Value>,
) -> Result<Value> {
    let options = RetryOptions::new(
        "delaySeconds",
        input.delay_seconds.unwrap_or(0),
        input.reason,
        input.retry,
    )?;
    app.begin_audited(actor).run_idempotent(key, |tx| {
        let details = action.load_action(tx.conn, actor)?;
        let set_usable = !lock_usable_sets(tx.conn, actor, [details.action.spec.set])?.is_empty();
        let mut request = options.build_manual_retry(tx.conn, actor)?;
        tx.update_target(
            LoadOptions::from_action(details.target, action.id),
            &actor.name,
            |mut handle| {
                let source = handle.lock_source(details.action.origin)?;
                let blocker =
                    find_retry_blocker(set_usable, source.is_some_and(ActionSource::is_withdrawn));
                request.override_pause(source);
                handle.target.retry_action(
                    action.id,
                    &request,
                    blocker,
                    handle.id_allocator,
                    handle.stamp,
                )?;
                Ok(render(ActionDetails {
                    action: handle.target.get_action(action.id)?.clone(),
                    ..details
                })?)
            },
        )
    })
}

/// Takes the tenant lock and returns the usable sets among `ids`. The lock serializes a retry
/// with an invalidation, which therefore either prevents the retry or sees the active action.
fn lock_usable_sets(
    conn: &mut Conn,
    actor: &Actor,
    ids: impl IntoIterator<Item = DistributionSetId>,
) -> Result<Vec<DistributionSetId>> {
    tenants::lock_tenant(conn, actor.tenant)?;
    Ok(distribution_sets::filter_usable_sets(conn, ids)?)
}

fn find_retry_blocker(set_usable: bool, is_source_withdrawn: bool) -> Option<NotRetryable> {
    (!set_usable)
        .then_some(NotRetryable::SetUnusable)
        .or(is_source_withdrawn.then_some(NotRetryable::RolloutStopped))
}

type RetryCandidate = (ActionId, TargetId, DistributionSetId);

/// The progress of a bulk retry. It is stored under the idempotency key with each chunk, so a
/// request that is repeated after a crash resumes and retries no action twice.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct BulkRetryProgress {
    #[serde(rename = "tally")]
    counts: BulkRetryCounts,
    eligible: usize,
    #[serde(rename = "done_up_to")]
    last_processed_id: Option<ActionId>,
    finished: bool,
}

pub fn retry_actions_in_bulk(
    app: &App,
    actor: &Actor,
    input: BulkRetryInput,
    key: Option<&IdempotencyKey>,
) -> Result<BulkRetryCounts> {
    let options = RetryOptions::new(
        "spreadSeconds",
        input.spread_seconds.unwrap_or(60),
        input.reason,
        input.retry,
    )?;
    let options = RetryOptions { enforce_guards: input.force != Some(true), ..options };
    let action_ids = match (input.q, input.ids) {
        (Some(q), None) => {
            let filter = Query::parse(&q)?;
            app.read_snapshot(|conn| {
                let fiql_variables = actor.load_fiql_variables(conn)?;
                Ok(ActionDetails::list_matching_ids(
                    conn,
                    Scope::from_tenant(actor.tenant),
                    Some(&filter),
                    fiql_variables,
                )?)
            })?
        }
        (None, Some(mut ids)) => {
            ids.sort_unstable();
            ids.dedup();
            ids
        }
        _ => {
            return Err(DomainError::new(
                ErrorKind::Invalid,
                "Exactly one of q and ids is required to select the actions to retry.",
            )
            .into());
        }
    };
    // Distributing the delays evenly requires the retry count before the first retry.
    let (eligible, counts) = find_retryable_actions(app, actor, &action_ids)?;
    if input.dry_run == Some(true) {
        return Ok(BulkRetryCounts { retried: eligible.len(), ..counts });
    }
    let mut progress = BulkRetryProgress {
        counts,
        eligible: eligible.len(),
        last_processed_id: None,
        finished: false,
    };
    while !progress.finished {
        progress = app.begin_audited(actor).run(|tx| {
            let mut progress = idempotency::load_response(tx.conn, actor, key)?.unwrap_or(progress);
            if progress.finished {
                tx.skip_audit_entry();
            } else {
                let remaining = &eligible[eligible
                    .partition_point(|(id, ..)| Some(*id) <= progress.last_processed_id)..];
                retry_chunk(
                    tx,
                    actor,
                    &options,
                    &remaining[..remaining.len().min(CHUNK_SIZE)],
                    &mut progress,
                )?;
                progress.finished = remaining.len() <= CHUNK_SIZE;
                idempotency::save_response(tx.conn, actor, key, &progress)?;
            }
            Ok(progress)
        })?;
    }
    Ok(progress.counts)
}

/// Returns the actions in `ids` that can currently be retried, and the others' counts by reason.
fn find_retryable_actions(
    app: &App,
    actor: &Actor,
    ids: &[ActionId],
) -> Result<(Vec<RetryCandidate>, BulkRetryCounts)> {
    let (mut eligible, mut counts) = (Vec::new(), BulkRetryCounts::default());
    for chunk in ids.chunks(CHUNK_SIZE) {
        app.db.with_connection(PoolKind::PointQuery, |conn| -> Result<()> {
            let candidates = actions::find_action_refs(conn, actor.tenant, chunk)?;
            let usable = distribution_sets::filter_usable_sets(
                conn,
                candidates.iter().map(|(.., set)| *set),
            )?;
            let targets = TargetAggregates::load_unlocked(conn, &build_load_options(&candidates))?;
            let origins = targets.list_origins().into_iter().map(|origin| origin.source);
            let sources: ActionSources =
                action_sources::load_sources_without_groups(conn, origins)?.into_iter().collect();
            for candidate @ (id, target, set) in candidates {
                let Some(aggregate) = targets.get_target(target) else { continue };
                let Ok(action) = aggregate.get_action(id) else { continue };
                let blocker = find_retry_blocker(
                    usable.contains(&set),
                    sources.is_origin_withdrawn(action.origin),
                );
                match aggregate.validate_bulk_retry(action, blocker) {
                    Ok(()) => eligible.push(candidate),
                    Err(reason) => counts.record_skipped(reason),
                }
            }
            Ok(())
        })?;
    }
    Ok((eligible, counts))
}

fn retry_chunk(
    tx: &mut Tx<'_>,
    actor: &Actor,
    options: &RetryOptions,
    chunk: &[RetryCandidate],
    progress: &mut BulkRetryProgress,
) -> Result<()> {
    let usable = lock_usable_sets(tx.conn, actor, chunk.iter().map(|(.., set)| *set))?;
    let mut request = options.build_manual_retry(tx.conn, actor)?;
    tx.run_unit_of_work(&build_load_options(chunk), |unit_of_work| {
        for &(id, target, set) in chunk {
            progress.last_processed_id = Some(id);
            let Some(mut handle) = unit_of_work.find_target(target, &actor.name) else { continue };
            let Ok(origin) = handle.target.get_action(id).map(|action| action.origin) else {
                continue;
            };
            let source = handle.lock_source(origin)?;
            let blocker = find_retry_blocker(
                usable.contains(&set),
                source.is_some_and(ActionSource::is_withdrawn),
            );
            request.override_pause(source);
            if let Err(reason) =
                handle.target.validate_bulk_retry(handle.target.get_action(id)?, blocker)
            {
                progress.counts.record_skipped(reason);
                continue;
            }
            let index = progress.counts.retried as i64;
            request.delay = options.delay * index / (progress.eligible as i64).max(index + 1);
            handle.target.retry_action(id, &request, None, handle.id_allocator, handle.stamp)?;
            progress.counts.retried += 1;
        }
        Ok(())
    })
}

fn build_load_options(candidates: &[RetryCandidate]) -> Vec<LoadOptions> {
    candidates.iter().map(|(id, target, _)| LoadOptions::from_action(*target, *id)).collect()
}
