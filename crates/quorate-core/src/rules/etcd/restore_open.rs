use super::*;

rule! {
    /// A restore of etcd has begun on a host of `--ssh`, and has not ended.
    ///
    /// It is critical. Starting the stopped members by hand can mix the old data with the new.
    ///
    /// What to do: run `quorate resume` or `quorate undo`, with the same `--ssh`. Anyone who can log in can do that.
    code: "restore-open",
    needs: [HOSTS],
}

fn check(cx: &Context) -> Option<Finding> {
    let hosts = || cx.world.reached_hosts().map(|(_, host)| host);
    let open: Vec<_> = hosts().filter(|host| host.open_restore.is_some()).map(|host| &host.hostname).collect();
    let folder = hosts().find_map(|host| host.open_restore.as_ref())?;
    let summary = format!("A restore of etcd has begun on {} and has not ended", names(&open, 5));
    let run = cx.world.runs().rfind(|run| matches!(run.recipe.job, Job::Rebuild(_)) && run.is_unfinished());
    let of_a_colleague =
        || vec![Offer::new("Resume the restore", ["resume"]), Offer::new("Roll the restore back", ["undo"])];
    let finding = Finding::new(CODE, Critical, format!("Node/{}", open.first()?), summary)
        .also_about("Node", open)
        .evidence([format!("The manifests that it moved away are in {folder}.")])
        .evidence(hosts().find_map(|host| Some(format!("{} began it.", host.open_restore_by.as_ref()?))))
        .fix("Start nothing by hand. Anyone with --ssh can resume it or roll it back. A host that was fenced from it must be wiped.");
    Some(finding.offer(run.map_or_else(of_a_colleague, RunRecord::offers)))
}

#[cfg(test)]
pub(crate) fn begin(world: &mut World) {
    world.edit_host("cp-2", |host| (host.open_restore, host.api_server_listens) = (Some("/var/lib/r".into()), None));
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.fires(Critical, "has begun on cp-2", begin);
    test.quiet("a stopped API server is not a restore", |world| {
        world.edit_host("cp-2", |host| host.api_server_listens = Some(false));
    });
}
