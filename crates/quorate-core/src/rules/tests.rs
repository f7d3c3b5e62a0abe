//! What must hold for every rule.

use std::collections::BTreeSet;

use super::prelude::*;
use super::*;
use crate::analysis::Analysis;
use crate::sources;

#[test]
fn the_healthy_cluster_is_read_whole_and_raises_no_alarm() {
    let analysis = Analysis::of(&healthy(), at(0), None);
    assert_eq!(
        analysis.findings.iter().map(|it| it.code).collect::<Vec<_>>(),
        [selectors::label_leaves_next_upgrade::CODE]
    );
    assert_eq!((&analysis.unchecked[..], &analysis.pending[..]), (&[][..], &[][..]));
    all().for_each(|rule| assert_eq!(analysis.why_unchecked(rule), None, "{}", rule.code));
}

#[test]
fn without_a_source_each_rule_that_reads_it_is_unchecked() {
    for source in sources::ALL {
        let analysis = Analysis::of(&take_away(&healthy(), source), at(0), None);
        assert!(analysis.findings.iter().all(|it| it.severity == Info), "{}: {:?}", source.name, analysis.findings);
        for rule in all().filter(|rule| rule.sources().any(|own| own == *source)) {
            assert!(analysis.why_unchecked(rule).is_some(), "{} passes without {}", rule.code, source.name);
            let is_listed =
                analysis.gap(source).is_none_or(|gap| gap.rules.contains(&rule.code) == rule.check.is_some());
            assert!(is_listed, "the gap of {} does not name {}", source.name, rule.code);
        }
    }
}

#[test]
fn each_rule_is_listed_named_after_its_file_and_explained() {
    let areas = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/rules")).unwrap();
    let files =
        areas.flat_map(|area| std::fs::read_dir(area.unwrap().path())).flatten().map(|file| file.unwrap().path());
    let files = files.filter(|path| std::fs::read_to_string(path).unwrap().contains("\nrule! {"));
    let on_disk: BTreeSet<_> =
        files.map(|path| path.file_stem().unwrap().to_str().unwrap().replace('_', "-")).collect();
    let mut listed: Vec<_> = all().map(|rule| rule.code.to_string()).collect();
    listed.sort();
    assert_eq!(listed, Vec::from_iter(on_disk));
    for rule in all() {
        let has_advice = rule.paragraphs().skip(1).any(|text| text.starts_with("What to do: "));
        assert!(rule.summary().ends_with('.') && has_advice, "{} needs a summary, then `What to do: `", rule.code);
        assert!(rule.sources().next().is_some(), "{} names no source", rule.code);
        assert!(rule.sources().all(|it| sources::ALL.contains(&it)), "{} reads a source that is not listed", rule.code);
    }
}

#[test]
fn no_finding_can_cause_itself() {
    fn walk(path: &mut Vec<Code>) {
        for cause in find(path[path.len() - 1].as_str()).unwrap().causes() {
            assert!(!path.contains(&cause), "a cycle of causes: {path:?}, then {cause}");
            path.push(cause);
            walk(path);
            path.pop();
        }
    }
    all().for_each(|rule| walk(&mut vec![rule.code]));
}

fn finding(subject: &str, severity: Severity, cause: Option<&str>) -> Finding {
    let finding = Finding::new(dns::dns_down::CODE, severity, subject, "");
    Finding { caused_by: cause.map(|subject| format!("dns-down:{subject}")), ..finding }
}

fn ordered(world: &World, findings: Vec<Finding>) -> Vec<String> {
    order(world, findings).iter().map(|it| format!("{} {}", it.subject, it.severity.word())).collect()
}

#[test]
fn a_cause_is_as_severe_as_its_worst_symptom_unless_that_is_accepted() {
    let all = || {
        vec![
            finding("other", Warning, None),
            finding("cause", Warning, None),
            finding("symptom", Critical, Some("cause")),
        ]
    };
    assert_eq!(ordered(&World::default(), all()), ["cause critical", "symptom critical", "other warning"]);

    let accepted = vec![Acceptance { code: "dns-down".into(), subject: "symptom".into(), reason: "known".into() }];
    assert_eq!(
        ordered(&World { accepted, ..World::default() }, all()),
        ["other warning", "cause warning", "symptom info"]
    );
}

#[test]
fn findings_in_a_cycle_do_not_vanish() {
    let cycle = vec![finding("a", Warning, Some("b")), finding("b", Critical, Some("a"))];
    assert_eq!(ordered(&World::default(), cycle), ["b critical", "a warning"]);
}

#[test]
fn the_pod_network_goes_before_a_database_that_it_may_have_broken() {
    let mut world = healthy();
    let mut hosted = hosted_round();
    hosted.round.endpoints[0].status.as_mut().unwrap().alarms.push(NOSPACE.into());
    world.put(Event::HostedEtcd("data/kv".into(), Ok(hosted)));
    world.remove_the_label();
    let findings = Analysis::of(&world, at(0), None).findings;
    let critical: Vec<_> = findings.iter().filter(|it| it.severity == Critical).map(|it| it.code.as_str()).collect();
    assert_eq!(critical, ["routes-missing", "etcd-alarm"]);
}
