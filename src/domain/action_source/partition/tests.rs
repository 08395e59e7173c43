//! Partitioning of targets into rollout groups.

use super::partition_targets;
use crate::domain::action_source::rollout_group::{GroupConditions, MAX_GROUPS};
use crate::domain::error::DomainError;
use crate::domain::ids::TargetId;
use crate::domain::test_support::{self, build_seeded_config};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

/// Partitions the ids `1..=size`. A group's query is an integer that matches its multiples,
/// including some ids outside the rollout.
fn partition_test_targets(
    size: i64,
    groups: &[(f64, Option<&str>)],
) -> Result<Vec<Vec<TargetId>>, DomainError> {
    let targets: Vec<TargetId> = (1..=size).map(TargetId).collect();
    let groups: Vec<_> = groups
        .iter()
        .map(|(percent, query)| {
            test_support::build_group_definition(*percent, *query, GroupConditions::default())
        })
        .collect();
    partition_targets(&targets, &groups, |query| {
        Ok((0..size + 9).step_by(query.parse().unwrap()).map(TargetId).collect())
    })
}

fn contains_each_target_once(members: &[Vec<TargetId>], size: i64) -> bool {
    let mut targets = members.concat();
    targets.sort_unstable();
    targets.into_iter().eq((1..=size).map(TargetId))
}

proptest! {
    #![proptest_config(build_seeded_config(200))]

    #[test]
    fn equal_group_sizes_differ_by_at_most_one(size in 1..2000i64, groups in 1..=MAX_GROUPS) {
        let members = partition_test_targets(size, &vec![(100.0 / groups as f64, None); groups]).unwrap();
        prop_assert!(contains_each_target_once(&members, size));
        let sizes = || members.iter().map(Vec::len);
        prop_assert!(sizes().max().unwrap() - sizes().min().unwrap() <= 1);
    }

    #[test]
    fn percentages_are_relative_to_total_and_must_sum_to_100(
        size in 1..2000i64,
        percentages in vec(1..20u32, 1..5),
        sum_error in select(&[-3.0, 0.0, 0.0, 0.5][..]),
    ) {
        let mut groups: Vec<_> = percentages.iter().map(|percentage| (f64::from(*percentage), None)).collect();
        groups.push((100.0 - f64::from(percentages.iter().sum::<u32>()) + sum_error, None));
        let result = partition_test_targets(size, &groups);
        prop_assert_eq!(result.is_ok(), sum_error == 0.0);
        for (members, (percent, _)) in result.iter().flatten().zip(groups) {
            prop_assert!((members.len() as f64 - size as f64 * percent / 100.0).abs() <= 2.0);
        }
    }

    #[test]
    fn groups_contain_only_matching_targets_and_last_group_gets_remainder(
        size in 1..300i64,
        mut groups in vec((1.0..19.0, option::of(select(&["2", "3", "7"][..]))), 0..5),
    ) {
        groups.push((100.0, None));
        let members = partition_test_targets(size, &groups).unwrap();
        prop_assert!(contains_each_target_once(&members, size));
        for (members, (_, query)) in members.iter().zip(groups) {
            let step: i64 = query.unwrap_or("1").parse().unwrap();
            prop_assert!(members.iter().all(|target| target.0 % step == 0));
        }
    }
}
