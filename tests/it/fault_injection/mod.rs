//! Fault injection: simulated devices run rollouts on two nodes while the nodes, the database
//! and the network fail.
//!
//! `HARRIER_TEST_FAULTS` is the minimum number of node kills and database restarts.
//! `HARRIER_TEST_SEED` seeds the fault sequence and the simulated device failures.

mod cluster;
mod invariants;
mod limits;
mod lossy_proxy;

use crate::support::PASSWORD;
use crate::support::fleet::*;
use crate::support::process::{Process, build_harrier_command};
use crate::support::webhook_receiver::WebhookReceiver;
use cluster::Cluster;
use lossy_proxy::LossyProxy;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use std::time::{Duration, Instant};

const DEVICE_COUNT: usize = 120;
const MAX_RETRIES: usize = 3;
const RETRY_DELAY_MILLIS: i64 = 1000;
const RETRY_BUDGET: usize = 5;
const MAX_CONCURRENT: usize = 10;
const RAMP_UP_INITIAL: usize = 15;
/// One step reaches `DEVICE_COUNT`, because each step waits for the retries of its devices.
const RAMP_UP_FACTOR: usize = 8;

struct FaultHarness {
    simulator: Process,
    cluster: Cluster,
    proxy: LossyProxy,
    receiver: WebhookReceiver,
    rng: Xoshiro256PlusPlus,
    rollout_count: usize,
}

