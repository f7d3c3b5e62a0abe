//! The `oidc` auth-provider, against a stand-in issuer that accepts each refresh token once.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::servers::{Certificate, Server, as_ca};
use super::{kubeconfig, kubectl_lists_nodes, quorate_lists_nodes, token};
use crate::harness::{Lab, User, assert_holds};

struct Issuer {
    server: Server,
    ca: Certificate,
    /// The number of the refresh token that is valid.
    generation: Arc<Mutex<u32>>,
    id_token: String,
}

impl Issuer {
    fn start(lab: &Lab) -> Self {
        let (ca, generation, id_token) =
            (Certificate::new("ca", None, as_ca), Arc::new(Mutex::new(1)), token(lab, 900));
        let (current, issued) = (generation.clone(), id_token.clone());
        let server = Server::start(&[&Certificate::new("issuer", Some(&ca), |_| {})], move |request| {
            let host = request.lines().find(|line| line.to_lowercase().starts_with("host: ")).unwrap();
            let mut current = current.lock().unwrap();
            let (code, answer) = if request.starts_with("GET /.well-known/openid-configuration ") {
                (200, json!({"token_endpoint": format!("https://{}/token", &host[6..])}))
            } else if request.starts_with("GET ") {
                (503, json!({}))
            } else if !request.contains("client_secret=s3cret") {
                (401, json!({"error": "invalid_client"}))
            } else if request.contains(&format!("refresh_token=refresh-{current}")) {
                *current += 1;
                (200, json!({"access_token": "a", "id_token": issued, "refresh_token": format!("refresh-{current}")}))
            } else {
                (400, json!({"error": "invalid_grant"}))
            };
            (code, answer.to_string())
        });
        Self { server, ca, generation, id_token }
    }

    fn generation(&self) -> u32 {
        *self.generation.lock().unwrap()
    }

    /// The login is in the second of two files, behind a symbolic link. Also returns that file's text.
    fn user(&self, lab: &Lab, id_token: &str) -> (User, String) {
        let (user, mut first) = (User::new(), kubeconfig(lab));
        first["contexts"][0]["context"]["user"] = "me".into();
        let text = format!(
            "# Keep this comment.\nusers:\n- name: other\n  user: {{token: refresh-{0}}}\n- name: me\n  user:\n    auth-provider:\n      \
             name: oidc\n      config:\n        idp-issuer-url: https://127.0.0.1:{1}\n        idp-certificate-authority: idp.crt\n        \
             client-id: kube\n        client-secret: s3cret\n        refresh-token: 'refresh-{0}' # and this\n        id-token: {id_token}\n",
            self.generation(),
            self.server.port
        );
        user.write("idp.crt", &self.ca.pem());
        std::fs::set_permissions(user.write("real/login", &text), PermissionsExt::from_mode(0o640)).unwrap();
        std::os::unix::fs::symlink("real/login", user.path("login")).unwrap();
        let files = format!("{}:{}", user.write("first", &first.to_string()), user.path("login").display());
        (user.with("KUBECONFIG", &files), text)
    }
}

pub fn kubectl_stays_logged_in(lab: &Lab) {
    let (issuer, expired) = (Issuer::start(lab), token(lab, -600));
    let (user, before) = issuer.user(lab, &expired);
    let saved = |user: &User| std::fs::read_to_string(user.path("real/login")).unwrap();

    // While the new token could not be saved, the old one is not used.
    let lock = user.write("login.lock", "");
    let said = quorate_lists_nodes(&user).unwrap_err();
    assert_eq!((issuer.generation(), saved(&user)), (1, before.clone()));
    assert_holds(&said, &["login.lock", "still valid"]);
    std::fs::remove_file(lock).unwrap();

    std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(|| quorate_lists_nodes(&user).unwrap()))));
    assert_eq!(issuer.generation(), 2);
    assert_eq!(saved(&user), before.replace("'refresh-1'", "'refresh-2'").replace(&expired, &issuer.id_token));
    assert!(user.path("login").is_symlink() && !user.path("login.lock").exists());
    assert_eq!(user.path("login").metadata().unwrap().mode() & 0o777, 0o640);
    assert_eq!(user.path("real").read_dir().unwrap().count(), 1);

    // With no id-token to replace, the file is written anew. kubectl can renew from what is in it.
    let (user, _) = issuer.user(lab, "");
    quorate_lists_nodes(&user).unwrap();
    user.write("real/login", &saved(&user).replace(&issuer.id_token, &expired));
    assert!(kubectl_lists_nodes(&user), "{}", saved(&user));
    assert_eq!(issuer.generation(), 4);
    assert_holds(&saved(&user), &["name: other", "token: refresh-2"]);
}

pub fn a_failing_issuer_is_named(lab: &Lab) {
    let issuer = Issuer::start(lab);
    let (user, text) = issuer.user(lab, &token(lab, -600));
    let port = format!(":{}\n", issuer.server.port);
    for (from, to, cause) in [
        ("'refresh-1'", "spent", "refused to renew the login: 400 Bad Request (invalid_grant)"),
        (&port, ":1\n", "refuses connections"),
        (&port, &port.replace('\n', "/down\n"), "answered 503"),
        ("idp.crt", lab.path("pki/ca.crt").to_str().unwrap(), "not signed by the CA"),
    ] {
        let changed = text.replace(from, to);
        let path = user.write("real/login", &changed);
        assert_holds(&quorate_lists_nodes(&user).unwrap_err(), &["the OIDC issuer https://127.0.0.1:", cause]);
        assert_eq!(std::fs::read_to_string(path).unwrap(), changed);
    }
}
