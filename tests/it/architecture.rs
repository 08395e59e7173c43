//! The import directions of `docs/architecture.md`, checked against the paths in `src`.

use crate::support::list_files_recursively;
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

/// Each top-level module, with the top-level modules that it may import.
const ALLOWED_IMPORTS: &[(&str, &[&str])] = &[
    ("domain", &[]),
    ("transport", &[]),
    ("store", &["domain"]),
    ("artifacts", &["domain"]),
    ("service", &["artifacts", "domain", "store"]),
    ("http", &["artifacts", "domain", "service", "transport"]),
    ("background", &["domain", "service", "transport"]),
    ("client", &["domain", "transport"]),
    ("importer", &["client", "domain", "service"]),
    ("simulator", &["client", "domain"]),
    (
        "cli",
        &[
            "artifacts",
            "background",
            "client",
            "domain",
            "http",
            "importer",
            "service",
            "simulator",
            "store",
            "transport",
        ],
    ),
];

type ModulePath = Vec<String>;

/// Returns the absolute form of each `crate::` and `super::` path in `source`, which is the text of
/// `module`. A group such as `a::{b, c::d}` gives one path for each of its members.
fn list_imported_paths(module: &[String], source: &str) -> Vec<ModulePath> {
    static IGNORED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"//.*|pub\(in [^)]*\)").unwrap());
    static PATH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b(crate::|(?:super::)+)((?:\w+::)*)(\w+|\{[^;]*)").unwrap());
    static MEMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[{,]\s*(\w+)").unwrap());
    let code = IGNORED.replace_all(source, "");
    let mut paths = Vec::new();
    for found in PATH.captures_iter(&code) {
        let super_count = found[1].matches("super").count();
        let base = if super_count == 0 { &[] } else { &module[..module.len() - super_count] };
        let prefix = base.iter().map(String::as_str).chain(found[2].split_terminator("::"));
        let members = format!(",{}", &found[3]);
        for last in MEMBER.captures_iter(&members) {
            paths.push(prefix.clone().map(String::from).chain([last[1].to_owned()]).collect());
        }
    }
    paths
}

/// Returns each module of the library with the paths that it imports. Unit tests are left out.
fn read_imports() -> BTreeMap<ModulePath, Vec<ModulePath>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut imports = BTreeMap::new();
    for file in list_files_recursively(&root) {
        let relative_path = file.strip_prefix(&root).unwrap().with_extension("");
        let segments = relative_path.iter().map(|segment| segment.to_str().unwrap().to_owned());
        let module: ModulePath = segments.filter(|segment| segment != "mod").collect();
        let excluded = ["lib", "main", "tests", "test_support"];
        if !module.iter().any(|segment| excluded.contains(&segment.as_str())) {
            let source = std::fs::read_to_string(&file).unwrap();
            let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
            imports.insert(module.clone(), list_imported_paths(&module, source));
        }
    }
    imports
}

#[test]
fn relative_and_grouped_paths_are_resolved() {
    let module = ["http", "ddi"].map(String::from);
    let source = "use super::super::store::Conn; // crate::cli\nuse crate::{client, service::App};";

    let paths = list_imported_paths(&module, source);

    assert_eq!(paths, [vec!["store", "Conn"], vec!["client"], vec!["service"]]);
}

#[test]
fn layers_import_only_lower_layers() {
    let allowed = BTreeMap::from_iter(ALLOWED_IMPORTS.iter().copied());
    let mut violations = Vec::new();
    for (module, paths) in read_imports() {
        let lower_layers = allowed[module[0].as_str()];
        let is_allowed = |layer: &str| layer == module[0] || lower_layers.contains(&layer);
        let forbidden = paths.iter().filter(|path| !is_allowed(&path[0]));
        violations.extend(forbidden.map(|path| (module.join("::"), path.join("::"))));
    }
    assert_eq!(violations, []);
}

#[test]
fn modules_of_a_layer_have_no_import_cycle() {
    let imports = read_imports();
    let mut edges: BTreeSet<(&[String], &[String])> = BTreeSet::new();
    // The store is exempt, because the queries of one subject join the tables of the others.
    for (module, paths) in imports.iter().filter(|(module, _)| module[0] != "store") {
        let Some(from) = module.get(..2) else { continue };
        let siblings = paths.iter().filter_map(|path| path.get(..2));
        let siblings = siblings.filter(|to| to[0] == from[0] && imports.contains_key(*to));
        edges.extend(siblings.filter(|to| *to != from).map(|to| (from, to)));
    }
    // An edge into a module without imports is in no cycle. Removing such edges leaves the cycles.
    loop {
        let importers: BTreeSet<_> = edges.iter().map(|(from, _)| *from).collect();
        if edges.extract_if(.., |(_, to)| !importers.contains(to)).count() == 0 {
            break;
        }
    }
    assert_eq!(edges, BTreeSet::new());
}
