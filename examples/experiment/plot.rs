//! Plots the percentage of updated devices and the poll rate for the ten-minute outage.

use crate::model::{Delivery, PolicyPreset, RepollMode};
use crate::simulation::{Outcome, Sample};
use anyhow::Result;
use harrier::domain::time::{MINUTE, Timestamp};
use plotters::coord::Shift;
use plotters::prelude::*;
use std::path::Path;

const FONT: &str = "sans-serif";
const OUTAGE_COLOR: RGBColor = RGBColor(232, 232, 232);

struct Metric {
    name: &'static str,
    y_max: f64,
    get_value: fn(&Sample) -> f64,
    legend_position: SeriesLabelPosition,
}

const METRICS: [Metric; 2] = [
    Metric {
        name: "Devices updated, %",
        y_max: 100.0,
        get_value: |sample| sample.updated_percent,
        legend_position: SeriesLabelPosition::LowerRight,
    },
    Metric {
        name: "Polls, × normal rate",
        y_max: 10.0,
        get_value: |sample| sample.poll_rate,
        legend_position: SeriesLabelPosition::UpperRight,
    },
];

/// Title, group count and repoll mode of the lowest-load case and the highest-load case.
const COLUMNS: [(&str, usize, RepollMode); 2] = [
    ("Ten groups, patient clients", 10, RepollMode::AfterSleep),
    ("One group, eager clients", 1, RepollMode::Immediate),
];

pub fn write_plot(path: &Path, outcomes: &[Outcome]) -> Result<()> {
    let root_area = SVGBackend::new(path, (1000, 620)).into_drawing_area();
    root_area.fill(&WHITE)?;
    let columns = root_area.margin(10, 0, 0, 10).split_evenly((1, COLUMNS.len()));
    for (column, (title, group_count, repoll_mode)) in columns.iter().zip(COLUMNS) {
        let is_selected = |Outcome { case, .. }: &&Outcome| {
            (case.delivery, case.repoll_mode)
                == (Delivery::Rollout { group_count, has_safety: false }, repoll_mode)
        };
        let selected_outcomes: Vec<&Outcome> = outcomes.iter().filter(is_selected).collect();
        let panels = column.titled(title, (FONT, 22))?.split_evenly((METRICS.len(), 1));
        for (area, metric) in panels.iter().zip(&METRICS) {
            draw_panel(area, metric, &selected_outcomes)?;
        }
    }
    Ok(root_area.present()?)
}

fn draw_panel(
    area: &DrawingArea<SVGBackend, Shift>,
    metric: &Metric,
    selected_outcomes: &[&Outcome],
) -> Result<()> {
    let to_minutes = |time: Timestamp| (time - Timestamp::EPOCH).as_secs_f64() / 60.0;
    let end_time = selected_outcomes
        .iter()
        .map(|outcome| outcome.last_sample().timestamp)
        .max()
        .unwrap_or(Timestamp::EPOCH + MINUTE);
    let mut chart = ChartBuilder::on(area)
        .margin(12)
        .x_label_area_size(42)
        .y_label_area_size(52)
        .build_cartesian_2d(0.0..to_minutes(end_time), 0.0..metric.y_max)?;
    let outages = selected_outcomes.iter().filter_map(|outcome| outcome.outage.clone()).take(1);
    chart.draw_series(outages.map(|outage| {
        let corners = [(to_minutes(outage.start), 0.0), (to_minutes(outage.end), metric.y_max)];
        Rectangle::new(corners, OUTAGE_COLOR.filled())
    }))?;
    let format_integer = |value: &f64| format!("{value:.0}");
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        .label_style((FONT, 16))
        .x_desc("Minutes")
        .y_desc(metric.name)
        .y_labels(7)
        .x_label_formatter(&format_integer)
        .y_label_formatter(&format_integer)
        .draw()?;
    for outcome in selected_outcomes {
        let style = get_line_color(outcome.case.policy).stroke_width(2);
        let to_point = |sample: &Sample| (to_minutes(sample.timestamp), (metric.get_value)(sample));
        chart.draw_series([Circle::new(to_point(&outcome.last_sample()), 5, style.filled())])?;
        chart
            .draw_series(LineSeries::new(outcome.samples.iter().map(to_point), style))?
            .label(outcome.case.policy.name())
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    let mut legend = chart.configure_series_labels();
    Ok(legend.position(metric.legend_position.clone()).label_font((FONT, 16)).draw()?)
}

/// Returns the line color for `policy`, from a colorblind-safe palette.
fn get_line_color(policy: PolicyPreset) -> RGBColor {
    match policy {
        PolicyPreset::None => RGBColor(90, 90, 90),
        PolicyPreset::FixedDelay => RGBColor(213, 94, 0),
        PolicyPreset::Defaults => RGBColor(0, 114, 178),
    }
}
