//! `harrier import` against a real hawkBit server.

use super::hawkbit_server::{HawkbitServer, Tenant};
use crate::operations::hawkbit_import::{format_token, run_import};
use crate::support::fleet::*;

struct HawkbitFixture {
    api: Client,
    ddi: Client,
}

impl HawkbitFixture {
    fn new(url: &str, tenant: &Tenant) -> Self {
        Self {
            api: tenant.api.clone(),
            ddi: Client::new(format!("{url}/{}/controller/v1", tenant.name)),
        }
    }

    #[track_caller]
    fn create_resource(&self, path: &str, body: Value) -> Value {
        let mut created = self.api.post(path, body).assert_status(201);
        if created.is_array() { created[0]["id"].take() } else { created["id"].take() }
    }

    fn create_release(&self, version: &str) -> Value {
        let module = self.create_resource(
            "/softwaremodules",
            json!([{"name": "os", "version": version, "type": "loader", "vendor": "Acme"}]),
        );
        self.api
            .upload_file(
                &format!("/softwaremodules/{module}/artifacts"),
                "image.swu",
                &generate_bytes(70_000),
            )
            .assert_status(201);
        self.api
            .post(
                &format!("/softwaremodules/{module}/metadata"),
                json!([{"key": "slot", "value": "b", "targetVisible": true}]),
            )
            .assert_status(201);
        self.create_resource("/distributionsets", json!([{"name": "os", "version": version, "type": "boot", "modules": [{"id": module}]}]))
    }

    fn create_device_client(&self, name: &str) -> Device {
        let mut ddi =
            self.ddi.with_header("Authorization", &format!("TargetToken {}", format_token(name)));
        ddi.base_url += &format!("/{name}");
        Device { id: name.into(), token: format_token(name), ddi }
    }

    fn assign_set(&self, name: &str, set: &Value, options: Value) -> i64 {
        let result = self
            .api
            .post(&format!("/targets/{name}/assignedDS"), merge_json(options, json!({"id": set})));
        get_integer(&result.assert_status(200)["assignedActions"][0]["id"])
    }
}

