//! A feed that is published to another machine over ssh, for observers to follow from there.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};

use quorate_backends::host::{is_host_name, lone_command};
use quorate_core::model::text::{clean, shell_word};

use super::{Destination, RecorderState};

/// ssh gives a connection up after as long.
const SECONDS_OF_SILENCE: &str = "30";

pub struct Bastion {
    ssh: Vec<String>,
    host: String,
    path: String,
    /// Our account there, once it is known.
    account: Option<String>,
    /// Its members can read the feed too.
    group: Option<String>,
    connection: Option<Child>,
    length: u64,
    /// We made the file, so a new connection may replace it.
    is_ours: bool,
}

impl Bastion {
    /// From `HOST` or `HOST:PATH`.
    pub fn new(ssh: Vec<String>, place: &str, group: Option<String>) -> Result<Self, &'static str> {
        let scheme = if place.starts_with("ssh://") { "ssh://".len() } else { 0 };
        let after_host = place.find(']').unwrap_or(scheme);
        let is_port =
            |at: &usize| scheme > 0 && place[at + 1..].split(':').next().is_some_and(|it| it.parse::<u16>().is_ok());
        let colon = place.match_indices(':').map(|(at, _)| at).find(|at| *at >= after_host && !is_port(at));
        let (host, path) = colon.map_or((place, ""), |at| (&place[..at], &place[at + 1..]));
        if !is_host_name(host) || path != clean(path) {
            return Err("write it as HOST or HOST:PATH");
        }
        let name = format!("quorate-{:08x}.feed", fastrand::u32(..));
        let path = match path.strip_prefix("~/").unwrap_or(path) {
            "" if path.is_empty() => format!("/tmp/{name}"),
            folder if folder.is_empty() || folder.ends_with('/') => format!("{folder}{name}"),
            file => file.into(),
        };
        let path = if path.starts_with('/') { path } else { format!("./{path}") };
        Ok(Self { ssh, host: host.into(), path, account: None, group, connection: None, length: 0, is_ours: false })
    }

    pub fn state(&self, trouble: Option<String>) -> RecorderState {
        let (invitation, readers) = (Some(self.invitation()), Some(self.readers()));
        RecorderState { place: format!("{}:{}", self.host, self.path), invitation, readers, trouble, is_unheard: false }
    }

    pub fn readers(&self) -> String {
        let owner = self.account.as_ref().map_or("your account".into(), |name| format!("the account {name}"));
        match &self.group {
            Some(group) => format!("Only {owner} and the group {} can read the feed.", clean(group)),
            None => format!("Only {owner} can read the feed. To let other accounts in, add --publish-group GROUP."),
        }
    }

    /// The members of a group log in as themselves. `-n` leaves the keyboard to the console.
    pub fn invitation(&self) -> String {
        let scheme = if self.host.starts_with("ssh://") { "ssh://" } else { "" };
        let (user, host) = match self.host.split_once('@') {
            Some((user, host)) => (Some(user.trim_start_matches(scheme)), format!("{scheme}{host}")),
            None => (None, self.host.clone()),
        };
        let account = self.account.as_deref().or(user).filter(|_| self.group.is_none());
        let login = account.map(|name| format!(" -l {}", shell_word(name))).unwrap_or_default();
        // tail would wait in silence for a file that it may not read.
        let tail = format!("true <{0} && tail -c +1 -F {0} 2>/dev/null", shell_word(&self.path));
        format!("ssh -n {}{login} {} | quorate --recording -", shell_word(&host), shell_word(&tail))
    }

    /// With `may_prompt`, ssh can use the terminal during this call.
    pub fn connect(&mut self, may_prompt: bool) -> io::Result<()> {
        let (claim, group) = (if self.is_ours { "ours" } else { "new" }, self.group.as_deref().unwrap_or_default());
        let words = ["sh", "-c", include_str!("bastion.sh"), "quorate", &self.path, claim, SECONDS_OF_SILENCE, group];
        let mut command = lone_command(&self.ssh, &self.host, &words, may_prompt);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let mut said = child.stdout.take().into_iter().flat_map(|out| BufReader::new(out.take(1 << 20)).lines());
        let mut after = |word: &str| said.find_map(|line| line.ok()?.strip_prefix(word).map(clean));
        self.account = after("account ").filter(|name| !name.is_empty()).or(self.account.take());
        let path = after("ready ");
        (self.connection, self.length) = (Some(child), 0);
        self.path = path.ok_or_else(|| self.hang_up())?;
        self.is_ours = true;
        Ok(())
    }

    /// Returns ssh's error message.
    fn hang_up(&mut self) -> io::Error {
        let output = self.connection.take().and_then(|child| child.wait_with_output().ok());
        let said = output.map(|it| String::from_utf8_lossy(&it.stderr).into_owned()).unwrap_or_default();
        io::Error::other(said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("the connection was closed"))
    }
}

