//! Whole screens, without colour: every state has to be readable from its text alone.

mod actions;
mod interaction;
mod screens;
mod sharing;

use std::sync::Arc;

use crossterm::event::{Event as Input, KeyCode};
use quorate_core::fixtures::*;
use quorate_core::model::*;
use quorate_engine::{View, log_line};
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use super::app::App;
use super::effect::Effect;
use super::ui_config::UiConfig;
use super::{draw, input};

const NOW: i64 = 300;

struct Console {
    app: App,
    size: (u16, u16),
}

impl Console {
    fn new(world: &World, width: u16, height: u16) -> Self {
        let mut console = Self {
            app: App::new(Arc::new(View::of(world.clone(), at(NOW))), UiConfig::load(None, None, "".as_ref())),
            size: (width, height),
        };
        console.screen();
        console
    }

    fn show(&mut self, world: &World) {
        self.app.show(Arc::new(View::of(world.clone(), at(NOW))));
    }

    fn screen(&mut self) -> String {
        let mut terminal = Terminal::new(TestBackend::new(self.size.0, self.size.1)).unwrap();
        terminal.draw(|frame| draw::draw(frame, &mut self.app, at(NOW))).unwrap();
        let rows = terminal.backend().buffer().content.chunks(self.size.0.max(1).into());
        rows.map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned())
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Returns the last key's effect.
    fn press(&mut self, keys: &str) -> Option<Effect> {
        let mut effect = None;
        for key in keys.chars() {
            let code = match key {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '\x1b' => KeyCode::Esc,
                other => KeyCode::Char(other),
            };
            effect = input::handle(&mut self.app, &Input::Key(code.into()), at(NOW));
            self.screen();
        }
        effect
    }

    fn with_logs(mut self) -> Self {
        let lines = [
            (280, "cp-1", "2023-03-14 19:04:40.000 [INFO][71] confd/client.go 1: Recompute BGP peerings: cp-1 updated"),
            (287, "cp-1", "bird: Removing protocol Node_127_9_0_11"),
            (287, "worker-1", "bird: Removing protocol Node_127_9_0_1"),
            (288, "worker-2", "bird: Removing protocol Node_127_9_0_2"),
            (
                290,
                "cp-2",
                "[ERROR] a long line with \x1b[2J in it, which goes on well past the right edge of a narrow screen",
            ),
        ];
        for (second, node, text) in lines {
            let container = Some(ContainerRef {
                namespace: "kube-system".into(),
                pod: format!("calico-node-{node}"),
                name: "calico-node".into(),
            });
            let origin = Arc::new(LogOrigin { source: "calico-node".into(), place: node.into(), container });
            self.app.logs.push(log_line(&origin, at(second), text), at(NOW));
        }
        self
    }
}

fn healthy() -> World {
    let mut world = reflected(2, true);
    add_control_plane(&mut world);
    world.put(Event::Vitals(Vitals { dns: Some(backend("kube-system/kube-dns", 2)), ..Vitals::default() }));
    probe(&mut world, NOW);
    for n in 1..=3 {
        observe(
            &mut world,
            &format!("cp-{n}"),
            Ok([1, 2, 3, 11, 12].into_iter().filter(|peer| *peer != n).map(up).collect()),
            NOW - 2,
        );
    }
    poll_etcd(&mut world, etcd_round(&[Behaviour::Serves; 3]), NOW - 1);
    world.apply(Event::LogSource("kube-system/calico-node-cp-1/calico-node".into(), LogSourceState::Following), at(0));
    world
}

fn pi_day() -> World {
    let mut world = healthy();
    remove_the_label(&mut world, 287);
    probe(&mut world, NOW);
    (1..=3).for_each(|n| observe(&mut world, &format!("cp-{n}"), Ok(vec![]), NOW - 1));
    world
}
