//! What an action will do, as data.
//!
//! The journal stores these types, so that a run can be resumed or undone by a later process. They are its format:
//! add to them, but never rename or remove. `gate/tests.rs` pins that with a test.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CertificateFile, Machine, Manual, ObjectRef, Rebuild, Split, Target, Task, Traffic};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub title: String,
    /// `Kind/[namespace/]name`.
    pub target: String,
    /// What has to be typed: the name of the thing at stake.
    pub confirm: String,
    pub cluster: ClusterId,
    pub job: Job,
    pub steps: Vec<Step>,
    pub diff: Vec<String>,
    pub blast_radius: Vec<String>,
    /// What is lost for good. It is shown beside the confirmation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub losses: Vec<String>,
    pub undo: Undo,
    /// The run that this one reverses.
    pub undoes: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterId {
    pub context: Option<String>,
    /// The API server, or etcd's endpoints where there is no kubeconfig.
    pub server: String,
    pub ca_fingerprint: Option<String>,
    pub kube_system_uid: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Undo {
    pub possible: bool,
    /// What undoing does, or why there is none.
    pub how: String,
}

/// The family of an action. It decides the guards and the lock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Job {
    /// Writes of Kubernetes objects. Those of one `scope` exclude each other.
    Objects { scope: String },
    /// Calls to etcd itself. Without a host it is the control plane's.
    Upkeep { host: Option<Host>, cluster_id: String },
    /// The pods of a StatefulSet, one at a time. Without `resources` they are only restarted.
    Roll { host: Host, container: String, resources: Option<Shift>, in_place: bool },
    /// A request to KubeDB's operator. `change` is of the resources or of the replicas.
    Request { host: Host, change: Option<Shift> },
    /// A snapshot. It changes nothing in the cluster, so it needs no lock and leaves nothing half done.
    Save { host: Option<Host>, cluster_id: String },
    /// A BackupSession for a KubeDB database.
    Backup { host: Host },
    /// A new cluster for the control plane, or the way back to the old one.
    Rebuild(Box<Rebuild>),
    /// Starts members that have stopped.
    Revive { machines: Vec<Machine> },
    /// The manifests of the control plane's members, one at a time.
    StaticPods { token: String, cluster_id: String, machines: Vec<Machine> },
    /// Restarts and certificates on nodes. `had_expired` says that one that the control plane needs had, when it was planned.
    Hosts { token: String, machines: Vec<Machine>, had_expired: bool },
    /// A procedure that a person follows. It writes nothing.
    Manual(Manual),
    /// The members of a target group in Yandex Cloud, by its ID.
    Targets { group: String },
    /// The share of a route's traffic that its live side gets.
    Traffic(Box<Traffic>),
}

/// What runs an etcd cluster in pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub object: ObjectRef,
    pub uid: String,
    /// Secrets that the user named, for a StatefulSet.
    pub tls_secret: Option<String>,
    pub auth_secret: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shift {
    pub before: Value,
    pub after: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub title: String,
    /// The same step as a person would take it, for a shell.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub by_hand: Vec<String>,
    #[serde(flatten)]
    pub op: Op,
}

