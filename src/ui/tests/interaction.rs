use crossterm::event::{KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use quorate_engine::{EngineCommand, LogSelector};

use super::*;
use crate::ui::screen::{Pane, Screen};

#[test]
fn the_cursor_stays_on_its_node_when_the_list_is_reordered() {
    let mut world = healthy();
    let mut console = Console::new(&world, 80, 24);
    console.press("1j");
    observe(&mut world, "worker-2", Err(failure(Problem::Refused)), NOW);
    console.show(&world);
    assert_eq!(console.app.view.analysis.sessions.rows.iter().next().unwrap().name, "worker-2");
    console.press("\n");
    assert_eq!(console.app.screen(), Some(&Screen::Node("cp-2".into())));
    assert_eq!(console.app.watched().0.as_deref(), Some("cp-2"));
}

#[test]
fn a_filter_narrows_the_rows_and_back_clears_it_before_leaving() {
    let mut console = Console::new(&healthy(), 80, 24);
    console.press("1/WORKER-2\n");
    assert!(console.screen().contains("worker-2") && !console.screen().contains("cp-1"));
    console.press("\x1b");
    assert_eq!((console.screen().contains("cp-1"), console.app.screen()), (true, Some(&Screen::Pane(Pane::Bgp))));
}

#[test]
fn a_log_search_finds_lines_that_folding_hides_and_the_level_hides_the_rest() {
    let mut console = Console::new(&healthy(), 100, 24).with_logs();
    console.press("4");
    assert!(console.screen().contains("×3") && !console.screen().contains("Node_127_9_0_2"));
    console.press("/worker-2\n");
    assert!(console.screen().contains("Node_127_9_0_2"));
    console.press("\x1b:level error\n");
    assert!(console.screen().contains("[ERROR]") && !console.screen().contains("bird:"));
}

#[test]
fn commands_complete_and_mistakes_are_explained() {
    let mut console = Console::new(&healthy(), 80, 24);
    let wanted = LogSelector { selector: "app in (a, b)".into(), namespace: Some("shop".into()) };
    assert_eq!(
        console.press(":logs -n shop app in (a, b)\n"),
        Some(Effect::EngineCommand(EngineCommand::FollowPods(wanted)))
    );
    console.press(":nod\tcp-3\n");
    assert_eq!(console.app.screen(), Some(&Screen::Node("cp-3".into())));
    for (typed, answer) in
        [(":nope\n", "no command `nope`"), (":node x\n", "No node `x`"), (":select a=b\n", "column 2")]
    {
        console.press(typed);
        assert!(console.screen().contains(answer), "{}", console.screen());
        console.press("\x1b");
    }
    assert_eq!(console.press(":q\n"), Some(Effect::Quit));
}

#[test]
fn the_fix_can_be_copied_from_the_overview() {
    let effect = Console::new(&pi_day(), 80, 24).press("c");
    assert_eq!(effect, Some(Effect::Copy(format!("kubectl label --overwrite node cp-1 cp-2 cp-3 {MASTER}="))));
}

#[test]
fn clicks_zoom_select_and_open() {
    let mut console = Console::new(&healthy(), 140, 30);
    let mut click = |text: &str| {
        let screen = console.screen();
        let (row, line) = screen.lines().enumerate().find(|(_, line)| line.contains(text)).unwrap();
        let column = line[..line.find(text).unwrap()].chars().count() as u16;
        let mouse = MouseEvent {
            kind: MouseEventKind::Down(MouseButton::Left),
            column,
            row: row as u16,
            modifiers: KeyModifiers::NONE,
        };
        input::handle(&mut console.app, &Input::Mouse(mouse), at(NOW));
        console.app.screen().cloned()
    };
    assert_eq!(click("3 etcd"), Some(Screen::Pane(Pane::Etcd)));
    assert_eq!(click("cp-3"), Some(Screen::Pane(Pane::Etcd)));
    assert_eq!(click("cp-3"), Some(Screen::Member("etcd/cp-3".into())));
}

#[test]
fn no_keys_on_any_size_of_screen_cause_a_panic_or_let_an_escape_through() {
    let mut rng = fastrand::Rng::with_seed(7);
    let keys: Vec<_> = "012345aJRfztw\n\n\n\x1b\tjkgG/:yc lWFpT?é".chars().collect();
    for _ in 0..60 {
        let mut console = Console::new(&pi_day(), 80, 24).with_logs();
        for _ in 0..25 {
            console.size = (rng.choice([0, 1, 3, 9, 40, 99, 100]).unwrap(), rng.choice([0, 1, 2, 5, 9, 24]).unwrap());
            console.press(&rng.choice(&keys).unwrap().to_string());
            assert!(!console.screen().contains('\x1b'));
        }
    }
}

#[test]
fn long_lists_show_the_right_rows_though_only_some_are_made() {
    let mut console = Console::new(&healthy(), 140, 30);
    (0..900).for_each(|n| console.app.logs.push(log_line(&Arc::default(), at(1), &format!("line {n}.")), at(NOW)));
    console.press("4kk");
    assert_eq!(console.press("c"), Some(Effect::Copy(format!("{}      line 898.", text::clock(at(1), at(NOW))))));
    input::handle(&mut console.app, &Input::Key(KeyCode::Home.into()), at(NOW));
    assert!(console.screen().contains("line 0."), "{}", console.screen());
    console.press("\x1b");
    assert!(console.screen().contains("line 899."), "{}", console.screen());
}

#[test]
fn the_palette_finds_a_command_by_what_it_does_and_runs_only_a_chosen_one() {
    let mut console = Console::new(&healthy(), 80, 24);
    console.press(":quorum");
    let screen = console.screen();
    assert!(screen.lines().any(|line| line.starts_with("│ etcd ") && line.contains(" 3 ")), "{screen}");
    console.press("\n");
    assert!(console.screen().contains("There is no command `quorum`"));
    input::handle(&mut console.app, &Input::Key(KeyCode::Down.into()), at(NOW));
    console.press("\n");
    assert_eq!(console.app.screen(), Some(&Screen::Pane(Pane::Etcd)));
    console.press(":cordon\n");
    assert!(console.screen().contains("try `do node cordon`"), "{}", console.screen());
}

#[test]
fn no_mistyped_command_suggests_a_restore() {
    for typed in ["pod", "events", "store", "rest", "re", "snap", "etc", "deploy", "svc"] {
        let mut console = Console::new(&healthy(), 80, 24);
        for keys in [format!(":{typed}"), "\n".into()] {
            console.press(&keys);
            assert!(!console.screen().contains("etcd restore"), "{}", console.screen());
        }
    }
}

#[test]
fn hints_offer_only_what_works() {
    let hints = |world: &World, keys: &str| {
        let mut console = Console::new(world, 160, 24);
        console.press(keys);
        console.screen().lines().last().unwrap().to_owned()
    };
    let (mut recorded, mut read_only) = (pi_day(), pi_day());
    recorded.is_recorded = true;
    read_only.apply(Event::ReadOnly(Some("--read-only was given".into())), at(NOW));
    assert!(hints(&pi_day(), "t").contains("n note") && !hints(&recorded, "t").contains("note"));
    assert!(hints(&pi_day(), "").contains("a fix") && hints(&read_only, "").contains("a preview actions"));
    assert!(!hints(&healthy(), "").contains("copy fix") && !hints(&healthy(), "R").contains("abort"));
}

#[test]
fn the_header_and_the_top_line_agree_about_the_api_server() {
    let top =
        |world: &World| Console::new(world, 160, 24).screen().lines().take(4).map(String::from).collect::<Vec<_>>();
    let mut watch_failed = healthy();
    watch_failed.apply(Event::Nodes(Update::Failed(failure(Problem::Unreachable))), at(NOW));
    assert!(top(&watch_failed)[0].contains("API degraded"), "{:#?}", top(&watch_failed));

    let mut dead = pi_day();
    dead.apply(Event::Probe(Err(failure(Problem::Refused))), at(NOW));
    let lines = top(&dead);
    assert!(lines[1].contains("Cannot check the cluster") && lines[3].contains("✖ Pod network down"), "{lines:#?}");
    assert!(lines.iter().all(|line| !line.contains("kubectl") && !line.contains("press a")), "{lines:#?}");
}
