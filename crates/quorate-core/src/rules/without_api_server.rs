//! While the API server is away, what explains that comes first, and advice that needs it has to wait.

use super::{Context, api_server, etcd, hosts};
use crate::model::{Finding, Offer};

/// Whether it could be why the API server is away, or one of its symptoms could.
pub fn may_explain(finding: &Finding, all: &[Finding]) -> bool {
    let is_below = [&hosts::AREA, &etcd::AREA, &api_server::AREA].iter().any(|area| area.has(finding.code));
    (is_below && finding.database.is_none())
        || all.iter().any(|symptom| symptom.caused_by.as_ref() == Some(&finding.id) && may_explain(symptom, all))
}

pub fn adjust(cx: &Context, findings: &mut [Finding]) {
    if !cx.api_server_failed || cx.world.is_offline() {
        return;
    }
    let all = findings.to_vec();
    findings.sort_by_cached_key(|finding| !may_explain(finding, &all));
    for finding in findings {
        let had_to_wait = finding.actions.extract_if(.., |offer| Offer::needs_the_api_server(offer)).count() > 0;
        if (had_to_wait && finding.actions.is_empty()) || finding.fix.starts_with("kubectl ") {
            finding.fix = format!("Get the API server back first, since this needs it. Then: {}", finding.fix);
        }
        finding.fix_parts.clear();
    }
}

#[cfg(test)]
mod tests {
    use crate::analysis::Analysis;
    use crate::fixtures::*;
    use crate::model::{Event, Problem};

    #[test]
    fn the_dead_server_leads_and_no_advice_needs_it() {
        let mut world = healthy();
        world.remove_the_label();
        for host in ["cp-1", "cp-2", "cp-3"] {
            world.edit_host(host, |host| host.api_server_listens = Some(false));
        }
        world.put(Event::Probe(Err(failure(Problem::Refused))));
        let findings = Analysis::of(&world, at(0), None).findings;
        assert_eq!(findings[0].actions[0].words(), "restart kube-apiserver cp-1");
        let outage = findings.iter().find(|it| it.code.as_str() == "routes-missing").unwrap();
        assert!(outage.fix.starts_with("Get the API server back first") && outage.actions.is_empty(), "{outage:?}");
    }
}
