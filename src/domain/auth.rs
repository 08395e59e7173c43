//! Roles, and validation of usernames, passwords and tenant names.

use super::audit::{CLI_USERNAME, DEVICE_USERNAME, SYSTEM_USERNAME};
use super::error::{DomainError, ErrorKind};
use super::string_enum::{StringEnum, string_enum};
use super::validation;

/// The default tenant. Only its users can access data that concerns all tenants.
pub const DEFAULT_TENANT: &str = "DEFAULT";
const MAX_TENANT_NAME_LENGTH: usize = 40;
const MAX_USERNAME_LENGTH: usize = 64;
const PASSWORD_LENGTH_RANGE: std::ops::RangeInclusive<usize> = 10..=256;

string_enum! {
    /// User roles in ascending order. Each role includes the permissions of the preceding roles.
    #[derive(diesel::expression::AsExpression, diesel::deserialize::FromSqlRow)]
    #[diesel(sql_type = diesel::sql_types::Text)]
    pub enum Role {
        /// May only scrape `/metrics`.
        Metrics = "metrics",
        /// Has read access, except to target and gateway tokens.
        Viewer = "viewer",
        /// May modify targets, distribution sets, software modules, actions and rollouts.
        Operator = "operator",
        /// May approve rollouts, change settings, manage users and read the audit log.
        Admin = "admin",
    }
}

impl Role {
    pub fn require_role(self, required_role: Self) -> Result<(), DomainError> {
        if self >= required_role {
            Ok(())
        } else {
            Err(DomainError::new(
                ErrorKind::Forbidden,
                format!(
                    "This operation requires the role {}; the current role is {}.",
                    required_role.as_str(),
                    self.as_str()
                ),
            ))
        }
    }
}

/// Validates the tenant `name` and returns its stored form, which is upper case.
pub fn normalize_tenant_name(name: &str) -> Result<String, DomainError> {
    let has_valid_characters =
        name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
    if has_valid_characters && (1..=MAX_TENANT_NAME_LENGTH).contains(&name.len()) {
        Ok(name.to_ascii_uppercase())
    } else {
        Err(DomainError::invalid_field(
            "name",
            format!("must be 1 to {MAX_TENANT_NAME_LENGTH} ASCII letters, digits, - or _"),
        ))
    }
}

/// Validates the username `name`. In HTTP Basic credentials `:` terminates the username and `\`
/// terminates the tenant, so both are rejected.
pub fn validate_username(field: &str, name: &str) -> Result<(), DomainError> {
    validation::validate_required_text(field, name, MAX_USERNAME_LENGTH)?;
    let reject = |message: &str| Err(DomainError::invalid_field(field, message));
    if name.contains(|c: char| c.is_whitespace() || c.is_control() || matches!(c, ':' | '\\' | '/'))
        || name.starts_with('.')
    {
        return reject("must have no space, :, / or \\, and not begin with a dot");
    }
    if [SYSTEM_USERNAME, DEVICE_USERNAME, CLI_USERNAME]
        .iter()
        .any(|reserved| reserved.eq_ignore_ascii_case(name))
    {
        return reject("is reserved for system changes; choose another username");
    }
    Ok(())
}

pub fn validate_password(password: &str) -> Result<(), DomainError> {
    let (min_length, max_length) = PASSWORD_LENGTH_RANGE.into_inner();
    if PASSWORD_LENGTH_RANGE.contains(&password.chars().count()) {
        Ok(())
    } else {
        Err(DomainError::invalid_field(
            "password",
            format!("must have {min_length} to {max_length} characters"),
        ))
    }
}
