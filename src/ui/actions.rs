//! The way from a key to a write: choose, read the plan, type the confirmation. No single key gets further than a plan.

use std::sync::Arc;

use quorate_actions::Request;
use quorate_backends::gate::Consent;
use quorate_core::analysis::briefing::blocked_by;
use quorate_core::analysis::quorum::MemberState;
use quorate_core::model::{
    EXCLUDED_FROM_BALANCERS, Failure, Nudge, Offer, Overrides, Pace, Plan, Progress, Time, blocking,
};

use super::app::App;
use super::diagnosis::diagnose;
use super::effect::Effect;
use super::prompt::{Prompt, Purpose};
use super::screen::{Planning, Screen};
use crate::config::theme::Tone;

impl App {
    /// In this console. One in a recording is only watched.
    pub fn running(&self) -> Option<&Progress> {
        self.view.world.run.as_deref().filter(|run| run.ending.is_none() && !self.view.world.is_recorded)
    }

    /// Asks for a fresh plan, if a plan is what is on screen.
    pub fn plan_again(&mut self) -> Option<Effect> {
        let page = self.pages.last_mut()?;
        let Screen::Plan(words) = &page.screen else { return None };
        page.planning.plan = None;
        Some(Effect::Plan(words.clone()))
    }

    pub fn deliver_plan(&mut self, words: &[String], plan: &Result<Arc<Plan>, Failure>) {
        let waiting = self.pages.iter_mut().filter(|page| matches!(&page.screen, Screen::Plan(own) if own == words));
        waiting.filter(|page| page.planning.plan.is_none()).for_each(|page| page.planning.plan = Some(plan.clone()));
    }
}

/// Opens the plan for an action that was typed or offered.
pub fn open_plan(app: &mut App, words: Vec<String>) -> Option<Effect> {
    let how = match Request::parse(&words).map(|request| request.how().clone()) {
        Ok(how) if how.confirm.is_some() => {
            return app.notify(Tone::Warning, "Leave out --confirm: the console asks after the plan");
        }
        Ok(how) => how,
        Err(why) => return app.notify(Tone::Warning, format!("That is not an action: {why}")),
    };
    let overrides = match how.overrides() {
        Ok(overrides) => overrides,
        Err(why) => return app.notify(Tone::Warning, format!("That is not an action: {why}")),
    };
    if app.view.world.is_offline() {
        return app.notify(Tone::Info, "Actions need a live cluster; on files, what-if tries a change");
    }
    app.push(Screen::Plan(words));
    app.pages.last_mut()?.planning =
        Planning { plan: None, overrides, step_timeout: how.step_timeout, is_dry_run: how.dry_run };
    app.plan_again()
}

/// What is offered for the thing in view. The list is fixed now, so that no row moves under the cursor.
pub fn open_actions(app: &mut App, now: Time) -> Option<Effect> {
    let (view, content) = (app.view.clone(), app.content(now));
    let row = content.as_ref().zip(app.pages.last()).and_then(|(content, page)| page.cursor.row(content));
    let explained = diagnose(&view.analysis).explained_by;
    let screens = [app.screen(), row.and_then(|row| row.opens.as_ref()), Some(&explained)];
    let mut offers = app.due_step().map(|step| step.offers.clone()).unwrap_or_default();
    let findings = || view.analysis.findings.iter();
    for screen in screens.into_iter().flatten() {
        match screen {
            Screen::Finding(id) => {
                offers.extend(findings().filter(|it| it.id == *id).flat_map(|it| it.actions.clone()))
            }
            Screen::Node(name) => offers.extend(for_node(app, name)),
            Screen::Member(key) => offers.extend(for_member(app, key)),
            Screen::PastRun(id) => {
                offers.extend(view.world.runs().filter(|run| run.id == *id).flat_map(|run| run.offers()))
            }
            _ => {}
        }
    }
    offers.extend(findings().flat_map(|finding| finding.actions.clone()));
    for name in view.world.traffic.keys() {
        offers.push(Offer::new(format!("Send all of {name} to its standby"), ["traffic", "set", name, "0"]));
        offers.push(Offer::new(format!("Ramp {name} up"), ["traffic", "ramp", name]));
    }
    let undoable = view.world.runs().rfind(|run| run.can_be_undone() && run.recipe.undoes.is_none());
    offers.extend(undoable.into_iter().flat_map(|run| run.offers()));
    if let Some(playhead) = &view.playhead {
        offers.retain(|offer| playhead.plan(&offer.arguments, now).is_some());
        offers.extend(playhead.plans.iter().map(|it| Offer::new(&it.plan.recipe.title, &it.words)));
    }
    let mut seen = std::collections::BTreeSet::new();
    offers.retain(|offer| seen.insert(offer.arguments.clone()));
    app.pages.pop_if(|page| matches!(page.screen, Screen::Actions(_)));
    app.open(Screen::Actions(offers))
}

