//! A rejected form preserves the submitted values and marks the invalid field.

use super::client::{ConsoleClient, Page};
use crate::support::fleet::*;

type FormValues<'a> = &'a [(&'a str, &'a str)];

/// Submits each of `cases` on top of `valid_values`. Asserts that only the case's first field is
/// marked `aria-invalid` and that the submitted values are preserved.
#[track_caller]
fn assert_field_errors(page: &Page, button: &str, valid_values: FormValues, cases: &[FormValues]) {
    let mut mismatches = Vec::new();
    for case in cases {
        let mut form = page.find_form(button).with_values(valid_values).with_values(case);
        if *case == EMPTY_ALLOWLIST_CASE {
            form = form.remove_field("retry.statusCodeMatcher.causes");
        }
        let error_page = form.submit();
        let invalid_fields = error_page.get_attribute_values("[aria-invalid=true]", "name");
        if !(400..500).contains(&error_page.response.status) || invalid_fields != [case[0].0] {
            mismatches.push(format!(
                "{case:?} marks {invalid_fields:?}: {}",
                error_page.get_text("[role=alert], .error, #notice")
            ));
            continue;
        }
        let error_id =
            error_page.get_attribute_values("[aria-invalid=true]", "aria-describedby").remove(0);
        let message = error_page.get_text(&format!(".error[id='{error_id}']"));
        assert!(!message.is_empty() && !message.starts_with(case[0].0), "{case:?}: {message:?}");
        // Exclude `once`, which is generated per form, and `startAt`, which JavaScript computes.
        let [mut submitted_values, mut rendered_values] = [form, error_page.find_form(button)]
            .map(|form| form.remove_field("once").remove_field("startAt").values);
        submitted_values.sort();
        rendered_values.sort();
        assert_eq!(rendered_values, submitted_values);
    }
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

const MATCHER_MODE_FIELD: &str = "retry.statusCodeMatcher.mode";

const EMPTY_ALLOWLIST_CASE: FormValues = &[(MATCHER_MODE_FIELD, "allowlist")];

const INVALID_POLICY_CASES: &[FormValues] = &[
    &[("retry.maxRetries", "")],
    &[("retry.maxRetries", "three")],
    &[("retry.maxRetries", "101")],
    &[("retry.delayPolicy.initialDelaySeconds", "0.5")],
    &[("retry.delayPolicy.maxDelaySeconds", "5"), ("retry.delayPolicy.initialDelaySeconds", "10")],
    &[("retry.delayPolicy.multiplier", "1,5")],
    &[("retry.delayPolicy.multiplier", "NaN")],
    &[("retry.delayPolicy.multiplier", "1e999")],
    &[("retry.attemptTimeoutSeconds", "0")],
    &[("retry.deadlineSeconds", "-1")],
    EMPTY_ALLOWLIST_CASE,
    &[("retry.statusCodeMatcher.codes", "5xx"), (MATCHER_MODE_FIELD, "allowlist")],
    &[
        ("retry.statusCodeMatcher.codes", "599-500"),
        (MATCHER_MODE_FIELD, "denylist"),
        ("retry.statusCodeMatcher.causes", "network"),
    ],
];

const INVALID_BUDGET_AND_BREAKER_CASES: &[FormValues] = &[
    &[("retry.budget.percent", "101")],
    &[("retry.budget.minConcurrent", "-1")],
    &[("retry.circuitBreaker.failurePercent", "101")],
    &[("retry.circuitBreaker.window", "0")],
    &[("retry.circuitBreaker.openSeconds", "0")],
    &[("retry.circuitBreaker.probes", "0")],
    &[("retry.circuitBreaker.maxHoldSeconds", "-1")],
];

const INVALID_SAFETY_CASES: &[FormValues] = &[
    &[("safety.rampUp.initial", "0")],
    &[("safety.rampUp.factor", "1.5")],
    &[("safety.failureRate.percent", "101")],
    &[("safety.failureRate.percent", "NaN")],
    &[("safety.verification.timeoutSeconds", "0")],
    &[("safety.maxConcurrent", "-1")],
];

const NIGHTLY_SCHEDULE: (&str, &str) = ("maintenanceWindow.schedule", "0 2 * * *");

const INVALID_WINDOW_CASES: &[FormValues] = &[
    &[("maintenanceWindow.schedule", "nightly")],
    &[("maintenanceWindow.duration", "2h"), NIGHTLY_SCHEDULE],
    &[("maintenanceWindow.timezone", "Berlin"), NIGHTLY_SCHEDULE],
    &[("maintenanceWindow.jitterSeconds", "7200"), NIGHTLY_SCHEDULE],
    &[("maintenanceWindow.jitterSeconds", "some"), NIGHTLY_SCHEDULE],
];

/// Creates a fleet of `device_count` devices and signs in as `admin`.
fn setup_console(device_count: usize) -> (Fleet, ConsoleClient) {
    let fleet = Fleet::with_devices(device_count);
    let console = ConsoleClient::sign_in_as_admin(&fleet);
    (fleet, console)
}

#[test]
fn rollout_and_auto_assignment_forms_mark_invalid_field() {
    let (fleet, console) = setup_console(3);
    fleet.create_rollout(json!({"name": "Taken", "amountGroups": 1}));
    fleet.start_auto_assignment(json!({"name": "Taken"}));
    let long_text = "x".repeat(600);
    let valid_values = [
        ("name", "Fresh & <new>"),
        ("targetFilterQuery", "id==d*"),
        ("type", "soft"),
        ("description", "Kept"),
    ];
    let common_cases: &[FormValues] = &[
        &[("name", " ")],
        &[("name", "Taken")],
        &[("name", &long_text)],
        &[("description", &long_text)],
        &[("targetFilterQuery", "")],
        &[("targetFilterQuery", "all of them")],
        &[("targetFilterQuery", "colour==red")],
        &[("targetFilterQuery", "updateStatus==The name")],
        &[("targetFilterQuery", "updateStatus==fine")],
    ];
    let rollout_cases: &[FormValues] = &[
        &[("targetFilterQuery", "id==nobody")],
        &[("groups", "")],
        &[("groups", "5, 25")],
        &[("groups", "half, half")],
        &[("groups", "-50, 150")],
        &[("groups", &"0.1, ".repeat(1000))],
        &[("amountGroups", "0"), ("division", "equal")],
        &[("amountGroups", "100000"), ("division", "equal"), ("pause", "true")],
        &[("successCondition.expression", "101")],
        &[("errorCondition.expression", "ten")],
        &[("startAtLocal", ""), ("start", "later")],
        &[("startAtLocal", "0027-01-05T10:00"), ("start", "later"), ("startAt", "-61314760800000")],
    ];

    let cases = [
        common_cases,
        INVALID_POLICY_CASES,
        INVALID_BUDGET_AND_BREAKER_CASES,
        INVALID_SAFETY_CASES,
        INVALID_WINDOW_CASES,
    ]
    .concat();
    assert_field_errors(
        &console.open_page("new/auto-assignment"),
        "Create auto-assignment",
        &valid_values,
        &cases,
    );
    assert_field_errors(
        &console.open_page("new/rollout"),
        "Create rollout",
        &valid_values,
        &[&cases, rollout_cases].concat(),
    );
    assert_eq!(
        (get_total_count(&fleet, "/rollouts"), get_total_count(&fleet, "/autoassignments")),
        (1, 1)
    );
}

#[test]
fn assignment_form_marks_invalid_field() {
    let (fleet, console) = setup_console(2);
    let page = console.open_page("new/assignment?targets=d0000&targets=d0001");
    assert_field_errors(
        &page,
        "Assign",
        &[("type", "downloadonly")],
        &[INVALID_POLICY_CASES, INVALID_WINDOW_CASES].concat(),
    );
    assert_eq!(get_total_count(&fleet, "/actions"), 0);
}

#[test]
fn policy_form_marks_invalid_field() {
    let (fleet, console) = setup_console(2);
    let rollout = fleet.start_rollout(build_equal_groups(1, 100, 100));
    let page = console.open_page(&format!("rollouts/{}/policy", rollout.id));
    assert_field_errors(
        &page,
        "Save policy",
        &[],
        &[INVALID_POLICY_CASES, INVALID_BUDGET_AND_BREAKER_CASES].concat(),
    );
}

#[test]
fn bulk_retry_form_marks_invalid_field() {
    let (fleet, console) = setup_console(2);
    fleet.start_rollout(build_equal_groups(1, 100, 100));
    fail_next_attempt(&fleet.devices[0]);
    let cases: &[FormValues] =
        &[&[("spreadSeconds", "")], &[("spreadSeconds", "-1")], &[("reason", &"x".repeat(600))]];
    assert_field_errors(
        &console.open_page("new/retry?q=id%3E0"),
        "Retry 1 action",
        &[("force", "true")],
        cases,
    );
    assert_eq!(fleet.count_matches("/actions", "retryCount>0"), 0);
}

#[test]
fn target_form_marks_invalid_field() {
    let (_fleet, console) = setup_console(1);
    let long_text = "x".repeat(600);

    let cases: &[FormValues] = &[
        &[("controllerId", "")],
        &[("controllerId", "two words")],
        &[("controllerId", "d0000")],
        &[("name", &long_text)],
        &[("securityToken", &long_text)],
    ];
    assert_field_errors(
        &console.open_page("new/target"),
        "Create target",
        &[("controllerId", "new"), ("description", "Kept")],
        cases,
    );
}

#[test]
fn release_form_marks_invalid_field() {
    let (_fleet, console) = setup_console(1);
    let long_text = "x".repeat(600);

    let cases: &[FormValues] = &[
        &[("name", "")],
        &[("version", &long_text)],
        &[("version", "1")],
        &[("description", &long_text)],
    ];
    let valid_values = [("name", "firmware"), ("version", "2"), ("requiredMigrationStep", "true")];
    assert_field_errors(&console.open_page("new/release"), "Upload release", &valid_values, cases);
}

#[test]
fn settings_forms_mark_invalid_field() {
    let (fleet, console) = setup_console(1);
    let settings = fleet.api.get("/system/configs").assert_status(200);

    let page = console.open_page("settings");
    let cases: &[FormValues] = &[
        &[("pollingTime", "soon")],
        &[("pollingOverdueTime", "")],
        &[("action.cleanup.onQuotaHit.percent", "100")],
    ];
    assert_field_errors(&page, "Save settings", &[("rollout.approval.enabled", "true")], cases);
    assert_field_errors(
        &page,
        "Save default policy",
        &[("policy", "own")],
        &[INVALID_POLICY_CASES, INVALID_BUDGET_AND_BREAKER_CASES].concat(),
    );
    assert_field_errors(
        &page,
        "Save default safety",
        &[("hasDefault", "true")],
        INVALID_SAFETY_CASES,
    );
    assert_eq!(fleet.api.get("/system/configs").assert_status(200), settings);
}

#[test]
fn error_without_field_is_shown_as_form_level_alert() {
    let server = Server::start();
    let console = ConsoleClient::sign_in_as_admin(&server);
    server.create_device("dev");
    let open_form = || console.open_page("new/assignment?targets=dev").find_form("Assign");
    assert_message_contains(&open_form().submit().get_text("[role=alert]"), "Choose a release");

    let set = server.create_release("1");
    let stale_form = open_form();
    server.api.delete(&format!("/distributionsets/{set}")).assert_status(204);
    assert_message_contains(
        &stale_form.submit().get_text("[role=alert], .error"),
        "does not exist",
    );

    server.create_release("2");
    let stale_form = open_form();
    server.api.delete("/targets/dev").assert_status(204);
    assert_message_contains(&stale_form.submit().get_text("[role=alert]"), "dev");
}
