//! Stands in for an admission webhook in a pod: it allows everything, as long as pods can be reached.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use http_body_util::BodyExt;
use hyper::{Request, Response, StatusCode, body::Incoming};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::confd::Confd;
use crate::api::Api;
use crate::http::{self, Body};
use crate::{journal, objects};

const ROUTE_CHECK: Duration = Duration::from_millis(100);

pub struct Webhook {
    answering: watch::Sender<bool>,
    /// Only during pi-day. Otherwise an edit that drops the routes would block the edit that brings them back.
    needs_routes: Cell<bool>,
}

impl Webhook {
    pub async fn start(address: SocketAddr, tls: TlsAcceptor) -> Result<Rc<Self>> {
        let webhook = Rc::new(Self { answering: watch::Sender::new(true), needs_routes: Cell::new(false) });
        let shared = webhook.clone();
        let serve = async move |stream| http::serve(stream, &tls, async |request| shared.review(request).await).await;
        http::listen(address, serve).await?;
        Ok(webhook)
    }

    pub fn is_answering(&self) -> bool {
        *self.answering.borrow()
    }

    pub fn set_needs_routes(&self, needs_routes: bool) {
        self.needs_routes.set(needs_routes);
        if !needs_routes {
            self.answering.send_replace(true);
        }
    }

    pub async fn follow_routes(self: Rc<Self>, confd: Rc<Confd>, api: Api) {
        loop {
            tokio::time::sleep(ROUTE_CHECK).await;
            if !self.needs_routes.get() {
                continue;
            }
            let routed = confd.reach().await.values().any(|learned| !learned.is_empty());
            if !routed && self.is_answering() && self.needs_routes.get() {
                // The last writes that get through.
                for event in objects::cluster::outage_events() {
                    api.apply(&event).await.unwrap_or_else(|error| journal::note(format!("{error:#}")));
                }
            }
            let answering = routed || !self.needs_routes.get();
            if self.answering.send_replace(answering) != answering {
                journal::note(if answering { "the webhook answers again" } else { "the webhook is cut off" });
            }
        }
    }

    async fn review(&self, request: Request<Incoming>) -> Response<Body> {
        let content = request.into_body().collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        let Ok(review) = serde_json::from_slice::<Value>(&content) else {
            return http::text(StatusCode::BAD_REQUEST, "expected an AdmissionReview\n");
        };
        // The sender lives in `self`, so this cannot fail.
        let _ = self.answering.subscribe().wait_for(|&answering| answering).await;
        let verdict = json!({
            "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
            "response": {"uid": review["request"]["uid"], "allowed": true},
        });
        http::json(StatusCode::OK, &verdict)
    }
}
