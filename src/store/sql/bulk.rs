//! Bulk inserts and updates. Small batches use cached prepared statements: a single statement over
//! arrays on PostgreSQL, to minimize round trips, and a statement per row on SQLite. Large batches
//! use a single uncached statement. A row that is never part of a batch is inserted with diesel.

use super::query_builder::{BindArray, BindValue, QueryBuilder};
use crate::store::{Conn, Result};

/// The row count at which planning an uncached statement costs less than binding the values that
/// all rows share once per row.
const LARGE_BATCH_THRESHOLD: usize = 200;

pub trait Row: PartialEq {
    const TABLE: &'static str;
    const COLUMNS: &'static [&'static str];
    /// `INSERT INTO`, the table and the column list.
    const INSERT_PREFIX: &'static str;
    /// The number of leading `COLUMNS` that form the key.
    const KEY_COLUMN_COUNT: usize;

    fn to_bind_values(&self) -> Vec<BindValue<'_>>;
}

/// Declares a struct for columns of `$table` that implements [`Row`] and diesel's `Selectable`.
macro_rules! row {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident in $table:ident, keys = $keys:literal {
        $($(#[$field_meta:meta])* $field_visibility:vis $field:ident: $type:ty),* $(,)?
    }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, diesel::Queryable, diesel::Selectable)]
        #[diesel(table_name = $table)]
        $visibility struct $name {
            $($(#[$field_meta])* $field_visibility $field: $type),*
        }

        impl $crate::store::sql::bulk::Row for $name {
            const TABLE: &'static str = stringify!($table);
            const COLUMNS: &'static [&'static str] = &[$(stringify!($field)),*];
            const INSERT_PREFIX: &'static str =
                $crate::store::sql::bulk::build_insert_prefix!($table, $($field),*);
            const KEY_COLUMN_COUNT: usize = $keys;

            fn to_bind_values(&self) -> Vec<$crate::store::sql::query_builder::BindValue<'_>> {
                vec![$($crate::store::sql::type_mapping::ToBindValue::to_bind_value(&self.$field)),*]
            }
        }
    };
}
pub(in crate::store) use row;

macro_rules! build_insert_prefix {
    ($table:ident, $first_column:ident $(, $column:ident)*) => {
        concat!(
            "INSERT INTO ", stringify!($table),
            " (", stringify!($first_column), $(", ", stringify!($column),)* ") "
        )
    };
}
pub(in crate::store) use build_insert_prefix;

pub fn insert_rows<R: Row>(conn: &mut Conn, rows: &[R]) -> Result<()> {
    execute_insert(conn, rows, "").map(drop)
}

/// Inserts `rows`, skipping any that conflict with an existing row. Returns the inserted count.
pub fn insert_missing_rows<R: Row>(conn: &mut Conn, rows: &[R]) -> Result<usize> {
    execute_insert(conn, rows, " ON CONFLICT DO NOTHING")
}

fn execute_insert<R: Row>(
    conn: &mut Conn,
    rows: &[R],
    conflict_clause: &'static str,
) -> Result<usize> {
    if rows.is_empty() {
        return Ok(0);
    }
    let begin_insert = || QueryBuilder::new(R::INSERT_PREFIX);
    if conn.dialect().supports_arrays || rows.len() >= LARGE_BATCH_THRESHOLD {
        let ValuesTable { values, from_clause } = ValuesTable::from_rows(
            conn,
            rows.iter().map(Row::to_bind_values).collect(),
            R::KEY_COLUMN_COUNT,
        )?;
        let select = begin_insert()
            .push_sql("SELECT ")
            .append_separated(values, ", ", QueryBuilder::append_fragment)
            .append_fragment(from_clause);
        // Without `WHERE TRUE`, SQLite would parse `ON CONFLICT` as a join constraint.
        return select
            .push_sql(" WHERE TRUE")
            .push_sql(conflict_clause)
            .with_statement_cache_if(rows.len() < LARGE_BATCH_THRESHOLD)
            .execute_statement(conn);
    }
    let insert = |row: &R| {
        begin_insert()
            .with_statement_cache()
            .push_sql("VALUES (")
            .bind_row(row.to_bind_values())
            .push_sql(")")
            .push_sql(conflict_clause)
            .execute_statement(conn)
    };
    rows.iter().map(insert).sum()
}

/// Updates `rows` by key, skipping rows that no longer exist.
pub fn update_rows<R: Row>(conn: &mut Conn, rows: &[R]) -> Result<()> {
    update_changed_columns(conn, rows.iter().map(|row| (None, row)))
}

