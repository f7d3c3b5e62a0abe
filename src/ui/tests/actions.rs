//! Plans, confirmations and runs.

use quorate_backends::gate::Consent;

use super::*;

const CORDON: &str = ":do node cordon cp-1\n";

fn words() -> Vec<String> {
    ["node", "cordon", "cp-1"].map(String::from).into()
}

fn planned(world: &World, plan: Plan) -> Console {
    let mut console = Console::new(world, 80, 24);
    assert_eq!(console.press(CORDON), Some(Effect::Plan(words())));
    console.app.deliver_plan(&words(), &Ok(Arc::new(plan)));
    console
}

fn passing() -> Plan {
    plan(vec![Guard::pass("identity", "It is the cluster that was planned for.")])
}

fn blocked() -> Plan {
    let guards = vec![
        Guard::pass("rbac", "Allowed."),
        Guard::unknown("members", "cp-3 is unseen."),
        Guard::fail("quorum", "1 of 3.").absolute(),
    ];
    Plan { lock: Locking::Local("the API server does not answer".into()), ..plan(guards) }
}

fn running(ending: Option<Ending>) -> World {
    let steps = [StepState::Done, StepState::Running, StepState::Waiting]
        .into_iter()
        .enumerate()
        .map(|(i, state)| (format!("Restart kv-{i}"), state));
    let (run, title, log) = (
        "19700101-000450-0a0b".into(),
        "Restart etcd data/kv".into(),
        vec![(at(295), "Waiting for kv-1 to catch up".into())],
    );
    let mut world = healthy();
    world.apply(
        Event::Run(Progress {
            meter: None,
            ramp: None,
            run,
            title,
            began: at(290),
            steps: steps.collect(),
            log,
            pace: Pace::Go,
            paused: false,
            ending,
        }),
        at(NOW),
    );
    world
}

#[test]
fn actions_plans_and_runs() {
    let mut read_only = healthy();
    read_only.apply(Event::ReadOnly(Some("--read-only was given".into())), at(NOW));
    let stopped = Ending {
        at: at(299),
        outcome: Outcome::Blocked,
        detail: "members: kv-0 is down.".into(),
        next: vec![Offer::new("", ["resume"])],
    };
    let screens = [
        (Console::new(&pi_day(), 80, 24), "a"),
        (Console::new(&healthy(), 80, 10), CORDON),
        (planned(&healthy(), passing()), "\ncp"),
        (planned(&healthy(), blocked()), "\n"),
        (planned(&read_only, passing()), "\n"),
        (Console::new(&running(None), 80, 16), "R"),
        (Console::new(&running(Some(stopped)), 80, 16), "R"),
    ];
    let shown = screens.map(|(mut console, keys)| {
        console.press(keys);
        console.screen()
    });
    insta::assert_snapshot!(shown.join("\n\n"));
}

#[test]
fn what_is_confirmed_is_the_plan_that_was_on_screen_when_the_prompt_opened() {
    let mut console = planned(&healthy(), passing());
    assert_eq!(console.press("\ncp-\n"), None);
    assert!(console.screen().contains("That did not match. Type cp-1"));
    console.app.pages[0].planning.plan = Some(Ok(Arc::new(blocked())));
    let consent = Consent { typed: "cp-1".into(), ..Consent::default() };
    assert_eq!(console.press("1\n"), Some(Effect::Start(Arc::new(passing()), consent, 600)));
}

#[test]
fn an_override_needs_a_reason_and_a_guard_that_allows_one() {
    let mut console = planned(&healthy(), blocked());
    for (keys, answer) in [
        ("o", "quorum cannot be overridden"),
        (":override quorum why\n", "quorum cannot be overridden"),
        (":override members\n", "needs a reason"),
    ] {
        console.press(keys);
        assert!(console.screen().contains(answer), "{}", console.screen());
        console.app.prompt = None;
    }
    let mut console = planned(&healthy(), plan(vec![Guard::fail("members", "")]));
    let Some(Effect::Start(_, consent, _)) = console.press("oit is fenced\n\ncp-1\n") else {
        panic!("{}", console.screen())
    };
    assert_eq!(consent.overrides["members"], "it is fenced");
}

#[test]
fn no_run_of_keys_starts_a_write_without_the_typed_name() {
    let mut rng = fastrand::Rng::with_seed(4);
    let keys: Vec<_> = "aaoJRxr 5jk\n\n\n\n\n\x1by".chars().collect();
    for _ in 0..40 {
        let mut console = planned(&pi_day(), passing());
        for _ in 0..25 {
            console.size = (rng.choice([0, 9, 80]).unwrap(), rng.choice([0, 2, 24]).unwrap());
            match console.press(&rng.choice(&keys).unwrap().to_string()) {
                Some(Effect::Plan(words)) => console.app.deliver_plan(&words, &Ok(Arc::new(passing()))),
                effect => assert!(!matches!(effect, Some(Effect::Start(..)))),
            }
        }
    }
}

