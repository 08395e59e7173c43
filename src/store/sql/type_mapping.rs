//! Maps the domain's ids, string enums and audit fields to SQL column types.

use super::query_builder::BindValue;
use crate::domain::action::safety_state::Omission;
use crate::domain::action::spec::ActionType;
use crate::domain::action::state::Status;
use crate::domain::action::status_history::StatusEntryType;
use crate::domain::action::verification::Verification;
use crate::domain::action_source::rollout_group::GroupStatus;
use crate::domain::action_source::{ActionSourceKind, SourceStatus};
use crate::domain::audit::AuditFields;
use crate::domain::auth::Role;
use crate::domain::ids::*;
use crate::domain::retry::failure_cause::FailureCause;
use crate::domain::retry::history::Outcome;
use crate::domain::retry::{PolicySource, RetryState};
use crate::domain::settings::Setting;
use crate::domain::string_enum::StringEnum;
use crate::domain::time::{Duration, Timestamp};
use crate::domain::update_status::UpdateStatus;
use crate::store::Result;
use diesel::backend::Backend;
use diesel::deserialize::{self, FromSql, FromStaticSqlRow, Queryable};
use diesel::serialize::{self, Output, ToSql};
use diesel::sql_types::{BigInt, Text};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub trait ToBindValue {
    const NULL: BindValue<'static>;

    fn to_bind_value(&self) -> BindValue<'_>;
}

impl<T: ToBindValue> ToBindValue for Option<T> {
    const NULL: BindValue<'static> = T::NULL;

    fn to_bind_value(&self) -> BindValue<'_> {
        self.as_ref().map_or(T::NULL, T::to_bind_value)
    }
}

macro_rules! impl_to_bind_value {
    ($null:expr, |$value:ident| $bind_value:expr, $($type:ty),*) => {$(
        impl ToBindValue for $type {
            const NULL: BindValue<'static> = $null;

            fn to_bind_value(&self) -> BindValue<'_> {
                let $value = self;
                $bind_value
            }
        }
    )*};
}

impl_to_bind_value!(BindValue::Int(None), |number| BindValue::Int(Some(i64::from(*number))), i32);
impl_to_bind_value!(BindValue::Int(None), |number| BindValue::Int(Some(*number)), i64);
impl_to_bind_value!(BindValue::Bool(false), |flag| BindValue::Bool(*flag), bool);
impl_to_bind_value!(BindValue::Text(None), |text| BindValue::Text(Some(text.into())), String);

macro_rules! map_to_big_int {
    ($($type:ty),*) => {$(
        impl_to_bind_value!(BindValue::Int(None), |value| BindValue::Int(Some((*value).into())), $type);

        impl<DB: Backend> FromSql<BigInt, DB> for $type
        where
            i64: FromSql<BigInt, DB>,
        {
            fn from_sql(bytes: DB::RawValue<'_>) -> deserialize::Result<Self> {
                i64::from_sql(bytes).map(Self::from)
            }
        }

        impl<DB: Backend> ToSql<BigInt, DB> for $type
        where
            i64: ToSql<BigInt, DB>,
        {
            fn to_sql<'b>(&'b self, out: &mut Output<'b, '_, DB>) -> serialize::Result {
                AsRef::<i64>::as_ref(self).to_sql(out)
            }
        }
    )*};
}

macro_rules! map_to_text {
    ($($type:ty),*) => {$(
        impl_to_bind_value!(BindValue::Text(None), |value| BindValue::Text(Some(value.as_str().into())), $type);

        impl<DB: Backend> FromSql<Text, DB> for $type
        where
            String: FromSql<Text, DB>,
        {
            fn from_sql(bytes: DB::RawValue<'_>) -> deserialize::Result<Self> {
                let name = String::from_sql(bytes)?;
                Self::parse(&name).ok_or_else(|| format!("unknown enum variant {name}").into())
            }
        }

        impl<DB: Backend> ToSql<Text, DB> for $type
        where
            str: ToSql<Text, DB>,
        {
            fn to_sql<'b>(&'b self, out: &mut Output<'b, '_, DB>) -> serialize::Result {
                self.as_str().to_sql(out)
            }
        }
    )*};
}

map_to_big_int!(Timestamp, Duration);
map_to_big_int!(UserId, TokenId, EntryId, WebhookId);
map_to_big_int!(TenantId, TargetId, ActionId, AttemptId, PolicyId);
map_to_big_int!(DistributionSetId, SetTypeId, ModuleId, ModuleTypeId, ArtifactId);
map_to_big_int!(SourceId, GroupId, FilterId, TagId, TargetTypeId);
map_to_text!(FailureCause, StatusEntryType, ActionType, Outcome, PolicySource, RetryState);
map_to_text!(Role, Setting, Status, UpdateStatus);
map_to_text!(Omission, Verification);
map_to_text!(GroupStatus, ActionSourceKind, SourceStatus);

pub fn serialize_optional_json<T: Serialize>(value: Option<&T>) -> Result<Option<String>> {
    Ok(value.map(serde_json::to_string).transpose()?)
}

/// Stores the default value as NULL.
pub fn serialize_unless_default<T: Serialize + Default + PartialEq>(
    value: &T,
) -> Result<Option<String>> {
    serialize_optional_json(Some(value).filter(|value| **value != T::default()))
}

pub fn parse_or_default<T: DeserializeOwned + Default>(json: Option<&str>) -> Result<T> {
    Ok(parse_optional_json(json)?.unwrap_or_default())
}

pub fn parse_optional_json<T: DeserializeOwned>(json: Option<&str>) -> Result<Option<T>> {
    Ok(json.map(serde_json::from_str).transpose()?)
}

type AuditColumns = (BigInt, Text, BigInt, Text);

impl<DB: Backend> Queryable<AuditColumns, DB> for AuditFields
where
    (Timestamp, String, Timestamp, String): FromStaticSqlRow<AuditColumns, DB>,
{
    type Row = (Timestamp, String, Timestamp, String);

    fn build(row: Self::Row) -> deserialize::Result<Self> {
        let (created_at, created_by, last_modified_at, last_modified_by) = row;
        Ok(Self { created_at, created_by, last_modified_at, last_modified_by })
    }
}

/// Expands to the audit columns of `$table`: a selection, or assignments from `$stamp`.
macro_rules! audit_columns {
    ($table:ident) => {
        ($table::created_at, $table::created_by, $table::modified_at, $table::modified_by)
    };
    ($table:ident, created $stamp:expr) => {
        (
            $table::created_at.eq($stamp.timestamp),
            $table::created_by.eq($stamp.username),
            $table::modified_at.eq($stamp.timestamp),
            $table::modified_by.eq($stamp.username),
        )
    };
    ($table:ident, modified $stamp:expr) => {
        ($table::modified_at.eq($stamp.timestamp), $table::modified_by.eq($stamp.username))
    };
}
pub(in crate::store) use audit_columns;
