//! The entry point of every write transaction. It takes the tenant lock, writes the audit entry
//! and, after the commit, updates the metrics and wakes the background tasks.

use super::idempotency::{self, IdempotencyKey};
use super::{Actor, App, Clock, Result};
use crate::domain::action::ActionEffect;
use crate::domain::ids::{ActionId, DistributionSetId, TargetId, TenantId};
use crate::store::{self, Conn, PoolKind, tenants};
use serde::Serialize;
use serde::de::DeserializeOwned;

type DeferredWrite = Box<dyn FnOnce(&mut Conn) -> store::Result<()>>;

/// The action changes that a transaction has saved.
#[derive(Default)]
pub(super) struct SavedChanges {
    /// Recorded in the metrics after the commit.
    pub effects: Vec<ActionEffect>,
    /// The created, modified and deleted actions, for the audit entry.
    pub actions: Vec<(ActionId, TargetId, DistributionSetId)>,
}

/// An open write transaction.
pub(super) struct Tx<'c> {
    pub conn: &'c mut Conn,
    pub clock: &'c Clock,
    pub saved: SavedChanges,
    is_audited: bool,
    deferred_write: Option<DeferredWrite>,
}

impl Tx<'_> {
    /// Marks the transaction as the repetition of a completed request, which changes nothing.
    pub fn skip_audit_entry(&mut self) {
        self.is_audited = false;
    }

    /// Runs `write` after the audit entry is written, to delete rows that the entry copies from.
    pub fn defer_write(&mut self, write: impl FnOnce(&mut Conn) -> store::Result<()> + 'static) {
        self.deferred_write = Some(Box::new(write));
    }
}

#[derive(Clone, Copy)]
enum TenantLock {
    Plain(TenantId),
    RevisionBump(TenantId),
}

#[derive(Clone, Copy)]
#[must_use]
pub(super) struct TransactionBuilder<'a> {
    app: &'a App,
    actor: Option<&'a Actor>,
    lock: Option<TenantLock>,
    pool_kind: PoolKind,
}

impl App {
    /// Builds the transaction for a change by `actor`, which is written to the audit log.
    pub(super) fn begin_audited<'a>(&'a self, actor: &'a Actor) -> TransactionBuilder<'a> {
        TransactionBuilder { actor: Some(actor), ..self.begin_unaudited() }
    }

    /// Builds the transaction for a change by a device or a background task.
    pub(super) fn begin_unaudited(&self) -> TransactionBuilder<'_> {
        TransactionBuilder { app: self, actor: None, lock: None, pool_kind: PoolKind::PointQuery }
    }
}

impl TransactionBuilder<'_> {
    /// Takes the lock of `tenant`, which serializes check-then-write operations.
    pub fn with_tenant_lock(self, tenant: TenantId) -> Self {
        Self { lock: Some(TenantLock::Plain(tenant)), ..self }
    }

    /// Like [`Self::with_tenant_lock`], for changes to settings or the catalogue. It also
    /// increments the tenant's revision, which invalidates the tenant cache on every node.
    pub fn with_revision_bump(self, tenant: TenantId) -> Self {
        Self { lock: Some(TenantLock::RevisionBump(tenant)), ..self.with_general_pool() }
    }

    /// Leaves the point query connections to device requests.
    pub fn with_general_pool(self) -> Self {
        Self { pool_kind: PoolKind::General, ..self }
    }

    /// Runs `operation` and commits. The commit is durable when this method returns.
    pub fn run<T>(self, operation: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        let Self { app, actor, lock, pool_kind } = self;
        let (result, saved, has_audit_entry) =
            app.db.write_transaction(pool_kind, |conn| -> Result<_> {
                acquire_lock(conn, lock)?;
                let saved = SavedChanges::default();
                let mut tx =
                    Tx { conn, clock: &app.clock, saved, is_audited: true, deferred_write: None };
                let result = operation(&mut tx)?;
                let audited_actor = actor.filter(|_| tx.is_audited);
                if let Some(actor) = audited_actor {
                    tx.write_audit_entry(actor)?;
                }
                if let Some(write) = tx.deferred_write {
                    write(tx.conn)?;
                }
                Ok((result, tx.saved, audited_actor.is_some()))
            })?;
        app.metrics.record_effects(&saved.effects);
        if has_audit_entry {
            app.tasks.notify_change();
        }
        Ok(result)
    }

    /// Like [`Self::run`], but returns the response stored under `key` if there is one.
    pub fn run_idempotent<T: Serialize + DeserializeOwned>(
        self,
        key: Option<&IdempotencyKey>,
        operation: impl FnOnce(&mut Tx<'_>) -> Result<T>,
    ) -> Result<T> {
        let actor = self.actor.expect("an idempotency key belongs to the tenant of an actor");
        // The key precedes the tenant in the lock order.
        Self { lock: None, ..self }.run(|tx| {
            if let Some(response) = idempotency::load_response(tx.conn, actor, key)? {
                tx.skip_audit_entry();
                return Ok(response);
            }
            acquire_lock(tx.conn, self.lock)?;
            let response = operation(tx)?;
            idempotency::save_response(tx.conn, actor, key, &response)?;
            Ok(response)
        })
    }
}

fn acquire_lock(conn: &mut Conn, lock: Option<TenantLock>) -> store::Result<()> {
    match lock {
        Some(TenantLock::Plain(tenant)) => tenants::lock_tenant(conn, tenant),
        Some(TenantLock::RevisionBump(tenant)) => tenants::increment_revision(conn, tenant),
        None => Ok(()),
    }
}
