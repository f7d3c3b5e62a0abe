//! Findings in the forms that put them on the lines of a pull request.

use std::collections::BTreeSet;

use quorate_core::model::{Finding, Severity, Unchecked, World};
use quorate_core::rules;
use serde_json::{Value, json};

fn message(finding: &Finding) -> String {
    let is_new = |line: &&String| !line.starts_with("It is in ") || finding.file.is_none();
    let evidence: String = finding.evidence.iter().filter(is_new).map(|line| format!("\n{line}")).collect();
    format!("{}{evidence}\nFix: {}", finding.summary, finding.fix)
}

fn gap_message(gap: &Unchecked) -> String {
    format!("Not checked: {}: {}. {}", gap.source, gap.reason, gap.fix)
}

/// From the working folder, which in CI is the repository's root.
fn relative(file: &str) -> &str {
    let here = std::env::current_dir().unwrap_or_default();
    std::path::Path::new(file).strip_prefix(here).ok().and_then(|path| path.to_str()).unwrap_or(file)
}

/// The commands that a step of GitHub Actions prints, one on each line.
pub fn github(world: &World, findings: &[Finding], unchecked: &[Unchecked]) -> String {
    let text = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let property = |value: &str| text(value).replace(':', "%3A").replace(',', "%2C");
    let command = |level: &str, place: Option<(&str, usize)>, title: &str, message: &str| {
        let place = place.map(|(file, line)| format!("file={},line={line},", property(relative(file))));
        format!("::{level} {}title={title}::{}", place.unwrap_or_default(), text(message))
    };
    let of_finding = |finding: &Finding| {
        let level = match finding.severity {
            Severity::Critical => "error",
            Severity::Warning => "warning",
            Severity::Info => "notice",
        };
        command(level, finding.file.as_deref().zip(finding.line), finding.code.as_str(), &message(finding))
    };
    let is_about_a_file = |gap: &&Unchecked| world.left_out().any(|(_, why)| why.detail == gap.reason);
    let (notable, usual): (Vec<_>, Vec<_>) =
        unchecked.iter().partition(|it| !it.problem.is_absence() || is_about_a_file(it));
    let of_gap = |gap: &Unchecked| {
        let level = if gap.problem.is_absence() { "warning" } else { "error" };
        let place = gap.source.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)));
        command(level, place, "not-checked", &gap_message(gap))
    };
    let usual: Vec<_> = usual.into_iter().map(gap_message).collect();
    let usual = (!usual.is_empty()).then(|| command("notice", None, "not-checked", &usual.join("\n")));
    findings.iter().map(of_finding).chain(notable.into_iter().map(of_gap)).chain(usual).collect::<Vec<_>>().join("\n")
}

/// SARIF 2.1.0. GitHub refuses a result without a place, so one about the whole cluster is put at `input`.
pub fn sarif(findings: &[Finding], unchecked: &[Unchecked], input: &str) -> Value {
    let rule = |code| {
        let rule = rules::find(code)?;
        let help = rule.paragraphs().collect::<Vec<_>>().join("\n\n");
        Some(json!({ "id": code, "shortDescription": { "text": rule.summary() }, "help": { "text": help } }))
    };
    let codes: BTreeSet<_> = findings.iter().map(|finding| finding.code.as_str()).collect();
    let result = |finding: &Finding| {
        let path = relative(finding.file.as_deref().unwrap_or(input));
        let uri =
            path.split('/').map(quorate_backends::kubernetes::encode).collect::<Vec<_>>().join("/").replace('+', "%20");
        let place = json!({ "artifactLocation": { "uri": uri }, "region": { "startLine": finding.line.unwrap_or(1) } });
        json!({
            "ruleId": finding.code,
            "level": match finding.severity {
                Severity::Critical => "error",
                Severity::Warning => "warning",
                Severity::Info => "note",
            },
            // Brackets would make a link.
            "message": { "text": message(finding).replace('[', "\\[").replace(']', "\\]") },
            "locations": [{ "physicalLocation": place, "logicalLocations": [{ "fullyQualifiedName": finding.subject }] }],
            "properties": { "introduced": finding.introduced },
        })
    };
    let notification = |gap: &Unchecked| json!({ "level": if gap.problem.is_absence() { "note" } else { "error" }, "message": { "text": gap_message(gap) } });
    let (name, version) = (env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": name, "version": version, "rules": Vec::from_iter(codes.into_iter().filter_map(rule)) } },
            "invocations": [{
                "executionSuccessful": unchecked.iter().all(|gap| gap.problem.is_absence()),
                "toolExecutionNotifications": Vec::from_iter(unchecked.iter().map(notification)),
            }],
            "results": Vec::from_iter(findings.iter().map(result)),
        }],
    })
}
