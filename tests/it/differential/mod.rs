//! Differential tests: hawkBit and Harrier receive the same requests and must return the same
//! responses, except as listed in `docs/hawkbit.md`, which also describes how to run the tests.

mod compare;
mod coverage;
mod hawkbit_server;
mod import;
mod random;
mod runner;
mod scenario_parser;

use coverage::CoverageTracker;
use hawkbit_server::HawkbitServer;
use parking_lot::Mutex;
use runner::ScenarioRunner;
use std::path::{Path, PathBuf};

/// Scenarios run concurrently because they mostly wait for hawkBit's schedulers.
const SCENARIO_CONCURRENCY: usize = 3;

enum Scenario {
    Scripted(String),
    Random { seed: u64 },
}

impl Scenario {
    fn list_scenarios() -> Vec<Self> {
        let files = std::fs::read_dir(resolve_fixture_path("scenarios")).unwrap();
        let name = |file: PathBuf| file.file_name().unwrap().to_str().unwrap().to_owned();
        let seed_count = read_env_variable("SEEDS").map_or(8, |count| count.parse().unwrap());
        let scripted = files.map(|file| Self::Scripted(name(file.unwrap().path())));
        scripted.chain((0..seed_count).map(|seed| Self::Random { seed })).collect()
    }

    fn name(&self) -> String {
        match self {
            Self::Scripted(file) => file.clone(),
            Self::Random { seed } => format!("random-{seed}"),
        }
    }

    fn run_scenario(&self, hawkbit: &HawkbitServer, coverage: &CoverageTracker) {
        let mut runner = ScenarioRunner::start(hawkbit, coverage);
        runner.run_script("prelude.txt", &read_fixture("prelude.txt"));
        match self {
            Self::Scripted(file) => {
                drop(runner.run_script(file, &read_fixture(&format!("scenarios/{file}"))))
            }
            Self::Random { seed } => random::run_random_scenario(&mut runner, &self.name(), *seed),
        }
    }
}

fn read_env_variable(name: &str) -> Option<String> {
    std::env::var(format!("HARRIER_TEST_HAWKBIT_{name}")).ok()
}

fn resolve_fixture_path(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/differential").join(file)
}

fn read_fixture(file: &str) -> String {
    std::fs::read_to_string(resolve_fixture_path(file))
        .unwrap_or_else(|error| panic!("{file}: {error}"))
}

#[test]
#[ignore = "needs hawkBit's jar and Java"]
fn harrier_responses_match_hawkbit() {
    let name_filter = read_env_variable("ONLY").map(|pattern| regex::Regex::new(&pattern).unwrap());
    let mut scenarios = Scenario::list_scenarios();
    scenarios.retain(|scenario| {
        name_filter.as_ref().is_none_or(|name_filter| name_filter.is_match(&scenario.name()))
    });
    assert!(!scenarios.is_empty(), "HARRIER_TEST_HAWKBIT_ONLY matches no scenario");

    let hawkbit = HawkbitServer::start(scenarios.len());
    let coverage = CoverageTracker::new(hawkbit.list_operations());
    let queue = Mutex::new(scenarios);
    let pop_scenario = || queue.lock().pop();
    std::thread::scope(|scope| {
        for _ in 0..SCENARIO_CONCURRENCY {
            scope.spawn(|| {
                std::iter::from_fn(pop_scenario)
                    .for_each(|scenario| scenario.run_scenario(&hawkbit, &coverage));
            });
        }
    });

    let mut failures = coverage.list_failures();
    if name_filter.is_none() {
        failures.extend(coverage.list_coverage_gaps());
    }
    println!("{}", coverage.format_summary());
    assert!(failures.is_empty(), "{} failures:\n{}", failures.len(), failures.join("\n"));
}
