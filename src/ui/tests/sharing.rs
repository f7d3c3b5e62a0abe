//! Silences, the handover, and saving.

use std::time::Duration;

use super::*;

#[test]
fn a_finding_is_silenced_with_an_end_and_a_reason_and_the_screen_says_so() {
    let mut world = pi_day();
    let mut console = Console::new(&world, 80, 24);
    assert_eq!(console.press("m2h\n"), None);
    assert!(console.screen().contains("Add the reason"), "{}", console.screen());
    let Some(Effect::Silence(scope, duration, reason)) = console.press("a drill\n") else { panic!("no silence") };
    assert_eq!((duration, &reason[..]), (Duration::from_secs(7_200), "a drill"));

    let (id, who) = ("1".to_owned(), "me".to_owned());
    let silence = Silence { id: id.clone(), at: at(NOW), until: at(NOW + 60), who, reason, scope, ended: None };
    world.put(Event::Silences(Ok(vec![silence])));
    console.show(&world);
    let screen = console.screen();
    assert!(
        screen.lines().nth(1).unwrap().contains("silenced. No other problem") && screen.contains("BGP ✖"),
        "{screen}"
    );
    let Some(Effect::Copy(handover)) = console.press("H") else { panic!("nothing was copied") };
    assert!(handover.contains("CRITICAL (silenced)") && handover.contains("by me: a drill"), "{handover}");
    assert_eq!(console.press("0f/left: \nGm\n"), Some(Effect::EndSilence(id)), "{}", console.screen());
}

#[test]
fn saving_takes_the_whole_table() {
    let Some(Effect::Save(path, text)) = Console::new(&healthy(), 80, 24).press("1:save out.txt\n") else { panic!() };
    assert_eq!((path.to_str(), text.lines().count()), (Some("out.txt"), 5));
}
