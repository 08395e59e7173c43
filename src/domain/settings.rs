//! Tenant configuration: keys, default values and validation.

use super::action::state::Status;
use super::error::{DomainError, ErrorKind};
use super::ids::SetTypeId;
use super::polling::{PollingConfig, PollingInterval};
use super::retry::budget::BoolOr;
use super::retry::policy::{PolicyInput, RetryPolicy};
use super::safety::Safety;
use super::string_enum::{StringEnum, string_enum};
use super::time::{DAY, Duration, MINUTE, parse_duration};
use super::validation;
use serde_json::{Value, json};
use std::ops::RangeInclusive;

string_enum! {
    #[derive(diesel::expression::AsExpression, diesel::deserialize::FromSqlRow)]
    #[diesel(sql_type = diesel::sql_types::Text)]
    pub enum Setting {
        PollingTime = "pollingTime",
        PollingOverdueTime = "pollingOverdueTime",
        WindowPollCount = "maintenanceWindowPollCount",
        TargetTokens = "authentication.targettoken.enabled",
        GatewayTokens = "authentication.gatewaytoken.enabled",
        GatewayKey = "authentication.gatewaytoken.key",
        Certificates = "authentication.header.enabled",
        CertificateIssuers = "authentication.header.authority",
        ConfirmationFlow = "user.confirmation.flow.enabled",
        RolloutApproval = "rollout.approval.enabled",
        AutoAssignmentApproval = "auto.assignment.approval.enabled",
        Autoclose = "repository.actions.autoclose.enabled",
        ImplicitLock = "implicit.lock.enabled",
        PurgePercent = "action.cleanup.onQuotaHit.percent",
        CleanupExpiry = "action.cleanup.auto.expiry",
        CleanupStatuses = "action.cleanup.auto.status",
        DeletableStatuses = "action.delete.allowed.statuses",
        BatchAssignments = "batch.assignments.enabled",
        DefaultSetType = "default.ds.type",
        DefaultPolicy = "retry.policy.default",
        DefaultSafety = "rollout.safety.default",
    }
}

impl Setting {
    pub fn from_key(key: &str) -> Result<Self, DomainError> {
        Self::parse(key).ok_or_else(|| {
            DomainError::new(
                ErrorKind::UnknownSetting,
                format!(
                    "{:?} is not a configuration key. The keys are {}.",
                    validation::truncate_text(key, validation::MAX_NAME_LENGTH),
                    Self::NAMES.join(", ")
                ),
            )
        })
    }

    /// Returns the default value, or `Value::Null` if the setting has no default.
    pub fn default_value(self) -> Value {
        match self {
            Self::PollingTime | Self::PollingOverdueTime => json!("00:05:00"),
            Self::WindowPollCount => json!(3),
            Self::TargetTokens | Self::ImplicitLock => json!(true),
            Self::GatewayTokens | Self::ConfirmationFlow | Self::Autoclose => json!(false),
            Self::RolloutApproval | Self::AutoAssignmentApproval => json!(false),
            Self::GatewayKey | Self::CertificateIssuers => json!(""),
            Self::Certificates => json!(false),
            Self::PurgePercent => json!(0),
            Self::CleanupExpiry => json!(-1),
            Self::CleanupStatuses => json!("CANCELED,ERROR"),
            Self::DeletableStatuses => json!("CANCELED,ERROR,FINISHED"),
            Self::BatchAssignments => json!(false),
            Self::DefaultSetType | Self::DefaultPolicy | Self::DefaultSafety => Value::Null,
        }
    }
}

/// Selects the ended actions that are deleted automatically.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CleanupPolicy {
    /// The retention period after an action's last modification. A negative value disables cleanup.
    pub expiry: Duration,
    pub statuses: Vec<Status>,
}

#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub polling: PollingConfig,
    pub polling_overdue_time: Duration,
    pub window_poll_count: i64,
    pub target_tokens: bool,
    pub gateway_tokens: bool,
    pub gateway_key: String,
    pub certificates: bool,
    /// The accepted issuers as the proxy reports them, in lower case.
    pub certificate_issuers: Vec<String>,
    pub confirmation_flow: bool,
    pub rollout_approval: bool,
    pub auto_assignment_approval: bool,
    pub autoclose: bool,
    pub implicit_lock: bool,
    pub purge_percent: i64,
    pub cleanup: CleanupPolicy,
    /// The statuses in which an operator may delete an action.
    pub deletable_statuses: Vec<Status>,
    pub default_set_type: Option<SetTypeId>,
    pub default_policy: Option<RetryPolicy>,
    pub default_safety: Option<BoolOr<Safety>>,
}

