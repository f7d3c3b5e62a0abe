//! `csr approve`: only a request that a node has made for itself, with the credentials that it has.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, TryStreamExt, stream};
use quorate_backends::json::{self, items};
use quorate_core::model::text::names;
use quorate_core::model::{Failure, ObjectRef, Op, Problem, Recipe, Step, Undo, invalid};
use serde_json::Value;
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509CertificationRequest, parse_x509_pem};

use crate::edit::uid;
use crate::{Env, MAX_CONCURRENT};

const CLIENT: &str = "kubernetes.io/kube-apiserver-client-kubelet";
const SERVING: &str = "kubernetes.io/kubelet-serving";

fn reference(name: &str) -> ObjectRef {
    ObjectRef::of("certificates.k8s.io/v1", "CertificateSigningRequest", None, name)
}

fn node_name(request: &Value) -> Option<&str> {
    request["spec"]["username"].as_str()?.strip_prefix("system:node:")
}

fn is_address_of(node: &Value, name: &GeneralName) -> bool {
    let mut own = items(&node["status"]["addresses"]).iter().filter_map(|it| it["address"].as_str());
    match name {
        GeneralName::DNSName(name) => own.any(|it| it == *name),
        GeneralName::IPAddress(bytes) => {
            let asked =
                <[u8; 4]>::try_from(*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(*bytes).map(IpAddr::from));
            asked.is_ok_and(|asked| own.any(|it| it.parse() == Ok(asked)))
        }
        _ => false,
    }
}

/// The error says why the request is not proven to be that node's own.
fn prove(request: &Value, node: Option<&Value>) -> Result<(), &'static str> {
    let (spec, unreadable) = (&request["spec"], "its request cannot be read");
    let require = |holds: bool, why| holds.then_some(()).ok_or(why);
    require(
        node_name(request).is_some() && items(&spec["groups"]).contains(&"system:nodes".into()),
        "it was not made with a node's credentials",
    )?;
    let node = node.ok_or("its node does not exist")?;
    let pem = BASE64_STANDARD.decode(spec["request"].as_str().unwrap_or_default()).map_err(|_| unreadable)?;
    let (_, pem) = parse_x509_pem(&pem).map_err(|_| unreadable)?;
    let (_, parsed) = X509CertificationRequest::from_der(&pem.contents).map_err(|_| unreadable)?;
    let subject = &parsed.certification_request_info.subject;
    let is_itself = subject.iter_common_name().map(|it| it.as_str().ok()).eq([spec["username"].as_str()])
        && subject.iter_organization().map(|it| it.as_str().ok()).eq([Some("system:nodes")]);
    require(is_itself, "it asks for another identity")?;
    let is_for_serving = spec["signerName"] == SERVING;
    let usages = ["digital signature", "key encipherment", if is_for_serving { "server auth" } else { "client auth" }];
    require(
        items(&spec["usages"]).iter().all(|it| usages.iter().any(|usage| it == usage)),
        "it asks for other usages",
    )?;
    let mut alternative_names =
        parsed.requested_extensions().into_iter().flatten().flat_map(|extension| match extension {
            ParsedExtension::SubjectAlternativeName(all) => &all.general_names[..],
            _ => &[],
        });
    require(
        alternative_names.all(|name| is_for_serving && is_address_of(node, name)),
        "it asks for a name or address that is not its node's",
    )
}

