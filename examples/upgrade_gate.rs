//! A gate for CI: it fails unless an upgrade is known to break nothing.
//!
//! Usage: upgrade_gate VERSION [MANIFESTS...]. Without manifests it reads the kubeconfig's cluster.

use std::process::ExitCode;

use quorate::{Cluster, Severity, Verdict};

fn main() -> ExitCode {
    let mut words = std::env::args().skip(1);
    let version = words.next().unwrap_or_default();
    let report = match words.fold(Cluster::new(), Cluster::manifests).check_upgrade(&version) {
        Ok(report) => report,
        Err(error) => {
            eprintln!("{error}");
            return ExitCode::from(2);
        }
    };
    for finding in report.findings.iter().filter(|finding| finding.severity != Severity::Info) {
        println!("{} [{}]\n  Fix: {}", finding.summary, finding.code, finding.fix);
    }
    for gap in &report.unchecked {
        println!("Not checked: {}: {}", gap.source, gap.reason);
    }
    println!("The upgrade to {version}: {:?}", report.verdict);
    if report.verdict == Verdict::Fine { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
