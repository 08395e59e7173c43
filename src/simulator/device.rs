//! The state and the poll cycle of a simulated device.

use super::attributes::VERSION_KEY;
use super::client_profile::{AttemptOutcome, Failure};
use super::fault::Fault;
use super::fault_injection::FaultProfile;
use super::scenario::BadRelease;
use super::stats::StatsCollector;
use crate::client::ddi::{Deployment, Feedback, HandlingType};
use crate::client::{DdiClient, Link, RequestError};
use serde_json::Value;
use std::time::Duration;

/// The entire state of a device. Between polls it uses no task, timer or socket.
pub struct Device {
    pub number: u32,
    pub fault_profile: FaultProfile,
    /// The sleep interval of the latest poll response.
    pub sleep_interval: Option<Duration>,
    /// The number of injected faults since the last successful installation.
    fault_count: u8,
    last_outcome: Option<AttemptOutcome>,
    /// `None` until the first installation of the run.
    running_version: Option<Box<str>>,
    has_begun_bad_release: bool,
    /// Whether the device has fetched a deployment since its last attempt, and so has sent any
    /// feedback that its client repeats after a restart.
    has_restarted: bool,
    pending_feedback: Option<PendingFeedback>,
    /// The link of a deployment with `update: skip`. The link changes with the `update` value.
    skipped_link: Option<Link>,
}

/// An attempt's outcome, kept until all its feedback is sent so that a failed request does not
/// repeat the attempt.
struct PendingFeedback {
    deployment_link: Link,
    outcome: AttemptOutcome,
    messages_sent: usize,
}

/// The inputs of one poll cycle of one device.
pub struct PollContext<'a> {
    pub client: DdiClient<'a>,
    pub stats: &'a StatsCollector,
    pub bad_release: &'a BadRelease,
    pub in_outage: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PollOutcome {
    /// The poll returned no action, or failed with a non-transient error.
    Idle,
    /// The device processed an action.
    Busy,
    /// The poll failed with a transient error, so it is unknown whether an action exists.
    TransientError,
}

impl Device {
    pub fn new(number: u32, fault_profile: FaultProfile) -> Self {
        Self {
            number,
            fault_profile,
            sleep_interval: None,
            fault_count: 0,
            last_outcome: None,
            running_version: None,
            has_begun_bad_release: false,
            has_restarted: false,
            pending_feedback: None,
            skipped_link: None,
        }
    }

    /// Returns whether the device has reported its last result, and must not poll again.
    pub fn is_bricked(&self) -> bool {
        self.last_outcome == Some(AttemptOutcome::Bricked)
    }

    /// Runs one poll cycle. Request errors are ignored: they are counted in
    /// `context.stats`, and the next cycle retries.
    pub async fn run_poll_cycle(&mut self, context: &PollContext<'_>) -> PollOutcome {
        if self.pending_feedback.is_some() {
            let _ = self.report_outcome(context).await;
            return PollOutcome::Busy;
        }
        let poll = match context.client.send_poll().await {
            Ok(poll) => poll,
            Err(error) if error.is_transient() => return PollOutcome::TransientError,
            Err(_) => return PollOutcome::Idle,
        };
        self.sleep_interval = poll.parse_sleep_interval();
        if let Some(link) = &poll.links.config_data {
            let _ = context.client.send_attributes(link, self.build_attributes()).await;
        }
        let _ = if let Some(link) = &poll.links.cancel_action {
            accept_cancellation(context, link).await
        } else if let Some(link) = &poll.links.confirmation_base {
            confirm_action(context, link).await
        } else if let Some(link) = poll.links.deployment_base {
            self.process_deployment(context, link).await
        } else {
            return PollOutcome::Idle;
        };
        PollOutcome::Busy
    }

    fn build_attributes(&self) -> Value {
        let version = self.running_version.as_deref().map(|version| (VERSION_KEY, version));
        let attributes: [(&str, &str); _] = self.fault_profile.list_constant_attributes();
        attributes.into_iter().chain(version).collect()
    }

