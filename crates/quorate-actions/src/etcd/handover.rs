//! Preparing a member to go down, and waiting for the cluster to be healthy again.

use quorate_core::analysis::quorum::EtcdMember;

use super::guards;
use super::link::{EtcdView, Link, MemberRole, id_of};
use crate::run::{Halt, Run};

const MAX_HANDOVERS: usize = 3;

/// Reads the members, and retries after a lost connection.
pub async fn look(link: &mut Link, run: &mut Run) -> Result<EtcdView, Halt> {
    loop {
        if let Some(view) = run.tolerate(link.look().await).await? {
            return Ok(view);
        }
    }
}

pub async fn transfer(link: &mut Link, from: &EtcdMember, to: &EtcdMember, run: &mut Run) -> Result<(), Halt> {
    let mut admin = link.admin(from).await?;
    let permit = run.permit(format!("move leadership from {} to {}", from.name, to.name))?;
    let asked = admin.move_leader(&permit, to.id.unwrap_or_default()).await;
    loop {
        let view = look(link, run).await?;
        match view.cluster.leader() {
            Some(leader) if id_of(leader) == id_of(to) => return Ok(()),
            Some(leader) => {
                let why = asked.err().map(|failure| format!(" {failure}")).unwrap_or_default();
                return Err(Halt::failed(format!("{} leads, not {}.{why}", leader.name, to.name)));
            }
            None => run.wait("a leader").await?,
        }
    }
}

/// Moves leadership off the member, then checks its guards once more, so that nothing comes between them and the write.
pub async fn hand_over(link: &mut Link, key: &str, run: &mut Run) -> Result<EtcdView, Halt> {
    let mut handovers = 0;
    loop {
        let view = look(link, run).await?;
        let checks =
            [guards::corrupt(&view.cluster), guards::without(&view, Some(key)), guards::members(&view, Some(key))];
        if run.let_settle(&checks).await? {
            continue;
        }
        run.confirm(&checks)?;
        let Some((leader, successor)) =
            view.member(key).filter(|_| view.turn(key) == MemberRole::Leader).zip(view.successor())
        else {
            return Ok(view);
        };
        handovers += 1;
        if handovers > MAX_HANDOVERS {
            return Err(Halt::failed(format!("Leadership keeps coming back to {}.", leader.name)));
        }
        transfer(link, leader, successor, run).await?;
    }
}

/// Waits for quorum, and returns the look that showed it.
pub async fn await_quorum(link: &mut Link, run: &mut Run) -> Result<EtcdView, Halt> {
    loop {
        let view = look(link, run).await?;
        if view.has_quorum_and_leader() {
            return Ok(view);
        }
        run.wait("etcd to have a leader and serve reads").await?;
    }
}

/// `etcd reads back: quorum held 3/3, can lose 1; leader a.`
pub fn read_back(view: &EtcdView) -> String {
    let leader = view.cluster.leader().map(|leader| format!("; leader {}", leader.name)).unwrap_or_default();
    let alarms: String = view.cluster.alarms().iter().map(|alarm| format!("; alarm {alarm}")).collect();
    format!("etcd reads back: {}{leader}{alarms}.", view.cluster.standing())
}
