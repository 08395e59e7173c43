//! Target metadata.

use crate::support::helpers::*;

const METADATA_PATH: &str = "/targets/dev/metadata";

fn build_entry(key: &str, value: &str) -> Value {
    json!({"key": key, "value": value})
}

/// Starts a server whose target `dev` has the metadata keys `site` and `a.b c`.
fn setup_metadata() -> Server {
    let server = Server::start();
    server.create_device("dev");
    let entries = json!([build_entry("site", "Oslo"), build_entry("a.b c", "")]);
    server.api.post(METADATA_PATH, entries).assert_status(201);
    server
}

#[test]
fn metadata_creation_is_atomic() {
    let server = setup_metadata();
    server
        .api
        .post(METADATA_PATH, json!([build_entry("new", "1"), build_entry("site", "Rome")]))
        .assert_error(409, ALREADY_EXISTS);
    for (invalid_entry, field) in [
        (build_entry("", "1"), "key"),
        (build_entry("k", &"v".repeat(4001)), "value"),
        (build_entry("k", "\0"), "value"),
    ] {
        assert_message_contains(
            &server
                .api
                .post(METADATA_PATH, json!([invalid_entry]))
                .assert_error(400, CONSTRAINT_VIOLATION),
            field,
        );
    }
    let excess_entries = (0..99).map(|n| build_entry(&n.to_string(), "")).collect();
    server.api.post(METADATA_PATH, excess_entries).assert_error(429, "quota.tooManyEntries");
    assert_json_contains(
        &server.api.get(METADATA_PATH).assert_status(200),
        json!({"total": 2, "content": [build_entry("a.b c", ""), build_entry("site", "Oslo")]}),
    );
}

#[test]
fn metadata_entry_can_be_updated_and_deleted() {
    let server = setup_metadata();
    let site_path = format!("{METADATA_PATH}/site");
    server.api.put(&site_path, json!({"value": "Bern"})).assert_status(204);
    assert_eq!(server.api.get(&site_path).assert_status(200), build_entry("site", "Bern"));
    server.api.delete(&format!("{METADATA_PATH}/a.b%20c")).assert_status(204);
    server.api.delete(&site_path).assert_status(204);
    for response in [
        server.api.get(&site_path),
        server.api.delete(&site_path),
        server.api.get("/targets/missing-target/metadata"),
    ] {
        response.assert_error(404, NOT_FOUND);
    }
    assert_eq!(get_total_count(&server, METADATA_PATH), 0);
}
