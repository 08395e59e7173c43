//! The specification of an action, which is shared by all of its attempts.

use crate::domain::ids::{ActionId, DistributionSetId};
use crate::domain::maintenance_window::MaintenanceWindow;
use crate::domain::string_enum::string_enum;
use crate::domain::time::Timestamp;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub const MAX_WEIGHT: i32 = 1000;

string_enum! {
    #[derive(Default)]
    #[derive(diesel::expression::AsExpression, diesel::deserialize::FromSqlRow)]
    #[diesel(sql_type = diesel::sql_types::Text)]
    pub enum ActionType {
        #[default]
        Forced = "forced",
        Soft = "soft",
        TimeForced = "timeforced",
        DownloadOnly = "downloadonly",
    }
}

string_enum! {
    /// The value of the `download` or `update` field in a deployment response.
    pub enum HandlingType {
        Skip = "skip",
        Attempt = "attempt",
        Forced = "forced",
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct ActionSpec {
    pub set: DistributionSetId,
    /// Whether `set` is a required migration step, which newer actions wait for.
    pub migration_step: bool,
    pub weight: i32,
    pub schedule: InstallSchedule,
}

impl ActionSpec {
    /// Returns whether executing this specification also satisfies `other`.
    pub fn satisfies_spec(&self, other: &Self) -> bool {
        self.set == other.set
            && (!self.schedule.is_download_only() || other.schedule.is_download_only())
    }

    /// Creates a specification for a forced installation of `set` without a maintenance window.
    pub fn new_forced(set: DistributionSetId) -> Self {
        Self {
            set,
            migration_step: false,
            weight: MAX_WEIGHT,
            schedule: InstallSchedule::default(),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct InstallSchedule {
    #[serde(rename = "force_type")]
    pub action_type: ActionType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub force_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Arc<MaintenanceWindow>>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct DeploymentInstructions {
    pub download: HandlingType,
    pub update: HandlingType,
    /// Whether the maintenance window is open, or `None` if the action has no window.
    pub window_open: Option<bool>,
}

impl DeploymentInstructions {
    /// Instructions for an image that is already written. The attempt remains offered only so that
    /// the device can report the result.
    pub const SKIP: Self =
        Self { download: HandlingType::Skip, update: HandlingType::Skip, window_open: None };
}

impl InstallSchedule {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub fn is_download_only(&self) -> bool {
        self.action_type == ActionType::DownloadOnly
    }

    /// Returns the time until which the device's user may defer the update, or `None` if the update
    /// is not deferrable.
    pub fn deferral_deadline(&self) -> Option<Timestamp> {
        match self.action_type {
            ActionType::Soft => Some(Timestamp::MAX),
            ActionType::TimeForced => self.force_time,
            ActionType::Forced | ActionType::DownloadOnly => None,
        }
    }

    pub fn compute_instructions(
        &self,
        action_id: ActionId,
        now: Timestamp,
    ) -> DeploymentInstructions {
        let is_deferrable = self.deferral_deadline().is_some_and(|until| now < until);
        let download = if is_deferrable { HandlingType::Attempt } else { HandlingType::Forced };
        let window_open = self.window.as_ref().map(|window| window.is_open(action_id, now));
        let is_skip = self.is_download_only() || window_open == Some(false);
        DeploymentInstructions {
            download,
            update: if is_skip { HandlingType::Skip } else { download },
            window_open,
        }
    }

    /// Returns whether the maintenance window has no occurrence at or after `now`.
    pub fn has_window_expired(&self, action_id: ActionId, now: Timestamp) -> bool {
        self.window.as_ref().is_some_and(|window| window.find_occurrence(action_id, now).is_none())
    }
}
