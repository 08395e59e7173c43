//! Classification of the failure messages of SWUpdate, RAUC and hawkBit's Java SDK.

use super::FailureCause::{self, *};
use crate::domain::test_support::build_attempt_messages;

const CLASSIFIED_MESSAGES: &[(FailureCause, &str)] = &[
    (Network, "too many failed download attempts"),
    (Network, "Lost connection. Retrying after 1 seconds."),
    (Network, "Channel operation returned error (33)"),
    (Network, "Channel operation returned error (35)"),
    (Network, "Channel operation returned error (60)"),
    (Network, "Channel operation returned error (28)"),
    (Network, "Channel get operation failed (7)"),
    (Network, "Download failed: Timeout was reached"),
    (Network, "LastError: server not responding"),
    (Network, "Failed to download URL: http://127.0.0.1/firmware"),
    (Server, "Channel operation returned HTTP error code 503."),
    (Server, "unhandled HTTP error code 502"),
    (Server, "Channel operation returned HTTP error code 408."),
    (Server, "Channel operation returned HTTP error code 429."),
    (Server, "Download failed: HTTP request failed: 503"),
    (Server, "LastError: unexpected HTTP response code 503"),
    (Request, "Channel operation returned HTTP error code 404."),
    (Request, "Download failed: HTTP request failed: 401"),
    (NoSpace, "Not enough free space to extract payload.bin"),
    (NoSpace, "cannot write 16384 bytes: No space left on device"),
    (NoSpace, "File size 2000 exceeds available space 1000"),
    (NoSpace, "LastError: image does not fit to slot size"),
    (Corrupt, "HASH mismatch"),
    (Corrupt, "Checksum does not match"),
    (Corrupt, "Checksum WRONG"),
    (Corrupt, "CPIO Header corrupted"),
    (Corrupt, "CPIO Format not recognized"),
    (Corrupt, "CPIO file corrupted"),
    (Corrupt, "Invalid checksum: 0a1b expected 2c3d"),
    (Corrupt, "LastError: Invalid bundle format"),
    (Corrupt, "SHA-256 hash mismatch"),
    (Corrupt, "Size mismatch"),
    (Signature, "Signature verification failed"),
    (Signature, "Authentication of all signatures failed"),
    (Signature, "failed to verify signer name"),
    (Signature, "LastError: signature verification failed"),
    (Incompatible, "SW not compatible with hardware"),
    (Incompatible, "No downgrading allowed"),
    (Incompatible, "No reinstalling allowed"),
    (Incompatible, "LastError: Compatible mismatch"),
    (Incompatible, "LastError: Version mismatch"),
    (Install, "execute preinstall scripts failed"),
    (Install, "execute postinstall scripts failed"),
    (Install, "Installation failed !"),
    (Install, "Error streaming payload.bin"),
    (Install, "Error copying extracted file"),
    (Install, "LastError: Pre-install handler error"),
    (Install, "LastError: Post-install handler error"),
    (Install, "LastError: Install-check hook failed"),
    (Install, "LastError: Bundle rejected"),
    (Install, "LastError: Failed updating slot rootfs.1"),
];

/// Generic messages that occur with many failure causes and so identify none.
const GENERIC_MESSAGES: &[&str] = &[
    "No suitable .swu image found",
    "Compatible SW not found",
    "Image invalid or corrupted. Not installing ...",
    "Cannot read stored update state.",
    "Writing into SWUpdate IPC stream failed.",
    "Channel operation returned error (23)",
    "Failed to install software bundle.",
    "Download complete.",
    "Update Failed.",
];

fn filter_messages_by_cause(
    causes: &[FailureCause],
) -> impl Iterator<Item = &'static (FailureCause, &'static str)> {
    CLASSIFIED_MESSAGES.iter().filter(|(cause, _)| causes.contains(cause))
}

/// Asserts that `primary` determines the cause in either order, because clients' order varies.
#[track_caller]
fn assert_takes_precedence(&(cause, primary): &(FailureCause, &str), secondary: &str) {
    for lines in [[primary, secondary], [secondary, primary]] {
        let messages = build_attempt_messages(&lines, None);
        let failure = messages.classify_failure();
        assert_eq!((failure.cause, failure.message), (cause, Some(primary)), "{lines:?}");
    }
}

#[test]
fn known_message_determines_cause_despite_generic_messages() {
    for classified in CLASSIFIED_MESSAGES {
        GENERIC_MESSAGES.iter().for_each(|generic| assert_takes_precedence(classified, generic));
    }
}

#[test]
fn generic_messages_yield_unknown_cause_and_last_line() {
    let messages = build_attempt_messages(GENERIC_MESSAGES, None);
    let failure = messages.classify_failure();
    assert_eq!((failure.cause, failure.code), (Unknown, None));
    assert_eq!(failure.message, GENERIC_MESSAGES.last().copied());
}

#[test]
fn download_error_takes_precedence_over_corruption() {
    for primary in filter_messages_by_cause(&[Network, Server, Request]) {
        filter_messages_by_cause(&[Corrupt])
            .for_each(|(_, secondary)| assert_takes_precedence(primary, secondary));
        assert_takes_precedence(primary, "Error streaming payload.bin");
    }
}

#[test]
fn bundle_error_takes_precedence_over_download_error() {
    let script = &(Install, "execute preinstall scripts failed");
    for primary in filter_messages_by_cause(&[Signature, Incompatible, NoSpace]).chain([script]) {
        let secondaries = filter_messages_by_cause(&[Network, Server, Request, Corrupt]);
        secondaries.for_each(|(_, secondary)| assert_takes_precedence(primary, secondary));
    }
}

#[test]
fn specific_cause_takes_precedence_over_generic_install_failure() {
    for primary in CLASSIFIED_MESSAGES.iter().filter(|(cause, _)| *cause != Install) {
        assert_takes_precedence(primary, "Installation failed !");
    }
}

#[test]
fn errors_replayed_from_before_the_attempt_are_ignored() {
    let lines = ["HTTP error code 503.", "Software Update started !", "HASH mismatch"];
    let messages = build_attempt_messages(&lines, None);
    assert_eq!(
        (messages.classify_failure().cause, messages.classify_failure().code),
        (Corrupt, None)
    );
}

#[test]
fn feedback_code_overrides_parsed_http_status_but_not_cause() {
    for (line, feedback_code, expected) in [
        ("HTTP error code 503.", None, (Server, Some(503))),
        ("HTTP error code 503.", Some(-7), (Server, Some(-7))),
        ("SHA-256 hash mismatch", Some(404), (Corrupt, Some(404))),
        ("It broke.", Some(503), (Unknown, Some(503))),
    ] {
        let messages = build_attempt_messages(&[line], feedback_code);
        assert_eq!(
            (messages.classify_failure().cause, messages.classify_failure().code),
            expected,
            "{line}"
        );
    }
}
