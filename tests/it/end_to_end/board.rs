//! Fixture with an unmodified SWUpdate, a signed image, and a server that serves the image.

use crate::support::process::{Process, run_bash_script};
use crate::support::{Device, Server, json, wait_until};
use std::fs;
use std::process::Command;
use tempfile::TempDir;

/// Rebuilds `fw.swu` with a new payload and the existing key.
const REPLACE_PAYLOAD_SCRIPT: &str = r#"
previous_hash=$(sha256sum payload.bin | cut -c-64)
head -c 2M /dev/urandom > payload.bin
sed -i "s/$previous_hash/$(sha256sum payload.bin | cut -c-64)/" sw-description
openssl cms -sign -binary -nosmimecap -outform DER -signer cert.pem -inkey key.pem \
  -in sw-description -out sw-description.sig
printf '%s\n' sw-description sw-description.sig check.sh payload.bin | cpio -o -H crc > fw.swu
"#;

pub struct Board {
    pub server: Server,
    pub device: Device,
    pub set: i64,
    directory: TempDir,
}

impl Board {
    pub fn new(script_failures: usize) -> Self {
        // Avoids TMPDIR, which may be long: SWUpdate's socket paths are limited to 107 bytes.
        let directory = TempDir::new_in("/tmp").unwrap();
        let failures = script_failures.to_string();
        run_bash_script(
            directory.path(),
            &[("FAILURES", &failures)],
            include_str!("signed_image.sh"),
        );
        fs::write(directory.path().join("swupdate.cfg"), "globals: { loglevel = 3; };").unwrap();
        fs::create_dir(directory.path().join("tmp")).unwrap();

        let server = Server::start_binary();
        server.update_settings(json!({"pollingTime": "00:00:01"}));
        let set = server.create_release_with_content(
            "1.0",
            &fs::read(directory.path().join("fw.swu")).unwrap(),
        );
        Self { device: server.create_device("board"), server, set, directory }
    }

    /// Creates a release whose image differs from that of `self.set`, and returns its set's id.
    pub fn create_release_with_new_payload(&self, version: &str) -> i64 {
        run_bash_script(self.directory.path(), &[], REPLACE_PAYLOAD_SCRIPT);
        self.server.create_release_with_content(version, &self.read_file("fw.swu"))
    }

    pub fn read_file(&self, name: &str) -> Vec<u8> {
        fs::read(self.directory.path().join(name)).unwrap()
    }

    pub fn boot(&self) -> Process {
        self.start_swupdate("")
    }

    /// SWUpdate reports a success only from the next boot, which `-c 2` simulates.
    pub fn boot_new_image(&self) -> Process {
        self.start_swupdate(" -c 2")
    }

    /// `-c 3` simulates a boot after the bootloader has reverted to the previous image.
    pub fn boot_after_fallback(&self) -> Process {
        self.start_swupdate(" -c 3")
    }

    fn start_swupdate(&self, options: &str) -> Process {
        let (url, Device { id, token, .. }) = (&self.server.url, &self.device);
        let mut command = Command::new("swupdate");
        command.current_dir(self.directory.path()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command.env("TMPDIR", self.directory.path().join("tmp"));
        command.args("-f swupdate.cfg -B none -k cert.pem -H board:1.0 -u".split(' '));
        command.arg(format!("-t DEFAULT -u {url} -i {id} -k {token} -p 1 -r 1 -w 1 -m 1{options}"));
        Process::spawn(&mut command)
    }

    pub fn wait_for_message(&self, action: i64, message: &str) {
        let history = format!("/targets/board/actions/{action}/status");
        wait_until(message, || {
            self.server.api.get(&history).to_text().contains(message).then_some(())
        });
    }

    pub fn power_off_after_install(&self, mut swupdate: Process, action: i64) {
        self.wait_for_message(action, "All Chunks Installed.");
        swupdate.send_sigterm();
        swupdate.wait_for_exit();
    }

    /// Returns the number of times that the image's install script has run.
    pub fn count_flashes(&self) -> usize {
        self.read_file("runs").iter().filter(|byte| **byte == b'\n').count()
    }
}
