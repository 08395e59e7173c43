//! A newtype for each entity id, so that the compiler rejects an id of the wrong entity.

use derive_more::{AsRef, Display, From, Into};
use diesel::deserialize::FromSqlRow;
use diesel::expression::AsExpression;
use diesel::sql_types::BigInt;
use serde::{Deserialize, Deserializer, Serialize, de};
use std::fmt;
use utoipa::ToSchema;

macro_rules! define_id_types {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(AsRef, Display, From, Into, Serialize, ToSchema, AsExpression, FromSqlRow)]
        #[diesel(sql_type = BigInt)]
        pub struct $name(pub i64);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                input.deserialize_any(IdVisitor).map(Self)
            }
        }
    )*};
}

define_id_types!(
    TenantId,
    UserId,
    TokenId,
    /// The id of an audit log entry.
    EntryId,
    TargetId,
    ActionId,
    /// The id of one attempt of an action. The device API exposes it as the action id.
    AttemptId,
    PolicyId,
    DistributionSetId,
    SetTypeId,
    ModuleId,
    ModuleTypeId,
    TargetTypeId,
    ArtifactId,
    /// The id of an action source: a rollout or an auto-assignment.
    SourceId,
    GroupId,
    FilterId,
    TagId,
    WebhookId,
);

/// Device clients store action ids in a signed 32-bit integer.
pub const MAX_ACTION_ID: i64 = i32::MAX as i64;
/// The first action id that Harrier allocates after an import. Lower ids are reserved for imported
/// actions.
pub const FIRST_ID_AFTER_IMPORT: i64 = 1_000_000_000;

impl GroupId {
    const IDS_PER_ROLLOUT: i64 = 1_000_000;

    /// Derives the id from `rollout_id` and `group_number`, so that a dynamic rollout can add a
    /// group without allocating an id.
    pub fn new(rollout_id: SourceId, group_number: usize) -> Self {
        Self(rollout_id.0 * Self::IDS_PER_ROLLOUT + group_number as i64)
    }

    pub fn rollout_id(self) -> SourceId {
        SourceId(self.0 / Self::IDS_PER_ROLLOUT)
    }
}

impl ActionId {
    pub fn to_first_attempt_id(self) -> AttemptId {
        AttemptId(self.0)
    }
}

/// Also accepts a numeric string such as `"7"`, as hawkBit does. Shell scripts rely on this.
struct IdVisitor;

impl de::Visitor<'_> for IdVisitor {
    type Value = i64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a numeric id")
    }

    fn visit_i64<E: de::Error>(self, id: i64) -> Result<i64, E> {
        Ok(id)
    }

    fn visit_u64<E: de::Error>(self, id: u64) -> Result<i64, E> {
        i64::try_from(id).map_err(|_| E::invalid_value(de::Unexpected::Unsigned(id), &self))
    }

    fn visit_str<E: de::Error>(self, id: &str) -> Result<i64, E> {
        id.parse().map_err(|_| E::invalid_value(de::Unexpected::Str(id), &self))
    }
}
