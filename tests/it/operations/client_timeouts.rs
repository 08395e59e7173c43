//! Timeouts for slow and stalled clients.

use crate::support::PASSWORD;
use crate::support::fleet::*;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

/// Reads from `stream` until the server closes or resets the connection.
fn read_until_closed(mut stream: TcpStream) -> String {
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let mut response = Vec::new();
    let read_result = stream.read_to_end(&mut response).map(drop).map_err(|error| error.kind());
    assert!(
        matches!(read_result, Ok(()) | Err(std::io::ErrorKind::ConnectionReset)),
        "{read_result:?}"
    );
    String::from_utf8_lossy(&response).into_owned()
}

fn send_raw_request(server: &Server, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&server.url["http://".len()..]).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

#[test]
fn stalled_connection_is_closed_in_every_request_phase() {
    let server = Server::start_with_args(&["--client-timeout=1"]);
    let admin = format!("Host: x\r\nAuthorization: {}\r\n", format_basic_auth("admin", PASSWORD));
    let post =
        format!("POST /rest/v1/targets HTTP/1.1\r\n{admin}Content-Type: application/json\r\n");
    let upload = format!(
        "POST /rest/v1/softwaremodules/{}/artifacts HTTP/1.1\r\n{admin}Content-Length: 999\r\n\
         Content-Type: multipart/form-data; boundary=b\r\n\r\n\
         --b\r\nContent-Disposition: form-data; name=file; filename=f\r\n\r\nbegun",
        server.create_module("1")
    );
    let health = "GET /health HTTP/1.1\r\nHost: x\r\n\r\n";
    let cases = [
        ("", "408"),
        ("GET /health HTT", "408"),
        (health, "200"),
        (&format!("{health}GET /health HTT"), "200"),
        (&format!("{post}Content-Length: 99\r\n\r\n[{{"), "408"),
        (&format!("{post}Transfer-Encoding: chunked\r\n\r\n1\r\n[\r\n"), "408"),
        (&upload, "408"),
        ("POST /rest/v1/targets HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n", "401"),
        ("POST /rest/v1/targets HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n", "401"),
    ];

    let streams = cases.map(|(text, status)| (text, status, send_raw_request(&server, text)));

    for (text, status, stream) in streams {
        println!("{text}");
        assert_message_contains(&read_until_closed(stream), &format!("HTTP/1.1 {status}"));
    }
    assert_eq!(get_total_count(&server, "/targets"), 0);
}

#[test]
fn request_body_is_rejected_only_below_minimum_transfer_rate() {
    let server = Server::start_with_args(&["--client-timeout=3"]);
    let send_throttled_body = |padding: usize| {
        let head = format!(
            "POST /rest/v1/targets HTTP/1.1\r\nHost: x\r\nAuthorization: {}\r\nConnection: close\r\n\
             Content-Type: application/json\r\nContent-Length: {}\r\n\r\n[]",
            format_basic_auth("admin", PASSWORD),
            2 + 30 * padding
        );
        let mut stream = send_raw_request(&server, &head);
        for _ in 0..30 {
            std::thread::sleep(Duration::from_millis(200));
            drop(stream.write_all(" ".repeat(padding).as_bytes()));
        }
        read_until_closed(stream)
    };

    let (above_minimum, below_minimum) = std::thread::scope(|scope| {
        let above_minimum = scope.spawn(|| send_throttled_body(100));
        let below_minimum = send_throttled_body(1);
        (above_minimum.join().unwrap(), below_minimum)
    });

    assert_message_contains(&above_minimum, "HTTP/1.1 201");
    assert!(!below_minimum.contains("HTTP/1.1 201"), "{below_minimum}");
}

#[test]
fn stalled_download_is_closed() {
    let server = Server::start_with_args(&["--client-timeout=1"]);
    let (size, device) = (32 << 20, server.create_device("asleep"));
    let set = server.create_release_with_content("1", &vec![7; size]);
    server.assign_set(&device, set, json!({}));
    let request = format!(
        "GET /DEFAULT/controller/v1/asleep{} HTTP/1.1\r\nHost: x\r\nAuthorization: TargetToken {}\r\n\r\n",
        get_artifact_path(&server, set),
        device.token
    );
    let is_artifact_open = || {
        let descriptors =
            std::fs::read_dir(format!("/proc/{}/fd", server.pid())).unwrap().flatten();
        descriptors
            .filter_map(|entry| entry.path().read_link().ok())
            .any(|path| path.starts_with(server.data_dir().join("artifacts")))
    };

    let stream = send_raw_request(&server, &request);

    wait_until("the download to begin", || is_artifact_open().then_some(()));
    wait_until("the server to close the artifact file", || (!is_artifact_open()).then_some(()));
    assert!(read_until_closed(stream).len() < size);
}
