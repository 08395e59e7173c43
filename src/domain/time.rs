//! Timestamps, durations and hawkBit's duration formats.

use chrono::{DateTime, Utc};
use derive_more::{Add, AddAssign, AsRef, Display, From, FromStr, Into, Mul, Sub, SubAssign, Sum};
use diesel::deserialize::FromSqlRow;
use diesel::expression::AsExpression;
use diesel::sql_types::BigInt;
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::ops;
use std::sync::LazyLock;
use utoipa::ToSchema;

/// Milliseconds since the Unix epoch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(AsRef, Display, From, FromStr, Into)]
#[derive(Serialize, Deserialize, ToSchema, AsExpression, FromSqlRow)]
#[diesel(sql_type = BigInt)]
#[serde(transparent)]
pub struct Timestamp(i64);

/// A signed number of milliseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Add, AddAssign, Sub, SubAssign, Mul, Sum, AsRef, From, Into)]
#[derive(Serialize, Deserialize, ToSchema, AsExpression, FromSqlRow)]
#[diesel(sql_type = BigInt)]
#[serde(transparent)]
pub struct Duration(i64);

pub const MILLISECOND: Duration = Duration(1);
pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_mins(1);
pub const HOUR: Duration = Duration::from_hours(1);
pub const DAY: Duration = Duration::from_hours(24);

impl Timestamp {
    pub const MIN: Self = Self(i64::MIN);
    pub const EPOCH: Self = Self(0);
    pub const MAX: Self = Self(i64::MAX);

    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    pub const fn as_millis(self) -> i64 {
        self.0
    }

    pub const fn as_secs(self) -> i64 {
        self.0.div_euclid(SECOND.0)
    }

    /// Returns `None` outside the years that chrono can represent.
    pub fn to_date_time(self) -> Option<DateTime<Utc>> {
        DateTime::from_timestamp_millis(self.0)
    }

    pub const fn saturating_add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.0))
    }
}

impl Duration {
    pub const ZERO: Self = Self(0);

    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    pub const fn from_secs(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    pub const fn from_mins(minutes: i64) -> Self {
        Self::from_secs(minutes * 60)
    }

    pub const fn from_hours(hours: i64) -> Self {
        Self::from_mins(hours * 60)
    }

    pub const fn as_millis(self) -> i64 {
        self.0
    }

    pub const fn as_secs(self) -> i64 {
        self.0 / SECOND.0
    }
    /// Rounds up to whole seconds.
    pub const fn as_secs_ceil(self) -> i64 {
        (self.0 + SECOND.0 - 1) / SECOND.0
    }

    pub fn as_secs_f64(self) -> f64 {
        self.0 as f64 / SECOND.0 as f64
    }

    /// Converts a negative duration to zero.
    pub fn to_std(self) -> std::time::Duration {
        std::time::Duration::from_millis(self.0.try_into().unwrap_or(0))
    }
}

impl ops::Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration.0)
    }
}

impl ops::AddAssign<Duration> for Timestamp {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl ops::Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0 - duration.0)
    }
}

impl ops::Sub for Timestamp {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration(self.0 - earlier.0)
    }
}

/// The number of whole `unit`s in a duration.
impl ops::Div for Duration {
    type Output = i64;

    fn div(self, unit: Self) -> i64 {
        self.0 / unit.0
    }
}

impl ops::Div<i64> for Duration {
    type Output = Self;

    fn div(self, divisor: i64) -> Self {
        Self(self.0 / divisor)
    }
}

impl ops::Mul<Duration> for i64 {
    type Output = Duration;

    fn mul(self, unit: Duration) -> Duration {
        unit * self
    }
}

/// Parses `text` as `HH:mm:ss`, or as ISO 8601 with integer days, hours, minutes and seconds
/// (`PT5M`).
pub fn parse_duration(text: &str) -> Option<Duration> {
    static FORMATS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r"^()([0-9]{1,2}):([0-5][0-9]):([0-5][0-9])$",
            r"^(?i-u)P(?:(\d{1,4})D)?(?:T(?:(\d{1,6})H)?(?:(\d{1,6})M)?(?:(\d{1,8})S)?)?$",
        ]
        .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    let parts = FORMATS.iter().find_map(|format_regex| format_regex.captures(text.trim()))?;
    let amounts = parts.iter().skip(1).map(|part| part?.as_str().parse::<i64>().ok());
    amounts
        .zip([DAY, HOUR, MINUTE, SECOND])
        .filter_map(|(amount, unit)| Some(amount? * unit))
        .reduce(|sum, part| sum + part)
}

/// Formats `duration` as `HH:MM:SS`, rounded up to a second so that a device never polls too early.
pub fn format_hms_duration(duration: Duration) -> String {
    let seconds = duration.as_secs_ceil();
    format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_duration_accepts_hms_and_iso_8601() {
        assert_eq!(parse_duration("01:02:03"), Some(3723 * SECOND));
        assert_eq!(parse_duration("PT5M"), Some(5 * MINUTE));
        assert_eq!(parse_duration("p1dt2h30s"), Some(DAY + 2 * HOUR + 30 * SECOND));
        for invalid_input in ["", "P", "PT", "5", "00:60:00", "00:05", "-00:00:01", "00:05:00~10%"]
        {
            assert_eq!(parse_duration(invalid_input), None, "{invalid_input}");
        }
    }

    #[test]
    fn format_hms_duration_rounds_up_to_seconds() {
        assert_eq!(format_hms_duration(5001 * MILLISECOND), "00:00:06");
        assert_eq!(format_hms_duration(DAY - SECOND), "23:59:59");
    }
}
