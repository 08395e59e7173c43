//! A server fixture with data for every console page, and the paths of those pages.

use crate::support::fleet::*;
use regex::Regex;
use std::path::Path;

const DEVICE_COUNT: usize = 20;

pub const DISK_FULL_MESSAGE: &str = "Not enough free space";
/// An HTML injection payload, stored in text fields that a device or user controls.
pub const XSS_PAYLOAD: &str = r#""'></title></textarea><img id=planted src=x>&lt;"#;
/// The controller ID of the target whose text fields all contain [`XSS_PAYLOAD`].
pub const XSS_TARGET_ID: &str = "odd";
pub const GATEWAY_TOKEN: &str = "gateway-token-of-the-fixture";

pub struct ConsoleFixture {
    pub fleet: Fleet,
    /// A running rollout with actions in every state except `held`.
    pub rollout: SourceHandle,
    /// A paused auto-assignment that holds one retry.
    pub auto_assignment: SourceHandle,
    pub xss_device: Device,
    /// The ID of `xss_device`'s action, which has two failed attempts.
    pub xss_action: i64,
    pub xss_set: i64,
}

impl ConsoleFixture {
    /// Uses a mock clock, so that the held retry is due without a delay.
    pub fn new() -> Self {
        Self::from_fleet(Fleet::with_mock_clock(DEVICE_COUNT))
    }

    /// Runs the real binary, whose log has no records of other tests.
    pub fn with_binary() -> Self {
        Self::from_fleet(Fleet::with_binary(DEVICE_COUNT))
    }

    fn from_fleet(fleet: Fleet) -> Self {
        fleet.update_settings(json!({"authentication.gatewaytoken.key": GATEWAY_TOKEN}));
        let held_device = fleet.create_device("held");
        let auto_assignment = fleet.start_auto_assignment(merge_json(
            build_short_delay_policy(3),
            json!({"targetFilterQuery": "id==held"}),
        ));
        fail_updates(std::slice::from_ref(&held_device), HTTP_503_MESSAGE);
        auto_assignment.send_command("pause");
        let rollout = create_mixed_state_rollout(&fleet);
        let (xss_device, xss_action, xss_set) = create_xss_device(&fleet);
        fleet
            .api
            .post("/users", json!({"name": XSS_TARGET_ID, "role": "viewer"}))
            .assert_status(201);
        fleet.api.post("/tokens", json!({"name": XSS_PAYLOAD})).assert_status(201);
        fleet.create_device("never-seen");
        fleet.create_device("idle").send_poll();
        assert_eq!(fleet.poll_hold_reason(&held_device), "pause");
        wait_until("the first poll to be recorded", || {
            (fleet.count_matches("/targets", "id==idle;updateStatus==registered") == 1)
                .then_some(())
        });
        Self { fleet, rollout, auto_assignment, xss_device, xss_action, xss_set }
    }

    /// Returns the path of each `method` route, with this fixture's IDs as path parameters.
    pub fn list_route_paths(&self, method: &str) -> Vec<String> {
        let expanded_routes = extract_routes(method).into_iter().flat_map(|route| {
            let section_pattern = "{section:rollouts|auto-assignments}";
            ["rollouts", "auto-assignments"].map(|section| route.replace(section_pattern, section))
        });
        let mut paths: Vec<String> = expanded_routes
            .map(|route| {
                let (id, command) = match route.split('/').next().unwrap() {
                    "actions" => (self.xss_action.to_string(), "retry"),
                    "rollouts" => (self.rollout.id.to_string(), "pause"),
                    "auto-assignments" => (self.auto_assignment.id.to_string(), "resume"),
                    "releases" => (self.xss_set.to_string(), "delete"),
                    "audit" | "tokens" => ("1".into(), ""),
                    _ => (XSS_TARGET_ID.into(), "delete"),
                };
                route.replace("{id}", &id).replace("{name}", &id).replace("{command}", command)
            })
            .collect();
        paths.dedup();
        paths
    }

    /// Returns the path of every page that requires authentication.
    pub fn list_page_paths(&self) -> Vec<String> {
        let pages = self.list_route_paths("get").into_iter().map(|path| match path.as_str() {
            "new/assignment" => format!("{path}?targets={XSS_TARGET_ID}"),
            "new/retry" => format!("{path}?q=id%3E0"),
            _ if path.ends_with("/exclude") => format!("{path}?q=id%3D%3Dd*"),
            _ => path,
        });
        pages.collect()
    }
}

/// Extracts the authenticated `method` routes from the source code, so new routes are covered.
fn extract_routes(method: &str) -> Vec<String> {
    let attribute = Regex::new(&format!(r#"#\[{method}\(\s*"/([^"]*)"[,)]"#)).unwrap();
    let mut pending = vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("src/http/console")];
    let mut routes: Vec<String> = Vec::new();
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else {
            let source = std::fs::read_to_string(path).unwrap();
            routes.extend(attribute.captures_iter(&source).map(|captures| captures[1].to_owned()));
        }
    }
    routes.retain(|route| route != "sign-in" && !route.starts_with("assets/"));
    routes.sort();
    assert!(routes.len() > 15, "expected more than 15 routes, found {routes:?}");
    routes
}

fn create_mixed_state_rollout(fleet: &Fleet) -> SourceHandle {
    let matcher = json!({"mode": "denylist", "causes": ["no_space"], "messages": [XSS_PAYLOAD]});
    let options = merge_json(
        build_equal_groups(2, 50, 100),
        set_policy_field(build_long_delay_policy(3), "statusCodeMatcher", matcher),
    );
    let rollout = fleet.start_rollout(merge_json(
        options,
        json!({"name": XSS_PAYLOAD, "description": XSS_PAYLOAD}),
    ));
    let devices = &fleet.devices;
    install_updates(&devices[..1]);
    fail_updates(&devices[1..5], HTTP_503_MESSAGE);
    for device in &devices[1..3] {
        retry_action(fleet, get_integer(&fleet.get_latest_action(device)["id"]), Value::Null)
            .assert_status(200);
    }
    install_updates(&devices[1..2]);
    fail_updates(&devices[5..7], DISK_FULL_MESSAGE);
    report_failure_with_code(
        &devices[7],
        devices[7].start_attempt(),
        Some(-28),
        &[DISK_FULL_MESSAGE],
    );
    cancel_action(fleet, &devices[4], get_integer(&fleet.get_latest_action(&devices[4])["id"]))
        .assert_status(204);
    rollout
}

fn create_xss_device(fleet: &Fleet) -> (Device, i64, i64) {
    let device = fleet.create_device(XSS_TARGET_ID);
    let texts = json!({"name": XSS_PAYLOAD, "description": XSS_PAYLOAD});
    fleet.api.put(&format!("/targets/{XSS_TARGET_ID}"), texts.clone()).assert_status(200);
    send_attributes(&device, json!({XSS_PAYLOAD: XSS_PAYLOAD}));
    fleet.create_tag(XSS_PAYLOAD, std::slice::from_ref(&device));
    let set = fleet.create_release("odd");
    fleet.api.put(&format!("/distributionsets/{set}"), texts).assert_status(200);
    let action = fleet.assign_set(&device, set, json!({}));
    device.report_failure(device.start_attempt(), &[XSS_PAYLOAD]);
    retry_action(fleet, action, json!({"reason": XSS_PAYLOAD})).assert_status(200);
    device.report_failure(device.start_attempt(), &[&"unbroken".repeat(40), XSS_PAYLOAD]);
    (device, action, set)
}