#[test]
fn text_from_a_cluster_stays_text_in_a_plan() {
    let (mut plan, hostile) = (blocked(), "a\x1b[2Jb".to_owned());
    let recipe = &mut plan.recipe;
    for field in [
        &mut recipe.title,
        &mut recipe.confirm,
        &mut recipe.diff[0],
        &mut recipe.blast_radius[0],
        &mut recipe.steps[0].title,
    ] {
        field.clone_from(&hostile);
    }
    plan.first = Some(Offer::new(hostile.clone(), [hostile]));
    let mut console = planned(&healthy(), plan);
    console.size = (200, 50);
    assert_eq!(console.screen().matches(r"a\u{1b}[2Jb").count(), 5);
}

#[test]
fn a_dry_run_gets_no_further_than_its_plan() {
    let mut console = Console::new(&healthy(), 80, 24);
    let Some(Effect::Plan(words)) = console.press(":do node cordon cp-1 --dry-run\n") else { panic!() };
    console.app.deliver_plan(&words, &Ok(Arc::new(passing())));
    console.press("\n");
    assert!(console.app.prompt.is_none() && console.screen().contains("It is a dry run"));
}

#[test]
fn only_what_fixes_the_worst_finding_is_recommended() {
    let starred = |world: &World| {
        let mut console = Console::new(world, 120, 40);
        console.press("a");
        let screen = console.screen();
        (screen.lines().filter(|line| line.contains('★')).collect::<Vec<_>>().join("\n"), screen)
    };
    let fix = RunRecord {
        id: "19700101-000450-0a0b".into(),
        began: at(290),
        who: "me".into(),
        recipe: passing().recipe,
        overrides: Overrides::new(),
        writes: vec![(at(290), "patch Node/cp-1".into())],
        attempted: [0].into(),
        finished: [0].into(),
        ended: Some((at(291), Outcome::Done, String::new())),
        live: false,
        settled: None,
        undone: false,
    };
    let mut world = healthy();
    world.apply(Event::Journal(vec![fix]), at(NOW));
    let one_down = [Behaviour::Serves, Behaviour::Serves, Behaviour::Fails(Problem::Refused)];
    poll_etcd(&mut world, etcd_round(&one_down), NOW);
    let (stars, screen) = starred(&world);
    assert!(stars.is_empty() && screen.contains("Undo: Cordon cp-1"), "{screen}");

    // The autoscaler was paused for the outage, which is not over.
    let (name, original) = ("kube-system/autoscaler".into(), String::new());
    let paused =
        Mark { kind: MarkKind::Paused, object_kind: "Deployment".into(), name, made: None, original, in_force: true };
    let mut world = pi_day();
    world.apply(Event::Vitals(Vitals { marks: vec![paused], ..Vitals::default() }), at(NOW));
    let (stars, screen) = starred(&world);
    assert!(stars.contains("Restore the label") && !stars.contains("Resume the autoscaler"), "{screen}");
}

#[test]
fn to_end_a_temporary_fix_is_not_called_the_fix() {
    use quorate_core::sources::throttles::Throttle;

    let mut world = healthy();
    world.keep([Throttle { name: "a".into(), user: "bot".into(), made: None }]);
    let screen = Console::new(&world, 100, 30).screen();
    assert!(screen.contains("Fix or roll back the client first. Then press a. Stop throttling bot."), "{screen}");
}

#[test]
fn only_the_finding_that_an_action_fixes_says_to_wait_for_it() {
    let done = Ending { at: at(299), outcome: Outcome::Done, detail: String::new(), next: Vec::new() };
    let mut afterwards = pi_day();
    afterwards.run = running(Some(done)).run;
    let says_to_wait = |keys| {
        let mut console = Console::new(&pi_day(), 80, 24);
        let Some(Effect::Plan(words)) = console.press(keys) else { panic!("{}", console.screen()) };
        console.app.deliver_plan(&words, &Ok(Arc::new(passing())));
        assert!(matches!(console.press("\ncp-1\n"), Some(Effect::Start(..))));
        console.show(&afterwards);
        console.screen().contains("Wait a moment")
    };
    assert!(says_to_wait("a\n") && !says_to_wait(CORDON));
}

#[test]
fn a_command_that_is_refused_stays_to_be_corrected() {
    let mut console = Console::new(&healthy(), 80, 24);
    assert_eq!(console.press(":do node cord\n"), None);
    assert!(console.screen().contains("That is not an action"), "{}", console.screen());
    assert_eq!(console.press("on cp-1\n"), Some(Effect::Plan(words())));
}
