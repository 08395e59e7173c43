use crate::support::helpers::*;

#[test]
fn download_link_uses_url_template_and_http_link_is_unchanged() {
    let template =
        "https://cdn.example/{tenant}/{controllerId}/{artifactSHA256}/{artifactFileName}";
    let server = Server::start_with_args(&["--download-url", template]);
    let (device, module) = (server.create_device("dev"), server.create_module("1"));
    let hash = server.upload_artifact(module, "a b&c.swu", b"content").assert_status(201)["hashes"]
        ["sha256"]
        .take();
    let set = server.api.post(
        "/distributionsets",
        json!([{"name": "a", "version": "1", "modules": [{"id": module}]}]),
    );
    let action =
        server.assign_set(&device, get_integer(&set.assert_status(201)[0]["id"]), json!({}));

    let artifact =
        device.fetch_deployment(action).assert_status(200)["deployment"]["chunks"][0]["artifacts"]
            [0]
        .take();

    let expected =
        format!("https://cdn.example/DEFAULT/dev/{}/a%20b%26c.swu", hash.as_str().unwrap());
    assert_eq!(get_href(&artifact, "download"), expected);
    assert_eq!(device.ddi.get(get_href(&artifact, "download-http")).body, b"content");
    for (invalid_template, cause) in [
        ("https://cdn.example/{sha}", "not a placeholder"),
        ("https://cdn.example/", "with an artifact placeholder"),
    ] {
        let output = server
            .build_cli_command(&["serve", "--download-url", invalid_template])
            .output()
            .unwrap();
        assert_message_contains(&String::from_utf8_lossy(&output.stderr), cause);
    }
}
