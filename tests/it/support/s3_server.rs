//! SeaweedFS as an S3 server, with one bucket.

use crate::support::process::{Process, find_free_port};
use crate::support::{Client, json, wait_until};
use std::process::Command;
use tempfile::TempDir;

pub const SECRET_KEY: &str = "a-secret-for-the-bucket";
const PORT_FLAGS: [&str; 8] = [
    "s3.port",
    "filer.port",
    "master.port",
    "volume.port",
    "s3.port.grpc",
    "filer.port.grpc",
    "master.port.grpc",
    "volume.port.grpc",
];

pub struct S3Server {
    process: Option<Process>,
    ports: [u16; 8],
    directory: TempDir,
}

impl S3Server {
    pub fn start() -> Self {
        let directory = TempDir::new().unwrap();
        let credentials = json!([{"accessKey": "harrier", "secretKey": SECRET_KEY}]);
        let identity = json!({"name": "harrier", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]});
        std::fs::write(
            directory.path().join("s3.json"),
            json!({"identities": [identity]}).to_string(),
        )
        .unwrap();
        let mut s3 = Self { process: None, ports: PORT_FLAGS.map(|_| find_free_port()), directory };
        s3.spawn_process();
        s3
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    pub fn spawn_process(&mut self) {
        let mut weed = Command::new("weed");
        weed.current_dir(&self.directory)
            .args([
                "-logtostderr",
                "server",
                "-dir=.",
                "-ip=127.0.0.1",
                "-s3",
                "-s3.config=s3.json",
                "-s3.port.iceberg=0",
            ])
            .args(["-master.volumeSizeLimitMB=200", "-volume.max=100", "-master.raftHashicorp"])
            .args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"])
            .args(PORT_FLAGS.iter().zip(self.ports).map(|(flag, port)| format!("-{flag}={port}")));
        self.process = Some(Process::spawn(&mut weed));
        let anonymous_client = Client::new(format!("http://127.0.0.1:{}", self.ports[0]));
        wait_until("SeaweedFS to accept an upload", || {
            anonymous_client.try_send_request("GET", "/", b"").ok()?;
            self.create_filer_client()
                .try_send_request("PUT", "/probe", b"probe")
                .ok()
                .filter(|response| response.status == 201)
        });
    }

    fn create_filer_client(&self) -> Client {
        Client::new(format!("http://127.0.0.1:{}/buckets/firmware", self.ports[1]))
            .with_header("Accept", "application/json")
    }

    /// Returns the names of the default tenant's objects.
    pub fn list_objects(&self) -> Vec<String> {
        let listing: serde_json::Value =
            serde_json::from_slice(&self.create_filer_client().get("/ota/1/").body)
                .unwrap_or_default();
        let paths = listing["Entries"].as_array().into_iter().flatten();
        paths
            .map(|entry| entry["FullPath"].as_str().unwrap().rsplit('/').next().unwrap().into())
            .collect()
    }

    pub fn build_credential_env(&self) -> Vec<(&'static str, String)> {
        vec![
            ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", self.ports[0])),
            ("AWS_ACCESS_KEY_ID", "harrier".into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY.into()),
        ]
    }

    pub fn build_server_env(&self) -> Vec<(&'static str, String)> {
        [self.build_credential_env(), vec![("HARRIER_BUCKET", "s3://firmware/ota".into())]].concat()
    }
}
