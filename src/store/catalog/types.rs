//! Software module types, distribution set types and target types, and their compatibility.

use crate::domain::audit::{AuditFields, AuditStamp};
use crate::domain::catalog::ModuleTypeConstraint;
use crate::domain::catalog::types::{
    ModuleType, ModuleTypeLimits, SetType, TargetType, TypeAttributes,
};
use crate::domain::ids::{
    DistributionSetId, ModuleTypeId, SetTypeId, TargetId, TargetTypeId, TenantId,
};
use crate::store::database::with_backend;
use crate::store::entity::{Entity, Scope, group_by_key};
use crate::store::schema::{
    compatible_types, module_types, modules, set_type_slots, set_types, sets, target_types, targets,
};
use crate::store::sql::fiql_compiler::{Field, FieldType, define_field};
use crate::store::sql::in_list::InListMethods;
use crate::store::sql::list_query::{AUDIT_FIELDS, ID_FIELD, ListSchema, NAMED_FIELDS};
use crate::store::sql::query_builder::QueryBuilder;
use crate::store::sql::type_mapping::audit_columns;
use crate::store::{Conn, Result};
use diesel::dsl::exists;
use diesel::prelude::*;
use std::collections::HashMap;

const KEY_FIELD: &[Field] = &[define_field("key", "key", FieldType::Text)];

pub trait TypeEntity: Entity {
    fn attributes(&self) -> &TypeAttributes;

    fn audit(&self) -> &AuditFields;

    /// Lists `(id, key, deleted)` for each type of this kind in `tenant`.
    fn list_keys(conn: &mut Conn, tenant: TenantId) -> Result<Vec<(i64, String, bool)>>;

    fn update_type(
        conn: &mut Conn,
        id: Self::Id,
        attributes: &TypeAttributes,
        stamp: AuditStamp<'_>,
    ) -> Result<()>;

    fn is_in_use(conn: &mut Conn, id: Self::Id) -> Result<bool>;
}

macro_rules! assign_attributes {
    ($table:ident, $attributes:expr) => {
        (
            $table::key.eq(&$attributes.key),
            $table::name.eq(&$attributes.name),
            $table::description.eq(&$attributes.description),
            $table::colour.eq(&$attributes.colour),
            $table::deleted.eq($attributes.deleted),
        )
    };
}

/// Implements [`Entity`] and [`TypeEntity`] for `$type`. `is_referenced` builds the SQL condition
/// that a row of another table references the type with the given id.
macro_rules! impl_type_entity {
    ($type:ident {
        id: $id:ty,
        table: $table:ident,
        display_name: $display_name:literal,
        extra_columns: [$($extra_column:ident),*],
        extra_fields: $extra_fields:expr,
        is_referenced: |$type_id:ident| $is_referenced:expr,
    }) => {
        impl Entity for $type {
            type Id = $id;
            const DISPLAY_NAME: &'static str = $display_name;
            const LIST_SCHEMA: ListSchema = ListSchema::new(
                stringify!($table),
                &[ID_FIELD, KEY_FIELD, NAMED_FIELDS, $extra_fields, AUDIT_FIELDS],
            );

            fn id(&self) -> $id {
                self.id
            }

            fn load_by_ids(conn: &mut Conn, ids: &[$id]) -> Result<Vec<Self>> {
                use $table::{colour, deleted, description, id, key, name};
                let attributes = (key, name, description, colour, deleted);
                let columns = (id, attributes, audit_columns!($table), $($table::$extra_column),*);
                let query = $table::table.filter(id.in_list(ids.iter().copied()));
                Ok(query.select(columns).order(id).load::<Self>(conn)?)
            }
        }

        impl TypeEntity for $type {
            fn attributes(&self) -> &TypeAttributes {
                &self.attributes
            }

            fn audit(&self) -> &AuditFields {
                &self.audit
            }

            fn list_keys(conn: &mut Conn, tenant: TenantId) -> Result<Vec<(i64, String, bool)>> {
                let query = $table::table.filter($table::tenant_id.eq(tenant)).order($table::id);
                Ok(query.select(($table::id, $table::key, $table::deleted)).load(conn)?)
            }

            fn update_type(
                conn: &mut Conn,
                id: $id,
                attributes: &TypeAttributes,
                stamp: AuditStamp<'_>,
            ) -> Result<()> {
                let audit = audit_columns!($table, modified stamp);
                let changes = (assign_attributes!($table, attributes), audit);
                diesel::update($table::table.find(id)).set(changes).execute(conn)?;
                Ok(())
            }

            fn is_in_use(conn: &mut Conn, $type_id: $id) -> Result<bool> {
                let query = diesel::select($is_referenced);
                Ok(with_backend!(conn => query.get_result(conn))?)
            }
        }
    };
}

