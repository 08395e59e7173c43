//! Counts, sorting, search, pagination and export of the console's lists.

use super::client::{ConsoleClient, Page, extract_text, parse_last_number, select_descendants};
use super::fixture::{ConsoleFixture, DISK_FULL_MESSAGE};
use crate::support::fleet::*;

const LIST_PATHS: [&str; 4] = ["targets", "failures", "attempts", "actions"];

#[test]
fn each_linked_count_equals_total_of_linked_list() {
    let fixture = ConsoleFixture::new();
    let console = ConsoleClient::sign_in_as_admin(&fixture.fleet);
    let (rollout_path, auto_assignment_path) = (
        format!("rollouts/{}", fixture.rollout.id),
        format!("auto-assignments/{}", fixture.auto_assignment.id),
    );

    for (path, min_link_count) in [
        ("?span=7+days", 25),
        ("failures", 4),
        (&rollout_path, 13),
        (&auto_assignment_path, 8),
        ("targets/odd", 1),
    ] {
        let page = console.open_page(path);
        let mut link_count = 0;
        for link in page.select_elements("main a") {
            let href = link.attr("href").unwrap();
            let text = extract_text(select_descendants(link, "strong").first().unwrap_or(&link));
            let tooltip_parts = select_descendants(link, ".tip > span");
            let displayed_count = match text.starts_with(|c: char| c.is_ascii_digit()) {
                _ if !tooltip_parts.is_empty() => {
                    tooltip_parts.iter().map(|part| parse_last_number(&extract_text(part))).sum()
                }
                true => parse_last_number(&text),
                false => None,
            };
            if let Some(displayed_count) =
                displayed_count.filter(|_| LIST_PATHS.contains(&href.split('?').next().unwrap()))
            {
                assert_eq!(
                    console.open_page(&page.resolve_href(href)).get_total_count(),
                    displayed_count,
                    "{path}: {href}"
                );
                link_count += 1;
            }
        }
        assert!(link_count >= min_link_count, "{path} has only {link_count} linked counts");
    }
}

#[test]
fn each_action_is_counted_in_exactly_one_state() {
    let fixture = ConsoleFixture::new();
    let console = ConsoleClient::sign_in_as_admin(&fixture.fleet);

    let states =
        ["succeeded", "healed", "updating", "waiting", "held", "failed", "canceled", "scheduled"];
    let totals =
        states.map(|state| console.open_page(&format!("actions?state={state}")).get_total_count());
    assert_eq!(totals, [1, 1, 3, 1, 1, 4, 1, 10]);
    assert_eq!(totals.iter().sum::<i64>(), get_total_count(&fixture.fleet, "/actions"));
    assert_eq!(console.open_page("").get_texts(".headline strong"), ["4", "3"]);
}

#[test]
fn failures_are_grouped_by_cause_and_code_with_device_message() {
    let fleet = Fleet::with_devices(4);
    fleet.start_rollout(build_equal_groups(1, 100, 100));
    fail_updates(&fleet.devices[..3], DISK_FULL_MESSAGE);
    fail_updates(&fleet.devices[3..], HTTP_503_MESSAGE);

    let page = ConsoleClient::sign_in_as_admin(&fleet).open_page("failures");

    let get_row_cells =
        |row: usize| page.get_texts(&format!("#troubles tbody tr:nth-child({row}) > *"));
    assert_eq!(get_row_cells(1), ["No space", "", DISK_FULL_MESSAGE, "–", "3", "Retry 3"]);
    assert_eq!(get_row_cells(2), ["Server error", "503", HTTP_503_MESSAGE, "–", "1", "Retry 1"]);
    assert_eq!(page.follow_link("No space").get_total_count(), 3);
}

/// Creates 120 targets and opens a list of the first 100, sorted by descending controller ID.
fn setup_filtered_target_list() -> (Fleet, ConsoleClient, Page) {
    let fleet = Fleet::with_devices(120);
    let console = ConsoleClient::sign_in_as_admin(&fleet);
    let sorted_page = console.open_page("targets").follow_link("Controller ID");
    let first_page = sorted_page.find_form("Search").with_values(&[("q", "D00")]).submit();
    (fleet, console, first_page)
}

