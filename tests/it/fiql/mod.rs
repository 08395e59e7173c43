//! Property tests of FIQL, from the parser to the results of the server.

mod evaluation;
mod quoting;
mod syntax;

use proptest::test_runner::{Config, RngSeed};

/// Returns a config with a fixed seed, so that failures reproduce without a persistence file.
fn build_seeded_config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
