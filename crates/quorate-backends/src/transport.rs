//! Names the real cause of a failed connection, which libraries bury at the end of an error chain.

use std::error::Error;
use std::io;

use quorate_core::model::{Failure, Problem};

fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(inner) => Some(inner as &dyn Error),
        None => (*error).source(),
    })
}

/// The first error of that type in the chain.
pub fn find<'a, E: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a E> {
    chain(error).find_map(|error| error.downcast_ref())
}

pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    chain(error).last().map(ToString::to_string).unwrap_or_default()
}

/// `who` is the other side, such as `the API server`; `tls_settings` says where its certificates are configured.
pub fn failure(error: &(dyn Error + 'static), who: &str, tls_settings: &str) -> Failure {
    // Our own layers, the read-only fence and the tunnel, have said it already.
    if let Some(own) = find::<Failure>(error) {
        return own.clone();
    }
    if let Some(tls) = find::<rustls::Error>(error) {
        let detail = format!("TLS with {who} failed: {}", explain(tls));
        return Failure::new(Problem::Tls, detail, format!("Check {tls_settings}."));
    }
    // HTTP/2 does not give its I/O error as a source.
    let io_errors =
        chain(error).filter_map(|it| it.downcast_ref().or_else(|| it.downcast_ref::<h2::Error>()?.get_io()));
    let kinds: Vec<_> = io_errors.map(io::Error::kind).collect();
    let is = |kind| kinds.contains(&kind);
    let is_http_timeout = chain(error).filter_map(|it| it.downcast_ref()).any(hyper::Error::is_timeout);
    let check = "Check that it is running, and that this machine can reach it.";
    if is(io::ErrorKind::ConnectionRefused) {
        Failure::new(Problem::Refused, format!("{who} refuses connections"), check)
    } else if is(io::ErrorKind::TimedOut) || is_http_timeout {
        Failure::new(Problem::TimedOut, format!("{who} did not answer in time"), check)
    } else if is(io::ErrorKind::UnexpectedEof) || is(io::ErrorKind::ConnectionReset) {
        Failure::new(Problem::Unreachable, format!("the connection to {who} was closed"), check)
    } else {
        Failure::new(Problem::Unreachable, format!("{who} is unreachable: {}", root_cause(error)), check)
    }
}

pub fn too_slow(who: &str, limit: std::time::Duration) -> Failure {
    let detail = format!("{who} did not answer in {} s", limit.as_secs());
    Failure::new(Problem::TimedOut, detail, "Check that it can be reached.")
}

pub fn explain(error: &rustls::Error) -> String {
    use rustls::{AlertDescription as Alert, CertificateError as Certificate, Error as Tls};
    match error {
        Tls::InvalidCertificate(Certificate::Other(reason)) => reason.to_string(),
        Tls::InvalidCertificate(Certificate::UnknownIssuer | Certificate::BadSignature) => {
            "its certificate is not signed by the CA we were given".into()
        }
        Tls::AlertReceived(Alert::CertificateRequired) => "it requires a client certificate".into(),
        Tls::AlertReceived(Alert::BadCertificate | Alert::UnknownCA | Alert::CertificateExpired) => {
            "it refused our client certificate, which is missing, expired or from another CA".into()
        }
        Tls::InvalidMessage(_) => "it does not speak TLS; try http://".into(),
        _ => error.to_string(),
    }
}
