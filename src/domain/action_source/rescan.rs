//! Detects the queries that require a periodic scan of all targets.
//!
//! Elapsed time, polls and most changes of a `pending` target are not recorded as target changes.

use crate::domain::fiql::{Comparison, Query};
use crate::domain::string_enum::StringEnum;
use crate::domain::update_status::UpdateStatus;

/// The fields other than `updateStatus` whose value can change without a recorded target change.
const UNRECORDED_FIELDS: [&str; 5] =
    ["lastControllerRequestAt", "ipAddress", "assignedDS", "lastModifiedAt", "lastModifiedBy"];

/// Returns whether a target can start to match `query` without a recorded target change.
pub fn can_match_without_change(query: &str) -> bool {
    Query::parse(query).is_ok_and(|query| query.has_comparison(&can_become_true))
}

fn can_become_true(Comparison { field, operator, values }: &Comparison) -> bool {
    let root_field = field.split('.').next().unwrap_or_default();
    if root_field.eq_ignore_ascii_case("updateStatus") {
        let includes_pending = values.iter().any(|value| {
            UpdateStatus::parse(&value.to_literal_string()) == Some(UpdateStatus::Pending)
        });
        return includes_pending != operator.is_negated();
    }
    UNRECORDED_FIELDS.iter().any(|name| name.eq_ignore_ascii_case(root_field))
        || values.iter().any(|value| value.to_literal_string().contains("${"))
}

#[cfg(test)]
mod tests {
    use super::can_match_without_change;

    #[test]
    fn query_on_unrecorded_change_requires_rescan() {
        for query in [
            "updateStatus!=unknown",
            "UPDATESTATUS=out=(unknown,error)",
            "updateStatus=in=(error,PENDING)",
            "name==a;(tag==b,assignedDS.name==os)",
            "lastModifiedAt=gt=5",
            "ipAddress==*10.0.*",
            "createdAt=lt=${OVERDUE_TS}",
        ] {
            assert!(can_match_without_change(query), "{query}");
        }
    }

    #[test]
    fn query_on_recorded_change_does_not_require_rescan() {
        for query in [
            "updateStatus==registered",
            "updateStatus!=pending",
            "name==pending-*",
            "attribute.ipAddress==10.*",
            "metadata.assignedDS==x",
        ] {
            assert!(!can_match_without_change(query), "{query}");
        }
    }
}
