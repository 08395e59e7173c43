//! Tags of targets and distribution sets.

use super::database::with_backend;
use super::entity::{Entity, Scope};
use super::schema::{set_tags, target_tags};
use super::sql::fiql_compiler::{Field, FieldType, Relation, define_field};
use super::sql::in_list::InListMethods;
use super::sql::list_query::{AUDIT_FIELDS, ID_FIELD, ListSchema, NAMED_FIELDS};
use super::sql::query_builder::QueryBuilder;
use super::sql::type_mapping::audit_columns;
use super::targets::change_queue;
use super::{Conn, Result};
use crate::domain::audit::{AuditFields, AuditStamp};
use crate::domain::ids::{TagId, TargetId, TenantId};
use crate::domain::tag::{Tag, TagFields, TagKind, Taggable};
use diesel::prelude::*;

const COLOUR_FIELD: &[Field] = &[define_field("colour", "colour", FieldType::Text)];
const TAGGED_SET: Relation = Relation {
    table: "tagged_sets JOIN sets ON sets.id = set_id",
    inner: "tag_id",
    outer: "set_tags.id",
};
const TARGET_TAG_SCHEMA: ListSchema =
    ListSchema::new("target_tags", &[ID_FIELD, NAMED_FIELDS, COLOUR_FIELD, AUDIT_FIELDS]);
const SET_TAG_SCHEMA: ListSchema = ListSchema::new(
    "set_tags",
    &[
        ID_FIELD,
        NAMED_FIELDS,
        COLOUR_FIELD,
        &[
            TAGGED_SET.define_field("distributionSet.id", "set_id", FieldType::Number),
            TAGGED_SET.define_field("distributionSet.name", "sets.name", FieldType::Text),
        ],
        AUDIT_FIELDS,
    ],
);

/// The table that links tags to their owners. Its `column` references a row of `owner_table`.
struct JoinTable {
    table: &'static str,
    column: &'static str,
    owner_table: &'static str,
}

fn get_join_table(kind: TagKind) -> JoinTable {
    match kind {
        TagKind::Target => {
            JoinTable { table: "tagged_targets", column: "target_id", owner_table: "targets" }
        }
        TagKind::DistributionSet => {
            JoinTable { table: "tagged_sets", column: "set_id", owner_table: "sets" }
        }
    }
}

/// Evaluates `$query` with `$table` as the alias of the tag table for `$kind`.
macro_rules! with_tag_table {
    ($kind:expr, $table:ident => $query:expr) => {
        match $kind {
            TagKind::Target => {
                use target_tags as $table;
                $query
            }
            TagKind::DistributionSet => {
                use set_tags as $table;
                $query
            }
        }
    };
}

macro_rules! assign_tag_fields {
    ($table:ident, $fields:expr) => {
        (
            $table::name.eq(&$fields.name),
            $table::description.eq(&$fields.description),
            $table::colour.eq(&$fields.colour),
        )
    };
}

impl<On: Taggable> Entity for Tag<On> {
    type Id = TagId;
    const DISPLAY_NAME: &'static str = "Tag";
    const LIST_SCHEMA: ListSchema = match On::TAG_KIND {
        TagKind::Target => TARGET_TAG_SCHEMA,
        TagKind::DistributionSet => SET_TAG_SCHEMA,
    };

    fn id(&self) -> TagId {
        self.id
    }

    fn load_by_ids(conn: &mut Conn, ids: &[TagId]) -> Result<Vec<Self>> {
        let rows: Vec<(TagId, TagFields, AuditFields)> = with_tag_table!(On::TAG_KIND, tags => {
            let fields = (tags::name, tags::description, tags::colour);
            let query = tags::table.filter(tags::id.in_list(ids.iter().copied()));
            query.select((tags::id, fields, audit_columns!(tags))).order(tags::id).load(conn)?
        });
        Ok(rows.into_iter().map(|(id, fields, audit)| Self::new(id, fields, audit)).collect())
    }
}

impl Scope {
    pub fn filter_by_tag<On: Taggable>(self, tag: &Tag<On>) -> Self {
        let JoinTable { table, column, .. } = get_join_table(On::TAG_KIND);
        let subquery = [" AND id IN (SELECT ", column, " FROM ", table, " WHERE tag_id = "];
        Self(self.0.push_parts(subquery).bind_int(tag.id).push_sql(")"))
    }
}

pub fn insert_tag<On: Taggable>(
    conn: &mut Conn,
    tenant: TenantId,
    fields: &TagFields,
    stamp: AuditStamp<'_>,
) -> Result<TagId> {
    with_tag_table!(On::TAG_KIND, tags => {
        let audit = audit_columns!(tags, created stamp);
        let row = (tags::tenant_id.eq(tenant), assign_tag_fields!(tags, fields), audit);
        let insert = diesel::insert_into(tags::table).values(row).returning(tags::id);
        Ok(with_backend!(conn => insert.get_result(conn))?)
    })
}

pub fn update_tag<On: Taggable>(
    conn: &mut Conn,
    id: TagId,
    fields: &TagFields,
    stamp: AuditStamp<'_>,
) -> Result<()> {
    with_tag_table!(On::TAG_KIND, tags => {
        let changes = (assign_tag_fields!(tags, fields), audit_columns!(tags, modified stamp));
        diesel::update(tags::table.find(id)).set(changes).execute(conn)?
    });
    Ok(())
}

pub fn list_owner_tags<On: Taggable>(conn: &mut Conn, owner: On::Id) -> Result<Vec<Tag<On>>> {
    let JoinTable { table, column, .. } = get_join_table(On::TAG_KIND);
    let select = QueryBuilder::from_parts(["SELECT tag_id FROM ", table, " WHERE ", column, " = "]);
    let ids: Vec<TagId> = select.bind_int(owner).load_ids(conn)?;
    Tag::load_by_ids(conn, &ids)
}

/// Assigns `tag` to `owners` if `is_tagged` is true, otherwise unassigns it. The caller must have
/// locked `owners`.
pub fn set_tag_assignments<On: Taggable>(
    conn: &mut Conn,
    tag: TagId,
    owners: Vec<On::Id>,
    is_tagged: bool,
) -> Result<()> {
    let JoinTable { table, column, owner_table } = get_join_table(On::TAG_KIND);
    let ids = owners.iter().copied();
    let statement = if is_tagged {
        QueryBuilder::from_parts(["INSERT INTO ", table, " (", column, ", tag_id) SELECT id, "])
            .bind_int(tag)
            .push_parts([" FROM ", owner_table, " WHERE id"])
            .append_in_list(ids)
            .push_sql(" ON CONFLICT DO NOTHING")
    } else {
        QueryBuilder::from_parts(["DELETE FROM ", table, " WHERE tag_id = "])
            .bind_int(tag)
            .push_parts([" AND ", column])
            .append_in_list(ids)
    };
    statement.execute_statement(conn)?;
    match On::TAG_KIND {
        TagKind::Target => {
            change_queue::enqueue_targets(conn, owners.into_iter().map(|id| TargetId(id.into())))
        }
        TagKind::DistributionSet => Ok(()),
    }
}
