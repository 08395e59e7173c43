//! Maintenance windows, which restrict the times at which a device may install an update.

use super::error::{DomainError, ErrorKind};
use super::ids::ActionId;
use super::retry::backoff::sample_uniform;
use super::time::{DAY, Duration, MILLISECOND, SECOND, Timestamp, parse_duration};
use super::validation::truncate_text;
use chrono::{DateTime, FixedOffset, TimeZone, Utc};
use chrono_tz::Tz;
use croner::Cron;
use croner::parser::CronParser;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use utoipa::ToSchema;

const MAX_SCHEDULE_LENGTH: usize = 128;
/// Maximum number of occurrences per calculation, which bounds the cost of a per-second schedule.
const MAX_OCCURRENCES: usize = 1000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WindowSpec {
    /// A Quartz cron expression (6 or 7 fields), or a 5-field cron expression.
    pub schedule: String,
    /// The duration of each occurrence, as `HH:mm:ss`.
    pub duration: String,
    /// An offset from UTC, such as `+01:00`, or a time zone name, such as `Europe/Berlin`.
    pub timezone: String,
    /// The exclusive upper bound of the per-action delay of each window start, in seconds. Defaults
    /// to 10 for a 5-field `schedule`, otherwise to 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jitter_seconds: Option<i64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "WindowSpec", into = "WindowSpec")]
pub struct MaintenanceWindow {
    spec: WindowSpec,
    cron: Cron,
    duration: Duration,
    zone: Zone,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Zone {
    Offset(FixedOffset),
    /// Follows daylight saving time.
    Named(Tz),
}

impl Zone {
    fn parse(text: &str) -> Option<Self> {
        let offset = Some(if text == "Z" { "+00:00" } else { text })
            .filter(|offset| offset.len() <= "+00:00".len())
            .and_then(|offset| offset.parse().ok());
        offset.map(Self::Offset).or_else(|| Tz::from_str_insensitive(text).ok().map(Self::Named))
    }
}

fn build_window_error(field: &str, message: impl std::fmt::Display) -> DomainError {
    DomainError::for_field(ErrorKind::InvalidWindow, field, message)
        .with_parent_field("maintenanceWindow")
}

impl WindowSpec {
    fn is_quartz(&self) -> bool {
        self.schedule.split_whitespace().count() > 5
    }
}

impl TryFrom<WindowSpec> for MaintenanceWindow {
    type Error = DomainError;

    fn try_from(spec: WindowSpec) -> Result<Self, DomainError> {
        if spec.schedule.len() > MAX_SCHEDULE_LENGTH {
            return Err(build_window_error(
                "schedule",
                format!("is longer than {MAX_SCHEDULE_LENGTH} characters"),
            ));
        }
        // Quartz numbers weekdays from 1 (Sunday), and writes steps as `0/15`.
        let parser =
            CronParser::builder().alternative_weekdays(spec.is_quartz()).sloppy_ranges(true);
        let cron = parser.build().parse(&spec.schedule).map_err(|error| {
            build_window_error("schedule", format!("is not a cron expression: {error}"))
        })?;
        let duration = parse_duration(&spec.duration)
            .filter(|length| (SECOND..=7 * DAY).contains(length))
            .ok_or_else(|| {
                build_window_error("duration", "must be HH:mm:ss, from 1 second to 1 week")
            })?;
        let zone = Zone::parse(&spec.timezone).ok_or_else(|| {
            let text = truncate_text(&spec.timezone, MAX_SCHEDULE_LENGTH);
            build_window_error(
                "timezone",
                format!(
                    "must be an offset such as +01:00 or a name such as Europe/Berlin, not {text:?}"
                ),
            )
        })?;
        Ok(Self { spec, cron, duration, zone })
    }
}

impl From<MaintenanceWindow> for WindowSpec {
    fn from(window: MaintenanceWindow) -> Self {
        window.spec
    }
}

impl MaintenanceWindow {
    /// Validates `spec` for a new window and applies the default `jitter_seconds`.
    pub fn try_new(mut spec: WindowSpec, now: Timestamp) -> Result<Self, DomainError> {
        if !spec.is_quartz() {
            spec.jitter_seconds.get_or_insert(10);
        }
        let window = Self::try_from(spec)?;
        if window.iter_start_times(now).next().is_none() {
            return Err(build_window_error("schedule", "has no occurrence in the future"));
        }
        if window.jitter() != Duration::ZERO {
            let start_times: Vec<Timestamp> =
                window.iter_start_times(now).take(MAX_OCCURRENCES).collect();
            let jitter_limit = start_times
                .windows(2)
                .map(|pair| pair[1] - pair[0])
                .fold(window.duration, Duration::min);
            if !(Duration::ZERO..jitter_limit).contains(&window.jitter()) {
                let message = format!(
                    "must be from 0 to {}: shorter than the window and the time between openings",
                    jitter_limit.as_secs() - 1
                );
                return Err(build_window_error("jitterSeconds", message));
            }
        }
        Ok(window)
    }

    pub fn spec(&self) -> &WindowSpec {
        &self.spec
    }

    /// Returns the occurrence that contains `now`, else the next one, or `None` if the schedule has
    /// ended.
    pub fn find_occurrence(&self, action_id: ActionId, now: Timestamp) -> Option<Range<Timestamp>> {
        self.iter_occurrences(action_id, now).next()
    }

    pub fn is_open(&self, action_id: ActionId, now: Timestamp) -> bool {
        self.find_occurrence(action_id, now).is_some_and(|occurrence| occurrence.start <= now)
    }

    /// Returns the time at which the window has been open for a total of `duration` since `from`.
    /// After `MAX_OCCURRENCES` occurrences the window is treated as always open.
    pub fn add_open_duration(
        &self,
        action_id: ActionId,
        from: Timestamp,
        duration: Duration,
    ) -> Option<Timestamp> {
        let (mut cursor, mut remaining) = (from, duration);
        for _ in 0..MAX_OCCURRENCES {
            let occurrence = self.find_occurrence(action_id, cursor)?;
            cursor = cursor.max(occurrence.start);
            if remaining <= occurrence.end - cursor {
                break;
            }
            remaining -= occurrence.end - cursor;
            cursor = occurrence.end;
        }
        Some(cursor + remaining)
    }

    fn jitter(&self) -> Duration {
        Duration::from_secs(self.spec.jitter_seconds.unwrap_or(0))
    }

    /// Returns the occurrences that end after `now`, without the per-action jitter.
    pub fn iter_occurrences_without_jitter(
        &self,
        now: Timestamp,
    ) -> impl Iterator<Item = Range<Timestamp>> {
        self.iter_start_times(now).map(|start_time| start_time..start_time + self.duration)
    }

    pub fn iter_occurrences(
        &self,
        action_id: ActionId,
        now: Timestamp,
    ) -> impl Iterator<Item = Range<Timestamp>> {
        let offsets = Duration::ZERO..=(self.jitter() - MILLISECOND).max(Duration::ZERO);
        self.iter_start_times(now).map(move |start_time| {
            start_time + sample_uniform(action_id.0, start_time.as_millis(), offsets.clone())
                ..start_time + self.duration
        })
    }

    fn iter_start_times(&self, now: Timestamp) -> impl Iterator<Item = Timestamp> {
        DateTime::from_timestamp((now - self.duration).as_secs(), 0).into_iter().flat_map(
            |earliest| match self.zone {
                Zone::Offset(offset) => self.iter_start_times_in_zone(earliest, offset),
                Zone::Named(zone) => self.iter_start_times_in_zone(earliest, zone),
            },
        )
    }

    fn iter_start_times_in_zone(
        &self,
        earliest: DateTime<Utc>,
        zone: impl TimeZone + Copy + 'static,
    ) -> Box<dyn Iterator<Item = Timestamp>> {
        let start_times = self.cron.iter_after(earliest.with_timezone(&zone));
        Box::new(
            start_times.map(|start_time| Timestamp::from_millis(start_time.timestamp_millis())),
        )
    }
}

#[cfg(test)]
mod tests;
