//! Whether a condition holds. What cannot be read never does.

mod changes;
mod nodes;

use std::collections::BTreeSet;

use serde_json::Value;

use super::condition::Condition;
use super::evidence::{Answer, Question};
use super::progress::Baseline;
use super::scene::Scene;
use crate::analysis::findings::area;
use crate::analysis::quorum::Quorum;
use crate::analysis::weights::{is_near, real_share};
use crate::model::Judgement::{Awaited, Fails, Holds, Mind, Unknown};
use crate::model::text::{count, names, number, percent};
use crate::model::{About, Finding, Freshness, Judged, Node, Offer, Problem, Severity, Unchecked, Version, Watched};

const MOST_LISTED: usize = 8;

pub struct Judge<'a> {
    pub scene: &'a Scene<'a>,
    pub baseline: Option<&'a Baseline>,
    /// Actions that would make a failed condition hold.
    pub offers: Vec<Offer>,
}

/// The error is a verdict too: one that was reached early.
type Verdict = Result<Judged, Judged>;

fn either(holds: bool, yes: impl AsRef<str>, no: impl AsRef<str>) -> Verdict {
    Ok(if holds { Judged::new(Holds, yes) } else { Judged::new(Fails, no) })
}

fn listing(judged: Judged, lines: impl IntoIterator<Item = String>) -> Judged {
    let mut more: Vec<_> = lines.into_iter().collect();
    let rest = more.len().saturating_sub(MOST_LISTED);
    more.truncate(MOST_LISTED);
    more.extend((rest > 0).then(|| format!("And {rest} more.")));
    Judged { more, ..judged }
}

