//! Writes and list queries whose SQL depends on the row count or the database backend.

use crate::support::fleet::*;

#[test]
fn bulk_insert_preserves_values_and_pagination_matches_sort_order() {
    let server = Server::start();
    let texts = [json!("007"), json!("null"), json!("[1, \"\\\"]"), json!("ü'😀"), json!(null)];
    let target = |n: usize| json!({"controllerId": format!("T{n:04}"), "name": format!("{}", n * 7 % 100), "description": texts[n % 5], "group": "1e3"});

    let created = server.api.post("/targets", (0..2500).map(target).collect()).assert_status(201);

    for (n, stored) in created.as_array().unwrap().iter().enumerate() {
        assert_eq!(
            ["name", "description", "group"].map(|key| &stored[key]),
            ["name", "description", "group"].map(|key| target(n)[key].clone()).each_ref()
        );
    }
    for (query, matches) in [
        ("id==t*", 0..2500),
        ("id==t1*", 1000..2000),
        ("id==*T249*", 2490..2500),
        ("id==t3*", 0..0),
    ] {
        let mut sorted: Vec<usize> = matches.collect();
        sorted.sort_by_key(|n| std::cmp::Reverse((target(*n)["name"].to_string(), *n)));
        let expected: Value =
            sorted.iter().skip(3).take(40).map(|n| target(*n)["controllerId"].take()).collect();
        let parameters = [("q", query), ("sort", "name:DESC"), ("offset", "3"), ("limit", "40")];
        let page = server.api.get_with_query("/targets", &parameters).assert_status(200);
        assert_eq!(
            (collect_field(&page, "controllerId"), &page["total"]),
            (expected, &json!(sorted.len())),
            "{query}"
        );
    }
    // Without a filter the total is known, so high offsets are read in reverse order.
    for sort in ["id:ASC", "description:DESC", "description:ASC,name:DESC"] {
        for offset in ["1300", "2480", "2600"] {
            let page = |query: &str| {
                let parameters = [("sort", sort), ("offset", offset), ("q", query)];
                server
                    .api
                    .get_with_query("/targets", &parameters[..if query.is_empty() { 2 } else { 3 }])
                    .assert_status(200)
            };
            assert_eq!(page(""), page("name==*"), "{sort} from {offset}");
        }
    }
}

#[test]
fn targets_can_be_filtered_and_sorted_by_last_poll_time() {
    let fleet = Fleet::with_devices(4);
    for index in [2, 0, 3] {
        fleet.devices[index].send_poll();
        sleep_until(get_epoch_millis() + 2);
    }
    let list_ids = |query: &str, sort: &str| {
        collect_field(
            &fleet
                .api
                .get_with_query("/targets", &[("q", query), ("sort", sort)])
                .assert_status(200),
            "controllerId",
        )
    };

    wait_for_json(json!(["d0001"]), || list_ids("lastControllerRequestAt=is=null", "id:ASC"));

    assert_eq!(
        list_ids("id==*", "lastControllerRequestAt:ASC"),
        json!(["d0002", "d0000", "d0003", "d0001"])
    );
    assert_eq!(
        list_ids("id==*", "ipAddress:DESC,lastControllerRequestAt:DESC"),
        json!(["d0001", "d0003", "d0000", "d0002"])
    );
    assert_eq!(
        list_ids("ipAddress==*127.0.0.1;name!=d0000", "group:ASC,lastControllerRequestAt:DESC"),
        json!(["d0003", "d0002"])
    );
    assert_eq!(list_ids("ipAddress!=*127.0.0.1", "id:ASC"), json!(["d0001"]));
}
