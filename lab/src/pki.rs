//! Certificates, laid out as kubeadm does, and the TLS settings of the lab's own parts.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rcgen::ExtendedKeyUsagePurpose::{self, ClientAuth, ServerAuth};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::server::{WebPkiClientVerifier, danger::ClientCertVerifier};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::dir::{self, LabDir};
use crate::network::{Network, Node};

pub const ETCD_CLIENT: &str = "etcd/healthcheck-client";

/// When a certificate is valid, in days from now.
pub type Days = std::ops::Range<i64>;
pub const YEAR: Days = 0..365;

pub fn generate(dir: &LabDir, network: &Network) -> Result<()> {
    let cluster = Authority::create(&dir.pki("ca"), "kubernetes")?;
    renew_api_server(dir, network, YEAR)?;
    Authority::create(&dir.pki("front-proxy-ca"), "front-proxy-ca")?;
    renew_front_proxy(dir, YEAR)?;
    cluster.issue(&dir.pki("apiserver-kubelet-client"), "kube-apiserver-kubelet-client", vec![], &[ClientAuth])?;
    let addresses =
        network.nodes.iter().map(|node| node.address.to_string()).chain(["policy.policy.svc".into()]).collect();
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

pub fn renew_api_server(dir: &LabDir, network: &Network, days: Days) -> Result<()> {
    let mut names = names_of(network.api_node());
    names.extend(network.control_planes()[1..].iter().map(|node| node.address.to_string()));
    names.extend([network.front.ip().to_string(), "kubernetes".into(), "kubernetes.default.svc".into()]);
    let authority = Authority::load(&dir.pki("ca"), "kubernetes")?;
    authority.sign(&dir.pki("apiserver"), params("kube-apiserver", names, days)?, &[ServerAuth])
}

pub fn renew_front_proxy(dir: &LabDir, days: Days) -> Result<()> {
    let authority = Authority::load(&dir.pki("front-proxy-ca"), "front-proxy-ca")?;
    authority.sign(&dir.pki("front-proxy-client"), params("front-proxy-client", vec![], days)?, &[ClientAuth])
}

/// In PEM.
pub fn signing_request(user: &str, group: &str) -> Result<String> {
    let mut params = params(user, vec![], YEAR)?;
    params.distinguished_name.push(DnType::OrganizationName, group);
    Ok(params.serialize_request(&new_key()?)?.pem()?)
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

struct Authority(Issuer<'static, KeyPair>);

impl Authority {
    fn params(common_name: &str) -> Result<CertificateParams> {
        let mut params = params(common_name, vec![], 0..3650)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        Ok(params)
    }

    fn create(stem: &str, common_name: &str) -> Result<Self> {
        let (params, key) = (Self::params(common_name)?, new_key()?);
        save(stem, params.self_signed(&key)?.pem(), &key)?;
        Ok(Self(Issuer::new(params, key)))
    }

    fn load(stem: &str, common_name: &str) -> Result<Self> {
        let key = KeyPair::from_pem(&std::fs::read_to_string(format!("{stem}.key"))?)?;
        Ok(Self(Issuer::new(Self::params(common_name)?, key)))
    }

    fn issue(&self, stem: &str, common_name: &str, names: Vec<String>, uses: &[ExtendedKeyUsagePurpose]) -> Result<()> {
        self.sign(stem, params(common_name, names, YEAR)?, uses)
    }

    fn sign(&self, stem: &str, mut params: CertificateParams, uses: &[ExtendedKeyUsagePurpose]) -> Result<()> {
        params.extended_key_usages = uses.to_vec();
        params.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        save(stem, params.signed_by(&key, &self.0)?.pem(), &key)
    }
}

fn params(common_name: &str, names: Vec<String>, days: Days) -> Result<CertificateParams> {
    let after = |days: i64| {
        let seconds = jiff::Timestamp::now().as_second() + days * 86_400;
        rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(seconds.unsigned_abs())
    };
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    (params.not_before, params.not_after) = (after(days.start) - Duration::from_mins(5), after(days.end));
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
    let verifier = client_ca.map(|ca| client_verifier(dir, ca)).transpose()?;
    acceptor_with(dir, identity, verifier.unwrap_or_else(WebPkiClientVerifier::no_client_auth))
}

pub fn client_verifier(dir: &LabDir, ca: &str) -> Result<Arc<dyn ClientCertVerifier>> {
    Ok(WebPkiClientVerifier::builder_with_provider(roots(dir, ca)?.into(), crypto()).build()?)
}

pub fn acceptor_with(dir: &LabDir, identity: &str, verifier: Arc<dyn ClientCertVerifier>) -> Result<TlsAcceptor> {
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
