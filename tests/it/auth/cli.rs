//! The `harrier user`, `harrier token` and `harrier tenant` commands.

use super::*;

#[track_caller]
fn run_cli_command(server: &Server, command_line: &str) -> String {
    let output =
        server.build_cli_command(&command_line.split(' ').collect::<Vec<_>>()).output().unwrap();
    assert!(output.status.success(), "{command_line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn get_last_word(text: &str) -> &str {
    text.split_whitespace().last().unwrap()
}

#[test]
fn cli_resets_admin_password_while_server_is_running_or_stopped() {
    let mut server = Server::start_binary();
    server.api.get("/userinfo").assert_status(200);

    let first_output = run_cli_command(&server, "user reset-password admin");
    server.api.get("/userinfo").assert_error(401, UNAUTHENTICATED);
    server
        .api
        .with_basic_auth("admin", get_last_word(&first_output))
        .get("/userinfo")
        .assert_status(200);

    server.kill();
    let second_output = run_cli_command(&server, "user reset-password admin");
    server.restart();
    let audit_log = server
        .api
        .with_basic_auth("admin", get_last_word(&second_output))
        .get("/audit")
        .assert_status(200);
    assert_eq!(collect_field(&audit_log, "user"), json!(["command-line", "command-line"]));
}

#[test]
fn cli_manages_tenants_users_and_tokens() {
    let server = Server::start();
    assert_message_contains(&run_cli_command(&server, "tenant add plant"), r"PLANT\admin");
    assert_eq!(run_cli_command(&server, "tenant list"), "DEFAULT\nPLANT\n");
    let user_add_output = run_cli_command(&server, "user add ci --role viewer --tenant plant");
    run_cli_command(&server, "user set-role ci operator --tenant plant");
    assert_eq!(
        run_cli_command(&server, "user list --tenant plant"),
        "admin\tadmin\nci\toperator\n"
    );
    let token =
        run_cli_command(&server, "token add nightly --user ci --valid-for 90d --tenant plant");
    let clients = [
        server.api.with_basic_auth(r"plant\ci", get_last_word(&user_add_output)),
        server.api.with_basic_auth("", token.trim()),
    ];
    for client in &clients {
        assert_json_contains(
            &client.get("/userinfo").assert_status(200),
            json!({"tenant": "PLANT", "role": "operator"}),
        );
    }

    let token_list_output = run_cli_command(&server, "token list --tenant plant");
    run_cli_command(
        &server,
        &format!("token revoke {} --tenant plant", token_list_output.split('\t').next().unwrap()),
    );
    clients[1].get("/userinfo").assert_error(401, UNAUTHENTICATED);
    run_cli_command(&server, "user remove ci --tenant plant");
    clients[0].get("/userinfo").assert_error(401, UNAUTHENTICATED);
}

#[test]
fn cli_rejects_unknown_tenant() {
    let server = Server::start();
    let output =
        server.build_cli_command(&["user", "list", "--tenant", "nowhere"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_message_contains(&String::from_utf8_lossy(&output.stderr), "nowhere does not exist");
}
