//! Moves etcd's leadership off a member before its host is rebooted, if the guards allow it.
//!
//! Usage: move_leader MEMBER

use std::process::ExitCode;

use quorate::{Cluster, Etcd, Outcome, Quorum};

fn step_down(name: &str) -> Result<String, Box<dyn std::error::Error>> {
    let cluster = Cluster::new();
    let Etcd { quorum, members, .. } = cluster.etcd()?;
    if quorum != Quorum::Held {
        return Err("quorum is not seen to be held, so nobody can say who leads".into());
    }
    if !members.iter().find(|member| member.name == name).ok_or("there is no such member")?.leads {
        return Ok(format!("{name} does not lead"));
    }
    let heir = members.iter().find(|member| member.serving && !member.leads).ok_or("no other member is serving")?;
    let plan = cluster.plan(["etcd", "move-leader", "--to", &heir.name])?;
    println!("{} on {}", plan.title, plan.cluster);
    for guard in &plan.guards {
        println!("  {} {}: {}", if guard.blocks { "BLOCKS" } else { "passes" }, guard.name, guard.detail);
    }
    // It is `run` that refuses a blocked plan, so no caller can forget to look. "etcd" names the control plane's.
    let ending = plan.run("etcd")?;
    if ending.outcome == Outcome::Done { Ok(ending.detail) } else { Err(ending.detail.into()) }
}

fn main() -> ExitCode {
    match step_down(&std::env::args().nth(1).unwrap_or_default()) {
        Ok(outcome) => {
            println!("{outcome}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
