//! Distribution sets.

use super::types;
use crate::domain::action_source::SourceStatus;
use crate::domain::audit::{AuditFields, AuditStamp};
use crate::domain::catalog::ModuleRef;
use crate::domain::catalog::distribution_set::{DistributionSet, DistributionSetFields};
use crate::domain::catalog::software_module::SoftwareModule;
use crate::domain::ids::{DistributionSetId, ModuleId, SetTypeId, TenantId};
use crate::store::database::with_backend;
use crate::store::entity::{Entity, group_by_key};
use crate::store::schema::{set_modules, set_types, sets, sources};
use crate::store::sql::bulk::{self, row};
use crate::store::sql::column_mapping::map_columns;
use crate::store::sql::fiql_compiler::{Field, FieldType, Relation, define_field};
use crate::store::sql::in_list::InListMethods;
use crate::store::sql::list_query::{AUDIT_FIELDS, ID_FIELD, ListSchema, NAMED_FIELDS};
use crate::store::sql::query_builder::QueryBuilder;
use crate::store::sql::type_mapping::audit_columns;
use crate::store::statistics::status_counters;
use crate::store::{Conn, Result};
use diesel::dsl::exists;
use diesel::prelude::*;
use std::collections::HashMap;

map_columns! {
    DistributionSetFields in sets {
        type_id: SetTypeId,
        name: String,
        version: String,
        description: Option<String>,
        migration_step: bool,
        locked: bool,
        deleted: bool,
        valid: bool,
    }

    #[derive(Insertable, AsChangeset)]
    #[diesel(treat_none_as_null = true)]
    struct SetFieldsRow;
}

row! {
    struct SetModuleRow in set_modules, keys = 2 {
        set_id: DistributionSetId,
        module_id: ModuleId,
    }
}

const TYPE: Relation =
    Relation { table: "set_types", inner: "set_types.id", outer: "sets.type_id" };
const MODULE: Relation = Relation {
    table: "set_modules JOIN modules ON modules.id = module_id",
    inner: "set_id",
    outer: "sets.id",
};
const TAG: Relation = Relation {
    table: "tagged_sets JOIN set_tags ON set_tags.id = tag_id",
    inner: "set_id",
    outer: "sets.id",
};
const METADATA: Relation = Relation { table: "set_metadata", inner: "set_id", outer: "sets.id" };

const TYPE_KEY_SQL: &str = "(SELECT key FROM set_types WHERE id = sets.type_id)";

/// Defines the `distributionSet.*` query fields for a table whose column `outer` is a set id.
pub(in crate::store) const fn define_set_fields(outer: &'static str) -> [Field; 4] {
    let set = Relation { table: "sets", inner: "sets.id", outer };
    [
        set.define_field("distributionSet.id", "id", FieldType::Number),
        set.define_field("distributionSet.name", "name", FieldType::Text),
        set.define_field("distributionSet.version", "version", FieldType::Text),
        set.define_field("distributionSet.type", TYPE_KEY_SQL, FieldType::Text),
    ]
}

impl Entity for DistributionSet {
    type Id = DistributionSetId;
    const DISPLAY_NAME: &'static str = "Distribution set";
    const LIST_SCHEMA: ListSchema = ListSchema::new(
        "sets",
        &[
            ID_FIELD,
            NAMED_FIELDS,
            &[
                define_field("version", "version", FieldType::Text),
                define_field("valid", "valid", FieldType::Boolean),
                define_field("type", TYPE_KEY_SQL, FieldType::Text),
                TYPE.define_field("type.id", "id", FieldType::Number),
                TYPE.define_field("type.key", "key", FieldType::Text),
                TYPE.define_field("type.name", "name", FieldType::Text),
                MODULE.define_field("module.id", "module_id", FieldType::Number),
                MODULE.define_field("module.name", "modules.name", FieldType::Text),
                TAG.define_field("tag", "set_tags.name", FieldType::Text),
                TAG.define_field("tag.name", "set_tags.name", FieldType::Text),
                METADATA.define_field("metadata", "value", FieldType::Map { key: "key" }),
            ],
            AUDIT_FIELDS,
        ],
    );

    fn id(&self) -> DistributionSetId {
        self.id
    }

    fn load_by_ids(conn: &mut Conn, ids: &[DistributionSetId]) -> Result<Vec<Self>> {
        let rows: Vec<(DistributionSetId, DistributionSetFields, String, String, AuditFields)> =
            sets::table
                .inner_join(set_types::table)
                .filter(sets::id.in_list(ids.iter().copied()))
                .select((
                    sets::id,
                    DistributionSetFields::as_select(),
                    set_types::key,
                    set_types::name,
                    audit_columns!(sets),
                ))
                .order(sets::id)
                .load(conn)?;
        let constraints_by_type =
            types::load_module_type_constraints(conn, rows.iter().map(|row| row.1.type_id))?;
        let memberships: Vec<SetModuleRow> = set_modules::table
            .filter(set_modules::set_id.in_list(ids.iter().copied()))
            .order(set_modules::module_id)
            .load(conn)?;
        let module_ids: Vec<ModuleId> = memberships.iter().map(|row| row.module_id).collect();
        let modules: HashMap<ModuleId, SoftwareModule> =
            SoftwareModule::load_by_ids(conn, &module_ids)?
                .into_iter()
                .map(|module| (module.id, module))
                .collect();
        let mut modules_by_set = group_by_key(
            memberships
                .iter()
                .filter_map(|row| Some((row.set_id, modules.get(&row.module_id)?.clone()))),
        );
        let sets = rows.into_iter().map(|(id, fields, type_key, type_name, audit)| {
            let module_type_constraints =
                constraints_by_type.get(&fields.type_id).cloned().unwrap_or_default();
            let modules = modules_by_set.remove(&id).unwrap_or_default();
            Self { id, fields, type_key, type_name, module_type_constraints, modules, audit }
        });
        Ok(sets.collect())
    }
}

