use super::DelayPolicy;
use crate::domain::ids::{ActionId, MAX_ACTION_ID};
use crate::domain::test_support::{self, build_seeded_config};
use crate::domain::time::MILLISECOND;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

const WEEK_SECONDS: i64 = 604_800;
const SAMPLE_COUNT: i64 = 20_000;

fn build_delay_policy(delay_policy: Value) -> DelayPolicy {
    test_support::build_policy(json!({"maxRetries": 100, "delayPolicy": delay_policy})).delay_policy
}

proptest! {
    #![proptest_config(build_seeded_config(4000))]

    #[test]
    fn delay_is_within_jitter_bounds(
        backoff_type in select(&["fixed", "exponential"][..]),
        jitter in select(&["none", "full", "equal", "decorrelated"][..]),
        initial in prop_oneof![1..=60i64, 1..=WEEK_SECONDS],
        headroom in prop_oneof![0..=60i64, 0..=WEEK_SECONDS],
        multiplier in prop_oneof![Just(1.0), Just(100.0), 1.0..3.0f64, 1.0..100.0f64],
        retry_number in prop_oneof![1..=5u32, 1..=100u32],
        action in 1..=MAX_ACTION_ID,
    ) {
        let max = (initial + headroom).min(WEEK_SECONDS);
        let policy = build_delay_policy(json!({"type": backoff_type, "jitter": jitter, "multiplier": multiplier,
            "initialDelaySeconds": initial, "maxDelaySeconds": max}));
        let (initial, max) = (initial as f64 * 1000.0, max as f64 * 1000.0);
        let base = |retry_number: u32| match (backoff_type, retry_number) {
            ("fixed", _) | (_, 0) => initial,
            _ => (initial * multiplier.powf(f64::from(retry_number - 1))).min(max).round(),
        };
        let (low, high) = match jitter {
            "none" => (base(retry_number), base(retry_number)),
            "full" => (0.0, base(retry_number)),
            "equal" => ((base(retry_number) / 2.0).ceil(), base(retry_number)),
            _ => (initial, (3.0 * base(retry_number - 1)).min(max)),
        };
        prop_assert_eq!(policy.compute_delay_range(retry_number), low as i64 * MILLISECOND..=high as i64 * MILLISECOND);
        prop_assert!(policy.compute_delay_range(retry_number).contains(&policy.compute_delay(ActionId(action), retry_number)));
    }
}

/// Returns the delays of `retry_number` for consecutive action ids, scaled to `[0, 1)`.
fn sample_delays(jitter: &str, first_action: i64, retry_number: u32) -> Vec<f64> {
    let policy = build_delay_policy(json!({"jitter": jitter}));
    let (low, high) = policy.compute_delay_range(retry_number).into_inner();
    let scaled = |id| {
        (policy.compute_delay(ActionId(id), retry_number) - low).as_millis() as f64
            / ((high - low).as_millis() + 1) as f64
    };
    (first_action..first_action + SAMPLE_COUNT).map(scaled).collect()
}

/// Computes Pearson's chi-squared statistic of `observations` over `bin_count` uniform bins.
fn compute_chi_squared(bin_count: usize, observations: impl Iterator<Item = usize>) -> f64 {
    let mut counts = vec![0.0; bin_count];
    observations.for_each(|bin| counts[bin] += 1.0);
    let expected = SAMPLE_COUNT as f64 / bin_count as f64;
    counts.iter().map(|count| (count - expected) * (count - expected) / expected).sum()
}

/// Critical value for 100 bins, which uniform samples exceed with a probability of 1e-6.
const CHI_SQUARED_LIMIT: f64 = 181.0;

#[test]
fn delays_are_uniformly_distributed() {
    for jitter in ["full", "equal", "decorrelated"] {
        for (first_action, retry_number) in [(1, 1), (1, 4), (MAX_ACTION_ID - SAMPLE_COUNT, 100)] {
            let bins = sample_delays(jitter, first_action, retry_number)
                .into_iter()
                .map(|x| (x * 100.0) as usize);
            let statistic = compute_chi_squared(100, bins);
            assert!(statistic < CHI_SQUARED_LIMIT, "{jitter}, retry {retry_number}: {statistic}");
        }
    }
}

#[test]
fn delays_of_adjacent_actions_and_retries_are_independent() {
    let pairs =
        [((1, 1), (2, 1)), ((1, 1), (3, 1)), ((1, 1), (1, 2)), ((1, 2), (1, 3)), ((1, 2), (2, 1))];
    for (first, second) in pairs {
        let (xs, ys) =
            (sample_delays("full", first.0, first.1), sample_delays("full", second.0, second.1));
        let points = || xs.iter().zip(&ys);
        let covariance =
            points().map(|(x, y)| (x - 0.5) * (y - 0.5)).sum::<f64>() / SAMPLE_COUNT as f64;
        let correlation = covariance * 12.0;
        assert!(correlation.abs() < 0.035, "{first:?} and {second:?}: correlation {correlation}");
        // A lattice can have zero correlation, so also test the joint distribution for uniformity.
        let bins = points().map(|(x, y)| (x * 10.0) as usize * 10 + (y * 10.0) as usize);
        let statistic = compute_chi_squared(100, bins);
        assert!(statistic < CHI_SQUARED_LIMIT, "{first:?} and {second:?}: {statistic}");
    }
}

/// Nodes of different versions must compute the same delays, so these values must not change.
#[test]
fn default_policy_matches_golden_delays() {
    let retries = [(1, 1), (2, 1), (17, 2), (17, 3), (MAX_ACTION_ID, 100)];
    let golden = [
        ("full", [15_802, 26_301, 31_004, 53_180, 158_702]),
        ("equal", [22_901, 28_151, 45_502, 86_590, 529_351]),
        ("decorrelated", [61_603, 82_601, 61_004, 96_475, 183_412]),
        ("none", [30_000, 30_000, 60_000, 120_000, 900_000]),
    ];
    for (jitter, expected) in golden {
        let policy = build_delay_policy(json!({"jitter": jitter}));
        assert_eq!(
            retries.map(|(id, retry_number)| policy
                .compute_delay(ActionId(id), retry_number)
                .as_millis()),
            expected,
            "{jitter}"
        );
    }
}
