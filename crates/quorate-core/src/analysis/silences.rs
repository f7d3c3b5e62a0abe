//! Applies silences to the findings. As with `[[accept]]`, a silenced finding stays in the list, as info.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Analysis;
use crate::model::text::{clock, count, names};
use crate::model::{Covered, Failure, Finding, Severity, Silence, SilenceScope, Time, World, invalid};

/// What a silence of that finding would cover.
pub fn scope(analysis: &Analysis, finding_id: &str) -> Result<SilenceScope, Failure> {
    let analysis = analysis.unsilenced();
    let finding = analysis.findings.iter().find(|it| it.id == finding_id);
    let finding = finding.ok_or_else(|| invalid("that finding is not reported now", "Choose one that is."))?;
    if finding.severity == Severity::Info {
        return Err(invalid("that finding is only info", "Silence a warning or a critical finding."));
    }
    let covers = analysis.chain(finding).into_iter().map(Covered::of).collect();
    Ok(SilenceScope { finding: finding_id.into(), summary: finding.summary.clone(), covers })
}

/// How a finding goes beyond what was silenced, if it does.
fn excess(covers: &[Covered], finding: &Finding) -> Option<String> {
    let now = Covered::of(finding);
    let Some(then) = covers.iter().find(|it| it.overlaps(&now)) else {
        return Some(format!("it has a new symptom, {}", finding.code));
    };
    if now.critical && !then.critical {
        Some(format!("{} has become critical", finding.code))
    } else if !now.subjects.is_subset(&then.subjects) {
        Some(format!("it has spread to {}", names(now.subjects.difference(&then.subjects), 4)))
    } else {
        (now.affected > then.affected).then(|| format!("it now affects {}", count(now.affected, "object")))
    }
}

pub(super) fn apply(plain: Analysis, world: &World, now: Time) -> Analysis {
    let silences: Vec<_> = world.silences.iter().filter(|it| it.is_in_force(now)).cloned().collect();
    if silences.is_empty() {
        return plain;
    }
    let (mut findings, mut silenced) = (plain.findings.clone(), BTreeMap::new());
    for (index, finding) in plain.findings.iter().enumerate().filter(|(_, it)| it.severity < Severity::Info) {
        let own = Covered::of(finding);
        for silence in silences.iter().filter(|it| it.scope.covers.first().is_some_and(|it| it.overlaps(&own))) {
            let chain = plain.chain(finding);
            match chain.iter().find_map(|it| excess(&silence.scope.covers, it)) {
                None => silenced.extend(chain.iter().map(|it| (it.id.clone(), silence.clone()))),
                Some(excess) => {
                    let until = clock(silence.until, now);
                    findings[index].evidence.push(format!("A silence until {until} does not cover it: {excess}."));
                }
            }
        }
    }
    let is_silenced = |id: &String| silenced.contains_key(id);
    // A symptom that was silenced alone stays under its cause.
    let mut root_is_silenced = false;
    let (quiet, loud): (Vec<_>, Vec<_>) = findings.into_iter().partition(|it| {
        root_is_silenced = if it.caused_by.is_none() { is_silenced(&it.id) } else { root_is_silenced };
        root_is_silenced
    });
    let lower = |finding: Finding| match silenced.get(&finding.id) {
        Some(silence) => Finding {
            severity: Severity::Info,
            summary: format!("Silenced: {}", finding.summary),
            accepted: Some(silence.terms(now)),
            ..finding
        },
        None => finding,
    };
    let findings = loud.into_iter().chain(quiet).map(lower).collect();
    Analysis { findings, silences, silenced, before_silences: Some(Arc::new(plain.clone())), ..plain }
}

impl Analysis {
    /// What is true, whatever anyone wants to be told. Guards, walkthroughs and what-ifs go by this.
    pub fn unsilenced(&self) -> &Self {
        self.before_silences.as_deref().unwrap_or(self)
    }

    pub fn silence_of(&self, finding_id: &str) -> Option<&Silence> {
        self.silenced.get(finding_id)
    }
}

/// Takes the place of a plain "No problem found in …" while a silence is in force.
pub(super) fn all_clear(analysis: &Analysis, place: &str) -> Option<String> {
    let is = |n: usize| if n == 1 { "is" } else { "are" };
    match (analysis.silenced.len(), analysis.silences.len()) {
        (_, 0) => None,
        (0, n) => Some(format!("{} {} in force. No problem found in {place}", count(n, "silence"), is(n))),
        (n, _) => Some(format!("{} {} silenced. No other problem found in {place}", count(n, "finding"), is(n))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::report;
    use crate::fixtures::*;
    use crate::model::{Code, Event};

    fn finding(code: &'static str, severity: Severity, nodes: &[&str]) -> Finding {
        Finding::new(Code::declare(code), severity, format!("Node/{}", nodes[0]), code).also_about("Node", &nodes[1..])
    }

    fn silence(analysis: &Analysis) -> Silence {
        let scope = scope(analysis, &analysis.findings[0].id).unwrap();
        Silence {
            id: "1".into(),
            at: at(0),
            until: at(60),
            who: "me".into(),
            reason: "known".into(),
            scope,
            ended: None,
        }
    }

    #[test]
    fn a_silence_covers_only_what_was_on_the_screen() {
        use Severity::*;
        let of = |findings| Analysis { findings, ..Analysis::default() };
        let cause = || finding("down", Warning, &["a", "b"]);
        let symptom = |code| Finding { caused_by: Some(cause().id), ..finding(code, Warning, &["c"]) };
        let world = World { silences: vec![silence(&of(vec![cause(), symptom("slow")]))].into(), ..World::default() };
        let loud = |findings, second| {
            let all = apply(of(findings), &world, at(second)).findings;
            all.into_iter().take_while(|it| it.severity < Info).map(|it| it.summary).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(loud(vec![cause(), symptom("slow"), finding("other", Warning, &["a"])], 0), "other");
        assert_eq!(loud(vec![finding("down", Warning, &["b"])], 0), "", "it has shrunk");
        assert_eq!(loud(vec![cause()], 60), "down", "it has ended");
        assert_eq!(loud(vec![cause(), symptom("slow"), symptom("new")], 0), "down slow new");
        for worse in [
            finding("down", Critical, &["a", "b"]),
            finding("down", Warning, &["a", "b", "c"]),
            finding("down", Warning, &["c"]),
            cause().affects(["Pod/x/y"]),
        ] {
            assert_eq!(loud(vec![worse], 0), "down");
        }
    }

    #[test]
    fn a_silenced_outage_is_named_in_the_all_clear_and_stays_an_outage_for_guards() {
        let mut world = healthy();
        remove_the_label(&mut world, 0);
        let before = Analysis::of(&world, at(0), None);
        world.put(Event::Silences(Ok(vec![silence(&before)])));
        let after = Analysis::of(&world, at(0), None);
        assert!(after.has_critical() && after.findings.iter().all(|it| it.severity > Severity::Critical));
        assert!(report::all_clear(&after).unwrap().contains("silenced. No other problem"));
        assert_eq!(after.unsilenced().findings, before.findings);
    }
}