#[test]
#[ignore = "needs hawkBit's jar and Java"]
fn import_migrates_fleet_with_updates_in_progress() {
    let hawkbit = HawkbitServer::start(1);
    let tenant = hawkbit.allocate_tenant();
    let source_server = HawkbitFixture::new(&hawkbit.url, &tenant);
    let loader = source_server.create_resource(
        "/softwaremoduletypes",
        json!([{"key": "loader", "name": "Loader", "maxAssignments": 1}]),
    );
    let boot = source_server.create_resource(
        "/distributionsettypes",
        json!([{"key": "boot", "name": "Boot", "mandatorymodules": [{"id": loader}]}]),
    );
    let target_type = source_server.create_resource(
        "/targettypes",
        json!([{"name": "Board", "compatibledistributionsettypes": [{"id": boot}]}]),
    );
    let settings = json!({"authentication.targettoken.enabled": true, "pollingTime": "00:07:00", "default.ds.type": boot});
    source_server.api.put("/system/configs", settings).assert_status(204);
    let (first, second) = (source_server.create_release("1"), source_server.create_release("2"));
    let stable = source_server.create_resource("/distributionsettags", json!([{"name": "stable"}]));
    source_server
        .api
        .post(&format!("/distributionsettags/{stable}/assigned"), json!([second]))
        .assert_status(204);
    let names = ["done", "failed", "installing", "canceling", "later", "idle"];
    let target = |name: &str| json!({"controllerId": name, "securityToken": format_token(name), "targetType": target_type, "group": "eu/north"});
    source_server.api.post("/targets", names.map(target).into()).assert_status(201);
    let extra_targets = (0..510).map(|index| json!({"controllerId": format!("spare:{index}")}));
    source_server.api.post("/targets", extra_targets.collect()).assert_status(201);
    let canary = source_server
        .create_resource("/targettags", json!([{"name": "canary", "colour": "yellow"}]));
    source_server
        .api
        .post(&format!("/targettags/{canary}/assigned"), json!(["done"]))
        .assert_status(204);
    source_server
        .api
        .post("/targets/done/metadata", json!([{"key": "site", "value": "Oslo"}]))
        .assert_status(201);
    let installed = source_server.assign_set("done", &first, json!({}));
    source_server
        .create_device_client("done")
        .report_success(source_server.create_device_client("done").start_attempt());
    send_attributes(&source_server.create_device_client("done"), json!({"board": "a1"}));
    source_server.api.delete(&format!("/distributionsets/{first}")).assert_status(204);
    let failed = source_server.assign_set("failed", &second, json!({}));
    source_server.create_device_client("failed").report_failure(
        source_server.create_device_client("failed").start_attempt(),
        &[HTTP_503_MESSAGE],
    );
    let installing =
        source_server.assign_set("installing", &second, json!({"type": "soft", "weight": 5}));
    source_server.create_device_client("installing").start_attempt();
    let canceling = source_server.assign_set("canceling", &second, json!({}));
    source_server.api.delete(&format!("/targets/canceling/actions/{canceling}")).assert_status(204);
    let filter = source_server.create_resource(
        "/targetfilters",
        json!({"name": "wanted", "query": "id=in=(failed,new)"}),
    );
    source_server
        .api
        .post(&format!("/targetfilters/{filter}/autoAssignDS"), json!({"id": second}))
        .assert_status(200);
    source_server.create_resource("/rollouts", json!({"name": "autumn", "distributionSetId": second, "targetFilterQuery": "id==idle", "amountGroups": 1}));
    let server = Server::start_binary();
    let import_tenant = || run_import(&server, &hawkbit.url, &tenant.user).assert_success();

    let report = import_tenant();

    for line in
        ["516  targets", "4  actions", "2  artifacts", "1  auto-assignments", "the rollout autumn"]
    {
        assert_message_contains(&report, line);
    }
    let fields = [
        "name",
        "group",
        "securityToken",
        "updateStatus",
        "installedAt",
        "targetTypeName",
        "requestAttributes",
    ];
    for name in names {
        let get_text =
            |api: &Client, part: &str| api.get(&format!("/targets/{name}{part}")).to_text();
        let [expected, actual] = [&source_server.api, &server.api]
            .map(|api| api.get(&format!("/targets/{name}")).assert_status(200));
        assert_eq!(
            fields.map(|field| &expected[field]),
            fields.map(|field| &actual[field]),
            "{name}"
        );
        assert_eq!(
            get_text(&source_server.api, "/attributes"),
            get_text(&server.api, "/attributes"),
            "{name}"
        );
    }
    let query = "tag==canary;metadata.site==oslo;installedDS.version==1;type.name==board";
    assert_json_contains(
        &server.api.get_with_query("/targets", &[("q", query)]).assert_status(200),
        json!({"total": 1}),
    );
    assert_json_contains(
        &server.api.get("/targets/done/installedDS").assert_status(200),
        json!({"deleted": true}),
    );
    assert_json_contains(
        &server.api.get("/distributionsets?q=tag==stable").assert_status(200),
        json!({"content": [{"version": "2", "locked": true}]}),
    );
    assert_json_contains(
        &server.get_action(failed),
        json!({"status": "error", "retry": {"history": [{"cause": "server", "statusCode": 503}]}}),
    );
    let auto_assignment = SourceHandle::from_server(
        &server,
        &server.api.get("/autoassignments").assert_status(200)["content"][0],
    );
    assert_json_contains(
        &auto_assignment.get_json(),
        json!({"name": "wanted", "status": "paused"}),
    );

    // hawkBit's data keeps changing until the cutover.
    let later = source_server.assign_set("later", &second, json!({}));
    source_server.api.put("/targets/idle", json!({"name": "Renamed"})).assert_status(200);
    source_server.api.delete("/targets/spare:7").assert_status(204);
    assert_message_contains(&import_tenant(), "not deleted here:\n  target spare:7");
    assert_json_contains(
        &server.api.get("/targets/idle").assert_status(200),
        json!({"name": "Renamed"}),
    );
    assert_eq!(
        (get_total_count(&server, "/actions"), get_total_count(&server, "/autoassignments")),
        (5, 1)
    );

    let connect_device = |name: &str| Device::new(&server.url, name, &format_token(name));
    assert_json_contains(
        &connect_device("idle").send_poll(),
        json!({"config": {"polling": {"sleep": "00:07:00"}}}),
    );
    assert_eq!(connect_device("done").poll_link_id("installedBase"), Some(installed));
    assert_eq!(connect_device("canceling").poll_link_id("cancelAction"), Some(canceling));
    connect_device("installing").report_success(installing);
    assert_json_contains(
        &server.get_action(installing),
        json!({"status": "finished", "forceType": "soft", "weight": 5}),
    );
    assert_eq!(connect_device("later").poll_deployment_id(), Some(later));
    let chunk =
        connect_device("later").fetch_deployment(later).assert_status(200)["deployment"]["chunks"]
            [0]
        .take();
    assert_json_contains(
        &chunk,
        json!({"part": "loader", "metadata": [{"key": "slot", "value": "b"}]}),
    );
    assert!(
        connect_device("later").ddi.get(get_href(&chunk["artifacts"][0], "download-http")).body
            == generate_bytes(70_000)
    );

    // hawkBit still lists the finished action as running; importing it again must not reopen it.
    assert_message_contains(&import_tenant(), "  target installing\n");
    assert_eq!(connect_device("installing").poll_deployment_id(), None);

    auto_assignment.send_command("resume");
    assert!(server.create_device("new").start_attempt() > later);
    assert_eq!(connect_device("failed").poll_deployment_id(), None);
    retry_action(&server, failed, Value::Null).assert_status(200);
    connect_device("failed").report_success(connect_device("failed").start_attempt());
    assert_json_contains(&server.get_action(failed), json!({"status": "finished"}));
}
