//! Loads and lists rollouts, rollout groups and auto-assignments.

use crate::domain::action_source::rollout_group::RolloutGroup;
use crate::domain::action_source::{self, ActionSource, SourceStatus};
use crate::domain::action_source_details::ActionSourceDetails;
use crate::domain::ids::{DistributionSetId, GroupId, SourceId};
use crate::domain::pagination::{ListParams, Page, SoftDeletedMode};
use crate::domain::string_enum::StringEnum;
use crate::store::catalog::distribution_sets::{self, define_set_fields};
use crate::store::entity::{Entity, Scope};
use crate::store::sql::fiql_compiler::{FieldType, define_field};
use crate::store::sql::list_query::{AUDIT_FIELDS, ID_FIELD, ListSchema, NAMED_FIELDS};
use crate::store::sql::query_builder::QueryBuilder;
use crate::store::{Conn, FiqlVariables, Result};

impl Entity for ActionSourceDetails {
    type Id = SourceId;
    const DISPLAY_NAME: &'static str = "Rollout or auto-assignment";
    const LIST_SCHEMA: ListSchema = ListSchema::new(
        "sources",
        &[
            ID_FIELD,
            NAMED_FIELDS,
            &[define_field("status", "status", FieldType::Enum(SourceStatus::NAMES))],
            &define_set_fields("sources.set_id"),
            AUDIT_FIELDS,
        ],
    );

    fn id(&self) -> SourceId {
        self.source.id
    }

    fn load_by_ids(conn: &mut Conn, ids: &[SourceId]) -> Result<Vec<Self>> {
        let sources = super::load_sources_with_groups(conn, ids)?;
        let names = distribution_sets::load_set_names(
            conn,
            sources.iter().map(|source| source.deployment.action_spec.set),
        )?;
        let get_set_name = |source: &ActionSource| {
            names.get(&source.deployment.action_spec.set).cloned().unwrap_or_default()
        };
        Ok(sources
            .into_iter()
            .map(|source| Self { set_name: get_set_name(&source), source })
            .collect())
    }
}

impl Scope {
    pub fn filter_sources_by_kind(
        self,
        kind: action_source::ActionSourceKind,
        mode: SoftDeletedMode,
    ) -> Self {
        Self(self.0.push_sql(" AND kind = ").bind_text(kind.as_str()).push_sql(match mode {
            SoftDeletedMode::Exclude => " AND status <> 'deleted'",
            SoftDeletedMode::Include => "",
            SoftDeletedMode::Only => " AND status = 'deleted'",
        }))
    }

    pub fn filter_by_set(self, set: DistributionSetId) -> Self {
        Self(self.0.push_sql(" AND set_id = ").bind_int(set))
    }
}

const GROUP_LIST_SCHEMA: ListSchema = ListSchema::new("rollout_groups", &[ID_FIELD, NAMED_FIELDS]);

pub fn list_rollout_groups(
    conn: &mut Conn,
    rollout: &ActionSource,
    params: &ListParams,
    variables: FiqlVariables,
) -> Result<Page<RolloutGroup>> {
    let load = |_: &mut Conn, ids: &[GroupId]| {
        Ok(rollout.groups.iter().filter(|group| ids.contains(&group.id)).cloned().collect())
    };
    GROUP_LIST_SCHEMA.load_page(
        conn,
        QueryBuilder::new("source_id = ").bind_int(rollout.id),
        params,
        variables,
        load,
        |group| group.id,
    )
}
