//! `quorate check`.

use serde_json::json;

use super::gather::gather;
use super::sources::Sources;
use super::{Exit, Stop, output};
use crate::analysis::report;
use crate::model::Finding;

pub async fn run(sources: &Sources) -> Result<Exit, Stop> {
    let view = gather(sources, sources.everything(true).await?).await?;
    let analysis = &view.analysis;
    if sources.wants_json() {
        output::print_json(&json!({ "findings": analysis.findings, "unchecked": analysis.unchecked }))?;
    } else {
        let mut blocks: Vec<_> = analysis.findings.iter().map(describe).collect();
        if blocks.is_empty() {
            blocks.push(report::all_clear(analysis).unwrap_or_else(|| report::NOTHING_CHECKED.into()));
        }
        blocks.extend(output::unchecked_lines(&analysis.unchecked));
        output::print(blocks.join("\n\n"))?;
    }
    Ok(match (analysis.has_critical(), analysis.has_unread()) {
        (true, _) => Exit::Critical,
        (false, true) => Exit::Unread,
        (false, false) => Exit::Fine,
    })
}

fn describe(finding: &Finding) -> String {
    let heading = format!("{}: {} [{}]", finding.severity.word().to_uppercase(), finding.summary, finding.code);
    if finding.caused_by.is_some() {
        return format!("  follows from that: {heading}");
    }
    let evidence = finding.evidence.iter().map(|line| format!("\n  - {line}")).collect::<String>();
    format!("{heading}{evidence}\n  Fix: {}", finding.fix)
}
