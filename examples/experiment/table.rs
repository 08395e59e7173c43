//! Prints the outcomes of a study as a Markdown table.

use crate::model::{ExperimentCase, RepollMode};
use crate::simulation::Outcome;
use crate::studies::Study;
use harrier::domain::time::Duration;

/// A heading, and the function that summarizes the runs of one case.
type Column = (&'static str, fn(&[Outcome]) -> String);

const MAX_BEGUN: Column =
    ("Begun, at most", |runs| compute_percentile(runs, 100, |run| run.begun_count).to_string());
const USUAL_BEGUN: Column =
    ("Begun, 9 runs of 10", |runs| compute_percentile(runs, 90, |run| run.begun_count).to_string());
const PAUSED: Column =
    ("Paused runs", |runs| runs.iter().filter(|run| run.has_paused).count().to_string());
const MISSED: Column = ("Missed", |runs| {
    let missed_count: usize = runs.iter().map(|run| run.missed_count).sum();
    format!(
        "{:.3}%",
        100.0 * missed_count as f64 / runs.len() as f64 / f64::from(runs[0].case.device_count)
    )
});
const TIME_TO_98: Column =
    ("To 98%", |runs| format_minutes(runs, |run| run.find_time_to_percent(98.0)));
const RECOVERY: Column = ("Recovery", |runs| format_minutes(runs, |run| run.recovery_time));
const PEAK_POLLS: Column = ("Peak polls", |runs| {
    format!("{:.2}×", runs.iter().map(|run| run.peak_poll_rate).fold(0.0, f64::max))
});

/// Prints one row for each case. A cell has the values for both kinds of client.
pub fn print_table(study: Study, outcomes: &[Outcome]) {
    let (subject, columns): (_, &[Column]) = match study {
        Study::BadReleases => ("Release", &[USUAL_BEGUN, MAX_BEGUN, PAUSED, PEAK_POLLS]),
        Study::Healthy => ("Incident", &[TIME_TO_98, MISSED, PAUSED, PEAK_POLLS]),
        Study::Outages => ("Outage", &[MISSED, PAUSED, RECOVERY, PEAK_POLLS]),
        Study::Policies => ("Policy", &[MISSED, PAUSED, TIME_TO_98, PEAK_POLLS]),
    };
    let headings: Vec<&str> = ["Devices", subject, "Delivery", "Runs"]
        .into_iter()
        .chain(columns.iter().map(|column| column.0))
        .collect();
    println!("| {} |\n{}|", headings.join(" | "), "|---".repeat(headings.len()));
    let ignore_client =
        |run: &Outcome| ExperimentCase { repoll_mode: RepollMode::AfterSleep, ..run.case };
    for row in outcomes.chunk_by(|a, b| ignore_client(a) == ignore_client(b)) {
        let (case, runs_by_client) =
            (row[0].case, Vec::from_iter(row.chunk_by(|a, b| a.case == b.case)));
        let subject = if study == Study::Policies {
            case.policy.name().to_owned()
        } else {
            case.incident.name()
        };
        let mut cells = vec![
            case.device_count.to_string(),
            subject,
            case.delivery.name(),
            runs_by_client[0].len().to_string(),
        ];
        for (_, summarize) in columns {
            cells.push(
                Vec::from_iter(runs_by_client.iter().map(|runs| summarize(runs))).join(" / "),
            );
        }
        println!("| {} |", cells.join(" | "));
    }
    println!();
}

fn compute_percentile<T: Ord + Copy>(
    runs: &[Outcome],
    percent: usize,
    get_value: impl Fn(&Outcome) -> T,
) -> T {
    let mut values: Vec<T> = runs.iter().map(get_value).collect();
    values.sort_unstable();
    values[(values.len() * percent).div_ceil(100) - 1]
}

/// Formats the median of a duration, where `None` sorts last.
fn format_minutes(runs: &[Outcome], get_duration: fn(&Outcome) -> Option<Duration>) -> String {
    let (_, median) =
        compute_percentile(runs, 50, |run| (get_duration(run).is_none(), get_duration(run)));
    median
        .map_or("never".to_owned(), |duration| format!("{:.0} min", duration.as_secs_f64() / 60.0))
}
