//! One running command on a node, as a stream. Each ends by itself when its input closes.

use std::io;
use std::pin::Pin;
use std::process::Stdio;
use std::task::{Context, Poll};
use std::time::Duration;

use quorate_core::model::{Failure, invalid};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, BufReader, ReadBuf};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::watch;
use tokio::time::timeout;

use super::ssh;

/// What a login shell or sudo prints before this line, on either stream, is not ours.
pub const START_MARKER: &str = "quorate-begins";
const MAX_LINE: u64 = 1 << 20;
const MAX_STDERR: usize = 4 << 10;

/// The commands that print `START_MARKER`.
pub fn announce() -> String {
    format!("echo {START_MARKER} >&2; echo; echo {START_MARKER}")
}

/// The last line that is not a warning. ctr, for one, warns of deprecated settings on every call.
pub fn last_error<'a>(lines: impl Iterator<Item = &'a str>) -> &'a str {
    let is_warning = |line: &str| {
        let line = line.to_lowercase();
        line.starts_with("warn") || ["level=warn", r#""level":"warn"#, "deprecat"].iter().any(|it| line.contains(it))
    };
    lines.map(str::trim).filter(|line| !line.is_empty() && !is_warning(line)).last().unwrap_or("it gave no reason")
}

pub struct Session {
    host: String,
    input: Option<ChildStdin>,
    output: BufReader<ChildStdout>,
    stderr: watch::Receiver<Vec<u8>>,
    _child: Child,
}

impl Session {
    pub fn spawn(host: &str, mut command: Command) -> Result<Self, Failure> {
        let program = command.as_std().get_program().to_string_lossy().into_owned();
        let unrunnable = |error: io::Error| {
            invalid(format!("{program} cannot be run: {error}"), "Install OpenSSH's client, or check --ssh-command.")
        };
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(unrunnable)?;
        let (Some(input), Some(output), Some(mut errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(unrunnable(io::ErrorKind::BrokenPipe.into()));
        };
        let (said, stderr) = watch::channel(Vec::new());
        tokio::spawn(async move {
            let mut buffer = [0; 1_024];
            while let Ok(n @ 1..) = errors.read(&mut buffer).await {
                said.send_modify(|said| {
                    said.extend(&buffer[..n]);
                    said.drain(..said.len().saturating_sub(MAX_STDERR));
                });
            }
        });
        Ok(Self { host: host.into(), input: Some(input), output: BufReader::new(output), stderr, _child: child })
    }

    /// Fails at the end of the output, with what the command said. A longer line comes in pieces.
    pub async fn line(&mut self) -> Result<String, Failure> {
        let mut line = Vec::new();
        match (&mut self.output).take(MAX_LINE).read_until(b'\n', &mut line).await {
            Ok(1..) => Ok(String::from_utf8_lossy(&line).trim_end_matches(['\n', '\r']).into()),
            _ => Err(self.failure().await),
        }
    }

    /// Returns when there is output to read, or none will come. Nothing is lost if it is cancelled.
    pub async fn readable(&mut self) {
        let _ = self.output.fill_buf().await;
    }

    pub async fn skip_to(&mut self, wanted: &str) -> Result<(), Failure> {
        while self.line().await? != wanted {}
        Ok(())
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    fn input(&mut self) -> io::Result<Pin<&mut ChildStdin>> {
        self.input.as_mut().map(Pin::new).ok_or(io::ErrorKind::BrokenPipe.into())
    }

    /// Why it ended.
    pub async fn failure(&mut self) -> Failure {
        let said = self.read_stderr().await;
        ssh::failure(&self.host, &said)
    }

    pub async fn stderr_tail(&mut self) -> String {
        last_error(self.read_stderr().await.lines()).into()
    }

    async fn read_stderr(&mut self) -> String {
        let closed = async { while self.stderr.changed().await.is_ok() {} };
        let _ = timeout(Duration::from_millis(300), closed).await;
        let said = String::from_utf8_lossy(&self.stderr.borrow()).into_owned();
        said.rsplit(START_MARKER).next().unwrap_or_default().into()
    }
}

impl AsyncRead for Session {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.output).poll_read(context, buffer)
    }
}

impl AsyncWrite for Session {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.input()?.poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.input()?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.input()?.poll_shutdown(context)
    }
}
