//! A server's certificate is accepted exactly when kubectl accepts it.

use std::process::Stdio;

use rcgen::{
    BasicConstraints, CertificateParams, CustomExtension, ExtendedKeyUsagePurpose, GeneralSubtree, IsCa,
    KeyUsagePurpose, NameConstraints,
};
use serde_json::json;

use super::servers::{Certificate, Server, as_ca};
use super::{kubeconfig_of, kubectl_lists_nodes, quorate_lists_nodes, tool};
use crate::harness::{Running, User, free_port};

type Change = fn(&mut CertificateParams);

const PLAIN: Change = |_| {};
const EXPIRED: Change = |it| it.not_after = rcgen::date_time_ymd(2020, 1, 1);
const EARLY: Change = |it| it.not_before = rcgen::date_time_ymd(3000, 1, 1);
const OTHER_NAME: Change = |it| it.subject_alt_names = vec![rcgen::SanType::DnsName("other.test".try_into().unwrap())];
const FOR_CLIENTS: Change = |it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
const UNKNOWN_EXTENSION: Change = |it| {
    it.custom_extensions = vec![CustomExtension::from_oid_content(&[1, 2, 3, 4], vec![5, 0])];
    it.custom_extensions[0].set_criticality(true);
};

fn ca(name: &str, issuer: Option<&Certificate>, change: Change) -> Certificate {
    Certificate::new(name, issuer, |params| {
        as_ca(params);
        change(params);
    })
}

fn leaf(issuer: &Certificate) -> Certificate {
    Certificate::new("server", Some(issuer), PLAIN)
}

fn v1_ca() -> Certificate {
    let root = ca("root", None, PLAIN);
    root.clone().in_v1(&root.key)
}

#[test]
fn a_certificate_is_accepted_exactly_when_kubectl_accepts_it() {
    let mut wrong = Vec::new();
    // Without a root, verification is off. `refusal` is a part of our message.
    let mut case = |name: &str, root: Option<&Certificate>, chain: &[&Certificate], refusal: Option<&str>| {
        let (user, server) = (User::new(), Server::refusing(chain));
        let mut cluster =
            json!({"server": format!("https://127.0.0.1:{}", server.port), "tls-server-name": "api.test"});
        match root {
            Some(root) => cluster["certificate-authority"] = user.write("ca.crt", &root.pem()).into(),
            None => cluster["insecure-skip-tls-verify"] = true.into(),
        }
        user.write(".kube/config", &kubeconfig_of(cluster, json!({"token": "t"})));
        kubectl_lists_nodes(&user);
        assert_eq!(server.take_requests().is_empty(), refusal.is_some(), "kubectl, with {name}");
        let said = quorate_lists_nodes(&user).unwrap_err();
        if server.take_requests().is_empty() != refusal.is_some() || !said.contains(refusal.unwrap_or_default()) {
            wrong.push(format!("{name}: {said}"));
        }
    };
    let (root, old) = (ca("root", None, PLAIN), v1_ca());
    let (middle, v1_server) = (ca("middle", Some(&root), PLAIN), leaf(&root).in_v1(&root.key));
    case("a chain", Some(&root), &[&leaf(&middle), &middle], None);
    case("a v1 CA", Some(&old), &[&leaf(&old), &old], None);
    case("the CA itself", Some(&root), &[&root], None);
    case("a CA below the CA", Some(&root), &[&middle], None);
    case("a CA two below the CA", Some(&root), &[&ca("server", Some(&middle), PLAIN), &middle], None);
    let pinned = leaf(&root);
    case("a trusted leaf", Some(&pinned), &[&pinned], None);
    case("a v1 server, unverified", None, &[&v1_server], None);

    case("a v1 server", Some(&root), &[&v1_server], Some("cannot name a host"));
    let (stranger, v1_middle) = (ca("root", None, PLAIN), middle.clone().in_v1(&root.key));
    case("another CA with that name", Some(&root), &[&stranger], Some("not signed by"));
    case(
        "a CA below another CA",
        Some(&root),
        &[&ca("server", Some(&stranger), PLAIN), &stranger],
        Some("not signed by"),
    );
    case("a v1 intermediate", Some(&root), &[&leaf(&middle), &v1_middle], Some("not allowed to sign"));
    case(
        "a leaf as intermediate",
        Some(&root),
        &[&ca("x", Some(&pinned), PLAIN), &pinned],
        Some("not allowed to sign"),
    );
    let mut without_key = root.clone();
    without_key.key = stranger.key.clone();
    case("the CA without its key", Some(&root), &[&without_key], Some("TLS with"));
    for (change, refusal) in [
        (EXPIRED, "expired at 2020"),
        (EARLY, "not valid until"),
        (OTHER_NAME, "not valid for name"),
        (FOR_CLIENTS, "serverAuth"),
        (UNKNOWN_EXTENSION, "critical extension"),
    ] {
        let own = ca("root", None, change);
        case("the CA itself, flawed", Some(&own), &[&own], Some(refusal));
        case("a flawed CA below the CA", Some(&root), &[&ca("server", Some(&root), change)], Some(refusal));
    }
    let elsewhere: Change = |it| {
        let permitted_subtrees = vec![GeneralSubtree::DnsName("other.test".into())];
        it.name_constraints = Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
    };
    for (change, refusal) in [
        (EXPIRED, "expired at 2020"),
        (FOR_CLIENTS, "serverAuth"),
        (|it| it.is_ca = IsCa::ExplicitNoCa, "not allowed to sign"),
        (|it| it.key_usages = vec![KeyUsagePurpose::DigitalSignature], "not allowed to sign"),
        (|it| it.is_ca = IsCa::Ca(BasicConstraints::Constrained(0)), "that many CAs"),
        (elsewhere, "TLS with"),
    ] {
        let root = ca("root", None, change);
        let middle = ca("middle", Some(&root), PLAIN);
        case("a leaf of a flawed root", Some(&root), &[&leaf(&middle), &middle], Some(refusal));
        case("a CA of a flawed root", Some(&root), &[&ca("server", Some(&middle), PLAIN), &middle], Some(refusal));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn etcd_is_read_with_a_v1_ca_a_v1_client_and_a_ca_as_its_own_certificate() {
    let (user, root) = (User::new(), v1_ca());
    let (server, client) = (ca("etcd", Some(&root), PLAIN), leaf(&root).in_v1(&root.key));
    for (name, certificate) in [("ca", &root), ("server", &server), ("client", &client)] {
        user.write(&format!("{name}.crt"), &certificate.pem());
        user.write(&format!("{name}.key"), &certificate.key);
    }
    let (url, peer) = (format!("https://127.0.0.1:{}", free_port()), format!("http://127.0.0.1:{}", free_port()));
    let flags = format!(
        "--listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls {peer} --unsafe-no-fsync \
         --initial-advertise-peer-urls {peer} --initial-cluster default={peer} \
         --cert-file server.crt --key-file server.key --trusted-ca-file ca.crt --client-cert-auth"
    );
    let _etcd = Running(tool(&user, "etcd").args(flags.split(' ')).stderr(Stdio::null()).spawn().unwrap());
    let status = |key| {
        format!("status etcd --etcd-endpoints {url} --etcd-cacert ca.crt --etcd-cert client.crt --etcd-key {key}")
    };
    user.eventually(&status("client.key").split(' ').collect::<Vec<_>>(), |it| it["clusters"][0]["quorum"] == "held");
    let mixed = user.run(&status("server.key").split(' ').collect::<Vec<_>>());
    assert!(mixed.code == 2 && mixed.err.contains("not the key of the client certificate"), "{}", mixed.err);
}
