//! Software modules.

use super::artifacts;
use crate::domain::audit::{AuditFields, AuditStamp};
use crate::domain::catalog::software_module::{SoftwareModule, SoftwareModuleFields};
use crate::domain::ids::{DistributionSetId, ModuleId, ModuleTypeId, TenantId};
use crate::store::database::with_backend;
use crate::store::entity::{Entity, Scope, group_by_key};
use crate::store::schema::{module_metadata, module_types, modules, set_modules, sets};
use crate::store::sql::column_mapping::map_columns;
use crate::store::sql::fiql_compiler::{FieldType, Relation, define_field};
use crate::store::sql::in_list::InListMethods;
use crate::store::sql::list_query::{AUDIT_FIELDS, ID_FIELD, ListSchema, NAMED_FIELDS};
use crate::store::sql::type_mapping::audit_columns;
use crate::store::{Conn, Result};
use diesel::prelude::*;

map_columns! {
    SoftwareModuleFields in modules {
        type_id: ModuleTypeId,
        name: String,
        version: String,
        description: Option<String>,
        vendor: Option<String>,
        locked: bool,
        deleted: bool,
    }

    #[derive(Insertable, AsChangeset)]
    #[diesel(treat_none_as_null = true)]
    struct ModuleFieldsRow;
}

const TYPE: Relation =
    Relation { table: "module_types", inner: "module_types.id", outer: "modules.type_id" };
const METADATA: Relation =
    Relation { table: "module_metadata", inner: "module_id", outer: "modules.id" };

impl Entity for SoftwareModule {
    type Id = ModuleId;
    const DISPLAY_NAME: &'static str = "Software module";
    const LIST_SCHEMA: ListSchema = ListSchema::new(
        "modules",
        &[
            ID_FIELD,
            NAMED_FIELDS,
            &[
                define_field("version", "version", FieldType::Text),
                define_field(
                    "type",
                    "(SELECT key FROM module_types WHERE id = type_id)",
                    FieldType::Text,
                ),
                TYPE.define_field("type.id", "id", FieldType::Number),
                TYPE.define_field("type.key", "key", FieldType::Text),
                TYPE.define_field("type.name", "name", FieldType::Text),
                METADATA.define_field("metadata", "value", FieldType::Map { key: "key" }),
            ],
            AUDIT_FIELDS,
        ],
    );

    fn id(&self) -> ModuleId {
        self.id
    }

    fn load_by_ids(conn: &mut Conn, ids: &[ModuleId]) -> Result<Vec<Self>> {
        let type_columns = (module_types::key, module_types::name, module_types::min_artifacts);
        type Row = (ModuleId, SoftwareModuleFields, (String, String, i32), AuditFields);
        let rows: Vec<Row> = modules::table
            .inner_join(module_types::table)
            .filter(modules::id.in_list(ids.iter().copied()))
            .select((
                modules::id,
                SoftwareModuleFields::as_select(),
                type_columns,
                audit_columns!(modules),
            ))
            .order(modules::id)
            .load(conn)?;
        let artifacts_by_module = artifacts::list_module_artifacts(conn, ids.iter().copied())?;
        let mut artifacts_by_module =
            group_by_key(artifacts_by_module.into_iter().map(|entry| (entry.0.module, entry)));
        let metadata = module_metadata::table
            .filter(module_metadata::module_id.in_list(ids.iter().copied()))
            .filter(module_metadata::target_visible)
            .select((module_metadata::module_id, (module_metadata::key, module_metadata::value)))
            .order(module_metadata::key);
        let mut metadata = group_by_key(metadata.load::<(ModuleId, (String, String))>(conn)?);
        let modules =
            rows.into_iter().map(|(id, fields, (type_key, type_name, min_artifacts), audit)| {
                let (mut artifacts, mut retained_artifacts) = (Vec::new(), Vec::new());
                for (artifact, retention) in artifacts_by_module.remove(&id).unwrap_or_default() {
                    retained_artifacts.extend(retention.is_retained.then(|| artifact.clone()));
                    artifacts.extend((!retention.is_unlisted).then_some(artifact));
                }
                let complete = artifacts.len() >= min_artifacts.unsigned_abs() as usize;
                let visible_metadata = metadata.remove(&id).unwrap_or_default();
                Self {
                    id,
                    fields,
                    type_key,
                    type_name,
                    complete,
                    artifacts,
                    retained_artifacts,
                    visible_metadata,
                    audit,
                }
            });
        Ok(modules.collect())
    }
}

impl Scope {
    pub fn filter_modules_by_set(self, set: DistributionSetId) -> Self {
        Self(
            self.0
                .push_sql(" AND id IN (SELECT module_id FROM set_modules WHERE set_id = ")
                .bind_int(set)
                .push_sql(")"),
        )
    }
}

/// Finds the software module with the type, name and version in `fields`.
pub fn find_module_id(conn: &mut Conn, fields: &SoftwareModuleFields) -> Result<Option<ModuleId>> {
    let query = modules::table
        .filter(modules::type_id.eq(fields.type_id))
        .filter(modules::name.eq(&fields.name))
        .filter(modules::version.eq(&fields.version));
    Ok(query.select(modules::id).first::<ModuleId>(conn).optional()?)
}

pub fn insert_module(
    conn: &mut Conn,
    tenant: TenantId,
    fields: &SoftwareModuleFields,
    stamp: AuditStamp<'_>,
) -> Result<ModuleId> {
    let row = (
        modules::tenant_id.eq(tenant),
        ModuleFieldsRow::from(fields),
        audit_columns!(modules, created stamp),
    );
    let insert = diesel::insert_into(modules::table).values(row).returning(modules::id);
    Ok(with_backend!(conn => insert.get_result(conn))?)
}

pub fn update_module(
    conn: &mut Conn,
    module: &SoftwareModule,
    stamp: AuditStamp<'_>,
) -> Result<()> {
    let changes = (ModuleFieldsRow::from(&module.fields), audit_columns!(modules, modified stamp));
    diesel::update(modules::table.find(module.id)).set(changes).execute(conn)?;
    Ok(())
}

/// Lists the distribution sets that contain module `id`, each with a flag that is true if the set
/// is locked and not deleted.
pub fn list_containing_sets(
    conn: &mut Conn,
    id: ModuleId,
) -> Result<Vec<(DistributionSetId, bool)>> {
    let query = set_modules::table.inner_join(sets::table).filter(set_modules::module_id.eq(id));
    Ok(query.select((sets::id, sets::locked.and(sets::deleted.eq(false)))).load(conn)?)
}
