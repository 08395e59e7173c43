//! UI components and value formatters, rendered as HTML in pages and as plain text in CSV exports.

use crate::domain::ids::{ActionId, DistributionSetId};
use crate::domain::time::{DAY, Duration, HOUR, MINUTE, SECOND, Timestamp};
use crate::http::links::encode_segment;
use askama::Template;
use askama::filters::HtmlSafe;
use chrono::SecondsFormat;
use std::borrow::Borrow;
use std::fmt::{self, Display};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Icon {
    Overview,
    Rollout,
    Automatic,
    Target,
    Release,
    Settings,
    Check,
    Healed,
    Working,
    Clock,
    Pause,
    Cross,
    Stopped,
    Dashed,
    Warning,
    Theme,
    Exit,
}

impl Display for Icon {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = match self {
            Self::Overview => "M2 2h5v6H2zM10 2h4v3h-4zM10 8h4v6h-4zM2 11h5v3H2z",
            Self::Rollout => "M2 3.5h4M2 8h8M2 12.5h12",
            Self::Automatic => "M9 1.5 3.5 9H8l-1 5.5L12.5 7H8z",
            Self::Target => {
                "M4 4h8v8H4zM6.5 1.5V4M9.5 1.5V4M6.5 12v2.5M9.5 12v2.5M1.5 6.5H4M1.5 9.5H4M12 6.5h2.5M12 9.5h2.5"
            }
            Self::Release => "M8 1.5 14 4.5v7l-6 3-6-3v-7zM2 4.5l6 3 6-3M8 7.5v7",
            Self::Settings => "M2 4.5h12M2 11.5h12M5.5 2.5v4M10.5 9.5v4",
            Self::Check => "M3 8.5 6.5 12 13 4.5",
            Self::Healed => "M13.5 8a5.5 5.5 0 1 1-1.9-4.2M12.2 1.3v3h-3M5.8 8.3l1.6 1.6 2.8-3",
            Self::Working => "M8 2.5v8M4.5 7.5 8 11l3.5-3.5M3 13.5h10",
            Self::Clock => "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2M8 5v3.2l2 1.3",
            Self::Pause => "M5.5 3.5v9M10.5 3.5v9",
            Self::Cross => "M4 4l8 8M12 4l-8 8",
            Self::Stopped => "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2M3.8 12.2l8.4-8.4",
            Self::Dashed => "M3 8h.5M7.75 8h.5M12.5 8h.5",
            Self::Warning => "M8 2 14.5 13.5h-13zM8 6.5v3M8 11.5v.1",
            Self::Theme => "M13.5 9.5a5.8 5.8 0 1 1-7-7 4.8 4.8 0 0 0 7 7",
            Self::Exit => "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3",
        };
        write!(
            f,
            r#"<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d="{path}"/></svg>"#
        )
    }
}

impl HtmlSafe for Icon {}

/// A status shown with a colour, an icon and a label, so that it does not rely on colour alone.
#[derive(Debug, Clone, PartialEq, Template)]
#[template(ext = "html", source = r#"<span class="badge {{ tone }}">{{ icon }}{{ label }}</span>"#)]
pub struct Badge {
    /// The CSS class that sets the colour.
    pub tone: &'static str,
    pub icon: Icon,
    pub label: &'static str,
}

impl HtmlSafe for Badge {}

/// A `<time>` element, which `local_time.js` formats in the browser's time zone.
#[derive(Debug, Clone, Copy, Template)]
#[template(
    ext = "html",
    source = r#"<time datetime="{{ self.to_rfc3339() }}" data-style="{{ style }}">{{ self.to_rfc3339() }}</time>"#
)]
pub struct Time {
    timestamp: Timestamp,
    /// The display format: `full`, `clock`, `day` or `countdown`.
    style: &'static str,
}

impl HtmlSafe for Time {}

impl Time {
    pub fn new(timestamp: impl Borrow<Timestamp>, style: &'static str) -> Self {
        Self { timestamp: *timestamp.borrow(), style }
    }

    pub fn to_rfc3339(self) -> String {
        self.timestamp.to_date_time().map_or("never".into(), |timestamp| {
            timestamp.to_rfc3339_opts(SecondsFormat::Millis, true)
        })
    }
}

#[derive(Debug, Clone)]
pub struct Link {
    pub href: String,
    pub text: String,
}

impl Link {
    pub fn new(href: impl Into<String>, text: impl ToString) -> Self {
        Self { href: href.into(), text: text.to_string() }
    }

    pub fn from_action_id(id: ActionId) -> Self {
        Self::new(format!("actions/{id}"), id)
    }

    pub fn from_controller_id(controller_id: &str) -> Self {
        Self::new(format!("targets/{}", encode_segment(controller_id)), controller_id)
    }

    pub fn from_release(id: DistributionSetId, name: impl ToString) -> Self {
        Self::new(format!("releases/{id}"), name)
    }
}

/// A segment of a progress bar or chart. `href` links to the list of the counted items.
#[derive(Debug, Clone)]
pub struct ChartSegment {
    pub badge: Badge,
    pub count: i64,
    pub href: String,
}

