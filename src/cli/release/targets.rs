//! Determines which targets a new rollout would have, without creating it.

use crate::client::management::{ResourceRef, SetType, Target};
use crate::client::{ManagementClient, encode_fiql_query};
use crate::domain::action_source::partition::partition_targets;
use crate::domain::action_source::rollout_group::GroupDefinition;
use crate::domain::ids::TargetId;
use anyhow::{Context, Result};
use std::collections::{HashMap, HashSet};

/// The targets that match a query, and whose type is compatible with a distribution set type.
pub struct MatchingTargets<'a> {
    api: &'a ManagementClient,
    query: &'a str,
    /// Selects the targets that match `query` but are incompatible. `None` if no type is.
    incompatible_query: Option<String>,
    pub target_count: u64,
}

impl<'a> MatchingTargets<'a> {
    pub async fn load(api: &'a ManagementClient, query: &'a str, set_type: &str) -> Result<Self> {
        let count_targets = async |query: &str| {
            api.count_items("targets", &format!("limit=1&{}", encode_fiql_query(query))).await
        };
        let mut target_count =
            count_targets(query).await.context("cannot count the targets of --rollout")?;
        let mut incompatible_ids = Vec::new();
        for ResourceRef { id } in api.list_items::<ResourceRef>("targettypes", "").await? {
            let set_types: Vec<SetType> =
                api.get_json(&format!("targettypes/{id}/compatibledistributionsettypes")).await?;
            if set_types.iter().all(|compatible_type| compatible_type.key != set_type) {
                incompatible_ids.push(id.to_string());
            }
        }
        let incompatible_query = (!incompatible_ids.is_empty())
            .then(|| format!("({query});targetType.id=in=({})", incompatible_ids.join(",")));
        if let Some(query) = &incompatible_query {
            target_count = target_count.saturating_sub(count_targets(query).await?);
        }
        Ok(Self { api, query, incompatible_query, target_count })
    }

    /// Returns the target count of each of `groups`.
    pub async fn compute_group_sizes(&self, groups: &[GroupDefinition]) -> Result<Vec<u64>> {
        // The API does not return numeric target ids, so a target's index serves as its id.
        let group_queries: HashSet<&str> =
            groups.iter().filter_map(|group| group.query.as_deref()).collect();
        let mut target_count = self.target_count as i64;
        let mut matches_by_query: HashMap<&str, Vec<TargetId>> = HashMap::new();
        if !group_queries.is_empty() {
            let indices: HashMap<String, i64> =
                self.list_compatible_targets().await?.into_iter().zip(0..).collect();
            target_count = indices.len() as i64;
            for query in group_queries {
                let matches = self.list_controller_ids(query).await.with_context(|| {
                    format!("cannot list the targets of the group query {query:?}")
                })?;
                let ids = matches.iter().filter_map(|id| indices.get(id).copied().map(TargetId));
                matches_by_query.insert(query, ids.collect());
            }
        }
        let targets: Vec<_> = (0..target_count).map(TargetId).collect();
        let members = partition_targets(&targets, groups, |query| {
            anyhow::Ok(matches_by_query[query].clone())
        })?;
        Ok(members.iter().map(|members| members.len() as u64).collect())
    }

    async fn list_compatible_targets(&self) -> Result<Vec<String>> {
        let mut controller_ids = self.list_controller_ids(self.query).await?;
        if let Some(query) = &self.incompatible_query {
            let incompatible: HashSet<_> =
                self.list_controller_ids(query).await?.into_iter().collect();
            controller_ids.retain(|id| !incompatible.contains(id));
        }
        Ok(controller_ids)
    }

    /// Returns the controller ids of the targets that match `query`, in creation order.
    async fn list_controller_ids(&self, query: &str) -> Result<Vec<String>> {
        let targets: Vec<Target> =
            self.api.list_items("targets", &encode_fiql_query(query)).await?;
        Ok(targets.into_iter().map(|target| target.controller_id).collect())
    }
}
