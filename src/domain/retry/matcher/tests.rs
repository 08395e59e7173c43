use crate::domain::retry::failure_cause::FailureCause;
use crate::domain::string_enum::StringEnum;
use crate::domain::test_support::{self, build_seeded_config};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

/// Generates status codes from a small range, so that matchers and failures often overlap.
fn generate_status_code() -> impl Strategy<Value = i32> {
    prop_oneof![8 => -6..=6, 1 => Just(i32::MIN), 1 => Just(i32::MAX)]
}

proptest! {
    #![proptest_config(build_seeded_config(2000))]

    #[test]
    fn allowlist_retries_matching_failures_and_denylist_retries_others(
        codes in vec(generate_status_code(), 0..3),
        range_bounds in vec((generate_status_code(), generate_status_code()), 0..2),
        causes in vec(select(FailureCause::ALL), 0..3),
        messages in vec("[aAbBäÄ.*]{1,3}", 0..3),
        (cause, code) in (select(FailureCause::ALL), proptest::option::of(generate_status_code())),
        details in vec("[aAbBäÄ.* ]{0,6}", 0..3),
    ) {
        prop_assume!(codes.len() + range_bounds.len() + causes.len() + messages.len() > 0);
        let ranges: Vec<_> = range_bounds.iter().map(|&(a, b)| (a.min(b), a.max(b))).collect();
        let mut matches = causes.contains(&cause);
        if let Some(code) = code {
            matches |= codes.contains(&code);
            matches |= ranges.iter().any(|&(low, high)| low <= code && code <= high);
        }
        for message in &messages {
            matches |= details.iter().any(|line| line.to_uppercase().contains(&message.to_uppercase()));
        }

        let failure = test_support::build_failure(cause, code, &details);
        for (mode, retried) in [("allowlist", matches), ("denylist", !matches)] {
            let policy = test_support::build_policy(json!({"maxRetries": 1, "statusCodeMatcher": {
                "mode": mode, "codes": codes, "ranges": ranges, "causes": causes, "messages": messages
            }}));
            prop_assert_eq!(policy.status_code_matcher.unwrap().allows_retry(&failure), retried, "{}", mode);
        }
    }
}
