use super::*;

rule! {
    /// A Service's balancer has no target group, or an empty one.
    ///
    /// It is critical.
    ///
    /// What to do: restart the cloud controller, or run `quorate lb sync`.
    code: "lb-no-targets",
    needs: [SERVICES, NODES, YANDEX_CLOUD],
    runs: [check = chain::findings],
}

pub(super) fn link(chain: &Chain, balancer: &Balancer) -> Link {
    let groups: Vec<_> = balancer.attached.iter().filter_map(|it| chain.lb.cloud?.group(&it.group)).collect();
    let (name, all) = ("target group", names(groups.iter().map(|group| &group.name), 3));
    let broken = |detail: &str, fix: &str| Link::new(name, Broken, detail).raising(CODE, Critical, fix);
    match (balancer.attached.len(), groups.len(), groups.iter().map(|group| group.targets.len()).sum()) {
        (0, ..) => broken("no target group is attached to its balancer", &chain.resync()),
        (_, 0, _) => Link::new(name, Unread, "it is in another folder"),
        (.., 0) => {
            broken(&format!("its target group {all} is empty"), "Restart the cloud controller, or: quorate lb sync")
        }
        (.., targets) => Link::new(name, Fine, format!("{all}, with {}", count(targets, "target"))),
    }
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.fires(Critical, "its target group prodnet is empty", |world| {
        world.edit_cloud(|cloud| cloud.groups[0].targets.clear())
    });
    test.quiet("the group is in another folder", |world| world.edit_cloud(|cloud| cloud.groups.clear()));
}
