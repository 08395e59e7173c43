//! Concurrent downloads under the file descriptor limit (`RLIMIT_NOFILE`).

use crate::support::PASSWORD;
use crate::support::fleet::*;
use crate::support::process::{Process, create_admin_client};
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::process::CommandExt;

/// Larger than the socket buffers, so a download that is not read stays open.
const ARTIFACT_SIZE: usize = 16 << 20;
const LOW_LIMIT: u64 = 128;
/// Each download uses two file descriptors, so this count exceeds `LOW_LIMIT`.
const DOWNLOAD_COUNT: usize = 150;

struct LimitedServer {
    _process: Process,
    url: String,
    device: Device,
    artifact_path: String,
    _data: Fleet,
}

impl LimitedServer {
    fn start(soft_limit: u64, hard_limit: u64) -> Self {
        let mut fleet = Fleet::with_binary(1);
        let set = fleet.create_release_with_content("large", &vec![7; ARTIFACT_SIZE]);
        fleet.assign_set(&fleet.devices[0], set, json!({}));
        let artifact_path = get_artifact_path(&fleet, set);
        fleet.server.kill();
        let mut command = fleet.build_serve_command();
        // SAFETY: setrlimit is a single system call, which neither allocates nor locks.
        #[expect(unsafe_code, reason = "pre_exec has no safe equivalent")]
        unsafe {
            command.pre_exec(move || rlimit::Resource::NOFILE.set(soft_limit, hard_limit))
        };
        let mut process = Process::spawn(&mut command);
        let url = process.wait_for_url();
        let device = Device::new(&url, &fleet.devices[0].id, &fleet.devices[0].token);
        Self { _process: process, url, device, artifact_path, _data: fleet }
    }

    /// Sends every request before reading any response head, and reads no response body.
    fn start_downloads(&self) -> Vec<(String, TcpStream)> {
        let Device { id, token, .. } = &self.device;
        let request = format!(
            "GET /DEFAULT/controller/v1/{id}{} HTTP/1.1\r\nHost: x\r\nAuthorization: TargetToken {token}\r\n\r\n",
            self.artifact_path
        );
        let send_request = |_| {
            let mut stream = TcpStream::connect(&self.url["http://".len()..]).unwrap();
            stream.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
            stream.write_all(request.as_bytes()).unwrap();
            stream
        };
        let streams: Vec<_> = (0..DOWNLOAD_COUNT).map(send_request).collect();
        streams.into_iter().map(|mut stream| (read_response_head(&mut stream), stream)).collect()
    }
}

#[test]
fn soft_file_limit_is_raised_to_hard_limit() {
    let server = LimitedServer::start(LOW_LIMIT, 2048);

    for (head, _stream) in &server.start_downloads() {
        assert_message_contains(head, "HTTP/1.1 200");
    }
}

#[test]
fn excess_downloads_are_rejected_while_other_requests_are_served() {
    let server = LimitedServer::start(2 * LOW_LIMIT, 2 * LOW_LIMIT);

    let (accepted, rejected): (Vec<_>, Vec<_>) =
        server.start_downloads().into_iter().partition(|(head, _)| head.contains("HTTP/1.1 200"));

    assert!(!accepted.is_empty() && !rejected.is_empty(), "{} accepted", accepted.len());
    for (head, _) in &rejected {
        for expected in ["HTTP/1.1 503", "retry-after: 5", "connection: close"] {
            assert_message_contains(head, expected);
        }
    }
    let error = server.device.ddi.get(&server.artifact_path).assert_status(503);
    assert_message_contains(error["message"].as_str().unwrap(), "concurrent downloads");
    assert_eq!(Client::new(&server.url).get("/ready").status, 200);
    server.device.report_success(server.device.start_attempt());
    let api = create_admin_client(&server.url, PASSWORD);
    assert_json_contains(
        &api.get("/targets/d0000").assert_status(200),
        json!({"updateStatus": "in_sync"}),
    );

    let download = "/softwaremodules/2/artifacts/2/download";
    assert_eq!(api.get(download).status, 503);
    drop(accepted);
    let response = wait_until("a download permit", || {
        Some(api.get(download)).filter(|download_response| download_response.status == 200)
    });
    assert_eq!(response.body.len(), ARTIFACT_SIZE);
}
