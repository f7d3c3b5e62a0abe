//! Kubeconfigs as people and their tools write them.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::DnType;

use super::servers::{Certificate, wrapped};
use super::{kubeconfig, kubectl_lists_nodes, quorate_lists_nodes};
use crate::harness::{Lab, User};

/// In `cluster` and `login`, SERVER, CA and TOKEN stand for the lab's, and `;` begins a line.
fn user_with(lab: &Lab, cluster: &str, login: &str) -> User {
    let (user, original) = (User::new(), std::fs::read_to_string(lab.fact("/kubeconfig")).unwrap());
    let value = |key: &str| original.lines().find_map(|line| line.trim().strip_prefix(key)).unwrap().trim_matches('"');
    let ca = std::fs::read(lab.path("pki/ca.crt")).unwrap();
    let text = format!(
        "current-context: it\ncontexts:\n- name: it\n  context: {{cluster: it, user: it, namespace: ''}}\n- name: unfinished\n  \
         context: {{}}\nclusters:\n- name: it\n  cluster:;{cluster}\nusers:\n- name: it\n  user:;{login}\n"
    );
    let text =
        (text.replace(';', "\n    ").replace("SERVER", value("server: https://")).replace("TOKEN", value("token: ")))
            .replace(" WRAPPED", &format!(" |\n{}", wrapped(&ca, "      ")))
            .replace(" CA\n", &format!(" {}\n", BASE64_STANDARD.encode(&ca)));
    user.write(".kube/config", &text);
    user.write(".kube/token", &format!("{}\r\n", value("token: ")));
    std::fs::write(user.path(".kube/ca.crt"), ca).unwrap();
    user
}

const CLUSTER: &str = "server: https://SERVER;certificate-authority-data: CA";
const PLUGIN: &str = "exec:;  apiVersion: client.authentication.k8s.io/v1;  interactiveMode: Never;  command: ";

pub fn every_form_that_kubectl_reads_is_read(lab: &Lab) {
    let mut wrong = Vec::new();
    let mut check = |name: &str, user: &User| {
        assert!(kubectl_lists_nodes(user), "kubectl, with {name}");
        wrong.extend(quorate_lists_nodes(user).err().map(|said| format!("{name}: {said}")));
    };
    for (cluster, login) in [
        (CLUSTER, "tokenFile: token"),
        (CLUSTER, "token: old;tokenFile: token"),
        (CLUSTER, "token: TOKEN;tokenFile: '';client-certificate: '';client-key: '';client-key-data: '';as: ''"),
        (CLUSTER, "token: old;token: TOKEN"),
        (CLUSTER, &format!("token: TOKEN;{PLUGIN}absent")),
        ("server: https://SERVER;certificate-authority: ca.crt;certificate-authority-data: ''", "token: TOKEN"),
        ("server: https://SERVER;certificate-authority: ca.crt;tls-server-name: '';proxy-url: ''", "token: TOKEN"),
        ("server: https://SERVER/;certificate-authority-data: WRAPPED", "token: TOKEN"),
    ] {
        check(&format!("{cluster} {login}"), &user_with(lab, cluster, login));
    }

    let user = user_with(lab, CLUSTER, "token: TOKEN");
    let yaml = std::fs::read_to_string(user.path(".kube/config")).unwrap().replace('\n', "\r\n");
    let utf16: Vec<_> = format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    std::fs::write(user.path(".kube/config"), utf16).unwrap();
    check("UTF-16", &user);
    user.write(".kube/config", &format!("{},}}", kubeconfig(lab).to_string().strip_suffix('}').unwrap()));
    check("JSON with a trailing comma", &user);

    let user = user_with(lab, CLUSTER, &format!("client-certificate: me.crt;client-key: me.key;{PLUGIN}absent"));
    // It has the name of the lab's CA, and gets its key below.
    let ca = Certificate::new("kubernetes", None, |_| {});
    let me =
        Certificate::new("me", Some(&ca), |it| it.distinguished_name.push(DnType::OrganizationName, "system:masters"));
    let me = me.in_v1(&std::fs::read_to_string(lab.path("pki/ca.key")).unwrap());
    user.write(".kube/me.crt", &me.pem());
    user.write(".kube/me.key", &me.key);
    check("a v1 client certificate, which comes before a plugin", &user);
    assert!(wrong.is_empty(), "{wrong:#?}");
}

pub fn a_mistake_is_named(lab: &Lab) {
    // kubectl fails on these two, but what they mean is clear.
    quorate_lists_nodes(&user_with(lab, CLUSTER, "token: |;  TOKEN")).unwrap();
    quorate_lists_nodes(&user_with(lab, "server: SERVER;certificate-authority: ca.crt", "token: TOKEN")).unwrap();
    for (cluster, login, cause) in [
        (CLUSTER, r#"token: "s3cret\nmore""#, "the token has a line break"),
        (CLUSTER, "tokenFile: gone", "gone: No such file"),
        (CLUSTER, "token: [s3cret]", "token has a value of the wrong type"),
        (CLUSTER, "client-certificate-data: s3cret!;client-key: token", "client-certificate-data is not base64"),
        (
            CLUSTER,
            &format!("{PLUGIN}absent;  installHint: |;    Run:;      get absent"),
            "absent was not found.\nRun: get absent",
        ),
        (
            CLUSTER,
            &format!("{PLUGIN}echo;  args: ['{{\"status\": {{}}}}']"),
            "the credential plugin echo printed no token",
        ),
        ("server: SERVER", "token: TOKEN", "Write https://"),
        ("server: /s3cret", "token: TOKEN", "server is not a URL"),
        ("server: https://SERVER;proxy-url: ftp://me:s3cret@proxy", "token: TOKEN", "proxy-url must begin with"),
        (&format!("{CLUSTER};insecure-skip-tls-verify: true"), "token: TOKEN", "keep only one"),
    ] {
        let user = user_with(lab, cluster, login);
        assert!(!kubectl_lists_nodes(&user), "kubectl, with {cluster} {login}");
        let said = quorate_lists_nodes(&user).unwrap_err();
        assert!(said.contains(cause) && !said.contains("s3cret"), "{cluster} {login}: {said}");
    }
}

pub fn the_observer_may_read_metrics(lab: &Lab) {
    let observer = lab.user_with_role("observer");
    let metrics = super::tool(&observer, "kubectl").args(["get", "--raw", "/metrics"]).output().unwrap();
    assert!(metrics.status.success(), "{}", String::from_utf8_lossy(&metrics.stderr));
}
