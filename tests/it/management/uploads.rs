//! Artifact upload and storage.

use crate::support::helpers::*;
use crate::support::{PASSWORD, list_files_recursively};
use sha2::{Digest, Sha256};
use std::io::Write;
use std::path::PathBuf;

const FILE_PART_HEAD: &[u8] =
    b"--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.swu\"\r\n\r\n";

fn list_stored_files(server: &Server) -> Vec<PathBuf> {
    list_files_recursively(&server.data_dir().join("artifacts"))
}

fn list_artifacts(server: &Server, module: i64) -> Value {
    server.api.get(&format!("/softwaremodules/{module}/artifacts")).assert_status(200)
}

/// Uploads the content `abc` as a multipart form, with `fields` after the `file` part.
fn upload_with_fields(
    server: &Server,
    module: i64,
    query: &str,
    fields: &[(&str, &str)],
) -> Response {
    let format_part = |name: &str, extra_parameters: &str, value: &str| {
        format!(
            "--b\r\nContent-Disposition: form-data; name=\"{name}\"{extra_parameters}\r\n\r\n{value}\r\n"
        )
    };
    let mut form = format_part("file", "; filename=\"a.swu\"", "abc");
    form.extend(fields.iter().map(|(name, value)| format_part(name, "", value)));
    form.push_str("--b--\r\n");
    let api = server.api.with_header("Content-Type", "multipart/form-data; boundary=b");
    api.send_request(
        "POST",
        &format!("/softwaremodules/{module}/artifacts{query}"),
        form.as_bytes(),
    )
}

#[test]
fn artifact_larger_than_json_body_limit_round_trips() {
    let server = Server::start();
    let (module, content) = (server.create_module("1"), generate_bytes(9 << 20));
    let artifact = server.upload_artifact(module, "big.swu", &content).assert_status(201);
    let hashes = json!({"sha256": hex::encode(Sha256::digest(&content))});
    let expected = json!({"providedFilename": "big.swu", "size": content.len(), "hashes": hashes});
    assert_json_contains(&artifact, expected.clone());
    assert_json_contains(&list_artifacts(&server, module), json!([expected]));

    let artifact_body = server.api.get(get_href(&artifact, "self")).assert_status(200);
    assert!(server.api.get(get_href(&artifact_body, "download")).body == content);
    let range_response =
        server.api.with_header("Range", "bytes=-5").get(get_href(&artifact_body, "download"));
    assert_eq!(
        (range_response.status, &range_response.body[..]),
        (206, &content[content.len() - 5..])
    );
}

#[test]
fn provided_checksums_are_verified() {
    let server = Server::start();
    let module = server.create_module("1");
    for (name, length) in [("md5", 32), ("sha1", 40), ("sha256", 64)] {
        let (field, wrong_checksum) = (format!("{name}sum"), "0".repeat(length));
        let code = format!("artifact.uploadFailed.checksum.{name}.match");
        upload_with_fields(&server, module, &format!("?{field}={wrong_checksum}"), &[])
            .assert_error(400, &code);
        upload_with_fields(&server, module, "", &[(&field, &wrong_checksum)])
            .assert_error(400, &code);
    }
    assert_eq!((list_artifacts(&server, module), list_stored_files(&server)), (json!([]), vec![]));
    let fields = [("md5sum", "900150983CD24FB0D6963F7D28E17F72"), ("filename", "renamed.swu")];
    assert_eq!(
        upload_with_fields(&server, module, "", &fields).assert_status(201)["providedFilename"],
        "renamed.swu"
    );
}

