//! Where an etcd member or an API server listens.

use std::net::IpAddr;

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    /// Always `scheme://host:port`, so that equal addresses have equal URLs.
    pub url: String,
    pub tls: bool,
    pub host: String,
    pub port: u16,
}

impl Address {
    /// As in etcdctl, the scheme may be left out; `tls` then decides.
    pub fn parse(text: &str, tls: bool) -> Result<Self, &'static str> {
        let (tls, rest) = match text.trim().split_once("://") {
            Some(("https", rest)) => (true, rest),
            Some(("http", rest)) => (false, rest),
            Some(_) => return Err("only http and https are supported"),
            None => (tls, text.trim()),
        };
        let authority: http::uri::Authority = rest.trim_end_matches('/').parse().map_err(|_| "it is not HOST:PORT")?;
        let host = authority.host().to_ascii_lowercase();
        let port = match authority.port_u16() {
            _ if host.is_empty() || rest.contains('@') => return Err("it is not HOST:PORT"),
            Some(port) => port,
            None if authority.as_str().len() == host.len() => 2379,
            None => return Err("its port is not a number up to 65535"),
        };
        let url = format!("{}://{host}:{port}", if tls { "https" } else { "http" });
        Ok(Self { url, tls, host: host.trim_matches(['[', ']']).to_owned(), port })
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
    }
}
