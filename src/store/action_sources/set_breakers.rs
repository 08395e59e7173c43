//! Locks, loads and saves the circuit breakers of direct assignments.

use super::gates::GateChange;
use crate::domain::action_source::admission::GateKey;
use crate::domain::action_source::guards::{SetBreaker, SetBreakers};
use crate::domain::ids::{DistributionSetId, TenantId};
use crate::store::database::load_locked;
use crate::store::schema::set_breakers;
use crate::store::sql::bulk::{self, row};
use crate::store::sql::in_list::InListMethods;
use crate::store::{Conn, Result};
use diesel::prelude::*;
use std::collections::BTreeMap;

row! {
    struct BreakerRow in set_breakers, keys = 1 {
        set_id: DistributionSetId,
        tenant_id: TenantId,
        breaker: String,
    }
}

/// Circuit breakers whose rows are locked until the transaction ends.
#[derive(Default)]
pub struct LockedSetBreakers {
    pub breakers: SetBreakers,
    stored: BTreeMap<DistributionSetId, (TenantId, SetBreaker)>,
}

impl LockedSetBreakers {
    /// Locks the breakers of `sets`, which must be sorted, and creates the missing ones. In the lock
    /// order, they follow the action sources.
    pub fn new(conn: &mut Conn, sets: &[(DistributionSetId, TenantId)]) -> Result<Self> {
        let mut locked = Self::default();
        if sets.is_empty() {
            return Ok(locked);
        }
        let new_rows = sets.iter().map(|&(set_id, tenant_id)| BreakerRow {
            set_id,
            tenant_id,
            breaker: "{}".into(),
        });
        bulk::insert_missing_rows(conn, &new_rows.collect::<Vec<_>>())?;
        let query = set_breakers::table
            .filter(set_breakers::set_id.in_list(sets.iter().map(|(set, _)| *set)));
        let rows: Vec<BreakerRow> =
            load_locked!(conn, query.order(set_breakers::set_id).select(BreakerRow::as_select()))?;
        for row in rows {
            let breaker: SetBreaker = serde_json::from_str(&row.breaker)?;
            locked.breakers.insert(row.set_id, breaker.clone());
            locked.stored.insert(row.set_id, (row.tenant_id, breaker));
        }
        Ok(locked)
    }

    /// Returns each modified breaker with its set and tenant, as it was loaded and as it is now.
    pub fn iter_changes(
        &self,
    ) -> impl Iterator<Item = (DistributionSetId, TenantId, &SetBreaker, &SetBreaker)> {
        let pairs = self
            .stored
            .iter()
            .map(|(set, (tenant, stored))| (*set, *tenant, stored, &self.breakers[set]));
        pairs.filter(|(.., stored, breaker)| stored != breaker)
    }

    /// Writes the modified breakers, and returns the gates that the caller must save.
    pub fn save_changes(&self, conn: &mut Conn) -> Result<Vec<GateChange>> {
        let (mut rows, mut gate_changes) = (Vec::new(), Vec::new());
        for (set, tenant, stored, breaker) in self.iter_changes() {
            rows.push(BreakerRow {
                set_id: set,
                tenant_id: tenant,
                breaker: serde_json::to_string(breaker)?,
            });
            let gate = breaker.compute_gate();
            gate_changes.extend((gate != stored.compute_gate()).then_some(GateChange {
                tenant,
                key: GateKey::Set(set),
                gate,
            }));
        }
        bulk::update_rows(conn, &rows)?;
        Ok(gate_changes)
    }
}
