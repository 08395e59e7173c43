//! OpenAPI documents, generated from the handlers that the server registers.

use super::errors::ErrorBody;
use super::route_registry::RouteRegistry;
use super::{ddi, mgmt, monitoring};
use serde_json::{Value, json};
use utoipa::PartialSchema;
use utoipa::openapi::OpenApi;

pub fn build_management_spec() -> Value {
    let mut spec = OpenApi::default();
    mgmt::register_routes(&mut RouteRegistry::Spec {
        spec: &mut spec,
        path_prefix: mgmt::PATH_PREFIX,
    });
    monitoring::register_routes(&mut RouteRegistry::Spec { spec: &mut spec, path_prefix: "" });
    let security_scheme = json!({
        "type": "http",
        "scheme": "basic",
        "description": "An API token may be the password, or a Bearer token.",
    });
    finalize_spec(&spec, "Harrier management API", security_scheme)
}

pub fn build_device_spec() -> Value {
    let mut spec = OpenApi::default();
    ddi::register_routes(&mut RouteRegistry::Spec {
        spec: &mut spec,
        path_prefix: ddi::PATH_PREFIX,
    });
    let security_scheme = json!({
        "type": "apiKey",
        "in": "header",
        "name": "Authorization",
        "description": "`TargetToken <token>` or `GatewayToken <token>`",
    });
    finalize_spec(&spec, "Harrier device API", security_scheme)
}

/// Converts `spec` to JSON, adding the security scheme, path parameters and error response that
/// all operations share.
fn finalize_spec(spec: &OpenApi, title: &str, security_scheme: Value) -> Value {
    let mut spec = json!(spec);
    spec["info"] = json!({"title": title, "version": env!("CARGO_PKG_VERSION")});
    spec["security"] = json!([{"credentials": []}]);
    spec["components"]["securitySchemes"] = json!({"credentials": security_scheme});
    spec["components"]["schemas"]["Error"] = json!(ErrorBody::schema());
    spec["components"]["responses"]["Error"] = json!({
        "description": "The request was rejected, or the server failed.",
        "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}},
    });
    for (path, item) in spec["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in item.as_object_mut().into_iter().flatten() {
            normalize_operation(method, operation);
        }
        item["parameters"] = path.split('/').filter_map(build_path_parameter).collect();
    }
    fix_flattened_option_schemas(&mut spec);
    spec
}

/// Rewrites the schemas of flattened `Option` fields. utoipa emits `oneOf: [T, null]`, which does
/// not match an object that omits the fields of `T`.
fn fix_flattened_option_schemas(schema: &mut Value) {
    for subschema in schema.get_mut("allOf").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some([inner_schema, null_schema]) = subschema["oneOf"].as_array().map(Vec::as_slice)
            && null_schema["type"] == "null"
        {
            *subschema = json!({"anyOf": [inner_schema, {"type": "object"}]});
        }
    }
    match schema {
        Value::Object(fields) => fields.values_mut().for_each(fix_flattened_option_schemas),
        Value::Array(items) => items.iter_mut().for_each(fix_flattened_option_schemas),
        _ => {}
    }
}

fn normalize_operation(method: &str, operation: &mut Value) {
    for response in operation["responses"]
        .as_object_mut()
        .into_iter()
        .flat_map(|responses| responses.values_mut())
    {
        if let Some(json) = response.pointer("/content/application~1json").cloned() {
            response["content"]["application/hal+json"] = json;
        }
    }
    operation["responses"]["default"] = json!({"$ref": "#/components/responses/Error"});
    if let Some(Value::Array(parameters)) = operation.get_mut("parameters") {
        parameters.retain(|parameter| parameter["in"] != "path");
    }
    if method == "head" {
        operation["operationId"] =
            json!(format!("head_{}", operation["operationId"].as_str().unwrap_or_default()));
    }
}

fn build_path_parameter(segment: &str) -> Option<Value> {
    let name = segment.strip_prefix('{')?.strip_suffix('}')?;
    let is_number = name.ends_with("Id") && !matches!(name, "targetId" | "controllerId");
    let schema = if is_number {
        json!({"type": "integer", "format": "int64"})
    } else {
        json!({"type": "string"})
    };
    Some(json!({"name": name, "in": "path", "required": true, "schema": schema}))
}

#[cfg(test)]
mod tests {
    use super::*;
    use actix_web::App;
    use actix_web::test::{TestRequest, init_service};
    use regex::Regex;
    use std::iter::repeat;

    /// The audit log records the route name as the operation.
    #[actix_web::test]
    async fn management_route_names_equal_operation_ids() {
        let app = App::new()
            .service(mgmt::build_scope())
            .configure(|config| monitoring::register_routes(&mut RouteRegistry::Server(config)));
        let response = TestRequest::default().send_request(&init_service(app).await).await;
        let parameter = Regex::new(r"\{\w+\}").unwrap();
        let mut mismatches = Vec::new();

        for (path, item) in build_management_spec()["paths"].as_object().unwrap() {
            let expected_path = parameter.replace_all(path, "1");
            let operations = item.as_object().unwrap().values();
            for id in operations.filter_map(|operation| operation["operationId"].as_str()) {
                // A HEAD operation shares the route of the GET operation.
                let id = id.trim_start_matches("head_");
                let url = response.request().url_for(id, repeat("1"));
                if !url.is_ok_and(|url| url.path() == expected_path) {
                    mismatches.push(format!("{path} has no route named {id}"));
                }
            }
        }

        assert_eq!(mismatches, [""; 0]);
    }
}
