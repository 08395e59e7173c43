//! Runs a real hawkBit server as a single process, with a tenant for each scenario.

use super::{read_env_variable, read_fixture};
use crate::support::{Client, PASSWORD, Value};
use parking_lot::Mutex;
use std::fs::File;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use tempfile::TempDir;

const STARTUP_TIMEOUT: Duration = Duration::from_secs(300);

pub struct HawkbitServer {
    pub url: String,
    next_tenant: Mutex<usize>,
    _process: Option<HawkbitProcess>,
}

pub struct Tenant {
    pub name: String,
    pub user: String,
    /// Management API client, authenticated as `user`.
    pub api: Client,
}

impl HawkbitServer {
    pub fn start(tenant_count: usize) -> Self {
        let (url, process) = read_env_variable("URL").map(|url| (url, None)).unwrap_or_else(|| {
            let mut process = HawkbitProcess::spawn(tenant_count);
            (process.wait_for_url(), Some(process))
        });
        Self { url, next_tenant: Mutex::new(0), _process: process }
    }

    /// Returns a tenant that no scenario has used, in this run or an earlier run.
    pub fn allocate_tenant(&self) -> Tenant {
        let mut next_index = self.next_tenant.lock();
        loop {
            let (name, user) = format_tenant_and_user(*next_index);
            *next_index += 1;
            let api = Client::new(format!("{}/rest/v1", self.url)).with_basic_auth(&user, PASSWORD);
            if api.get("/softwaremodules").assert_status(200)["total"] == 0 {
                return Tenant { name, user, api };
            }
        }
    }

    /// Lists the operations in hawkBit's OpenAPI documents, as in `GET /rest/v1/targets/{targetId}`.
    pub fn list_operations(&self) -> Vec<String> {
        let docs = Client::new(format!("{}/v3/api-docs/", self.url));
        let mut operations = Vec::new();
        for api in ["Management%20API", "Direct%20Device%20Integration%20API"] {
            let document: Value = docs.get(api).assert_status(200);
            for (path, methods) in document["paths"].as_object().unwrap() {
                let methods = methods.as_object().unwrap().keys();
                operations
                    .extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
            }
        }
        operations
    }
}

fn format_tenant_and_user(index: usize) -> (String, String) {
    (format!("TENANT{index}"), format!("user{index}"))
}

/// The hawkBit JVM process, which is killed on drop.
struct HawkbitProcess {
    java: Child,
    directory: TempDir,
}

impl HawkbitProcess {
    fn spawn(tenant_count: usize) -> Self {
        let jar =
            read_env_variable("JAR").expect("HARRIER_TEST_HAWKBIT_JAR must name hawkBit's jar");
        let directory = TempDir::new().unwrap();
        let mut properties = read_fixture("hawkbit.properties");
        for (tenant, user) in (0..tenant_count).map(format_tenant_and_user) {
            let key = format!("hawkbit.security.user.{user}");
            properties += &format!(
                "{key}.tenant={tenant}\n{key}.password={{noop}}{PASSWORD}\n{key}.roles=TENANT_ADMIN\n"
            );
        }
        std::fs::write(directory.path().join("application.properties"), properties).unwrap();
        let log = File::create(directory.path().join("log")).unwrap();
        let java = Command::new("java")
            // Disables the optimizing JIT compiler, whose cost exceeds its benefit in a short run.
            .args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1500m", "-jar"])
            .arg(std::fs::canonicalize(jar).expect("hawkBit's jar"))
            .current_dir(directory.path())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .expect("java must be on the PATH");
        Self { java, directory }
    }

    fn wait_for_url(&mut self) -> String {
        let started = Instant::now();
        let ready = regex::Regex::new(r"(?s)Tomcat started on port (\d+).*Started Start").unwrap();
        loop {
            let log = std::fs::read(self.directory.path().join("log")).unwrap();
            let log = String::from_utf8_lossy(&log);
            if let Some(captures) = ready.captures(&log) {
                return format!("http://127.0.0.1:{}", &captures[1]);
            }
            let starting = self.java.try_wait().unwrap().is_none();
            assert!(
                starting && started.elapsed() < STARTUP_TIMEOUT,
                "hawkBit did not start:\n{log}"
            );
            std::thread::sleep(Duration::from_millis(200));
        }
    }
}

impl Drop for HawkbitProcess {
    fn drop(&mut self) {
        self.java.kill().unwrap();
        self.java.wait().unwrap();
    }
}
