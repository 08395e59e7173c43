//! The auto-confirmation state in responses of the device and management APIs.

use super::links::Links;
use crate::domain::target::AutoConfirm;
use crate::domain::time::Timestamp;
use serde::Serialize;
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

#[skip_serializing_none]
#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AutoConfirmState {
    pub active: bool,
    pub initiator: Option<String>,
    pub remark: Option<String>,
    /// If `active` is false, this is 0 in the device API and absent in the management API.
    pub activated_at: Option<Timestamp>,
    #[serde(rename = "_links")]
    pub links: Option<Links>,
}

impl From<Option<AutoConfirm>> for AutoConfirmState {
    fn from(state: Option<AutoConfirm>) -> Self {
        let inactive = Self { activated_at: Some(Timestamp::EPOCH), ..Self::default() };
        state.map_or(inactive, |AutoConfirm { initiator, remark, activated_at }| Self {
            active: true,
            initiator,
            remark,
            activated_at: Some(activated_at),
            links: None,
        })
    }
}
