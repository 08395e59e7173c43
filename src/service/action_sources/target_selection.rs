//! Selects the targets of an action source for a rollback or an exclusion.

use super::validate_target_query;
use crate::domain::action_source::ActionSource;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::ids::TargetId;
use crate::domain::target_record::Target;
use crate::domain::validation;
use crate::service::{Actor, Result};
use crate::store::Conn;
use crate::store::action_sources::members;
use crate::store::entity::{Entity, Scope};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

/// Unknown keys are rejected, so that a misspelled `dryRun` or `q` cannot affect a whole fleet.
#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SelectionInput {
    /// FIQL on targets. An exclusion requires it, and a rollback without it applies to all targets.
    pub q: Option<String>,
    /// If `true`, only counts the targets and changes nothing.
    pub dry_run: Option<bool>,
    /// Recorded in the audit log.
    pub reason: Option<String>,
    /// The fingerprint of a dry run. The command fails if it would now affect other targets.
    #[serde(skip)]
    pub expected_fingerprint: Option<String>,
}

impl SelectionInput {
    pub(super) fn validate_reason(&self) -> Result<(), DomainError> {
        validation::validate_optional_text(
            "reason",
            self.reason.as_deref(),
            validation::MAX_DESCRIPTION_LENGTH,
        )
    }

    pub(super) fn validate_fingerprint(&self, fingerprint: &str) -> Result<(), DomainError> {
        if self.expected_fingerprint.as_ref().is_some_and(|expected| expected != fingerprint) {
            let message =
                "The affected targets have changed since the preview. Nothing was changed.";
            return Err(DomainError::new(ErrorKind::PreconditionFailed, message));
        }
        Ok(())
    }
}

pub(super) fn compute_fingerprint(selection: &impl Serialize) -> Result<String> {
    Ok(hex::encode(Sha256::digest(serde_json::to_vec(selection)?)))
}

/// Lists the tenant's targets that match `query`, in id order.
pub(super) fn list_matching_targets(
    conn: &mut Conn,
    actor: &Actor,
    query: &str,
) -> Result<Vec<TargetId>> {
    let (query, variables) =
        (validate_target_query(conn, actor, "q", query)?, actor.load_fiql_variables(conn)?);
    Ok(Target::list_matching_ids(conn, Scope::from_tenant(actor.tenant), Some(&query), variables)?)
}

/// Lists the targets of `source` that are among the sorted `matching_ids`, or all of them.
pub(super) fn select_members(
    conn: &mut Conn,
    source: &ActionSource,
    matching_ids: Option<&[TargetId]>,
) -> Result<Vec<TargetId>> {
    let mut members = members::list_members(conn, source)?;
    members.retain(|id| matching_ids.is_none_or(|ids| ids.binary_search(id).is_ok()));
    Ok(members)
}
