//! Whether a condition holds. What cannot be read never does.

mod changes;
mod nodes;
mod upgrade;

use quorate_core::analysis::quorum::{EtcdCluster, Quorum};
use quorate_core::analysis::weights::{is_near, real_share, share_doubt};
use quorate_core::model::Judgement::{Awaited, Fails, Holds, Unknown, Warns};
use quorate_core::model::text::{clock, count, names, number, percent};
use quorate_core::model::{
    Code, Finding, Freshness, Judged, Node, Offer, Platform, Severity, Unchecked, Version, Watched,
};
use quorate_core::rules::leftovers::peering_on_removed_label;
use quorate_core::rules::{self, traffic::traffic_reduced};
use quorate_core::sources::{CALICO, CALICO_ETCD, is_from};
use serde_json::Value;

use super::condition::Condition;
use super::context::StepContext;
use super::evidence::{Answer, Question};
use super::progress::Baseline;

const MAX_LISTED: usize = 8;

pub struct Judge<'a> {
    pub ctx: &'a StepContext<'a>,
    pub baseline: Option<&'a Baseline>,
    /// Actions that would make a failed condition hold.
    pub offers: Vec<Offer>,
}

/// The error is a verdict too: one that was reached early.
type Verdict = Result<Judged, Judged>;

fn still_reading() -> Judged {
    Judged::new(Awaited, "Reading the cluster.")
}

fn asking() -> Judged {
    Judged::new(Awaited, "Asking.")
}

fn either(holds: bool, yes: impl AsRef<str>, no: impl AsRef<str>) -> Verdict {
    Ok(if holds { Judged::new(Holds, yes) } else { Judged::new(Fails, no) })
}

fn listing(judged: Judged, lines: impl IntoIterator<Item = String>) -> Judged {
    let mut more: Vec<_> = lines.into_iter().collect();
    let rest = more.len().saturating_sub(MAX_LISTED);
    more.truncate(MAX_LISTED);
    more.extend((rest > 0).then(|| format!("And {rest} more.")));
    Judged { more, ..judged }
}

fn listed<'a>(all: impl IntoIterator<Item = &'a String>) -> String {
    names(all, 4)
}

/// A source that is not there at all hides nothing.
fn all_read<'a>(gaps: impl IntoIterator<Item = &'a Unchecked>) -> Result<(), Judged> {
    let unread = gaps.into_iter().filter(|gap| !gap.problem.is_absence());
    let mut lines = unread.map(|gap| format!("Not checked: {}: {}. {}", gap.source, gap.reason, gap.fix));
    lines.next().map_or(Ok(()), |first| Err(listing(Judged::new(Unknown, first), lines)))
}

/// A later patch release will do, and so will any if none is named.
fn reaches(version: Option<Version>, wanted: Version) -> bool {
    version.is_some_and(|version| version >= wanted)
}

impl<'a> Judge<'a> {
    pub fn judge(&mut self, condition: &Condition) -> Judged {
        let verdict = match condition {
            Condition::Api => self.api(),
            Condition::Healthy => self.healthy(),
            Condition::NoFinding(code) => self.no_finding(*code),
            Condition::Quorum(database) => self.quorum(database.as_ref()),
            Condition::Reflectors => self.reflectors(),
            Condition::NodesReady(nodes) => self.each_node(nodes, "Ready", |it| it.ready || self.was_unready(it)),
            Condition::EnoughNodesReady => self.enough_nodes_ready(),
            Condition::Safe(proposal) => self.safe(proposal),
            Condition::NextMinor(to) => self.next_minor(*to),
            Condition::NoHandEdits => self.hand_edits(),
            Condition::Baseline => {
                self.network_read().map(|()| Judged::new(Holds, "The nodes and their routing are read."))
            }
            Condition::LikeBaseline => self.like_baseline(),
            Condition::ControlPlaneAt(version, nodes) => self.control_plane(*version, nodes),
            Condition::ApiAt(version) => self.api_at(*version),
            Condition::KubeadmAt(version, node) => self.kubeadm_at(*version, node),
            Condition::UpgradePlanned(version, file) => self.upgrade_planned(*version, file),
            Condition::KubeletAt(version, nodes) => {
                let is_there = |it: &Node| reaches(it.kubelet.as_deref().and_then(Version::parse), *version);
                self.each_node(nodes, &format!("at kubelet {version}"), is_there)
            }
            Condition::Drained(nodes) => self.drained(nodes),
            Condition::Uncordoned(nodes) => {
                let stays = |it: &Node| self.baseline.is_some_and(|before| before.cordoned_nodes.contains(&it.name));
                self.each_node(nodes, "uncordoned, or as before", |it| !it.cordoned || stays(it))
            }
            Condition::File(question) => self.file(question),
            Condition::LabelCopied(old, new) => self.label_copied(old, new),
            Condition::PeersMoved(old, new) => self.peers_moved(old, new),
            Condition::TrafficAt(route, share) => self.traffic(route, *share),
        };
        verdict.unwrap_or_else(|early| early)
    }

