//! Which proxy a connection goes through, by kubectl's rules.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri};
use ipnet::IpNet;
use quorate_core::model::{Failure, invalid};

#[derive(Clone)]
pub struct Proxy {
    /// Always `scheme://host:port`.
    pub url: Uri,
    pub login: Option<(String, String)>,
}

impl Proxy {
    /// The error does not quote the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or(("http", text.trim()));
        let scheme = scheme.to_ascii_lowercase();
        let default_port = match scheme.as_str() {
            "http" => 80,
            "https" => 443,
            "socks5" | "socks5h" => 1080,
            _ => return Err("must begin with http://, https:// or socks5://"),
        };
        let authority = rest.split('/').next().unwrap_or_default();
        let (login, address) = authority.rsplit_once('@').map_or((None, authority), |(login, it)| (Some(login), it));
        let decoded = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = login.map(|it| it.split_once(':').unwrap_or((it, "")));
        let has_port = address.rsplit(']').next().is_some_and(|end| end.contains(':'));
        let port = if has_port { String::new() } else { format!(":{default_port}") };
        let url = format!("{scheme}://{address}{port}").parse().ok();
        let url = url.filter(|url: &Uri| url.port_u16().is_some() && url.host() != Some(""));
        Ok(Self {
            url: url.ok_or("is not a URL such as http://HOST:3128")?,
            login: login.map(|(user, password)| (decoded(user), decoded(password))),
        })
    }

    /// A kubeconfig's `proxy-url` comes before this, and has no exceptions.
    pub fn from_environment(server: &Uri) -> Result<Option<Self>, Failure> {
        let variable = |name: &str| {
            let names = [name.to_owned(), name.to_ascii_lowercase()];
            names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
        };
        let name = if server.scheme_str() == Some("https") { "HTTPS_PROXY" } else { "HTTP_PROXY" };
        let proxy = variable(name).filter(|_| !is_direct(server, &variable("NO_PROXY").unwrap_or_default()));
        let unusable = |why| invalid(format!("{name} {why}"), "Correct it, or unset it.");
        proxy.map(|text| Self::parse(&text).map_err(unusable)).transpose()
    }

    pub fn is_socks(&self) -> bool {
        self.url.scheme_str().is_some_and(|scheme| scheme.starts_with("socks"))
    }

    pub fn address(&self) -> &str {
        self.url.authority().map_or("", |authority| authority.as_str())
    }

    /// The value of `Proxy-Authorization`.
    pub fn authorization(&self) -> Option<HeaderValue> {
        let (user, password) = self.login.as_ref()?;
        format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))).parse().ok()
    }
}

fn is_direct(server: &Uri, no_proxy: &str) -> bool {
    let address = |text: &str| text.trim_matches(['[', ']']).parse().ok().map(|ip: IpAddr| ip.to_canonical());
    let host = server.host().unwrap_or_default().to_ascii_lowercase();
    let port = server.port_u16().unwrap_or(if server.scheme_str() == Some("https") { 443 } else { 80 }).to_string();
    let ip = address(&host);
    let matches = |entry: &str| {
        if let Ok(network) = entry.parse::<IpNet>() {
            return ip.is_some_and(|ip| network.contains(&ip));
        }
        let (name, only_port) = entry.rsplit_once(':').filter(|_| address(entry).is_none()).unwrap_or((entry, ""));
        let is_host = match (ip, name.strip_prefix("*.").or(name.strip_prefix('.'))) {
            (Some(_), _) => address(name) == ip,
            (None, Some(domain)) => host.ends_with(&format!(".{domain}")),
            (None, None) => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
        };
        entry == "*" || (is_host && (only_port.is_empty() || only_port == port))
    };
    host == "localhost"
        || ip.is_some_and(|ip| ip.is_loopback())
        || no_proxy.to_ascii_lowercase().split(',').map(str::trim).any(matches)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_matched_as_in_go() {
        for (server, direct, proxied) in [
            (
                "https://API.example.com:6443",
                &["*", "example.com", ".example.com", "*.example.com", "x, api.example.com ,", "EXAMPLE.com:6443"][..],
                &["", ",", "ample.com", ".api.example.com", "example.com:443", "10.0.0.0/8", ":6443"][..],
            ),
            ("https://example.com", &["example.com:443"], &[".example.com", "*.example.com", "example.com:80"]),
            (
                "http://10.1.2.3",
                &["10.0.0.0/8", "10.1.2.3", "10.1.2.3:80"],
                &["2.3", "10.1.2.4", "10.1.2.3:443", "::/0"],
            ),
            ("https://[fd00::1]:6443", &["fd00::/8", "fd00:0::1", "[fd00::1]:6443"], &["[fd00::1]:1", "fd00::2"]),
            ("https://localhost:6443", &[""], &[]),
            ("https://127.8.0.1", &[""], &[]),
            ("https://[::1]", &[""], &[]),
        ] {
            for entry in direct.iter().chain(proxied) {
                assert_eq!(is_direct(&server.parse().unwrap(), entry), direct.contains(entry), "{server} {entry}");
            }
        }
    }

    #[test]
    fn a_proxy_gets_its_default_scheme_and_port() {
        let url = |text| Proxy::parse(text).map(|proxy| proxy.url.to_string()).ok();
        assert_eq!(url("proxy:3128").unwrap(), "http://proxy:3128/");
        assert_eq!(url("SOCKS5://me:p%40ss@[::1]/").unwrap(), "socks5://[::1]:1080/");
        assert_eq!(Proxy::parse("http://me:p%40ss@proxy").unwrap().login, Some(("me".into(), "p@ss".into())));
        assert_eq!(
            [url("ftp://proxy"), url("http://"), url("http://proxy:port"), url("a b")],
            [None, None, None, None]
        );
    }
}
