//! Certificates and passwords for etcd.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use crate::model::{Failure, Problem, Time};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CredentialFiles {
    pub cacert: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

/// It has no `Debug`, so that a password cannot reach a log.
#[derive(Clone)]
pub struct Credentials {
    pub(super) tls: Arc<rustls::ClientConfig>,
    pub(super) user: Option<(String, String)>,
    pub(super) expires: Option<Time>,
}

impl CredentialFiles {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Credentials {
    pub fn load(files: &CredentialFiles, user: Option<(String, String)>) -> Result<Self, Failure> {
        let mut roots = rustls::RootCertStore::empty();
        match &files.cacert {
            Some(path) if roots.add_parsable_certificates(certificates(path, "--etcd-cacert")?).0 == 0 => {
                return Err(unusable(path, "--etcd-cacert", "it holds no usable CA certificate"));
            }
            Some(_) => {}
            None => drop(roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs)),
        }
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds without a C++ toolchain")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = rustls::ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| Failure::new(Problem::Tls, error.to_string(), "Report this as a bug."))?
            .with_root_certificates(roots);
        let (tls, expires) = match (&files.cert, &files.key) {
            (None, None) => (builder.with_no_client_auth(), None),
            (Some(cert), Some(key_path)) => {
                let chain = certificates(cert, "--etcd-cert")?;
                let key = PrivateKeyDer::from_pem_slice(&read(key_path, "--etcd-key")?)
                    .map_err(|_| unusable(key_path, "--etcd-key", "it holds no unencrypted PEM private key"))?;
                let key =
                    provider.key_provider.load_private_key(key).map_err(|e| unusable(key_path, "--etcd-key", e))?;
                let expires = chain.first().and_then(expiry);
                // Checked by hand, because rustls' own check also refuses the v1 certificates that etcd accepts.
                let identity = CertifiedKey::new(chain, key);
                if identity.keys_match() == Err(rustls::InconsistentKeys::KeyMismatch.into()) {
                    return Err(unusable(key_path, "--etcd-key", format!("it is not the key of {}", cert.display())));
                }
                (builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))), expires)
            }
            _ => {
                let detail = "etcd's client certificate and key go together, and only one was given";
                return Err(Failure::new(Problem::Unreadable, detail, "Pass both --etcd-cert and --etcd-key."));
            }
        };
        Ok(Self { tls: Arc::new(tls), user, expires })
    }
}

pub(super) fn expiry(certificate: &CertificateDer) -> Option<Time> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    Time::from_second(parsed.validity().not_after.timestamp()).ok()
}

fn certificates(path: &Path, flag: &str) -> Result<Vec<CertificateDer<'static>>, Failure> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(path, flag)?).collect();
    chain.ok().filter(|chain| !chain.is_empty()).ok_or_else(|| unusable(path, flag, "it holds no PEM certificate"))
}

fn read(path: &Path, flag: &str) -> Result<Vec<u8>, Failure> {
    let bytes = std::fs::read(path).map_err(|error| unusable(path, flag, error))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}

fn unusable(path: &Path, flag: &str, cause: impl std::fmt::Display) -> Failure {
    let next_step =
        format!("Check {flag}. kubeadm's files are in /etc/kubernetes/pki/etcd, and only root can read them.");
    Failure::new(Problem::Unreadable, format!("{} cannot be used: {cause}", path.display()), next_step)
}
