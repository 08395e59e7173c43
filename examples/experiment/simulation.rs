//! Discrete-event simulation of the devices for one run of an experiment case.

use crate::device::SimulatedDevice;
use crate::model::{ExperimentCase, Incident, RepollMode, build_scenario};
use crate::server::InMemoryServer;
use anyhow::{Result, ensure};
use harrier::domain::action_source::SourceStatus;
use harrier::domain::time::{DAY, Duration, SECOND, Timestamp};
use harrier::simulator::FaultProfile;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

const MIN_SAMPLE_INTERVAL: Duration = Duration::from_secs(10);
/// A sample covers at least this many normal polls, so that chance does not determine the peak.
const MIN_POLLS_PER_SAMPLE: i64 = 200;
const MAX_DURATION_DAYS: i64 = 30;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sample {
    pub timestamp: Timestamp,
    pub updated_percent: f64,
    /// The poll rate as a multiple of an idle fleet's poll rate.
    pub poll_rate: f64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Outcome {
    pub case: ExperimentCase,
    /// In chronological order. The last sample is taken when the simulation is complete.
    pub samples: Vec<Sample>,
    pub outage: Option<Range<Timestamp>>,
    /// The time from the end of the outage to the next success.
    pub recovery_time: Option<Duration>,
    pub begun_count: usize,
    /// The number of devices that could have been updated but were not.
    pub missed_count: usize,
    pub has_paused: bool,
    pub peak_poll_rate: f64,
}

impl Outcome {
    pub fn last_sample(&self) -> Sample {
        *self.samples.last().expect("samples is never empty")
    }

    pub fn find_time_to_percent(&self, percent: f64) -> Option<Duration> {
        let sample = self.samples.iter().find(|sample| sample.updated_percent >= percent)?;
        Some(sample.timestamp - Timestamp::EPOCH)
    }
}

struct Simulation {
    server: InMemoryServer,
    devices: Vec<SimulatedDevice>,
    /// The time of each device's next poll, or of the end of its attempt.
    queue: BinaryHeap<Reverse<(Timestamp, usize)>>,
    outcome: Outcome,
    updated_count: usize,
    poll_count: u64,
}

pub fn simulate_case(case: ExperimentCase, seed: u64) -> Result<Outcome> {
    let mut simulation = Simulation::new(case, seed)?;
    let poll_interval = simulation.server.settings.polling.default_interval.mean;
    let sample_interval = (poll_interval * MIN_POLLS_PER_SAMPLE / i64::from(case.device_count))
        .clamp(MIN_SAMPLE_INTERVAL, poll_interval);
    let (device_count, mut now) = (f64::from(case.device_count), Timestamp::EPOCH);
    loop {
        for _ in 0..sample_interval.as_secs() {
            simulation.server.run_background_tasks(now)?;
            now += SECOND;
            simulation.process_events_before(now)?;
            simulation.outcome.has_paused |= simulation.is_paused();
        }
        let normal_poll_count =
            device_count * sample_interval.as_secs_f64() / poll_interval.as_secs_f64();
        let poll_rate = std::mem::take(&mut simulation.poll_count) as f64 / normal_poll_count;
        let updated_percent = 100.0 * simulation.updated_count as f64 / device_count;
        simulation.outcome.samples.push(Sample { timestamp: now, updated_percent, poll_rate });
        simulation.outcome.peak_poll_rate = simulation.outcome.peak_poll_rate.max(poll_rate);
        if simulation.is_complete() {
            break;
        }
        ensure!(
            now < Timestamp::EPOCH + MAX_DURATION_DAYS * DAY,
            "{case:?} with seed {seed} neither ended nor paused"
        );
    }
    let missed_devices =
        simulation.devices.iter().filter(|device| device.is_updatable() && !device.is_updated);
    Ok(Outcome { missed_count: missed_devices.count(), ..simulation.outcome })
}

impl Simulation {
    fn new(case: ExperimentCase, seed: u64) -> Result<Self> {
        let (scenario, server) =
            (build_scenario(case.device_count, seed), InMemoryServer::new(case)?);
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let build_device = |number| {
            SimulatedDevice::new(
                FaultProfile::from_scenario(&scenario, number),
                case.incident,
                &mut rng,
            )
        };
        let devices: Vec<SimulatedDevice> = (1..=case.device_count).map(build_device).collect();
        let poll_millis = server.settings.polling.default_interval.mean.as_millis() as f64;
        let first_polls = devices.iter().map(|device| {
            Timestamp::from_millis((f64::from(device.profile.poll_offset) * poll_millis) as i64)
        });
        let outcome = Outcome {
            case,
            samples: Vec::new(),
            outage: None,
            recovery_time: None,
            begun_count: 0,
            missed_count: 0,
            has_paused: false,
            peak_poll_rate: 0.0,
        };
        let queue = first_polls.zip(0..).map(Reverse).collect();
        Ok(Self { server, devices, queue, outcome, updated_count: 0, poll_count: 0 })
    }

    fn is_paused(&self) -> bool {
        self.server.find_rollout().is_some_and(|rollout| rollout.status == SourceStatus::Paused)
    }

    /// There is no operator, so a pause is final once all results are in.
    fn is_complete(&self) -> bool {
        match self.server.find_rollout() {
            Some(rollout) if self.is_paused() => {
                rollout.counts.concurrent + rollout.counts.verifying == 0
            }
            rollout => {
                rollout.is_none_or(|rollout| rollout.has_ended())
                    && self.server.active_action_count == 0
            }
        }
    }

    fn process_events_before(&mut self, end: Timestamp) -> Result<()> {
        while let Some(&Reverse((now, index))) = self.queue.peek().filter(|event| event.0.0 < end) {
            self.queue.pop();
            let next_event_at = match self.devices[index].attempt {
                None => self.simulate_poll(index, now)?,
                Some(attempt) => {
                    let Outcome { case, outage, recovery_time, .. } = &mut self.outcome;
                    let device = &mut self.devices[index];
                    let is_interrupted = device
                        .compute_attempt_end(outage.as_ref())
                        .is_some_and(|(_, is_interrupted)| is_interrupted);
                    let feedback = device.end_attempt(case.incident, is_interrupted);
                    self.server.handle_feedback(index, attempt.id, &feedback, now)?;
                    self.updated_count += usize::from(device.is_updated);
                    if let Some(outage) =
                        outage.as_ref().filter(|outage| device.is_updated && now > outage.end)
                    {
                        recovery_time.get_or_insert(now - outage.end);
                    }
                    if case.repoll_mode == RepollMode::Immediate {
                        now
                    } else {
                        now + attempt.sleep
                    }
                }
            };
            if !self.devices[index].is_bricked() {
                self.queue.push(Reverse((next_event_at, index)));
            }
            self.start_outage_if_due(now);
        }
        Ok(())
    }

    /// Returns the time of the device's next event.
    fn simulate_poll(&mut self, index: usize, now: Timestamp) -> Result<Timestamp> {
        self.poll_count += 1;
        let (offered_attempt, sleep) = self.server.handle_poll(index, now)?;
        let device = &mut self.devices[index];
        if let Some(id) = offered_attempt {
            self.outcome.begun_count += usize::from(!device.has_begun);
            device.start_attempt(id, sleep, now);
        }
        Ok(device
            .compute_attempt_end(self.outcome.outage.as_ref())
            .map_or(now + sleep, |(end, _)| end))
    }

    fn start_outage_if_due(&mut self, now: Timestamp) {
        let Incident::Outage(duration) = self.outcome.case.incident else { return };
        if self.outcome.outage.is_some() || 2 * self.outcome.begun_count < self.devices.len() {
            return;
        }
        let outage = self.outcome.outage.insert(now..now + duration);
        let events = self.queue.iter().map(|&Reverse((time, index))| {
            let attempt_end = self.devices[index].compute_attempt_end(Some(outage));
            Reverse((attempt_end.map_or(time, |(end, _)| end), index))
        });
        self.queue = events.collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Delivery, PolicyPreset};
    use harrier::domain::time::{HOUR, MINUTE};

    const SAFE_ROLLOUT: Delivery = Delivery::Rollout { group_count: 1, has_safety: true };
    const PLAIN_ROLLOUT: Delivery = Delivery::Rollout { group_count: 1, has_safety: false };

    fn simulate(incident: Incident, delivery: Delivery, policy: PolicyPreset) -> Outcome {
        let repoll_mode = RepollMode::Immediate;
        simulate_case(
            ExperimentCase { incident, device_count: 1000, delivery, repoll_mode, policy },
            1,
        )
        .unwrap()
    }

    #[test]
    fn same_seed_produces_same_outcome() {
        let run = || simulate(Incident::Outage(10 * MINUTE), SAFE_ROLLOUT, PolicyPreset::Defaults);
        assert_eq!(run(), run());
    }

    #[test]
    fn release_that_fails_or_bricks_everywhere_reaches_twenty_devices() {
        for incident in [Incident::Fails(100.0), Incident::Bricks(100.0)] {
            let outcome = simulate(incident, SAFE_ROLLOUT, PolicyPreset::Defaults);
            assert_eq!((outcome.begun_count, outcome.has_paused), (20, true), "{incident:?}");
        }
    }

    #[test]
    fn healthy_release_reaches_every_device_without_pause() {
        let outcome = simulate(Incident::None, SAFE_ROLLOUT, PolicyPreset::Defaults);
        assert_eq!((outcome.missed_count, outcome.has_paused), (0, false));
    }

    #[test]
    fn default_policy_misses_at_most_one_device_in_long_outage() {
        for delivery in [SAFE_ROLLOUT, PLAIN_ROLLOUT, Delivery::DirectAssignments] {
            let outcome = simulate(Incident::Outage(2 * HOUR), delivery, PolicyPreset::Defaults);
            assert!(
                outcome.missed_count <= 1 && !outcome.has_paused,
                "{delivery:?}: {}",
                outcome.missed_count
            );
        }
    }

    #[test]
    fn fixed_delay_without_breaker_misses_half_of_the_fleet_in_outage() {
        let outcome =
            simulate(Incident::Outage(10 * MINUTE), PLAIN_ROLLOUT, PolicyPreset::FixedDelay);
        assert!(outcome.missed_count > 500);
    }
}
