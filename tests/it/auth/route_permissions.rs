//! Authorization of every route in the OpenAPI documents, which are generated from the router.

use super::*;
use harrier::http::openapi;
use regex::{Captures, Regex};
use std::sync::LazyLock;

const PUBLIC_PATHS: [&str; 2] = ["/health", "/ready"];
/// Non-GET routes that a viewer may call: they modify at most the user's own credentials.
const VIEWER_WRITE_ROUTES: [&str; 4] = [
    "POST /rest/v1/retries/preview",
    "POST /rest/v1/tokens",
    "DELETE /rest/v1/tokens/{tokenId}",
    "PUT /rest/v1/userinfo/password",
];

struct Route {
    method: String,
    pattern: String,
}

impl Route {
    fn list_protected_routes(api: Value) -> Vec<Self> {
        let paths = api["paths"].as_object().unwrap().iter();
        let protected_paths =
            paths.filter(|(pattern, _)| !PUBLIC_PATHS.contains(&pattern.as_str()));
        let routes = protected_paths.flat_map(|(pattern, item)| {
            let methods = item.as_object().unwrap().keys().filter(|key| *key != "parameters");
            methods.map(|method| Self { method: method.to_uppercase(), pattern: pattern.clone() })
        });
        routes.collect()
    }

    fn format_name(&self) -> String {
        format!("{} {}", self.method, self.pattern)
    }

    fn get_required_role(&self) -> &str {
        let section = self.pattern.trim_start_matches("/rest/v1").split('/').nth(1).unwrap();
        match (section, self.method.as_str()) {
            ("metrics", _) => "metrics",
            ("users" | "tenants" | "audit" | "webhooks", _) => "admin",
            (_, "GET" | "HEAD") => "viewer",
            ("system", _) => "admin",
            _ if self.pattern.ends_with("/approve") || self.pattern.ends_with("/deny") => "admin",
            _ if VIEWER_WRITE_ROUTES.contains(&self.format_name().as_str()) => "viewer",
            _ => "operator",
        }
    }
}

/// Lists the GET routes first, so that they run before other routes delete the entities.
fn list_sorted_management_routes() -> Vec<Route> {
    let mut routes = Route::list_protected_routes(openapi::build_management_spec());
    routes.sort_by_key(|route| route.method != "GET");
    routes
}

/// A tenant with one entity of each type, and their IDs by path parameter name.
struct TenantFixture {
    fleet: Fleet,
    ids: Value,
}

impl TenantFixture {
    fn new() -> Self {
        let fleet = Fleet::with_devices(1);
        let create_entity = |path: &str, body: Value| fleet.api.post(path, body).assert_status(201);
        let type_body = json!([{"key": "own", "name": "own", "maxAssignments": 1}]);
        let [module_type, set_type, target_type, target_tag, set_tag] = [
            "softwaremoduletypes",
            "distributionsettypes",
            "targettypes",
            "targettags",
            "distributionsettags",
        ]
        .map(|collection| {
            create_entity(&format!("/{collection}"), type_body.clone())[0]["id"].take()
        });
        let module = get_module_id(&fleet, fleet.set);
        for owner in [
            "targets/d0000".into(),
            format!("distributionsets/{}", fleet.set),
            format!("softwaremodules/{module}"),
        ] {
            create_entity(&format!("/{owner}/metadata"), json!([{"key": "k", "value": "v"}]));
        }
        let rollout = fleet.start_rollout(json!({}));
        let ids = json!({
            "targetId": "d0000", "controllerId": "d0000", "tenant": "DEFAULT", "fileName": "firmware.swu",
            "actionId": fleet.devices[0].start_attempt(), "distributionSetId": fleet.set,
            "softwareModuleId": module, "artifactId": 1, "metadataKey": "k", "entryId": 1,
            "softwareModuleTypeId": module_type, "distributionSetTypeId": set_type, "targetTypeId": target_type,
            "targetTagId": target_tag, "distributionsetTagId": set_tag,
            "rolloutId": rollout.id, "groupId": rollout.list_groups()[0]["id"],
            "autoAssignmentId": fleet.start_auto_assignment(json!({"targetFilterQuery": "id==none"})).id,
            "filterId": create_entity("/targetfilters", json!({"name": "own", "query": "id==none"}))["id"],
            "tokenId": create_entity("/tokens", json!({"name": "own"}))["id"],
            "userName": create_entity("/users", json!({"name": "own", "role": "viewer"}))["name"],
            "webhookId": create_entity("/webhooks", json!({"name": "own", "url": format!("{}/health", fleet.url)}))["id"],
            "keyName": "pollingTime", "group": "own",
        });
        Self { fleet, ids }
    }

