//! A program on a real pseudo-terminal, read through a terminal emulator.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::{PATIENCE, User, within};

pub struct Terminal {
    pub child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    seen: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
}

impl Terminal {
    pub fn open(user: &User, command_line: &[&str]) -> Self {
        let (rows, cols) = (40, 170);
        let pty = native_pty_system().openpty(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        let mut command = CommandBuilder::from_argv(command_line.iter().map(Into::into).collect());
        command.env_clear();
        user.environment.iter().for_each(|(name, value)| command.env(name, value));
        let child = pty.slave.spawn_command(command).unwrap();
        let seen = Arc::new(Mutex::new((
            vt100::Parser::new(rows.try_into().unwrap(), cols.try_into().unwrap(), 0),
            Vec::new(),
        )));
        let (mut reader, shared) = (pty.master.try_clone_reader().unwrap(), seen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(n @ 1..) = reader.read(&mut buffer) {
                let (parser, raw) = &mut *shared.lock().unwrap();
                parser.process(&buffer[..n]);
                raw.extend_from_slice(&buffer[..n]);
            }
        });
        Self { child, keyboard: pty.master.take_writer().unwrap(), master: pty.master, seen }
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&self, cols: u16, rows: u16) {
        self.seen.lock().unwrap().0.screen_mut().set_size(rows.try_into().unwrap(), cols.try_into().unwrap());
        self.master.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
    }

    pub fn screen(&self) -> String {
        let (parser, _) = &*self.seen.lock().unwrap();
        parser.screen().rows(0, parser.screen().size().1.get()).collect::<Vec<_>>().join("\n")
    }

    /// Every byte that the program has written.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.seen.lock().unwrap().1).into_owned()
    }

    /// Whether anything that a full-screen program switches on is still on.
    pub fn is_taken(&self) -> bool {
        let (parser, _) = &*self.seen.lock().unwrap();
        let screen = parser.screen();
        screen.alternate_screen()
            || screen.hide_cursor()
            || screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None
    }

    pub fn line_settings(&self) -> String {
        format!("{:?}", self.master.get_termios().unwrap().local_flags)
    }

    /// Waits for a line that holds all the parts, and returns it.
    #[track_caller]
    pub fn line_within(&self, limit: Duration, parts: &[&str]) -> String {
        within(limit, || {
            let screen = self.screen();
            let found = screen.lines().find(|line| parts.iter().all(|part| line.contains(part)));
            found.map(str::to_owned).ok_or_else(|| format!("no line holds {parts:?}:\n{screen}"))
        })
    }

    #[track_caller]
    pub fn line(&self, parts: &[&str]) -> String {
        self.line_within(PATIENCE, parts)
    }

    /// Waits for those words, wherever their line wraps.
    #[track_caller]
    pub fn says(&self, words: &str) {
        within(PATIENCE, || {
            let screen = self.screen();
            let unwrapped = screen.split_whitespace().collect::<Vec<_>>().join(" ");
            unwrapped.contains(words).then_some(()).ok_or_else(|| format!("it does not say {words:?}:\n{screen}"))
        })
    }

    /// The part of an overview's border, or its line, that belongs to one pane.
    pub fn title(&self, pane: &str) -> String {
        let is_its = |part: &&str| part.trim_start_matches([' ', '>']).starts_with(&format!("{pane} "));
        let words = self.screen().split(['┌', '┐', '\n']).find(is_its).unwrap_or_default().to_owned();
        words.split(' ').filter(|word| !word.is_empty()).map(|word| format!(" {word}")).collect()
    }

    #[track_caller]
    pub fn title_within(&self, limit: Duration, pane: &str, part: &str) {
        within(limit, || {
            if self.title(pane).contains(part) {
                Ok(())
            } else {
                Err(format!("{pane} is not {part}:\n{}", self.screen()))
            }
        });
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
