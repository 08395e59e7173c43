//! The server's TLS certificate, which can be reloaded at runtime.

use crate::transport::install_crypto_provider;
use anyhow::{Context, Result, ensure};
use parking_lot::RwLock;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Debug)]
pub struct Certificate {
    chain_file: PathBuf,
    key_file: PathBuf,
    current: RwLock<Arc<CertifiedKey>>,
}

impl Certificate {
    pub fn load(chain_file: &Path, key_file: &Path) -> Result<Self> {
        let current = RwLock::new(load_certified_key(chain_file, key_file)?);
        Ok(Self { chain_file: chain_file.to_owned(), key_file: key_file.to_owned(), current })
    }

    /// Reloads `chain_file` and `key_file`. On error, the current certificate remains in use.
    pub fn reload(&self) -> Result<()> {
        *self.current.write() = load_certified_key(&self.chain_file, &self.key_file)?;
        Ok(())
    }

    pub(super) fn build_server_config(self: Arc<Self>) -> Result<ServerConfig, rustls::Error> {
        let builder = ServerConfig::builder_with_provider(install_crypto_provider())
            .with_safe_default_protocol_versions()?;
        Ok(builder.with_no_client_auth().with_cert_resolver(self))
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(Arc::clone(&self.current.read()))
    }
}

fn load_certified_key(chain_file: &Path, key_file: &Path) -> Result<Arc<CertifiedKey>> {
    let chain: Vec<CertificateDer<'_>> = CertificateDer::pem_file_iter(chain_file)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read the certificate in {}", chain_file.display()))?;
    ensure!(!chain.is_empty(), "{} contains no certificate in PEM format", chain_file.display());
    let key = PrivateKeyDer::from_pem_file(key_file).with_context(|| {
        format!("cannot read an unencrypted private key in PEM from {}", key_file.display())
    })?;
    let certified_key = CertifiedKey::from_der(chain, key, &install_crypto_provider());
    Ok(Arc::new(
        certified_key
            .context("the TLS key does not match the first certificate, or is not supported")?,
    ))
}
