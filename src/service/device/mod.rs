//! Use cases of the device API. Concurrent reads and writes are batched.

mod batch_lookup;
mod deployments;
mod downloads;
mod group_commit;
mod registration;
mod tenant_cache;

use super::batch_queue::{BatchQueue, WorkerConfig};
use super::targets::{AutoConfirmInput, TargetInput};
use super::unit_of_work::TargetHandle;
use super::{App, Error, Result};
use crate::domain::action_source::admission::AdmissionRequest;
use crate::domain::attributes::AttributeUpdate;
use crate::domain::catalog::ActionCancellationType;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::ids::{AttemptId, TargetId, TenantId};
use crate::domain::poll_instruction::PollInstruction;
use crate::domain::polling::PollingInterval;
use crate::domain::target::AutoConfirm;
use crate::domain::time::{Duration, Timestamp};
use crate::domain::update_status::UpdateStatus;
use crate::store::targets::aggregate::LoadOptions;
use crate::store::targets::polls::PollRow;
use crate::store::targets::{self, attributes};
use batch_lookup::{LookupRequest, PollIntervalRequest};
use registration::RegistrationRequest;
use std::net::IpAddr;
use std::sync::{Arc, Weak};
use subtle::ConstantTimeEq;
use tenant_cache::{CachedTenant, TenantCache};

pub use deployments::{ActionHistory, Deployment, DeploymentResource};

pub(super) struct DeviceQueues {
    lookups: BatchQueue<LookupRequest>,
    poll_intervals: BatchQueue<PollIntervalRequest>,
    registrations: BatchQueue<RegistrationRequest>,
    updates: BatchQueue<Box<dyn group_commit::UpdateJob>>,
    tenant_cache: TenantCache,
}

