//! Authentication, authorization and the audit log.

pub mod audit_log;
mod password_login;
mod passwords;
pub mod sessions;
pub mod tenants;
pub mod tokens;
pub mod users;

use super::{App, Clock, Result};
use crate::domain::audit::{AuditStamp, SYSTEM_USERNAME};
use crate::domain::auth::{DEFAULT_TENANT, Role};
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::ids::TenantId;
use crate::domain::time::Timestamp;
use crate::store::auth::users::Identity;
use crate::store::tenants::get_tenant_name;
use crate::store::{Conn, FiqlVariables};
use audit_log::AuditedRequest;
use sha2::{Digest, Sha256};

pub(super) use password_login::LoginThrottle;
pub use password_login::authenticate_password;

pub const DEFAULT_ADMIN_NAME: &str = "admin";

/// The user on whose behalf a use case runs.
///
/// The HTTP layer requires the operator role for any change. Use cases that need a higher role
/// check it themselves.
#[derive(Debug, Clone)]
pub struct Actor {
    pub tenant: TenantId,
    pub tenant_name: String,
    pub name: String,
    pub role: Role,
    /// The name of the API token that authenticated the request, if any.
    pub token_name: Option<String>,
    pub request: AuditedRequest,
    clock: Clock,
}

impl Actor {
    fn new(app: &App, identity: Identity) -> Self {
        let Identity { tenant, tenant_name, name, role } = identity;
        let (request, clock) = (AuditedRequest::default(), app.clock.clone());
        Self { tenant, tenant_name, name, role, token_name: None, request, clock }
    }

    /// Returns the actor for a change that the server makes by itself in `tenant`.
    pub(super) fn load_system_actor(app: &App, conn: &mut Conn, tenant: TenantId) -> Result<Self> {
        let tenant_name = get_tenant_name(conn, tenant)?;
        Ok(Self::new(
            app,
            Identity { tenant, tenant_name, name: SYSTEM_USERNAME.into(), role: Role::Operator },
        ))
    }

    pub fn with_request(&self, request: AuditedRequest) -> Self {
        Self { request, ..self.clone() }
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub(super) fn create_stamp(&self) -> AuditStamp<'_> {
        AuditStamp { username: &self.name, timestamp: self.now() }
    }

    pub(super) fn load_fiql_variables(&self, conn: &mut Conn) -> Result<FiqlVariables> {
        super::list_query::load_fiql_variables(conn, self.tenant, self.now())
    }

    /// Whether the actor's role permits reading target and gateway tokens.
    pub fn can_read_tokens(&self) -> bool {
        self.role >= Role::Operator
    }

    /// Requires `role` in the default tenant, for operations that affect all tenants.
    pub fn require_global_role(&self, role: Role) -> Result<(), DomainError> {
        self.role.require_role(role)?;
        if self.tenant_name == DEFAULT_TENANT {
            Ok(())
        } else {
            Err(DomainError::new(
                ErrorKind::Forbidden,
                format!("This operation requires a user of the tenant {DEFAULT_TENANT}."),
            ))
        }
    }
}

/// Returns the hex SHA-256 digest of `secret`. It must be random, so that a fast hash is safe.
fn hash_secret(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}
