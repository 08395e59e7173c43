//! Seeded sequences of assignments, feedback and cancellations on a single target.
//!
//! Steps after which the servers' states differ by design are covered only by scripted scenarios,
//! because later responses would not be comparable.

use super::runner::ScenarioRunner;
use crate::support::Value;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const STEP_COUNT: usize = 40;

pub fn run_random_scenario(runner: &mut ScenarioRunner<'_>, name: &str, seed: u64) {
    let mut rng = StdRng::seed_from_u64(seed);
    let autoclose = seed % 4 == 3;
    let setting = format!(r#"{{"repository.actions.autoclose.enabled": {autoclose}}}"#);
    runner.run_script(name, &format!("204 PUT /system/configs {setting}\n200 GET @board"));
    let mut actions: Vec<Value> = Vec::new();
    // Indexes of actions with feedback after their end, which Harrier records and hawkBit rejects.
    let mut late_feedback_indexes: Vec<usize> = Vec::new();
    for step_index in 0..STEP_COUNT {
        let step =
            std::iter::repeat_with(|| generate_step(&mut rng, &actions)).flatten().next().unwrap();
        let is_late = |index: &usize| {
            actions[*index]["active"] == false
                && step.contains(&format!("deploymentBase/$a{index}/feedback"))
        };
        late_feedback_indexes.extend((0..actions.len()).find(is_late));
        let names: String = (0..=actions.len()).map(|index| format!(" a{index}")).collect();
        let script = format!(
            "any {step}\n\
             200 GET @board\n\
             200 GET /targets/board\n\
             any GET /targets/board/assignedDS\n\
             any GET /targets/board/installedDS\n\
             200 GET /actions?sort=id:ASC&representation=full =>{names}"
        );
        let list = runner.run_script(&format!("{name} step {step_index} ({step})"), &script);
        actions = list["content"].as_array().unwrap().clone();
    }
    let is_autoclosed = |index: usize| autoclose && actions[index]["status"] == "canceled";
    for index in (0..actions.len())
        .filter(|index| !late_feedback_indexes.contains(index) && !is_autoclosed(*index))
    {
        runner.run_script(name, &format!("200 GET /targets/board/actions/$a{index}/status"));
    }
}

/// Generates a random step, or returns `None` if the sampled step must be skipped.
fn generate_step(rng: &mut StdRng, actions: &[Value]) -> Option<String> {
    let active: Vec<usize> =
        (0..actions.len()).filter(|&index| actions[index]["active"] == true).collect();
    if rng.random_bool(if active.is_empty() { 0.8 } else { 0.2 }) {
        return generate_assignment(rng, actions).filter(|_| active.len() < 2);
    }
    let index = match active.choose(rng) {
        Some(&index) if rng.random_bool(0.85) => index,
        _ => rng.random_range(0..actions.len().max(1)),
    };
    let (is_active, status) = (active.contains(&index), actions.get(index)?["status"].as_str()?);
    let common_statuses = ["closed success", "closed failure", "proceeding none", "rejected none"];
    let feedback_status = if rng.random_bool(0.75) {
        common_statuses.choose(rng)?
    } else {
        ["download none", "downloaded none", "scheduled none", "closed none"].choose(rng)?
    };
    let is_download_only = actions[index]["forceType"] == "downloadonly";
    let succeeds = ["closed success", "closed none"].contains(feedback_status);
    let ends_while_other_active = active.len() > 1
        && (*feedback_status == "closed failure"
            || (succeeds && active.last() == Some(&index))
            || (is_download_only && *feedback_status == "downloaded none"));
    match rng.random_range(0..10) {
        0 => Some(format!("DELETE /targets/board/actions/$a{index}")),
        1 => Some(format!("DELETE /targets/board/actions/$a{index}?force=true")),
        2 => is_active.then(|| format!("GET @board/deploymentBase/$a{index}")),
        3..=6 if status == "canceled" => None,
        3 => Some(format!("GET @board/cancelAction/$a{index}")),
        4..=6 => {
            Some(format!("POST @board/cancelAction/$a{index}/feedback {feedback_status} an answer"))
        }
        _ if status == "finished" && *feedback_status == "closed failure" => None,
        _ if ends_while_other_active || (is_download_only && succeeds) => None,
        _ => Some(format!(
            "POST @board/deploymentBase/$a{index}/feedback {feedback_status} a report"
        )),
    }
}

fn generate_assignment(rng: &mut StdRng, actions: &[Value]) -> Option<String> {
    let version = rng.random_range(1..=3);
    let force_type = ["forced", "soft", "timeforced", "downloadonly"].choose(rng)?;
    let has_set = |action: &Value| {
        action["_links"]["distributionset"]["name"] == format!("firmware:{version}")
    };
    let skips_installation = |action: &Value| {
        has_set(action)
            && (action["status"] == "canceling" || action["forceType"] == "downloadonly")
    };
    let is_installed =
        actions.iter().rfind(|action| action["status"] == "finished").is_some_and(has_set);
    let options = format!(r#""type": "{force_type}", "forcetime": 4000000000000"#);
    (!is_installed && !actions.iter().any(skips_installation))
        .then(|| format!(r#"POST /targets/board/assignedDS {{"id": $set{version}, {options}}}"#))
}
