//! The chart of failures and retries over time, with the most frequent causes and status codes.

use crate::domain::retry::history::Outcome;
use crate::domain::statistics::EndedAttemptCount;
use crate::domain::string_enum::StringEnum;
use crate::domain::time::{DAY, Duration, HOUR, Timestamp};
use crate::http::console::form::build_url;
use crate::http::console::status_badges::{ActionDisplayStatus, ToBadge, get_cause_label};
use crate::http::console::widgets::{Badge, ChartSegment, Link, Time, format_number};
use crate::service::retry_summary::compute_top_counts;
use askama::Template;
use askama::filters::HtmlSafe;

const MAX_RANKING_ENTRIES: usize = 5;

/// The time range of a chart, divided into `bucket_count` buckets of `bucket_duration`.
#[derive(Debug, Clone, Copy)]
pub struct TimeRange {
    name: &'static str,
    pub bucket_duration: Duration,
    bucket_count: i64,
}

const TIME_RANGES: [TimeRange; 4] = [
    TimeRange { name: "1 hour", bucket_duration: Duration::from_mins(2), bucket_count: 30 },
    TimeRange { name: "24 hours", bucket_duration: HOUR, bucket_count: 24 },
    TimeRange { name: "7 days", bucket_duration: Duration::from_hours(6), bucket_count: 28 },
    TimeRange { name: "30 days", bucket_duration: DAY, bucket_count: 30 },
];

impl TimeRange {
    pub const DEFAULT: Self = TIME_RANGES[1];

    pub fn find_by_name(name: &str) -> Option<Self> {
        TIME_RANGES.into_iter().find(|time_range| time_range.name == name)
    }

    /// Returns the shortest range that ends at `now` and includes `timestamp`.
    pub fn find_shortest_range(timestamp: Timestamp, now: Timestamp) -> Option<Self> {
        TIME_RANGES.into_iter().find(|time_range| time_range.compute_start_time(now) <= timestamp)
    }

    /// Returns the start time, aligned to a bucket boundary so that buckets are stable over time.
    pub fn compute_start_time(&self, now: Timestamp) -> Timestamp {
        let current_bucket = (now - Timestamp::EPOCH) / self.bucket_duration;
        Timestamp::EPOCH + (current_bucket + 1 - self.bucket_count) * self.bucket_duration
    }
}

/// The chart's series in stacking order, bottom first. Each has its value of the attempt list's
/// `result` parameter and the outcomes that it counts.
pub const RESULT_SERIES: [(&str, &[Outcome]); 3] = [
    ("failed", &[Outcome::Failed, Outcome::Ineligible, Outcome::Exhausted, Outcome::Expired]),
    ("retried", &[Outcome::Retried]),
    ("healed", &[Outcome::Succeeded]),
];

fn build_series_badges() -> [Badge; 3] {
    [
        Badge { label: "Failed permanently", ..ActionDisplayStatus::Failed.to_badge() },
        Outcome::Retried.to_badge(),
        ActionDisplayStatus::Healed.to_badge(),
    ]
}

/// The link, count and bar width in percent of each ranked value.
type Ranking = Vec<(Link, i64, f64)>;

struct Column {
    start: Timestamp,
    href: String,
    /// Each stacked segment with its top offset and height, in percent.
    segments: Vec<(ChartSegment, f64, f64)>,
}

