//! The benchmark's management API requests.

use super::{Workload, format_controller_id};
use crate::client::management::{ResourceRef, Rollout};
use crate::client::{MAX_PAGE_SIZE, ManagementClient, encode_fiql_query};
use crate::simulator::provisioning;
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::stream;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use reqwest::Body;
use reqwest::multipart::Part;
use serde_json::{Value, json};
use std::time::{Duration, Instant};

const SEARCH_ROUNDS: u32 = 5;
/// hawkBit's limit on the number of targets per assignment request.
const MAX_TARGETS_PER_ASSIGNMENT: usize = 5000;
const WAIT_TIMEOUT: Duration = Duration::from_secs(3600);
const RAMP_UP_SLOT_SECONDS: u32 = 86_400;

pub struct ManagementBenchmark<'a> {
    pub api: &'a ManagementClient,
    pub workload: &'a Workload,
}

/// Generates the 1 MiB block that the artifact repeats, so a download is verified without hashing.
pub fn generate_block(seed: u64) -> Bytes {
    Xoshiro256PlusPlus::seed_from_u64(seed).random_iter().take(1 << 20).collect()
}

fn generate_id_batches(
    id_prefix: &str,
    target_count: u32,
    batch_size: usize,
) -> impl Iterator<Item = Vec<String>> {
    let build_batch = move |first: u32| {
        (first..target_count)
            .take(batch_size)
            .map(|number| format_controller_id(id_prefix, number))
            .collect()
    };
    (0..target_count).step_by(batch_size).map(build_batch)
}

fn build_rollout_body(id_prefix: &str, set_id: i64) -> Value {
    let full_threshold = json!({"condition": "THRESHOLD", "expression": "100"});
    json!({
        "name": id_prefix.trim_end_matches('-'),
        "distributionSetId": set_id,
        "targetFilterQuery": format!("name=={id_prefix}*"),
        "amountGroups": 1,
        "successCondition": full_threshold,
        "errorCondition": full_threshold,
    })
}

/// Polls `is_done` until it returns `true`, with delays that keep the added server load small.
async fn wait_until(description: &str, is_done: impl AsyncFn() -> Result<bool>) -> Result<()> {
    let started_at = Instant::now();
    loop {
        let request_started_at = Instant::now();
        if is_done().await? {
            return Ok(());
        }
        ensure!(started_at.elapsed() < WAIT_TIMEOUT, "timed out waiting until {description}");
        tokio::time::sleep((4 * request_started_at.elapsed()).max(started_at.elapsed() / 50)).await;
    }
}

