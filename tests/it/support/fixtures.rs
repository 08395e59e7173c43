//! Helpers that create and read test fixtures through the management API.

use super::{Device, Response, Server, Value, json};

impl Server {
    pub fn create_device(&self, id: &str) -> Device {
        self.create_devices(&[id]).remove(0)
    }

    pub fn create_devices(&self, ids: &[impl AsRef<str>]) -> Vec<Device> {
        let targets = ids.iter().map(|id| json!({"controllerId": id.as_ref()})).collect();
        let created = self.api.post("/targets", targets).assert_status(201);
        let to_device = |target: &Value| {
            Device::new(
                &self.url,
                target["controllerId"].as_str().unwrap(),
                target["securityToken"].as_str().unwrap(),
            )
        };
        created.as_array().unwrap().iter().map(to_device).collect()
    }

    /// Creates an `os` software module without artifacts and returns its ID.
    pub fn create_module(&self, version: &str) -> i64 {
        let module = json!([{"name": "firmware", "version": version, "type": "os"}]);
        self.api.post("/softwaremodules", module).assert_status(201)[0]["id"].as_i64().unwrap()
    }

    pub fn upload_artifact(&self, module: i64, filename: &str, content: &[u8]) -> Response {
        self.api.upload_file(&format!("/softwaremodules/{module}/artifacts"), filename, content)
    }

    /// Creates a distribution set whose only artifact, `firmware.swu`, has `content`.
    /// Returns the distribution set's ID.
    pub fn create_release_with_content(&self, version: &str, content: &[u8]) -> i64 {
        let module = self.create_module(version);
        self.upload_artifact(module, "firmware.swu", content).assert_status(201);
        let set = json!([{"name": "firmware", "version": version, "modules": [{"id": module}]}]);
        self.api.post("/distributionsets", set).assert_status(201)[0]["id"].as_i64().unwrap()
    }

    pub fn create_release(&self, version: &str) -> i64 {
        self.create_release_with_content(version, format!("firmware {version}").as_bytes())
    }

    /// Assigns `set` to `device` and returns the action ID. `options` holds the other request keys.
    #[track_caller]
    pub fn assign_set(&self, device: &Device, set: i64, mut options: Value) -> i64 {
        options["id"] = json!(set);
        let result = self
            .api
            .post(&format!("/targets/{}/assignedDS", device.id), options)
            .assert_status(200);
        result["assignedActions"][0]["id"]
            .as_i64()
            .unwrap_or_else(|| panic!("no action in {result}"))
    }

    #[track_caller]
    pub fn get_action(&self, id: i64) -> Value {
        self.api.get(&format!("/actions/{id}")).assert_status(200)
    }

    #[track_caller]
    pub fn update_settings(&self, values: Value) {
        self.api.put("/system/configs", values).assert_status(204);
    }

    /// Returns the value of the metric `series`, such as `harrier_actions{status="error"}`.
    #[track_caller]
    pub fn get_metric(&self, series: &str) -> f64 {
        let text = self.api.get(&format!("{}/metrics", self.url)).to_text();
        let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {series} in\n{text}")).parse().unwrap()
    }
}
