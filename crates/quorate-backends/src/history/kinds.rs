//! The kinds that the API server serves, and the one that a user means.

use futures::{StreamExt, stream};
use quorate_core::model::text::names;
use quorate_core::model::{Failure, ObjectRef, invalid};
use serde_json::Value;

use super::MAX_CONCURRENT;
use crate::json::{items, text};
use crate::kubernetes::list::Served;
use crate::kubernetes::{Api, api_root};
use crate::stored::schema::is_built_in;

const APISERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";

#[derive(Clone)]
pub struct Kind {
    /// It has no namespace and no name.
    pub all: ObjectRef,
    pub is_namespaced: bool,
    short_names: Vec<String>,
}

impl Kind {
    pub fn object(&self, namespace: Option<&str>, name: &str) -> ObjectRef {
        let namespace = namespace.filter(|_| self.is_namespaced).map(Into::into);
        ObjectRef { namespace, name: name.into(), ..self.all.clone() }
    }

    /// As kubectl takes it: `Deployment`, `deployments`, `deploy`, or one of those with `.apps`.
    pub fn is_called(&self, word: &str) -> bool {
        let (name, group) = word.split_once('.').map_or((word, None), |(name, group)| (name, Some(group)));
        group.is_none_or(|group| group == self.all.group())
            && [&self.all.kind, &self.all.plural]
                .into_iter()
                .chain(&self.short_names)
                .any(|it| it.eq_ignore_ascii_case(name))
    }
}

/// Those that are stored, in one version of a group.
pub async fn in_version(api: &Api, api_version: &str) -> Result<Vec<Kind>, Failure> {
    let listing = api.json(&api_root(api_version)).await?.unwrap_or_default();
    let kind = |it: &Value| {
        let all = ObjectRef { plural: text(&it["name"])?, ..ObjectRef::of(api_version, &text(&it["kind"])?, None, "") };
        let short_names = items(&it["shortNames"]).iter().filter_map(text).collect();
        let is_stored = items(&it["verbs"]).iter().any(|verb| verb == "watch");
        is_stored.then_some(Kind { all, is_namespaced: it["namespaced"] == true, short_names })
    };
    Ok(items(&listing["resources"]).iter().filter_map(kind).collect())
}

/// Each in its preferred version. What another server answers for is not in this etcd, and is left out.
pub async fn served(api: &Api, wants_group: impl Fn(&str) -> bool) -> Result<Vec<Kind>, Failure> {
    let (served, services) = tokio::join!(Served::discover(api), api.json(APISERVICES));
    let services = services.ok().flatten().unwrap_or_default();
    let is_aggregated = |group: &str| {
        items(&services["items"]).iter().any(|it| it["spec"]["group"] == group && it["spec"]["service"].is_object())
    };
    let mut versions = Vec::new();
    for (group, all) in served?.0.iter().filter(|(group, _)| wants_group(group) && !is_aggregated(group)) {
        versions.extend(all.iter().map(|version| format!("{group}/{version}").trim_start_matches('/').to_owned()));
    }
    let reads: Vec<_> = versions.iter().map(|it| in_version(api, it)).collect();
    let mut all: Vec<Kind> = Vec::new();
    for kinds in stream::iter(reads).buffered(MAX_CONCURRENT).collect::<Vec<_>>().await {
        for kind in kinds? {
            let is_known =
                all.iter().any(|it| (it.all.group(), &it.all.plural) == (kind.all.group(), &kind.all.plural));
            all.extend((!is_known).then_some(kind));
        }
    }
    Ok(all)
}

/// The object that `Kind/[namespace/]name` names, whether it exists or not.
pub async fn resolve(api: &Api, subject: &str, given_namespace: Option<&str>) -> Result<ObjectRef, Failure> {
    let usage = "Write it as Kind/namespace/name, or as Kind/name for a kind that has no namespace.";
    let (word, namespace, name) = match subject.split('/').collect::<Vec<_>>()[..] {
        ref parts if parts.iter().any(|part| part.trim_matches('.').is_empty() || part.contains([',', '='])) => None,
        [word, name] => Some((word, given_namespace, name)),
        [word, namespace, name] if given_namespace.is_none_or(|it| it == namespace) => {
            Some((word, Some(namespace), name))
        }
        _ => None,
    }
    .ok_or_else(|| invalid(format!("{subject} does not name an object"), usage))?;
    // The kinds that findings name need no discovery, which a struggling server may not finish.
    let mut kinds = match ObjectRef::of_subject(subject) {
        Some(known) => in_version(api, &known.api_version).await?,
        None => Vec::new(),
    };
    if !kinds.iter().any(|kind| kind.is_called(word)) {
        kinds = served(api, |_| true).await?;
    }
    kinds.retain(|kind| kind.is_called(word));
    if kinds.iter().any(|it| is_built_in(it.all.group())) {
        kinds.retain(|it| is_built_in(it.all.group()));
    }
    if kinds.iter().any(|it| it.is_namespaced == namespace.is_some()) {
        kinds.retain(|it| it.is_namespaced == namespace.is_some());
    }
    match &kinds[..] {
        [] => Err(invalid(
            format!("this cluster has no kind {word}"),
            "`kubectl api-resources` lists the kinds. If its CRD was deleted, undelete that.",
        )),
        [kind] if kind.is_namespaced == namespace.is_some() => Ok(kind.object(namespace, name)),
        [kind] => {
            let (has, form) = if kind.is_namespaced { ("a", "NAMESPACE/") } else { ("no", "") };
            let kind = &kind.all.kind;
            Err(invalid(format!("a {kind} has {has} namespace"), format!("Write it as {kind}/{form}{name}.")))
        }
        several => {
            let each = several.iter().map(|it| format!("{}.{}", it.all.kind, it.all.group()));
            Err(invalid(format!("{word} could be {}", names(each, 4)), "Write the kind with its group."))
        }
    }
}
