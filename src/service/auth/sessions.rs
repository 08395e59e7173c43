//! Console sessions. They are stored in the database, so they are valid on every node.

use super::{Actor, hash_secret, users};
use crate::domain::auth::Role;
use crate::domain::time::Duration;
use crate::service::{App, Result, generate_random_token};
use crate::store::PoolKind;
use crate::store::auth::sessions;

const SESSION_LIFETIME: Duration = Duration::from_hours(12);

/// Creates a session, deletes the session of `previous_token` and returns the new token. Only the
/// token's hash is stored, so a copy of the database cannot be used to authenticate.
pub fn create_session(app: &App, actor: &Actor, previous_token: &str) -> Result<String> {
    actor.role.require_role(Role::Viewer)?;
    let token = generate_random_token();
    app.begin_audited(actor).with_general_pool().run(|tx| {
        let user = users::get_user_id(tx.conn, actor, &actor.name)?;
        sessions::delete_session(tx.conn, &hash_secret(previous_token))?;
        Ok(sessions::insert_session(
            tx.conn,
            user,
            &hash_secret(&token),
            app.now(),
            app.now() + SESSION_LIFETIME,
        )?)
    })?;
    Ok(token)
}

pub fn authenticate_session(app: &App, token: &str) -> Result<Option<Actor>> {
    Ok(app
        .db
        .with_connection(PoolKind::General, |conn| {
            sessions::find_session_identity(conn, &hash_secret(token), app.now())
        })?
        .map(|identity| Actor::new(app, identity)))
}

pub fn delete_session(app: &App, token: &str) -> Result<()> {
    app.begin_unaudited()
        .with_general_pool()
        .run(|tx| Ok(sessions::delete_session(tx.conn, &hash_secret(token))?))
}
