//! Getting a member ready to be away, and waiting for a cluster to be whole again.

use quorate_core::analysis::quorum::{EtcdMember, Quorum};

use super::guards;
use super::link::{Link, Sight, Turn, id_of};
use crate::run::{Halt, Run};

const MAX_HANDOVERS: usize = 3;

/// A look that rides out a lost connection.
pub async fn look(link: &mut Link, run: &mut Run) -> Result<Sight, Halt> {
    loop {
        if let Some(sight) = run.ride_out(link.look().await).await? {
            return Ok(sight);
        }
    }
}

pub async fn transfer(link: &mut Link, from: &EtcdMember, to: &EtcdMember, run: &mut Run) -> Result<(), Halt> {
    let mut admin = link.admin(from).await?;
    let permit = run.permit(format!("move leadership from {} to {}", from.name, to.name))?;
    let asked = admin.move_leader(&permit, to.id.unwrap_or_default()).await;
    loop {
        let sight = look(link, run).await?;
        match sight.cluster.leader() {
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
pub async fn stand_down(link: &mut Link, key: &str, run: &mut Run) -> Result<Sight, Halt> {
    let mut handovers = 0;
    loop {
        let sight = look(link, run).await?;
        let checks =
            [guards::corrupt(&sight.cluster), guards::without(&sight, Some(key)), guards::members(&sight, Some(key))];
        if run.let_settle(&checks).await? {
            continue;
        }
        run.confirm(&checks)?;
        let Some((leader, successor)) =
            sight.member(key).filter(|_| sight.turn(key) == Turn::Leader).zip(sight.successor())
        else {
            return Ok(sight);
        };
        handovers += 1;
        if handovers > MAX_HANDOVERS {
            return Err(Halt::failed(format!("Leadership keeps coming back to {}.", leader.name)));
        }
        transfer(link, leader, successor, run).await?;
    }
}

/// Waits for quorum, and returns the look that showed it.
pub async fn await_quorum(link: &mut Link, run: &mut Run) -> Result<Sight, Halt> {
    loop {
        let sight = look(link, run).await?;
        if sight.cluster.quorum == Quorum::Held && sight.cluster.leader().is_some() {
            return Ok(sight);
        }
        run.wait("etcd to have a leader and serve reads").await?;
    }
}

/// `etcd reads back: quorum held 3/3, can lose 1; leader a.`
pub fn read_back(sight: &Sight) -> String {
    let leader = sight.cluster.leader().map(|leader| format!("; leader {}", leader.name)).unwrap_or_default();
    let alarms: String = sight.cluster.alarms().iter().map(|alarm| format!("; alarm {alarm}")).collect();
    format!("etcd reads back: {}{leader}{alarms}.", sight.cluster.standing())
}
