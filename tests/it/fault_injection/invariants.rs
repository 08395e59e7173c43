//! Verifies the stored state against the requests and responses that the proxy recorded.

use super::limits::{AttemptInterval, find_limit_violations};
use super::lossy_proxy::Exchange;
use super::{DEVICE_COUNT, MAX_RETRIES, RETRY_DELAY_MILLIS};
use crate::support::fleet::*;
use crate::support::webhook_receiver::WebhookReceiver;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

/// Tolerance in milliseconds for a node's estimate of the database clock under load.
const CLOCK_TOLERANCE_MILLIS: i64 = 100;

/// The recorded traffic between a device and the nodes for a single attempt id.
#[derive(Default)]
struct ObservedAttempt<'a> {
    device: &'a str,
    offered_at: Option<i64>,
    feedback: Vec<&'a Exchange>,
}

impl ObservedAttempt<'_> {
    /// Returns the `closed` feedback, except SWUpdate's startup message about an earlier attempt.
    fn list_results(&self) -> impl Iterator<Item = &&Exchange> {
        self.feedback.iter().filter(|exchange| {
            exchange.feedback["execution"] == "closed"
                && exchange.feedback["details"][0] != "Update Failed."
        })
    }

    /// Returns the earliest time at which a result was sent, so no node knew the result earlier.
    fn find_first_result_time(&self) -> Option<i64> {
        self.list_results().map(|result| result.sent_at).min()
    }
}

struct InvariantChecker<'a> {
    api: &'a Client,
    /// Observed attempts, by id, that have not yet been matched to a stored attempt.
    unmatched_attempts: BTreeMap<i64, ObservedAttempt<'a>>,
    violations: Vec<String>,
    attempt_count: usize,
    feedback_count: usize,
    exhausted_count: i64,
}

pub fn find_violations(
    api: &Client,
    exchanges: &[Exchange],
    receiver: &WebhookReceiver,
    rollout_count: usize,
) -> Vec<String> {
    let mut checker = InvariantChecker {
        api,
        unmatched_attempts: BTreeMap::new(),
        violations: Vec::new(),
        attempt_count: 0,
        feedback_count: 0,
        exhausted_count: 0,
    };
    exchanges.iter().for_each(|exchange| checker.record_exchange(exchange));
    (1..=rollout_count).for_each(|version| checker.check_rollout(version));
    for (id, attempt) in std::mem::take(&mut checker.unmatched_attempts) {
        checker
            .violations
            .push(format!("{} was offered {id}, which is in no history", attempt.device));
    }
    // A node that was killed during webhook delivery keeps its claim until the claim expires.
    let (started_at, expected) = (Instant::now(), [checker.exhausted_count, rollout_count as i64]);
    let count_events =
        || ["retries.exhausted", "rollout.finished"].map(|kind| receiver.count_events(kind));
    while count_events() != expected
        && checker.violations.is_empty()
        && started_at.elapsed() < Duration::from_secs(60)
    {
        std::thread::sleep(Duration::from_millis(200));
    }
    checker.check_invariant(count_events() == expected, || {
        format!("webhook event counts are {:?}, expected {expected:?}", count_events())
    });
    let InvariantChecker { attempt_count, feedback_count, exhausted_count, .. } = checker;
    println!(
        "{} actions, {attempt_count} attempts, {exhausted_count} exhausted, {feedback_count} acknowledged feedback",
        rollout_count * DEVICE_COUNT
    );
    checker.violations
}

impl<'a> InvariantChecker<'a> {
    fn check_invariant(&mut self, condition: bool, format_violation: impl FnOnce() -> String) {
        self.violations.extend((!condition).then(format_violation));
    }

    fn record_exchange(&mut self, exchange: &'a Exchange) {
        let is_valid_response = match exchange.status {
            None | Some(200) => true,
            Some(503) => exchange.has_retry_after,
            // 410 is valid only for feedback on an action that has ended.
            Some(410) => !exchange.feedback.is_null(),
            Some(_) => false,
        };
        self.check_invariant(is_valid_response, || format!("unexpected response: {exchange:?}"));
        if let Some(id) = exchange.offered_id {
            let attempt = self.unmatched_attempts.entry(id).or_default();
            attempt.device = &exchange.device;
            attempt.offered_at =
                Some(attempt.offered_at.unwrap_or(i64::MAX).min(exchange.responded_at));
        }
        if !exchange.feedback.is_null() {
            self.unmatched_attempts
                .entry(exchange.path.split('/').nth(1).unwrap().parse().unwrap())
                .or_default()
                .feedback
                .push(exchange);
        }
    }

