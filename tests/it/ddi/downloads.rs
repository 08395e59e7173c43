//! Artifact downloads: response headers, range requests and authorization.

use crate::support::helpers::*;

const CONTENT: &[u8] = b"0123456789abcdefghij";

fn setup_download() -> (Server, Device, i64, String) {
    let server = Server::start();
    let (device, set) =
        (server.create_device("dev"), server.create_release_with_content("1", CONTENT));
    let action = server.assign_set(&device, set, json!({}));
    let path = get_artifact_path(&server, set);
    (server, device, action, path)
}

#[test]
fn get_and_head_return_same_headers() {
    let (server, device, action, path) = setup_download();
    let body = device.fetch_deployment(action).assert_status(200);
    let hashes = &body["deployment"]["chunks"][0]["artifacts"][0]["hashes"];
    for (method, content) in [("HEAD", &b""[..]), ("GET", CONTENT)] {
        let response = device.ddi.send_request(method, &path, b"");
        assert_eq!((response.status, &response.body[..]), (200, content));
        assert_eq!(response.get_header("content-length"), "20");
        assert_eq!(response.get_header("content-type"), "application/octet-stream");
        assert_eq!(response.get_header("accept-ranges"), "bytes");
        assert_eq!(response.get_header("etag"), hashes["sha1"].to_string());
        assert_message_contains(response.get_header("content-disposition"), "firmware.swu");
        assert_message_contains(response.get_header("last-modified"), " GMT");
    }
    assert_eq!(get_status_history(&server, &device, action)["content"][0]["type"], "download");
    assert_eq!(server.get_action(action)["status"], "retrieved");

    let checksum_response = device.ddi.get(&format!("{path}.MD5SUM"));
    assert_eq!(
        checksum_response.to_text(),
        format!("{}  firmware.swu", hashes["md5"].as_str().unwrap())
    );
    assert_message_contains(checksum_response.get_header("content-type"), "text/plain");
}

#[test]
fn range_request_returns_206_with_requested_bytes() {
    let (_server, device, _, path) = setup_download();
    for (range, first_byte, last_byte) in [
        ("0-0", 0, 0),
        ("5-9", 5, 9),
        ("0-", 0, 19),
        ("19-", 19, 19),
        ("-3", 17, 19),
        ("15-99", 15, 19),
        ("-99", 0, 19),
    ] {
        let response = device.ddi.with_header("Range", &format!("bytes={range}")).get(&path);
        assert_eq!(
            (response.status, &response.body[..]),
            (206, &CONTENT[first_byte..=last_byte]),
            "{range}"
        );
        assert_eq!(
            response.get_header("content-range"),
            format!("bytes {first_byte}-{last_byte}/20")
        );
        assert_eq!(response.get_header("content-length"), (last_byte - first_byte + 1).to_string());
    }
}

#[test]
fn unsatisfiable_range_returns_416_with_file_size() {
    let (_server, device, _, path) = setup_download();
    for range in ["20-", "20-30", "9-5", "-0", "x", "0-5,3-8", "99999999999999999999-"] {
        let response = device.ddi.with_header("Range", &format!("bytes={range}")).get(&path);
        assert_eq!(response.status, 416, "{range}");
        assert_eq!(response.get_header("content-range"), "bytes */20");
    }
}

#[test]
fn multiple_ranges_return_sorted_multipart_response() {
    let (_server, device, _, path) = setup_download();
    let response = device.ddi.with_header("Range", "bytes=10-12,0-1").get(&path);
    assert_eq!(response.status, 206);
    assert_eq!(response.get_header("content-length"), response.body.len().to_string());
    let boundary =
        response.get_header("content-type").strip_prefix("multipart/byteranges; boundary=");
    let text = response.to_text();
    let parts: Vec<_> = text.split(&format!("--{}", boundary.unwrap())).collect();
    assert_eq!((parts.len(), parts[3].trim_end()), (4, "--"), "{text}");
    for (part, range, bytes) in [(parts[1], "0-1", "01"), (parts[2], "10-12", "abc")] {
        assert_message_contains(part, &format!("Content-Range: bytes {range}/20\r\n"));
        assert!(part.ends_with(&format!("\r\n\r\n{bytes}\r\n")), "{part:?}");
    }
}

#[test]
fn if_range_and_if_match_require_matching_validator() {
    let (_server, device, _, path) = setup_download();
    let head = device.ddi.send_request("HEAD", &path, b"");
    let etag = head.get_header("etag");
    for (validator, status, start_offset) in [
        (etag, 206, 10),
        (head.get_header("last-modified"), 206, 10),
        ("\"stale\"", 200, 0),
        ("Thu, 01 Jan 2015 00:00:00 GMT", 200, 0),
    ] {
        let response = device
            .ddi
            .with_header("Range", "bytes=10-")
            .with_header("If-Range", validator)
            .get(&path);
        assert_eq!(
            (response.status, &response.body[..]),
            (status, &CONTENT[start_offset..]),
            "{validator}"
        );
    }
    for (value, status) in [(etag.trim_matches('"'), 200), ("*", 200), ("stale", 412)] {
        assert_eq!(device.ddi.with_header("If-Match", value).get(&path).status, status, "{value}");
    }
}

#[test]
fn download_requires_active_action_that_is_not_canceling() {
    let (server, device, action, path) = setup_download();
    device.ddi.get(&path.replace("firmware", "other")).assert_error(404, NOT_FOUND);
    cancel_action(&server, &device, action).assert_status(204);
    assert_eq!(device.ddi.get(&path).status, 404);
    send_cancel_feedback(&device, action, "rejected", "none").assert_status(200);
    assert_eq!(device.ddi.get(&path).status, 200);
    device.report_success(action);
    assert_eq!(device.ddi.get(&path).status, 404);
    let list = device.ddi.get(&path.replace("/firmware.swu", "")).assert_status(200);
    assert_json_contains(&list, json!([{"filename": "firmware.swu"}]));
}

#[test]
fn download_links_encode_special_characters_in_filenames() {
    let server = Server::start();
    let set = server.create_release("1");
    let names = ["a b.swu", "a+b.swu", "100%25.swu", "what?#&.swu", "größe.swu", "own.MD5SUM"];
    for name in names {
        server
            .upload_artifact(get_module_id(&server, set), name, name.as_bytes())
            .assert_status(201);
    }
    let device = server.create_device("dev");
    let body =
        device.fetch_deployment(server.assign_set(&device, set, json!({}))).assert_status(200);
    let artifacts = body["deployment"]["chunks"][0]["artifacts"].as_array().unwrap();
    for name in names {
        let artifact = artifacts.iter().find(|artifact| artifact["filename"] == name).expect(name);
        assert_eq!(device.ddi.get(get_href(artifact, "download-http")).to_text(), name);
    }
}
