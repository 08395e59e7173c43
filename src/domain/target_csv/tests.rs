use super::{Column, Row, TargetCsv, decode_text, escape_csv_formula};
use crate::domain::test_support::build_seeded_config;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

const OPTIONAL_COLUMNS: &[(Column, &str)] = &[
    (Column::Name, "Name"),
    (Column::Description, "Description"),
    (Column::Token, "Security token"),
    (Column::Tags, "Tags"),
];

/// The header columns and the data rows.
type Table = (Vec<(Column, &'static str)>, Vec<Vec<String>>);

/// Generates tables whose cells contain CSV delimiters, quotes and spreadsheet formula prefixes.
fn generate_table() -> impl Strategy<Value = Table> {
    let columns = subsequence(OPTIONAL_COLUMNS, 0..=OPTIONAL_COLUMNS.len())
        .prop_map(|others| [&[(Column::ControllerId, "Controller ID")], &others[..]].concat())
        .prop_shuffle();
    columns.prop_flat_map(|columns| {
        let cell = |(column, _): &(Column, &str)| {
            let pattern = if *column == Column::ControllerId {
                "[=@'x-]?[0-9]{1,4}"
            } else {
                "[aü,;|\t\n \"'=+＝]{0,7}"
            };
            pattern.prop_map(|text| text.trim().to_owned())
        };
        let row: Vec<_> = columns.iter().map(cell).collect();
        (Just(columns), vec(row, 1..6))
    })
}

/// Builds the expected parse result for a table whose rows have `row_numbers`.
fn build_expected_file(
    (columns, rows): &Table,
    row_numbers: impl IntoIterator<Item = usize>,
) -> TargetCsv {
    let row = |(cells, number): (&Vec<String>, usize)| {
        let column_cells = columns.iter().map(|(column, _)| *column).zip(cells.clone());
        Row { number, cells: Ok(column_cells.filter(|(_, cell)| !cell.is_empty()).collect()) }
    };
    TargetCsv { rows: rows.iter().zip(row_numbers).map(row).collect(), ignored_columns: Vec::new() }
}

fn format_csv_line(cells: &[String], separator: char, quote_all: bool) -> String {
    let fields = cells.iter().map(|cell| escape_csv_formula(cell)).map(|cell| {
        if quote_all || cell.contains([separator, '"', '\n']) {
            format!("\"{}\"", cell.replace('"', "\"\""))
        } else {
            cell
        }
    });
    fields.collect::<Vec<_>>().join(&separator.to_string())
}

fn encode_text(text: &str, encoding: &str) -> Vec<u8> {
    let text_with_bom = format!("\u{feff}{text}");
    match encoding {
        "UTF-8" => text.into(),
        "UTF-8 with a mark" => text_with_bom.into(),
        "UTF-16LE" => text_with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => text_with_bom.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    }
}

fn parse_csv(text: &str) -> TargetCsv {
    TargetCsv::parse(text, 100).unwrap()
}

proptest! {
    #![proptest_config(build_seeded_config(500))]

    #[test]
    fn table_parses_identically_in_every_csv_dialect_and_encoding(
        table in generate_table(),
        separator in select(&[',', ';', '\t', '|'][..]),
        line_ending in select(&["\n", "\r\n", "\r"][..]),
        encoding in select(&["UTF-8", "UTF-8 with a mark", "UTF-16LE", "UTF-16BE"][..]),
        title in select(&["", "Devices", "Hall 2, east; \"new\"", "Two\nlines"][..]),
        (spelling, extra_columns) in (0..3_usize, 0..3_usize),
        gaps in vec(vec(any::<bool>(), 0..3), 7),
        (quote_all, has_final_newline) in any::<(bool, bool)>(),
    ) {
        let width = table.0.len() + extra_columns;
        let format_padded_line = |mut cells: Vec<String>| {
            cells.resize(width, String::new());
            format_csv_line(&cells, separator, quote_all)
        };
        let format_title = |title: &str| [title.into(), title.to_uppercase(), title.to_lowercase().replace(' ', "_")][spelling].clone();
        let header = table.0.iter().map(|(_, title)| format_title(title)).collect();
        let mut lines: Vec<String> = Vec::from_iter((!title.is_empty()).then(|| format_padded_line(vec![title.into()])));
        let mut row_numbers = Vec::new();
        for (cells, gap) in [header].into_iter().chain(table.1.clone()).zip(gaps) {
            lines.extend(gap.iter().map(|is_bare| if *is_bare { String::new() } else { format_padded_line(Vec::new()) }));
            lines.push(format_padded_line(cells));
            row_numbers.push(lines.len());
        }
        let text = lines.join(line_ending) + if has_final_newline { line_ending } else { "" };

        let file = parse_csv(&decode_text(&encode_text(&text, encoding)).unwrap());

        prop_assert_eq!(file, build_expected_file(&table, row_numbers.split_off(1)), "{:?}", text);
    }

    #[test]
    fn exported_cell_escapes_formula_and_round_trips(cell in "[a \t\n'=+@＝-]{0,5}a") {
        let exported = escape_csv_formula(&cell);
        prop_assert!(!exported.trim_start().starts_with(['=', '+', '-', '@', '＝']));

        let file = parse_csv(&format!("ID,Name\nx,\"{exported}\"\n"));

        prop_assert_eq!(file.rows[0].cells.as_ref().unwrap()[&Column::Name].trim(), cell.trim());
    }

    #[test]
    fn unclosed_quote_returns_error_for_its_row(following_rows in vec("[a-c]{1,3}(,[a-c]{0,3}|,\"a\"){0,3}", 1..4)) {
        let file = parse_csv(&format!("ID,Name,Tags\nx,,\ny,\"Open\n{}\n", following_rows.join("\n")));

        prop_assert!(file.rows[0].cells.is_ok());
        prop_assert!(file.rows[1].number == 3 && file.rows[1].cells.is_err(), "{:?}", file);
    }

    #[test]
    fn arbitrary_text_returns_error_or_ordered_rows(text in "(\u{feff}?\n?id\n)?[a,;\t\"\r\n é\u{feff}]{0,40}") {
        let rows = TargetCsv::parse(&text, 5).map_or(Vec::new(), |file| file.rows);
        prop_assert!(rows.len() <= 6 && rows.is_sorted_by(|a, b| a.number < b.number));
    }
}