pub async fn recipe(env: &Env, wanted: &[String]) -> Result<Recipe, Failure> {
    let api = env.api()?;
    let name = |request: &Value| json::key(request);
    let mut pending = api.list(&reference(""), None).await?;
    pending.retain(|it| {
        (it["spec"]["signerName"] == CLIENT || it["spec"]["signerName"] == SERVING)
            && (wanted.is_empty() || wanted.contains(&name(it)))
    });
    if let Some(unknown) = wanted.iter().find(|it| !pending.iter().any(|request| name(request) == **it)) {
        return Err(invalid(format!("there is no kubelet's CSR {unknown}"), "`kubectl get csr` lists them."));
    }
    pending.retain(|it| items(&it["status"]["conditions"]).is_empty());
    let nodes: Vec<_> = pending.iter().map(|it| ObjectRef::node(node_name(it).unwrap_or_default())).collect();
    let reads: Vec<_> = nodes.iter().map(|it| api.object(it)).collect();
    let nodes: Vec<_> = stream::iter(reads).buffered(MAX_CONCURRENT).try_collect().await?;
    let (mut steps, mut diff, mut unproven) = (Vec::new(), Vec::new(), Vec::new());
    for (request, node) in pending.iter().zip(&nodes) {
        let object = reference(&name(request));
        if let Err(why) = prove(request, node.as_ref()) {
            unproven.push(format!("{} ({why})", object.name));
            continue;
        }
        let role = if request["spec"]["signerName"] == SERVING { "serving" } else { "client" };
        diff.push(format!("{object}: a {role} certificate for {}", node_name(request).unwrap_or_default()));
        steps.push(Step::new(format!("Approve {object}"), Op::Approve { object, uid: uid(request) }));
    }
    if steps.is_empty() && !unproven.is_empty() {
        let detail = format!("no pending CSR is proven to be of an existing node: {}", names(unproven, 4));
        return Err(Failure::new(Problem::NoData, detail, "Check each by hand before `kubectl certificate approve`."));
    }
    let mut blast_radius =
        vec!["Each was made by an existing node with its own credentials, and asks only for its own names.".to_owned()];
    blast_radius.extend((!unproven.is_empty()).then(|| format!("Left pending: {}.", names(unproven, 6))));
    let title = "Approve the pending CSRs of kubelets".to_owned();
    let target = steps.first().and_then(|it| super::steps::object_of(&it.op).ok().cloned()).unwrap_or(reference(""));
    let (confirm, undo) = (format!("{}-csrs", steps.len()), Undo::none("Kubernetes cannot revoke a certificate."));
    Ok(Recipe { steps, diff, blast_radius, confirm, undo, ..super::empty_recipe(env, "certificates", title, &target) })
}

#[test]
fn a_node_may_ask_only_for_itself() {
    use serde_json::json;

    let node = json!({"status": {"addresses": [{"address": "a"}, {"address": "192.0.2.1"}]}});
    let verdict = |user: &str, name: &str, signer: &str, alternative_names: &[&str]| {
        let mut parameters =
            rcgen::CertificateParams::new(alternative_names.iter().map(|it| it.to_string()).collect::<Vec<_>>())
                .unwrap();
        parameters.distinguished_name.push(rcgen::DnType::CommonName, name);
        parameters.distinguished_name.push(rcgen::DnType::OrganizationName, "system:nodes");
        let pem = parameters.serialize_request(&rcgen::KeyPair::generate().unwrap()).unwrap().pem().unwrap();
        let spec = json!({"username": user, "groups": ["system:nodes"], "signerName": signer, "request": BASE64_STANDARD.encode(pem)});
        prove(&json!({ "spec": spec }), Some(&node)).err().unwrap_or("proven")
    };
    let (own, foreign) = ("system:node:a", "it asks for a name or address that is not its node's");
    assert_eq!(verdict(own, own, CLIENT, &[]), "proven");
    assert_eq!(verdict(own, own, SERVING, &["a", "192.0.2.1"]), "proven");
    assert_eq!(verdict(own, own, SERVING, &["a", "192.0.2.2"]), foreign);
    assert_eq!(verdict(own, own, CLIENT, &["a"]), foreign);
    assert_eq!(verdict(own, "system:node:b", CLIENT, &[]), "it asks for another identity");
    assert_eq!(verdict("system:bootstrap:x", own, CLIENT, &[]), "it was not made with a node's credentials");
}
