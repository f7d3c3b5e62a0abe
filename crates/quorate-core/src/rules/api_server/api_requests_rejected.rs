use super::*;
use crate::sources::api_load::PriorityLevel;

rule! {
    /// A priority level of the API server keeps rejecting requests with 429, or keeps them waiting.
    ///
    /// It is critical if it rejects them, and otherwise a warning. The subject is a FlowSchema that someone added,
    /// or else the level. Admins notice nothing, since their requests are exempt.
    ///
    /// What to do: revert the FlowSchema, give the level more shares, or give the client that suffers a level of its
    /// own. Leave API Priority and Fairness on.
    code: "api-requests-rejected",
    needs: [API_LOAD],
    caused_by: [api_list_storm] if |_, symptom, cause| symptom.parts == cause.parts,
}

fn check(cx: &Context) -> Vec<Finding> {
    let is_starved =
        |level: &&PriorityLevel| level.rejected_per_second > 0.0 || (level.waiting > 0 && !cx.has_api_just_returned());
    cx.world.all::<PriorityLevel>().filter(is_starved).map(|level| judge(cx, level)).collect()
}

fn judge(cx: &Context, level: &PriorityLevel) -> Finding {
    let added = || level.schemas.iter().filter_map(|schema| Some((schema, schema.changed.as_ref()?)));
    let newest = added().max_by_key(|(_, change)| change.at);
    let mut users: Vec<_> = level.clients.iter().map(|client| &client.user).collect();
    added()
        .flat_map(|(schema, _)| &schema.subjects)
        .for_each(|user| users.extend((!users.contains(&user)).then_some(user)));
    let whose = if users.is_empty() { String::new() } else { format!(" of {}", names(&users, 2)) };
    let (severity, what) = match level.rejected_per_second > 0.0 {
        true => (Critical, format!("rejects requests{whose} with 429")),
        false => (Warning, format!("keeps requests{whose} waiting")),
    };
    let (subject, fix) = match newest {
        Some((schema, _)) => (
            format!("FlowSchema/{}", schema.name),
            format!(
                "Revert the FlowSchema {}, or raise the shares of its level: kubectl edit prioritylevelconfiguration {}",
                schema.name,
                shell_word(&level.name)
            ),
        ),
        None => (
            format!("PriorityLevelConfiguration/{}", level.name),
            "Slow the busiest client down, or give the one that suffers a FlowSchema and a level of its own.".into(),
        ),
    };
    let clients = level
        .clients
        .iter()
        .take(3)
        .map(|it| format!("{} has {} in flight, most to {}.", it.user, count(it.requests, "request"), it.asks));
    let schemas = added().map(|(schema, change)| {
        format!(
            "The FlowSchema {} sends {} there. It was changed {}.",
            schema.name,
            names(&schema.subjects, 3),
            change.describe(cx.now)
        )
    });
    let is_for_all = ["leader-election", "node-high"].contains(&level.name.as_str());
    Finding::new(CODE, severity, subject, format!("The API server {what}: the priority level {} is full", level.name))
        .part(&level.name)
        .evidence([format!(
            "{} wait, and {:.1} a second are rejected.",
            count(level.waiting, "request"),
            level.rejected_per_second
        )])
        .evidence(clients.chain(schemas))
        .affects(users.iter().filter_map(|user| user.strip_prefix("system:")).map(links::lease_of))
        .affects(is_for_all.then_some(ALL_LEASES))
        .since(Some(level.since))
        .fix(fix)
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let starved = test.fires(Critical, "rejects requests of system:kube-scheduler with 429", |world| {
        let changed = Some(LastChange { at: at(-60), by: None });
        let schemas = vec![crate::sources::api_load::FlowSchema {
            name: "new".into(),
            subjects: vec!["system:kube-scheduler".into()],
            changed,
        }];
        world.keep([PriorityLevel {
            name: "tiny".into(),
            rejected_per_second: 2.0,
            schemas,
            ..PriorityLevel::default()
        }]);
    });
    assert!(starved.subject == "FlowSchema/new" && links::stops_lease(&starved, "kube-scheduler"));
    test.follows(api_list_storm::CODE, |world| api_list_storm::crowd(world, &[90, 2], 40));
    test.quiet("a busy level in which nothing waits", |world| api_list_storm::crowd(world, &[8, 7], 0));
}