fn update_changed_columns<'a, R: Row + 'a>(
    conn: &mut Conn,
    changes: impl ExactSizeIterator<Item = (Option<&'a R>, &'a R)>,
) -> Result<()> {
    let row_count = changes.len();
    // Set only changed columns: SQLite updates the index of every column listed in `SET`.
    let masked_rows = changes.map(|(before, row)| {
        let (before, row_values) =
            (before.map(Row::to_bind_values).unwrap_or_default(), row.to_bind_values());
        let differs = |index: &usize| before.get(*index) != Some(&row_values[*index]);
        (
            (R::KEY_COLUMN_COUNT..row_values.len())
                .filter(differs)
                .fold(0, |column_mask, index| column_mask | 1 << index),
            row_values,
        )
    });
    if row_count < LARGE_BATCH_THRESHOLD && !conn.dialect().supports_arrays {
        return masked_rows.into_iter().try_for_each(|(column_mask, row_values)| {
            let values = row_values
                .into_iter()
                .map(|value| move |sql: QueryBuilder<'a>| sql.bind_value(value));
            build_update::<R>(column_mask, values, QueryBuilder::default())
                .with_statement_cache()
                .execute_statement(conn)
                .map(drop)
        });
    }
    let (row_masks, rows): (Vec<ColumnMask>, Vec<_>) = masked_rows.unzip();
    let Some(column_mask) =
        row_masks.into_iter().reduce(|combined_mask, row_mask| combined_mask | row_mask)
    else {
        return Ok(());
    };
    let ValuesTable { values, from_clause } =
        ValuesTable::from_rows(conn, rows, R::KEY_COLUMN_COUNT)?;
    let values =
        values.into_iter().map(|value| move |sql: QueryBuilder<'a>| sql.append_fragment(value));
    // Small batches set all columns, so they share a single cached prepared statement.
    let update = build_update::<R>(
        if row_count < LARGE_BATCH_THRESHOLD { ColumnMask::MAX } else { column_mask },
        values,
        from_clause,
    );
    update
        .with_statement_cache_if(row_count < LARGE_BATCH_THRESHOLD)
        .execute_statement(conn)
        .map(drop)
}

/// A bit mask in which bit `i` selects column `i` of `Row::COLUMNS`.
type ColumnMask = u64;

/// Builds an `UPDATE` of the columns in `column_mask`. `values` yields a function per column, keys
/// first, that appends the column's value.
fn build_update<'a, R: Row>(
    column_mask: ColumnMask,
    values: impl Iterator<Item = impl FnOnce(QueryBuilder<'a>) -> QueryBuilder<'a>>,
    from_clause: QueryBuilder<'a>,
) -> QueryBuilder<'a> {
    let mut columns = R::COLUMNS.iter().zip(values);
    let keys: Vec<_> = columns.by_ref().take(R::KEY_COLUMN_COUNT).collect();
    let changed_columns =
        columns.zip(R::KEY_COLUMN_COUNT..).filter(|(_, index)| column_mask & 1 << index != 0);
    QueryBuilder::new("UPDATE ")
        .push_sql(R::TABLE)
        .push_sql(" SET ")
        .append_separated(changed_columns, ", ", |sql, ((name, value), _)| {
            value(sql.push_parts([name, " = "]))
        })
        .append_fragment(from_clause)
        .push_sql(" WHERE ")
        .append_separated(keys, " AND ", |sql, (name, value)| {
            value(sql.push_parts([R::TABLE, ".", name, " = "]))
        })
}

/// Row values bound as a derived table with the alias `new`.
struct ValuesTable<'a> {
    /// The SQL expression for each column.
    values: Vec<QueryBuilder<'a>>,
    /// The ` FROM …` clause that defines the derived table.
    from_clause: QueryBuilder<'a>,
}

impl<'a> ValuesTable<'a> {
    fn from_rows(
        conn: &Conn,
        mut rows: Vec<Vec<BindValue<'a>>>,
        key_column_count: usize,
    ) -> Result<Self> {
        let supports_arrays = conn.dialect().supports_arrays;
        let column_prefix = if supports_arrays { "new.c" } else { "new.value ->> " };
        let (mut values, mut varying_columns) = (Vec::new(), Vec::new());
        for (index, first_value) in rows[0].iter().enumerate() {
            let is_shared = rows.len() >= LARGE_BATCH_THRESHOLD
                && index >= key_column_count.max(1)
                && rows.iter().all(|row| row[index] == *first_value);
            values.push(if is_shared {
                QueryBuilder::default().bind_value(first_value.clone())
            } else {
                QueryBuilder::new(column_prefix).push_number(varying_columns.len())
            });
            varying_columns.extend((!is_shared).then_some(index));
        }
        let from_clause = if supports_arrays {
            let mut take_column = |index: &usize| {
                rows.iter_mut()
                    .map(|row| std::mem::replace(&mut row[*index], BindValue::Int(None)))
                    .collect()
            };
            let arrays: Vec<BindArray<'a>> = varying_columns.iter().map(&mut take_column).collect();
            QueryBuilder::new(" FROM unnest(")
                .append_separated(arrays, ", ", QueryBuilder::bind_array)
                .push_sql(") AS new (")
                .append_separated(0..varying_columns.len(), ", ", |sql, position| {
                    sql.push_sql("c").push_number(position)
                })
                .push_sql(")")
        } else {
            let varying_values = rows
                .iter()
                .map(|row| varying_columns.iter().map(|index| &row[*index]).collect::<Vec<_>>());
            let json = serde_json::to_string(&varying_values.collect::<Vec<_>>())?;
            QueryBuilder::new(" FROM jsonb_each(").bind_text(json).push_sql(") AS new")
        };
        Ok(Self { values, from_clause })
    }
}

/// The pending inserts and updates of a transaction for a single table.
pub struct RowChanges<R> {
    inserts: Vec<R>,
    updates: Vec<(Option<R>, R)>,
}

impl<R> Default for RowChanges<R> {
    fn default() -> Self {
        Self { inserts: Vec::new(), updates: Vec::new() }
    }
}

impl<R: Row> RowChanges<R> {
    pub fn record_change(&mut self, before: Option<R>, after: R) {
        match before {
            None => self.inserts.push(after),
            Some(before) if before != after => self.updates.push((Some(before), after)),
            Some(_) => {}
        }
    }

    pub fn record_overwrite(&mut self, row: R) {
        self.updates.push((None, row));
    }

    pub fn write_rows(self, conn: &mut Conn) -> Result<()> {
        insert_rows(conn, &self.inserts)?;
        update_changed_columns(
            conn,
            self.updates.iter().map(|(before, row)| (before.as_ref(), row)),
        )
    }
}
