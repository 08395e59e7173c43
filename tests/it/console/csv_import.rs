//! CSV import of targets.

use super::client::{ConsoleClient, Page};
use crate::support::fleet::*;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

fn preview_import(console: &ConsoleClient, file: impl AsRef<[u8]>) -> Page {
    console.upload_file("new/import", "devices.csv", file.as_ref())
}

fn list_targets(server: &Server) -> Value {
    server.api.get("/targets?sort=controllerId:ASC").assert_status(200)["content"].take()
}

#[test]
fn import_accepts_spreadsheet_delimiters_and_encodings() {
    let server = Server::start();
    let console = ConsoleClient::sign_in_as_admin(&server);
    let unicode_text =
        "\u{feff}Controller ID\tName\tTags\r\n007\tKüche, \"Süd\"\tbeta\r\nb\t\t\r\n";
    let files: [Vec<u8>; 6] = [
        "Controller ID,Name,Tags\n007,\"Küche, \"\"Süd\"\"\",beta\nb,,".into(),
        "\u{feff}CONTROLLER_ID;name;TAGS;;\r\n007;\"Küche, \"\"Süd\"\"\";beta;;\r\n;;;;\r\nb;;;;\r\n;;;;\r\n".into(),
        "Devices, hall 2;;;\r\n\r\nFloor;Name;Device ID;Tag\r\n1;\"Küche, \"\"Süd\"\"\"; 007 ;\"beta; beta\"\r\n2;;b\r\n".into(),
        "sep=|\rcontrollerId|name|tags\r007|Küche, \"Süd\"|beta, BETA\rb\r".into(),
        unicode_text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        unicode_text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];

    for file in files {
        let preview = preview_import(&console, &file);
        assert_eq!(get_total_count(&server, "/targets"), 0);
        preview.click_button("Import 2 targets").assert_flash_message("Imported 2 targets.");

        assert_eq!(collect_field(&list_targets(&server), "name"), json!(["Küche, \"Süd\"", "b"]));
        assert_eq!(console.open_page("targets?tag=beta").list_row_ids(), ["007"]);
        for id in ["007", "b"] {
            server.api.delete(&format!("/targets/{id}")).assert_status(204);
        }
    }
    assert_eq!(get_total_count(&server, "/targettags"), 1);
}

#[test]
fn import_stores_all_columns_and_skips_existing_targets() {
    let server = Server::start();
    let existing_device = server.create_device("old");
    let file = "ID,Name,Description,Token,Group,Address,Owner\nnew,New,\"Two\nlines\",s3cret,hall,http://192.0.2.7,Kim\nold,Renamed,,other,,,\n";

    let preview = preview_import(&ConsoleClient::sign_in_as_admin(&server), file);

    assert_message_contains(&preview.get_text("main"), "old (row 3)");
    assert_message_contains(&preview.get_text("main"), "ignored: Owner");
    assert!(!preview.response.to_text().contains("s3cret"));
    preview
        .click_button("Import 1 target")
        .assert_flash_message("Imported 1 target. Already existing and unchanged: 1.");
    preview
        .click_button("Import 1 target")
        .assert_flash_message("Imported 0 targets. Already existing and unchanged: 2.");
    let targets = list_targets(&server);
    assert_json_contains(
        &targets[0],
        json!({"name": "New", "description": "Two\nlines", "securityToken": "s3cret", "group": "hall", "address": "http://192.0.2.7"}),
    );
    assert_json_contains(
        &targets[1],
        json!({"name": "old", "securityToken": existing_device.token}),
    );
}

#[test]
fn invalid_rows_are_reported_with_cause_and_abort_import() {
    let server = Server::start();
    let console = ConsoleClient::sign_in_as_admin(&server);
    let file = "Fleet\n\nID,Name,Address\ngood,,\n\ntwo words,,\ngood,,\n,No id,\n3.52E+14,,\na,Smith, Kim,x\nb,,\nc,\"Open\nd,,\n";

    let preview = preview_import(&console, file);

    let causes = [
        "white space",
        "duplicate of row 4",
        "must not be empty",
        "rounded",
        "more cells",
        "quote",
    ];
    assert_eq!(preview.get_texts("tbody th"), ["6", "7", "8", "9", "10", "12"]);
    for (error_message, cause) in preview.get_texts("tbody td").iter().zip(causes) {
        assert_message_contains(error_message, cause);
    }
    assert_eq!(preview.get_texts("main button"), ["Check file"]);

    let import_response =
        console.post_form("new/targets", &[("content", &BASE64_URL_SAFE_NO_PAD.encode(file))]);
    assert_message_contains(
        &console.load_page("new/targets", import_response).get_text("[role=alert]"),
        "Row 6",
    );
    assert_eq!(get_total_count(&server, "/targets"), 0);
}

#[test]
fn unparsable_file_is_rejected_with_actionable_message() {
    let server = Server::start();
    let console = ConsoleClient::sign_in_as_admin(&server);
    let excess_rows: String = (0..=20_000).map(|n| format!("d{n}\n")).collect();
    let files: [(Vec<u8>, &str); 7] = [
        (Vec::new(), "Controller ID"),
        ("a,First\nb,Second\n".into(), "Controller ID"),
        ("Controller ID,Name\r\n,\r\n".into(), "no devices"),
        ("ID,Device ID\na,b\n".into(), "map to the same field"),
        (b"ID,Name\na,K\xfcche\n".into(), "CSV UTF-8"),
        (b"PK\x03\x04\x14\0\0\0".into(), "CSV UTF-8"),
        (format!("ID\n{excess_rows}").into(), "Split it"),
    ];

    for (file, expected_message) in files {
        let page = preview_import(&console, file);
        assert!((400..500).contains(&page.response.status), "{expected_message}");
        assert_message_contains(&page.get_text("[role=alert]"), expected_message);
    }
}

#[test]
fn target_export_can_be_imported_into_another_server() {
    let (source_server, destination_server) = (Server::start(), Server::start());
    let names = [("-5", "=A1"), ("=a", "'=A1"), ("a\"b;c", "Two\nlines, \"quoted\""), ("z", "z")];
    source_server
        .api
        .post(
            "/targets",
            names.iter().map(|(id, name)| json!({"controllerId": id, "name": name})).collect(),
        )
        .assert_status(201);
    let export = ConsoleClient::sign_in_as_admin(&source_server).client.get("targets?format=csv");

    preview_import(&ConsoleClient::sign_in_as_admin(&destination_server), export.body)
        .click_button("Import 4 targets");

    for field in ["controllerId", "name"] {
        assert_eq!(
            collect_field(&list_targets(&destination_server), field),
            collect_field(&list_targets(&source_server), field)
        );
    }
}
