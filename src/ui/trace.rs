//! The console's own tracing: all of it in a view of its own, and what matters in the merged log.

use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use quorate_core::model::{Level, LogLine, LogOrigin, Time};
use quorate_engine::log_line;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::{Block, Widget};
use tokio::sync::mpsc;
use tracing::field::Field;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tui_logger::{LevelFilter, TuiLoggerWidget, TuiTracingSubscriberLayer};

use crate::config::theme::{Theme, Tone};

/// Of the console that is open now. The subscriber outlives it.
static LOG_TAIL: Mutex<Option<mpsc::Sender<LogLine>>> = Mutex::new(None);

struct ToLogTail(Arc<LogOrigin>);

impl<S: tracing::Subscriber> Layer<S> for ToLogTail {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let level = match *event.metadata().level() {
            tracing::Level::ERROR => Level::Error,
            tracing::Level::WARN => Level::Warning,
            tracing::Level::INFO => Level::Info,
            _ => return,
        };
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| message.push_str(&format!("{value:?}")));
        // Tracing must never wait. The full trace still has what does not fit here.
        if let Some(tail) = LOG_TAIL.lock().ok().and_then(|tail| tail.clone()) {
            let _ = tail.try_send(LogLine { level, ..log_line(&self.0, Time::now(), &message) });
        }
    }
}

pub fn capture() -> mpsc::Receiver<LogLine> {
    let (sender, lines) = mpsc::channel(256);
    tui_logger::set_default_level(LevelFilter::Debug);
    // A new buffer, so that nothing traced about another context stays.
    tui_logger::move_events();
    tui_logger::set_buffer_depth(2_000);
    LOG_TAIL.lock().iter_mut().for_each(|tail| **tail = Some(sender.clone()));
    let origin = Arc::new(LogOrigin { source: "quorate".into(), ..LogOrigin::default() });
    // Only our own events: those of libraries may hold headers and tokens.
    let ours = Targets::new().with_target("quorate", tracing::Level::DEBUG);
    let subscriber = tracing_subscriber::registry().with(ours).with(TuiTracingSubscriberLayer).with(ToLogTail(origin));
    // A program that embeds us may have its own subscriber, and then keeps it.
    let _ = tracing::subscriber::set_global_default(subscriber);
    lines
}

pub fn draw(area: Rect, buffer: &mut Buffer, theme: &Theme) {
    tui_logger::move_events();
    TuiLoggerWidget::default()
        .block(
            Block::bordered().border_style(theme.style(Tone::Accent)).title(" The console's own trace, in local time "),
        )
        .output_file(false)
        .output_line(false)
        .output_target(false)
        .output_separator(' ')
        .style_error(theme.style(Tone::Critical))
        .style_warn(theme.style(Tone::Warning))
        .style_debug(theme.style(Tone::Faint))
        .render(area, buffer);
}
