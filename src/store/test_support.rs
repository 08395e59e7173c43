//! An in-memory SQLite database for the unit tests of the store.

use super::catalog::{distribution_sets, software_modules, types};
use super::connection_manager::open_connection;
use super::targets::{self, Creator};
use super::{Conn, DatabaseLocation, PoolKind, migrations, tenants};
use crate::domain::audit::{AuditStamp, SYSTEM_USERNAME};
use crate::domain::catalog::distribution_set::DistributionSetFields;
use crate::domain::catalog::software_module::SoftwareModuleFields;
use crate::domain::catalog::types::{ModuleTypeLimits, TypeAttributes};
use crate::domain::ids::{DistributionSetId, ModuleId, TargetId, TenantId};
use crate::domain::target_record::{NewTarget, TargetFields};
use crate::domain::time::Timestamp;

pub const STAMP: AuditStamp<'static> =
    AuditStamp { username: SYSTEM_USERNAME, timestamp: Timestamp::EPOCH };

pub fn open_test_database() -> Conn {
    let location = DatabaseLocation::Sqlite(":memory:".into());
    let mut conn = open_connection(&location, PoolKind::General).unwrap();
    migrations::run_migrations(&mut conn).unwrap();
    conn
}

/// The only tenant of a new database.
pub struct TestTenant {
    pub conn: Conn,
    pub id: TenantId,
}

impl TestTenant {
    pub fn new() -> Self {
        let mut conn = open_test_database();
        let id = tenants::insert_tenant(&mut conn, "TEST").unwrap().unwrap();
        Self { conn, id }
    }

    pub fn insert_target(&mut self) -> TargetId {
        let fields = TargetFields {
            controller_id: "board".into(),
            name: "board".into(),
            description: None,
            group_name: None,
            type_id: None,
            token: "token".into(),
        };
        let new_targets = [NewTarget { fields, address: None }];
        targets::insert_targets(&mut self.conn, self.id, &new_targets, Creator::Operator, STAMP)
            .unwrap()[0]
    }

    pub fn insert_set(&mut self) -> DistributionSetId {
        let attributes = TypeAttributes::default();
        let fields = DistributionSetFields {
            type_id: types::insert_set_type(&mut self.conn, self.id, &attributes, STAMP).unwrap(),
            name: "firmware".into(),
            version: "1".into(),
            description: None,
            migration_step: false,
            locked: false,
            deleted: false,
            valid: true,
        };
        distribution_sets::insert_set(&mut self.conn, self.id, &fields, STAMP).unwrap()
    }

    pub fn insert_module(&mut self, deleted: bool) -> ModuleId {
        let attributes = TypeAttributes::default();
        let limits = ModuleTypeLimits { min_artifacts: 0, max_assignments: 1 };
        let fields = SoftwareModuleFields {
            type_id: types::insert_module_type(&mut self.conn, self.id, &attributes, limits, STAMP)
                .unwrap(),
            name: "firmware".into(),
            version: "1".into(),
            description: None,
            vendor: None,
            locked: false,
            deleted,
        };
        software_modules::insert_module(&mut self.conn, self.id, &fields, STAMP).unwrap()
    }
}
