//! Reads `--terms`, and merges the values of other flags into them.

use anyhow::{Result, anyhow, ensure};
use serde_json::{Map, Value};
use std::{fs, io};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Parses `argument`, which is a JSON object, `@` and a file's path, or `@-` for standard input.
pub fn parse_terms(argument: &str) -> Result<Map<String, Value>> {
    let (source, read_result) = match argument.strip_prefix('@') {
        None => return Ok(serde_json::from_str(argument)?),
        Some("-") => ("standard input", io::read_to_string(io::stdin())),
        Some(path) => (path, fs::read_to_string(path)),
    };
    // The cause is part of each message, because clap prints only the outermost error.
    let text = read_result.map_err(|error| anyhow!("cannot read {source}: {error}"))?;
    serde_json::from_str(text.trim_start_matches(BYTE_ORDER_MARK))
        .map_err(|error| anyhow!("{source}: {error}"))
}

/// Sets the dot-separated `path` in `terms` to `value`, which `flag` specifies. Returns an error if
/// `terms` has a different value there.
pub fn merge_flag(terms: &mut Value, flag: &str, path: &str, value: Value) -> Result<()> {
    let (mut field, mut parent_key) = (terms, "");
    for key in path.split('.') {
        ensure!(
            field.is_null() || field.is_object(),
            "{flag} sets {path}, but --terms sets {parent_key} to {field}, which is not an object"
        );
        (field, parent_key) = (&mut field[key], key);
    }
    ensure!(
        field.is_null() || *field == value,
        "{flag} sets {path} to {value}, but --terms sets it to {field}; remove one of them"
    );
    *field = value;
    Ok(())
}

/// Sets `key` in `object` to `value`, unless it has a value other than null.
pub fn insert_default(object: &mut Value, key: &str, value: Value) {
    if object[key].is_null() {
        object[key] = value;
    }
}