fn for_node(app: &App, name: &str) -> Vec<Offer> {
    let Some(node) = app.view.world.nodes.get(name) else { return Vec::new() };
    let mut offers = vec![
        Offer::new(format!("Cordon {name}"), ["node", "cordon", name]),
        Offer::new(format!("Uncordon {name}"), ["node", "uncordon", name]),
    ];
    if app.view.world.wants_balancers {
        offers.push(match node.labels.contains_key(EXCLUDED_FROM_BALANCERS) {
            true => Offer::new(format!("Put {name} back in the load balancers"), ["lb", "include", name]),
            false => Offer::new(format!("Take {name} out of the load balancers"), ["lb", "exclude", name]),
        });
    }
    offers
}

fn for_member(app: &App, key: &str) -> Vec<Offer> {
    let Some((cluster, member)) = super::panes::find_member(&app.view.analysis, key) else { return Vec::new() };
    let (name, title) = (member.name.as_str(), cluster.title());
    let kubedb = &app.view.world.kubedb;
    let listed = |kind: &str| cluster.database.as_ref().is_none_or(|key| !kubedb.manages(key) || kubedb.lists(kind));
    let all = [
        (member.state == MemberState::Serving && !member.leads && listed("MoveLeader"))
            .then(|| cluster.offer(format!("Move the leader of {title} to {name}"), &["move-leader", "--to", name])),
        (member.leads && listed("MoveLeader"))
            .then(|| cluster.offer(format!("Move the leader of {title} off {name}"), &["move-leader"])),
        listed("Defragment").then(|| cluster.offer(format!("Defragment {title}"), &["defrag"])),
        (cluster.database.is_some() && listed("Restart"))
            .then(|| cluster.offer(format!("Restart {title}"), &["restart"])),
        (member.state == MemberState::Down && cluster.database.is_none())
            .then(|| cluster.offer(format!("Remove {name}, if it is permanently gone"), &["remove-member", name])),
    ];
    all.into_iter().flatten().collect()
}

/// Enter on a plan: ask for the confirmation, or go to what has to come first.
pub fn proceed(app: &mut App) -> Option<Effect> {
    let planning = app.pages.last()?.planning.clone();
    let plan = planning.ready()?;
    if let Some(first) = plan.first.as_ref().filter(|_| app.view.world.is_recorded) {
        return open_plan(app, first.arguments.clone());
    } else if let Some(why) = &app.view.world.read_only {
        return app.notify(Tone::Warning, format!("Read-only: {why}"));
    } else if planning.is_dry_run {
        return app.notify(Tone::Warning, "It is a dry run. To run it, leave out --dry-run");
    }
    match (blocked_by(plan, &planning.overrides), &plan.first) {
        _ if plan.recipe.steps.is_empty() => app.notify(Tone::Fine, "No change is needed"),
        (Some(_), Some(first)) => open_plan(app, first.arguments.clone()),
        (Some(guards), None) => app.notify(Tone::Warning, format!("Blocked by {guards}")),
        _ if app.running().is_some() => {
            app.notify(Tone::Warning, "Another action is running here. Let it end, or abort it")
        }
        (None, _) => app.ask(Purpose::Confirm(planning)),
    }
}

pub fn confirm(app: &mut App, planning: Planning, typed: &str) -> Option<Effect> {
    let plan = planning.ready()?.clone();
    if !plan.recipe.is_confirmed_by(typed) {
        app.prompt = Some(Prompt::again(Purpose::Confirm(planning), typed, "That did not match."));
        return None;
    }
    if let Some(Screen::Plan(words)) = app.screen() {
        let analysis = app.view.analysis.unsilenced();
        let fixed = analysis.findings.iter().filter(|it| it.actions.iter().any(|offer| offer.arguments == *words));
        app.last_fix = (words.clone(), fixed.flat_map(|it| analysis.chain(it)).map(|it| it.id.clone()).collect());
    }
    Some(Effect::Start(plan, Consent { typed: typed.into(), overrides: planning.overrides }, planning.step_timeout))
}

