//! Creates the targets of devices that poll for the first time, in one transaction per tenant.

use super::batch_lookup::extract_tenant_jobs;
use crate::domain::audit::{AuditStamp, DEVICE_USERNAME};
use crate::domain::ids::TenantId;
use crate::domain::target_record::NewTarget;
use crate::service::App;
use crate::service::batch_queue::{Reply, send_reply};
use crate::store::targets::{self, Creator};

pub struct RegistrationRequest {
    pub tenant: TenantId,
    pub target: NewTarget,
    pub reply: Reply<()>,
}

pub fn process_registrations(app: &App, mut batch: Vec<RegistrationRequest>) {
    while let Some((tenant, registrations)) =
        extract_tenant_jobs(&mut batch, |registration| &registration.tenant)
    {
        let (new_targets, replies): (Vec<_>, Vec<_>) =
            registrations.into_iter().map(|job| (job.target, job.reply)).unzip();
        let stamp = AuditStamp { username: DEVICE_USERNAME, timestamp: app.now() };
        let created = app.begin_unaudited().run(|tx| {
            Ok(targets::insert_targets(tx.conn, tenant, &new_targets, Creator::Device, stamp)?)
        });
        for reply in replies {
            send_reply(reply, created.as_ref().map(drop).map_err(Clone::clone));
        }
    }
}