    fn build_url(&self, route: &Route) -> String {
        let resolve_parameter = |name: &Captures| {
            let id = self
                .ids
                .as_object()
                .unwrap()
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(&name[1]));
            id.unwrap_or_else(|| panic!("no id for {}", &name[0])).1.to_string().replace('"', "")
        };
        static PARAMETER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{(\w+)\}").unwrap());
        let path = PARAMETER.replace_all(&route.pattern, resolve_parameter);
        format!("{}{path}", self.fleet.url)
    }

    /// Calls `route` with several request bodies, so that at least one is valid for the route.
    /// Returns the status codes.
    fn collect_status_codes(&self, client: &Client, route: &Route) -> Vec<u16> {
        let object = json!({
            "id": self.fleet.set, "key": "k", "value": "00:01:00", "forceType": "forced",
            "confirmation": "confirmed", "actionCancelationType": "none",
        });
        // An assignment rejects `forceType` as a near miss of `forcetime`.
        let assignment = json!({"id": self.fleet.set});
        let selection = json!({"q": "id==none"});
        let bodies = [
            Value::Null,
            json!({}),
            json!([]),
            json!([1]),
            json!([object]),
            object,
            assignment,
            selection,
        ];
        let url = self.build_url(route);
        let statuses = bodies.map(|body| client.send_json(&route.method, &url, body).status);
        statuses.into()
    }

    /// Calls `route` and asserts that the status is not 401, 403 or 5xx. Returns the response body.
    #[track_caller]
    fn assert_authorized(&self, client: &Client, route: &Route) -> String {
        let url = format!("{}?representation=full", self.build_url(route));
        let response = client.send_request(&route.method, &url, b"");
        let body = response.to_text();
        assert!(!matches!(response.status, 401 | 403 | 500..), "{}: {body}", route.format_name());
        body
    }

    /// Counts the audit log entries. Every successful modification adds an entry.
    fn count_audit_entries(&self) -> i64 {
        get_total_count(&self.fleet, "/audit")
    }
}

#[test]
fn every_route_rejects_missing_or_invalid_credentials() {
    let fixture = TenantFixture::new();
    let anonymous_client = Client::new("");
    let device_client = fixture.fleet.devices[0].ddi.clone();
    let invalid_token_client = create_bearer_client(
        &anonymous_client,
        &json!({"token": format!("harrier_{}", "0".repeat(64))}),
    );
    let other_device_client = fixture.fleet.create_device("neighbour").ddi;

    for (api, clients) in [
        (
            openapi::build_management_spec(),
            [&anonymous_client, &device_client, &invalid_token_client],
        ),
        (
            openapi::build_device_spec(),
            [&anonymous_client, &other_device_client, &fixture.fleet.api],
        ),
    ] {
        let routes = Route::list_protected_routes(api);
        assert!(routes.len() >= 16);
        for (route, client) in routes.iter().flat_map(|route| clients.map(|client| (route, client)))
        {
            assert_eq!(
                client.send_request(&route.method, &fixture.build_url(route), b"").status,
                401,
                "{}",
                route.format_name()
            );
        }
    }
}

#[test]
fn every_route_rejects_insufficient_role() {
    let fixture = TenantFixture::new();
    let roles = ["metrics", "viewer", "operator"];
    let users = roles.map(|role| create_user_client(&fixture.fleet, role));
    let audit_entry_count = fixture.count_audit_entries();
    let mut violations = Vec::new();

    for route in Route::list_protected_routes(openapi::build_management_spec()) {
        for (role, client) in
            roles.iter().zip(&users).take_while(|(role, _)| **role != route.get_required_role())
        {
            let statuses = fixture.collect_status_codes(client, &route);
            if statuses.iter().any(|status| *status != 403) {
                violations.push(format!("{} as {role}: {statuses:?}", route.format_name()));
            }
        }
    }

    assert_eq!((violations, fixture.count_audit_entries()), (vec![], audit_entry_count));
}

#[test]
fn every_route_accepts_required_role() {
    let fixture = TenantFixture::new();
    let users = ["metrics", "viewer", "operator"]
        .map(|role| (role, create_user_client(&fixture.fleet, role)));

    for route in list_sorted_management_routes() {
        let client = users
            .iter()
            .find(|(role, _)| *role == route.get_required_role())
            .map_or(&fixture.fleet.api, |(_, client)| client);
        fixture.assert_authorized(client, &route);
    }
}

#[test]
fn no_route_returns_security_tokens_to_viewer() {
    let fixture = TenantFixture::new();
    let secrets = [fixture.fleet.devices[0].token.as_str(), "the-gateway-token"];
    fixture.fleet.update_settings(json!({"authentication.gatewaytoken.key": secrets[1]}));
    let viewer = create_user_client(&fixture.fleet, "viewer");
    let routes = list_sorted_management_routes();

    for route in routes.iter().filter(|route| route.get_required_role() == "viewer") {
        let body = fixture.assert_authorized(&viewer, route);
        assert!(!secrets.iter().any(|secret| body.contains(secret)), "{}", route.format_name());
    }
}

