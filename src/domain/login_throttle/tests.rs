use super::FailedLogins;
use crate::domain::error::ErrorKind;
use crate::domain::time::{HOUR, MINUTE, SECOND, Timestamp};

fn get_throttle_seconds(failed_logins: &FailedLogins, now: Timestamp) -> i64 {
    match failed_logins.check_throttle(now).map_err(|error| error.kind) {
        Ok(()) => 0,
        Err(ErrorKind::Throttled(seconds)) => seconds,
        Err(other) => panic!("unexpected error kind {other:?}"),
    }
}

#[test]
fn login_delay_doubles_from_fifth_failure_up_to_limit_and_expires() {
    let (mut failed_logins, mut now) = (FailedLogins::default(), Timestamp::EPOCH + HOUR);
    let delays = [(); 12].map(|()| {
        failed_logins.record_failure(now);
        let delay = get_throttle_seconds(&failed_logins, now);
        now += delay * SECOND;
        assert_eq!(get_throttle_seconds(&failed_logins, now), 0);
        delay
    });
    assert_eq!(delays, [0, 0, 0, 0, 1, 2, 4, 8, 16, 30, 30, 30]);

    assert!(
        get_throttle_seconds(&failed_logins, now - HOUR) <= 30,
        "the delay exceeds 30 s after the clock moves backward"
    );
    now += 15 * MINUTE;
    failed_logins.record_failure(now);
    assert_eq!(get_throttle_seconds(&failed_logins, now), 0);
}
