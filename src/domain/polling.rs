//! Parser for the polling interval setting, such as `00:05:00~10%, group==lab -> 00:00:30`.

use super::fiql::Query;
use super::time::{DAY, Duration, SECOND, parse_duration};
use super::validation::truncate_text;
use std::ops::RangeInclusive;

/// The range of polling intervals that the `HH:MM:SS` format can represent.
const INTERVAL_RANGE: RangeInclusive<Duration> = SECOND..=Duration::from_secs(DAY.as_secs() - 1);
const MAX_OVERRIDES: usize = 20;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct PollingInterval {
    pub mean: Duration,
    /// The maximum deviation from `mean`, in either direction.
    jitter: Duration,
}

impl PollingInterval {
    fn parse(text: &str) -> Result<Self, String> {
        let (mean, percent) = text.split_once('~').unwrap_or((text, "0%"));
        let mean = parse_duration(mean).filter(|mean| INTERVAL_RANGE.contains(mean));
        let percent = percent.trim().strip_suffix('%').and_then(|digits| digits.parse::<u8>().ok());
        match (mean, percent) {
            (Some(mean), Some(percent @ ..100)) => {
                Ok(Self { mean, jitter: mean * i64::from(percent) / 100 })
            }
            _ => Err(format!(
                "a duration from 00:00:01 to 23:59:59, as HH:mm:ss or such as PT5M, with an \
                 optional jitter up to ~99%, not {:?}.",
                truncate_text(text.trim(), 64)
            )),
        }
    }

    /// Returns `mean` plus `jitter` scaled by `random`, which must be uniform in `-1.0..=1.0`.
    pub fn sample_duration(self, random: f64) -> Duration {
        (self.mean + Duration::from_millis((self.jitter.as_millis() as f64 * random) as i64))
            .clamp(*INTERVAL_RANGE.start(), *INTERVAL_RANGE.end())
    }

    pub fn max_duration(self) -> Duration {
        self.sample_duration(1.0)
    }
}

#[derive(Debug, Clone, Default)]
pub struct PollingConfig {
    pub default_interval: PollingInterval,
    /// Intervals for the targets that match a query. The first matching query applies.
    pub overrides: Vec<(Query, PollingInterval)>,
}

impl PollingConfig {
    /// Parses `text`. The error describes the expected format.
    pub fn parse(text: &str) -> Result<Self, String> {
        // A query may contain commas, but an interval cannot.
        fn split_at_comma(text: &str) -> (&str, Option<&str>) {
            text.split_once(',').map_or((text, None), |(interval, rest)| (interval, Some(rest)))
        }
        let (default_interval, mut rest) = split_at_comma(text);
        let mut polling = Self {
            default_interval: PollingInterval::parse(default_interval)?,
            overrides: Vec::new(),
        };
        while let Some(text) = rest {
            if polling.overrides.len() == MAX_OVERRIDES {
                return Err(format!("at most {MAX_OVERRIDES} overrides."));
            }
            let (query, remainder) =
                text.split_once("->").ok_or("each override as `, <query> -> <duration>`.")?;
            let query = Query::parse(query.trim())
                .map_err(|error| format!("a valid query in each override: {error}"))?;
            let interval;
            (interval, rest) = split_at_comma(remainder);
            polling.overrides.push((query, PollingInterval::parse(interval)?));
        }
        Ok(polling)
    }
}