impl_type_entity!(ModuleType {
    id: ModuleTypeId,
    table: module_types,
    display_name: "Software module type",
    extra_columns: [min_artifacts, max_assignments],
    extra_fields: &[define_field("maxAssignments", "max_assignments", FieldType::Number)],
    is_referenced: |id| exists(modules::table.filter(modules::type_id.eq(id)))
        .or(exists(set_type_slots::table.filter(set_type_slots::module_type_id.eq(id)))),
});

impl_type_entity!(SetType {
    id: SetTypeId,
    table: set_types,
    display_name: "Distribution set type",
    extra_columns: [],
    extra_fields: &[],
    is_referenced: |id| exists(sets::table.filter(sets::type_id.eq(id))),
});

impl_type_entity!(TargetType {
    id: TargetTypeId,
    table: target_types,
    display_name: "Target type",
    extra_columns: [],
    extra_fields: &[],
    is_referenced: |id| exists(targets::table.filter(targets::type_id.eq(id))),
});

pub fn insert_module_type(
    conn: &mut Conn,
    tenant: TenantId,
    attributes: &TypeAttributes,
    limits: ModuleTypeLimits,
    stamp: AuditStamp<'_>,
) -> Result<ModuleTypeId> {
    let row = (
        module_types::tenant_id.eq(tenant),
        assign_attributes!(module_types, attributes),
        module_types::min_artifacts.eq(limits.min_artifacts),
        module_types::max_assignments.eq(limits.max_assignments),
        audit_columns!(module_types, created stamp),
    );
    let insert = diesel::insert_into(module_types::table).values(row).returning(module_types::id);
    Ok(with_backend!(conn => insert.get_result(conn))?)
}

pub fn insert_set_type(
    conn: &mut Conn,
    tenant: TenantId,
    attributes: &TypeAttributes,
    stamp: AuditStamp<'_>,
) -> Result<SetTypeId> {
    let row = (
        set_types::tenant_id.eq(tenant),
        assign_attributes!(set_types, attributes),
        audit_columns!(set_types, created stamp),
    );
    let insert = diesel::insert_into(set_types::table).values(row).returning(set_types::id);
    Ok(with_backend!(conn => insert.get_result(conn))?)
}

pub fn insert_target_type(
    conn: &mut Conn,
    tenant: TenantId,
    attributes: &TypeAttributes,
    stamp: AuditStamp<'_>,
) -> Result<TargetTypeId> {
    let row = (
        target_types::tenant_id.eq(tenant),
        assign_attributes!(target_types, attributes),
        audit_columns!(target_types, created stamp),
    );
    let insert = diesel::insert_into(target_types::table).values(row).returning(target_types::id);
    Ok(with_backend!(conn => insert.get_result(conn))?)
}

pub fn set_module_type_limits(
    conn: &mut Conn,
    id: ModuleTypeId,
    limits: ModuleTypeLimits,
) -> Result<()> {
    let changes = (
        module_types::min_artifacts.eq(limits.min_artifacts),
        module_types::max_assignments.eq(limits.max_assignments),
    );
    diesel::update(module_types::table.find(id)).set(changes).execute(conn)?;
    Ok(())
}

