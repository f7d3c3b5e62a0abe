//! The proxy is chosen as kubectl chooses it.

use serde_json::json;

use super::servers::{Certificate, Server};
use super::{kubeconfig_of, kubectl_lists_nodes, quorate_lists_nodes};
use crate::harness::{User, assert_holds};

#[test]
fn a_proxy_is_used_exactly_when_kubectl_uses_it() {
    let mut wrong = Vec::new();
    // 0.0.0.0 leads to this machine without counting as loopback.
    for (server, variables, is_proxied) in [
        ("https://0.0.0.0", "HTTPS_PROXY=http://PROXY", true),
        ("https://0.0.0.0", "HTTPS_PROXY= https_proxy=PROXY", true),
        ("https://0.0.0.0", "HTTP_PROXY=http://PROXY ALL_PROXY=http://PROXY", false),
        ("https://0.0.0.0", "HTTPS_PROXY=http://PROXY NO_PROXY=example.test,", true),
        ("https://0.0.0.0", "HTTPS_PROXY=http://PROXY no_proxy=.svc,0.0.0.0/8,", false),
        ("https://0.0.0.0", "HTTPS_PROXY=http://PROXY NO_PROXY=0.0.0.0:1", true),
        ("https://0.0.0.0", "HTTPS_PROXY=http://PROXY NO_PROXY=*", false),
        ("https://127.0.0.1", "HTTPS_PROXY=http://PROXY", false),
        ("https://localhost", "HTTPS_PROXY=http://PROXY", false),
        ("https://127.0.0.1", "proxy-url=http://PROXY NO_PROXY=*", true),
        ("http://0.0.0.0", "HTTP_PROXY=http://me:word@PROXY", true),
        ("http://0.0.0.0", "HTTPS_PROXY=http://PROXY", false),
    ] {
        let certificate = Certificate::new("server", None, |_| {});
        let chain = if server.starts_with("https") { vec![&certificate] } else { vec![] };
        let (direct, proxy, mut user) = (Server::refusing(&chain), Server::refusing(&[]), User::new());
        let mut cluster = json!({"server": format!("{server}:{}", direct.port), "insecure-skip-tls-verify": true});
        for (name, value) in variables.split(' ').filter_map(|pair| pair.split_once('=')) {
            let value = value.replace("PROXY", &format!("127.0.0.1:{}", proxy.port));
            match name {
                "proxy-url" => cluster[name] = value.into(),
                _ => user = user.with(name, &value),
            }
        }
        user.write(".kube/config", &kubeconfig_of(cluster, json!({"token": "s3cret"})));
        // Where the request went, whether as a tunnel, and with which passwords.
        let seen = || {
            let (proxied, direct) = (proxy.take_requests().concat(), direct.take_requests().concat());
            let has = |part| proxied.contains(part) || direct.contains(part);
            [
                !proxied.is_empty(),
                !direct.is_empty(),
                has("CONNECT "),
                has("GET http://"),
                has("bWU6d29yZA"),
                has("s3cret"),
            ]
        };
        kubectl_lists_nodes(&user);
        let expected = seen();
        assert_eq!(expected[..2], [is_proxied, !is_proxied], "kubectl, with {server} {variables}");
        let said = quorate_lists_nodes(&user).unwrap_err();
        if seen() != expected {
            wrong.push(format!("{server} {variables}: {said}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_proxy_that_fails_is_not_taken_for_the_api_server() {
    let said = |cluster| {
        let user = User::new();
        user.write(".kube/config", &kubeconfig_of(cluster, json!({})));
        user.run(&["doctor"]).out
    };
    for code in [404, 502] {
        let front = Server::start(&[], move |_| (code, "<html>nginx</html>".into()));
        let report = said(json!({"server": format!("127.0.0.1:{}", front.port)}));
        assert_holds(&report, &[&format!("in front of the API server answered {code}")]);
    }
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, user) = (silent.local_addr().unwrap(), User::new());
    let cluster = json!({"server": "https://127.0.0.1:1", "proxy-url": format!("http://{address}")});
    user.write(".kube/config", &kubeconfig_of(cluster, json!({})));
    user.console(&[]).line(&[&format!("the proxy {address} does not connect us"), "has not answered"]);
}
