//! Durability after SIGKILL, and graceful shutdown on SIGTERM.

use crate::support::helpers::format_basic_auth;
use crate::support::process::{Process, create_admin_client};
use crate::support::{
    Client, Device, PASSWORD, Server, Value, json, list_files_recursively, wait_until,
};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

/// Creates `size` devices, each with an action whose retry delay is at least 12 hours.
fn create_assigned_devices(server: &Server, size: usize) -> Vec<(Device, i64)> {
    let ids: Vec<String> = (0..size).map(|index| format!("device-{index}")).collect();
    let devices = server.create_devices(&ids);
    let retry =
        json!({"maxRetries": 1, "delayPolicy": {"initialDelaySeconds": 86_400, "jitter": "equal"}});
    let path = format!("/distributionsets/{}/assignedTargets", server.create_release("1.0"));
    server
        .api
        .post(&path, ids.iter().map(|id| json!({"id": id, "retry": retry})).collect())
        .assert_status(200);
    let with_action = |device: Device| {
        let action = device.poll_deployment_id().unwrap();
        (device, action)
    };
    devices.into_iter().map(with_action).collect()
}

#[test]
fn retry_backoff_persists_after_sigkill() {
    let mut server = Server::start_binary();
    let (long_delay_device, long_delay_action) = create_assigned_devices(&server, 1).remove(0);
    let short_delay_device = server.create_device("eager");
    let retry = json!({"maxRetries": 1, "delayPolicy": {"initialDelaySeconds": 1}});
    let short_delay_action = server.assign_set(
        &short_delay_device,
        server.create_release("2.0"),
        json!({"retry": retry}),
    );
    for device in [&long_delay_device, &short_delay_device] {
        device.report_failure(device.start_attempt(), &["HTTP error code 503."]);
    }
    let get_retry_states = |server: &Server| {
        [long_delay_action, short_delay_action].map(|id| server.get_action(id)["retry"].take())
    };
    let before = get_retry_states(&server);
    assert!(before.iter().all(|retry| retry["nextRetryAt"].is_i64()), "{before:?}");

    server.kill();
    server.restart();

    assert_eq!(get_retry_states(&server), before);
    assert_eq!(
        Device::new(&server.url, &long_delay_device.id, &long_delay_device.token)
            .poll_deployment_id(),
        None
    );
    let short_delay_device =
        Device::new(&server.url, &short_delay_device.id, &short_delay_device.token);
    let second_attempt = short_delay_device.start_attempt();
    assert!(second_attempt > short_delay_action);
    short_delay_device.report_success(second_attempt);
    assert_eq!(server.get_action(short_delay_action)["status"], "finished");
}

const FEEDBACK_SEQUENCE: [(&str, &str, &str); 3] = [
    ("proceeding", "none", "Downloading."),
    ("proceeding", "none", "Installing."),
    ("closed", "failure", "It broke."),
];

/// State that the server acknowledged through either API before it was killed.
#[derive(Default)]
struct AcknowledgedState {
    feedback_count: usize,
    next_retry_at: Option<Value>,
}

fn send_feedback_until_disconnect(
    (device, action): &(Device, i64),
    api: &Client,
    on_acknowledged: impl Fn(),
) -> AcknowledgedState {
    let mut acknowledged = AcknowledgedState::default();
    for (execution, finished, detail) in FEEDBACK_SEQUENCE {
        let body = Device::build_feedback(execution, finished, None, &[detail]).to_string();
        let path = format!("/deploymentBase/{action}/feedback");
        let Ok(response) = device.ddi.try_send_request("POST", &path, body.as_bytes()) else {
            return acknowledged;
        };
        response.assert_status(200);
        acknowledged.feedback_count += 1;
        on_acknowledged();
    }
    let resource = api.try_send_request("GET", &format!("/actions/{action}"), b"").ok();
    acknowledged.next_retry_at =
        resource.map(|resource| resource.assert_status(200)["retry"]["nextRetryAt"].take());
    acknowledged
}