#[test]
fn every_route_treats_cross_tenant_ids_as_not_found() {
    let fixture = TenantFixture::new();
    let other_tenant_admin = create_other_tenant(&fixture.fleet);
    let audit_entry_count = fixture.count_audit_entries();
    let id_pattern = Regex::new(r"\{(\w+Id|userName)\}").unwrap();
    let routes = Route::list_protected_routes(openapi::build_management_spec())
        .into_iter()
        .filter(|route| id_pattern.is_match(&route.pattern));
    let mut violations = Vec::new();

    for route in routes {
        let mut statuses = fixture.collect_status_codes(&other_tenant_admin, &route);
        statuses.push(
            other_tenant_admin.upload_file(&fixture.build_url(&route), "file", b"content").status,
        );
        if !statuses.contains(&404) || statuses.iter().any(|status| !(400..500).contains(status)) {
            violations.push(format!("{}: {statuses:?}", route.format_name()));
        }
    }

    assert_eq!((violations, fixture.count_audit_entries()), (vec![], audit_entry_count));
    assert_eq!(other_tenant_admin.get("/audit").assert_status(200)["total"], 0);
}

#[test]
fn every_device_route_treats_cross_tenant_ids_as_not_found() {
    let mut fixture = TenantFixture::new();
    let target_body = json!([{"controllerId": "d0000", "securityToken": "twin"}]);
    create_other_tenant(&fixture.fleet).post("/targets", target_body).assert_status(201);
    let other_tenant_device = Client::new("").with_header("Authorization", "TargetToken twin");
    let feedback = merge_json(
        Device::build_feedback("closed", "success", None, &[]),
        json!({"confirmation": "confirmed"}),
    );

    for route in Route::list_protected_routes(openapi::build_device_spec()) {
        fixture.ids["tenant"] = json!("DEFAULT");
        assert_eq!(
            other_tenant_device.send_request(&route.method, &fixture.build_url(&route), b"").status,
            401,
            "{}",
            route.format_name()
        );
        fixture.ids["tenant"] = json!("OTHER");
        if route.pattern.contains("{actionId}") || route.pattern.contains("{softwareModuleId}") {
            let response = other_tenant_device.send_json(
                &route.method,
                &fixture.build_url(&route),
                feedback.clone(),
            );
            assert_eq!(response.status, 404, "{}: {}", route.format_name(), response.to_text());
        }
    }
}

#[test]
fn cross_tenant_id_in_request_body_returns_404() {
    let TenantFixture { fleet, ids } = TenantFixture::new();
    let other_tenant_admin = create_other_tenant(&fleet);
    let create_in_other_tenant = |path: &str, body: Value| {
        other_tenant_admin.post(path, body).assert_status(201)[0]["id"].take()
    };
    other_tenant_admin.post("/targets", json!([{"controllerId": "mine"}])).assert_status(201);
    let set = create_in_other_tenant("/distributionsets", json!([{"name": "a", "version": "1"}]));
    let [set_type, target_type, tag] =
        ["distributionsettypes", "targettypes", "distributionsettags"].map(|collection| {
            create_in_other_tenant(&format!("/{collection}"), json!([{"key": "a", "name": "a"}]))
        });
    let filter = other_tenant_admin
        .post("/targetfilters", json!({"name": "a", "query": "id==*"}))
        .assert_status(201)["id"]
        .take();
    let build_cross_tenant_ref = |key: &str| json!({"id": ids[key]});
    let source = json!({"name": "b", "distributionSetId": fleet.set, "targetFilterQuery": "id==*"});

    for (request, body) in [
        ("POST /targets/mine/assignedDS".into(), build_cross_tenant_ref("distributionSetId")),
        ("POST /targets/mine/targettype".into(), build_cross_tenant_ref("targetTypeId")),
        ("PUT /targets/mine".into(), json!({"targetType": ids["targetTypeId"]})),
        ("POST /targets".into(), json!([{"controllerId": "b", "targetType": ids["targetTypeId"]}])),
        ("POST /rollouts".into(), source.clone()),
        ("POST /autoassignments".into(), source),
        (
            format!("POST /targetfilters/{filter}/autoAssignDS"),
            build_cross_tenant_ref("distributionSetId"),
        ),
        (
            "POST /distributionsets".into(),
            json!([{"name": "b", "version": "1", "modules": [build_cross_tenant_ref("softwareModuleId")]}]),
        ),
        (
            format!("POST /distributionsets/{set}/assignedSM"),
            json!([build_cross_tenant_ref("softwareModuleId")]),
        ),
        (format!("POST /distributionsettags/{tag}/assigned"), json!([fleet.set])),
        (
            format!("POST /distributionsettypes/{set_type}/optionalmoduletypes"),
            build_cross_tenant_ref("softwareModuleTypeId"),
        ),
        (
            format!("POST /targettypes/{target_type}/compatibledistributionsettypes"),
            json!([build_cross_tenant_ref("distributionSetTypeId")]),
        ),
        ("PUT /system/configs".into(), json!({"default.ds.type": ids["distributionSetTypeId"]})),
        ("DELETE /actions".to_owned(), json!([ids["actionId"]])),
    ] {
        let (method, path) = request.split_once(' ').unwrap();
        assert_eq!(other_tenant_admin.send_json(method, path, body).status, 404, "{request}");
    }
}
