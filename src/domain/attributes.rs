//! Target attributes, which a device reports through `configData`.

use super::error::{DomainError, ErrorKind, check_quota};
use super::string_enum::string_enum;
use super::validation::truncate_text;
use serde::Deserialize;
use std::collections::BTreeMap;
use utoipa::ToSchema;

const MAX_ATTRIBUTES: usize = 100;
const MAX_LENGTH: usize = 128;

pub type Attributes = BTreeMap<String, String>;

string_enum! {
    #[derive(Default)]
    pub enum UpdateMode {
        #[default]
        Merge = "merge",
        Replace = "replace",
        Remove = "remove",
    }
}

#[derive(Debug, Clone, Deserialize, ToSchema)]
pub struct AttributeUpdate {
    pub mode: Option<UpdateMode>,
    /// A null value deletes its key.
    pub data: BTreeMap<String, Option<String>>,
}

impl AttributeUpdate {
    /// Returns whether this update satisfies a request for attributes. The `Remove` mode does not.
    pub fn satisfies_request(&self) -> bool {
        self.mode != Some(UpdateMode::Remove)
    }

    pub fn compute_updated_attributes(
        &self,
        current: &Attributes,
    ) -> Result<Attributes, DomainError> {
        if self.data.is_empty() {
            return Err(DomainError::for_field(
                ErrorKind::MalformedRequest,
                "data",
                "must contain at least one attribute",
            ));
        }
        let mode = self.mode.unwrap_or_default();
        let mut updated =
            if mode == UpdateMode::Replace { Attributes::new() } else { current.clone() };
        for (key, value) in &self.data {
            validate_attribute(key, value.as_deref().unwrap_or_default())?;
            match value {
                Some(value) if mode != UpdateMode::Remove => {
                    updated.insert(key.clone(), value.clone())
                }
                _ => updated.remove(key),
            };
        }
        check_quota("attributes per target", updated.len(), MAX_ATTRIBUTES)?;
        Ok(updated)
    }
}

pub fn validate_attribute(key: &str, value: &str) -> Result<(), DomainError> {
    let is_allowed =
        |c: char| (c.is_ascii_graphic() && c != '~' && c != '`') || c.is_ascii_whitespace();
    let is_valid = |text: &str| text.len() <= MAX_LENGTH && text.chars().all(is_allowed);
    if !key.is_empty() && is_valid(key) && is_valid(value) {
        return Ok(());
    }
    Err(DomainError::new(
        ErrorKind::InvalidAttributes,
        format!(
            "Attribute {:?}: a key has 1 to {MAX_LENGTH} characters and a value at most {MAX_LENGTH}, \
         all printable ASCII or white space, without ~ or `.",
            truncate_text(key, MAX_LENGTH)
        ),
    ))
}
