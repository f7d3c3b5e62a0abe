//! `quorate check`.

use std::path::{Path, PathBuf};

use clap::Args;
use quorate_core::analysis::report;
use quorate_core::analysis::what_if::proposal::{self, Release};
use quorate_core::model::text::{clean, names};
use quorate_core::model::{Failure, Finding, NodeEdit, Proposal, Severity, Taint, World, invalid};
use quorate_core::sources::Source;
use quorate_engine::View;
use serde_json::{Value, json};

use super::wait::gather;
use super::{Exit, Stop, annotations, fleet, output, prometheus};
use crate::setup::{CheckReport, Checked, Criteria, Format, Global, Grade, Sources, Verdict, source_named};

#[derive(Args)]
#[command(after_help = "Exit codes: 0 fine; 1 a finding fails it; 2 bad input; 3 a source could not be read.")]
pub struct Arguments {
    /// Exit with 1 on a finding of this severity, or a worse one
    #[arg(long, value_name = "SEVERITY", default_value = "critical", value_parser = ["critical", "warning", "info"])]
    fail_on: String,
    /// Exit with 3 unless this source is read, such as etcd; may be repeated
    #[arg(long, value_name = "SOURCE,...", value_delimiter = ',', value_parser = source_named)]
    require: Vec<&'static Source>,
    /// Check every context of the kubeconfig at once, and exit with the worst verdict
    #[arg(long)]
    all_contexts: bool,
    /// Replace this file with the answer in one step, instead of printing it
    #[arg(long, value_name = "FILE")]
    output_file: Option<PathBuf>,
    #[command(flatten)]
    what_if: WhatIf,
}

#[derive(Args, Default, PartialEq)]
struct WhatIf {
    /// What if the cluster were upgraded to this version; a suffix such as +k3s1 names the platform
    #[arg(long, value_name = "VERSION", value_parser = proposal::release)]
    upgrade_to: Option<Release>,
    /// The version it starts from [default: the API server's, or a kubelet's in files]
    #[arg(long, value_name = "VERSION", value_parser = proposal::release, requires = "upgrade_to")]
    upgrade_from: Option<Release>,
    /// What if the nodes lost this label; may be repeated, like the next three
    #[arg(long, value_name = "KEY", value_parser = proposal::key)]
    remove_label: Vec<String>,
    /// What if they had this label
    #[arg(long, value_name = "KEY=VALUE", value_parser = proposal::label)]
    set_label: Vec<(String, String)>,
    /// What if they lost this taint
    #[arg(long, value_name = "KEY[:EFFECT]", value_parser = proposal::taint)]
    remove_taint: Vec<Taint>,
    /// What if they had this taint
    #[arg(long, value_name = "KEY[=VALUE]:EFFECT", value_parser = proposal::whole_taint)]
    set_taint: Vec<Taint>,
    /// What if they were taken away
    #[arg(long, requires = "nodes")]
    remove_nodes: bool,
    /// The nodes for those changes, as for kubectl -l [default: all]
    #[arg(long, value_name = "SELECTOR", value_parser = proposal::nodes)]
    nodes: Option<String>,
    /// Also search every other custom resource for the names of the labels that change
    #[arg(long)]
    mentions: bool,
}

impl WhatIf {
    fn proposal(self) -> Result<Option<Proposal>, Failure> {
        if self == Self::default() {
            return Ok(None);
        }
        let edits = (self.remove_label.into_iter().map(NodeEdit::RemoveLabel))
            .chain(self.set_label.into_iter().map(|(key, value)| NodeEdit::SetLabel(key, value)))
            .chain(self.remove_taint.into_iter().map(NodeEdit::RemoveTaint))
            .chain(self.set_taint.into_iter().map(NodeEdit::SetTaint))
            .chain(self.remove_nodes.then_some(NodeEdit::RemoveNode));
        let Self { upgrade_to, upgrade_from, nodes, mentions, .. } = self;
        let platform = [upgrade_to, upgrade_from].into_iter().find_map(|release| release?.1);
        let [upgrade_to, upgrade_from] = [upgrade_to, upgrade_from].map(|release| Some(release?.0));
        let proposal = Proposal { edits: edits.collect(), nodes, upgrade_to, upgrade_from, platform, mentions };
        proposal::check(&proposal).map_err(|why| invalid(why, "`quorate check --help` lists the changes."))?;
        Ok(Some(proposal))
    }
}

fn severity(word: &str) -> Severity {
    [Severity::Warning, Severity::Info].into_iter().find(|it| it.word() == word).unwrap_or(Severity::Critical)
}

impl From<Grade> for Exit {
    fn from(grade: Grade) -> Self {
        match grade {
            Grade::Failed(_) => Self::Critical,
            Grade::Incomplete => Self::Unread,
            Grade::Fine => Self::Fine,
        }
    }
}

pub async fn run(global: &Global, arguments: Arguments) -> Result<Exit, Stop> {
    let Arguments { fail_on, require, all_contexts, output_file, what_if } = arguments;
    let (criteria, file) = (Criteria { fail_on: severity(&fail_on), required: require }, output_file.as_deref());
    let (proposal, sources) = (what_if.proposal()?, Sources::new(global.clone()));
    let ended = match &sources {
        Ok(sources) if all_contexts => fleet::run(sources, proposal.as_ref(), &criteria, file).await,
        Ok(sources) => check_one(sources, proposal.as_ref(), &criteria, file).await,
        Err(failure) => Err(failure.clone().into()),
    };
    // The last run's metrics must not stay, and say that all is fine.
    if let (Err(Stop(_, why)), Format::Prometheus) = (&ended, global.output) {
        let context = sources.as_ref().ok().and_then(Sources::context).or(global.context.as_deref());
        let report = CheckReport::failed(context.filter(|_| !all_contexts).map(clean), None, why);
        let _ = deliver(file, &prometheus::metrics([&report], proposal.as_ref()));
    }
    ended
}

