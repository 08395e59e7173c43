//! Tracks the coverage of hawkBit's operations and of the documented differences.

use super::read_fixture;
use super::scenario_parser::{AllowedDifference, Step, enumerate_script_lines};
use crate::support::Value;
use parking_lot::Mutex;
use regex::Regex;
use std::collections::BTreeSet;

const DOCS_PATH: &str = "../../../docs/hawkbit.md";

pub struct CoverageTracker {
    operations: Vec<(String, Regex)>,
    /// Keys in the table of differences in `docs/hawkbit.md`.
    documented_keys: BTreeSet<String>,
    /// Differences allowed in every step, matched against `METHOD path difference`.
    global_differences: Vec<AllowedDifference>,
    results: Mutex<RunResults>,
}

#[derive(Default)]
struct RunResults {
    comparison_count: usize,
    succeeded: BTreeSet<String>,
    rejected: BTreeSet<String>,
    /// The key and pattern of each allowed difference that has matched.
    matched_differences: BTreeSet<(String, String)>,
    failures: Vec<String>,
}

impl CoverageTracker {
    pub fn new(mut operations: Vec<String>) -> Self {
        // Literal segments take precedence over parameters, and `{file}.MD5SUM` over `{file}`.
        operations.sort_by_key(|name| (name.matches('{').count(), name.ends_with('}')));
        let parameter = Regex::new(r"\{\w+\}").unwrap();
        let pattern = |name: &str| format!("^{}$", parameter.replace_all(name, "[^/]+"));
        let row = Regex::new(r"(?m)^\| `([a-z0-9-]+)` \|").unwrap();
        Self {
            operations: Vec::from_iter(
                operations.iter().map(|name| (name.clone(), Regex::new(&pattern(name)).unwrap())),
            ),
            documented_keys: row
                .captures_iter(&read_fixture(DOCS_PATH))
                .map(|row| row[1].to_owned())
                .collect(),
            global_differences: Vec::from_iter(
                enumerate_script_lines(&read_fixture("allowed_differences.txt"))
                    .map(|(_, line)| AllowedDifference::parse(line)),
            ),
            results: Mutex::default(),
        }
    }

    pub fn record_failure(&self, failure: String) {
        self.results.lock().failures.push(failure);
    }

    pub fn record_comparison(
        &self,
        location: &str,
        step: &Step,
        responses: [&Value; 2],
        differences: Vec<String>,
    ) {
        let mut results = self.results.lock();
        results.comparison_count += 1;
        let statuses = responses.map(|response| response["status"].as_u64().unwrap() / 100);
        match statuses {
            [2, 2] => results.succeeded.extend(self.find_operation(step)),
            [4, 4] => results.rejected.extend(self.find_operation(step)),
            _ => {}
        }
        let mut failures = Vec::new();
        for AllowedDifference { key, pattern } in &step.allowed_differences {
            if !differences.iter().any(|difference| pattern.is_match(difference)) {
                failures.push(format!("{key} matches no difference with the pattern {pattern}"));
            }
        }
        for difference in differences {
            let qualified = format!("{} {} {difference}", step.method, step.path);
            let step_match = step
                .allowed_differences
                .iter()
                .find(|allowed| allowed.pattern.is_match(&difference));
            match step_match.or_else(|| {
                self.global_differences.iter().find(|allowed| allowed.pattern.is_match(&qualified))
            }) {
                Some(AllowedDifference { key, .. }) if !self.documented_keys.contains(key) => {
                    failures.push(format!("{key} is not in docs/hawkbit.md"));
                }
                Some(allowed) => drop(
                    results
                        .matched_differences
                        .insert((allowed.key.clone(), allowed.pattern.to_string())),
                ),
                None => failures.push(difference),
            }
        }
        if !failures.is_empty() {
            let messages = responses.iter().filter_map(|response| response["message"].as_str());
            failures.extend(messages.map(|message| format!("({message})")));
            results.failures.push(format!("{location}\n    {}", failures.join("\n    ")));
        }
    }

    fn find_operation(&self, step: &Step) -> Option<String> {
        let method = if step.method == "UPLOAD" { "POST" } else { &step.method };
        let path = step.path.split('?').next().unwrap();
        let request = match path.strip_prefix('@') {
            Some(path) => format!("{method} /tenant/controller/v1/{path}"),
            None => format!("{method} /rest/v1{path}"),
        };
        let found = self.operations.iter().find(|(_, pattern)| pattern.is_match(&request));
        found.map(|(name, _)| name.clone())
    }

    pub fn list_failures(&self) -> Vec<String> {
        self.results.lock().failures.clone()
    }

    /// Lists the operations and documented differences that a full run has not covered.
    pub fn list_coverage_gaps(&self) -> Vec<String> {
        let results = self.results.lock();
        let mut gaps = Vec::new();
        for (name, _) in &self.operations {
            for (covered, kind) in
                [(&results.succeeded, "success"), (&results.rejected, "rejection")]
            {
                gaps.extend(
                    (!covered.contains(name))
                        .then(|| format!("{name} has no {kind} on both servers")),
                );
            }
        }
        for key in &self.documented_keys {
            if !results.matched_differences.iter().any(|(matched_key, _)| matched_key == key) {
                gaps.push(format!("{key} is in docs/hawkbit.md, but does not occur"));
            }
        }
        for AllowedDifference { key, pattern } in &self.global_differences {
            if !results.matched_differences.contains(&(key.clone(), pattern.to_string())) {
                gaps.push(format!("{key} matches no difference with the pattern {pattern}"));
            }
        }
        gaps
    }

    pub fn format_summary(&self) -> String {
        let results = self.results.lock();
        let matched_keys: BTreeSet<_> =
            results.matched_differences.iter().map(|(key, _)| key).collect();
        format!(
            "operations covered: {} of {}\ncomparisons made: {}\ndeliberate differences: {}",
            results.succeeded.intersection(&results.rejected).count(),
            self.operations.len(),
            results.comparison_count,
            matched_keys.len(),
        )
    }
}
