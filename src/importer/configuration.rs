//! Imports settings, target filters and auto-assignments, and reports the unfinished rollouts.

use super::Importer;
use super::hawkbit_client::get_http_status;
use crate::client::management::Rollout;
use crate::domain::action::spec::ActionType;
use crate::domain::settings::Setting;
use crate::domain::string_enum::StringEnum;
use crate::service::action_sources::SourceInput;
use crate::service::assignments::AssignmentOptions;
use crate::service::hawkbit_import::target_filters;
use crate::service::settings;
use anyhow::Result;
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Deserialize)]
struct SettingValue {
    #[serde(default)]
    value: Value,
    global: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TargetFilter {
    name: String,
    query: String,
    auto_assign_distribution_set: Option<i64>,
    auto_assign_action_type: Option<ActionType>,
    auto_assign_weight: Option<i32>,
    confirmation_required: Option<bool>,
}

#[derive(Deserialize)]
struct AutoAssignment {
    #[serde(flatten)]
    input: SourceInput,
    #[serde(flatten)]
    options: AssignmentOptions,
    status: String,
}

impl TargetFilter {
    fn to_auto_assignment(&self) -> Option<AutoAssignment> {
        let input = SourceInput {
            name: self.name.clone(),
            description: None,
            distribution_set_id: self.auto_assign_distribution_set?.into(),
            target_filter_query: self.query.clone(),
            start_at: None,
            skip_reassigned_since: None,
            exclusion_queries: Vec::new(),
        };
        let options = AssignmentOptions {
            force_type: self.auto_assign_action_type,
            weight: self.auto_assign_weight,
            confirmation_required: self.confirmation_required,
            ..AssignmentOptions::default()
        };
        Some(AutoAssignment { input, options, status: "running".into() })
    }
}

impl Importer<'_> {
    /// Imports the tenant settings, including hawkBit's global defaults that differ from Harrier's.
    pub(super) async fn import_settings(&mut self) -> Result<()> {
        let remote_settings: BTreeMap<String, SettingValue> =
            self.hawkbit.get_json("system/configs").await?;
        let uses_gateway_token = remote_settings
            .get(Setting::GatewayTokens.as_str())
            .is_some_and(|setting| setting.value == true);
        if uses_gateway_token && !remote_settings.contains_key(Setting::GatewayKey.as_str()) {
            self.report
                .record_failure("the gateway token", "the user needs READ_GATEWAY_SECURITY_TOKEN");
        }
        for (name, SettingValue { value, global }) in remote_settings {
            let label = format!("setting {name}");
            match Setting::parse(&name) {
                Some(key) => {
                    let result = self.import_setting(key, value, &label);
                    self.report.record_result(label, result)?;
                }
                None if global => {}
                None => self
                    .report
                    .record_unsupported(format!("the {label}, which Harrier does not have")),
            }
        }
        Ok(())
    }

    fn import_setting(&mut self, key: Setting, value: Value, label: &str) -> Result<()> {
        let value = match (key, value.as_i64()) {
            (Setting::DefaultSetType, Some(id)) => {
                self.types.set_types.map_hawkbit_id(id)?.0.into()
            }
            _ if value.is_null() => key.default_value(),
            _ => value,
        };
        let local_setting = settings::get_setting(self.app, self.actor, key)?;
        let differs = local_setting.value != value;
        let is_kept = differs
            && local_setting.audit.is_some_and(|audit| audit.is_modified_by_user_or_device());
        if differs && !is_kept {
            settings::update_settings(self.app, self.actor, vec![(key, value)])?;
        }
        self.report.record_item("settings", label, is_kept);
        Ok(())
    }

    pub(super) async fn import_target_filters(&mut self) -> Result<()> {
        let filters: Vec<TargetFilter> = self.hawkbit.list_items("targetfilters", "").await?;
        let auto_assignments = match self.hawkbit.list_items("autoassignments", "").await {
            // Up to hawkBit 1.1, auto-assignments are fields of their target filters.
            Err(error) if get_http_status(&error) == Some(StatusCode::NOT_FOUND) => {
                filters.iter().filter_map(TargetFilter::to_auto_assignment).collect()
            }
            list_result => list_result?,
        };
        for TargetFilter { name, query, .. } in filters {
            let label = format!("filter {name}");
            let result = target_filters::import_filter(self.app, self.actor, name, query)
                .map_err(Into::into);
            if let Some(is_imported) = self.report.record_result(&label, result)? {
                self.report.record_item("filters", label, !is_imported);
            }
        }
        for AutoAssignment { mut input, options, status } in auto_assignments {
            let label = format!("auto-assignment {}", input.name);
            if !["ready", "running", "paused"].contains(&status.to_lowercase().as_str()) {
                self.report.record_unsupported(format!("the {label}, which is {status}"));
                continue;
            }
            let app = self.app;
            let actor = self.actor;
            let result =
                self.get_or_import_set(input.distribution_set_id.0).await.and_then(|set| {
                    input.distribution_set_id = set.item.id;
                    Ok(target_filters::import_auto_assignment(app, actor, input, options)?)
                });
            if let Some(is_imported) = self.report.record_result(&label, result)? {
                self.report.record_item("auto-assignments, paused", label, !is_imported);
            }
        }
        Ok(())
    }

    pub(super) async fn report_skipped_rollouts(&mut self) -> Result<()> {
        self.report.record_unsupported("users, rollouts, and the status messages of actions");
        for Rollout { name, status, .. } in
            self.hawkbit.list_items::<Rollout>("rollouts", "").await?
        {
            if !["finished", "stopped", "approval_denied"].contains(&status.as_str()) {
                self.report.record_unsupported(format!(
                    "the rollout {name}, which is {status}: its started actions were imported, and the remaining targets need a new rollout"
                ));
            }
        }
        Ok(())
    }
}
