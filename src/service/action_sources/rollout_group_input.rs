//! Request types that define the groups of a rollout.

use crate::domain::action_source::ActionSource;
use crate::domain::action_source::rollout_group::{
    DynamicGroupTemplate, GroupConditions, GroupDefinition, GroupSize, MAX_GROUPS, SuccessAction,
};
use crate::domain::error::{DomainError, ErrorKind, check_quota, validate_range};
use crate::domain::string_enum::string_enum;
use crate::domain::validation;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

const MAX_SUFFIX_LENGTH: usize = 100;
const MAX_GROUP_CAPACITY: i64 = 10_000_000;

string_enum! {
    pub enum ConditionKind {
        Threshold = "THRESHOLD",
    }
}

string_enum! {
    pub enum OnError {
        Pause = "PAUSE",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Condition {
    condition: Option<ConditionKind>,
    /// An integer percentage from 0 to 100. Defaults to 100.
    #[schema(value_type = Option<String>)]
    expression: Option<Value>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ConditionAction<Action> {
    action: Option<Action>,
    /// Ignored. Present for compatibility with hawkBit.
    expression: Option<String>,
}

/// A rollout group's conditions and actions, in hawkBit's format. A group inherits omitted fields
/// from its rollout.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupConditionFields {
    /// Defaults to a threshold of 50%.
    success_condition: Option<Condition>,
    #[schema(inline)]
    success_action: Option<ConditionAction<SuccessAction>>,
    /// Defaults to a threshold of 50%.
    error_condition: Option<Condition>,
    #[schema(inline)]
    error_action: Option<ConditionAction<OnError>>,
}

impl From<GroupConditions> for GroupConditionFields {
    fn from(conditions: GroupConditions) -> Self {
        let threshold = |percent: i64| {
            Some(Condition {
                condition: Some(ConditionKind::Threshold),
                expression: Some(percent.to_string().into()),
            })
        };
        Self {
            success_condition: threshold(conditions.success_percent),
            success_action: Some(ConditionAction {
                action: Some(conditions.on_success),
                expression: Some(String::new()),
            }),
            error_condition: threshold(conditions.error_percent),
            error_action: Some(ConditionAction {
                action: Some(OnError::Pause),
                expression: Some(String::new()),
            }),
        }
    }
}

impl GroupConditionFields {
    fn resolve_conditions(
        &self,
        inherited: GroupConditions,
    ) -> Result<GroupConditions, DomainError> {
        let parse_percent = |field: &str, condition: &Option<Condition>, inherited: i64| {
            let Some(condition) = condition else { return Ok(inherited) };
            let Some(expression) = &condition.expression else { return Ok(100) };
            let percent = expression.as_i64().or_else(|| expression.as_str()?.trim().parse().ok());
            percent.filter(|percent| (0..=100).contains(percent)).ok_or_else(|| {
                DomainError::invalid_field(
                    "expression",
                    "must be an integer percentage from 0 to 100",
                )
                .with_parent_field(field)
            })
        };
        let on_success =
            self.success_action.as_ref().and_then(|condition_action| condition_action.action);
        Ok(GroupConditions {
            success_percent: parse_percent(
                "successCondition",
                &self.success_condition,
                inherited.success_percent,
            )?,
            on_success: on_success.unwrap_or(inherited.on_success),
            error_percent: parse_percent(
                "errorCondition",
                &self.error_condition,
                inherited.error_percent,
            )?,
        })
    }
}

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupInput {
    name: Option<String>,
    description: Option<String>,
    /// FIQL on targets, combined with the rollout's query by AND.
    target_filter_query: Option<String>,
    /// The percentage of all targets that match the same query. Defaults to 100, which selects
    /// all remaining targets.
    target_percentage: Option<f64>,
    confirmation_required: Option<bool>,
    #[serde(flatten)]
    conditions: GroupConditionFields,
}

#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupTemplateInput {
    name_suffix: Option<String>,
    /// The number of targets in each dynamic group. Defaults to 1.
    target_count: Option<i64>,
}

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutGroupsInput {
    /// The number of equally sized groups. Defaults to 1. Mutually exclusive with `groups`.
    amount_groups: Option<i64>,
    groups: Option<Vec<GroupInput>>,
    /// If `true`, adds groups for newly matching targets until the rollout is stopped.
    dynamic: Option<bool>,
    dynamic_group_template: Option<GroupTemplateInput>,
    #[serde(flatten)]
    conditions: GroupConditionFields,
}

impl RolloutGroupsInput {
    /// Validates the input and returns the definitions of the rollout's initial groups.
    pub fn build_definitions(
        &self,
        confirmation_required: bool,
    ) -> Result<Vec<GroupDefinition>, DomainError> {
        let reject_groups =
            |message: &str| Err(DomainError::new(ErrorKind::Invalid, message).with_field("groups"));
        let (is_dynamic, has_template) =
            (self.dynamic == Some(true), self.dynamic_group_template.is_some());
        if has_template && !is_dynamic {
            return Err(DomainError::invalid_field(
                "dynamicGroupTemplate",
                "needs \"dynamic\": true",
            ));
        }
        let inputs = match (self.groups.as_deref().unwrap_or_default(), self.amount_groups) {
            ([], amount) => {
                check_quota("groups per rollout", amount.unwrap_or(1).max(0) as usize, MAX_GROUPS)
                    .map_err(|error| error.with_field_prefix("amountGroups"))?;
                let amount = validate_range(
                    "amountGroups",
                    amount.unwrap_or(1),
                    i64::from(!has_template)..=MAX_GROUPS as i64,
                )?;
                let equal_group = GroupInput {
                    target_percentage: Some(100.0 / amount as f64),
                    ..GroupInput::default()
                };
                vec![equal_group; amount as usize]
            }
            (_, Some(_)) => {
                return reject_groups("amountGroups and groups are mutually exclusive.");
            }
            _ if is_dynamic => {
                return reject_groups("A dynamic rollout takes amountGroups, not groups.");
            }
            (groups, None) => groups.to_vec(),
        };
        check_quota("groups per rollout", inputs.len(), MAX_GROUPS)
            .map_err(|error| error.with_field("groups"))?;
        let conditions = self.conditions.resolve_conditions(GroupConditions::default())?;
        let definitions = inputs.into_iter().enumerate().map(|(index, input)| {
            input
                .into_definition(index + 1, conditions, confirmation_required)
                .map_err(|error| error.with_parent_field(&format!("groups[{index}]")))
        });
        definitions.collect()
    }

    /// Returns the group template of a dynamic rollout. `last_size` is the target count of the
    /// last initial group, and is the capacity if no template is given.
    pub(super) fn build_dynamic_template(
        &self,
        last_size: usize,
    ) -> Result<Option<DynamicGroupTemplate>, DomainError> {
        let (name_suffix, capacity) = match &self.dynamic_group_template {
            _ if self.dynamic != Some(true) => return Ok(None),
            Some(given) => given.resolve_defaults(),
            None => (String::new(), last_size.max(1) as i64),
        };
        validation::validate_optional_text(
            "dynamicGroupTemplate.nameSuffix",
            Some(&name_suffix),
            MAX_SUFFIX_LENGTH,
        )?;
        validate_range("dynamicGroupTemplate.targetCount", capacity, 1..=MAX_GROUP_CAPACITY)?;
        Ok(Some(DynamicGroupTemplate {
            name_suffix,
            capacity,
            conditions: self.conditions.resolve_conditions(GroupConditions::default())?,
        }))
    }

    /// Returns the JSON path of the first specified field that differs from `rollout`.
    pub fn find_changed_field(
        &self,
        rollout: &ActionSource,
    ) -> Result<Option<String>, DomainError> {
        let template = rollout.deployment.dynamic.as_ref();
        let stored: Vec<_> = rollout.groups.iter().map(|group| &group.definition).collect();
        // Groups that a dynamic rollout adds later follow the initial groups.
        let initial_count =
            stored.iter().take_while(|group| matches!(group.size, GroupSize::Percent(_))).count();
        let is_equal_split = stored[..initial_count].iter().all(|group| {
            group.query.is_none() && is_same_size(100.0 / initial_count as f64, group.size)
        });
        let given_groups = self.groups.as_deref().unwrap_or_default();
        let is_same_template = |given: &GroupTemplateInput| {
            template.is_some_and(|stored_template| {
                given.resolve_defaults()
                    == (stored_template.name_suffix.clone(), stored_template.capacity)
            })
        };
        let changed = find_first_difference([
            ("dynamic", self.dynamic.is_none_or(|given| given == template.is_some())),
            (
                "dynamicGroupTemplate",
                self.dynamic_group_template.as_ref().is_none_or(is_same_template),
            ),
            (
                "amountGroups",
                self.amount_groups
                    .is_none_or(|given| given == initial_count as i64 && is_equal_split),
            ),
            (
                "groups",
                given_groups.is_empty()
                    || (initial_count..=stored.len()).contains(&given_groups.len()),
            ),
        ]);
        if let Some(field) = changed {
            return Ok(Some(field.into()));
        }
        for (index, definition) in stored.into_iter().enumerate() {
            // The rollout-level conditions are stored only in the groups that inherit them.
            let mut conditions = self.conditions.resolve_conditions(definition.conditions)?;
            if let Some(group) = given_groups.get(index) {
                if let Some(field) = group.find_changed_field(definition)? {
                    return Ok(Some(format!("groups[{index}].{field}")));
                }
                conditions = group.conditions.resolve_conditions(conditions)?;
            }
            if let Some(field) = find_changed_condition(conditions, definition.conditions) {
                return Ok(Some(field.into()));
            }
        }
        Ok(None)
    }
}

impl GroupTemplateInput {
    /// Returns the name suffix and the capacity, with defaults applied.
    fn resolve_defaults(&self) -> (String, i64) {
        (self.name_suffix.clone().unwrap_or_default(), self.target_count.unwrap_or(1))
    }
}

impl GroupInput {
    fn into_definition(
        self,
        number: usize,
        conditions: GroupConditions,
        confirmation_required: bool,
    ) -> Result<GroupDefinition, DomainError> {
        let (query, percentage) = (self.get_query().cloned(), self.get_percentage());
        let default_name = self.name.is_none().then(|| format!("group-{number}"));
        let name = self.name.or(default_name.clone()).unwrap_or_default();
        validation::validate_required_text("name", &name, validation::MAX_NAME_LENGTH)?;
        validation::validate_optional_text(
            "description",
            self.description.as_deref(),
            validation::MAX_DESCRIPTION_LENGTH,
        )?;
        Ok(GroupDefinition {
            name,
            description: self.description.or(default_name),
            query,
            size: GroupSize::Percent(validate_range("targetPercentage", percentage, 0.1..=100.0)?),
            conditions: self.conditions.resolve_conditions(conditions)?,
            confirmation_required: self.confirmation_required.unwrap_or(confirmation_required),
        })
    }

    fn get_query(&self) -> Option<&String> {
        self.target_filter_query.as_ref().filter(|query| !query.trim().is_empty())
    }

    fn get_percentage(&self) -> f64 {
        self.target_percentage.unwrap_or(100.0)
    }

    fn find_changed_field(
        &self,
        stored: &GroupDefinition,
    ) -> Result<Option<&'static str>, DomainError> {
        let changed = find_first_difference([
            ("name", self.name.as_ref().is_none_or(|given| *given == stored.name)),
            ("description", self.description.is_none() || self.description == stored.description),
            ("targetFilterQuery", self.get_query() == stored.query.as_ref()),
            ("targetPercentage", is_same_size(self.get_percentage(), stored.size)),
            (
                "confirmationRequired",
                self.confirmation_required
                    .is_none_or(|given| given == stored.confirmation_required),
            ),
        ]);
        Ok(changed.or(find_changed_condition(
            self.conditions.resolve_conditions(stored.conditions)?,
            stored.conditions,
        )))
    }
}

fn find_changed_condition(given: GroupConditions, stored: GroupConditions) -> Option<&'static str> {
    find_first_difference([
        ("successCondition", given.success_percent == stored.success_percent),
        ("successAction", given.on_success == stored.on_success),
        ("errorCondition", given.error_percent == stored.error_percent),
    ])
}

/// Compares `target_percentage` with `stored` as `f32`, the precision of the API's responses.
fn is_same_size(target_percentage: f64, stored: GroupSize) -> bool {
    let stored = match stored {
        GroupSize::Percent(percent) => percent,
        GroupSize::Capacity(capacity) => capacity as f64,
    };
    target_percentage as f32 == stored as f32
}

/// Returns the first key in `comparisons` whose equality flag is `false`.
fn find_first_difference<const N: usize>(comparisons: [(&str, bool); N]) -> Option<&str> {
    comparisons.into_iter().find(|(_, is_equal)| !is_equal).map(|(key, _)| key)
}
