//! Builders for the domain types that these tests use.

pub mod client_model;

use super::action::ManualRetry;
use super::action::spec::ActionSpec;
use super::action_source::rollout_group::{
    DynamicGroupTemplate, GroupConditions, GroupDefinition, GroupSize,
};
use super::action_source::{ActionSource, ActionSourceKind, DeploymentSpec, SourceInfo};
use super::assignment::Assignment;
use super::audit::AuditStamp;
use super::error::DomainError;
use super::feedback::{ActionFeedback, Execution, FeedbackDetails, FinishedResult};
use super::ids::{DistributionSetId, PolicyId, SourceId, TenantId};
use super::maintenance_window::MaintenanceWindow;
use super::retry::failure_cause::{AttemptMessages, Failure, FailureCause};
use super::retry::policy::{PolicyInput, RetryPolicy};
use super::retry::{PolicySource, SharedPolicy};
use super::target::IdGenerator;
use super::time::{Duration, Timestamp};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, from_value};
use std::sync::Arc;

/// Monday, 4 January 2027, 00:00 UTC.
pub const MONDAY: Timestamp = Timestamp::from_millis(1_799_020_800_000);

#[derive(Debug, Default)]
pub struct InMemoryIdCounter(i64);

impl IdGenerator for InMemoryIdCounter {
    type Error = DomainError;

    fn generate_id(&mut self) -> Result<i64, DomainError> {
        self.0 += 1;
        Ok(self.0)
    }
}

pub fn build_stamp(timestamp: Timestamp) -> AuditStamp<'static> {
    AuditStamp { username: "tester", timestamp }
}

pub fn build_policy(retry: Value) -> RetryPolicy {
    from_value::<PolicyInput>(retry).unwrap().into_action_policy().unwrap()
}

fn build_shared_policy(retry: Value) -> Arc<SharedPolicy> {
    Arc::new(SharedPolicy {
        id: PolicyId(1),
        source: PolicySource::Action,
        rules: build_policy(retry),
    })
}

pub fn build_assignment(
    set: i64,
    retry: Option<Value>,
    migration_step: bool,
    autoclose: bool,
) -> Assignment {
    Assignment {
        spec: ActionSpec { migration_step, ..ActionSpec::new_forced(DistributionSetId(set)) },
        policy: retry.map(build_shared_policy),
        origin: None,
        limits: None,
        purge_percent: 0,
        needs_confirmation: false,
        reinstall: false,
        autoclose,
    }
}

pub fn build_manual_retry(delay: Duration, retry: Option<Value>) -> ManualRetry {
    ManualRetry { delay, policy: retry.map(build_shared_policy), ..ManualRetry::default() }
}

pub fn build_feedback(
    execution: Execution,
    finished: FinishedResult,
    detail: &str,
) -> ActionFeedback {
    let details =
        FeedbackDetails { messages: vec![detail.to_owned()], ..FeedbackDetails::default() };
    ActionFeedback { execution, finished, details }
}

pub fn build_attempt_messages(details: &[&str], code: Option<i32>) -> AttemptMessages {
    let mut messages = AttemptMessages::default();
    messages
        .append_feedback(&details.iter().map(|line| line.to_string()).collect::<Vec<_>>(), code);
    messages
}

pub fn build_failure(cause: FailureCause, code: Option<i32>, details: &[String]) -> Failure<'_> {
    Failure { cause, code, message: details.last().map(String::as_str), details }
}

/// Parses the `maintenanceWindow` JSON in `spec`, with [`MONDAY`] as the current time.
pub fn parse_window(spec: Value) -> Result<MaintenanceWindow, DomainError> {
    MaintenanceWindow::try_new(from_value(spec).unwrap(), MONDAY)
}

pub fn build_group_definition(
    percent: f64,
    query: Option<&str>,
    conditions: GroupConditions,
) -> GroupDefinition {
    GroupDefinition {
        name: "group".into(),
        description: None,
        query: query.map(Into::into),
        size: GroupSize::Percent(percent),
        conditions,
        confirmation_required: false,
    }
}

/// Builds a rollout without groups. `dynamic` is the capacity and conditions of dynamic groups.
pub fn build_rollout(
    id: i64,
    set: i64,
    retry: Value,
    dynamic: Option<(i64, GroupConditions)>,
) -> ActionSource {
    let plan = DeploymentSpec {
        query: "id==*".into(),
        action_spec: ActionSpec::new_forced(DistributionSetId(set)),
        confirmation_required: false,
        start_at: None,
        reinstall: false,
        skip_reassigned: None,
        dynamic: dynamic.map(|(capacity, conditions)| DynamicGroupTemplate {
            name_suffix: String::new(),
            capacity,
            conditions,
        }),
    };
    let rules = from_value::<PolicyInput>(retry).unwrap().into_source_policy().unwrap();
    ActionSource {
        id: SourceId(id),
        policy: Some(Arc::new(SharedPolicy {
            id: PolicyId(id),
            source: PolicySource::Rollout,
            rules,
        })),
        ..ActionSource::new(
            TenantId(1),
            ActionSourceKind::Rollout,
            SourceInfo::default(),
            plan,
            false,
            build_stamp(MONDAY),
        )
    }
}

/// Returns a config with a fixed seed, so that failures reproduce without a persistence file.
pub fn build_seeded_config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