fn build_descending_ids(numbers: std::ops::Range<u32>) -> Vec<String> {
    numbers.rev().map(|n| format!("d{n:04}")).collect()
}

#[test]
fn list_navigation_preserves_search_and_sort() {
    let (_fleet, _, first_page) = setup_filtered_target_list();

    let second_page = first_page.follow_link("Next");

    assert_eq!(
        (first_page.get_total_count(), first_page.list_row_ids()),
        (100, build_descending_ids(50..100))
    );
    assert_eq!(second_page.list_row_ids(), build_descending_ids(0..50));
    assert_eq!(second_page.get_texts("#pages a"), ["Previous"]);
    let search_form = second_page.find_form("Search").with_values(&[("q", "id=in=(d0001,d0002)")]);
    assert_eq!(search_form.submit().list_row_ids(), build_descending_ids(1..3));
}

#[test]
fn export_includes_all_pages_of_filtered_list() {
    let (_fleet, console, first_page) = setup_filtered_target_list();

    let rows = console.export_csv(first_page.follow_link("Next").url.as_str());

    let exported_ids: Vec<_> = rows[1..].iter().map(|row| row[0].clone()).collect();
    assert_eq!(exported_ids, build_descending_ids(0..100));
}

/// Calls `assert_list` with the client, path and first page of every list. No list is empty.
fn for_each_list(assert_list: impl Fn(&ConsoleClient, &str, &Page)) {
    let fixture = ConsoleFixture::new();
    let console = ConsoleClient::sign_in_as_admin(&fixture.fleet);
    for list_path in LIST_PATHS.into_iter().chain(["rollouts", "auto-assignments", "releases"]) {
        let page = console.open_page(list_path);
        assert!(page.get_total_count() > 0, "{list_path}");
        assert_list(&console, list_path, &page);
    }
}

#[test]
fn every_list_supports_column_sorting() {
    for_each_list(|console, list_path, page| {
        let sort_links = page.get_attribute_values("#rows thead a", "href");
        assert!(sort_links.len() > 2, "{list_path}");
        for href in sort_links {
            let sorted_page = console.open_page(&page.resolve_href(&href));
            assert_eq!(
                (sorted_page.get_total_count(), sorted_page.select_elements("[aria-sort]").len()),
                (page.get_total_count(), 1),
                "{href}"
            );
        }
    });
}

#[test]
fn every_list_exports_all_rows() {
    for_each_list(|console, list_path, page| {
        assert_eq!(
            console.export_csv(list_path).len() as i64,
            page.get_total_count() + 1,
            "{list_path}"
        );
    });
}

#[test]
fn every_list_supports_text_search() {
    for_each_list(|_, list_path, page| {
        let search = |search_text: &str| {
            page.find_form("Search").with_values(&[("q", search_text)]).submit()
        };
        assert_eq!(
            (search("*").get_total_count(), search("no \"such\" thing; (50%)").get_total_count()),
            (page.get_total_count(), 0),
            "{list_path}"
        );
        let example = page.get_attribute_values("#q", "placeholder").remove(0);
        assert!(
            search(example.split_once(": ").unwrap().1).get_total_count() <= page.get_total_count()
        );
    });
}

#[test]
fn invalid_search_query_is_preserved_with_error_message() {
    let fleet = Fleet::with_devices(1);
    let form = ConsoleClient::sign_in_as_admin(&fleet).open_page("targets").find_form("Search");

    for (query, expected_message) in [("name==(", "character 8"), ("colour==red", "colour")] {
        let page = form.clone().with_values(&[("q", query)]).submit();
        assert_eq!(page.get_attribute_values("[aria-invalid]", "value"), [query]);
        assert_message_contains(&page.get_text("[role=alert]"), expected_message);
    }
}
