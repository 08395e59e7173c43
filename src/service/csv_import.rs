//! Creates targets from a CSV file, atomically.

use super::targets::TargetInput;
use super::{Actor, App, MAX_ITEMS_PER_REQUEST, Result, tags};
use crate::domain::error::{DomainError, ErrorKind, check_quota};
use crate::domain::ids::TargetId;
use crate::domain::target_csv::{Column, Row, TargetCsv};
use crate::domain::target_record::NewTarget;
use crate::domain::validation;
use crate::store::Conn;
use crate::store::targets::{self, Creator};
use std::collections::{BTreeMap, HashMap, HashSet};

const MAX_TAGS: usize = 1000;

#[derive(Debug, Clone)]
pub struct PlannedTarget {
    pub row_number: usize,
    pub target: NewTarget,
    pub tags: Vec<String>,
    pub has_explicit_token: bool,
}

/// The rows of a CSV file, classified by how the import handles them.
#[derive(Debug, Clone, Default)]
pub struct ImportPlan {
    pub new_targets: Vec<PlannedTarget>,
    /// Targets that already exist. The import does not modify them.
    pub existing_targets: Vec<PlannedTarget>,
    pub rejected_rows: Vec<(usize, DomainError)>,
    pub ignored_columns: Vec<String>,
}

pub fn preview_import(app: &App, actor: &Actor, text: &str) -> Result<ImportPlan> {
    let plan = parse_import_plan(text)?;
    app.read_snapshot(|conn| partition_existing_targets(conn, actor, plan))
}

pub fn import_targets(app: &App, actor: &Actor, text: &str) -> Result<ImportPlan> {
    let plan = parse_import_plan(text)?;
    if let Some((row, error)) = plan.rejected_rows.first() {
        return Err(DomainError::new(error.kind, format!("Row {row}: {error}")).into());
    }
    app.begin_audited(actor).with_tenant_lock(actor.tenant).run(|tx| {
        let plan = partition_existing_targets(tx.conn, actor, plan)?;
        let new_targets: Vec<NewTarget> =
            plan.new_targets.iter().map(|planned| planned.target.clone()).collect();
        let ids = targets::insert_targets(
            tx.conn,
            actor.tenant,
            &new_targets,
            Creator::Operator,
            actor.create_stamp(),
        )?;
        let mut targets_by_tag: BTreeMap<&str, Vec<TargetId>> = BTreeMap::new();
        for (planned, id) in plan.new_targets.iter().zip(ids) {
            planned.tags.iter().for_each(|tag| targets_by_tag.entry(tag).or_default().push(id));
        }
        targets_by_tag.into_iter().try_for_each(|(name, targets)| {
            tags::assign_tag_by_name(tx.conn, actor, name, targets)
        })?;
        Ok(plan)
    })
}

fn parse_import_plan(text: &str) -> Result<ImportPlan, DomainError> {
    let TargetCsv { rows, ignored_columns } = TargetCsv::parse(text, MAX_ITEMS_PER_REQUEST)?;
    if rows.len() > MAX_ITEMS_PER_REQUEST {
        return Err(DomainError::new(
            ErrorKind::QuotaExceeded,
            format!("The file has more than {MAX_ITEMS_PER_REQUEST} devices. Split it."),
        ));
    }
    if rows.is_empty() {
        return Err(DomainError::new(
            ErrorKind::Invalid,
            "The file has no devices below its header.",
        ));
    }
    let mut plan = ImportPlan { ignored_columns, ..ImportPlan::default() };
    let mut first_rows: HashMap<String, usize> = HashMap::new();
    for row in rows {
        let number = row.number;
        let result = parse_target_row(row).and_then(|planned| {
            let id = &planned.target.fields.controller_id;
            match *first_rows.entry(id.clone()).or_insert(number) {
                first_row if first_row == number => Ok(planned),
                first_row => Err(DomainError::new(
                    ErrorKind::AlreadyExists,
                    format!("Controller ID {id} is a duplicate of row {first_row}."),
                )),
            }
        });
        match result {
            Ok(planned) => plan.new_targets.push(planned),
            Err(error) => plan.rejected_rows.push((number, error)),
        }
    }
    let tags: HashSet<&String> =
        plan.new_targets.iter().flat_map(|planned| &planned.tags).collect();
    check_quota("distinct tags per file", tags.len(), MAX_TAGS)?;
    Ok(plan)
}

fn parse_target_row(row: Row) -> Result<PlannedTarget, DomainError> {
    let mut cells = row.cells?;
    let tags_cell = cells.remove(&Column::Tags).unwrap_or_default();
    let tags: Vec<String> = tags_cell
        .split([',', ';'])
        .map(str::trim)
        .filter(|tag| !tag.is_empty())
        .map(Into::into)
        .collect();
    tags.iter().try_for_each(|tag| {
        validation::validate_required_text("A tag", tag, validation::MAX_NAME_LENGTH)
    })?;
    let input = TargetInput {
        controller_id: cells.remove(&Column::ControllerId),
        name: cells.remove(&Column::Name),
        description: cells.remove(&Column::Description),
        group: cells.remove(&Column::Group),
        security_token: cells.remove(&Column::Token),
        address: cells.remove(&Column::Address),
        ..TargetInput::default()
    };
    Ok(PlannedTarget {
        row_number: row.number,
        has_explicit_token: input.security_token.is_some(),
        target: input.into_new_target()?,
        tags,
    })
}

fn partition_existing_targets(
    conn: &mut Conn,
    actor: &Actor,
    mut plan: ImportPlan,
) -> Result<ImportPlan> {
    let ids = plan.new_targets.iter().map(|planned| planned.target.fields.controller_id.as_str());
    let existing_ids = targets::find_target_ids(conn, actor.tenant, ids)?;
    (plan.existing_targets, plan.new_targets) = plan
        .new_targets
        .into_iter()
        .partition(|planned| existing_ids.contains_key(&planned.target.fields.controller_id));
    Ok(plan)
}
