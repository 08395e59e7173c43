//! hawkBit's summary of a target's state.

use super::string_enum::string_enum;

string_enum! {
    #[derive(Default)]
    #[derive(diesel::expression::AsExpression, diesel::deserialize::FromSqlRow)]
    #[diesel(sql_type = diesel::sql_types::Text)]
    pub enum UpdateStatus {
        #[default]
        Unknown = "unknown",
        Registered = "registered",
        Pending = "pending",
        InSync = "in_sync",
        Error = "error",
    }
}
