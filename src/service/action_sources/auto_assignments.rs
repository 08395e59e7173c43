//! Creating auto-assignments.

use super::{SourceInput, SourceRef, build_source};
use crate::domain::action::spec::ActionType;
use crate::domain::action_source::ActionSourceKind;
use crate::domain::action_source_details::ActionSourceDetails;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::ids::SourceId;
use crate::service::assignments::AssignmentOptions;
use crate::service::{Actor, App, Result};
use crate::store::{Conn, action_sources};

pub fn create_auto_assignment(
    app: &App,
    actor: &Actor,
    input: SourceInput,
    options: AssignmentOptions,
) -> Result<ActionSourceDetails> {
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        let id = insert_auto_assignment(tx.conn, actor, input, options)?;
        SourceRef(ActionSourceKind::AutoAssignment, id).load_source(tx.conn, actor)
    })
}

/// Validates and stores a new auto-assignment. The caller must hold the tenant lock.
pub(in crate::service) fn insert_auto_assignment(
    conn: &mut Conn,
    actor: &Actor,
    input: SourceInput,
    options: AssignmentOptions,
) -> Result<SourceId> {
    if options.force_type == Some(ActionType::TimeForced) {
        let message = "An auto-assignment cannot be timeforced. Use forced, soft or downloadonly.";
        return Err(DomainError::new(ErrorKind::AutoAssignmentType, message).into());
    }
    if options.reinstall == Some(true) {
        let message = "reinstall is not allowed for auto-assignments, which assign a set to a target only once. \
                       Use a rollout.";
        return Err(DomainError::new(ErrorKind::Invalid, message).into());
    }
    let source = build_source(conn, actor, ActionSourceKind::AutoAssignment, input, options)?;
    Ok(action_sources::insert_source(conn, &source)?)
}
