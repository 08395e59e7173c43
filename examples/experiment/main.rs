//! Runs rollouts through bad releases and outages in simulated time. `docs/experiment.md` has the
//! results.

mod device;
mod model;
mod plot;
mod server;
mod simulation;
mod studies;
mod table;

use anyhow::Result;
use clap::{Parser, ValueEnum, value_parser};
use model::ExperimentCase;
use simulation::Outcome;
use std::path::PathBuf;
use std::sync::Mutex;
use studies::Study;

/// Runs rollouts through bad releases and outages in simulated time
#[derive(Parser)]
struct Options {
    /// The studies to run; all by default
    studies: Vec<Study>,
    /// Run only the fleets with at most this many devices
    #[arg(long, default_value_t = u32::MAX)]
    max_devices: u32,
    /// The seed of the first run of each case
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Multiply the number of runs of each case
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u64).range(1..))]
    repeat: u64,
    /// Write the plot of the study `policies` to this SVG file
    #[arg(long)]
    plot: Option<PathBuf>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let studies =
        if options.studies.is_empty() { Study::value_variants() } else { &options.studies };
    for study in studies {
        let mut cases = study.list_cases();
        cases.retain(|(case, _)| case.device_count <= options.max_devices);
        let outcomes = simulate_cases(&cases, &options)?;
        table::print_table(*study, &outcomes);
        if let Some(path) = options.plot.as_ref().filter(|_| *study == Study::Policies) {
            plot::write_plot(path, &outcomes)?;
        }
    }
    Ok(())
}

/// Runs each case with its number of seeds on all cores, and returns the outcomes in case order.
fn simulate_cases(cases: &[(ExperimentCase, u64)], options: &Options) -> Result<Vec<Outcome>> {
    let runs = cases.iter().flat_map(|&(case, run_count)| {
        (options.seed..options.seed + run_count * options.repeat).map(move |seed| (case, seed))
    });
    let (pending_runs, results) = (Mutex::new(runs.enumerate()), Mutex::new(Vec::new()));
    let take_next_run = || pending_runs.lock().expect("no worker has panicked").next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some((index, (case, seed))) = take_next_run() {
                    let result = simulation::simulate_case(case, seed);
                    results.lock().expect("no worker has panicked").push((index, result));
                }
            });
        }
    });
    let mut results = results.into_inner().expect("no worker has panicked");
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
