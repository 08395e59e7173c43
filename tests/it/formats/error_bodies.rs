//! Snapshots of error response status codes and bodies, which API clients depend on.

use crate::support::fleet::*;

/// One request per line: method, path and optional JSON body.
/// The fixture assigns distribution set 1 to target `d0000` as action 1.
const MANAGEMENT_REQUESTS: &str = r#"
GET /nothing
PATCH /targets
GET /targets/unknown
GET /actions/x
GET /targets?q=name
GET /targets?q=colour==red
GET /targets?q=updateStatus==fine
GET /targets?sort=name
GET /targets?sort=colour:ASC
GET /targets?sort=name:UP
POST /targets {
POST /targets [{}]
POST /targets [{"controllerId": "two words"}]
POST /targets [{"controllerId": "a"}, {"controllerId": ""}]
POST /targets [{"controllerId": "a"}, {"controllerId": "a"}]
POST /targets [{"controllerId": "d0000"}]
PUT /targets/d0000 {"requestAttributes": false}
POST /softwaremodules [{"name": "firmware", "version": "1", "type": "os"}]
POST /softwaremodules [{"name": "other", "version": "1", "type": "unknown"}]
POST /softwaremodules [{"name": "other", "version": "1", "type": "os", "encrypted": true}]
POST /distributionsets [{"name": "firmware", "version": "1"}]
POST /distributionsets/1/assignedSM [{"id": 1}]
POST /targettypes [{}]
POST /targets/d0001/assignedDS {"id": 99}
POST /targets/d0001/assignedDS {"id": 2}
POST /targets/d0001/assignedDS [{"id": 1}, {"id": 2}]
POST /targets/d0001/assignedDS {"id": 1, "maintenancewindow": {}}
POST /targets/d0001/assignedDS {"id": 1, "maintenanceWindow": {"schedule": "0 0 2 * * ?"}}
POST /targets/d0001/assignedDS {"id": 1, "maintenanceWindow": {"schedule": "0 0 2 * * ?", "duration": "2h", "timezone": "Z"}}
POST /targets/d0001/assignedDS {"id": 1, "retry": {"maxRetries": 101}}
POST /targets/d0001/assignedDS {"id": 1, "retry": {"maxRetries": 1, "budget": {}}}
POST /targets/d0001/assignedDS {"id": 1, "retry": {"maxRetries": 1, "statusCodeMatcher": {"mode": "allowlist"}}}
POST /targets/d0001/assignedDS {"id": 1, "retry": {"maxRetries": 1, "statusCodeMatcher": {"mode": "denylist", "ranges": [[2, 1]]}}}
DELETE /targets/d0000/actions/1?force=true
DELETE /actions/1
POST /actions/1/retry {}
POST /actions/retry {}
POST /rollouts {"name": "existing", "distributionSetId": 1, "targetFilterQuery": "id==d*"}
POST /rollouts {"name": "r", "distributionSetId": 1, "targetFilterQuery": "name"}
POST /rollouts {"name": "r", "distributionSetId": 1, "targetFilterQuery": "updateStatus==fine"}
POST /rollouts {"name": "r", "distributionSetId": 1, "targetFilterQuery": "id==none"}
POST /rollouts {"name": "r", "distributionSetId": 1, "targetFilterQuery": "id==d*", "amountGroups": 100000}
POST /rollouts {"name": "r", "distributionSetId": 1, "targetFilterQuery": "id==d*", "groups": [{"targetPercentage": 50}]}
POST /rollouts {"name": "r", "distributionSetId": 1, "targetFilterQuery": "id==d*", "groups": [{"targetPercentage": -1}]}
POST /rollouts {"name": "r", "distributionSetId": 1, "targetFilterQuery": "id==d*", "groups": [{"targetFilterQuery": "name"}]}
POST /rollouts {"name": "r", "distributionSetId": 1, "targetFilterQuery": "id==d*", "groups": [{}], "dynamic": true}
POST /rollouts {"name": "r", "distributionSetId": 1, "targetFilterQuery": "id==d*", "errorCondition": {"expression": "101"}}
PUT /rollouts/1 {"targetFilterQuery": "id==d0000"}
POST /rollouts/1/resume
POST /rollouts/1/retry
POST /autoassignments {"name": "a", "distributionSetId": 1, "targetFilterQuery": "id==d*", "actionType": "timeforced"}
GET /system/configs/unknown
PUT /system/configs/pollingTime {"value": "soon"}
PUT /system/configs/pollingTime {"value": "00:05:00, colour==red -> 00:01:00"}
POST /users {"name": "ADMIN", "role": "viewer"}
POST /users {"name": "a b", "role": "viewer"}
POST /users {"name": "user", "role": "viewer", "password": "short"}
DELETE /users/admin
POST /webhooks {"name": "hook", "url": "ftp://localhost"}
"#;

const DEVICE_REQUESTS: &str = r#"
GET /deploymentBase/99
GET /cancelAction/1
GET /softwaremodules/99/artifacts
POST /deploymentBase/1/feedback {"status": {}}
POST /cancelAction/1/feedback {"status": {"execution": "closed", "result": {"finished": "success"}}}
PUT /configData {"data": {}}
"#;

fn send_requests(client: &Client, requests: &str) -> String {
    let client = client.with_header("Content-Type", "application/json");
    let send_request = |line: &str| {
        let (method, rest) = line.split_once(' ').unwrap();
        let (path, body) = rest.split_once(' ').unwrap_or((rest, ""));
        let response = client.send_request(method, path, body.as_bytes());
        assert!((400..500).contains(&response.status), "{line}: {}", response.to_text());
        format!("{line}\n{} {}\n\n", response.status, response.to_text())
    };
    requests.trim().lines().map(send_request).collect()
}

fn create_assigned_fleet() -> Fleet {
    let fleet = Fleet::with_devices(2);
    fleet.assign_set(&fleet.devices[0], fleet.set, json!({}));
    fleet
}

#[test]
fn management_api_errors_match_snapshot() {
    let fleet = create_assigned_fleet();
    fleet
        .api
        .post("/distributionsets", json!([{"name": "empty", "version": "1"}]))
        .assert_status(201);
    fleet.create_rollout(json!({"name": "existing"}));

    insta::assert_snapshot!("management_api", send_requests(&fleet.api, MANAGEMENT_REQUESTS));
}

#[test]
fn device_api_errors_match_snapshot() {
    let fleet = create_assigned_fleet();
    let client = &fleet.devices[0].ddi;

    let unauthenticated = send_requests(
        &client.with_header("Authorization", "TargetToken x"),
        "GET /deploymentBase/1",
    );
    insta::assert_snapshot!(
        "device_api",
        unauthenticated + &send_requests(client, DEVICE_REQUESTS)
    );
}