fn read_env_u64(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

impl FaultHarness {
    fn new() -> Self {
        let seed = read_env_u64("HARRIER_TEST_SEED", 1);
        let (proxy, receiver) = (LossyProxy::start(seed), WebhookReceiver::start());
        let cluster = Cluster::start(&proxy);
        receiver.create_webhook(&cluster.create_api_client(), json!({"batchSeconds": 1}));
        let mut simulate = build_harrier_command(&[
            "simulate",
            "--url",
            proxy.url(),
            "--user=admin",
            "--password",
            PASSWORD,
        ]);
        simulate
            .args([format!("--devices={DEVICE_COUNT}"), format!("--seed={seed}")])
            .args(["--client=generic,swupdate,rauc", "--transient=40", "--permanent=10"])
            .args(["--poll-interval=300ms", "--connections=16", "--duration=2h"]);
        let simulator = Process::spawn(&mut simulate);
        wait_until("the devices to poll", || {
            (proxy.list_exchanges().len() > DEVICE_COUNT).then_some(())
        });
        proxy.enable_fault_injection();
        Self {
            simulator,
            cluster,
            proxy,
            receiver,
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            rollout_count: 0,
        }
    }

    /// Runs `harrier release` for at most `timeout`, rerunning it after exit code 1 as a CI pipeline
    /// would. Calls `on_tick` at random intervals while the command runs.
    fn run_rollout(
        &mut self,
        safety: &Value,
        timeout: Duration,
        mut on_tick: impl FnMut(&mut Self),
    ) {
        self.rollout_count += 1;
        let file = self.cluster.directory().join("firmware.swu");
        std::fs::write(&file, generate_bytes(4096 + self.rollout_count)).unwrap();
        let retry = json!({
            "maxRetries": MAX_RETRIES,
            "delayPolicy": {"type": "fixed", "initialDelaySeconds": RETRY_DELAY_MILLIS / 1000, "jitter": "none"},
            "budget": {"percent": 0, "minConcurrent": RETRY_BUDGET},
            "circuitBreaker": false,
        });
        let options =
            merge_json(build_equal_groups(3, 50, 100), json!({"retry": retry, "safety": safety}))
                .to_string();
        let mut release = build_harrier_command(&[
            "release",
            "--name=os",
            "--rollout=id==*",
            "--wait",
            "--terms",
            &options,
        ]);
        release.arg(file).arg(format!("--version={}", self.rollout_count));
        release.env("HARRIER_URL", self.proxy.url()).env("HARRIER_PASSWORD", PASSWORD);

        let (started_at, mut process) = (Instant::now(), Process::spawn(&mut release));
        while started_at.elapsed() < timeout {
            std::thread::sleep(Duration::from_millis(self.rng.random_range(500..2500)));
            match process.has_exited().then(|| process.wait_for_exit().code()) {
                None => on_tick(self),
                Some(Some(1)) => process = Process::spawn(&mut release),
                Some(_) => return,
            }
        }
    }

    fn inject_random_fault(&mut self) {
        match self.rng.random_range(0..6) {
            0 => self.cluster.restart_database("immediate"),
            1 => self.cluster.restart_database("fast"),
            2 => self.cluster.kill_and_restart_nodes(&[0, 1]),
            _ => self.cluster.kill_and_restart_nodes(&[self.rng.random_range(0..2)]),
        }
    }

    fn stop_and_find_violations(mut self) -> Vec<String> {
        self.simulator.send_sigterm();
        self.simulator.wait_for_exit();
        self.proxy.wait_for_delayed_duplicates();
        self.cluster.wait_until_ready();
        let exchanges = self.proxy.list_exchanges();
        let violations = invariants::find_violations(
            &self.cluster.create_api_client(),
            &exchanges,
            &self.receiver,
            self.rollout_count,
        );
        println!(
            "{} rollouts; {}; {}",
            self.rollout_count,
            self.cluster.format_summary(),
            self.proxy.format_summary()
        );
        violations
    }
}

#[test]
#[ignore = "needs PostgreSQL's programs, SeaweedFS and libfaketime"]
fn stored_state_matches_acknowledged_responses_under_faults() {
    let mut harness = FaultHarness::new();
    let safety = json!({
        "rampUp": {"initial": RAMP_UP_INITIAL, "factor": RAMP_UP_FACTOR},
        "maxConcurrent": MAX_CONCURRENT,
        "verification": {"afterSeconds": 0},
        "failureRate": false,
    });

    while harness.cluster.count_faults() < read_env_u64("HARRIER_TEST_FAULTS", 10) {
        harness.run_rollout(&safety, Duration::from_secs(300), FaultHarness::inject_random_fault);
    }

    let violations = harness.stop_and_find_violations();
    assert!(
        violations.is_empty(),
        "{} violations:\n{}",
        violations.len(),
        violations[..violations.len().min(30)].join("\n")
    );
}

/// Disables row locks on `sources`: `FOR UPDATE` has no effect on a view over a function.
/// `pg_sleep` widens the race window.
const DISABLE_SOURCE_LOCKS_SQL: &str = "
    ALTER TABLE sources RENAME TO real_sources;
    CREATE FUNCTION read_sources() RETURNS SETOF real_sources LANGUAGE plpgsql AS
        'BEGIN RETURN QUERY SELECT * FROM real_sources; PERFORM pg_sleep(0.01); END';
    CREATE VIEW sources AS SELECT * FROM read_sources();
    DO $$ BEGIN EXECUTE format(
        'CREATE FUNCTION write_source() RETURNS trigger LANGUAGE plpgsql AS $f$ BEGIN
            IF TG_OP = ''INSERT'' THEN NEW.id := 1; INSERT INTO real_sources SELECT NEW.*;
            ELSE UPDATE real_sources SET (%s) = ROW(NEW.*) WHERE id = NEW.id; END IF;
            RETURN NEW; END $f$',
        (SELECT string_agg(column_name, ', ' ORDER BY ordinal_position) FROM information_schema.columns WHERE table_name = 'real_sources'));
    END $$;
    CREATE TRIGGER write_source INSTEAD OF INSERT OR UPDATE ON sources FOR EACH ROW EXECUTE FUNCTION write_source()";

#[test]
#[ignore = "needs PostgreSQL's programs, SeaweedFS and libfaketime"]
fn invariant_checker_detects_missing_row_lock() {
    let mut harness = FaultHarness::new();
    harness.cluster.execute_sql(DISABLE_SOURCE_LOCKS_SQL);

    // With `safety`, a lost update could block admission before any compared count is wrong.
    harness.run_rollout(&json!(false), Duration::from_secs(20), |_| ());

    let violations = harness.stop_and_find_violations();
    assert!(
        violations.iter().any(|violation| violation.contains("differ from a recount")),
        "{violations:?}"
    );
}
