//! Everything that was seen to happen, in order.

use std::collections::BTreeSet;

use super::{Analysis, changes, episodes};
use crate::model::text::{clean, clock, lasting, names};
use crate::model::{
    ChangeReport, Changed, Edit, Episode, EpisodeEnd, Finding, Moment, Node, Note, PastChange, RunRecord, Severity,
    Silence, TIMELINE_REACH, Time, World, seconds_between,
};

/// The same edit on several nodes within this long is one entry.
const ONE_BATCH_SECONDS: f64 = 30.0;
const ONE_WAVE_SECONDS: f64 = 5.0;
/// A run that is done sooner is one entry.
const SHORT_RUN_SECONDS: f64 = 10.0;

/// One that is about no node's sessions.
fn moment(at: Time, topic: &'static str, severity: Severity, text: String) -> Moment {
    Moment { node: None, at, topic, severity, text }
}

/// Where the timeline begins.
pub fn since(world: &World) -> Time {
    world.api.first_asked.and_then(|opened| opened.checked_sub(TIMELINE_REACH).ok()).unwrap_or_default()
}

/// `ops@bastion`, without the Kubernetes user.
pub(super) fn who(whole: &str) -> &str {
    whole.split(" as ").next().unwrap_or(whole)
}

pub fn timeline(world: &World, analysis: &Analysis) -> Vec<Moment> {
    timeline_since(world, analysis, since(world))
}

/// `since` limits what people did: actions, notes and silences.
pub fn timeline_since(world: &World, analysis: &Analysis, since: Time) -> Vec<Moment> {
    let mut moments = fold_sessions(world.moments.iter());
    let mut batches: Vec<(Time, &'static str, Severity, String, Vec<&str>)> = Vec::new();
    for change in world.changes.iter() {
        // It is listed under the time when it was seen.
        let late = change.blind_since.map(|since| format!("after {} (seen late): ", since.strftime("%H:%M:%SZ")));
        let dated = |text: String| format!("{}{text}", late.as_deref().unwrap_or_default());
        let mut add = |topic, text| moments.push(moment(change.at, topic, Severity::Info, dated(text)));
        match &change.what {
            Changed::Version { from, to } => add("version", format!("the API server went from {from} to {to}")),
            Changed::BgpPeer(edit) => add("config", format!("BGPPeer/{} was {}", edit.name, verb(edit))),
            Changed::BgpConfig(edit) => add("config", format!("BGPConfiguration/{} was {}", edit.name, verb(edit))),
            Changed::Node(edit) => {
                for (topic, severity, text) in node_changes(edit) {
                    let text = dated(text);
                    let is_recent = |at| seconds_between(at, change.at) < ONE_BATCH_SECONDS;
                    let mut open = batches.iter_mut().rev().take_while(|(at, ..)| is_recent(*at)).take(64);
                    match open.find(|(.., other, nodes)| *other == text && !nodes.contains(&edit.name.as_str())) {
                        Some((.., nodes)) => nodes.push(&edit.name),
                        None => batches.push((change.at, topic, severity, text, vec![&edit.name])),
                    }
                }
            }
        }
    }
    for (at, topic, severity, text, nodes) in batches {
        moments.push(moment(at, topic, severity, format!("{text} {}", names(&nodes, 4))));
    }
    moments.extend(remembered(world).map(|change| moment(change.time, "change", Severity::Info, describe(&change))));
    let note = |it: &Note| moment(it.at, "note", Severity::Info, format!("{}: {}", it.who, it.text));
    let by_people = (world.runs().flat_map(of_run))
        .chain(world.notes.iter().map(note))
        .chain(world.silences.iter().flat_map(|it| of_silence(it, analysis)));
    moments.extend(by_people.filter(|moment| moment.at >= since));
    // Recordings of earlier releases have no episodes.
    let is_new = |it: &&Finding| it.inferred && world.episodes.iter().all(|known| known.finding.id != it.id);
    let inferred = analysis.unsilenced().findings.iter().filter(is_new);
    moments.extend(inferred.filter_map(|f| Some(moment(f.since?, "inferred", f.severity, f.summary.clone()))));
    let alarms = world.episodes.iter().filter(|it| it.finding.severity < Severity::Info);
    moments.extend(alarms.flat_map(|it| of_episode(world, it)));
    moments.sort_by_key(|moment| moment.at);
    moments
}

/// What the cluster remembers, oldest first, unless this console saw it too and it adds no author.
pub fn remembered(world: &World) -> impl Iterator<Item = PastChange> {
    let watched = changes::watched(world);
    let all = world.all::<ChangeReport>().flat_map(|report| report.changes.iter().rev());
    all.filter_map(move |change| {
        let same = watched.iter().filter(|seen| changes::are_the_same(seen, change));
        match same.min_by_key(|seen| seen.time.duration_since(change.time).abs()) {
            Some(_) if change.by.is_none() => None,
            // One event has one time.
            Some(seen) if !seen.time_inferred => {
                Some(PastChange { time: seen.time, time_inferred: false, ..change.clone() })
            }
            _ => Some(change.clone()),
        }
    })
}

fn of_episode(world: &World, episode: &Episode) -> Vec<Moment> {
    let (Finding { severity, summary, caused_by, inferred, .. }, began) =
        (&episode.finding, episodes::began(world, episode));
    let topic = match caused_by {
        Some(_) => "symptom",
        None if *inferred => "inferred",
        None => severity.word(),
    };
    let went = episode.until.and_then(|at| {
        let (topic, how) = match episode.end {
            EpisodeEnd::Cleared => ("cleared", format!("after {}", lasting(began, at))),
            EpisodeEnd::Unwatched => ("cleared", "earlier, while no console was open".into()),
            EpisodeEnd::Unseen => ("unknown", "it cannot be checked any more".into()),
            EpisodeEnd::Worsened => return None,
        };
        Some(moment(at, topic, Severity::Info, format!("{how}: {summary}")))
    });
    [moment(began, topic, *severity, summary.clone())].into_iter().chain(went).collect()
}

fn of_silence(silence: &Silence, analysis: &Analysis) -> Vec<Moment> {
    let Silence { at, until, who, reason, scope, .. } = silence;
    let entry = |at, text| moment(at, "silence", Severity::Info, text);
    let made = entry(*at, format!("{who} silenced \"{}\" until {}: {reason}", scope.summary, clock(*until, *at)));
    let ended = match &silence.ended {
        Some((at, who)) => Some(entry(*at, format!("{who} ended the silence of \"{}\"", scope.summary))),
        None if analysis.silences.contains(silence) => None,
        None => Some(entry(*until, format!("the silence of \"{}\" expired", scope.summary))),
    };
    [made].into_iter().chain(ended).collect()
}

pub fn describe(change: &PastChange) -> String {
    let by = change.author().map(|author| format!(" (by {author})")).unwrap_or_default();
    let about = if change.time_inferred { " (the time is inferred)" } else { "" };
    format!("{} {}{by}{about}", change.objects(), change.what)
}

fn of_run(run: &RunRecord) -> Vec<Moment> {
    let action = |at, severity, text: String| moment(at, "action", severity, clean(&text));
    let overriding: String =
        run.overrides.iter().map(|(guard, reason)| format!("; overriding {guard}: {reason}")).collect();
    let (who, title, id) = (&run.who, &run.recipe.title, &run.id);
    let start = |verb| action(run.began, Severity::Info, format!("{who} {verb}: {title} (run `{id}`){overriding}"));
    match &run.ended {
        None => vec![start("began")],
        Some((at, ..)) if run.is_done() && seconds_between(run.began, *at) < SHORT_RUN_SECONDS => vec![start("ran")],
        Some((at, ..)) => {
            let severity = if run.is_done() { Severity::Info } else { Severity::Warning };
            let how = if run.is_done() { "succeeded".into() } else { format!("ended as {}", run.state()) };
            let text = format!("the run {how} after {}: {title}", lasting(run.began, *at));
            vec![start("began"), action(*at, severity, text)]
        }
    }
}

/// One change drops sessions on every node, and a line for each would bury it.
fn fold_sessions<'a>(all: impl Iterator<Item = &'a Moment>) -> Vec<Moment> {
    let (mut sessions, others): (Vec<_>, Vec<_>) = all.cloned().partition(|moment| moment.topic == "bgp");
    sessions.sort_by_key(|moment| (moment.severity, moment.at));
    let waves = sessions.chunk_by(|a, b| a.severity == b.severity && seconds_between(a.at, b.at) < ONE_WAVE_SECONDS);
    let fold = |wave: &[Moment]| {
        let nodes: BTreeSet<_> = wave.iter().filter_map(|moment| moment.node.as_ref()).collect();
        if nodes.len() < 3 {
            return wave.to_vec();
        }
        let verb = if wave[0].severity == Severity::Info { "came up" } else { "dropped" };
        let text = format!("sessions {verb} on {}", names(nodes, 4));
        vec![Moment { text, ..wave[0].clone() }]
    };
    waves.flat_map(fold).chain(others).collect()
}

