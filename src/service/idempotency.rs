//! `Idempotency-Key` support. A response is stored in the transaction that executes the request.

use super::{Actor, App, Result};
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::time::DAY;
use crate::store::{Conn, idempotency};
use serde::Serialize;
use serde::de::DeserializeOwned;

#[derive(Debug, Clone)]
pub struct IdempotencyKey {
    pub key: String,
    /// Identifies the request's content, to detect reuse of `key` for a different request.
    pub fingerprint: String,
}

/// Claims `key` and returns the response last stored under it. A concurrent request with the same
/// key blocks here until the first commits.
pub(super) fn load_response<T: DeserializeOwned>(
    conn: &mut Conn,
    actor: &Actor,
    key: Option<&IdempotencyKey>,
) -> Result<Option<T>> {
    let Some(IdempotencyKey { key, fingerprint }) = key else { return Ok(None) };
    let claim = idempotency::claim_key(
        conn,
        actor.tenant,
        key,
        fingerprint,
        actor.now(),
        actor.now() - DAY,
    )?;
    if claim.fingerprint != *fingerprint {
        let message = "This Idempotency-Key was used for a different request. Use a new key.";
        return Err(DomainError::new(ErrorKind::IdempotencyKeyReused, message).into());
    }
    Ok(claim.response.as_deref().map(serde_json::from_str).transpose()?)
}

pub(super) fn save_response<T: Serialize>(
    conn: &mut Conn,
    actor: &Actor,
    key: Option<&IdempotencyKey>,
    response: &T,
) -> Result<()> {
    match key {
        Some(IdempotencyKey { key, .. }) => Ok(idempotency::save_response(
            conn,
            actor.tenant,
            key,
            &serde_json::to_string(response)?,
        )?),
        None => Ok(()),
    }
}

pub fn delete_expired_keys(app: &App) -> Result<()> {
    app.begin_unaudited()
        .with_general_pool()
        .run(|tx| Ok(idempotency::delete_expired_keys(tx.conn, app.now() - DAY)?))
        .map(drop)
}