/// A horizontal bar of segments whose widths are proportional to their counts.
#[derive(Debug, Clone, Template)]
#[template(path = "partials/progress_bar.html")]
pub struct ProgressBar(pub Vec<ChartSegment>);

impl HtmlSafe for ProgressBar {}

impl ProgressBar {
    /// Returns each segment with a non-zero count, with its offset and width in percent.
    fn compute_segment_bounds(&self) -> Vec<(&ChartSegment, f64, f64)> {
        let total = self.0.iter().map(|chart_segment| chart_segment.count).sum::<i64>() as f64;
        // The minimum width keeps a very small segment visible.
        let compute_width =
            |chart_segment: &ChartSegment| (100.0 * chart_segment.count as f64 / total).max(0.8);
        let segments = self.0.iter().filter(|chart_segment| chart_segment.count > 0);
        let scale = 100.0 / segments.clone().map(compute_width).sum::<f64>();
        let bounds = segments.scan(0.0, |offset, chart_segment| {
            let start = std::mem::replace(offset, *offset + compute_width(chart_segment) * scale);
            Some((chart_segment, start, *offset - start))
        });
        bounds.collect()
    }

    fn format_summary(&self) -> String {
        let segments = self.0.iter().filter(|chart_segment| chart_segment.count > 0);
        segments
            .map(|chart_segment| {
                format!("{} {}", chart_segment.count, chart_segment.badge.label.to_lowercase())
            })
            .collect::<Vec<_>>()
            .join(", ")
    }
}

/// A value in a table or in [`DetailRows`].
#[derive(Debug, Clone, Default, Template)]
#[template(path = "partials/cell.html")]
pub enum Cell {
    #[default]
    #[template(block = "empty")]
    Empty,
    #[template(block = "text")]
    Text(String),
    /// Text in a monospace font, such as a query, a hash or a device's message.
    #[template(block = "verbatim")]
    Verbatim(String),
    #[template(block = "number")]
    Number(i64),
    #[template(block = "link")]
    Link(Link),
    #[template(block = "tags")]
    Tags(Vec<Link>),
    #[template(block = "widget")]
    Badge(Badge),
    #[template(block = "widget")]
    Time(Time),
    #[template(block = "widget")]
    ProgressBar(ProgressBar),
}

impl HtmlSafe for Cell {}

impl Cell {
    pub fn from_optional_text(value: Option<impl ToString>) -> Self {
        value.map_or(Self::Empty, |value| Self::Text(value.to_string()))
    }

    pub fn from_timestamp(timestamp: impl Into<Option<Timestamp>>) -> Self {
        timestamp.into().map_or(Self::Empty, |timestamp| Self::Time(Time::new(timestamp, "full")))
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Empty)
    }

    pub fn into_plain_text(self) -> String {
        match self {
            Self::Empty => String::new(),
            Self::Text(text) | Self::Verbatim(text) | Self::Link(Link { text, .. }) => text,
            Self::Number(number) => number.to_string(),
            Self::Tags(tags) => tags.into_iter().map(|tag| tag.text).collect::<Vec<_>>().join(", "),
            Self::Badge(badge) => badge.label.to_owned(),
            Self::Time(time) => time.to_rfc3339(),
            Self::ProgressBar(progress_bar) => progress_bar.format_summary(),
        }
    }
}

pub type DetailRows = Vec<(&'static str, Cell)>;

/// Formats `number` with commas as thousands separators.
pub fn format_number(number: impl Borrow<i64>) -> String {
    let digits = number.borrow().to_string();
    let starts_group = |index: usize| index > 0 && (digits.len() - index).is_multiple_of(3);
    digits
        .char_indices()
        .flat_map(|(index, digit)| starts_group(index).then_some(',').into_iter().chain([digit]))
        .collect()
}

/// Formats `number` with the singular or plural of `noun`, such as `1 target` or `2,000 targets`.
pub fn format_quantity(number: impl Borrow<i64>, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        format_number(number.borrow()),
        if *number.borrow() == 1 { "" } else { "s" }
    )
}

/// Formats `duration` in its two largest units, such as `1 h 30 min`.
pub fn format_duration(duration: impl Borrow<Duration>) -> String {
    let duration = *duration.borrow();
    let remainder = |unit: Duration| duration - duration / unit * unit;
    let unit_pairs =
        [(DAY, "d", HOUR, "h"), (HOUR, "h", MINUTE, "min"), (MINUTE, "min", SECOND, "s")];
    match unit_pairs.into_iter().find(|(major_unit, ..)| duration >= *major_unit) {
        Some((major_unit, major_symbol, minor_unit, _)) if remainder(major_unit) < minor_unit => {
            format!("{} {major_symbol}", duration / major_unit)
        }
        Some((major_unit, major_symbol, minor_unit, minor_symbol)) => {
            format!(
                "{} {major_symbol} {} {minor_symbol}",
                duration / major_unit,
                remainder(major_unit) / minor_unit
            )
        }
        None => format!("{} s", (duration.as_millis() / 100) as f64 / 10.0),
    }
}

pub fn format_bytes(size: impl Borrow<u64>) -> String {
    indicatif::HumanBytes(*size.borrow()).to_string()
}
