//! Length limits and validation for text fields in requests.

use super::error::DomainError;

pub const MAX_NAME_LENGTH: usize = 128;
pub const MAX_DETAIL_LENGTH: usize = 512;
pub const MAX_DESCRIPTION_LENGTH: usize = 512;
pub const MAX_VERSION_LENGTH: usize = 64;
pub const MAX_TYPE_KEY_LENGTH: usize = 64;
pub const MAX_VENDOR_LENGTH: usize = 256;
pub const MAX_CONTROLLER_ID_LENGTH: usize = 256;
pub const MAX_TOKEN_LENGTH: usize = 128;
pub const MAX_ADDRESS_LENGTH: usize = 512;
pub const MAX_GROUP_LENGTH: usize = 256;
pub const MAX_COLOUR_LENGTH: usize = 16;
pub const MAX_METADATA_VALUE_LENGTH: usize = 4000;
pub const MAX_FILE_NAME_LENGTH: usize = 256;

pub fn validate_optional_text(
    field: &str,
    value: Option<&str>,
    max_length: usize,
) -> Result<(), DomainError> {
    let value = value.unwrap_or_default();
    if value.chars().count() > max_length {
        return Err(DomainError::invalid_field(
            field,
            format!("must have at most {max_length} characters"),
        ));
    }
    if value.contains('\0') {
        return Err(DomainError::invalid_field(field, "must not contain a NUL character"));
    }
    Ok(())
}

pub fn validate_required_text(
    field: &str,
    value: &str,
    max_length: usize,
) -> Result<(), DomainError> {
    if value.trim().is_empty() {
        return Err(DomainError::invalid_field(field, "must not be empty"));
    }
    validate_optional_text(field, Some(value), max_length)
}

pub fn validate_controller_id(value: &str) -> Result<(), DomainError> {
    validate_path_segment("controllerId", value, MAX_CONTROLLER_ID_LENGTH)?;
    if value.contains(char::is_whitespace) {
        return Err(DomainError::invalid_field("controllerId", "must not contain white space"));
    }
    Ok(())
}

/// Validates the artifact file name `value`. Harrier stores files by hash, but some clients use the
/// name as a local path.
pub fn validate_file_name(value: &str) -> Result<(), DomainError> {
    validate_path_segment("filename", value, MAX_FILE_NAME_LENGTH)?;
    if value.contains(['/', '\\']) {
        return Err(DomainError::invalid_field(
            "filename",
            "must be a name without a directory: no / or \\",
        ));
    }
    Ok(())
}

fn validate_path_segment(field: &str, value: &str, max_length: usize) -> Result<(), DomainError> {
    validate_required_text(field, value, max_length)?;
    if value.contains(char::is_control) {
        return Err(DomainError::invalid_field(field, "must not contain control characters"));
    }
    // HTTP clients normalize `.` and `..` path segments, so no URL could contain them.
    if matches!(value, "." | "..") {
        return Err(DomainError::invalid_field(field, "must not be . or .."));
    }
    Ok(())
}

/// Truncates `value` to `max_length` characters and replaces NUL, for text that must not be
/// rejected.
pub fn truncate_text(value: &str, max_length: usize) -> String {
    let sanitized_chars =
        value.chars().map(|c| if c == '\0' { char::REPLACEMENT_CHARACTER } else { c });
    if value.chars().nth(max_length).is_none() {
        sanitized_chars.collect()
    } else {
        sanitized_chars.take(max_length - 1).chain(['…']).collect()
    }
}
