use super::*;
use crate::analysis::traffic::{how_changed, is_among};

rule! {
    /// A route's weights are not those that quorate left.
    ///
    /// It is a warning, for a day after a run that left less than 100%. A reload of HAProxy does this.
    ///
    /// What to do: set the share again with `quorate traffic set`. Setting the share that it has now accepts the change.
    code: "traffic-changed",
    needs: [TRAFFIC, JOURNAL],
}

/// After that, whoever changes the weights has moved on from the incident.
const REMEMBERED_SECONDS: f64 = 86_400.0;

fn check(cx: &Context) -> Vec<Finding> {
    routes(cx).filter_map(|(route, reading, at)| drift(cx.world, route, reading, at)).collect()
}

pub fn drift(world: &World, route: &Route, reading: &EdgeReading, read_at: Time) -> Option<Finding> {
    let run = last_run(world.runs(), route).filter(|run| !run.live)?;
    let ended = run.ended.as_ref().map(|(at, ..)| *at).or(run.writes.last().map(|(at, _)| *at))?;
    let (splits, since) = (meant_by(run), seconds_between(ended, read_at));
    let asked = splits.first()?.percent.filter(|asked| *asked < 100.0 && (0.0..REMEMBERED_SECONDS).contains(&since))?;
    let instances = reading.iter().enumerate().filter_map(|(i, instance)| Some((i, instance.as_ref().ok()?)));
    let changed: Vec<_> = instances.filter(|(i, it)| !is_among(route, *i, it, &splits)).collect();
    let (&(index, instance), name, share) = (changed.first()?, &route.name, percent(asked));
    let summary = format!("Traffic {name} was set to {share}, but {}", how_changed(route, index, instance));
    let offer =
        Offer::new(format!("Set {name} back to {share}"), ["traffic", "set", name, share.trim_end_matches('%')]);
    let places = route.edge.instances();
    let finding = Finding::new(CODE, Warning, route.subject(), summary)
        .evidence([format!("{} set it at {}, in run {}.", run.who, clock(ended, read_at), run.id)])
        .evidence([format!("It differs on {}.", names(changed.iter().map(|(i, _)| &places[*i]), 6))])
        .fix(format!("Unless that was meant: quorate {}", offer.words()));
    // Someone may have stepped down on purpose, and then the way back is not to be recommended.
    let is_higher = |it: &Instance| share_by_weight(route, it, &it.weights(route)) >= Some(asked);
    Some(finding.offer(changed.iter().all(|(_, it)| is_higher(it)).then_some(offer)))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let set_to_20 = |live: u32| {
        move |world: &mut World| {
            world.put(Event::Journal(vec![traffic_run(route(), 20)]));
            world.edge_shows([(live, true), (100 - live, true)]);
        }
    };
    assert_eq!(test.fires(Warning, "was set to 20%, but", set_to_20(100)).actions[0].words(), "traffic set web 20");
    assert_eq!(test.fires(Warning, "which is 5%", set_to_20(5)).actions, []);
    test.quiet("the weights are as they were left", set_to_20(20));
}
