//! Answers a walkthrough's questions, each again after a while and only while it is asked.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::future::join_all;
use quorate_backends::host::kubeadm::planned_version;
use quorate_backends::inventory::{self, Origin};
use quorate_backends::json::items;
use quorate_backends::kubernetes::encode;
use quorate_backends::text_file::read_text;
use quorate_core::analysis::quorum::EtcdCluster;
use quorate_core::analysis::{Analysis, what_if};
use quorate_core::model::text::bytes;
use quorate_core::model::{Event, Failure, Inventory, ObjectRef, OpenSnapshot, Problem, Proposal, invalid};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::inventory_source::survey_for;
use super::{EngineHandle, Host, View, open_snapshot};
use crate::walkthrough::evidence::{Answer, Evidence, Manifests, Question};

const API_TIMEOUT: Duration = Duration::from_secs(10);
/// It lists every pod.
const INVENTORY_EVERY: Duration = Duration::from_secs(60);
const COMPONENTS: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/// What is too costly to read each time, with what it was read for.
#[derive(Default)]
struct Kept {
    inventory: Mutex<Option<(Proposal, Instant, Inventory)>>,
    snapshot: Mutex<Option<(FileVersion, Result<Verified, Failure>)>>,
}

/// A snapshot, and its digest if it has one.
type Verified = (OpenSnapshot, Option<String>);

/// A path, and when its contents or permissions last changed.
type FileVersion = (String, Option<(i64, i64)>);

pub struct EvidenceSource {
    engine: EngineHandle,
    pub evidence: Evidence,
    /// `None` while its answer is on the way.
    due: Vec<(Question, Option<Instant>)>,
    asking: JoinSet<(Question, Result<Answer, Failure>)>,
    kept: Arc<Kept>,
}

fn rest_after(question: &Question) -> Duration {
    Duration::from_secs(match question {
        Question::Manifests => 15,
        Question::Budgets | Question::StaticPods | Question::Quorum(_) => 5,
        Question::Pods(_) | Question::KubeadmConfig | Question::Kubeadm(_) => 2,
        _ => 1,
    })
}

impl EvidenceSource {
    pub fn new(engine: EngineHandle) -> Self {
        Self { engine, evidence: Evidence::default(), due: Vec::new(), asking: JoinSet::new(), kept: Arc::default() }
    }

    /// Something has just changed what the answers are.
    pub fn forget(&mut self) {
        (self.evidence, self.due, self.asking) = Default::default();
    }

    pub fn refresh(&mut self, mut questions: Vec<Question>, view: &Arc<View>) {
        // A forecast for a half-read cluster would be judged once the rest is in, and could clear a change that is not safe.
        questions.retain(|question| !matches!(question, Question::Forecast(_)) || view.analysis.pending.is_empty());
        self.evidence.0.retain(|(question, _)| questions.contains(question));
        self.due.retain(|(question, at)| at.is_none_or(|at| at > Instant::now() && questions.contains(question)));
        for question in questions {
            if self.due.iter().all(|(other, _)| *other != question) {
                self.due.push((question.clone(), None));
                let (engine, view, kept) = (self.engine.clone(), view.clone(), self.kept.clone());
                self.asking.spawn(async move { (question.clone(), engine.answer(&question, view, &kept).await) });
            }
        }
    }

    pub async fn answered(&mut self) {
        let Some(Ok((question, answer))) = self.asking.join_next().await else { return std::future::pending().await };
        let next = Some(Instant::now() + rest_after(&question));
        self.due.iter_mut().filter(|(other, _)| *other == question).for_each(|(_, at)| *at = next);
        self.evidence.0.retain(|(other, _)| *other != question);
        self.evidence.0.push((question, answer));
    }
}