#[derive(Template)]
#[template(path = "partials/failure_chart.html")]
pub struct FailureChart {
    time_range: TimeRange,
    totals: Vec<ChartSegment>,
    columns: Vec<Column>,
    axis_max: i64,
    rankings: [(&'static str, Ranking); 2],
}

impl HtmlSafe for FailureChart {}

impl FailureChart {
    pub fn new(time_range: TimeRange, start: Timestamp, attempts: &[EndedAttemptCount]) -> Self {
        let mut counts = vec![[0; RESULT_SERIES.len()]; time_range.bucket_count as usize];
        for bucket in attempts {
            let series_index =
                RESULT_SERIES.iter().position(|(_, outcomes)| outcomes.contains(&bucket.outcome));
            if let Some((column, series_index)) =
                counts.get_mut(bucket.period_index as usize).zip(series_index)
            {
                column[series_index] += bucket.attempt_count;
            }
        }
        let axis_max =
            compute_axis_max(counts.iter().map(|column| column.iter().sum()).max().unwrap_or(0));
        let build_segment = |series_index: usize, count: i64| ChartSegment {
            badge: build_series_badges()[series_index].clone(),
            count,
            href: build_url(
                "attempts",
                &[("from", &start), ("result", &RESULT_SERIES[series_index].0)],
            ),
        };
        let build_column = |(counts, bucket_start): (&[i64; 3], Timestamp)| {
            let segments = counts.iter().enumerate().filter(|(_, count)| **count > 0).scan(
                100.0,
                |top, (series_index, count)| {
                    let height = (100.0 * *count as f64 / axis_max as f64).max(1.0);
                    *top -= height;
                    Some((build_segment(series_index, *count), *top, height))
                },
            );
            Column {
                start: bucket_start,
                href: build_url(
                    "attempts",
                    &[
                        ("from", &bucket_start),
                        ("to", &(bucket_start + time_range.bucket_duration)),
                    ],
                ),
                segments: segments.collect(),
            }
        };
        let failed_buckets = || attempts.iter().filter(|bucket| bucket.cause.is_some());
        let causes = compute_top_counts(
            failed_buckets().filter_map(|bucket| Some((bucket.cause?, bucket.attempt_count))),
        );
        let codes = compute_top_counts(
            failed_buckets().filter_map(|bucket| Some((bucket.code?, bucket.attempt_count))),
        );
        let build_attempts_url = |name: &str, value: &dyn ToString| {
            build_url("attempts", &[("from", &start), (name, value)])
        };
        Self {
            time_range,
            totals: (0..RESULT_SERIES.len())
                .map(|series_index| {
                    build_segment(
                        series_index,
                        counts.iter().map(|column| column[series_index]).sum(),
                    )
                })
                .collect(),
            columns: counts
                .iter()
                .zip((0_i64..).map(|index| start + index * time_range.bucket_duration))
                .map(build_column)
                .collect(),
            axis_max,
            rankings: [
                (
                    "Top causes",
                    build_ranking(causes, |cause| {
                        Link::new(
                            build_attempts_url("cause", &cause.as_str()),
                            get_cause_label(&cause),
                        )
                    }),
                ),
                (
                    "Top codes",
                    build_ranking(codes, |code| Link::new(build_attempts_url("code", &code), code)),
                ),
            ],
        }
    }

    fn build_axis_label(&self, column: &Column) -> Time {
        Time::new(
            column.start,
            if self.time_range.bucket_duration > HOUR { "day" } else { "clock" },
        )
    }
}

fn build_ranking<Key>(counts: Vec<(Key, i64)>, build_link: impl Fn(Key) -> Link) -> Ranking {
    let max_count = counts.first().map_or(1, |(_, count)| *count) as f64;
    counts
        .into_iter()
        .take(MAX_RANKING_ENTRIES)
        .map(|(key, count)| (build_link(key), count, 100.0 * count as f64 / max_count))
        .collect()
}

/// Returns the axis maximum: the smallest even number that is at least `max_count` and is 2, 3,
/// 4, 6, 8 or 10 times a power of ten.
fn compute_axis_max(max_count: i64) -> i64 {
    let mut candidates = (0..18)
        .flat_map(|exponent| [2, 3, 4, 6, 8, 10].map(|factor| factor * 10_i64.pow(exponent)));
    candidates.find(|candidate| *candidate >= max_count && candidate % 2 == 0).unwrap_or(max_count)
}