fn listed<'a>(all: impl IntoIterator<Item = &'a String>) -> String {
    names(&all.into_iter().collect::<Vec<_>>(), 4)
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
            Condition::NoFinding(code) => self.no_finding(code),
            Condition::Quorum(database) => self.quorum(database.as_ref()),
            Condition::Reflectors => self.reflectors(),
            Condition::NodesReady(nodes) => self.each_node(nodes, "Ready", |it| {
                it.ready || self.baseline.is_some_and(|before| before.unready_nodes.contains(&it.name))
            }),
            Condition::Safe(proposal) => self.safe(proposal),
            Condition::NextMinor(to) => self.next_minor(*to),
            Condition::NoHandEdits => self.hand_edits(),
            Condition::Baseline => self
                .loaded()
                .and(self.current(&self.scene.world.nodes))
                .map(|()| Judged::new(Holds, "Every source has answered.")),
            Condition::LikeBaseline => self.like_baseline(),
            Condition::ControlPlaneAt(version, nodes) => self.control_plane(*version, nodes),
            Condition::KubeletAt(version, nodes) => {
                let is_there = |it: &Node| reaches(it.kubelet.as_deref().and_then(Version::parse), *version);
                self.each_node(nodes, &format!("at kubelet {version}"), is_there)
            }
            Condition::Drained(nodes) => self.drained(nodes),
            Condition::Uncordoned(nodes) => {
                let stays = |it: &Node| self.baseline.is_some_and(|before| before.cordoned_nodes.contains(&it.name));
                self.each_node(nodes, "uncordoned, or as before", |it| !it.cordoned || stays(it))
            }
            Condition::Exported(_) | Condition::Snapshot(_) | Condition::Rehearsed(_) => {
                self.file(&condition.questions()[0])
            }
            Condition::LabelCopied(old, new) => self.label_copied(old, new),
            Condition::PeersMoved(old, new) => self.peers_moved(old, new),
            Condition::TrafficAt(route, share) => self.traffic(route, *share),
        };
        verdict.unwrap_or_else(|early| early)
    }

    fn loaded(&self) -> Result<(), Judged> {
        if self.scene.is_loading() { Err(Judged::new(Awaited, "Reading the cluster.")) } else { Ok(()) }
    }

    fn current<T>(&self, kind: &Watched<T>) -> Result<(), Judged> {
        match self.scene.world.freshness(kind, self.scene.now) {
            Freshness::Loading => Err(Judged::new(Awaited, "Reading the cluster.")),
            Freshness::Failed(why) | Freshness::Stale { why, .. } => {
                Err(Judged::new(Unknown, format!("Not known: {}.", why.problem.label())))
            }
            _ => Ok(()),
        }
    }

    fn answer(&self, question: &Question) -> Result<&'a Answer, Judged> {
        let answer = self.scene.evidence.answer(question).ok_or_else(|| Judged::new(Awaited, "Asking."))?;
        answer.as_ref().map_err(|why| Judged::new(Unknown, why.to_string()))
    }

    fn objects(&self, question: &Question) -> Result<&'a [Value], Judged> {
        Ok(if let Answer::Objects(all) = self.answer(question)? { all } else { &[] })
    }

    fn file(&self, question: &Question) -> Verdict {
        let Answer::File(will_do, said) = self.answer(question)? else { return Err(Judged::new(Awaited, "Asking.")) };
        either(*will_do, said, said)
    }

    fn api(&self) -> Verdict {
        let state = self.scene.world.api.freshness(self.scene.now);
        self.loaded().and(either(
            state.is_current(),
            "The API server answers.",
            format!("The API server: {}.", state.word()),
        ))
    }

    fn failing(&mut self, findings: &[&Finding]) -> Result<(), Judged> {
        let Some(first) = findings.first() else { return Ok(()) };
        self.offers.extend(findings.iter().flat_map(|it| it.actions.clone()));
        let others = findings[1..].iter().map(|it| format!("{}.", it.summary));
        Err(listing(
            Judged::new(Fails, format!("{}.", first.summary)),
            [format!("Fix: {}", first.fix)].into_iter().chain(others),
        ))
    }

    fn healthy(&mut self) -> Verdict {
        let scene = self.scene;
        self.loaded()?;
        self.failing(&scene.causes(Severity::Critical).collect::<Vec<_>>())?;
        self.current(&scene.world.nodes)?;
        let is_new = |it: &&Finding| self.baseline.is_none_or(|before| !before.findings.contains(&it.id));
        let warnings = scene.causes(Severity::Warning).filter(is_new).map(|it| format!("{}.", it.summary));
        let gaps = scene.analysis.unchecked.iter().filter(|gap| !gap.problem.is_absence());
        let notes: Vec<_> =
            warnings.chain(gaps.map(|gap| format!("Not checked: {} ({}).", gap.source, gap.problem.label()))).collect();
        let (judgement, but) = if notes.is_empty() { (Holds, ".") } else { (Mind, ", but mind this:") };
        Ok(listing(Judged::new(judgement, format!("Nothing critical was found{but}")), notes))
    }

    fn no_finding(&mut self, code: &str) -> Verdict {
        let scene = self.scene;
        self.failing(
            &scene
                .analysis
                .findings
                .iter()
                .filter(|it| it.code == code && it.severity < Severity::Info)
                .collect::<Vec<_>>(),
        )?;
        self.loaded().and(self.current(&scene.world.nodes))?;
        let hides = |gap: &&Unchecked| area(code).is_some_and(|area| area.is_hidden_by(&gap.about));
        if let Some(gap) = scene.analysis.unchecked.iter().find(hides) {
            return Ok(Judged::new(Mind, format!("No {code} was found, but {}: {}.", gap.source, gap.problem.label())));
        }
        match scene.world.vitals.as_ref().map(|vitals| vitals.unread.first()) {
            None => Err(Judged::new(Awaited, "Reading the cluster.")),
            Some(Some((what, why))) => {
                Ok(Judged::new(Mind, format!("No {code} was found, but {what}: {}.", why.problem.label())))
            }
            Some(None) => Ok(Judged::new(Holds, format!("There is no {code}."))),
        }
    }

    fn quorum(&self, database: Option<&String>) -> Verdict {
        let scene = self.scene;
        let Some(cluster) = scene.analysis.clusters().find(|it| it.database.as_ref() == database) else {
            self.loaded()?;
            return Ok(match (database, &scene.world.etcd.failure) {
                (Some(key), _) => {
                    Judged::new(Mind, format!("The quorum of {key} is not watched. Its actions check it themselves."))
                }
                (None, Some(why)) => Judged::new(Unknown, format!("etcd cannot be asked: {why}")),
                (None, None) => Judged::new(Awaited, "Asking etcd."),
            });
        };
        let away: Vec<_> = cluster
            .members
            .iter()
            .filter(|it| !it.is_well())
            .map(|it| format!("{} is {}", it.name, it.state_word()))
            .collect();
        Ok(match cluster.quorum {
            _ if database.is_none() && scene.analysis.etcd.len() > 1 => {
                Judged::new(Fails, "etcd is split into several clusters.")
            }
            Quorum::Held if away.is_empty() => {
                Judged::new(Holds, format!("{}: {}.", cluster.title(), cluster.standing()))
            }
            quorum => Judged::new(
                if quorum == Quorum::Unknown { Unknown } else { Fails },
                format!("{}: {}; {}.", cluster.title(), cluster.standing(), names(&away, 3)),
            ),
        })
    }

    fn reflectors(&self) -> Verdict {
        let (scene, world) = (self.scene, self.scene.world);
        self.loaded()?;
        if world.bgp_peers.problem() != Some(Problem::NotInstalled) {
            self.current(&world.bgp_peers)?;
        }
        let unread =
            scene.analysis.unchecked.iter().find(|gap| gap.about == About::Calico && !gap.problem.is_absence());
        if let Some(gap) = unread.filter(|_| scene.analysis.network.routing.is_none()) {
            // With Calico's own etcd not given, waiting would not help.
            let verdict = if world.bgp_peers.problem() == Some(Problem::NotInstalled) { Mind } else { Unknown };
            return Err(Judged::new(verdict, format!("Not known: {}: {}.", gap.source, gap.reason)));
        }
        let (mut short, mut unseen) = (Vec::new(), Vec::new());
        // A client that was down before is not waited for.
        let excused = self.baseline.map_or(0, |before| before.unready_nodes.len());
        for row in scene.reflectors() {
            match () {
                () if row.bird_is_dead() => short.push(format!("{} has no BIRD running", row.name)),
                () if !row.is_seen() => unseen.push(&row.name),
                () if row.down > excused => short.push(format!("{} lacks {}", row.name, count(row.down, "session"))),
                () => {}
            }
        }
        Ok(match scene.reflectors().count() {
            0 => Judged::new(Holds, "There are no route reflectors."),
            _ if !short.is_empty() => Judged::new(Fails, format!("Reflector {}.", names(&short, 3))),
            _ if !unseen.is_empty() => {
                Judged::new(Unknown, format!("The sessions of {} are not seen.", listed(unseen)))
            }
            all => Judged::new(Holds, format!("{} up, with their sessions.", count(all, "reflector"))),
        })
    }

    fn like_baseline(&mut self) -> Verdict {
        let scene = self.scene;
        let before =
            self.baseline.ok_or_else(|| Judged::new(Mind, "No baseline was taken, so nothing is compared."))?;
        self.loaded().and(self.current(&scene.world.nodes))?;
        let is_new = |it: &&Finding| !before.findings.contains(&it.id);
        self.failing(&scene.causes(Severity::Critical).filter(is_new).collect::<Vec<_>>())?;
        let now = scene.baseline();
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
        let unready: BTreeSet<_> = now.unready_nodes.difference(&before.unready_nodes).collect();
        let warnings = scene.causes(Severity::Warning).filter(is_new).map(|it| format!("New: {}.", it.summary));
        let notes: Vec<_> =
            warnings.chain((!unready.is_empty()).then(|| format!("No longer Ready: {}.", listed(unready)))).collect();
        Ok(listing(
            Judged::new(if notes.is_empty() { Holds } else { Mind }, "Routes and selectors are as at the baseline."),
            notes,
        ))
    }

    fn traffic(&self, name: &str, wanted: f64) -> Verdict {
        let unknown = |why: String| Judged::new(Unknown, why);
        let (route, reading) =
            self.scene.world.traffic.get(name).ok_or_else(|| unknown(format!("The settings have no route {name}.")))?;
        let reading = reading.value.as_ref().ok_or_else(|| Judged::new(Awaited, "Asking."))?;
        for instance in reading.iter() {
            let instance = instance.as_ref().map_err(|why| unknown(why.to_string()))?;
            let share = real_share(route, instance, &instance.weights(route));
            if share.is_none_or(|share| !is_near(share, wanted)) {
                return Ok(Judged::new(Fails, format!("{name} is at {}.", share.map_or("no share".into(), percent))));
            }
        }
        Ok(match reading.is_empty() {
            true => Judged::new(
                Mind,
                format!("The edge of {name} cannot be read. See for yourself that it is at {}.", percent(wanted)),
            ),
            false => Judged::new(Holds, format!("{name} is at {}.", percent(wanted))),
        })
    }
}
