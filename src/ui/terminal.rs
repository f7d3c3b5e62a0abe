//! Takes the terminal, and gives it back however we leave.

use std::io::{self, stdout};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste};
use crossterm::style::Print;
use crossterm::terminal::{
    Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use crossterm::{cursor, execute, queue};
use ratatui::Frame;
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;
use ratatui::widgets::Widget;

use super::output::Output;
use super::postprocess;
use super::ui_config::UiConfig;
use crate::config::Depth;

/// Clicks and the wheel only. Reporting every movement, as crossterm would, floods a slow ssh link.
const REPORT_CLICKS: &str = "\x1b[?1000h\x1b[?1006h";

static TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Terminal {
    screen: ratatui::Terminal<CrosstermBackend<Output>>,
    /// What was drawn since the last frame, which ratatui does not know of.
    patched: Option<Rect>,
}

impl Terminal {
    pub fn take(config: &UiConfig) -> io::Result<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                let was_taken = restore_terminal();
                report(panic);
                // Had a background task died, the screen would carry on and show its last data as live.
                if was_taken {
                    std::process::exit(101);
                }
            }));
        });
        // NO_COLOR has had its say in the theme's depth.
        crossterm::style::force_color_output(true);
        let output = Output::new(config.theme.depth == Depth::Sixteen);
        let terminal = Self { screen: ratatui::Terminal::new(CrosstermBackend::new(output))?, patched: None };
        TAKEN.store(true, Ordering::SeqCst);
        enable_raw_mode()?;
        execute!(stdout(), EnterAlternateScreen, Clear(ClearType::All), EnableBracketedPaste)?;
        terminal.set_mouse(config.mouse)?;
        Ok(terminal)
    }

    pub fn draw(&mut self, render: impl FnOnce(&mut Frame)) -> io::Result<()> {
        let frame = self.screen.draw(render)?;
        let Some(area) = self.patched.take().map(|area| area.intersection(frame.area)) else { return Ok(()) };
        let content = area.positions().map(|place| frame.buffer[place].clone()).collect();
        self.patch(&Buffer { area, content })
    }

    /// Much cheaper than a frame.
    pub fn draw_top_right(&mut self, text: &Span, config: &UiConfig) -> io::Result<()> {
        let (screen, width) = (self.screen.get_frame().area(), text.width() as u16);
        let mut buffer = Buffer::empty(Rect::new(screen.width.saturating_sub(width), 0, width, 1).intersection(screen));
        text.render(buffer.area, &mut buffer);
        postprocess::finish(&mut buffer, config);
        self.patched = Some(buffer.area);
        self.patch(&buffer)
    }

    fn patch(&mut self, buffer: &Buffer) -> io::Result<()> {
        let backend = self.screen.backend_mut();
        // The cursor may be in a prompt.
        queue!(backend, cursor::SavePosition)?;
        backend.draw(buffer.area.positions().map(|place| (place.x, place.y, &buffer[place])))?;
        execute!(backend, cursor::RestorePosition)
    }

    pub fn set_mouse(&self, on: bool) -> io::Result<()> {
        if on { execute!(stdout(), Print(REPORT_CLICKS)) } else { execute!(stdout(), DisableMouseCapture) }
    }

    /// The next frame is drawn whole.
    pub fn repaint(&mut self) -> io::Result<()> {
        self.screen.swap_buffers();
        execute!(stdout(), Clear(ClearType::All))
    }

    pub fn copy(&self, text: &str) -> io::Result<()> {
        execute!(stdout(), CopyToClipboard::to_clipboard_from(text))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore_terminal();
    }
}

/// Returns whether we had it. Errors are ignored: the terminal may be gone.
fn restore_terminal() -> bool {
    let taken = TAKEN.swap(false, Ordering::SeqCst);
    if taken {
        let _ = execute!(stdout(), DisableMouseCapture, DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
        let _ = disable_raw_mode();
    }
    taken
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use portable_pty::{CommandBuilder, PtySize, native_pty_system};

    use super::*;

    const IN_CHILD: &str = "QUORATE_TEST_PANIC";

    /// Runs itself again on a pseudo-terminal, where a background thread panics.
    #[test]
    fn a_panic_on_any_thread_gives_the_terminal_back() {
        if std::env::var_os(IN_CHILD).is_some() {
            let _terminal = Terminal::take(&UiConfig::load(None, None, "".as_ref())).unwrap();
            let _ = std::thread::spawn(|| panic!("on purpose")).join();
            return;
        }
        let pty = native_pty_system().openpty(PtySize::default()).unwrap();
        let cooked = pty.master.get_termios().unwrap();
        let mut command = CommandBuilder::new(std::env::current_exe().unwrap());
        command.args(["a_panic_on_any_thread_gives_the_terminal_back", "--nocapture"]);
        command.env(IN_CHILD, "1");
        command.env("RUST_BACKTRACE", "0");
        let mut child = pty.slave.spawn_command(command).unwrap();
        drop(pty.slave);
        let mut output = Vec::new();
        pty.master.try_clone_reader().unwrap().read_to_end(&mut output).unwrap();
        assert_eq!(child.wait().unwrap().exit_code(), 101);
        assert!(String::from_utf8_lossy(&output).contains("\x1b[?1049h"), "it never took the terminal");

        let mut parser = vt100::Parser::default();
        parser.process(&output);
        let screen = parser.screen();
        assert!(screen.contents().contains("on purpose"), "{}", screen.contents());
        assert!(!screen.alternate_screen() && !screen.hide_cursor());
        assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
        assert_eq!(pty.master.get_termios().unwrap().local_flags, cooked.local_flags);
    }
}
