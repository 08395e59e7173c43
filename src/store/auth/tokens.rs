//! API tokens. Only the hash of each token is stored.

use super::users::{IDENTITY_COLUMNS, Identity};
use crate::domain::api_token::{Token, TokenFields};
use crate::domain::auth::Role;
use crate::domain::ids::{TenantId, TokenId, UserId};
use crate::domain::string_enum::StringEnum;
use crate::domain::time::Timestamp;
use crate::store::database::with_backend;
use crate::store::entity::{Entity, Scope};
use crate::store::schema::{api_tokens, tenants, users};
use crate::store::sql::column_mapping::map_columns;
use crate::store::sql::fiql_compiler::{FieldType, define_field};
use crate::store::sql::in_list::InListMethods;
use crate::store::sql::list_query::{ID_FIELD, ListSchema};
use crate::store::{Conn, Result};
use diesel::prelude::*;

map_columns! {
    TokenFields in api_tokens {
        name: String,
        role: Role,
        created_at: Timestamp,
        expires_at: Option<Timestamp>,
    }

    #[derive(Insertable)]
    struct TokenFieldsRow;
}

const USER_NAME_SQL: &str = "(SELECT name FROM users WHERE users.id = user_id)";

impl Entity for Token {
    type Id = TokenId;
    const DISPLAY_NAME: &'static str = "API token";
    const LIST_SCHEMA: ListSchema = ListSchema::new(
        "api_tokens",
        &[
            ID_FIELD,
            &[
                define_field("name", "name", FieldType::Text),
                define_field("user", USER_NAME_SQL, FieldType::Text),
                define_field("role", "role", FieldType::Enum(Role::NAMES)),
                define_field("createdAt", "created_at", FieldType::Number),
                define_field("expiresAt", "expires_at", FieldType::Number),
            ],
        ],
    );

    fn id(&self) -> TokenId {
        self.id
    }

    fn load_by_ids(conn: &mut Conn, ids: &[TokenId]) -> Result<Vec<Self>> {
        let query = api_tokens::table
            .inner_join(users::table)
            .filter(api_tokens::id.in_list(ids.iter().copied()));
        Ok(query
            .select((api_tokens::id, users::name, TokenFields::as_select()))
            .load::<Self>(conn)?)
    }
}

impl Scope {
    pub fn filter_by_owner(self, user: UserId) -> Self {
        Self(self.0.push_sql(" AND user_id = ").bind_int(user))
    }
}

pub fn insert_token(
    conn: &mut Conn,
    tenant: TenantId,
    user: UserId,
    fields: &TokenFields,
    token_hash: &str,
) -> Result<TokenId> {
    let row = (
        api_tokens::tenant_id.eq(tenant),
        api_tokens::user_id.eq(user),
        api_tokens::token_hash.eq(token_hash),
        TokenFieldsRow::from(fields),
    );
    let insert = diesel::insert_into(api_tokens::table).values(row).returning(api_tokens::id);
    Ok(with_backend!(conn => insert.get_result(conn))?)
}

pub fn find_token_by_hash(
    conn: &mut Conn,
    token_hash: &str,
) -> Result<Option<(Identity, TokenFields)>> {
    let token = api_tokens::table.filter(api_tokens::token_hash.eq(token_hash));
    let with_user = token.inner_join(users::table.inner_join(tenants::table));
    Ok(with_user
        .select((IDENTITY_COLUMNS, TokenFields::as_select()))
        .get_result::<(Identity, TokenFields)>(conn)
        .optional()?)
}
