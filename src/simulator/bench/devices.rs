//! The benchmark's devices. They do not sleep: an idle connection immediately runs the next device.

use super::{Workload, format_controller_id};
use crate::client::ddi::{Deployment, Feedback, build_authorization_header, build_poll_url};
use crate::client::{DdiClient, HttpClient, RequestError};
use anyhow::{Context, Result, ensure};
use futures_util::stream::{self, StreamExt};
use hdrhistogram::Histogram;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use reqwest::Response;
use reqwest::header::HeaderValue;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

/// The rollout's retry delay of 1 s plus a margin.
const RETRY_DELAY: Duration = Duration::from_millis(1100);
const DOWNLOAD_COUNT: u32 = 3;

pub struct BenchmarkFleet<'a> {
    http_client: &'a HttpClient,
    workload: &'a Workload,
    /// The poll URL without the device number.
    url_prefix: String,
    /// Each device's number and credential, shuffled to avoid sequential database access.
    credentials: Vec<(u32, HeaderValue)>,
    error_counts: RefCell<BTreeMap<String, u64>>,
}

enum BenchError {
    Request(RequestError),
    UnexpectedResponse,
}

impl From<RequestError> for BenchError {
    fn from(error: RequestError) -> Self {
        Self::Request(error)
    }
}

impl<'a> BenchmarkFleet<'a> {
    pub fn new(
        http_client: &'a HttpClient,
        workload: &'a Workload,
        prefix: &str,
        tokens: &[String],
    ) -> Result<Self> {
        let headers = tokens.iter().map(|token| build_authorization_header("TargetToken", token));
        let mut credentials: Vec<_> = (0..).zip(headers.collect::<Result<Vec<_>>>()?).collect();
        credentials.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(workload.seed));
        let url_prefix = build_poll_url(http_client, &workload.tenant, prefix);
        Ok(Self {
            http_client,
            workload,
            url_prefix,
            credentials,
            error_counts: RefCell::default(),
        })
    }

    /// Returns the number of errors by kind.
    pub fn error_counts(&self) -> BTreeMap<String, u64> {
        self.error_counts.borrow().clone()
    }

    pub async fn register_devices(&self) -> Result<()> {
        let hint =
            "cannot poll; check the tenant, and that authentication.targettoken.enabled is true";
        self.create_client(0).send_poll().await.context(hint)?;
        self.run_concurrent_operations(0..self.workload.devices, |index| self.send_poll(index))
            .await;
        Ok(())
    }

    /// Polls at the maximum rate and returns the number of polls per second. A response with a
    /// `deploymentBase` link counts as an error.
    pub async fn measure_peak_poll_rate(&self) -> f64 {
        let (poll_count, elapsed) = self
            .run_concurrent_operations(self.limit_indices_to_period(0..), |index| {
                self.send_poll(index)
            })
            .await;
        f64::from(poll_count) / elapsed.as_secs_f64()
    }

    /// Makes one device begin its update, and excludes it from later measurements.
    pub async fn occupy_ramp_up_slot(&mut self) -> Result<()> {
        fetch_offered_deployment(&self.create_client(0)).await?;
        self.credentials.swap_remove(0);
        Ok(())
    }

    /// Polls at rate `per_second` and returns the p99 latency. Latency is measured from a poll's
    /// scheduled time, to avoid coordinated omission.
    pub async fn measure_poll_latency(&self, per_second: f64) -> Duration {
        let latency_histogram = RefCell::new(
            Histogram::<u64>::new(3).expect("3 significant digits is a valid precision"),
        );
        let started_at = Instant::now();
        let polls =
            self.run_concurrent_operations(self.limit_indices_to_period(0..), async |index| {
                let mut scheduled_at =
                    started_at + Duration::from_secs_f64(f64::from(index) / per_second.max(1.0));
                if scheduled_at > Instant::now() {
                    // Exclude the timer's wake-up delay from the server's latency.
                    tokio::time::sleep_until(scheduled_at.into()).await;
                    scheduled_at = Instant::now();
                }
                self.send_poll(index).await?;
                *latency_histogram.borrow_mut() += scheduled_at.elapsed().as_micros() as u64;
                Ok(())
            });
        polls.await;
        Duration::from_micros(latency_histogram.into_inner().value_at_quantile(0.99))
    }

    /// Returns the mean download time of the artifact, whose content must repeat `block`.
    pub async fn measure_download_time(&self, block: &[u8]) -> Result<Duration> {
        let client = self.create_client(0);
        let deployment = fetch_offered_deployment(&client).await?;
        let artifact =
            *deployment.list_artifacts().first().context("the update has no artifact")?;
        let started_at = Instant::now();
        for _ in 0..DOWNLOAD_COUNT {
            let size = client
                .download_artifact(artifact, |body| verify_repeated_block(body, block))
                .await?;
            ensure!(
                size == Some(self.workload.artifact_mib as usize * block.len()),
                "the downloaded artifact differs from the uploaded artifact"
            );
        }
        Ok(started_at.elapsed() / DOWNLOAD_COUNT)
    }

    /// Updates the devices at `indices`. Returns the number updated and the updates per second.
    pub async fn measure_updates(&self, indices: Range<u32>) -> (u32, f64) {
        let success = Feedback::new_success(["Update installed."]);
        let (updated_count, elapsed) = self
            .run_concurrent_operations(self.limit_indices_to_period(indices), |index| {
                self.run_attempt(index, &success)
            })
            .await;
        (updated_count, f64::from(updated_count) / elapsed.as_secs_f64())
    }

    /// Like [`Self::measure_updates`], but each device fails once and succeeds on the retry. The
    /// retry delay is excluded from the rate.
    pub async fn measure_updates_with_retry(&self, indices: Range<u32>) -> (u32, f64) {
        let first_index = indices.start;
        let failure = Feedback::new_failure(["HTTP error code 503"]);
        let (failed_count, failure_duration) = self
            .run_concurrent_operations(self.limit_indices_to_period(indices), |index| {
                self.run_attempt(index, &failure)
            })
            .await;
        tokio::time::sleep(RETRY_DELAY).await;
        let success = Feedback::new_success(["Update installed."]);
        let (recovered_count, retry_duration) = self
            .run_concurrent_operations(first_index..first_index + failed_count, |index| {
                self.run_attempt(index, &success)
            })
            .await;
        (
            recovered_count,
            f64::from(recovered_count) / (failure_duration + retry_duration).as_secs_f64(),
        )
    }

    async fn send_poll(&self, index: u32) -> Result<(), BenchError> {
        let poll = self.create_client(index).send_poll().await?;
        let is_expected =
            poll.parse_sleep_interval().is_some() && poll.links.deployment_base.is_none();
        is_expected.then_some(()).ok_or(BenchError::UnexpectedResponse)
    }

    async fn run_attempt(&self, index: u32, final_feedback: &Feedback) -> Result<(), BenchError> {
        let client = self.create_client(index);
        let deployment_link = client
            .send_poll()
            .await?
            .links
            .deployment_base
            .ok_or(BenchError::UnexpectedResponse)?;
        if client.fetch_deployment(&deployment_link).await?.list_artifacts().len() != 1 {
            return Err(BenchError::UnexpectedResponse);
        }
        client
            .send_feedback(&deployment_link, &Feedback::new_proceeding(["Update started."]))
            .await?;
        Ok(client.send_feedback(&deployment_link, final_feedback).await?)
    }

    fn create_client(&self, index: u32) -> DdiClient<'_> {
        let (number, credential) = &self.credentials[index as usize % self.credentials.len()];
        let poll_url = format_controller_id(&self.url_prefix, *number);
        DdiClient::new(self.http_client, poll_url, credential.clone())
    }

    fn limit_indices_to_period<I: Iterator<Item = u32>>(
        &self,
        indices: I,
    ) -> impl Iterator<Item = u32> + use<I> {
        let deadline = Instant::now() + self.workload.period;
        indices.take_while(move |_| Instant::now() < deadline)
    }

    /// Runs `operation` concurrently for each index. Returns the success count and elapsed time.
    async fn run_concurrent_operations<Fut: Future<Output = Result<(), BenchError>>>(
        &self,
        indices: impl Iterator<Item = u32>,
        operation: impl Fn(u32) -> Fut,
    ) -> (u32, Duration) {
        let started_at = Instant::now();
        let mut success_count = 0;
        let mut results =
            stream::iter(indices).map(operation).buffer_unordered(self.workload.connections);
        while let Some(result) = results.next().await {
            let kind = match &result {
                Ok(()) => {
                    success_count += 1;
                    continue;
                }
                Err(BenchError::Request(error)) => error.kind(),
                Err(BenchError::UnexpectedResponse) => "wrong_answer",
            };
            *self.error_counts.borrow_mut().entry(kind.to_owned()).or_default() += 1;
        }
        (success_count, started_at.elapsed())
    }
}

async fn fetch_offered_deployment(client: &DdiClient<'_>) -> Result<Deployment> {
    let link = client.send_poll().await?.links.deployment_base;
    let link = link.context("the poll response has no deploymentBase link")?;
    Ok(client.fetch_deployment(&link).await?)
}

/// Returns the size of `body` if it consists of repetitions of `block`, otherwise `None`.
async fn verify_repeated_block(mut body: Response, block: &[u8]) -> reqwest::Result<Option<usize>> {
    let mut size = 0;
    while let Some(mut chunk) = body.chunk().await? {
        while !chunk.is_empty() {
            let expected = &block[size % block.len()..];
            let segment = chunk.split_to(chunk.len().min(expected.len()));
            if !expected.starts_with(&segment) {
                return Ok(None);
            }
            size += segment.len();
        }
    }
    Ok(Some(size))
}