/// Each can be repeated safely: it looks first, and writes only what is still missing. Members are IDs in hex.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "kebab-case")]
pub enum Op {
    Edit(ObjectEdit),
    /// It never overwrites. `without` has the pointers of fields to leave out.
    Create {
        object: ObjectRef,
        saved: Saved,
        without: Vec<String>,
    },
    /// Without a UID, only if quorate made it. With `saved`, it can be undone.
    Delete {
        object: ObjectRef,
        uid: Option<String>,
        saved: Option<Saved>,
    },
    /// An edit whose values may be secret, so they stay where they are.
    Replace {
        object: ObjectRef,
        uid: String,
        before: Saved,
        after: Saved,
    },
    /// Gives an object its owner references, with the UIDs that those owners have now.
    SetOwners {
        object: ObjectRef,
        owners: Vec<Value>,
    },
    /// Lets a PersistentVolume bind to a new claim with the name of the one that had this UID.
    FreeVolume {
        object: ObjectRef,
        claim_uid: String,
    },
    /// A CertificateSigningRequest.
    Approve {
        object: ObjectRef,
        uid: String,
    },
    /// Gives bypassed webhooks of a configuration time to answer again. It writes nothing.
    AwaitWebhooks {
        object: ObjectRef,
        webhooks: Vec<String>,
    },
    MoveLeader {
        from: String,
        to: String,
    },
    Defragment {
        member: String,
    },
    Compact {
        revision: i64,
    },
    Disarm,
    TestWrite,
    RemoveMember {
        member: String,
    },
    Resize {
        pod: String,
    },
    Restart {
        pod: String,
        uid: String,
    },
    Submit {
        request: Value,
    },
    Follow,
    Save {
        file: String,
    },
    OnHost {
        host: String,
        task: Task,
    },
    AwaitStop,
    CheckEtcd,
    CreateKey {
        key: String,
        value: String,
    },
    Revive {
        host: String,
    },
    Rewrite {
        host: String,
        member: String,
        resources: Option<Shift>,
    },
    /// Without a unit, it is a static pod.
    RestartProgram {
        host: String,
        program: String,
        unit: Option<String>,
    },
    /// Renews them, or puts back those that the run with that token has kept.
    Certificates {
        host: String,
        files: Vec<CertificateFile>,
        restore_from: Option<String>,
    },
    AwaitEtcd {
        host: String,
    },
    Targets {
        targets: BTreeSet<Target>,
        adds: bool,
    },
    Share(Split),
}

/// Where the content of an object is read when it is needed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "in", rename_all = "kebab-case")]
pub enum Saved {
    /// Only for what holds no secret.
    Plan {
        object: Value,
    },
    /// A past revision of etcd, through the API server.
    History {
        revision: i64,
    },
    /// Only the fields that the edit at this revision changed, as they were before it.
    BeforeEdit {
        revision: i64,
    },
    AfterEdit {
        revision: i64,
    },
    /// A past revision, from etcd itself.
    Etcd {
        revision: i64,
    },
    Snapshot {
        file: String,
        revision: i64,
    },
    /// The pod template in a workload's ReplicaSet or ControllerRevision.
    Revision {
        name: String,
    },
}

/// It applies only to the object with this UID, and only while each field still holds `before`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectEdit {
    pub object: ObjectRef,
    pub uid: String,
    pub fields: Vec<Field>,
}

/// Null stands for absent. A field that does not change pins a list entry, such as a container by its name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub pointer: String,
    pub before: Value,
    pub after: Value,
}

impl Recipe {
    /// A list may be typed with commas, spaces or both.
    pub fn is_confirmed_by(&self, typed: &str) -> bool {
        fn words(text: &str) -> impl Iterator<Item = &str> {
            text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty())
        }
        words(typed).eq(words(&self.confirm))
    }

    /// The splits that may hold while a step is unfinished. The first is the one that it steps back to.
    pub fn splits_around<'a>(&'a self, traffic: &'a Traffic, step: usize) -> Vec<&'a Split> {
        let of = |step: usize| self.steps.get(step).and_then(|step| step.op.split());
        let before = step.checked_sub(1).and_then(of).map_or(vec![&traffic.floor, &traffic.from], |it| vec![it]);
        before.into_iter().chain(of(step)).collect()
    }
}

impl ClusterId {
    /// By the best evidence that both sides have.
    pub fn is(&self, other: &Self) -> bool {
        let equal = |a: &Option<String>, b: &Option<String>| a.as_ref().zip(b.as_ref()).map(|(a, b)| a == b);
        equal(&self.kube_system_uid, &other.kube_system_uid)
            .or_else(|| equal(&self.ca_fingerprint, &other.ca_fingerprint))
            .unwrap_or(self.server == other.server)
    }

    /// The context without what kubeadm and the clouds put before the cluster's name.
    pub fn short_name(&self) -> Option<&str> {
        let context = self.context.as_deref()?;
        let context = context.strip_prefix("gke_").and_then(|rest| rest.splitn(3, '_').last()).unwrap_or(context);
        let context = context.split_once(":cluster/").map_or(context, |(_, name)| name);
        context.rsplit('@').find(|name| !name.trim().is_empty())
    }

