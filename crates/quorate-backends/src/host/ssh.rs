//! The command lines for the system's ssh, and what its errors mean.

use std::path::PathBuf;

use quorate_core::model::text::shell_word;
use quorate_core::model::{Failure, Problem};
use tokio::process::Command;

/// Whatever ssh_config says: no terminal, no agent or X11 on the node, and none of the user's tunnels or commands.
const ALWAYS: &str = "-T -a -x -oClearAllForwardings=yes -oRemoteCommand=none -oPermitLocalCommand=no \
                      -oControlPersist=no -oLogLevel=ERROR";
const MASTER: &str = "-oControlMaster=yes -oConnectTimeout=10 -oServerAliveInterval=2";
/// Without the shared connection it fails, rather than log in by itself.
const SHARING: &str = "-oControlMaster=no -oProxyCommand=false";

#[derive(Clone, Copy, PartialEq)]
pub enum SshMode {
    /// It gives up after about eight seconds of silence.
    FailFast,
    Patient,
    /// Patient, and with the terminal.
    Prompting,
}

pub struct Ssh {
    /// The program, then its own arguments.
    pub command: Vec<String>,
    pub host: String,
    pub socket: PathBuf,
}

/// ssh hands the name to ProxyCommand's shell unquoted.
pub fn is_host_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "@._-:[]/%+".contains(c);
    !text.is_empty() && !text.starts_with('-') && !text.contains("@-") && text.chars().all(is_plain)
}

impl Ssh {
    fn with(&self, role: &str, may_prompt: bool) -> Command {
        let mut command = Command::new(self.command.first().map_or("ssh", String::as_str));
        command.args(self.command.iter().skip(1)).args(ALWAYS.split_whitespace()).args(role.split(' '));
        command.arg("-S").arg(&self.socket).kill_on_drop(true);
        if !may_prompt {
            // A jump host's ssh inherits no options. The variables and the process group keep it off the terminal.
            command.arg("-oBatchMode=yes").envs([("SSH_ASKPASS_REQUIRE", "force"), ("SSH_ASKPASS", "false")]);
            command.process_group(0);
        }
        command
    }

    fn running(&self, mut command: Command, words: &[&str]) -> Command {
        let line: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
        command.args(["--", &self.host, &line.join(" ")]);
        command
    }

    pub fn master(&self, words: &[&str], mode: SshMode) -> Command {
        let mut command = self.with(MASTER, mode == SshMode::Prompting);
        // It also limits each step of the login, which a slow name lookup or a second factor can exceed.
        command.arg(if mode == SshMode::FailFast { "-oServerAliveCountMax=3" } else { "-oServerAliveCountMax=30" });
        self.running(command, words)
    }

    pub fn session(&self, words: &[&str]) -> Command {
        self.running(self.with(SHARING, false), words)
    }

    pub fn forward(&self, host: &str, port: u16) -> Command {
        let mut command = self.with(SHARING, false);
        command.args(["-W", &format!("[{host}]:{port}"), "--", &self.host]);
        command
    }
}

/// On a connection of its own, for a host that is not a node.
pub fn lone_command(command: &[String], host: &str, words: &[&str], may_prompt: bool) -> std::process::Command {
    let ssh = Ssh { command: command.into(), host: host.into(), socket: "none".into() };
    let role = "-oControlMaster=no -oConnectTimeout=10 -oServerAliveInterval=3 -oServerAliveCountMax=10";
    ssh.running(ssh.with(role, may_prompt), words).into_std()
}

/// Never `Refused`: that would pass for news about what runs on the node.
pub fn failure(host: &str, said: &str) -> Failure {
    let says = |words: &[&str]| words.iter().any(|word| said.contains(word));
    let by_hand = format!("Check that `ssh {host}` works.");
    let (problem, next_step) = if says(&["HOST IDENTIFICATION HAS CHANGED", "Host key for"]) {
        let detail = format!("ssh {host}: its host key has changed");
        return Failure::new(Problem::Tls, detail, format!("Find out why. `ssh {host}` says more."));
    } else if says(&["Permission denied (", "Host key verification failed", "authentication failures"]) {
        (Problem::Unauthorized, format!("{by_hand} If it asks something, press L in the console to answer."))
    } else if says(&["timed out", "not responding"]) {
        (Problem::TimedOut, by_hand)
    } else {
        (Problem::Unreachable, by_hand)
    };
    // A login banner comes before the error message.
    let mut lines: Vec<_> = said.lines().map(str::trim).filter(|line| !line.is_empty()).rev().take(2).collect();
    lines.reverse();
    let said = if lines.is_empty() { "the connection was closed".into() } else { lines.join(" ") };
    Failure::new(problem, format!("ssh {host}: {}", said.trim_start_matches("ssh: ")), next_step)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_name_cannot_be_an_option_or_a_command() {
        for good in ["cp-1", "ops@cp-1.example", "ssh://ops@[::1]:2222", "fe80::1%eth0"] {
            assert!(is_host_name(good), "{good}");
        }
        for bad in ["", "-oProxyCommand=id", "ops@-v", "a b", "a;b", "$(id)", "`id`", "a\nb"] {
            assert!(!is_host_name(bad), "{bad}");
        }
    }

    #[tokio::test]
    async fn every_word_reaches_the_remote_shell_as_it_was() {
        let words = ["printf", "<%s>", "a b", "$(id)", "it's", "", "\n;*"];
        let session = Ssh { command: vec![], host: "a".into(), socket: "b".into() }.session(&words);
        let line = session.as_std().get_args().last().unwrap();
        let printed = Command::new("sh").arg("-c").arg(line).output().await.unwrap().stdout;
        assert_eq!(String::from_utf8(printed).unwrap(), "<a b><$(id)><it's><><\n;*>");
    }
}