pub(super) fn verb<T>(edit: &Edit<T>) -> &'static str {
    match (&edit.before, &edit.after) {
        (None, _) => "created",
        (_, None) => "deleted",
        _ => "changed",
    }
}

/// Each ends where the names of the nodes go.
pub(super) fn node_changes(edit: &Edit<Node>) -> Vec<(&'static str, Severity, String)> {
    let (Some(before), Some(after)) = (&edit.before, &edit.after) else {
        return vec![("node", Severity::Info, format!("{}:", verb(edit)))];
    };
    let mut changes: Vec<_> = before
        .changed_labels(after)
        .map(|key| match after.calico_label(key) {
            Some(value) => ("label", Severity::Info, format!("{key}={value} was set on")),
            None => ("label", Severity::Warning, format!("{key} left")),
        })
        .collect();
    for (from, to, what) in [(before, after, "left"), (after, before, "was set on")] {
        let taints = from.taints.iter().filter(|taint| !to.taints.contains(taint));
        changes.extend(taints.map(|taint| ("taint", Severity::Info, format!("{taint} {what}"))));
    }
    if let Some(version) = after.kubelet.as_ref().filter(|_| before.kubelet != after.kubelet) {
        changes.push(("version", Severity::Info, format!("the kubelet is {version} on")));
    }
    let bgp = |node: &Node| (node.ipv4, node.ipv6, node.as_number, node.cluster_id);
    if bgp(before) != bgp(after) {
        changes.push(("config", Severity::Info, "the BGP address, AS or cluster ID changed on".into()));
    }
    changes
}
