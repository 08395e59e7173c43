//! Password hashing and verification with Argon2.

use crate::domain::auth::validate_password;
use crate::service::{Error, Result, generate_random_token};
use anyhow::anyhow;
use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};

fn map_hash_error(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::new_internal(anyhow!(error).context("password hash"))
}

/// Runs `operation`, then releases free memory. Otherwise the allocator would retain Argon2's
/// 19 MB for each thread that has run it.
fn with_argon2<T>(operation: impl FnOnce(Argon2<'_>) -> T) -> T {
    let result = operation(Argon2::default());
    mimalloc::collect(true);
    result
}

pub fn hash_password(password: &str) -> Result<String> {
    Ok(with_argon2(|argon2| argon2.hash_password(password.as_bytes()))
        .map_err(map_hash_error)?
        .to_string())
}

/// Returns whether `password` matches `stored_hash`. If that is `None`, it hashes `password`
/// anyway and returns `false`, so that timing does not reveal whether the user exists.
pub fn verify_password(password: &str, stored_hash: Option<&str>) -> Result<bool> {
    let Some(stored_hash) = stored_hash else { return hash_password(password).map(|_| false) };
    let stored_hash = PasswordHash::new(stored_hash).map_err(map_hash_error)?;
    Ok(with_argon2(|argon2| argon2.verify_password(password.as_bytes(), &stored_hash)).is_ok())
}

/// Validates and hashes `password`. If it is `None`, generates a password and returns that along
/// with its hash.
pub fn hash_or_generate_password(password: Option<&str>) -> Result<(String, Option<String>)> {
    let generated_password = generate_random_token();
    password.map(validate_password).transpose()?;
    Ok((
        hash_password(password.unwrap_or(&generated_password))?,
        password.is_none().then_some(generated_password),
    ))
}
