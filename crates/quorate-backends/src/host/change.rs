//! Commands that change a node. They run as root, and stop at the first that fails.

use std::time::Duration;

use quorate_core::model::{Failure, invalid};
use tokio::io::AsyncWriteExt;

use super::{Host, Script, Session};
use crate::gate::Permit;

/// A run that lost its connection may still be at work on the node, so the next one waits for it.
const SCRIPT: Script = Script {
    shell: "sh",
    text: r#"trap 'status=$?; echo; echo "quorate-ended $status"' EXIT
        set -e; umask 077; export ETCDCTL_API=3 PATH="$PATH:/usr/local/bin:/usr/local/sbin:/opt/bin"
        if [ -d "$1" ] && command -v flock >/dev/null; then
            exec 9<"$1"
            flock -w 45 9 || { echo "an earlier attempt still locks $1; end the process that lslocks names" >&2; exit 1; }
        fi
        sh -ec "$2" 9<&-"#,
};

const HOLD: Script = Script { shell: "sh", text: r#"exec 9<"$1"; flock -s 9; echo held; exec cat >/dev/null"# };

pub struct Change {
    host: Host,
    session: Session,
}

impl Host {
    /// `lock` is a folder that exists.
    pub async fn change(&self, _: &Permit, lock: &str, commands: &[String]) -> Result<Change, Failure> {
        Ok(Change { session: self.as_root(&SCRIPT, &[lock, &commands.join("\n")]).await?, host: self.clone() })
    }

    /// Keeps a shared lock on the folder for as long as the session lives, which shows others that we do.
    pub async fn hold(&self, folder: &str) -> Result<Session, Failure> {
        let mut session = self.as_root(&HOLD, &[folder]).await?;
        self.in_time(session.skip_to("held")).await.map(|()| session)
    }
}

impl Change {
    /// For the commands' input. Returns whether they still take it; if not, `finish` says why.
    pub async fn feed(&mut self, bytes: &[u8], limit: Duration) -> Result<bool, Failure> {
        self.host.within(limit, async { Ok(self.session.write_all(bytes).await.is_ok()) }).await
    }

    pub async fn finish(mut self, limit: Duration) -> Result<(), Failure> {
        self.session.close_input();
        let ended = async {
            loop {
                if let Some(status) = self.session.line().await?.strip_prefix("quorate-ended ") {
                    return Ok(status == "0");
                }
            }
        };
        if self.host.within(limit, ended).await? {
            return Ok(());
        }
        let detail = format!("a command failed on {}: {}", self.host.name(), self.session.stderr_tail().await);
        Err(invalid(detail, "Fix that, then resume the run or roll it back."))
    }
}
