//! Property tests of the circuit breaker's state transitions.

use super::{AttemptResult, BreakerEvent, BreakerState, CircuitState};
use crate::domain::retry::budget::{BreakerSettings, CircuitBreakerConfig};
use crate::domain::retry::failure_cause::FailureCause;
use crate::domain::test_support::build_seeded_config;
use crate::domain::time::{Duration, MILLISECOND, SECOND, Timestamp};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

const INFRASTRUCTURE_CAUSES: [FailureCause; 4] =
    [FailureCause::Network, FailureCause::Server, FailureCause::Timeout, FailureCause::Unknown];
const DEVICE_CAUSES: [FailureCause; 6] = [
    FailureCause::Request,
    FailureCause::NoSpace,
    FailureCause::Corrupt,
    FailureCause::Signature,
    FailureCause::Incompatible,
    FailureCause::Install,
];

fn generate_breaker_config() -> impl Strategy<Value = BreakerSettings> {
    (1..=100i64, 1..12i64, 1..20i64, 1..4i64, 1..100i64).prop_map(
        |(failure_percent, window, open_seconds, probes, max_hold_seconds)| BreakerSettings {
            config: CircuitBreakerConfig {
                failure_percent,
                window,
                open_seconds,
                probes,
                max_hold_seconds,
            },
            derived: Default::default(),
        },
    )
}

fn build_event(cause: Option<FailureCause>, probe: Option<Timestamp>) -> BreakerEvent {
    BreakerEvent::Ended(AttemptResult { cause, probe, ..AttemptResult::default() })
}

/// Returns a breaker that opened at time 0.
fn create_open_breaker(settings: &BreakerSettings) -> BreakerState {
    let mut breaker = BreakerState::default();
    for _ in 0..settings.config.window {
        breaker.record_event(
            settings,
            build_event(Some(FailureCause::Server), None),
            Timestamp::EPOCH,
        );
    }
    breaker
}

/// Sends as many probes as `breaker` permits for retries due at `now`, and returns their rounds.
fn send_probes(
    breaker: &mut BreakerState,
    settings: &BreakerSettings,
    now: Timestamp,
) -> Vec<Timestamp> {
    let send = || {
        let round = breaker.compute_gate(settings, false)?.check_retry(now, 1, now).ok()?.unwrap();
        breaker.record_probe(settings, round, Some(1), now);
        Some(round)
    };
    std::iter::from_fn(send).take(100).collect()
}

proptest! {
    #![proptest_config(build_seeded_config(300))]

    #[test]
    fn breaker_opens_at_first_full_window_reaching_failure_percent(
        settings in generate_breaker_config(),
        outcomes in vec(prop_oneof![
            3 => select(&INFRASTRUCTURE_CAUSES[..]).prop_map(Some),
            1 => select(&DEVICE_CAUSES[..]).prop_map(Some),
            1 => Just(None),
        ], 0..40),
    ) {
        let size = settings.config.window as usize;
        let reaches_threshold = |window: &[Option<FailureCause>]| {
            let failure_count = window.iter().flatten().filter(|cause| INFRASTRUCTURE_CAUSES.contains(cause)).count();
            failure_count as i64 * 100 >= settings.config.failure_percent * settings.config.window
        };
        let mut breaker = BreakerState::default();
        for (now, outcome) in (1..).map(Timestamp::from_millis).zip(&outcomes) {
            breaker.record_event(&settings, build_event(*outcome, None), now);
        }
        let expected = outcomes.windows(size).position(reaches_threshold).map(|start| Timestamp::from_millis((start + size) as i64));
        prop_assert_eq!(breaker.opened_at(), expected);
    }

    #[test]
    fn breaker_limits_probes_per_round_and_waits_after_failure_or_timeout(
        settings in generate_breaker_config(),
        rounds in vec(((0..50_000_i64).prop_map(Duration::from_millis), any::<bool>()), 1..6),
    ) {
        let open_duration = settings.config.open_seconds * SECOND;
        let (mut breaker, mut next_probe_at) = (create_open_breaker(&settings), Timestamp::EPOCH + open_duration);
        for (delay, times_out) in rounds {
            prop_assert_eq!(breaker.compute_circuit_state(&settings, next_probe_at - MILLISECOND), CircuitState::Open);
            prop_assert!(send_probes(&mut breaker, &settings, next_probe_at - MILLISECOND).is_empty());
            let now = next_probe_at + delay;
            let probes = send_probes(&mut breaker, &settings, now);
            prop_assert_eq!(probes.len() as i64, settings.config.probes);
            prop_assert!(send_probes(&mut breaker, &settings, now + open_duration - MILLISECOND).is_empty());
            for round in probes.into_iter().filter(|_| !times_out) {
                prop_assert_eq!(breaker.compute_circuit_state(&settings, now), CircuitState::Probing);
                breaker.record_event(&settings, build_event(Some(FailureCause::Network), Some(round)), now);
            }
            next_probe_at = now + if times_out { 2 * open_duration } else { open_duration };
        }
        breaker.record_event(&settings, build_event(None, None), next_probe_at);
        prop_assert_eq!(breaker, BreakerState::default());
    }

    #[test]
    fn breaker_holds_retry_for_at_most_max_hold_seconds(settings in generate_breaker_config()) {
        let limit = settings.config.max_hold_seconds * SECOND;
        let gate = create_open_breaker(&settings).compute_gate(&settings, false).unwrap();
        prop_assert!(gate.check_retry(Timestamp::EPOCH + MILLISECOND - limit, 1, Timestamp::EPOCH).is_err());
        prop_assert_eq!(gate.check_retry(Timestamp::EPOCH - limit, 1, Timestamp::EPOCH), Ok(None));
    }
}