    fn check_rollout(&mut self, version: usize) {
        let page = self
            .api
            .get_with_query("/rollouts", &[("q", &format!("name=='os {version}'"))])
            .assert_status(200);
        let rollout = SourceHandle::from_client(self.api, &page["content"][0]);
        self.check_invariant(rollout.get_json()["status"] == "finished", || {
            format!("not finished: {}", rollout.get_json())
        });
        let counts_match =
            catch_unwind(AssertUnwindSafe(|| rollout.assert_counts_match_actions())).is_ok();
        self.check_invariant(counts_match, || {
            format!("the counts of rollout {} differ from a recount", rollout.id)
        });

        let query = [
            ("q", &*format!("rollout.id=={}", rollout.id)),
            ("limit", "500"),
            ("representation", "full"),
        ];
        let actions =
            self.api.get_with_query("/actions", &query).assert_status(200)["content"].take();
        let actions = actions.as_array().unwrap();
        self.check_invariant(actions.len() == DEVICE_COUNT, || {
            format!("rollout {} has {} actions", rollout.id, actions.len())
        });
        let intervals: Vec<_> =
            actions.iter().flat_map(|action| self.check_action(action)).collect();
        for violation in find_limit_violations(&intervals) {
            self.violations.push(format!("rollout {}: {violation}", rollout.id));
        }
    }

    /// Checks `action`, and returns the intervals of its attempts.
    fn check_action(&mut self, action: &Value) -> Vec<AttemptInterval> {
        let (id, retry) = (get_integer(&action["id"]), &action["retry"]);
        let history = retry["history"].as_array().cloned().unwrap_or_default();
        let outcome = retry["state"].as_str().unwrap_or_default();
        let conforms_to_policy = get_integer(&retry["retryCount"]) + 1 == history.len() as i64
            && match outcome {
                "succeeded" => history.len() <= MAX_RETRIES + 1,
                "exhausted" => history.len() == MAX_RETRIES + 1,
                _ => false,
            };
        self.check_invariant(conforms_to_policy, || {
            format!("action {id} ended in violation of its retry policy: {retry}")
        });
        self.exhausted_count += i64::from(outcome == "exhausted");

        let (mut intervals, mut failed_at, mut stored_messages) = (Vec::new(), None, None);
        for stored in &history {
            self.attempt_count += 1;
            let attempt = self
                .unmatched_attempts
                .remove(&get_integer(&stored["deviceActionId"]))
                .unwrap_or_default();
            let (Some(offered_at), Some(closed_at)) =
                (attempt.offered_at, attempt.find_first_result_time())
            else {
                self.violations.push(format!(
                    "action {id} has a stored attempt that was not observed: {stored}"
                ));
                continue;
            };
            let is_success = stored["outcome"] == "succeeded";
            let is_retry = failed_at.is_some();
            intervals.push(AttemptInterval { offered_at, closed_at, is_retry, is_success });
            let reported = if is_success { "success" } else { "failure" };
            let results_match = attempt
                .list_results()
                .all(|result| result.feedback["result"]["finished"] == reported);
            self.check_invariant(results_match, || {
                format!("action {id} has a stored result that differs from the feedback: {stored}")
            });
            if let Some(failed_at) = failed_at.replace(closed_at) {
                let delay_millis = offered_at - failed_at;
                self.check_invariant(
                    delay_millis >= RETRY_DELAY_MILLIS - CLOCK_TOLERANCE_MILLIS,
                    || format!("a retry of action {id} was offered after {delay_millis} ms"),
                );
            }
            let stored_messages = stored_messages
                .get_or_insert_with(|| self.fetch_status_messages(attempt.device, id));
            for acknowledged in
                attempt.feedback.iter().filter(|feedback| feedback.status == Some(200))
            {
                self.feedback_count += 1;
                let marker = acknowledged.feedback["details"]
                    .as_array()
                    .unwrap()
                    .last()
                    .unwrap()
                    .as_str()
                    .unwrap();
                self.check_invariant(stored_messages.contains(marker), || {
                    format!("action {id} has lost {acknowledged:?}")
                });
            }
        }
        intervals
    }

    fn fetch_status_messages(&self, device: &str, action: i64) -> BTreeSet<String> {
        let entries = self
            .api
            .get(&format!("/targets/{device}/actions/{action}/status?limit=500"))
            .assert_status(200);
        let lines = entries["content"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|entry| entry["messages"].as_array().unwrap());
        lines.map(|line| line.as_str().unwrap().to_owned()).collect()
    }
}
