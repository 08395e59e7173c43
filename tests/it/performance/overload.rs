use crate::support::fleet::*;
use diesel::connection::SimpleConnection;
use std::sync::mpsc::channel;

#[test]
fn overloaded_management_api_returns_503_while_device_polls_succeed() {
    let fleet = Fleet::from_server(Server::start_on_sqlite(), 1);
    let device = &fleet.devices[0];
    device.send_poll();
    let token = fleet.api.post("/tokens", json!({"name": "ci"})).assert_status(201)["token"].take();
    let api = fleet.api.with_basic_auth("", token.as_str().unwrap());
    let mut locking_conn = fleet.database.open_connection();
    locking_conn.batch_execute("BEGIN IMMEDIATE").unwrap();
    let (sender, receiver) = channel();

    std::thread::scope(|scope| {
        for index in 0..200 {
            let (api, sender) = (&api, sender.clone());
            scope.spawn(move || {
                sender.send(api.post("/targets", json!([{"controllerId": format!("new-{index}")}])))
            });
        }
        let first = receiver.recv().unwrap();
        assert_eq!(
            first.assert_error(503, "repo.genericError"),
            "The server is busy. Try again shortly."
        );
        assert_eq!(first.get_header("Retry-After"), "5");
        device.send_poll();
        locking_conn.batch_execute("ROLLBACK").unwrap();
    });

    let statuses: Vec<u16> = receiver.try_iter().map(|response| response.status).collect();
    assert!(statuses.iter().all(|status| [201, 503].contains(status)), "{statuses:?}");
    assert_eq!(
        fleet.count_matches("/targets", "id==new-*") as usize,
        statuses.iter().filter(|status| **status == 201).count()
    );
}
