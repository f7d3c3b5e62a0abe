use super::*;

rule! {
    /// A KubeDB database has been Paused for 10 s with no request running.
    ///
    /// It is a warning. While it is Paused, the operator neither repairs nor reconciles it.
    ///
    /// What to do: remove the Paused condition from the database's status.
    code: "kubedb-paused",
    needs: [KUBEDB],
}

/// A request ends a moment before its database is resumed.
const RESUME_SECONDS: f64 = 10.0;

fn check(cx: &Context) -> Vec<Finding> {
    let finding = |Database { key, paused_since, .. }: &Database| {
        let since = paused_since.filter(|_| cx.world.kubedb.requests.value.is_some())?;
        let ends = cx.requests.iter().filter(|it| it.request.database == *key).filter_map(|it| Some(it.span?.1));
        (seconds_between(ends.fold(since, Time::max), cx.now) > RESUME_SECONDS).then_some(())?;
        let summary = format!("KubeDB's {key} was left Paused {} ago, with no request running", age(since, cx.now));
        let command = format!("kubectl edit --subresource=status etcds.kubedb.com {}", kubectl_arguments(key));
        let finding = Finding::new(CODE, Warning, format!("Etcd/{key}"), summary)
            .evidence(["While it is Paused, the operator neither repairs nor reconciles it.".into()])
            .fix(format!("Remove the Paused condition: {command}"));
        Some(Finding { database: Some(key.clone()), ..finding.since(Some(since)) })
    };
    cx.world.kubedb.databases.iter().filter_map(|database| finding(database)).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let pause = |world: &mut World| {
        let database = Database { key: "data/kv".into(), paused_since: Some(at(-60)), ..Database::default() };
        world.put(Event::Databases(Update::Put(database)));
    };
    test.fires(Warning, "data/kv was left Paused", pause);
    test.quiet("a running request pauses its database", |world| {
        pause(world);
        world.put(Event::OpsRequests(Update::Put(request("Progressing", &[]))));
    });
}
