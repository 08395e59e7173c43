use super::{Client, Response, Value, json, wait_until};

/// A simulated device: a target's credentials and a device API client.
#[derive(Clone)]
pub struct Device {
    pub id: String,
    pub token: String,
    /// A client with base path `/DEFAULT/controller/v1/{id}` and the target's security token.
    pub ddi: Client,
}

impl Device {
    pub fn new(server_url: &str, id: &str, token: &str) -> Self {
        let ddi = Client::new(format!("{server_url}/DEFAULT/controller/v1/{id}"));
        Self {
            id: id.into(),
            token: token.into(),
            ddi: ddi.with_header("Authorization", &format!("TargetToken {token}")),
        }
    }

    #[track_caller]
    pub fn send_poll(&self) -> Value {
        self.ddi.get("").assert_status(200)
    }

    /// Polls and returns the action ID in the `relation` link, if the link is present.
    #[track_caller]
    pub fn poll_link_id(&self, relation: &str) -> Option<i64> {
        let poll = self.send_poll();
        let href = poll["_links"][relation]["href"].as_str()?;
        Some(href.split('?').next()?.rsplit('/').next()?.parse().unwrap())
    }

    /// Polls and returns the action ID in the `deploymentBase` link, if the link is present.
    #[track_caller]
    pub fn poll_deployment_id(&self) -> Option<i64> {
        self.poll_link_id("deploymentBase")
    }

    #[track_caller]
    pub fn fetch_deployment(&self, id: i64) -> Response {
        self.ddi.get(&format!("/deploymentBase/{id}"))
    }

    /// Polls until a deployment is offered, fetches it, and returns its action ID.
    #[track_caller]
    pub fn start_attempt(&self) -> i64 {
        let id = wait_until("a deploymentBase link", || self.poll_deployment_id());
        self.fetch_deployment(id).assert_status(200);
        id
    }

    pub fn build_feedback(
        execution: &str,
        finished: &str,
        code: Option<i32>,
        details: &[&str],
    ) -> Value {
        json!({"status": {"execution": execution, "result": {"finished": finished}, "code": code, "details": details}})
    }

    #[track_caller]
    pub fn send_feedback(&self, id: i64, body: Value) -> Response {
        self.ddi.post(&format!("/deploymentBase/{id}/feedback"), body)
    }

    #[track_caller]
    pub fn report_success(&self, id: i64) {
        self.send_feedback(
            id,
            Self::build_feedback("closed", "success", None, &["Update Installed."]),
        )
        .assert_status(200);
    }

    /// Sends the feedback that SWUpdate sends between the installation start and the reboot.
    #[track_caller]
    pub fn report_image_written(&self, id: i64) {
        for detail in ["Installing Update Chunk Artifacts.", "All Chunks Installed."] {
            self.send_feedback(id, Self::build_feedback("proceeding", "none", None, &[detail]))
                .assert_status(200);
        }
    }

    /// Polls and fetches the offered deployment. Returns its action ID and `update` value.
    #[track_caller]
    pub fn fetch_offered_deployment(&self) -> Option<(i64, String)> {
        let id = self.poll_deployment_id()?;
        Some((
            id,
            self.fetch_deployment(id).assert_status(200)["deployment"]["update"]
                .as_str()?
                .to_owned(),
        ))
    }

    #[track_caller]
    pub fn report_failure(&self, id: i64, details: &[&str]) {
        self.send_feedback(id, Self::build_feedback("closed", "failure", None, details))
            .assert_status(200);
    }
}
