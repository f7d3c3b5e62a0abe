//! Certificates, laid out as kubeadm does, and the TLS settings of the lab's own parts.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use rcgen::ExtendedKeyUsagePurpose::{self, ClientAuth, ServerAuth};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::dir::{self, LabDir};
use crate::network::{Network, Node};

pub const ETCD_CLIENT: &str = "etcd/healthcheck-client";

pub fn generate(dir: &LabDir, network: &Network) -> Result<()> {
    let cluster = Authority::create(&dir.pki("ca"), "kubernetes")?;
    let mut api_names = names_of(network.api_node());
    api_names.extend([network.front.ip().to_string(), "kubernetes".into(), "kubernetes.default.svc".into()]);
    cluster.issue(&dir.pki("apiserver"), "kube-apiserver", api_names, &[ServerAuth])?;
    cluster.issue(&dir.pki("apiserver-kubelet-client"), "kube-apiserver-kubelet-client", vec![], &[ClientAuth])?;
    let addresses = network.nodes.iter().map(|node| node.address.to_string()).collect();
    cluster.issue(&dir.pki("stand-in"), "stand-in", addresses, &[ServerAuth])?;

    let etcd = Authority::create(&dir.pki("etcd/ca"), "etcd-ca")?;
    etcd.issue(&dir.pki(ETCD_CLIENT), "kube-etcd-healthcheck-client", vec![], &[ClientAuth])?;
    etcd.issue(&dir.pki("apiserver-etcd-client"), "kube-apiserver-etcd-client", vec![], &[ClientAuth])?;
    for node in network.control_planes() {
        for role in ["server", "peer"] {
            let stem = dir.pki(&format!("etcd/{}/{role}", node.name));
            etcd.issue(&stem, &node.name, names_of(node), &[ServerAuth, ClientAuth])?;
        }
    }

    let service_accounts = new_key()?;
    dir::write(&dir.pki("sa.key"), service_accounts.serialize_pem())?;
    dir::write(&dir.pki("sa.pub"), service_accounts.public_key_pem())
}

/// A CA of its own for a cluster of pods, in `folder` under `pki`. The client is `root`, as with KubeDB.
pub fn generate_for_pods(dir: &LabDir, folder: &str, cluster: &str, server_names: Vec<String>) -> Result<()> {
    let stem = |name: &str| dir.pki(&format!("{folder}/{name}"));
    let authority = Authority::create(&stem("ca"), &format!("{cluster}-ca"))?;
    authority.issue(&stem("server"), cluster, server_names, &[ServerAuth, ClientAuth])?;
    authority.issue(&stem("client"), "root", vec![], &[ClientAuth])
}

fn names_of(node: &Node) -> Vec<String> {
    vec![node.name.clone(), "localhost".into(), node.address.to_string(), "127.0.0.1".into(), "::1".into()]
}

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn create(stem: &str, common_name: &str) -> Result<Self> {
        let mut params = params(common_name, vec![], 3650)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        let issuer = CertifiedIssuer::self_signed(params, new_key()?)?;
        save(stem, issuer.pem(), issuer.key())?;
        Ok(Self(issuer))
    }

    fn issue(&self, stem: &str, common_name: &str, names: Vec<String>, uses: &[ExtendedKeyUsagePurpose]) -> Result<()> {
        let mut params = params(common_name, names, 365)?;
        params.extended_key_usages = uses.to_vec();
        params.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        save(stem, params.signed_by(&key, &self.0)?.pem(), &key)
    }
}

fn params(common_name: &str, names: Vec<String>, days: u64) -> Result<CertificateParams> {
    let now = rcgen::date_time_ymd(1970, 1, 1) + UNIX_EPOCH.elapsed()?;
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.not_before = now - Duration::from_mins(5);
    params.not_after = now + Duration::from_hours(24 * days);
    Ok(params)
}

fn save(stem: &str, certificate: String, key: &KeyPair) -> Result<()> {
    dir::write(&format!("{stem}.crt"), certificate)?;
    dir::write(&format!("{stem}.key"), key.serialize_pem())
}

/// P-256, since the default P-384 took most of API server 1.23's time.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, which a lab on loopback can do without")]
pub fn crypto() -> Arc<CryptoProvider> {
    let kx_groups = vec![rustls::crypto::ring::kx_group::X25519, rustls::crypto::ring::kx_group::SECP256R1];
    CryptoProvider { kx_groups, ..rustls::crypto::ring::default_provider() }.into()
}

/// A TLS client that trusts `ca` and may present `identity`. Both are file names under `pki`, without extension.
pub fn connector(dir: &LabDir, ca: &str, identity: Option<&str>) -> Result<TlsConnector> {
    let builder = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
    let builder = builder.with_root_certificates(roots(dir, ca)?);
    let config = match identity {
        Some(name) => builder.with_client_auth_cert(vec![certificate(dir, name)?], key(dir, name)?)?,
        None => builder.with_no_client_auth(),
    };
    Ok(Arc::new(config).into())
}

/// A TLS server that presents `identity` and may require a certificate from `client_ca`.
pub fn acceptor(dir: &LabDir, identity: &str, client_ca: Option<&str>) -> Result<TlsAcceptor> {
    let verifier = match client_ca {
        Some(ca) => WebPkiClientVerifier::builder_with_provider(roots(dir, ca)?.into(), crypto()).build()?,
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let builder = ServerConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
    let builder = builder.with_client_cert_verifier(verifier);
    Ok(Arc::new(builder.with_single_cert(vec![certificate(dir, identity)?], key(dir, identity)?)?).into())
}

fn roots(dir: &LabDir, ca: &str) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add(certificate(dir, ca)?)?;
    Ok(roots)
}

fn certificate(dir: &LabDir, name: &str) -> Result<CertificateDer<'static>> {
    Ok(CertificateDer::from_pem_file(dir.pki(&format!("{name}.crt")))?)
}

fn key(dir: &LabDir, name: &str) -> Result<PrivateKeyDer<'static>> {
    Ok(PrivateKeyDer::from_pem_file(dir.pki(&format!("{name}.key")))?)
}
