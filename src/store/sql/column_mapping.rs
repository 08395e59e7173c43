//! Maps the structs of the domain, which cannot name a table, to table columns.

/// Makes the struct `$entity` selectable from the columns of `$table` that have its field names.
///
/// The optional `$row` is a copy of `$entity` that takes diesel's derives for inserts and updates.
macro_rules! map_columns {
    (
        $entity:ident in $table:ident { $($field:ident: $type:ty,)* }

        $(#[$meta:meta])*
        struct $row:ident;
    ) => {
        map_columns!($entity in $table { $($field: $type,)* });

        $(#[$meta])*
        #[diesel(table_name = $table)]
        struct $row {
            $($field: $type,)*
        }

        impl From<&$entity> for $row {
            fn from(entity: &$entity) -> Self {
                let $entity { $($field,)* } = entity.clone();
                Self { $($field,)* }
            }
        }
    };
    ($entity:ident in $table:ident { $($field:ident: $type:ty,)* }) => {
        impl<DB: diesel::backend::Backend> diesel::Selectable<DB> for $entity {
            type SelectExpression = ($($table::$field,)*);

            fn construct_selection() -> Self::SelectExpression {
                ($($table::$field,)*)
            }
        }

        impl<Columns, DB: diesel::backend::Backend> diesel::Queryable<Columns, DB> for $entity
        where
            ($($type,)*): diesel::deserialize::FromStaticSqlRow<Columns, DB>,
        {
            type Row = ($($type,)*);

            fn build(($($field,)*): Self::Row) -> diesel::deserialize::Result<Self> {
                Ok(Self { $($field,)* })
            }
        }
    };
}
pub(in crate::store) use map_columns;
