//! Loads the targets and polling intervals of concurrent requests, in one batch per tenant.

use super::tenant_cache::CachedTenant;
use crate::domain::ids::TargetId;
use crate::domain::polling::PollingInterval;
use crate::service::batch_queue::{Reply, send_reply};
use crate::service::list_query::load_fiql_variables;
use crate::service::{App, Result};
use crate::store::PoolKind;
use crate::store::targets::polls::{self, PollRow};
use crate::store::targets::{self};
use std::sync::Arc;

/// The tenant and, if it exists, the target. `None` for an unknown tenant.
type LookupResult = Option<(Arc<CachedTenant>, Option<PollRow>)>;

pub struct LookupRequest {
    tenant: String,
    controller_id: String,
    reply: Reply<LookupResult>,
}

/// A request for the polling interval of `target`, in a tenant that has interval overrides.
pub struct PollIntervalRequest {
    pub tenant: Arc<CachedTenant>,
    pub target: TargetId,
    pub reply: Reply<Option<PollingInterval>>,
}

pub async fn look_up_target(app: &App, tenant: &str, controller_id: &str) -> Result<LookupResult> {
    let (tenant, controller_id) = (tenant.to_uppercase(), controller_id.to_owned());
    app.device_queues
        .lookups
        .submit_job(|reply| LookupRequest { tenant, controller_id, reply })
        .await
}

/// Removes from `jobs` and returns all jobs that have the same tenant as the first job.
pub(super) fn extract_tenant_jobs<Job, Tenant: Clone + PartialEq>(
    jobs: &mut Vec<Job>,
    get_tenant: fn(&Job) -> &Tenant,
) -> Option<(Tenant, Vec<Job>)> {
    let tenant = get_tenant(jobs.first()?).clone();
    let tenant_jobs = jobs.extract_if(.., |job| *get_tenant(job) == tenant).collect();
    Some((tenant, tenant_jobs))
}

pub fn process_lookups(app: &App, mut batch: Vec<LookupRequest>) {
    while let Some((tenant, lookups)) = extract_tenant_jobs(&mut batch, |lookup| &lookup.tenant) {
        let result = app.db.with_connection(PoolKind::PointQuery, |conn| -> Result<_> {
            let controller_ids = lookups.iter().map(|lookup| lookup.controller_id.as_str());
            let Some((revisions, mut rows)) = polls::load_poll_rows(conn, &tenant, controller_ids)?
            else {
                return Ok(None);
            };
            rows.sort_unstable_by(|a, b| a.controller_id.cmp(&b.controller_id));
            Ok(app
                .device_queues
                .tenant_cache
                .get_or_load_tenant(conn, &tenant, revisions)?
                .map(|cached_tenant| (cached_tenant, rows)))
        });
        for LookupRequest { controller_id, reply, .. } in lookups {
            let select_row = |(cached_tenant, rows): &(Arc<CachedTenant>, Vec<PollRow>)| {
                let index = rows.binary_search_by(|row| row.controller_id.cmp(&controller_id));
                (Arc::clone(cached_tenant), index.ok().map(|index| rows[index].clone()))
            };
            send_reply(
                reply,
                result.as_ref().map(|result| result.as_ref().map(select_row)).map_err(Clone::clone),
            );
        }
    }
}

pub fn process_interval_requests(app: &App, mut batch: Vec<PollIntervalRequest>) {
    while let Some((tenant, jobs)) = extract_tenant_jobs(&mut batch, |job| &job.tenant.id) {
        let ids: Vec<TargetId> = jobs.iter().map(|job| job.target).collect();
        let result = app.db.with_connection(PoolKind::PointQuery, |conn| -> Result<_> {
            let fiql_variables = load_fiql_variables(conn, tenant, app.now())?;
            Ok(targets::find_interval_overrides(
                conn,
                &jobs[ids.len() - 1].tenant.settings.polling,
                &ids,
                fiql_variables,
            )?)
        });
        for PollIntervalRequest { target, reply, .. } in jobs {
            let interval = result.as_ref().map(|result| result.get(&target).copied());
            send_reply(reply, interval.map_err(Clone::clone));
        }
    }
}
