//! KubeDB's requests.

use super::{NOTHING, or_nothing};
use crate::analysis::Analysis;
use crate::analysis::quorum::Quorum;
use crate::analysis::requests::{RequestReport, Standing};
use crate::model::pod_at;
use crate::model::text::{age, number};

/// `1 running, 2 queued`.
pub fn requests(analysis: &Analysis) -> String {
    let tally = |standing: Standing| {
        let n = analysis.requests.iter().filter(|it| it.standing == standing).count();
        (n > 0).then(|| format!("{} {}", number(n), standing.word()))
    };
    let open = [Standing::Running, Standing::Stuck, Standing::Queued, Standing::Waiting];
    let parts: Vec<_> = open.into_iter().filter_map(tally).collect();
    match (parts.is_empty(), analysis.requests.len()) {
        (true, 0) => "none".into(),
        (true, over) => format!("none running, {} over", number(over)),
        (false, _) => parts.join(", "),
    }
}

pub const REQUEST_COLUMNS: [&str; 7] = ["REQUEST", "TYPE", "PHASE", "ELAPSED", "DONE", "QUORUM", "DETAIL"];

pub fn request_cells(analysis: &Analysis, report: &RequestReport) -> [String; 7] {
    let request = &report.request;
    let shown = analysis.database(&request.database).map_or("not seen".into(), |cluster| match cluster.quorum {
        Quorum::Held => format!("held {}/{}", cluster.confirmed, cluster.voters),
        other => other.word().into(),
    });
    let detail = match (report.lapses.first(), report.standing) {
        (Some(lapse), _) => lapse.clone(),
        (None, Standing::Running | Standing::Over) => report.detail.clone(),
        (None, standing) => format!("{}: {}", standing.word(), report.detail),
    };
    [
        request.key.clone(),
        request.kind.clone(),
        if request.phase.is_empty() { "new".into() } else { request.phase.clone() },
        or_nothing(report.span.map(|(from, to)| age(from, to))),
        or_nothing((!report.grid.is_empty()).then(|| format!("{}/{}", report.members_done, report.grid.len()))),
        if request.is_over() { String::new() } else { shown },
        detail,
    ]
}

/// What the operator says of each member, and what etcd shows of it now.
pub fn request_grid(analysis: &Analysis, report: &RequestReport) -> Vec<String> {
    let short = |step: &String| {
        ["Check", "EtcdCluster", "Etcd", "InPlace"].iter().fold(step.clone(), |name, word| name.replace(word, ""))
    };
    let titles: Vec<_> = report.steps.iter().map(short).collect();
    let first = report.grid.keys().map(String::len).max().unwrap_or(0).max(3);
    let line = |pod: &str, cells: Vec<&str>, last: &str| {
        let cells: String =
            cells.iter().zip(&titles).map(|(cell, title)| format!("{cell:0$}  ", title.len().max(4))).collect();
        format!("{pod:first$}  {cells}{last}")
    };
    let members = || analysis.database(&report.request.database).into_iter().flat_map(|cluster| &cluster.members);
    let rows = report.grid.iter().map(|(pod, states)| {
        let cells =
            states.iter().map(|state| state.map_or(NOTHING, |done| if done { "done" } else { "now" })).collect();
        let member = members().find(|it| it.url.as_deref().map(pod_at) == Some(pod));
        line(pod, cells, member.map_or("not seen", |it| it.state_word()))
    });
    let header =
        (!report.grid.is_empty()).then(|| line("Pod", titles.iter().map(String::as_str).collect(), "etcd shows"));
    header.into_iter().chain(rows).collect()
}