    async fn process_deployment(
        &mut self,
        context: &PollContext<'_>,
        deployment_link: Link,
    ) -> Result<(), RequestError> {
        if self.skipped_link.as_ref() == Some(&deployment_link) {
            return Ok(());
        }
        let deployment = context.client.fetch_deployment(&deployment_link).await?;
        let client_profile = self.fault_profile.client_profile;
        if !std::mem::replace(&mut self.has_restarted, true)
            && let Some(repeated_feedback) = self
                .last_outcome
                .and_then(|last_outcome| client_profile.build_restart_feedback(last_outcome))
        {
            // hawkBit records this feedback as the current action's result, so poll again first.
            return context
                .client
                .send_feedback(&deployment_link, &repeated_feedback)
                .await
                .inspect(|()| context.stats.record_repeated_feedback());
        }
        context
            .client
            .send_feedback(&deployment_link, &client_profile.build_start_feedback())
            .await?;
        if deployment.update != HandlingType::Skip
            && context.bad_release.applies_to_version(deployment.version())
            && !std::mem::replace(&mut self.has_begun_bad_release, true)
        {
            context.stats.record_begun_device();
        }
        let outcome = self.attempt_update(context, &deployment).await;
        let outcome = outcome.unwrap_or_else(AttemptOutcome::Failed);
        self.skipped_link = (outcome == AttemptOutcome::Skipped).then(|| deployment_link.clone());
        self.pending_feedback =
            Some(PendingFeedback { deployment_link, outcome, messages_sent: 0 });
        self.report_outcome(context).await
    }

    async fn attempt_update(
        &mut self,
        context: &PollContext<'_>,
        deployment: &Deployment,
    ) -> Result<AttemptOutcome, Failure> {
        if deployment.download == HandlingType::Skip {
            return Ok(AttemptOutcome::Skipped);
        }
        if context.in_outage {
            return Err(self.fault_profile.outage_fault.into());
        }
        self.inject_fault(Fault::is_download_fault)?;
        for artifact in deployment.list_artifacts() {
            if !context
                .client
                .download_and_verify_artifact(artifact)
                .await
                .map_err(|error| classify_download_error(&error))?
            {
                return Err(Fault::Corrupt.into());
            }
        }
        if deployment.update == HandlingType::Skip {
            return Ok(AttemptOutcome::Skipped);
        }
        self.inject_fault(|fault| !fault.is_download_fault())?;
        let outcome = self.install_release(context, deployment.version())?;
        self.fault_count = 0;
        if outcome != AttemptOutcome::Fallback {
            self.running_version = deployment.version().map(Box::from);
        }
        Ok(outcome)
    }

    fn install_release(
        &self,
        context: &PollContext<'_>,
        version: Option<&str>,
    ) -> Result<AttemptOutcome, Failure> {
        if !context.bad_release.applies_to_version(version) {
            return Ok(AttemptOutcome::Installed);
        }
        if let Some(attribute) = &context.bad_release.failing_attribute
            && self.fault_profile.has_attribute(attribute)
        {
            context.stats.record_attribute_failure();
            return Err(Fault::Install.into());
        }
        Ok(self.fault_profile.bad_release_outcome)
    }

    fn inject_fault(&mut self, applies_to_stage: impl Fn(Fault) -> bool) -> Result<(), Failure> {
        let fault = self
            .fault_profile
            .get_next_fault(self.fault_count)
            .filter(|fault| applies_to_stage(*fault));
        let Some(fault) = fault else { return Ok(()) };
        self.fault_count = self.fault_count.saturating_add(1);
        Err(fault.into())
    }

    async fn report_outcome(&mut self, context: &PollContext<'_>) -> Result<(), RequestError> {
        let Some(PendingFeedback { deployment_link, outcome, messages_sent }) =
            &mut self.pending_feedback
        else {
            return Ok(());
        };
        for message in self
            .fault_profile
            .client_profile
            .build_result_feedback(*outcome)
            .iter()
            .skip(*messages_sent)
        {
            match context.client.send_feedback(deployment_link, message).await {
                Err(error) if error.is_transient() => return Err(error),
                // Skip a message that the server rejected, because a retry would be rejected too.
                _ => *messages_sent += 1,
            }
        }
        context.stats.record_attempt(*outcome, self.last_outcome.replace(*outcome));
        self.pending_feedback = None;
        self.has_restarted = false;
        Ok(())
    }
}

async fn accept_cancellation(context: &PollContext<'_>, link: &Link) -> Result<(), RequestError> {
    context.client.fetch_action(link).await?;
    context.client.send_feedback(link, &Feedback::new_success(["Update canceled."])).await?;
    context.stats.record_cancellation();
    Ok(())
}

async fn confirm_action(context: &PollContext<'_>, link: &Link) -> Result<(), RequestError> {
    context.client.fetch_action(link).await?;
    context.client.send_confirmation(link, "Confirmed on the device.").await?;
    context.stats.record_confirmation();
    Ok(())
}

/// Maps the error of a real download request to the failure that the device reports.
fn classify_download_error(error: &RequestError) -> Failure {
    let Some(status) = error.status() else { return Fault::Network.into() };
    let fault = if error.is_transient() { Fault::Server } else { Fault::Request };
    Failure { fault, http_status: status.as_u16() }
}