impl DeviceQueues {
    pub(super) fn spawn_workers(app: &Weak<App>, writer_count: usize) -> Self {
        let reader_count =
            std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 4));
        let readers =
            WorkerConfig { count: reader_count, batch_wait_timeout: std::time::Duration::ZERO };
        // One large transaction costs less than two small ones, so a second writer starts only if
        // the first is blocked.
        let writers = WorkerConfig {
            count: writer_count,
            batch_wait_timeout: std::time::Duration::from_millis(10),
        };
        Self {
            lookups: BatchQueue::spawn_workers(
                "lookups",
                readers,
                app,
                batch_lookup::process_lookups,
            ),
            poll_intervals: BatchQueue::spawn_workers(
                "pacings",
                readers,
                app,
                batch_lookup::process_interval_requests,
            ),
            registrations: BatchQueue::spawn_workers(
                "registrations",
                WorkerConfig { count: 1, ..writers },
                app,
                registration::process_registrations,
            ),
            updates: BatchQueue::spawn_workers("changes", writers, app, group_commit::apply_jobs),
            tenant_cache: TenantCache::default(),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Credential<'a> {
    TargetToken(&'a str),
    GatewayToken(&'a str),
    /// The issuers of a client certificate that a trusted proxy has verified for this device.
    Certificate(&'a [&'a str]),
}

/// A client that is authenticated as the device in its URL. The target may not exist yet.
pub struct AuthenticatedDevice {
    app: Arc<App>,
    tenant: Arc<CachedTenant>,
    controller_id: String,
    target: Option<PollRow>,
}

/// An authenticated device whose target exists.
pub struct RegisteredDevice {
    app: Arc<App>,
    tenant: Arc<CachedTenant>,
    target: PollRow,
}

#[derive(Debug, Clone)]
pub struct PollResult {
    pub instruction: Option<PollInstruction>,
    pub installed_attempt: Option<AttemptId>,
    pub request_attributes: bool,
    pub sleep: Duration,
    pub now: Timestamp,
}

impl AuthenticatedDevice {
    pub async fn authenticate(
        app: Arc<App>,
        tenant: &str,
        controller_id: String,
        credentials: &[Credential<'_>],
    ) -> Result<Self> {
        let is_token_equal = |actual: &str, expected: &str| {
            !expected.is_empty() && bool::from(actual.as_bytes().ct_eq(expected.as_bytes()))
        };
        let lookup_result = batch_lookup::look_up_target(&app, tenant, &controller_id).await?;
        let authenticated = lookup_result.filter(|(tenant, target)| {
            credentials.iter().any(|credential| match credential {
                Credential::TargetToken(token) => {
                    tenant.settings.target_tokens
                        && target
                            .as_ref()
                            .is_some_and(|target| is_token_equal(token, &target.token))
                }
                Credential::GatewayToken(token) => {
                    tenant.settings.gateway_tokens
                        && is_token_equal(token, &tenant.settings.gateway_key)
                }
                Credential::Certificate(issuers) => {
                    let is_trusted = |issuer: &&str| {
                        tenant.settings.certificate_issuers.contains(&issuer.trim().to_lowercase())
                    };
                    tenant.settings.certificates && issuers.iter().any(is_trusted)
                }
            })
        });
        let Some((tenant, target)) = authenticated else {
            let message =
                "The tenant, controller id or token is invalid, or this token type is disabled.";
            return Err(DomainError::new(ErrorKind::Unauthenticated, message).into());
        };
        Ok(Self { app, tenant, controller_id, target })
    }

    pub fn require_target(self) -> Result<RegisteredDevice, DomainError> {
        let Self { app, tenant, controller_id, target } = self;
        let target = target.ok_or_else(|| DomainError::not_found("Target", controller_id))?;
        Ok(RegisteredDevice { app, tenant, target })
    }

    /// Returns the registered device, creating its target if it does not exist.
    pub async fn get_or_create_target(mut self) -> Result<RegisteredDevice> {
        if self.target.is_none() {
            let id = &self.controller_id;
            let mut target =
                TargetInput { controller_id: Some(id.clone()), ..TargetInput::default() }
                    .into_new_target()?;
            target.fields.description = Some(format!("Plug and Play target: {id}"));
            let tenant = self.tenant.id;
            self.app
                .device_queues
                .registrations
                .submit_job(|reply| RegistrationRequest { tenant, target, reply })
                .await?;
            self.target = batch_lookup::look_up_target(&self.app, &self.tenant.name, id)
                .await?
                .and_then(|(_, target)| target);
        }
        Ok(self.require_target()?)
    }
}

impl RegisteredDevice {
    pub fn tenant_name(&self) -> &str {
        &self.tenant.name
    }

    pub fn tenant_id(&self) -> TenantId {
        self.tenant.id
    }

    pub fn controller_id(&self) -> &str {
        &self.target.controller_id
    }

    /// Handles a poll. It opens a write transaction only for the target's first poll, or if it
    /// changes an action. A poll that the guards refuse takes no lock.
    pub async fn handle_poll(&self, client_address: Option<IpAddr>) -> Result<PollResult> {
        let (state, mut now) = (self.target.parse_poll_state()?, self.app.now());
        self.app.last_seen.record_poll(self.id(), now, client_address);
        let gate = AdmissionRequest::select_gate(state.request, &self.tenant.gates);
        let requires_update =
            self.target.status == UpdateStatus::Unknown || state.requires_update(&gate, now);
        let mut response = state.into_response(&gate, now);
        if requires_update {
            let tenant = Arc::clone(&self.tenant);
            let result = self.update_target(LoadOptions::new(self.id()), move |mut handle| {
                // An action that began after its set was invalidated may be waiting for a retry.
                handle.target.cancel_actions_for_invalid_sets(
                    &tenant.invalid_sets,
                    ActionCancellationType::None,
                    handle.stamp,
                )?;
                Ok((handle.apply_poll()?, handle.stamp.timestamp))
            });
            match result.await {
                Ok(result) => (response, now) = result,
                // Attempt ids are exhausted. The device cannot fix that and still needs a response.
                Err(Error::Domain(error)) if error.kind == ErrorKind::QuotaExceeded => {
                    tracing::error!(%error, "a retry cannot be offered")
                }
                Err(error) => return Err(error),
            }
        }
        let interval =
            self.get_poll_interval().await?.sample_duration(rand::random_range(-1.0..=1.0));
        Ok(PollResult {
            sleep: response.compute_sleep_duration(interval, &self.tenant.settings, now),
            request_attributes: self.target.request_attributes || response.requests_attributes(now),
            instruction: response.instruction,
            installed_attempt: self.target.installed_device_id,
            now,
        })
    }

    async fn get_poll_interval(&self) -> Result<PollingInterval> {
        let polling = &self.tenant.settings.polling;
        if polling.overrides.is_empty() {
            return Ok(polling.default_interval);
        }
        let (tenant, target) = (Arc::clone(&self.tenant), self.id());
        let override_interval = self
            .app
            .device_queues
            .poll_intervals
            .submit_job(|reply| PollIntervalRequest { tenant, target, reply })
            .await?;
        Ok(override_interval.unwrap_or(polling.default_interval))
    }

    pub async fn update_attributes(&self, update: AttributeUpdate) -> Result<()> {
        let target = self.id();
        let updated = self.update_target(LoadOptions::new(target), move |mut handle| {
            let current = attributes::load_attributes(handle.id_allocator.conn, target)?;
            let updated = update.compute_updated_attributes(&current)?;
            if updated != current {
                attributes::replace_attributes(handle.id_allocator.conn, target, updated)?;
            }
            let may_retry =
                handle.target.is_fallback_reported(&update) && handle.can_retry_installed_set()?;
            Ok(handle.target.handle_attributes(&update, may_retry, handle.stamp)?)
        });
        updated.await
    }

    pub async fn get_auto_confirm(&self) -> Result<Option<AutoConfirm>> {
        let (tenant, name) = (self.tenant.id, self.target.controller_id.clone());
        let target = self.app.spawn_blocking(move |app| {
            app.read_snapshot(|conn| Ok(targets::get_target_by_controller_id(conn, tenant, &name)?))
        });
        Ok(target.await?.state.auto_confirm)
    }

    /// Enables auto-confirmation, or disables it if `input` is `None`.
    pub async fn set_auto_confirm(&self, input: Option<AutoConfirmInput>) -> Result<()> {
        let auto_confirm =
            input.map(|input| input.into_auto_confirm(self.app.now())).transpose()?;
        let operation = move |handle: TargetHandle<'_, '_>| {
            Ok(handle.target.set_auto_confirm(auto_confirm.clone(), handle.stamp)?)
        };
        self.update_target(LoadOptions::new(self.id()), operation).await
    }

    fn id(&self) -> TargetId {
        self.target.id
    }

    /// Runs `operation` on the target in a shared transaction, and returns after the commit.
    /// `operation` runs again if the batch is replayed.
    async fn update_target<T: Send + 'static>(
        &self,
        load_options: LoadOptions,
        operation: impl Fn(TargetHandle<'_, '_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.app
            .device_queues
            .updates
            .submit_job(|reply| group_commit::create_job(load_options, operation, reply))
            .await
    }
}