impl Drop for Bastion {
    /// ssh ends once the feed has been removed.
    fn drop(&mut self) {
        self.hang_up();
    }
}

impl Destination for Bastion {
    fn begin(&mut self, text: &str, room: u64) -> io::Result<()> {
        if self.connection.is_none() {
            self.connect(false)?;
        } else if self.length + text.len() as u64 > room {
            self.append("anew\n")?;
            self.length = 0;
        }
        self.append(text)
    }

    fn append(&mut self, line: &str) -> io::Result<()> {
        let pipe = self.connection.as_mut().and_then(|child| child.stdin.as_mut());
        self.length += line.len() as u64;
        pipe.and_then(|pipe| pipe.write_all(line.as_bytes()).ok()).ok_or_else(|| self.hang_up())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_written_as_for_scp() {
        let parts = |place| Bastion::new(Vec::new(), place, None).map(|it| (it.host.clone(), it.path.clone()));
        for (place, host, path) in [
            ("ops@jump:/srv/a:b", "ops@jump", "/srv/a:b"),
            ("jump:~/feed", "jump", "./feed"),
            ("jump:-rf", "jump", "./-rf"),
            ("ssh://ops@[::1]:2222:/feed", "ssh://ops@[::1]:2222", "/feed"),
        ] {
            assert_eq!(parts(place), Ok((host.into(), path.into())));
        }
        assert!(parts("ssh://jump:22").is_ok_and(|(host, path)| host == "ssh://jump:22" && path.starts_with("/tmp/")));
        assert!(parts("-oProxyCommand=id").is_err() && parts(":feed").is_err() && parts("jump:a\nb").is_err());
        let invitation = |group| Bastion::new(Vec::new(), "me@jump:/a $(b)", group).unwrap().invitation();
        let rest = r"'true <'\''/a $(b)'\'' && tail -c +1 -F '\''/a $(b)'\'' 2>/dev/null' | quorate --recording -";
        assert_eq!(invitation(None), format!("ssh -n jump -l me {rest}"));
        assert_eq!(invitation(Some("oncall".into())), format!("ssh -n jump {rest}"));
    }

    fn script(path: &std::path::Path, claim: &str, silence: &str) -> Child {
        let mut command = std::process::Command::new("sh");
        command.args(["-c", include_str!("bastion.sh"), "quorate"]).arg(path).args([claim, silence, ""]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        assert!(BufReader::new(child.stdout.as_mut().unwrap()).lines().any(|it| it.unwrap().starts_with("ready ")));
        child
    }

    #[test]
    fn a_feed_goes_when_its_connection_falls_silent_but_not_with_an_earlier_connection() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("feed");
        let (mut first, mut second) = (script(&path, "new", "10"), script(&path, "ours", "2"));
        // Waiting closes the input.
        first.wait().unwrap();
        assert!(path.exists());
        let _still_open = second.stdin.take();
        second.wait().unwrap();
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
