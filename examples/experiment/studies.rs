//! The cases of each study, with the number of seeds to run.

use crate::model::{Delivery, ExperimentCase, Incident, PolicyPreset, RepollMode};
use clap::ValueEnum;
use harrier::domain::time::{DAY, HOUR, MINUTE};

const ONE_THIRD_PERCENT: f64 = 100.0 / 3.0;

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub enum Study {
    BadReleases,
    Healthy,
    Outages,
    /// Compares retry policies in a ten-minute outage
    Policies,
}

impl Study {
    pub fn list_cases(self) -> Vec<(ExperimentCase, u64)> {
        let build_rollouts = |has_safety| {
            [1, 10].map(|group_count| Delivery::Rollout { group_count, has_safety }).to_vec()
        };
        let (safe_rollouts, plain_rollouts) = (build_rollouts(true), build_rollouts(false));
        // Each fleet is a device count and a number of seeds.
        let (incidents, fleets, deliveries) = match self {
            Self::BadReleases => (
                vec![
                    Incident::Fails(100.0),
                    Incident::Bricks(100.0),
                    Incident::Fails(ONE_THIRD_PERCENT),
                    Incident::Bricks(ONE_THIRD_PERCENT),
                    Incident::Bricks(15.0),
                ],
                vec![(1000, 100), (100_000, 10)],
                safe_rollouts,
            ),
            Self::Healthy => (vec![Incident::None], vec![(1000, 500), (100_000, 5)], safe_rollouts),
            Self::Outages => (
                [10 * MINUTE, 2 * HOUR, DAY].map(Incident::Outage).to_vec(),
                vec![(20, 100), (1000, 20), (100_000, 1)],
                [safe_rollouts, plain_rollouts, vec![Delivery::DirectAssignments]].concat(),
            ),
            Self::Policies => {
                (vec![Incident::Outage(10 * MINUTE)], vec![(100_000, 1)], plain_rollouts)
            }
        };
        let policies: &[_] =
            if self == Self::Policies { &PolicyPreset::ALL } else { &[PolicyPreset::Defaults] };
        let mut cases = Vec::new();
        for (device_count, run_count) in fleets {
            for &incident in &incidents {
                for &delivery in &deliveries {
                    for &policy in policies {
                        let build_case = |repoll_mode| ExperimentCase {
                            incident,
                            device_count,
                            delivery,
                            repoll_mode,
                            policy,
                        };
                        cases.extend(
                            RepollMode::ALL.map(|repoll_mode| (build_case(repoll_mode), run_count)),
                        );
                    }
                }
            }
        }
        cases
    }
}