async fn check_one(
    sources: &Sources,
    proposal: Option<&Proposal>,
    criteria: &Criteria,
    file: Option<&Path>,
) -> Result<Exit, Stop> {
    let view = gather(sources, sources.for_check(proposal.cloned()).await?).await?;
    let checked @ Checked { findings, unchecked, .. } = &Checked::requiring(&view, &criteria.required)?;
    let report = CheckReport::of(&view, checked, criteria.fail_on);
    let text = match sources.global.output {
        Format::Text => as_text(&view, checked, &sources.global.ssh_option()),
        Format::Json => format!("{:#}", as_json(&view.world, &report)),
        Format::Prometheus => prometheus::metrics([&report], proposal),
        Format::Github => annotations::github(&view.world, findings, unchecked),
        Format::Sarif => {
            let input = sources.global.files.first().map_or(".".into(), |path| path.to_string_lossy());
            format!("{:#}", annotations::sarif(findings, unchecked, &input))
        }
    };
    deliver(file, &text).map(|()| report.grade.into())
}

pub fn deliver(file: Option<&Path>, text: &str) -> Result<(), Stop> {
    file.map_or_else(|| output::print(text).map(drop), |file| output::replace_file(file, text))
}

fn rendered(world: &World) -> &[(String, String)] {
    world.inventory.value.as_ref().map_or(&[], |inventory| &inventory.rendered)
}

pub fn report_json(report: &CheckReport) -> Value {
    let CheckReport { context, server, time, grade, summary, findings, unchecked, objects_from, .. } = report;
    let mut answer = json!({
        "context": context, "server": server, "time": time, "verdict": grade.word(), "summary": summary,
        "findings": findings, "unchecked": unchecked, "objects_from": objects_from,
    });
    report.steps.iter().for_each(|steps| answer["steps"] = json!(steps));
    answer
}

pub fn as_json(world: &World, report: &CheckReport) -> Value {
    let mut answer = report_json(report);
    if world.is_from_files() {
        let skipped =
            world.skipped_files().chain(world.left_out().map(|(file, why)| (file.as_str(), why.detail.as_str())));
        answer["skipped"] = skipped.map(|(file, reason)| json!({ "file": file, "reason": reason })).collect();
        answer["rendered"] = rendered(world).iter().map(|(folder, by)| json!({ "folder": folder, "by": by })).collect();
    }
    answer
}

fn as_text(
    view: &View,
    &Checked { findings, ref unchecked, forecast, verdict, is_empty, .. }: &Checked,
    ssh: &str,
) -> String {
    let describe = |finding| describe(finding, ssh);
    let folders = rendered(&view.world).iter().map(|(folder, _)| folder);
    let mut opening = Vec::from_iter((folders.len() > 0).then(|| format!("Rendered {}.", names(folders, 3))));
    opening.extend(forecast.iter().flat_map(|forecast| forecast.steps.clone()));
    let mut blocks = Vec::from_iter((!opening.is_empty()).then(|| opening.join("\n")));
    let is_incomplete = verdict == Verdict::Incomplete && !is_empty;
    blocks.extend(
        is_incomplete
            .then(|| "INCOMPLETE: not everything could be read, so the cluster is not known to be fine.".into()),
    );
    if is_empty {
        blocks.push(report::NOTHING_CHECKED.into());
        blocks.extend(findings.iter().filter(|_| forecast.is_none()).map(describe));
    } else if forecast.is_some() {
        let (caused, already): (Vec<_>, Vec<_>) = findings.iter().partition(|finding| finding.introduced);
        let harmless = caused.iter().all(|finding| finding.severity == Severity::Info);
        blocks.push(
            if harmless { "The change causes no problem in what was checked." } else { "== Caused by the change" }
                .into(),
        );
        blocks.extend(caused.into_iter().map(describe));
        blocks.extend((!already.is_empty()).then(|| "== Already so".into()));
        blocks.extend(already.into_iter().map(describe));
    } else {
        let calm = !is_incomplete && findings.iter().all(|finding| finding.severity == Severity::Info);
        blocks.extend(report::all_clear(&view.analysis).filter(|_| calm));
        blocks.extend(findings.iter().map(describe));
    }
    blocks.extend(output::unchecked_lines(unchecked));
    blocks.join("\n\n")
}

/// `ssh` is the option that an offered command needs too.
fn describe(finding: &Finding, ssh: &str) -> String {
    let heading = format!("{} [{}]", output::finding_line(finding), finding.code);
    if let Some(reason) = &finding.accepted {
        return format!("{heading}\n  Accepted: {reason}");
    } else if finding.caused_by.is_some() {
        return format!("  follows from that: {heading}");
    }
    let evidence = finding.evidence.iter().map(|line| format!("\n  - {line}")).collect::<String>();
    let offers = finding.actions.iter().filter(|offer| !finding.introduced && !finding.fix.contains(&offer.words()));
    let actions: String = offers.map(|offer| format!("\n  {}: quorate {}{ssh}", offer.title, offer.words())).collect();
    let log: String = finding.log.iter().map(|line| format!("\n  | {line}")).collect();
    format!("{heading}{evidence}{log}\n  Fix: {}{actions}", finding.fix)
}