/// Finds the distribution sets with `name` and `version`, compared case-insensitively.
pub fn find_sets_by_name_and_version(
    conn: &mut Conn,
    tenant: TenantId,
    name: &str,
    version: &str,
) -> Result<Vec<(DistributionSetId, DistributionSetFields)>> {
    define_sql_function!(fn lower(text: diesel::sql_types::Text) -> diesel::sql_types::Text);
    let query = sets::table
        .filter(sets::tenant_id.eq(tenant))
        .filter(lower(sets::name).eq(name.to_ascii_lowercase()))
        .filter(lower(sets::version).eq(version.to_ascii_lowercase()));
    Ok(query.select((sets::id, DistributionSetFields::as_select())).order(sets::id).load(conn)?)
}

/// Returns `name:version` for each distribution set in `ids`.
pub fn load_set_names(
    conn: &mut Conn,
    ids: impl IntoIterator<Item = DistributionSetId>,
) -> Result<HashMap<DistributionSetId, String>> {
    let query = sets::table.filter(sets::id.in_list(ids));
    let rows: Vec<(DistributionSetId, String, String)> =
        query.select((sets::id, sets::name, sets::version)).load(conn)?;
    Ok(rows.into_iter().map(|(id, name, version)| (id, format!("{name}:{version}"))).collect())
}

/// Returns the subset of `ids` whose distribution sets are valid and not deleted.
pub fn filter_usable_sets(
    conn: &mut Conn,
    ids: impl IntoIterator<Item = DistributionSetId>,
) -> Result<Vec<DistributionSetId>> {
    let usable =
        sets::table.filter(sets::id.in_list(ids)).filter(sets::valid.and(sets::deleted.eq(false)));
    Ok(usable.select(sets::id).order(sets::id).load(conn)?)
}

pub fn insert_set(
    conn: &mut Conn,
    tenant: TenantId,
    fields: &DistributionSetFields,
    stamp: AuditStamp<'_>,
) -> Result<DistributionSetId> {
    let row = (
        sets::tenant_id.eq(tenant),
        SetFieldsRow::from(fields),
        audit_columns!(sets, created stamp),
    );
    let insert = diesel::insert_into(sets::table).values(row).returning(sets::id);
    Ok(with_backend!(conn => insert.get_result(conn))?)
}

pub fn update_set(conn: &mut Conn, set: &DistributionSet, stamp: AuditStamp<'_>) -> Result<()> {
    let changes = (SetFieldsRow::from(&set.fields), audit_columns!(sets, modified stamp));
    diesel::update(sets::table.find(set.id)).set(changes).execute(conn)?;
    Ok(())
}

pub fn replace_set_modules(
    conn: &mut Conn,
    set_id: DistributionSetId,
    module_refs: &[ModuleRef],
) -> Result<()> {
    diesel::delete(set_modules::table.filter(set_modules::set_id.eq(set_id))).execute(conn)?;
    let rows: Vec<_> = module_refs
        .iter()
        .map(|module_ref| SetModuleRow { set_id, module_id: module_ref.id })
        .collect();
    bulk::insert_rows(conn, &rows)
}

/// Whether a rollout, auto-assignment, action or target references distribution set `id`.
pub fn is_set_referenced(conn: &mut Conn, id: DistributionSetId) -> Result<bool> {
    let referencing_targets =
        QueryBuilder::new("SELECT id FROM targets WHERE ").bind_int(id).push_sql(
            " IN (installed_set_id, assigned_set_id, previous_set_id, unreported_set_id) LIMIT 1",
        );
    let has_source = diesel::select(exists(sources::table.filter(sources::set_id.eq(id))));
    Ok(with_backend!(conn => has_source.get_result::<bool>(conn))?
        || !status_counters::count_actions_for_set(conn, id)?.is_empty()
        || !referencing_targets.load_ids::<i64>(conn)?.is_empty())
}

/// Whether set `id` has an open action, or an action source that can still create actions.
pub fn has_active_deployment(conn: &mut Conn, id: DistributionSetId) -> Result<bool> {
    let statuses = sources::table.filter(sources::set_id.eq(id)).select(sources::status);
    let is_open = |status: &SourceStatus| {
        *status != SourceStatus::ApprovalDenied && !SourceStatus::TERMINAL.contains(status)
    };
    Ok(statuses.distinct().load(conn)?.iter().any(is_open)
        || status_counters::count_actions_for_set(conn, id)?
            .iter()
            .any(|(status, _)| !status.has_ended()))
}

pub fn list_invalid_sets(conn: &mut Conn, tenant: TenantId) -> Result<Vec<DistributionSetId>> {
    let invalid = sets::table.filter(sets::tenant_id.eq(tenant)).filter(sets::valid.eq(false));
    Ok(invalid.select(sets::id).load::<DistributionSetId>(conn)?)
}
