//! The faults and timing of one simulated device.

use crate::model::Incident;
use harrier::domain::feedback::{ActionFeedback, Execution, FeedbackDetails, FinishedResult};
use harrier::domain::ids::AttemptId;
use harrier::domain::time::{Duration, MINUTE, Timestamp};
use harrier::simulator::{Failure, Fault, FaultProfile};
use rand::RngExt;
use std::ops::{Range, RangeInclusive};

const DOWNLOAD_MILLIS_RANGE: RangeInclusive<i64> = 30_000..=90_000;
/// The time until a device notices a network or server failure.
const FAILURE_MILLIS_RANGE: RangeInclusive<i64> = 2_000..=20_000;
const INSTALL_DURATION: Duration = MINUTE;

#[derive(Debug, Clone, Copy)]
pub struct RunningAttempt {
    pub id: AttemptId,
    /// The sleep interval of the response that offered the attempt.
    pub sleep: Duration,
    download_end: Timestamp,
}

pub struct SimulatedDevice {
    pub profile: FaultProfile,
    download_time: Duration,
    failure_delay: Duration,
    /// Whether the release is bad for this device.
    is_affected: bool,
    /// The number of attempts that its own faults have failed.
    fault_count: u8,
    pub attempt: Option<RunningAttempt>,
    pub has_begun: bool,
    pub is_updated: bool,
}

impl SimulatedDevice {
    pub fn new(profile: FaultProfile, incident: Incident, rng: &mut impl RngExt) -> Self {
        let percentile = rng.random_range(0.0..100.0);
        Self {
            profile,
            download_time: Duration::from_millis(rng.random_range(DOWNLOAD_MILLIS_RANGE)),
            failure_delay: Duration::from_millis(rng.random_range(FAILURE_MILLIS_RANGE)),
            is_affected: matches!(incident, Incident::Fails(percent) | Incident::Bricks(percent) if percentile < percent),
            fault_count: 0,
            attempt: None,
            has_begun: false,
            is_updated: false,
        }
    }

    pub fn is_updatable(&self) -> bool {
        !self.is_affected && self.profile.get_next_fault(u8::MAX).is_none()
    }

    pub fn is_bricked(&self) -> bool {
        self.is_updated && self.is_affected
    }

    pub fn start_attempt(&mut self, id: AttemptId, sleep: Duration, now: Timestamp) {
        self.attempt = Some(RunningAttempt { id, sleep, download_end: now + self.download_time });
        self.has_begun = true;
    }

    /// Returns the time at which the running attempt ends, and whether `outage` ends it.
    pub fn compute_attempt_end(
        &self,
        outage: Option<&Range<Timestamp>>,
    ) -> Option<(Timestamp, bool)> {
        let download_end = self.attempt?.download_end;
        let start = download_end - self.download_time;
        let (transfer_end, end) = match self.profile.get_next_fault(self.fault_count) {
            Some(Fault::Network | Fault::Server) => {
                (start + self.failure_delay, start + self.failure_delay)
            }
            _ => (download_end, download_end + INSTALL_DURATION),
        };
        Some(match outage.filter(|outage| outage.start < transfer_end && start < outage.end) {
            Some(outage) => (end.min(outage.start.max(start) + self.failure_delay), true),
            None => (end, false),
        })
    }

    /// Ends the running attempt, and returns the feedback that the device sends.
    pub fn end_attempt(&mut self, incident: Incident, is_interrupted: bool) -> ActionFeedback {
        let release_fault =
            (self.is_affected && matches!(incident, Incident::Fails(_))).then_some(Fault::Install);
        let own_fault = self.profile.get_next_fault(self.fault_count).or(release_fault);
        let fault = if is_interrupted { Some(self.profile.outage_fault) } else { own_fault };
        self.fault_count += u8::from(!is_interrupted);
        (self.attempt, self.is_updated) = (None, fault.is_none());
        let (finished, details) =
            match fault.map(|fault| Failure::from(fault).to_code_and_message()) {
                None => (FinishedResult::Success, FeedbackDetails::default()),
                Some((code, message)) => (
                    FinishedResult::Failure,
                    FeedbackDetails {
                        code: Some(code.into()),
                        messages: vec![message],
                        timestamp: None,
                    },
                ),
            };
        ActionFeedback { execution: Execution::Closed, finished, details }
    }
}
