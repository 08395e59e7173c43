//! The OpenAPI documents in `api-spec/`.

use harrier::http::openapi;
use serde_json::Value;
use std::path::Path;

/// Generates each document and returns it with its file name.
fn build_documents() -> [(&'static str, Value); 2] {
    [
        ("management.json", openapi::build_management_spec()),
        ("device.json", openapi::build_device_spec()),
    ]
}

#[test]
fn committed_openapi_documents_match_generated_output() {
    for (name, api) in build_documents() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("api-spec").join(name);
        let generated = format!("{api:#}\n");
        if std::env::var_os("UPDATE_API_SPEC").is_some() {
            std::fs::write(&path, &generated).unwrap();
        }
        assert!(
            std::fs::read_to_string(&path).unwrap() == generated,
            "{name} is stale; run UPDATE_API_SPEC=1 cargo test --test it management::openapi"
        );
    }
}

#[test]
fn every_openapi_reference_resolves() {
    for (name, api) in build_documents() {
        let generated = format!("{api:#}");
        for reference in generated.split("\"$ref\": \"#").skip(1) {
            let pointer = reference.split('"').next().unwrap();
            assert!(api.pointer(pointer).is_some(), "{name} has an unresolved $ref to {pointer}");
        }
    }
}