/// A query result with the tenant settings needed to render it.
pub type WithSettings<T> = (T, Settings);

impl Settings {
    /// Creates the default settings, overridden by `values`.
    pub fn from_values(
        values: impl IntoIterator<Item = (Setting, Value)>,
    ) -> Result<Self, DomainError> {
        let defaults = Setting::ALL.iter().map(|key| (*key, key.default_value()));
        let mut settings = Self::default();
        for (key, value) in defaults.filter(|(_, value)| !value.is_null()).chain(values) {
            settings.set_value(key, value)?;
        }
        Ok(settings)
    }

    /// Validates `value` and sets it for `key`. Returns the normalized value to store and display.
    pub fn set_value(&mut self, key: Setting, value: Value) -> Result<Value, DomainError> {
        let parse_result = match key {
            Setting::PollingTime => parse_polling_setting(value, &mut self.polling),
            Setting::PollingOverdueTime => {
                parse_duration_setting(value, &mut self.polling_overdue_time)
            }
            Setting::WindowPollCount => {
                parse_integer_setting(&value, 1..=1000, &mut self.window_poll_count)
            }
            Setting::TargetTokens => parse_bool_setting(&value, &mut self.target_tokens),
            Setting::GatewayTokens => parse_bool_setting(&value, &mut self.gateway_tokens),
            Setting::GatewayKey => parse_token_setting(value, &mut self.gateway_key),
            Setting::Certificates => parse_bool_setting(&value, &mut self.certificates),
            Setting::CertificateIssuers => {
                parse_issuer_list_setting(value, &mut self.certificate_issuers)
            }
            Setting::ConfirmationFlow => parse_bool_setting(&value, &mut self.confirmation_flow),
            Setting::RolloutApproval => parse_bool_setting(&value, &mut self.rollout_approval),
            Setting::AutoAssignmentApproval => {
                parse_bool_setting(&value, &mut self.auto_assignment_approval)
            }
            Setting::Autoclose => parse_bool_setting(&value, &mut self.autoclose),
            Setting::ImplicitLock => parse_bool_setting(&value, &mut self.implicit_lock),
            Setting::PurgePercent => parse_integer_setting(&value, 0..=99, &mut self.purge_percent),
            Setting::CleanupExpiry => {
                parse_integer_setting(&value, -1..=i64::MAX, &mut self.cleanup.expiry)
            }
            Setting::CleanupStatuses => {
                parse_status_list_setting(value, TERMINAL_STATUSES, &mut self.cleanup.statuses)
            }
            Setting::DeletableStatuses => {
                parse_status_list_setting(value, Status::ALL, &mut self.deletable_statuses)
            }
            Setting::BatchAssignments => match parse_bool_setting(&value, &mut false) {
                Ok(disabled @ Value::Bool(false)) => Ok(disabled),
                _ => {
                    Err("false: it batches messages over AMQP, which Harrier does not use.".into())
                }
            },
            Setting::DefaultSetType => parse_integer_setting(
                &value,
                1..=i64::MAX,
                &mut self.default_set_type.insert(SetTypeId(0)).0,
            ),
            Setting::DefaultPolicy => parse_policy_setting(value, &mut self.default_policy),
            Setting::DefaultSafety => parse_safety_setting(value, &mut self.default_safety),
        };
        parse_result.map_err(|expected| {
            let predicate = format!("needs {}", expected.trim_end_matches('.'));
            DomainError::for_field(ErrorKind::InvalidSetting, key.as_str(), predicate)
        })
    }

    /// Returns the time after the last poll at which a target with the default interval is overdue.
    pub fn compute_default_overdue_threshold(&self) -> Duration {
        self.compute_overdue_threshold(self.polling.default_interval)
    }

    /// Returns the time after the last poll at which a target with `interval` is overdue.
    pub fn compute_overdue_threshold(&self, interval: PollingInterval) -> Duration {
        interval.max_duration() + self.polling_overdue_time
    }