#[test]
fn empty_duplicate_oversized_and_unknown_module_uploads_are_rejected() {
    let server = Server::start_with_args(&["--max-artifact-size=100"]);
    let module = server.create_module("1");
    server.upload_artifact(module, "a.swu", &[1; 100]).assert_status(201);
    server.upload_artifact(module, "a.swu", b"other").assert_error(409, ALREADY_EXISTS);
    server.upload_artifact(module, "b.swu", &[1; 101]).assert_error(429, "quota.fileSizeExceeded");
    server.upload_artifact(module + 1, "b.swu", b"b").assert_error(404, NOT_FOUND);
    assert_eq!(server.upload_artifact(module, "b.swu", b"").status, 400);
    let json_response = server.api.post(&format!("/softwaremodules/{module}/artifacts"), json!({}));
    assert!(matches!(json_response.status, 400 | 415), "{json_response:?}");
    assert_json_contains(&list_artifacts(&server, module), json!([{"size": 100}]));
    assert_eq!(list_stored_files(&server).len(), 1);
}

#[test]
fn filename_does_not_affect_storage_path() {
    let server = Server::start();
    let module = server.create_module("1");
    for name in ["..%2Fchosen", "sub%2Fchosen", "..", "a%00b", "a%0D%0Ab", &"x".repeat(2000)] {
        let response = upload_with_fields(&server, module, &format!("?filename={name}"), &[]);
        assert_eq!(response.status, 400, "{name}: {}", response.to_text());
    }
    assert_eq!(server.upload_artifact(module, "../chosen", b"abc").status, 400);
    server.upload_artifact(module, "chosen", b"abc").assert_status(201);
    let files = list_files_recursively(server.data_dir().parent().unwrap());
    assert!(!files.iter().any(|path| path.to_string_lossy().contains("chosen")), "{files:?}");
}

#[test]
fn interrupted_upload_stores_no_file_or_artifact() {
    let server = Server::start();
    let module = server.create_module("1");
    let headers = [
        format!("Authorization: {}", format_basic_auth("admin", PASSWORD)),
        "Content-Type: multipart/form-data; boundary=b".into(),
        "Content-Length: 9000000".into(),
    ];
    let request_line = format!("POST /rest/v1/softwaremodules/{module}/artifacts");
    let mut stream = send_request_head(&server, &request_line, &headers);
    stream.write_all(&[FILE_PART_HEAD, &generate_bytes(2 << 20)].concat()).unwrap();
    wait_until("the partial file to be created", || list_stored_files(&server).pop());
    drop(stream);
    wait_until("the partial file to be deleted", || {
        list_stored_files(&server).is_empty().then_some(())
    });
    assert_eq!(list_artifacts(&server, module), json!([]));
    server.upload_artifact(module, "a.swu", b"whole").assert_status(201);
}

#[test]
fn form_without_closing_boundary_stores_no_artifact() {
    let server = Server::start();
    let module = server.create_module("1");
    let truncated_form = [FILE_PART_HEAD, b"no closing boundary"].concat();
    let api = server.api.with_header("Content-Type", "multipart/form-data; boundary=b");
    assert_eq!(
        api.send_request("POST", &format!("/softwaremodules/{module}/artifacts"), &truncated_form)
            .status,
        400
    );
    assert_eq!(list_artifacts(&server, module), json!([]));
    server.upload_artifact(module, "a.swu", b"whole").assert_status(201);
}

#[test]
fn deduplicated_file_is_deleted_with_last_referencing_artifact() {
    let server = Server::start();
    let (first_module, second_module) = (server.create_module("1"), server.create_module("2"));
    let deleted_artifact =
        server.upload_artifact(first_module, "a.swu", b"same").assert_status(201);
    let retained_artifact =
        server.upload_artifact(second_module, "b.swu", b"same").assert_status(201);
    server
        .api
        .get(&format!("/softwaremodules/{first_module}/artifacts/{}", retained_artifact["id"]))
        .assert_error(404, NOT_FOUND);
    server.api.delete(get_href(&deleted_artifact, "self")).assert_status(204);
    server.api.get(get_href(&deleted_artifact, "self")).assert_error(404, NOT_FOUND);
    assert_eq!(
        server.api.get(&format!("{}/download", get_href(&retained_artifact, "self"))).to_text(),
        "same"
    );

    server.api.delete(&format!("/softwaremodules/{second_module}")).assert_status(204);
    wait_until("the artifact file to be deleted", || {
        list_stored_files(&server).is_empty().then_some(())
    });
}
