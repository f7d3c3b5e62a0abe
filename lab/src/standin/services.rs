//! What every running pod answers: admission reviews, and an aggregated API.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::BodyExt;
use hyper::{Request, Response, StatusCode, body::Incoming};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};
use serde_json::{Value, json};

use crate::dir::LabDir;
use crate::http::{self, Body};
use crate::network::Network;
use crate::pki;

/// On any other port, a pod is a webhook.
pub const METRICS_PORT: u16 = 4443;

/// Of the webhooks, and of the aggregated API.
pub fn addresses(network: &Network) -> [SocketAddr; 2] {
    [61, 62].map(|port| network.shop_node().at(network.outside(0, port).port()))
}

pub async fn start(dir: &LabDir, network: &Network) -> Result<()> {
    let ([webhooks, metrics], tls) = (addresses(network), pki::acceptor(dir, "stand-in", None)?);
    http::listen(webhooks, async move |stream| http::serve(stream, &tls, review).await).await?;
    let (dir, strict) = (dir.clone(), pki::client_verifier(dir, "front-proxy-ca")?);
    http::listen(metrics, async move |stream| {
        let verifier = Arc::new(Lenient { strict: strict.clone(), is_trusted: AtomicBool::new(false) });
        if let Ok(tls) = pki::acceptor_with(&dir, "stand-in", verifier.clone()) {
            http::serve(stream, &tls, async |request| discovery(&request, verifier.is_trusted.load(Ordering::Relaxed)))
                .await;
        }
    })
    .await
}

/// The path says how it behaves.
async fn review(request: Request<Incoming>) -> Response<Body> {
    let path = request.uri().path().to_owned();
    let content = request.into_body().collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let review: Value = serde_json::from_slice(&content).unwrap_or_default();
    let mut response = json!({"uid": review["request"]["uid"], "allowed": path != "/deny"});
    match path.as_str() {
        "/hang" => std::future::pending().await,
        "/slow" => tokio::time::sleep(Duration::from_secs(4)).await,
        "/stamp-template" => {
            let stamp = json!({"stamp": fastrand::u32(..).to_string()});
            let patch = json!([{"op": "add", "path": "/spec/template/metadata/annotations", "value": stamp}]);
            (response["patchType"], response["patch"]) =
                ("JSONPatch".into(), BASE64_STANDARD.encode(patch.to_string()).into());
        }
        _ => {}
    }
    http::json(
        StatusCode::OK,
        &json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
    )
}

fn discovery(request: &Request<Incoming>, is_trusted: bool) -> Response<Body> {
    let nodes =
        json!({"name": "nodes", "singularName": "", "namespaced": false, "kind": "NodeMetrics", "verbs": ["get"]});
    let version = request.uri().path().strip_prefix("/apis/").filter(|rest| rest.matches('/').count() == 1);
    match version {
        _ if !is_trusted => http::text(StatusCode::UNAUTHORIZED, "Unauthorized"),
        Some(version) => http::json(
            StatusCode::OK,
            &json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": version, "resources": [nodes]}),
        ),
        None => http::text(StatusCode::NOT_FOUND, "404 page not found"),
    }
}

/// Like a Kubernetes server, it finishes the handshake with any certificate, so that a bad one gets a 401.
#[derive(Debug)]
struct Lenient {
    strict: Arc<dyn ClientCertVerifier>,
    is_trusted: AtomicBool,
}

impl ClientCertVerifier for Lenient {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer,
        rest: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.is_trusted.store(self.strict.verify_client_cert(leaf, rest, now).is_ok(), Ordering::Relaxed);
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.strict.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.strict.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.strict.supported_verify_schemes()
    }
}
