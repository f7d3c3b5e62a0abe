//! Small HTTP servers on loopback, and their certificates.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, SigningKey};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use x509_parser::der_parser::asn1_rs::{Any, FromDer};

#[derive(Clone)]
pub struct Certificate {
    pub der: Vec<u8>,
    pub key: String,
    params: CertificateParams,
}

pub fn as_ca(params: &mut CertificateParams) {
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
}

impl Certificate {
    /// For 127.0.0.1 and `api.test`. Without an issuer it is self-signed.
    pub fn new(name: &str, issuer: Option<&Self>, change: impl FnOnce(&mut CertificateParams)) -> Self {
        let mut params = CertificateParams::new(["127.0.0.1".into(), "api.test".into()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        change(&mut params);
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let signed = match issuer {
            Some(it) => params.signed_by(&key, &Issuer::from_params(&it.params, KeyPair::from_pem(&it.key).unwrap())),
            None => params.self_signed(&key),
        };
        Self { der: signed.unwrap().der().to_vec(), key: key.serialize_pem(), params }
    }

    /// The same without its version and extensions, signed again with that key.
    pub fn in_v1(self, issuer_key: &str) -> Self {
        let parts = elements(&self.der);
        let signed = wrap(0x30, &elements(parts[0])[1..7].concat());
        let signature = KeyPair::from_pem(issuer_key).unwrap().sign(&signed).unwrap();
        let signature = wrap(3, &[&[0], &signature[..]].concat());
        Self { der: wrap(0x30, &[&signed, parts[1], &signature].concat()), ..self }
    }

    pub fn pem(&self) -> String {
        format!("-----BEGIN CERTIFICATE-----\n{}-----END CERTIFICATE-----\n", wrapped(&self.der, ""))
    }
}

/// Base64 in lines.
pub fn wrapped(bytes: &[u8], indent: &str) -> String {
    bytes.chunks(48).map(|line| format!("{indent}{}\n", BASE64_STANDARD.encode(line))).collect()
}

fn elements(sequence: &[u8]) -> Vec<&[u8]> {
    let mut rest = Any::from_der(sequence).unwrap().1.data;
    std::iter::from_fn(|| rest.split_off(..rest.len() - Any::from_der(rest).ok()?.0.len())).collect()
}

fn wrap(tag: u8, content: &[u8]) -> Vec<u8> {
    let head = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, length @ ..128] => vec![tag, length],
        [0, length] => vec![tag, 0x81, length],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [&head, content].concat()
}

pub struct Server {
    pub port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

impl Server {
    /// With TLS unless the chain is empty. `answer` gets the whole request, and gives a status and a body.
    pub fn start(chain: &[&Certificate], answer: impl Fn(&str) -> (u16, String) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let shared = Arc::new((tls(chain), answer, server.requests.clone()));
        std::thread::spawn(move || {
            for (tcp, shared) in listener.incoming().flatten().zip(std::iter::repeat(shared)) {
                std::thread::spawn(move || {
                    let (tls, answer, requests) = &*shared;
                    let mut stream: Box<dyn Stream> = match tls.clone() {
                        Some(tls) => Box::new(rustls::StreamOwned::new(rustls::ServerConnection::new(tls).ok()?, tcp)),
                        None => Box::new(tcp),
                    };
                    let request = read_request(&mut stream)?;
                    requests.lock().unwrap().push(request.clone());
                    let (code, body) = answer(&request);
                    let head = format!(
                        "Connection: close\r\nContent-Type: application/json\r\nContent-Length: {}",
                        body.len()
                    );
                    stream.write_all(format!("HTTP/1.1 {code} -\r\n{head}\r\n\r\n{body}").as_bytes()).ok()
                });
            }
        });
        server
    }

    pub fn refusing(chain: &[&Certificate]) -> Self {
        Self::start(chain, |_| (403, String::new()))
    }

    /// Those since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn tls(chain: &[&Certificate]) -> Option<Arc<rustls::ServerConfig>> {
    #[expect(deprecated, reason = "loopback needs no post-quantum key exchange")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let key = KeyPair::from_pem(&chain.first()?.key).unwrap().serialize_der();
    let key = provider.key_provider.load_private_key(key.try_into().unwrap()).unwrap();
    let identity = CertifiedKey::new(chain.iter().map(|it| it.der.clone().into()).collect(), key);
    let builder = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    Some(Arc::new(builder.with_no_client_auth().with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))))
}

fn read_request(stream: impl Read) -> Option<String> {
    let (mut reader, mut request) = (BufReader::new(stream), String::new());
    while !request.ends_with("\r\n\r\n") {
        reader.read_line(&mut request).ok().filter(|bytes| *bytes > 0)?;
    }
    let length = request.to_lowercase().lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut request).ok()?;
    Some(request)
}