pub fn load_module_type_constraints(
    conn: &mut Conn,
    types: impl IntoIterator<Item = SetTypeId>,
) -> Result<HashMap<SetTypeId, Vec<ModuleTypeConstraint>>> {
    let rows: Vec<(SetTypeId, ModuleTypeId, String, bool, i32)> = set_type_slots::table
        .inner_join(module_types::table)
        .filter(set_type_slots::set_type_id.in_list(types))
        .select((
            set_type_slots::set_type_id,
            module_types::id,
            module_types::key,
            set_type_slots::mandatory,
            module_types::max_assignments,
        ))
        .order(module_types::id)
        .load(conn)?;
    Ok(group_by_key(rows.into_iter().map(
        |(set_type, module_type, key, mandatory, max_assignments)| {
            (
                set_type,
                ModuleTypeConstraint {
                    module_type,
                    key,
                    mandatory,
                    capacity: max_assignments.unsigned_abs() as usize,
                },
            )
        },
    )))
}

/// Adds a module type to a set type as mandatory or optional. `None` for `mandatory` removes it.
pub fn set_module_type_constraint(
    conn: &mut Conn,
    set_type_id: SetTypeId,
    module_type_id: ModuleTypeId,
    mandatory: Option<bool>,
) -> Result<()> {
    diesel::delete(set_type_slots::table.find((set_type_id, module_type_id))).execute(conn)?;
    if let Some(mandatory) = mandatory {
        let row = (
            set_type_slots::set_type_id.eq(set_type_id),
            set_type_slots::module_type_id.eq(module_type_id),
            set_type_slots::mandatory.eq(mandatory),
        );
        diesel::insert_into(set_type_slots::table).values(row).execute(conn)?;
    }
    Ok(())
}

pub fn list_compatible_set_types(conn: &mut Conn, id: TargetTypeId) -> Result<Vec<SetTypeId>> {
    let rows = compatible_types::table.filter(compatible_types::target_type_id.eq(id));
    Ok(rows.select(compatible_types::set_type_id).load::<SetTypeId>(conn)?)
}

pub fn set_compatibility(
    conn: &mut Conn,
    target_type_id: TargetTypeId,
    set_type_id: SetTypeId,
    compatible: bool,
) -> Result<()> {
    if compatible {
        let row = (
            compatible_types::target_type_id.eq(target_type_id),
            compatible_types::set_type_id.eq(set_type_id),
        );
        let insert = diesel::insert_into(compatible_types::table).values(row);
        with_backend!(conn => insert.on_conflict_do_nothing().execute(conn))?;
    } else {
        diesel::delete(compatible_types::table.find((target_type_id, set_type_id)))
            .execute(conn)?;
    }
    Ok(())
}

pub fn delete_compatibility_rows(conn: &mut Conn, id: SetTypeId) -> Result<()> {
    let rows = compatible_types::table.filter(compatible_types::set_type_id.eq(id));
    diesel::delete(rows).execute(conn)?;
    Ok(())
}

/// Builds an SQL condition that matches the targets compatible with `set`. A target without a type
/// is compatible with every set.
pub(in crate::store) fn build_compatibility_condition(
    set: DistributionSetId,
) -> QueryBuilder<'static> {
    QueryBuilder::new("(targets.type_id IS NULL OR targets.type_id IN (SELECT target_type_id")
        .push_sql(" FROM compatible_types JOIN sets ON sets.type_id = set_type_id WHERE sets.id = ")
        .bind_int(set)
        .push_sql("))")
}

impl Scope {
    pub fn filter_by_compatible_set(self, set: DistributionSetId) -> Self {
        Self(self.0.push_sql(" AND ").append_fragment(build_compatibility_condition(set)))
    }
}

/// Returns the subset of `targets` that is incompatible with `set`, in ascending id order.
pub fn find_incompatible_targets(
    conn: &mut Conn,
    set: DistributionSetId,
    targets: &[TargetId],
) -> Result<Vec<TargetId>> {
    QueryBuilder::new("SELECT id FROM targets WHERE id")
        .with_statement_cache()
        .append_in_list(targets.iter().copied())
        .push_sql(" AND NOT ")
        .append_fragment(build_compatibility_condition(set))
        .push_sql(" ORDER BY id")
        .load_ids(conn)
}