impl EngineHandle {
    async fn answer(&self, question: &Question, view: Arc<View>, kept: &Kept) -> Result<Answer, Failure> {
        match question {
            Question::Forecast(proposal) => self.forecast(proposal, view, kept).await,
            // From the watch cache, which has an index by node. etcd would read every pod.
            Question::Pods(node) => {
                let selector = encode(&format!("spec.nodeName={node}"));
                self.listed(&format!("/api/v1/pods?resourceVersion=0&fieldSelector={selector}")).await
            }
            Question::StaticPods => {
                let selector = encode(&format!("component in ({})", COMPONENTS.join(",")));
                self.listed(&format!("/api/v1/namespaces/kube-system/pods?resourceVersion=0&labelSelector={selector}"))
                    .await
            }
            Question::Quorum(name) => {
                let etcd = self.env.ask_etcd(name).await?;
                Ok(Answer::Etcd(EtcdCluster { database: Some(name.clone()), ..etcd.cluster }.into(), etcd.split))
            }
            Question::Budgets => self.listed("/apis/policy/v1/poddisruptionbudgets?resourceVersion=0").await,
            Question::KubeadmConfig => {
                let id = ObjectRef::of("v1", "ConfigMap", Some("kube-system"), "kubeadm-config");
                if view.is_falling_back || self.env.api.is_err() {
                    let _ = timeout(API_TIMEOUT, self.store.clone().wait_for(Option::is_some)).await;
                }
                let map = match self.origin()? {
                    Origin::Api(api) => in_time(api.object(&id)).await?,
                    Origin::Store(store) => Some(in_time(store.object(&id)).await?),
                };
                let parse = |map: Value| {
                    let config =
                        map["data"]["ClusterConfiguration"].as_str().and_then(|it| serde_saphyr::from_str(it).ok());
                    config.filter(Value::is_object).ok_or_else(|| {
                        let detail = "kubeadm-config has no readable ClusterConfiguration";
                        invalid(detail, "Correct that ConfigMap in kube-system.")
                    })
                };
                Ok(Answer::Objects(map.map(parse).transpose()?.into_iter().collect()))
            }
            Question::Manifests => {
                let hosts = self.env.hosts.iter().filter(|_| !view.world.hosts_are_foreign());
                let read = hosts.map(async |host| (host.name().to_owned(), manifests(host).await));
                Ok(Answer::Manifests(join_all(read).await))
            }
            Question::Kubeadm(node) => Ok(Answer::Version(self.host_of(node)?.kubeadm_version().await?)),
            Question::UpgradePlan(file) => {
                Ok(Answer::Version(read_text(Path::new(file)).ok().and_then(|plan| planned_version(&plan))))
            }
            Question::Export(file) => Ok(match Path::new(file).metadata().ok().filter(|it| it.len() > 0) {
                Some(it) => Answer::File(true, format!("{file} holds {}.", bytes(it.len().max(1 << 10)))),
                None => Answer::File(false, "It is not exported yet.".into()),
            }),
            Question::Snapshot(file) => Ok(match verified(file, kept).await {
                Ok((facts, _)) => Answer::Snapshot(facts),
                Err(why) => Answer::File(false, why),
            }),
            Question::Rehearsal(file) => {
                let (facts, digest) = match verified(file, kept).await {
                    Ok(verified) => verified,
                    Err(why) => return Ok(Answer::File(false, why)),
                };
                let (uid, saved) = (facts.kube_system_uid, modified(file));
                let is_of_it = |it: &quorate_actions::Rehearsal| match digest {
                    Some(_) => it.sha256 == digest,
                    None => {
                        Path::new(&it.file).file_name() == Path::new(file).file_name()
                            && saved.is_some_and(|saved| saved.as_secs() as i64 <= it.at.as_second())
                    }
                };
                Ok(match quorate_actions::last_rehearsal(&self.env, uid.as_deref()).filter(is_of_it) {
                    Some(it) => Answer::File(it.passed, format!("The rehearsal {}.", it.summary())),
                    None => Answer::File(false, "It is not rehearsed yet.".into()),
                })
            }
        }
    }

    pub(super) fn host_of(&self, node: &str) -> Result<&Host, Failure> {
        let view = self.views.borrow().clone();
        let is_it = |host: &&Host| view.world.node_of_host(host.name()).is_some_and(|it| it.name == node);
        let missing =
            || Failure::new(Problem::NotConfigured, format!("{node} is not in --ssh"), "Run the command yourself.");
        self.env.hosts.iter().find(is_it).ok_or_else(missing)
    }

    async fn listed(&self, path: &str) -> Result<Answer, Failure> {
        let list = in_time(self.env.api.clone()?.json(path)).await?;
        let list = list.ok_or_else(|| Failure::new(Problem::NotInstalled, "the API server has no such list", ""))?;
        Ok(Answer::Objects(items(&list["items"]).into()))
    }

    async fn forecast(&self, proposal: &Proposal, view: Arc<View>, kept: &Kept) -> Result<Answer, Failure> {
        let mut kept = kept.inventory.lock().await;
        let is_whole = |it: &Inventory| it.unread.iter().all(|(_, why)| !why.problem.is_transient());
        let recent =
            kept.take().filter(|(own, at, it)| own == proposal && at.elapsed() < INVENTORY_EVERY && is_whole(it));
        let inventory = match recent {
            Some(recent) => recent,
            None => {
                let survey = survey_for(&view.world, Some(proposal), true);
                (
                    proposal.clone(),
                    Instant::now(),
                    inventory::read(&self.origin()?, &self.env.hosts, &self.catalogue, &survey).await?,
                )
            }
        };
        let (mut world, proposal) = (view.world.clone(), proposal.clone());
        world.apply(Event::Inventory(Ok(kept.insert(inventory).2.clone())), view.at);
        tokio::task::block_in_place(|| {
            let analysis = Analysis::of(&world, view.at, None);
            what_if::forecast(&world, &analysis, &proposal, view.at).map(|it| Answer::Forecast(Arc::new(it)))
        })
    }
}

async fn in_time<T>(call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let late = |_| Err(Failure::new(Problem::TimedOut, "the API server has not answered", "It is asked again."));
    timeout(API_TIMEOUT, call).await.unwrap_or_else(late)
}

async fn manifests(host: &Host) -> Result<Manifests, Failure> {
    let facts = host.fresh_facts().await?;
    if let Some(why) = &facts.summary.denied {
        return Err(why.clone());
    }
    Ok(COMPONENTS.iter().filter_map(|name| Some((*name, facts.manifest(name)?.1))).collect())
}

fn modified(file: &str) -> Option<Duration> {
    Path::new(file).metadata().and_then(|it| it.modified()).ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()
}

/// The error says why the file cannot be restored.
async fn verified(file: &str, kept: &Kept) -> Result<Verified, String> {
    let changed = Path::new(file).metadata().ok().map(|it| (it.ctime(), it.ctime_nsec()));
    let (key, mut kept) = ((file.to_owned(), changed), kept.snapshot.lock().await);
    let outcome = match kept.take().filter(|(own, _)| *own == key) {
        Some((_, outcome)) => outcome,
        None if key.1.is_none() => return Err(format!("There is no {file} yet.")),
        None => match open_snapshot(file.into()).await {
            Ok(opened) if opened.alarms.contains(&"CORRUPT") => {
                Err(invalid(format!("{file} was saved under the CORRUPT alarm"), "Use another."))
            }
            outcome => outcome.map(|opened| (opened.facts, opened.sha256)),
        },
    };
    kept.insert((key, outcome)).1.clone().map_err(|why| why.to_string())
}