#[test]
fn sigkill_under_load_loses_no_acknowledged_feedback() {
    const KILL_AFTER_FEEDBACK_COUNT: usize = 200;
    let mut server = Server::start_binary();
    let (fleet, api) = (create_assigned_devices(&server, 160), server.api.clone());
    let state = Mutex::new((0, &mut server));
    let count_acknowledgement = || {
        let mut state = state.lock().unwrap();
        state.0 += 1;
        if state.0 == KILL_AFTER_FEEDBACK_COUNT {
            state.1.kill();
        }
    };
    let send_chunk_feedback = |chunk: &[(Device, i64)]| -> Vec<AcknowledgedState> {
        // After the kill, another test may bind the port, so no further request is sent.
        let is_server_running = |_: &_| state.lock().unwrap().0 < KILL_AFTER_FEEDBACK_COUNT;
        let mut acknowledged: Vec<_> = chunk
            .iter()
            .take_while(is_server_running)
            .map(|member| send_feedback_until_disconnect(member, &api, count_acknowledgement))
            .collect();
        acknowledged.resize_with(chunk.len(), AcknowledgedState::default);
        acknowledged
    };
    let acknowledged: Vec<AcknowledgedState> = thread::scope(|scope| {
        let workers: Vec<_> =
            fleet.chunks(20).map(|chunk| scope.spawn(|| send_chunk_feedback(chunk))).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(acknowledged.iter().any(|acknowledged| acknowledged.next_retry_at.is_some()));
    assert!(
        acknowledged
            .iter()
            .any(|acknowledged| acknowledged.feedback_count < FEEDBACK_SEQUENCE.len())
    );

    server.restart();

    for ((device, action), acknowledged) in fleet.iter().zip(acknowledged) {
        let history =
            server.api.get(&format!("/targets/{}/actions/{action}/status", device.id)).to_text();
        let stored =
            FEEDBACK_SEQUENCE.iter().take_while(|(.., detail)| history.contains(detail)).count();
        assert!(
            stored >= acknowledged.feedback_count,
            "{} feedback requests were acknowledged: {history}",
            acknowledged.feedback_count
        );
        // A failure and its retry are stored atomically, whether or not they were acknowledged.
        let retry = server.get_action(*action)["retry"].take();
        assert_eq!(retry["retryCount"], usize::from(stored == FEEDBACK_SEQUENCE.len()), "{retry}");
        assert!(
            acknowledged.next_retry_at.is_none_or(|retry_at| retry_at == retry["nextRetryAt"]),
            "{retry}"
        );
    }
}

/// Sends the headers of a POST request to `path`, and waits for `100 Continue`.
fn start_post_request(url: &str, path: &str, content_type: &str, length: usize) -> TcpStream {
    let host = url.strip_prefix("http://").unwrap();
    let mut stream = TcpStream::connect(host).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    let head = format!(
        "POST /rest/v1{path} HTTP/1.1\r\nHost: {host}\r\nAuthorization: {}\r\nConnection: close\r\n\
         Content-Type: {content_type}\r\nContent-Length: {length}\r\nExpect: 100-continue\r\n\r\n",
        format_basic_auth("admin", PASSWORD)
    );
    stream.write_all(head.as_bytes()).unwrap();
    let mut response = [0; 25];
    stream.read_exact(&mut response).unwrap();
    assert_eq!(&response, b"HTTP/1.1 100 Continue\r\n\r\n");
    stream
}

#[test]
fn sigkill_during_upload_leaves_no_partial_file() {
    let mut server = Server::start_binary();
    let (module, directory) = (server.create_module("1.0"), server.data_dir().join("artifacts"));
    let path = format!("/softwaremodules/{module}/artifacts");
    let mut upload =
        start_post_request(&server.url, &path, "multipart/form-data; boundary=edge", 64 << 20);
    let head =
        "--edge\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.swu\"\r\n\r\n";
    upload.write_all(&[head.as_bytes(), &vec![7; 3 << 20]].concat()).unwrap();
    wait_until("a part of the upload to be on disk", || {
        list_files_recursively(&directory)
            .into_iter()
            .find(|file| file.metadata().unwrap().len() > 0)
    });

    server.kill();
    server.restart();

    assert_eq!(list_files_recursively(&directory), Vec::<PathBuf>::new());
    assert_eq!(server.api.get(&path).assert_status(200), json!([]));
    server.upload_artifact(module, "a.swu", b"whole").assert_status(201);
}

#[test]
fn sigterm_completes_in_flight_request_without_waiting_for_retries() {
    let mut server = Server::start_binary();
    thread::scope(|scope| {
        for (device, action) in create_assigned_devices(&server, 100) {
            scope.spawn(move || device.report_failure(action, &["It broke."]));
        }
    });
    assert!(server.terminate().success());

    let mut node = Process::spawn(&mut server.build_serve_command());
    let (url, body) = (node.wait_for_url(), r#"[{"controllerId": "latecomer"}]"#);
    // The first password verification is slow and must not consume the shutdown timeout.
    create_admin_client(&url, PASSWORD).get("/targets").assert_status(200);
    let mut request = start_post_request(&url, "/targets", "application/json", body.len());
    node.send_sigterm();
    wait_until("the server to begin stopping", || {
        node.read_stderr().contains("stopping").then_some(())
    });
    request.write_all(body.as_bytes()).unwrap();
    let mut response = String::new();
    request.read_to_string(&mut response).unwrap();
    drop(request);

    assert!(response.starts_with("HTTP/1.1 201 "), "{response}");
    assert_eq!(node.wait_for_exit().code(), Some(0));
    server.restart();
    server.api.get("/targets/latecomer").assert_status(200);
    assert_eq!(server.get_metric("harrier_retries_waiting"), 100.0);
}