    fn was_unready(&self, node: &Node) -> bool {
        self.baseline.is_some_and(|before| before.unready_nodes.contains(&node.name))
    }

    fn loaded(&self) -> Result<(), Judged> {
        if self.ctx.is_loading() { Err(still_reading()) } else { Ok(()) }
    }

    fn current<T>(&self, kind: &Watched<T>) -> Result<(), Judged> {
        match self.ctx.world.freshness(kind, self.ctx.now) {
            Freshness::Loading => Err(still_reading()),
            // They may yet come from etcd.
            Freshness::Failed(_) if self.ctx.is_busy => Err(still_reading()),
            Freshness::Failed(why) | Freshness::Stale { why, .. } => {
                Err(Judged::new(Unknown, format!("Not known: {}.", why.problem.label())))
            }
            _ => Ok(()),
        }
    }

    fn network_read(&self) -> Result<(), Judged> {
        self.loaded().and(self.current(&self.ctx.world.nodes))?;
        all_read(self.ctx.analysis.unchecked.iter().filter(|gap| is_from(gap, &[&CALICO, &CALICO_ETCD])))
    }

    /// DNS, webhooks and workloads are read some time after the watched kinds.
    fn surveyed(&self) -> Result<(), Judged> {
        let world = self.ctx.world;
        let is_coming = world.api.freshness(self.ctx.now).is_current() && world.vitals.is_none();
        if is_coming { Err(still_reading()) } else { self.loaded() }
    }

