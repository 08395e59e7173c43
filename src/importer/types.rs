//! Imports the types and tags that software modules, distribution sets and targets reference.

use super::Importer;
use super::hawkbit_client::INCLUDE_DELETED_QUERY;
use crate::client::management::ResourceRef;
use crate::domain::catalog::types::TypeAttributes;
use crate::domain::ids::{ModuleTypeId, SetTypeId, TagId, TargetTypeId};
use crate::domain::tag::TagFields;
use crate::domain::target_record::Target;
use crate::service::hawkbit_import::catalog;
use crate::service::{self, Actor, App};
use anyhow::{Context, Result};
use serde::Deserialize;
use std::collections::HashMap;

/// Maps the hawkBit id or the key of each imported type to its Harrier id.
pub struct TypeIdMap<Id>(Vec<ImportedType<Id>>);

struct ImportedType<Id> {
    hawkbit_id: i64,
    key: String,
    id: Id,
}

#[derive(Default)]
pub struct TypeMappings {
    pub module_types: TypeIdMap<ModuleTypeId>,
    pub set_types: TypeIdMap<SetTypeId>,
    pub target_types: TypeIdMap<TargetTypeId>,
    pub target_tags: HashMap<i64, TagId>,
}

impl<Id> Default for TypeIdMap<Id> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<Id: Copy> TypeIdMap<Id> {
    pub fn map_hawkbit_id(&self, id: i64) -> Result<Id> {
        let entry = self.0.iter().find(|entry| entry.hawkbit_id == id);
        entry.map(|entry| entry.id).with_context(|| format!("the type {id} was not imported"))
    }

    pub fn get_id_by_key(&self, key: &str) -> Result<Id> {
        let entry = self.0.iter().find(|entry| entry.key == key);
        entry.map(|entry| entry.id).with_context(|| format!("the type {key} was not imported"))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HawkbitType {
    id: i64,
    #[serde(flatten)]
    attributes: TypeAttributes,
    min_artifacts: Option<i32>,
    max_assignments: Option<i32>,
}

#[derive(Deserialize)]
struct Tag {
    id: i64,
    #[serde(flatten)]
    fields: TagFields,
}

impl Importer<'_> {
    pub(super) async fn import_types(&mut self) -> Result<()> {
        let hawkbit = self.hawkbit;
        let app = self.app;
        let actor = self.actor;
        self.types.module_types = self
            .import_type_collection("softwaremoduletypes", async |_, hawkbit_type| {
                let min_artifacts = hawkbit_type.min_artifacts.unwrap_or(0);
                let max_assignments = hawkbit_type.max_assignments.unwrap_or(1);
                Ok(catalog::import_module_type(
                    app,
                    actor,
                    &hawkbit_type.attributes,
                    min_artifacts,
                    max_assignments,
                )?)
            })
            .await?;
        self.types.set_types = self
            .import_type_collection("distributionsettypes", async |mappings, hawkbit_type| {
                let mut constraints = Vec::new();
                for (subpath, mandatory) in
                    [("mandatorymoduletypes", true), ("optionalmoduletypes", false)]
                {
                    let path = format!("distributionsettypes/{}/{subpath}", hawkbit_type.id);
                    for ResourceRef { id } in hawkbit.get_json::<Vec<ResourceRef>>(&path).await? {
                        constraints.push((mappings.module_types.map_hawkbit_id(id)?, mandatory));
                    }
                }
                Ok(catalog::import_set_type(app, actor, &hawkbit_type.attributes, &constraints)?)
            })
            .await?;
        self.types.target_types = self
            .import_type_collection("targettypes", async |mappings, hawkbit_type| {
                let path =
                    format!("targettypes/{}/compatibledistributionsettypes", hawkbit_type.id);
                let set_types: Vec<ResourceRef> = hawkbit.get_json(&path).await?;
                let compatible =
                    set_types.iter().map(|set_type| mappings.set_types.map_hawkbit_id(set_type.id));
                let compatible = compatible.collect::<Result<Vec<_>>>()?;
                Ok(catalog::import_target_type(app, actor, &hawkbit_type.attributes, &compatible)?)
            })
            .await?;
        self.types.target_tags =
            self.import_tags("targettags", catalog::import_tag::<Target>).await?;
        Ok(())
    }

    async fn import_type_collection<Id>(
        &mut self,
        path: &str,
        import_type: impl AsyncFn(&TypeMappings, &HawkbitType) -> Result<Id>,
    ) -> Result<TypeIdMap<Id>> {
        let mut ids = TypeIdMap::default();
        for hawkbit_type in
            self.hawkbit.list_items::<HawkbitType>(path, INCLUDE_DELETED_QUERY).await?
        {
            let result = import_type(&self.types, &hawkbit_type).await;
            if let Some(id) = self
                .report
                .record_result(format!("type {}", hawkbit_type.attributes.key), result)?
            {
                ids.0.push(ImportedType {
                    hawkbit_id: hawkbit_type.id,
                    key: hawkbit_type.attributes.key,
                    id,
                });
            }
        }
        self.report.add_imported_count("types", ids.0.len());
        Ok(ids)
    }

    /// Imports the tags listed at `path` and returns a map from hawkBit id to Harrier id.
    pub(super) async fn import_tags(
        &mut self,
        path: &str,
        import_tag: impl Fn(&App, &Actor, &TagFields) -> service::Result<TagId>,
    ) -> Result<HashMap<i64, TagId>> {
        let mut ids = HashMap::new();
        for Tag { id, fields } in self.hawkbit.list_items(path, "").await? {
            let result = import_tag(self.app, self.actor, &fields).map_err(Into::into);
            ids.extend(
                self.report
                    .record_result(format!("tag {}", fields.name), result)?
                    .map(|tag| (id, tag)),
            );
        }
        self.report.add_imported_count("tags", ids.len());
        Ok(ids)
    }
}
