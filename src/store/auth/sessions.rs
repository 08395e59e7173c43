//! Console login sessions.

use super::users::{IDENTITY_COLUMNS, Identity};
use crate::domain::ids::UserId;
use crate::domain::time::Timestamp;
use crate::store::schema::{sessions, tenants, users};
use crate::store::{Conn, Result};
use diesel::prelude::*;

/// Inserts a session for `user`, and deletes all sessions that have expired by `now`.
pub fn insert_session(
    conn: &mut Conn,
    user: UserId,
    token_hash: &str,
    now: Timestamp,
    expires_at: Timestamp,
) -> Result<()> {
    diesel::delete(sessions::table.filter(sessions::expires_at.le(now))).execute(conn)?;
    let row = (
        sessions::token_hash.eq(token_hash),
        sessions::user_id.eq(user),
        sessions::expires_at.eq(expires_at),
    );
    diesel::insert_into(sessions::table).values(row).execute(conn)?;
    Ok(())
}

pub fn find_session_identity(
    conn: &mut Conn,
    token_hash: &str,
    now: Timestamp,
) -> Result<Option<Identity>> {
    let unexpired = sessions::table.find(token_hash).filter(sessions::expires_at.gt(now));
    let with_user = unexpired.inner_join(users::table.inner_join(tenants::table));
    Ok(with_user.select(IDENTITY_COLUMNS).get_result::<Identity>(conn).optional()?)
}

pub fn delete_session(conn: &mut Conn, token_hash: &str) -> Result<()> {
    diesel::delete(sessions::table.find(token_hash)).execute(conn)?;
    Ok(())
}

pub fn delete_user_sessions(conn: &mut Conn, user: UserId) -> Result<()> {
    diesel::delete(sessions::table.filter(sessions::user_id.eq(user))).execute(conn)?;
    Ok(())
}
