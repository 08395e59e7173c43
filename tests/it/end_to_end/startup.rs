//! First startup, and conditions under which startup must fail.

use crate::support::Server;
use crate::support::process::{Process, build_sqlite_serve_command, create_admin_client};
use std::fs;
use tempfile::TempDir;

#[test]
fn only_first_startup_prints_random_admin_password() {
    let directories = [TempDir::new().unwrap(), TempDir::new().unwrap()];
    let passwords = directories.each_ref().map(|directory| {
        let mut first = Process::spawn(&mut build_sqlite_serve_command(directory.path()));
        let url = first.wait_for_url();
        let password = first.read_stdout().split_whitespace().last().unwrap().to_owned();
        create_admin_client(&url, &password).get("/targets").assert_status(200);
        assert!(password.len() >= 20 && !first.read_stderr().contains(&password), "{password}");
        password
    });
    assert_ne!(passwords[0], passwords[1]);

    let mut second = Process::spawn(&mut build_sqlite_serve_command(directories[0].path()));
    let url = second.wait_for_url();
    assert_eq!(second.read_stdout(), "");
    create_admin_client(&url, &passwords[0]).get("/targets").assert_status(200);
    create_admin_client(&url, &passwords[1]).get("/targets").assert_status(401);
}

#[test]
fn second_server_on_same_sqlite_directory_fails_to_start() {
    let directory = TempDir::new().unwrap();
    let mut first = Process::spawn(
        build_sqlite_serve_command(directory.path()).env("HARRIER_ADMIN_PASSWORD", "chosen"),
    );
    let url = first.wait_for_url();

    let error_output =
        Process::spawn(&mut build_sqlite_serve_command(directory.path())).wait_for_startup_error();

    assert!(error_output.contains("another Harrier is using"), "{error_output}");
    create_admin_client(&url, "chosen").get("/targets").assert_status(200);
}

#[test]
fn newer_database_schema_is_rejected_without_modification() {
    let mut server = Server::start_binary();
    server.create_device("kept");
    assert!(server.terminate().success());
    // Deleting the applied versions makes all migrations pending, so a faulty startup would write.
    server.database.execute_sql(
        "CREATE TABLE real_versions AS SELECT * FROM __diesel_schema_migrations;
         DELETE FROM __diesel_schema_migrations;
         INSERT INTO __diesel_schema_migrations (version) VALUES ('9999')",
    );
    let sqlite_file = server.database.url().is_none().then(|| server.data_dir().join("harrier.db"));
    let read_database_file = || sqlite_file.as_ref().map(|file| fs::read(file).unwrap());
    let before = read_database_file();

    let error_output = Process::spawn(&mut server.build_serve_command()).wait_for_startup_error();

    assert!(error_output.contains("9999") && error_output.contains("newer"), "{error_output}");
    assert!(read_database_file() == before, "the file was changed");
    // The insert violates the primary key if the rejected startup recorded any version.
    server.database.execute_sql(
        "DELETE FROM __diesel_schema_migrations WHERE version = '9999';
         INSERT INTO __diesel_schema_migrations SELECT * FROM real_versions",
    );
    server.restart();
    server.api.get("/targets/kept").assert_status(200);
}

#[test]
fn failed_migration_reports_its_cause() {
    let mut server = Server::start_binary();
    assert!(server.terminate().success());
    server.database.execute_sql("DELETE FROM __diesel_schema_migrations");

    let error_output = Process::spawn(&mut server.build_serve_command()).wait_for_startup_error();

    assert!(error_output.contains("cannot migrate the database: "), "{error_output}");
    assert!(error_output.contains("already exists"), "{error_output}");
}
