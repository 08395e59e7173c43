//! Imports targets and their actions.

use super::Importer;
use super::hawkbit_client::HawkbitClient;
use crate::client::Link;
use crate::client::management::{Page, ResourceRef};
use crate::domain::action::ImportedAction;
use crate::domain::action::spec::ActionType;
use crate::domain::action::state::Status;
use crate::domain::action::status_history::SERVER_PREFIX;
use crate::domain::attributes::Attributes;
use crate::domain::audit::AuditFields;
use crate::domain::ids::ActionId;
use crate::domain::maintenance_window::WindowSpec;
use crate::domain::retry::failure_cause::AttemptMessages;
use crate::domain::target::{AutoConfirm, ImportedTargetState};
use crate::domain::time::Timestamp;
use crate::domain::update_status::UpdateStatus;
use crate::service::assignments::AssignmentOptions;
use crate::service::hawkbit_import::targets::{self, ImportedTarget, ImportedTargetDetails};
use crate::service::metadata::Pair;
use crate::service::targets::TargetInput;
use anyhow::{Context, Result, anyhow, ensure};
use futures_util::{StreamExt, stream};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use std::collections::HashSet;

const MAX_CONCURRENT_FETCHES: usize = 8;
const MAX_IDS_PER_QUERY: usize = 100;
/// The number of status entries of a failed action that are read to classify the failure cause.
const MAX_STATUS_ENTRIES: usize = 50;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Target {
    #[serde(flatten)]
    input: TargetInput,
    update_status: UpdateStatus,
    last_controller_request_at: Option<Timestamp>,
    installed_at: Option<Timestamp>,
    auto_confirm_active: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    id: ActionId,
    status: Status,
    force_type: Option<ActionType>,
    force_time: Option<Timestamp>,
    weight: Option<i32>,
    maintenance_window: Option<WindowSpec>,
    last_status_code: Option<i32>,
    #[serde(flatten)]
    audit: AuditFields,
    #[serde(rename = "_links")]
    links: ActionLinks,
    #[serde(skip)]
    messages: Vec<String>,
}

impl Action {
    fn can_install(&self) -> bool {
        matches!(self.status, Status::Running | Status::Retrieved | Status::WaitForConfirmation)
    }
}

#[derive(Deserialize)]
struct ActionLinks {
    distributionset: Link,
}

#[derive(Deserialize)]
struct StatusEntry {
    messages: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AutoConfirmStatus {
    initiator: Option<String>,
    remark: Option<String>,
    activated_at: Option<Timestamp>,
}

/// The sub-resources of a hawkBit target.
struct TargetSubresources {
    attributes: Option<Attributes>,
    metadata: Page<Pair>,
    tags: Option<Vec<ResourceRef>>,
    installed_set: Option<ResourceRef>,
    confirmation: Option<AutoConfirmStatus>,
    actions: Vec<Action>,
}

impl Target {
    fn controller_id(&self) -> &str {
        self.input.controller_id.as_deref().unwrap_or_default()
    }

    async fn fetch_subresources(&self, hawkbit: &HawkbitClient) -> Result<TargetSubresources> {
        const PATH_SEGMENT_ENCODE_SET: &percent_encoding::AsciiSet =
            &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        let path = format!(
            "targets/{}",
            utf8_percent_encode(self.controller_id(), PATH_SEGMENT_ENCODE_SET)
        );
        let mut actions: Vec<Action> = Vec::new();
        // `targets/{id}/actions` omits the distribution set links, so fetch the actions by id.
        for chunk in hawkbit
            .list_items::<ResourceRef>(&format!("{path}/actions"), "")
            .await?
            .chunks(MAX_IDS_PER_QUERY)
        {
            let ids = Vec::from_iter(chunk.iter().map(|action| action.id.to_string())).join(",");
            actions.extend(
                hawkbit
                    .list_items("actions", &format!("representation=full&q=id=in=({ids})"))
                    .await?,
            );
        }
        let newest = actions.iter_mut().rfind(|action| action.status != Status::Scheduled);
        if let Some(failed) = newest.filter(|action| action.status == Status::Error) {
            let history_path = format!(
                "{path}/actions/{}/status?sort=id:DESC&limit={MAX_STATUS_ENTRIES}",
                failed.id
            );
            let entries = hawkbit.get_json::<Page<StatusEntry>>(&history_path).await?.content;
            let lines = entries.into_iter().rev().flat_map(|entry| entry.messages).flatten();
            let is_server_message = |line: &str| {
                line.starts_with(SERVER_PREFIX) || line.starts_with("Device reported status code")
            };
            failed.messages = lines.filter(|line| !is_server_message(line)).collect();
        }
        Ok(TargetSubresources {
            actions,
            // Read after the actions, so that an update that completes in between is not lost.
            installed_set: hawkbit.get_json(&format!("{path}/installedDS")).await?,
            attributes: hawkbit.get_json(&format!("{path}/attributes")).await?,
            metadata: hawkbit.get_json(&format!("{path}/metadata")).await?,
            tags: hawkbit.get_json(&format!("{path}/tags")).await?,
            confirmation: match self.auto_confirm_active {
                Some(true) => hawkbit.get_json(&format!("{path}/autoConfirm")).await?,
                _ => None,
            },
        })
    }
}

impl Importer<'_> {
    pub(super) async fn import_targets(&mut self) -> Result<()> {
        let hawkbit = self.hawkbit;
        let mut seen_ids = HashSet::new();
        let mut offset = 0;
        loop {
            let Page { content, total } = hawkbit.get_page::<Target>("targets", "", offset).await?;
            if content.is_empty() {
                if seen_ids.len() != total {
                    self.report.record_failure(
                        "targets",
                        "targets were created or deleted during the import, so paging may have skipped others",
                    );
                }
                break;
            }
            offset += content.len();
            ensure!(
                content.iter().all(|target| target.input.security_token.is_some()),
                "hawkBit omitted securityToken; the user needs READ_TARGET_SECURITY_TOKEN"
            );
            // A concurrent registration shifts the pages, so a target can appear on two of them.
            let new_targets: Vec<Target> = content
                .into_iter()
                .filter(|target| seen_ids.insert(target.controller_id().to_owned()))
                .collect();
            let fetches = stream::iter(new_targets)
                .map(async |target| (target.fetch_subresources(hawkbit).await, target));
            let mut fetches = fetches.buffer_unordered(MAX_CONCURRENT_FETCHES);
            let mut imported_targets = Vec::new();
            while let Some((subresources, target)) = fetches.next().await {
                let label = format!("target {}", target.controller_id());
                let result = match subresources {
                    Ok(subresources) => self.convert_target(target, subresources).await,
                    Err(error) => Err(error),
                };
                imported_targets.extend(self.report.record_result(label, result)?);
            }
            self.save_targets(imported_targets)?;
            (self.on_progress)("targets", offset, total);
        }
        for controller_id in targets::find_orphaned_targets(self.app, self.actor, &seen_ids)? {
            self.report.record_orphan(format!("target {controller_id}"));
        }
        Ok(())
    }

