//! A program in a tmux of its own, whose screen is read the moment it changes.

use std::io::{Read, Write};
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use tempfile::TempDir;

const SIZE: PtySize = PtySize { rows: 50, cols: 200, pixel_width: 0, pixel_height: 0 };
const TIMEOUT: Duration = Duration::from_secs(45);

pub struct Terminal {
    pub pid: u32,
    home: TempDir,
    tmux: Box<dyn Child + Send + Sync>,
    _master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    /// Each piece with the time of its arrival, so that the emulator's own work is not counted.
    output: Receiver<(Instant, Vec<u8>)>,
    emulator: vt100::Parser,
}

impl Terminal {
    /// The program starts at the first Enter. `files` go into its empty home.
    pub fn open(command_line: &[String], environment: &[(String, String)], files: &[(&str, &str)]) -> Result<Self> {
        let home = TempDir::new()?;
        for (name, text) in files.iter().chain(&[("tmux.conf", "set -g status off\nset -s escape-time 0")]) {
            let path = home.path().join(name);
            std::fs::create_dir_all(path.parent().context("a file has a folder")?)?;
            std::fs::write(path, text)?;
        }
        let mut tmux = CommandBuilder::new("tmux");
        tmux.env_clear();
        tmux.cwd(home.path());
        tmux.env("HOME", home.path());
        [("PATH", "/usr/bin:/bin"), ("TERM", "xterm-256color"), ("LANG", "C.UTF-8")]
            .iter()
            .for_each(|(k, v)| tmux.env(k, v));
        environment.iter().for_each(|(name, value)| tmux.env(name, value));
        tmux.args([
            "-S",
            "socket",
            "-f",
            "tmux.conf",
            "new",
            "sh",
            "-c",
            r#"echo "$$ waits"; read -r _; exec "$@""#,
            "sh",
        ]);
        tmux.args(command_line);
        let pty = native_pty_system().openpty(SIZE)?;
        let (tmux, mut reader, (sender, output)) =
            (pty.slave.spawn_command(tmux)?, pty.master.try_clone_reader()?, channel());
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(n @ 1..) = reader.read(&mut buffer) {
                let _ = sender.send((Instant::now(), buffer[..n].to_vec()));
            }
        });
        let emulator = vt100::Parser::new(SIZE.rows.try_into()?, SIZE.cols.try_into()?, 0);
        let mut terminal =
            Self { pid: 0, home, tmux, keyboard: pty.master.take_writer()?, _master: pty.master, output, emulator };
        terminal.shows(&[" waits"])?;
        terminal.pid = terminal.text().split(' ').next().unwrap_or_default().trim().parse()?;
        Ok(terminal)
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    fn text(&self) -> String {
        self.emulator.screen().contents()
    }

    /// Processes the output so far, and returns the time.
    pub fn catch_up(&mut self) -> Instant {
        self.output.try_iter().for_each(|(_, bytes)| self.emulator.process(&bytes));
        Instant::now()
    }

    pub fn press(&mut self, keys: &str) -> Result<Instant> {
        let now = self.catch_up();
        self.keyboard.write_all(keys.as_bytes())?;
        Ok(now)
    }

    /// Returns the time at which the screen first showed all the parts.
    pub fn shows(&mut self, parts: &[&str]) -> Result<Instant> {
        self.until(|text| parts.iter().all(|part| text.contains(part)))
            .with_context(|| format!("waiting for {parts:?}"))
    }

    pub fn until(&mut self, is_done: impl Fn(&str) -> bool) -> Result<Instant> {
        let (began, mut changed) = (Instant::now(), Instant::now());
        while !is_done(&self.text()) {
            let next = TIMEOUT.checked_sub(began.elapsed()).and_then(|left| self.output.recv_timeout(left).ok());
            let Some((at, bytes)) = next else { bail!("the screen stays at:\n{}", self.text()) };
            self.emulator.process(&bytes);
            changed = at;
        }
        Ok(changed)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = Command::new("tmux").arg("-S").arg(self.home.path().join("socket")).arg("kill-server").status();
        let _ = self.tmux.wait();
    }
}
