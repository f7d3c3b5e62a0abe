//! Single requests on connections of their own, to the kubeconfig's address or to one API server behind it.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use quorate_core::model::{Failure, Time};
use quorate_core::sources::api_servers::{Certificate, CertificateRole};
use rustls::pki_types::CertificateDer;
use x509_parser::prelude::X509Certificate;

use super::Api;
use super::api::Answer;
use super::client::Clients;
use super::login::Connector;
use crate::tls::{Presented, Trust};

pub struct Direct {
    api: Api,
    /// `None` for the kubeconfig's own.
    address: Option<String>,
    /// With the login that they were made for.
    clients: Mutex<Option<(Arc<Connector>, Clients)>>,
    presented: Presented,
}

impl Direct {
    pub fn new(api: Api, address: Option<String>) -> Self {
        Self { api, address, clients: Mutex::default(), presented: Presented::default() }
    }

    /// At the kubeconfig's address each request has a new connection, so a balancer may pick any server.
    pub async fn get(&self, path: &str, limit: Duration) -> Result<Answer, Failure> {
        let connector = self.api.login().await?.connector;
        let clients = {
            let mut known = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
            let clients = match known.take().filter(|(own, _)| Arc::ptr_eq(own, &connector)) {
                Some((_, clients)) => clients,
                None => connector.observed(self.address.as_deref(), self.presented.clone())?,
            };
            known.insert((connector, clients)).1.clone()
        };
        Answer::get(if self.address.is_some() { &clients.requests } else { &clients.streams }, path, "*/*", limit).await
    }

    /// Those of the last handshake. Of a server that was not accepted, only if our CA has issued its certificate.
    pub fn certificates(&self, is_accepted: bool) -> Vec<Certificate> {
        let connector = self
            .clients
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .as_ref()
            .map(|(connector, _)| connector.clone());
        let (Some(connector), Some(presented)) = (connector, self.presented.last()) else { return Vec::new() };
        let Some(serving) = parse(&presented) else { return Vec::new() };
        let roots = if let Trust::Roots(roots) = &connector.trust { &roots[..] } else { &[] };
        let issuers =
            roots.iter().filter_map(parse).filter(|root| root.subject().as_raw() == serving.issuer().as_raw());
        let authority = issuers.max_by_key(|root| root.validity().not_after);
        let client =
            connector.identity.as_ref().and_then(|it| parse(it.cert.first()?)).filter(|_| self.address.is_none());
        let serving = Some(serving).filter(|_| is_accepted || authority.is_some());
        let dated = |(role, certificate): (_, Option<X509Certificate>)| {
            let validity = certificate?.validity().clone();
            Some(Certificate {
                role,
                from: Time::from_second(validity.not_before.timestamp()).ok()?,
                until: Time::from_second(validity.not_after.timestamp()).ok()?,
            })
        };
        [
            (CertificateRole::Serving, serving),
            (CertificateRole::Authority, authority),
            (CertificateRole::Client, client),
        ]
        .into_iter()
        .filter_map(dated)
        .collect()
    }
}

fn parse<'a>(der: &'a CertificateDer) -> Option<X509Certificate<'a>> {
    x509_parser::parse_x509_certificate(der).ok().map(|(_, parsed)| parsed)
}
