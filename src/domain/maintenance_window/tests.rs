use crate::domain::ids::{ActionId, MAX_ACTION_ID};
use crate::domain::test_support::{MONDAY, build_seeded_config, parse_window};
use crate::domain::time::{DAY, HOUR, MILLISECOND, MINUTE, SECOND, Timestamp};
use chrono::DateTime;
use proptest::prelude::*;
use serde_json::{Value, json};
use std::collections::HashSet;

const ACTION: ActionId = ActionId(1);

fn build_window_spec(schedule: &str, duration: &str, jitter: Option<i64>) -> Value {
    json!({"schedule": schedule, "duration": duration, "timezone": "+00:00", "jitterSeconds": jitter})
}

#[test]
fn sunday_is_1_in_quartz_and_0_or_7_in_five_field_cron() {
    let first_day = |schedule: String| {
        let window = parse_window(build_window_spec(&schedule, "01:00:00", Some(0))).unwrap();
        window.find_occurrence(ACTION, MONDAY).unwrap().start - 2 * HOUR
    };
    for (days, name) in (0..).zip(["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"]) {
        let (quartz, five_field) = ((days + 1) % 7 + 1, days + 1);
        for schedule in [
            format!("0 0 2 ? * {quartz}"),
            format!("0 0 2 ? * {quartz} 2027"),
            format!("0 0 2 ? * {name}"),
            format!("0 2 * * {five_field}"),
            format!("0 2 * * {}", five_field % 7),
            format!("0 2 * * {name}"),
        ] {
            assert_eq!(first_day(schedule.clone()), MONDAY + days * DAY, "{schedule}");
        }
    }
}

#[test]
fn schedule_is_evaluated_in_its_time_zone() {
    let spec = json!({"schedule": "0 0 12 * * ?", "duration": "00:30:00", "timezone": "+05:30"});
    let opens_at = MONDAY + 6 * HOUR + 30 * MINUTE;
    assert_eq!(
        parse_window(spec).unwrap().find_occurrence(ACTION, MONDAY),
        Some(opens_at..opens_at + 30 * MINUTE)
    );
}

fn parse_utc_time(text: &str) -> Timestamp {
    let time = DateTime::parse_from_rfc3339(&format!("{text}:00Z")).unwrap();
    Timestamp::from_millis(time.timestamp_millis())
}

/// Asserts that a 30-minute window opens at the UTC `start_times`, and at no time in between.
#[track_caller]
fn assert_openings(schedule: &str, timezone: &str, start_times: &[&str]) {
    let spec = json!({"schedule": schedule, "duration": "00:30:00", "timezone": timezone});
    let window = parse_window(spec).unwrap();
    let mut now = parse_utc_time(start_times[0]) - HOUR;
    for start_time in start_times.iter().copied().map(parse_utc_time) {
        let expected = start_time..start_time + 30 * MINUTE;
        while now < expected.end {
            assert_eq!(window.find_occurrence(ACTION, now), Some(expected.clone()), "at {now}");
            now += 10 * MINUTE;
        }
    }
}

#[test]
fn named_zone_keeps_local_time_across_both_daylight_saving_changes() {
    assert_openings("0 0 12 * * ?", "Europe/Berlin", &["2027-03-27T11:00", "2027-03-28T10:00"]);
    assert_openings("0 0 12 * * ?", "Europe/Berlin", &["2027-10-30T10:00", "2027-10-31T11:00"]);
}

#[test]
fn nonexistent_start_time_opens_window_at_end_of_gap() {
    let start_times = ["2027-03-27T01:30", "2027-03-28T01:00", "2027-03-29T00:30"];
    assert_openings("0 30 2 * * ?", "Europe/Berlin", &start_times);
}

#[test]
fn repeated_start_time_opens_window_once() {
    let start_times = ["2027-10-30T00:30", "2027-10-31T00:30", "2027-11-01T01:30"];
    assert_openings("0 30 2 * * ?", "Europe/Berlin", &start_times);
}

#[test]
fn zone_name_is_case_insensitive() {
    for timezone in ["europe/berlin", "EUROPE/BERLIN"] {
        assert_openings("0 0 12 * * ?", timezone, &["2027-07-01T10:00"]);
    }
}

#[test]
fn only_five_field_cron_has_jitter_by_default() {
    for (schedule, default) in [("0 2 * * *", 10), ("0 0 2 * * ?", 0)] {
        let window = parse_window(build_window_spec(schedule, "01:00:00", None)).unwrap();
        assert_eq!(window.spec().jitter_seconds.unwrap_or(0), default, "{schedule}");
    }
}

#[test]
fn jitter_must_be_shorter_than_window_duration_and_period() {
    for (schedule, duration, limit) in
        [("0 2 * * *", "00:01:00", 60), ("*/5 * * * *", "01:00:00", 300)]
    {
        parse_window(build_window_spec(schedule, duration, Some(limit - 1))).unwrap();
        for jitter in [limit, -1, i64::MAX, i64::MIN] {
            let error =
                parse_window(build_window_spec(schedule, duration, Some(jitter))).unwrap_err();
            assert!(error.to_string().contains("jitterSeconds"), "{error}");
        }
    }
}

#[test]
fn jitter_differs_between_actions_and_between_openings() {
    let window = parse_window(build_window_spec("0 2 * * *", "01:00:00", Some(1800))).unwrap();
    let offset = |id, day| {
        window.find_occurrence(ActionId(id), MONDAY + day * DAY).unwrap().start.as_millis()
            % DAY.as_millis()
    };
    let offsets: HashSet<_> =
        (1..=10).flat_map(|id| (0..10).map(move |day| offset(id, day))).collect();
    assert_eq!(offsets.len(), 100);
}

proptest! {
    #![proptest_config(build_seeded_config(40))]

    #[test]
    fn jitter_delays_window_start_but_not_end(
        jitter in prop_oneof![0..3i64, 0..3600i64],
        action in (1..=MAX_ACTION_ID).prop_map(ActionId),
        day in 0..400i64,
    ) {
        let window = parse_window(build_window_spec("0 2 * * *", "01:00:00", Some(jitter))).unwrap();
        let scheduled_start = MONDAY + day * DAY + 2 * HOUR;
        let opening = window.find_occurrence(action, scheduled_start - HOUR).unwrap();
        prop_assert!((scheduled_start..scheduled_start + (jitter * SECOND).max(MILLISECOND)).contains(&opening.start));
        prop_assert_eq!(opening.end, scheduled_start + HOUR);
        let instants = [opening.start - MILLISECOND, opening.start, opening.end - MILLISECOND, opening.end];
        prop_assert_eq!(instants.map(|now| window.is_open(action, now)), [false, true, true, false]);
    }
}