impl ManagementBenchmark<'_> {
    /// Creates `target_count` targets. Returns their security tokens and the elapsed time.
    pub async fn create_targets(
        &self,
        id_prefix: &str,
        target_count: u32,
    ) -> Result<(Vec<String>, Duration)> {
        let mut tokens = Vec::new();
        let started_at = Instant::now();
        for batch in generate_id_batches(id_prefix, target_count, MAX_PAGE_SIZE) {
            let mut created = provisioning::create_targets(self.api, &batch).await?;
            for id in &batch {
                tokens.push(created.remove(id).with_context(|| format!("{id} was not created"))?);
            }
        }
        Ok((tokens, started_at.elapsed()))
    }

    /// Creates a release with a `size_mib` MiB artifact. Returns the set id and the upload time.
    pub async fn publish_release(&self, version: &str, size_mib: u32) -> Result<(i64, Duration)> {
        let mut body =
            json!([{"name": self.workload.format_name_prefix(), "version": version, "type": "os"}]);
        let [ResourceRef { id: module_id }] = self.api.post_json("softwaremodules", &body).await?;
        let blocks = std::iter::repeat_n(generate_block(self.workload.seed), size_mib as usize)
            .map(std::io::Result::Ok);
        let file = Part::stream_with_length(
            Body::wrap_stream(stream::iter(blocks)),
            u64::from(size_mib) << 20,
        );
        let started_at = Instant::now();
        self.api
            .upload_artifact(module_id, file.file_name("firmware.swu"), None)
            .await
            .context("cannot upload the artifact")?;
        let elapsed = started_at.elapsed();
        body[0]["modules"] = json!([{"id": module_id}]);
        let [ResourceRef { id: set_id }] = self.api.post_json("distributionsets", &body).await?;
        Ok((set_id, elapsed))
    }

    pub async fn record_installs(&self, id_prefix: &str, round: u32) -> Result<()> {
        let (set_id, _) = self.publish_release(&format!("past-{round}"), 1).await?;
        let path = format!("distributionsets/{set_id}/assignedTargets?offline=true");
        for batch in
            generate_id_batches(id_prefix, self.workload.devices, MAX_TARGETS_PER_ASSIGNMENT)
        {
            self.api
                .post_and_discard_response(
                    &path,
                    &batch.iter().map(|id| json!({"id": id})).collect(),
                )
                .await?;
        }
        Ok(())
    }

    /// Returns the mean time to fetch the first result page, over four kinds of target query.
    pub async fn measure_search_time(&self, id_prefix: &str) -> Result<Duration> {
        let target_count = self.workload.devices;
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(self.workload.seed);
        let mut elapsed = Duration::ZERO;
        // Round 0 is a warm-up and is not timed.
        for round in 0..=SEARCH_ROUNDS {
            let number = rng.random_range(0..target_count);
            let id = format_controller_id(id_prefix, number);
            let prefix_number = number / 100;
            let suffix = number % 1000;
            let searches = [
                (format!("controllerId=={id}"), "", 1),
                (
                    format!("controllerId=={}*", &id[..id.len() - 2]),
                    "",
                    (target_count - prefix_number * 100).min(100),
                ),
                (
                    format!("name=={id_prefix}*{suffix:03}"),
                    "&sort=name:DESC",
                    (target_count - suffix).div_ceil(1000),
                ),
                (format!("updateStatus!=pending;name=={id_prefix}*"), "", target_count),
            ];
            for (fiql, sort, expected) in searches {
                let started_at = Instant::now();
                let match_count = self
                    .api
                    .count_items("targets", &format!("limit=50&{}{sort}", encode_fiql_query(&fiql)))
                    .await?;
                elapsed += started_at.elapsed() * u32::from(round > 0);
                ensure!(
                    match_count == u64::from(expected),
                    "{fiql} matches {match_count} targets, not {expected}"
                );
            }
        }
        Ok(elapsed / (4 * SEARCH_ROUNDS))
    }

    pub async fn has_retry_support(&self) -> bool {
        self.api.get_json::<Value>("retries/summary?q=id==0").await.is_ok()
    }

    pub async fn has_safety_support(&self) -> bool {
        let settings = self.api.get_json::<Value>("system/configs").await;
        settings.is_ok_and(|settings| settings.get("rollout.safety.default").is_some())
    }

    /// Returns the rollout id and the time from its creation until every target is pending.
    pub async fn measure_rollout_start(
        &self,
        id_prefix: &str,
        set_id: i64,
        has_retries: bool,
        has_safety: bool,
    ) -> Result<(i64, Duration)> {
        let mut body = build_rollout_body(id_prefix, set_id);
        if has_safety {
            body["safety"] = false.into();
        }
        if has_retries {
            body["retry"] = json!({
                "maxRetries": 1,
                "delayPolicy": {"initialDelaySeconds": 1, "jitter": "none"},
                "budget": {"percent": 100},
                "circuitBreaker": false,
            });
        }
        self.start_rollout(id_prefix, &body).await
    }

    /// Starts a rollout whose ramp-up has one slot, which no timer releases during the benchmark.
    pub async fn start_ramp_up_rollout(&self, id_prefix: &str) -> Result<i64> {
        let (set_id, _) = self.publish_release("ramp-up", 1).await?;
        let mut body = build_rollout_body(id_prefix, set_id);
        body["safety"] = json!({
            "rampUp": {"initial": 1},
            "verification": {"timeoutSeconds": RAMP_UP_SLOT_SECONDS},
            "stragglerSeconds": RAMP_UP_SLOT_SECONDS,
        });
        Ok(self.start_rollout(id_prefix, &body).await?.0)
    }

    /// Verifies that the ramp-up, and not a pause, has refused the polls.
    pub async fn verify_full_ramp_up(&self, rollout_id: i64) -> Result<()> {
        let Rollout { status, ramp_up, .. } = self.get_rollout(rollout_id).await?;
        let (limit, begun) = ramp_up
            .map(|progress| (progress.limit, progress.begun))
            .context("the rollout has no rampUp")?;
        ensure!(
            status == "running" && limit == 1 && begun == 1,
            "expected a running rollout with 1 of 1 ramp-up slots taken, but it is {status} with {begun} of {limit}"
        );
        Ok(())
    }

    async fn start_rollout(&self, id_prefix: &str, body: &Value) -> Result<(i64, Duration)> {
        let started_at = Instant::now();
        let target_count = self.workload.devices;
        let ResourceRef { id } =
            self.api.post_json("rollouts", body).await.context("cannot create the rollout")?;
        wait_until("the rollout is ready", async || {
            Ok(self.get_rollout(id).await?.status == "ready")
        })
        .await?;
        self.api.start_rollout(id).await?;
        let is_running = async || {
            let counts = self.get_rollout(id).await?.progress.total_targets_per_status;
            Ok(counts.running == u64::from(target_count))
        };
        wait_until("every action is running", is_running).await?;
        let elapsed = started_at.elapsed();
        let pending_count = self.count_pending_targets(id_prefix).await?;
        ensure!(
            pending_count == u64::from(target_count),
            "the rollout is running, but only {pending_count} targets are pending"
        );
        Ok((id, elapsed))
    }

    pub async fn measure_auto_assignment(
        &self,
        id_prefix: &str,
        target_count: u32,
    ) -> Result<Duration> {
        let (set_id, _) = self.publish_release("auto", 1).await?;
        let query = format!("name=={id_prefix}*");
        let filter = json!({"name": self.workload.format_name_prefix(), "query": query});
        let ResourceRef { id } = self.api.post_json("targetfilters", &filter).await?;
        let started_at = Instant::now();
        self.api
            .post_and_discard_response(
                &format!("targetfilters/{id}/autoAssignDS"),
                &json!({"id": set_id}),
            )
            .await?;
        wait_until("all targets are assigned", async || {
            Ok(self.count_pending_targets(id_prefix).await? == u64::from(target_count))
        })
        .await?;
        Ok(started_at.elapsed())
    }

    /// Verifies that the server's counts match `updated_count` and `recovered_count` exactly.
    pub async fn verify_recorded_updates(
        &self,
        id_prefix: &str,
        rollout_id: i64,
        updated_count: u32,
        recovered_count: u32,
    ) -> Result<()> {
        let progress = self.get_rollout(rollout_id).await?.progress;
        let finished_count = progress.total_targets_per_status.finished;
        ensure!(
            finished_count == u64::from(updated_count),
            "{updated_count} updates were acknowledged, but the rollout counts {finished_count}"
        );
        let pending_count = self.count_pending_targets(id_prefix).await?;
        let remaining_count = self.workload.devices - updated_count;
        ensure!(
            pending_count == u64::from(remaining_count),
            "{remaining_count} targets were not updated, but {pending_count} are pending"
        );
        let recorded_count = progress.retries.finished_after_retry;
        ensure!(
            recorded_count == u64::from(recovered_count),
            "{recovered_count} retries succeeded, but the rollout counts {recorded_count}"
        );
        Ok(())
    }

    async fn get_rollout(&self, id: i64) -> Result<Rollout> {
        Ok(self.api.get_rollout(id).await?)
    }

    async fn count_pending_targets(&self, id_prefix: &str) -> Result<u64> {
        let fiql = encode_fiql_query(&format!("controllerId=={id_prefix}*;updateStatus==pending"));
        Ok(self.api.count_items("targets", &format!("limit=1&{fiql}")).await?)
    }
}
