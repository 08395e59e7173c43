use super::tls::generate_certificate;
use crate::support::PASSWORD;
use crate::support::fleet::*;
use crate::support::process::{Process, find_free_port, run_bash_script};
use std::net::TcpStream;
use std::process::Command;
use tempfile::TempDir;

const PROXY_CLIENT_SCRIPT: &str = r#"
get() { curl -fsS --cacert proxy.pem "$@"; }
device() { get -H "Authorization: TargetToken $TOKEN" -H 'X-Forwarded-Host: forged' -H 'X-Forwarded-For: 192.0.2.9' "$@"; }
offer=$(device "$URL/DEFAULT/controller/v1/one" | jq -r ._links.deploymentBase.href)
download=$(device "$offer" | jq -r '.deployment.chunks[0].artifacts[0]._links["download-http"].href')
echo "${download%%/DEFAULT/*}"
device "$download"; echo
get -L -o page -w '%{url_effective}\n' "$URL/targets" | cut -d? -f1
get -L -b jar -c jar -o page -w '%{url_effective}\n' -H "Origin: ${URL%/updates}" \
  -d user=admin -d "password=$PASSWORD" -d next=targets "$URL/sign-in"
grep -c '>one<' page
grep -cE '(href|src|action)="/' page || true
"#;

#[test]
#[ignore = "needs nginx, openssl, curl and jq"]
fn links_and_console_keep_path_prefix_behind_nginx() {
    let (server, directory, port) = (
        Server::start_with_args(&["--trusted-proxy=127.0.0.1"]),
        TempDir::new().unwrap(),
        find_free_port(),
    );
    generate_certificate(directory.path(), "proxy");
    let site = include_str!("../../../deploy/nginx.conf")
        .replace("listen 443", &format!("listen 127.0.0.1:{port}"))
        .replace("/etc/harrier/fullchain.pem", "proxy.pem")
        .replace("/etc/harrier/key.pem", "proxy.key")
        .replace("http://127.0.0.1:8080", &server.url);
    let temp_path_directives = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {kind};"))
        .concat();
    let config = directory.path().join("nginx.conf");
    let config_text = format!(
        "daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {temp_path_directives}\n{site} }}"
    );
    std::fs::write(&config, config_text).unwrap();
    let _nginx = Process::spawn(
        Command::new("nginx")
            .args(["-e", "stderr", "-p"])
            .arg(directory.path())
            .arg("-c")
            .arg(config),
    );
    wait_until("nginx", || TcpStream::connect(("127.0.0.1", port)).ok());
    let device = server.create_device("one");
    server.assign_set(&device, server.create_release("1"), json!({}));
    let url = format!("https://127.0.0.1:{port}/updates");

    let variables = [("URL", url.as_str()), ("TOKEN", &device.token), ("PASSWORD", PASSWORD)];
    let output = run_bash_script(directory.path(), &variables, PROXY_CLIENT_SCRIPT);

    assert_eq!(output, format!("{url}\nfirmware 1\n{url}/sign-in\n{url}/targets\n1\n0\n"));
}