/// The `override` key: fills in the first guard that could be overridden.
pub fn suggest_override(app: &mut App) -> Option<Effect> {
    let planning = app.pages.last().map(|page| page.planning.clone()).unwrap_or_default();
    let Some(plan) = planning.ready() else { return app.notify(Tone::Info, "That key works only on a plan") };
    match blocking(&plan.guards, &planning.overrides).into_iter().min_by_key(|guard| guard.overridable) {
        Some(guard) if guard.overridable => app.prompt = Some(Prompt::starting(&format!("override {} ", guard.name))),
        Some(guard) => return app.notify(Tone::Warning, format!("The guard {} cannot be overridden", guard.name)),
        None => return app.notify(Tone::Fine, "No guard blocks this plan"),
    }
    None
}

pub fn add_override(app: &mut App, argument: &str) -> Option<Effect> {
    let (name, reason) = argument.split_once(' ').map_or((argument, ""), |(name, reason)| (name, reason.trim()));
    let Some(plan) = app.pages.last().and_then(|page| page.planning.ready().cloned()) else {
        return app.notify(Tone::Info, "That command works only on a plan");
    };
    if plan.guards.iter().all(|guard| guard.name != name) {
        return app.notify(Tone::Warning, format!("This plan has no guard {name}"));
    } else if blocking(&plan.guards, &Overrides::new()).iter().any(|guard| guard.name == name && !guard.overridable) {
        return app.notify(Tone::Warning, format!("The guard {name} cannot be overridden"));
    } else if reason.is_empty() {
        return app.notify(Tone::Warning, format!("It needs a reason, for the journal: override {name} REASON"));
    }
    app.pages.last_mut()?.planning.overrides.insert(name.into(), reason.into());
    None
}

/// `None` toggles between pausing and going on.
pub fn set_pace(app: &mut App, pace: Option<Pace>) -> Option<Effect> {
    match app.running().map(|run| run.pace) {
        None => app.notify(Tone::Info, "No action is running"),
        Some(_) if app.screen() != Some(&Screen::Run) => app.open(Screen::Run),
        Some(Pace::Abort) => None,
        Some(present) => Some(Effect::Pace(pace.unwrap_or(if present == Pace::Go { Pace::Pause } else { Pace::Go }))),
    }
}

/// An advance is tied to this step, so that it cannot fall on the next one.
pub fn ask_to_nudge(app: &mut App, nudge: Nudge) -> Option<Effect> {
    let Some((step, run)) =
        app.running().filter(|run| run.ramp.is_some()).and_then(|run| run.running_step().zip(Some(run)))
    else {
        return app.notify(Tone::Info, "No ramp is at a step");
    };
    let share = run.steps[step].0.split(':').next().unwrap_or_default();
    let question = match nudge {
        Nudge::Advance => format!("Enter lets {share} pass, without the rest of its soak and gates. Esc cancels."),
        Nudge::Back => "Enter steps back from the share that it has then, and ends the ramp. Esc cancels.".into(),
    };
    app.ask(Purpose::Ask(question, Effect::Nudge(Some(step).filter(|_| nudge == Nudge::Advance), nudge)));
    app.open(Screen::Run)
}

/// Enter on a run that has ended: back to the plan that was waiting for it, or else to the walkthrough or the overview.
pub fn leave_run(app: &mut App) -> Option<Effect> {
    app.view.world.run.as_ref()?.ending.as_ref()?;
    app.pages.pop();
    app.plan_again().or_else(|| {
        app.pages.truncate(app.pages.iter().position(|page| page.screen == Screen::Guide).map_or(0, |at| at + 1));
        None
    })
}

/// Says so if an action is running, which leaving would cut off.
pub fn is_busy(app: &mut App) -> bool {
    let is_running = app.running().is_some();
    if is_running {
        app.open(Screen::Run);
        app.notify(Tone::Warning, "An action is running. Abort it first, or Ctrl-C and resume it later");
    }
    is_running
}
