//! Puts text on the clipboard or into a file, and says what went where.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use quorate_core::model::text::{count, shorten};
use quorate_core::model::{Failure, invalid};
use tokio::io::AsyncWriteExt;

use super::terminal::Terminal;

const TMUX_ANSWERS_WITHIN: Duration = Duration::from_secs(1);
const SHOWN_CHARACTERS: usize = 220;

/// A terminal does not say whether it has taken the text, so the notice claims only that it was sent.
pub async fn copy(terminal: &Terminal, text: &str) -> io::Result<String> {
    terminal.copy(text)?;
    // By default tmux ignores OSC 52 from a program, but passes on its own buffer. `-w` requires tmux 3.2.
    let verb = match std::env::var_os("TMUX") {
        Some(_) if load_tmux_buffer(&["-w"], text).await => "Copied to tmux, and sent to the clipboard",
        Some(_) if load_tmux_buffer(&[], text).await => "Copied to tmux's buffer",
        _ => "Sent to the terminal's clipboard",
    };
    let first = text.lines().find(|line| line.contains(char::is_alphanumeric)).unwrap_or(text);
    Ok(match text.lines().count() {
        ..=1 => format!("{verb}: {}", shorten(text.into(), SHOWN_CHARACTERS)),
        lines => format!("{verb}: {}, from \"{}\"", count(lines, "line"), shorten(first.trim().into(), 60)),
    })
}

async fn load_tmux_buffer(flags: &[&str], text: &str) -> bool {
    let load = async {
        let mut command = tokio::process::Command::new("tmux");
        command.arg("load-buffer").args(flags).arg("-").kill_on_drop(true);
        let mut tmux = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?;
        tmux.stdin.take()?.write_all(text.as_bytes()).await.ok()?;
        tmux.wait().await.ok()
    };
    tokio::time::timeout(TMUX_ANSWERS_WITHIN, load).await.is_ok_and(|status| status.is_some_and(|it| it.success()))
}

/// It never replaces a file.
pub fn save(path: &Path, text: &str) -> Result<String, Failure> {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let file = File::options().write(true).create_new(true).mode(0o600).open(&path);
    match file.and_then(|mut file| writeln!(file, "{}", text.trim_end_matches('\n'))) {
        Ok(()) => Ok(format!("Saved {} to {}", count(text.lines().count(), "line"), path.display())),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            Err(invalid(format!("{} exists, and was not changed", path.display()), "Name a new file."))
        }
        Err(error) => Err(invalid(format!("{} was not saved: {error}", path.display()), "Name another place.")),
    }
}

#[test]
fn a_file_is_never_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.txt");
    assert!(save(&path, "first").is_ok() && save(&path, "second").is_err());
    assert_eq!(std::fs::read_to_string(path).unwrap(), "first\n");
}
