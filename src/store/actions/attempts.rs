//! Lists recorded attempts. Only actions that have failed at least once have attempt rows.

use super::rows::AttemptRow;
use crate::domain::action_details::{ActionDetails, ActionNames, AttemptDetails};
use crate::domain::ids::{ActionId, AttemptId};
use crate::domain::retry::failure_cause::FailureCause;
use crate::domain::retry::history::Outcome;
use crate::domain::string_enum::StringEnum;
use crate::store::entity::Entity;
use crate::store::schema::attempts;
use crate::store::sql::fiql_compiler::{FieldType, define_field};
use crate::store::sql::in_list::InListMethods;
use crate::store::sql::list_query::ListSchema;
use crate::store::{Conn, Result};
use diesel::prelude::*;
use std::collections::HashMap;

const CONTROLLER_ID_SQL: &str = "(SELECT controller_id FROM actions JOIN targets ON targets.id = target_id \
    WHERE actions.id = attempts.action_id)";

impl Entity for AttemptDetails {
    type Id = AttemptId;
    const DISPLAY_NAME: &'static str = "Attempt";
    const LIST_SCHEMA: ListSchema = ListSchema {
        table: "attempts",
        id_column: "device_id",
        order_column: "device_id",
        newest_first: true,
        fields: &[&[
            define_field("action", "action_id", FieldType::Number),
            define_field("attempt", "number", FieldType::Number),
            define_field("timestamp", "ended_at", FieldType::Number),
            define_field("outcome", "outcome", FieldType::Enum(Outcome::NAMES)),
            define_field("cause", "cause", FieldType::Enum(FailureCause::NAMES)),
            define_field("statusCode", "code", FieldType::Number),
            define_field("message", "message", FieldType::Text),
            define_field("target.controllerId", CONTROLLER_ID_SQL, FieldType::Text),
        ]],
    };

    fn id(&self) -> AttemptId {
        self.attempt.device_action_id
    }

    fn load_by_ids(conn: &mut Conn, ids: &[AttemptId]) -> Result<Vec<Self>> {
        let query = attempts::table.filter(attempts::device_id.in_list(ids.iter().copied()));
        let rows: Vec<AttemptRow> = query.select(AttemptRow::as_select()).load(conn)?;
        let actions: Vec<ActionId> = rows.iter().map(|row| row.action_id).collect();
        let names: HashMap<ActionId, ActionNames> = ActionDetails::load_by_ids(conn, &actions)?
            .into_iter()
            .map(|details| (details.id(), details.names))
            .collect();
        let details = rows.into_iter().filter_map(|row| {
            Some(Self {
                action: row.action_id,
                names: names.get(&row.action_id)?.clone(),
                attempt: row.into_attempt(),
            })
        });
        Ok(details.collect())
    }
}
