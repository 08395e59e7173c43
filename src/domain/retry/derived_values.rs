//! Tracks which values of a retry policy were filled in by the server, so that they remain derived
//! when a client edits a response and sends it back.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

/// The values that were omitted from the request and filled in. In a request, a field that equals
/// its entry here counts as omitted.
#[skip_serializing_none]
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DerivedValues {
    pub max_delay_seconds: Option<i64>,
    pub window: Option<i64>,
    pub open_seconds: Option<i64>,
    pub probes: Option<i64>,
    pub max_hold_seconds: Option<i64>,
}

/// Returns `requested`, unless it is absent or repeats `previously_derived`. In that case it
/// returns `default`, and records it in `derived`.
pub(super) fn resolve_value(
    requested: Option<i64>,
    previously_derived: Option<i64>,
    default: i64,
    derived: &mut Option<i64>,
) -> i64 {
    let explicit = requested.filter(|value| Some(*value) != previously_derived);
    explicit.unwrap_or_else(|| *derived.insert(default))
}
