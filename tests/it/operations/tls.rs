use crate::support::PASSWORD;
use crate::support::fleet::*;
use crate::support::process::{
    Process, assert_exit_code, build_harrier_command, build_sqlite_serve_command, run_bash_script,
};
use std::path::Path;
use tempfile::TempDir;

/// Writes `{name}.pem` and `{name}.key`, for 127.0.0.1.
pub fn generate_certificate(directory: &Path, name: &str) {
    let script = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=$NAME \
                  -addext subjectAltName=IP:127.0.0.1 -out $NAME.pem -keyout $NAME.key";
    run_bash_script(directory, &[("NAME", name)], script);
}

#[test]
#[ignore = "needs openssl, curl and jq"]
fn tls_server_returns_https_links_and_reloads_certificate_on_sighup() {
    let directory = TempDir::new().unwrap();
    let [chain, key] =
        ["live.pem", "live.key"].map(|name| directory.path().join(name).display().to_string());
    for name in ["live", "renewed"] {
        generate_certificate(directory.path(), name);
    }
    let server =
        Server::start_with_args(&["--tls-cert", &chain, "--tls-key", &key, "--client-timeout=2"]);
    let run_script = |script: &str| {
        run_bash_script(directory.path(), &[("URL", &server.url), ("PASSWORD", PASSWORD)], script)
    };
    let fetch_self_link = |ca_name: &str, options: &str| {
        run_script(&format!(
            "curl -fsS {options} --cacert {ca_name}.pem -u admin:$PASSWORD $URL/rest/v1/targettypes/1 | jq -r ._links.self.href"
        ))
    };
    run_script(
        r#"cp live.pem first.pem; curl -fsS --cacert live.pem -u admin:$PASSWORD $URL/rest/v1/targettypes --json '[{"name": "t"}]'"#,
    );
    let expected = format!("{}/rest/v1/targettypes/1\n", server.url);
    assert!(expected.starts_with("https://"));
    assert_eq!(
        [fetch_self_link("first", "--tlsv1.3"), fetch_self_link("first", "--tls-max 1.2")],
        [expected.as_str(); 2]
    );
    let address = &server.url["https://".len()..];
    assert_exit_code(
        0,
        &mut build_harrier_command(&["health", "--listen", address, "--tls-cert", &chain]),
    );
    assert_exit_code(1, &mut build_harrier_command(&["health", "--listen", address]));
    // The server closes a connection that never starts the TLS handshake.
    run_script(&format!("timeout 60 cat < /dev/tcp/{}", address.replace(':', "/")));

    run_script("cp renewed.pem live.pem");
    server.send_signal("HUP");
    wait_until("the key mismatch to be logged", || {
        server.find_log_record("cannot reload the certificate; keeping the previous one")
    });
    assert_eq!(fetch_self_link("first", ""), expected);

    run_script("cp renewed.key live.key");
    server.send_signal("HUP");
    wait_until("the renewal", || server.find_log_record("reloaded the certificate"));
    assert_eq!(fetch_self_link("renewed", ""), expected);

    run_script("cp first.pem live.pem");
    for (chain, key, expected_message) in [
        (&chain, &key, "does not match"),
        (&key, &key, "no certificate"),
        (&chain, &chain, "private key"),
    ] {
        let mut server_command = build_sqlite_serve_command(&directory.path().join("data"));
        assert_message_contains(
            &Process::spawn(server_command.args(["--tls-cert", chain, "--tls-key", key]))
                .wait_for_startup_error(),
            expected_message,
        );
    }
}
