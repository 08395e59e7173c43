use crate::support::fleet::*;
use crate::support::process::{Process, build_sqlite_serve_command};
use crate::support::s3_server::{S3Server, SECRET_KEY};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

#[test]
#[ignore = "needs SeaweedFS"]
fn s3_storage_serves_full_and_range_downloads_and_recovers_from_outage() {
    let mut s3 = S3Server::start();
    let server = Server::start_with_env(s3.build_server_env(), &[]);
    // Large enough to require a multipart upload.
    let content = generate_bytes(20 << 20);
    let (set, device) =
        (server.create_release_with_content("1", &content), server.create_device("one"));
    server.assign_set(&device, set, json!({}));
    let path = get_artifact_path(&server, set);
    let download_range = |ranges| device.ddi.with_header("Range", ranges).get(&path);

    assert_eq!(s3.list_objects(), [hex::encode(Sha256::digest(&content))]);
    assert!(!server.data_dir().join("artifacts/1").exists());
    assert!(device.ddi.get(&path).body == content);
    assert_eq!(download_range("bytes=8388600-8388620").body, content[8_388_600..=8_388_620]);
    assert_eq!(download_range("bytes=-5").body, content[content.len() - 5..]);
    assert_eq!(download_range("bytes=0-1,70-79").to_text().matches("Content-Range").count(), 2);

    // Rejected and deleted uploads leave no object, but an object shared with a module remains.
    let module = server.create_module("2");
    let artifacts = format!("/softwaremodules/{module}/artifacts");
    server
        .api
        .upload_file(&format!("{artifacts}?md5sum=00"), "refused", b"refused")
        .assert_status(400);
    server.upload_artifact(module, "own", b"own").assert_status(201);
    server.upload_artifact(module, "shared", &content).assert_status(201);
    assert_eq!(s3.list_objects().len(), 2);
    server.api.delete(&format!("/softwaremodules/{module}")).assert_status(204);
    assert_eq!(s3.list_objects().len(), 1);

    s3.stop();
    let module = server.create_module("3");
    for response in [device.ddi.get(&path), server.upload_artifact(module, "late", b"late")] {
        assert_message_contains(
            &response.assert_error(503, "repo.genericError"),
            "artifact storage",
        );
        assert_eq!(response.get_header("Retry-After"), "5");
    }
    assert_eq!(
        server.api.get(&format!("/softwaremodules/{module}/artifacts")).assert_status(200),
        json!([])
    );
    assert!(device.poll_deployment_id().is_some());

    s3.spawn_process();
    assert!(
        wait_until("the download", || device
            .ddi
            .try_send_request("GET", &path, b"")
            .ok()
            .filter(|response| response.status == 200))
        .body
            == content
    );
    server.upload_artifact(module, "late", b"late").assert_status(201);
    assert!(!server.read_log().contains(SECRET_KEY));

    let invalid_credentials =
        [s3.build_server_env(), vec![("AWS_SECRET_ACCESS_KEY", "wrong".into())]].concat();
    assert_message_contains(
        &Server::start_with_env(invalid_credentials, &[]).read_log(),
        "SignatureDoesNotMatch",
    );
}

#[test]
fn startup_fails_with_invalid_bucket_url_or_missing_credentials() {
    let directory = TempDir::new().unwrap();
    for (bucket, expected_message) in [
        ("firmware", "s3://name"),
        ("s3://key:secret@name", "s3://name"),
        ("s3://firmware", "AWS_ACCESS_KEY_ID"),
    ] {
        let error_output =
            Process::spawn(build_sqlite_serve_command(directory.path()).args(["--bucket", bucket]))
                .wait_for_startup_error();
        assert!(
            error_output.contains(expected_message) && !error_output.contains("key:secret"),
            "{error_output}"
        );
    }
}