    pub fn name(&self) -> String {
        match &self.context {
            Some(context) => format!("{context} ({})", self.server),
            None => self.server.clone(),
        }
    }
}

impl Undo {
    pub fn by(how: impl Into<String>) -> Self {
        Self { possible: true, how: how.into() }
    }

    pub fn none(why: impl Into<String>) -> Self {
        Self { possible: false, how: why.into() }
    }
}

impl Job {
    /// The ID of the control plane's etcd, if the job is on that and leaves it the same cluster.
    pub fn etcd_id(&self) -> Option<&String> {
        match self {
            Self::Upkeep { host: None, cluster_id }
            | Self::Save { host: None, cluster_id }
            | Self::StaticPods { cluster_id, .. } => Some(cluster_id),
            _ => None,
        }
    }

    pub fn machines(&self) -> &[Machine] {
        match self {
            Self::Rebuild(rebuild) => &rebuild.machines,
            Self::Revive { machines } | Self::StaticPods { machines, .. } | Self::Hosts { machines, .. } => machines,
            _ => &[],
        }
    }

    pub fn is_save(&self) -> bool {
        matches!(self, Self::Save { .. })
    }

    pub fn is_manual(&self) -> bool {
        matches!(self, Self::Manual(_))
    }

    pub fn traffic(&self) -> Option<&Traffic> {
        if let Self::Traffic(traffic) = self { Some(traffic) } else { None }
    }

    pub fn is_retreat(&self) -> bool {
        self.traffic().is_some_and(|traffic| traffic.is_retreat)
    }

    pub fn is_outside_the_cluster(&self) -> bool {
        self.traffic().is_some_and(|traffic| !traffic.route.edge.is_in_cluster())
    }

    pub fn host(&self) -> Option<&Host> {
        match self {
            Self::Targets { .. } | Self::Traffic(_) | Self::Hosts { .. } | Self::Manual(_) => None,
            Self::Objects { .. } | Self::Rebuild(_) | Self::Revive { .. } | Self::StaticPods { .. } => None,
            Self::Upkeep { host, .. } | Self::Save { host, .. } => host.as_ref(),
            Self::Roll { host, .. } | Self::Request { host, .. } | Self::Backup { host } => Some(host),
        }
    }
}

impl Host {
    pub fn namespace(&self) -> &str {
        self.object.namespace.as_deref().unwrap_or_default()
    }

    /// `namespace/name`.
    pub fn key(&self) -> String {
        format!("{}/{}", self.namespace(), self.object.name)
    }

    pub fn is_kubedb(&self) -> bool {
        self.object.kind == "Etcd"
    }
}

impl Op {
    pub fn task(&self) -> Option<Task> {
        if let Self::OnHost { task, .. } = self { Some(*task) } else { None }
    }

    pub fn split(&self) -> Option<&Split> {
        if let Self::Share(split) = self { Some(split) } else { None }
    }

    pub fn edit(&self) -> Option<&ObjectEdit> {
        if let Self::Edit(edit) = self { Some(edit) } else { None }
    }
}

impl Step {
    pub fn new(title: impl Into<String>, op: Op) -> Self {
        Self { title: title.into(), by_hand: Vec::new(), op }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_confirmation_forgives_spaces_but_no_missing_name() {
        let recipe = Recipe { confirm: "cp-1,cp-2".into(), ..crate::fixtures::plan(Vec::new()).recipe };
        let confirms = |typed| recipe.is_confirmed_by(typed);
        assert_eq!(["cp-1,cp-2", " cp-1, cp-2 ", "cp-1 cp-2"].map(confirms), [true; 3]);
        assert_eq!(["", "cp-1", "cp-1cp-2", "cp-1,cp-2,cp-3"].map(confirms), [false; 4]);
    }

    #[test]
    fn a_cluster_is_confirmed_by_its_own_name() {
        for context in ["prod_a", "admin@prod_a", "arn:aws:eks:eu-west-1:1:cluster/prod_a", "gke_shop_us-east1_prod_a"]
        {
            assert_eq!(
                ClusterId { context: Some(context.into()), ..ClusterId::default() }.short_name(),
                Some("prod_a")
            );
        }
    }
}