    fn answer(&self, question: &Question) -> Result<&'a Answer, Judged> {
        let answer = self.ctx.evidence.answer(question).ok_or_else(asking)?;
        answer.as_ref().map_err(|why| Judged::new(Unknown, why.to_string()))
    }

    fn objects(&self, question: &Question) -> Result<&'a [Value], Judged> {
        Ok(if let Answer::Objects(all) = self.answer(question)? { all } else { &[] })
    }

    fn file(&self, question: &Question) -> Verdict {
        let snapshot = match self.answer(question)? {
            Answer::File(will_do, said) => return either(*will_do, said, said),
            Answer::Snapshot(snapshot) => snapshot,
            _ => return Err(asking()),
        };
        let (name, revision) = (&snapshot.name, number(snapshot.revision as usize));
        let as_of = snapshot.as_of.map(|at| format!(", as of {}", clock(at, self.ctx.now))).unwrap_or_default();
        let (verdict, state) = match self.ctx.world.known_uid().zip(snapshot.kube_system_uid.as_ref()) {
            Some((ours, theirs)) if ours != *theirs => {
                return Ok(Judged::new(Fails, format!("{name} is from another cluster.")));
            }
            None => {
                self.loaded()?;
                (Unknown, "readable, but nothing shows that it is from this cluster")
            }
            _ if snapshot.possibly_stale => (Warns, "possibly stale, because it was saved without quorum"),
            _ if !snapshot.proven => (Warns, "valid, but it has no digest"),
            _ => (Holds, "intact"),
        };
        Ok(Judged::new(verdict, format!("The snapshot is {state}: revision {revision}{as_of}.")))
    }

    fn api(&self) -> Verdict {
        self.loaded()?;
        let state = self.ctx.world.api.freshness(self.ctx.now);
        either(state.is_current(), "The API server answers.", format!("The API server: {}.", state.word()))
    }

    fn failing<'f>(&mut self, findings: impl IntoIterator<Item = &'f Finding>) -> Result<(), Judged> {
        let findings = Vec::from_iter(findings);
        let Some((first, others)) = findings.split_first() else { return Ok(()) };
        self.offers.extend(findings.iter().flat_map(|it| it.actions.clone()));
        let more =
            [format!("Fix: {}", first.fix)].into_iter().chain(others.iter().map(|it| format!("{}.", it.summary)));
        Err(listing(Judged::new(Fails, format!("{}.", first.summary)), more))
    }

    fn healthy(&mut self) -> Verdict {
        let ctx = self.ctx;
        self.loaded()?;
        self.failing(ctx.causes(Severity::Critical))?;
        self.current(&ctx.world.nodes)?;
        self.surveyed().and(all_read(&ctx.analysis.unchecked))?;
        let is_new = |it: &&Finding| self.baseline.is_none_or(|before| !before.findings.contains(&it.id));
        // A route's share is for `traffic-at` to judge, and the loss of a label for `safe`.
        let is_new =
            |it: &&Finding| is_new(it) && ![traffic_reduced::CODE, peering_on_removed_label::CODE].contains(&it.code);
        let notes: Vec<_> = ctx.causes(Severity::Warning).filter(is_new).map(|it| format!("{}.", it.summary)).collect();
        let (judgement, but) = if notes.is_empty() { (Holds, ".") } else { (Warns, ", but note:") };
        Ok(listing(Judged::new(judgement, format!("Nothing critical was found{but}")), notes))
    }

    fn no_finding(&mut self, code: Code) -> Verdict {
        let ctx = self.ctx;
        self.failing(ctx.analysis.findings.iter().filter(|it| it.code == code && it.severity < Severity::Info))?;
        self.surveyed()?;
        let is_coming = ctx.world.inventory.is_loading() && ctx.world.api.freshness(ctx.now).is_current();
        Ok(match rules::find(code.as_str()).and_then(|rule| ctx.analysis.why_unchecked(rule)) {
            Some(_) if is_coming => still_reading(),
            Some(why) => Judged::new(Unknown, format!("Cannot rule out {code}: {}.", why.trim_end_matches('.'))),
            None => Judged::new(Holds, format!("There is no {code}.")),
        })
    }

    /// The cluster, and whether its members are split into several.
    fn etcd(&self, database: Option<&String>) -> Result<(&'a EtcdCluster, bool), Judged> {
        let (analysis, asking_etcd) = (self.ctx.analysis, || Judged::new(Awaited, "Asking etcd."));
        if let Some(cluster) = analysis.clusters().find(|it| it.database.as_ref() == database) {
            return Ok((cluster, database.is_none() && analysis.etcd.len() > 1));
        }
        self.loaded()?;
        match (database, &self.ctx.world.etcd.failure) {
            (Some(name), _) => match self.answer(&Question::Quorum(name.clone()))? {
                Answer::Etcd(cluster, is_split) => Ok((cluster, *is_split)),
                _ => Err(asking_etcd()),
            },
            (None, Some(why)) => Err(Judged::new(Unknown, format!("etcd cannot be asked: {why}"))),
            (None, None) => Err(asking_etcd()),
        }
    }

    fn quorum(&self, database: Option<&String>) -> Verdict {
        let platform = Platform::of(self.ctx.world);
        if database.is_none() && platform.is_managed {
            return Ok(Judged::new(Holds, format!("{} runs etcd, and does not show it.", platform.name)));
        }
        let (cluster, is_split) = self.etcd(database)?;
        if is_split {
            return Ok(Judged::new(Fails, "etcd is split into several clusters."));
        }
        let unwell = cluster.members.iter().filter(|it| !it.is_well());
        let away: Vec<_> = unwell.map(|it| format!("{} is {}", it.name, it.state_word())).collect();
        let state = format!("{}: {}", cluster.title(), cluster.standing());
        if cluster.quorum == Quorum::Held && away.is_empty() {
            return Ok(Judged::new(Holds, format!("{state}.")));
        }
        let verdict = if cluster.quorum == Quorum::Unknown { Unknown } else { Fails };
        Ok(Judged::new(verdict, format!("{state}; {}.", names(&away, 3))))
    }

    fn reflectors(&self) -> Verdict {
        let ctx = self.ctx;
        self.network_read()?;
        let (mut short, mut unseen) = (Vec::new(), Vec::new());
        // A client that was down before is not waited for.
        let excused = self.baseline.map_or(0, |before| before.unready_nodes.len());
        for row in ctx.reflectors() {
            match () {
                () if row.bird_is_dead() => short.push(format!("{} has no BIRD running", row.name)),
                () if !row.is_seen() => unseen.push(&row.name),
                () if row.down > excused => short.push(format!("{} lacks {}", row.name, count(row.down, "session"))),
                () => {}
            }
        }
        Ok(match ctx.reflectors().count() {
            0 => Judged::new(Holds, "There are no route reflectors."),
            _ if !short.is_empty() => Judged::new(Fails, format!("Reflector {}.", names(&short, 3))),
            _ if !unseen.is_empty() => {
                Judged::new(Unknown, format!("The sessions of {} are not seen.", listed(unseen)))
            }
            all => Judged::new(Holds, format!("{} up, with their sessions.", count(all, "reflector"))),
        })
    }

    fn like_baseline(&mut self) -> Verdict {
        let ctx = self.ctx;
        // If the baseline was skipped, no fault is known to be older.
        let faultless = Baseline::default();
        let before = self.baseline.unwrap_or(&faultless);
        self.loaded().and(self.current(&ctx.world.nodes))?;
        let is_new = |it: &&Finding| !before.findings.contains(&it.id);
        self.failing(ctx.causes(Severity::Critical).filter(is_new))?;
        self.network_read()?;
        let now = ctx.baseline();
        // With nodes coming and going one of the two counts moves. A label that leaves moves both.
        let shrunk = before.matches.iter().filter_map(|(key, (was, was_not))| {
            let (is, is_not) = now.matches.get(key).filter(|(is, is_not)| is < was && is_not > was_not)?;
            Some(format!("{key} matched {}, and now {is} of {}.", count(*was, "node"), is + is_not))
        });
        let routes = (now.missing_routes > before.missing_routes).then(|| {
            format!("Missing pod routes went from {} to {}.", number(before.missing_routes), number(now.missing_routes))
        });
        let worse: Vec<_> = routes.into_iter().chain(shrunk).collect();
        if !worse.is_empty() {
            return Ok(listing(Judged::new(Fails, "The network is not as it was at the baseline."), worse));
        }
        let nodes = self.enough_nodes_ready()?;
        let warnings = ctx.causes(Severity::Warning).filter(is_new).map(|it| format!("New: {}.", it.summary));
        let notes: Vec<_> = warnings.chain((nodes.verdict == Warns).then(|| nodes.detail.clone())).collect();
        let verdict = if notes.is_empty() { Holds } else { Warns };
        let judged = match self.baseline {
            _ if nodes.verdict == Fails => nodes,
            None => Judged::new(Warns, "No fault was found, but no baseline was taken to compare the selectors with."),
            Some(_) => Judged::new(verdict, "Routes and selectors are as at the baseline."),
        };
        Ok(listing(judged, notes))
    }

    fn traffic(&self, name: &str, wanted: f64) -> Verdict {
        let unknown = |why: String| Judged::new(Unknown, why);
        let (route, reading) =
            self.ctx.world.traffic.get(name).ok_or_else(|| unknown(format!("The settings have no route {name}.")))?;
        reading.failure.as_ref().map_or(Ok(()), |why| Err(unknown(why.to_string())))?;
        let reading = reading.value.as_ref().ok_or_else(asking)?;
        for instance in reading.iter() {
            let instance = instance.as_ref().map_err(|why| unknown(why.to_string()))?;
            if let Some(why) = share_doubt(route, instance, &instance.weights(route)).or(instance.flaws.first()) {
                return Err(unknown(format!("The share of {name} is not known: {}.", why.trim_end_matches('.'))));
            }
            let share = real_share(route, instance, &instance.weights(route));
            if share.is_none_or(|share| !is_near(share, wanted)) {
                return Ok(Judged::new(Fails, format!("{name} is at {}.", share.map_or("no share".into(), percent))));
            }
        }
        let share = percent(wanted);
        Ok(match reading.is_empty() {
            true => {
                Judged::new(Warns, format!("The edge of {name} cannot be read. Check by hand that it is at {share}."))
            }
            false => Judged::new(Holds, format!("{name} is at {share}.")),
        })
    }
}
