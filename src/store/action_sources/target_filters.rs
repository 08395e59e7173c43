//! Saved target filters.

use crate::domain::action_source::SourceStatus;
use crate::domain::action_source_details::ActionSourceDetails;
use crate::domain::audit::{AuditFields, AuditStamp};
use crate::domain::ids::{DistributionSetId, FilterId, SourceId, TenantId};
use crate::domain::target_filter::{TargetFilter, TargetFilterFields};
use crate::store::database::with_backend;
use crate::store::entity::{Entity, Scope};
use crate::store::schema::target_filters;
use crate::store::sql::column_mapping::map_columns;
use crate::store::sql::fiql_compiler::{FieldType, Relation, define_field};
use crate::store::sql::in_list::InListMethods;
use crate::store::sql::list_query::{AUDIT_FIELDS, ID_FIELD, ListSchema};
use crate::store::sql::type_mapping::audit_columns;
use crate::store::{Conn, Result};
use diesel::prelude::*;

map_columns! {
    TargetFilterFields in target_filters {
        name: String,
        query: String,
        source_id: Option<SourceId>,
    }

    #[derive(Insertable, AsChangeset)]
    struct FilterFieldsRow;
}

const SET: Relation = Relation {
    table: "sources JOIN sets ON sets.id = set_id AND status <> 'deleted'",
    inner: "sources.id",
    outer: "target_filters.source_id",
};

impl Entity for TargetFilter {
    type Id = FilterId;
    const DISPLAY_NAME: &'static str = "Target filter";
    const LIST_SCHEMA: ListSchema = ListSchema::new(
        "target_filters",
        &[
            ID_FIELD,
            &[
                define_field("name", "name", FieldType::Text),
                SET.define_field("autoAssignDistributionSet.name", "sets.name", FieldType::Text),
                SET.define_field(
                    "autoAssignDistributionSet.version",
                    "sets.version",
                    FieldType::Text,
                ),
            ],
            AUDIT_FIELDS,
        ],
    );

    fn id(&self) -> FilterId {
        self.id
    }

    fn load_by_ids(conn: &mut Conn, ids: &[FilterId]) -> Result<Vec<Self>> {
        let rows: Vec<(FilterId, TargetFilterFields, AuditFields)> = target_filters::table
            .filter(target_filters::id.in_list(ids.iter().copied()))
            .select((
                target_filters::id,
                TargetFilterFields::as_select(),
                audit_columns!(target_filters),
            ))
            .load(conn)?;
        let source_ids: Vec<SourceId> =
            rows.iter().filter_map(|(_, fields, _)| fields.source_id).collect();
        let mut sources = ActionSourceDetails::load_by_ids(conn, &source_ids)?;
        sources.retain(|details| details.source.status != SourceStatus::Deleted);
        let filters = rows.into_iter().map(|(id, fields, audit)| {
            let auto_assignment =
                sources.iter().find(|details| Some(details.id()) == fields.source_id).cloned();
            Self { id, fields, auto_assignment, audit }
        });
        Ok(filters.collect())
    }
}

impl Scope {
    pub fn filter_by_auto_assigned_set(self, set: DistributionSetId) -> Self {
        let sources =
            " AND source_id IN (SELECT id FROM sources WHERE status <> 'deleted' AND set_id = ";
        Self(self.0.push_sql(sources).bind_int(set).push_sql(")"))
    }
}

pub fn insert_target_filter(
    conn: &mut Conn,
    tenant: TenantId,
    fields: &TargetFilterFields,
    stamp: AuditStamp<'_>,
) -> Result<FilterId> {
    let row = (
        target_filters::tenant_id.eq(tenant),
        FilterFieldsRow::from(fields),
        audit_columns!(target_filters, created stamp),
    );
    let insert =
        diesel::insert_into(target_filters::table).values(row).returning(target_filters::id);
    Ok(with_backend!(conn => insert.get_result(conn))?)
}

pub fn update_target_filter(
    conn: &mut Conn,
    id: FilterId,
    fields: &TargetFilterFields,
    stamp: AuditStamp<'_>,
) -> Result<()> {
    let changes = (FilterFieldsRow::from(fields), audit_columns!(target_filters, modified stamp));
    diesel::update(target_filters::table.find(id)).set(changes).execute(conn)?;
    Ok(())
}
