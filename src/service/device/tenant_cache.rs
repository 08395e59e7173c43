//! Per-node cache of a tenant's settings, sets and gates. Every device request reads the tenant's
//! revision along with its target, so no node uses a stale entry.

use crate::domain::action_source::admission::Gates;
use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::ids::{DistributionSetId, TenantId};
use crate::domain::settings::Settings;
use crate::service::{App, Result};
use crate::store::action_sources::gates;
use crate::store::catalog::distribution_sets;
use crate::store::entity::Entity;
use crate::store::targets::polls::Revisions;
use crate::store::{Conn, tenants};
use parking_lot::RwLock;
use std::collections::HashMap;
use std::sync::Arc;

#[derive(Clone)]
pub struct CachedTenant {
    pub id: TenantId,
    pub name: String,
    pub settings: Settings,
    pub invalid_sets: Vec<DistributionSetId>,
    pub gates: Gates,
    revisions: Revisions,
    sets: Arc<RwLock<HashMap<DistributionSetId, Arc<DistributionSet>>>>,
}

impl CachedTenant {
    pub async fn get_set(
        &self,
        app: &Arc<App>,
        id: DistributionSetId,
    ) -> Result<Arc<DistributionSet>> {
        if let Some(set) = self.sets.read().get(&id) {
            return Ok(Arc::clone(set));
        }
        let tenant = self.id;
        let set = Arc::new(
            app.spawn_blocking(move |app| {
                app.read_snapshot(|conn| Ok(DistributionSet::get_by_id(conn, tenant, id)?))
            })
            .await?,
        );
        self.sets.write().insert(id, Arc::clone(&set));
        Ok(set)
    }
}

#[derive(Default)]
pub struct TenantCache(RwLock<HashMap<String, Arc<CachedTenant>>>);

impl TenantCache {
    pub fn get_or_load_tenant(
        &self,
        conn: &mut Conn,
        name: &str,
        revisions: Revisions,
    ) -> Result<Option<Arc<CachedTenant>>> {
        let cached = self.0.read().get(name).cloned();
        let tenant = match cached {
            Some(cached) if cached.revisions == revisions => return Ok(Some(cached)),
            // The gates change often while a limit is reached, so the other data is retained.
            Some(cached) if cached.revisions.tenant == revisions.tenant => {
                let gates = gates::load_gates(conn, Some(cached.id))?;
                CachedTenant { gates, revisions, ..CachedTenant::clone(&cached) }
            }
            _ => {
                let Some(tenants::Tenant { id, name, .. }) = tenants::find_tenant(conn, name)?
                else {
                    return Ok(None);
                };
                CachedTenant {
                    id,
                    name,
                    settings: tenants::load_settings(conn, id)?,
                    invalid_sets: distribution_sets::list_invalid_sets(conn, id)?,
                    gates: gates::load_gates(conn, Some(id))?,
                    revisions,
                    sets: Arc::default(),
                }
            }
        };
        let tenant = Arc::new(tenant);
        self.0.write().insert(tenant.name.clone(), Arc::clone(&tenant));
        Ok(Some(tenant))
    }
}
