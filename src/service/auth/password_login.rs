//! Password authentication, with throttling of failed logins.

use super::{Actor, passwords};
use crate::domain::auth::DEFAULT_TENANT;
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::login_throttle::FailedLogins;
use crate::service::{App, Result};
use crate::store::PoolKind;
use crate::store::auth::users;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

const VERIFIED_PASSWORD_TTL: Duration = Duration::from_secs(60);
const MAX_LOGIN_STATES: usize = 10_000;

/// The SHA-256 digest of the tenant and user name, and the client's network address.
type LoginKey = ([u8; 32], Option<IpAddr>);

#[derive(Default)]
struct LoginState {
    failed_logins: FailedLogins,
    /// Digest and time of the last verified password, cached because Argon2 is too slow to run on
    /// every request. The digest covers the stored hash, so a password change invalidates it.
    last_verified: Option<([u8; 32], Instant)>,
}

#[derive(Default)]
pub struct LoginThrottle {
    /// The inner mutex serializes the attempts of a key, so concurrent attempts cannot bypass the
    /// failure count.
    states: Mutex<HashMap<LoginKey, Arc<tokio::sync::Mutex<LoginState>>>>,
    /// Serializes Argon2 verification, which uses one CPU core and 19 MB per call.
    verification_lock: tokio::sync::Mutex<()>,
}

impl LoginThrottle {
    fn get_or_insert_state(
        &self,
        key: LoginKey,
        now: crate::domain::time::Timestamp,
    ) -> Arc<tokio::sync::Mutex<LoginState>> {
        let mut states = self.states.lock();
        // Evict the entries with the fewest failures first, so that an attacker cannot cheaply
        // reset a failure count by trying other user names.
        for min_failure_count in 1.. {
            if states.len() < MAX_LOGIN_STATES {
                break;
            }
            states.retain(|_, state| {
                state.try_lock().map_or(min_failure_count < 10, |state| {
                    state.failed_logins.count_recent_failures(now) >= min_failure_count
                })
            });
        }
        Arc::clone(states.entry(key).or_default())
    }
}

/// Authenticates `login`, which is `user` or `tenant\user`, by `password`.
/// Failures are throttled per user and `client_address`.
pub async fn authenticate_password(
    app: &Arc<App>,
    login: &str,
    password: &str,
    client_address: Option<IpAddr>,
) -> Result<Actor> {
    let (tenant, name) = login.split_once('\\').unwrap_or((DEFAULT_TENANT, login));
    let (tenant, name) = (tenant.to_uppercase(), name.to_owned());
    let user_digest = Sha256::digest(format!("{tenant}\\{name}")).into();
    let state = app.login_throttle.get_or_insert_state(
        (user_digest, client_address.map(mask_to_subscriber_prefix)),
        app.now(),
    );
    let mut state = state.lock().await;
    state.failed_logins.check_throttle(app.now())?;
    let is_storable = !login.contains('\0');
    let lookup = move |app: &App| -> Result<_> {
        Ok(app.db.with_connection(PoolKind::General, |conn| {
            users::find_credentials(conn, &tenant, &name)
        })?)
    };
    let (user, stored_hash) =
        if is_storable { app.spawn_blocking_limited(lookup).await?.unzip() } else { (None, None) };
    let digest: [u8; 32] = Sha256::new_with_prefix(stored_hash.as_deref().unwrap_or_default())
        .chain_update(password)
        .finalize()
        .into();
    let mut is_verified = state.last_verified.is_some_and(|(cached_digest, verified_at)| {
        cached_digest == digest && verified_at.elapsed() < VERIFIED_PASSWORD_TTL
    });
    if !is_verified {
        // Count the failure before verifying. Otherwise a client that disconnects when the response
        // is slow could guess passwords without being throttled.
        let previous_failures = state.failed_logins;
        state.failed_logins.record_failure(app.now());
        let (_guard, password) =
            (app.login_throttle.verification_lock.lock().await, password.to_owned());
        is_verified = app
            .spawn_blocking(move |_| passwords::verify_password(&password, stored_hash.as_deref()))
            .await?;
        if is_verified {
            *state = LoginState {
                failed_logins: previous_failures,
                last_verified: Some((digest, Instant::now())),
            };
        }
    }
    let authentication_error = || {
        DomainError::new(ErrorKind::Unauthenticated, "The user name or password is wrong.").into()
    };
    user.filter(|_| is_verified)
        .map(|identity| Actor::new(app, identity))
        .ok_or_else(authentication_error)
}

/// Masks an IPv6 `address` to its /64 prefix, because one subscriber controls the whole prefix.
fn mask_to_subscriber_prefix(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}