    /// Returns the polling interval for a device whose maintenance window opens in
    /// `remaining_time`.
    pub fn compute_sleep_before_window(&self, remaining_time: Duration) -> Duration {
        (remaining_time / self.window_poll_count).max(MINUTE / 2)
    }
}

/// The normalized value, or a description of the expected format.
type ParseResult = Result<Value, String>;

fn parse_duration_setting(value: Value, field: &mut Duration) -> ParseResult {
    let parsed = value.as_str().and_then(parse_duration).filter(|time| *time < DAY);
    *field = parsed.ok_or("a duration from 00:00:00 to 23:59:59, as HH:mm:ss or such as PT5M.")?;
    Ok(value)
}

fn parse_polling_setting(value: Value, field: &mut PollingConfig) -> ParseResult {
    *field = PollingConfig::parse(value.as_str().ok_or("a string, such as 00:05:00.")?)?;
    Ok(value)
}

const TERMINAL_STATUSES: &[Status] =
    &[Status::Finished, Status::Downloaded, Status::Error, Status::Canceled];

fn parse_status_list_setting(
    value: Value,
    allowed: &[Status],
    field: &mut Vec<Status>,
) -> ParseResult {
    let parsed = value.as_str().and_then(|list| {
        let names = list.split([',', ';']).map(str::trim).filter(|name| !name.is_empty());
        names.map(|name| Status::parse(name).filter(|status| allowed.contains(status))).collect()
    });
    let format_allowed_names =
        || Vec::from_iter(allowed.iter().map(|status| status.as_str().to_uppercase())).join(", ");
    *field =
        parsed.ok_or_else(|| format!("a comma-separated subset of {}.", format_allowed_names()))?;
    Ok(value)
}

fn parse_integer_setting(
    value: &Value,
    range: RangeInclusive<i64>,
    field: &mut impl From<i64>,
) -> ParseResult {
    let parsed = value.as_i64().or_else(|| value.as_str()?.parse().ok());
    let number = parsed
        .filter(|number| range.contains(number))
        .ok_or_else(|| format!("an integer from {} to {}.", range.start(), range.end()))?;
    *field = number.into();
    Ok(json!(number))
}

fn parse_bool_setting(value: &Value, field: &mut bool) -> ParseResult {
    let parsed = value.as_bool().or_else(|| value.as_str()?.parse().ok());
    *field = parsed.ok_or("true or false.")?;
    Ok(json!(field))
}

fn parse_issuer_list_setting(value: Value, field: &mut Vec<String>) -> ParseResult {
    let issuer_list = value
        .as_str()
        .filter(|issuer_list| issuer_list.len() <= 4000 && !issuer_list.contains('\0'));
    let issuer_list =
        issuer_list.ok_or("a string of at most 4000 characters, with ; between issuers.")?;
    *field = issuer_list
        .split([';', ','])
        .map(|issuer| issuer.trim().to_lowercase())
        .filter(|issuer| !issuer.is_empty())
        .collect();
    Ok(value)
}

fn parse_token_setting(value: Value, field: &mut String) -> ParseResult {
    let is_valid = |key: &&str| {
        key.len() <= validation::MAX_TOKEN_LENGTH && key.chars().all(|c| c.is_ascii_graphic())
    };
    let key = value.as_str().filter(is_valid);
    *field = key.ok_or("a string of at most 128 ASCII characters, without spaces.")?.to_owned();
    Ok(value)
}

fn parse_policy_setting(value: Value, field: &mut Option<RetryPolicy>) -> ParseResult {
    let input: PolicyInput = serde_path_to_error::deserialize(value)
        .map_err(|error| format!("a retry policy as a JSON object: {error}."))?;
    let policy = input.into_source_policy().map_err(|error| format!("a valid policy: {error}"))?;
    Ok(json!(field.insert(policy)))
}

fn parse_safety_setting(value: Value, field: &mut Option<BoolOr<Safety>>) -> ParseResult {
    let input: BoolOr<Safety> = serde_json::from_value(value)
        .map_err(|error| format!("safety settings as a JSON object, or false: {error}."))?;
    let safety = input.normalize().map_err(|error| format!("valid safety settings: {error}"))?;
    Ok(json!(field.insert(safety)))
}