    fn save_targets(&mut self, imported_targets: Vec<ImportedTarget>) -> Result<()> {
        let target_count = imported_targets.len();
        let outcome = targets::import_targets(self.app, self.actor, imported_targets)?;
        self.report.add_imported_count("targets", target_count - outcome.locally_modified.len());
        self.report.add_imported_count("actions", outcome.action_count);
        for controller_id in outcome.locally_modified {
            self.report.record_item("targets", format!("target {controller_id}"), true);
        }
        for (controller_id, id) in outcome.id_conflicts {
            self.report.record_failure(
                format!("action {id} of target {controller_id}"),
                "the action id is unavailable in Harrier",
            );
        }
        Ok(())
    }

    async fn convert_target(
        &mut self,
        target: Target,
        subresources: TargetSubresources,
    ) -> Result<ImportedTarget> {
        let mut actions = Vec::new();
        let mut has_missing_action = false;
        for action in
            subresources.actions.into_iter().filter(|action| action.status != Status::Scheduled)
        {
            let label = format!("action {} of target {}", action.id, target.controller_id());
            let can_install = action.can_install();
            let result = if can_install && has_missing_action {
                // The missing action may be a required migration step.
                Err(anyhow!("the action is queued after an action that was not imported"))
            } else {
                self.convert_action(action).await
            };
            has_missing_action |= can_install && result.is_err();
            actions.extend(self.report.record_result(label, result)?);
        }
        let installed = match subresources.installed_set {
            Some(set) => Some((
                self.get_or_import_set(set.id).await?.item.id,
                target.installed_at.unwrap_or(Timestamp::EPOCH),
            )),
            None => None,
        };
        let state = ImportedTargetState {
            status: target.update_status,
            installed,
            request_attributes: target.input.request_attributes.unwrap_or(false),
            auto_confirm: subresources.confirmation.map(|confirmation| AutoConfirm {
                initiator: confirmation.initiator,
                remark: confirmation.remark,
                activated_at: confirmation.activated_at.unwrap_or(Timestamp::EPOCH),
            }),
            actions,
        };
        let tags = subresources.tags.into_iter().flatten();
        let details = ImportedTargetDetails {
            polled_at: target.last_controller_request_at,
            attributes: subresources.attributes.unwrap_or_default(),
            tags: tags.filter_map(|tag| self.types.target_tags.get(&tag.id).copied()).collect(),
            state,
        };
        let target_type =
            target.input.target_type.map(|id| self.types.target_types.map_hawkbit_id(id.0));
        let input = TargetInput { target_type: target_type.transpose()?, ..target.input };
        Ok(ImportedTarget::new(input, subresources.metadata.content, details)?)
    }

    async fn convert_action(&mut self, action: Action) -> Result<ImportedAction> {
        let now = self.app.now();
        let set_id =
            action.links.distributionset.href.rsplit('/').next().and_then(|id| id.parse().ok());
        let set = self
            .get_or_import_set(set_id.context("the action's distributionset link has no valid id")?)
            .await?;
        let can_install = action.can_install();
        ensure!(
            set.is_complete || !can_install,
            "the distribution set is incomplete and must not be offered"
        );
        let options = AssignmentOptions {
            force_type: action.force_type,
            forcetime: action.force_time,
            weight: action.weight,
            maintenance_window: action.maintenance_window,
            ..AssignmentOptions::default()
        };
        // A maintenance window with no future occurrence is an error only if `can_install`.
        let spec = match options.build_action_spec(&set.item, now) {
            Err(_) if !can_install => AssignmentOptions { maintenance_window: None, ..options }
                .build_action_spec(&set.item, now),
            spec => spec,
        };
        Ok(ImportedAction {
            id: action.id,
            spec: spec?,
            status: action.status,
            messages: AttemptMessages {
                details: action.messages,
                last_code: action.last_status_code,
            },
            audit: action.audit,
        })
    }
}
