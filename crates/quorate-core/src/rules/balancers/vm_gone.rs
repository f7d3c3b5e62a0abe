use super::*;

rule! {
    /// The cloud says that a Node's VM does not exist.
    ///
    /// It is a warning. The controller's sync can fail on that node.
    ///
    /// What to do: delete the Node.
    code: "vm-gone",
    needs: [SERVICES, NODES, YANDEX_CLOUD],
}

fn check(cx: &Context) -> Option<Finding> {
    let lb = cx.balancers.as_ref()?;
    let cloud = lb.cloud.filter(|cloud| cloud.vms.is_some())?;
    let fault = |node: &Node| match node.provider_id() {
        ProviderId::Instance(id) if cloud.gone_vms.contains(id) => {
            Some(format!("names the VM {id}, which does not exist"))
        }
        ProviderId::Named { folder, name } if folder == cloud.folder && lb.fleet.vm(&node.name).is_none() => {
            Some(format!("names the VM {name}, which the folder lacks"))
        }
        _ => None,
    };
    let (finding, node) = about_nodes(lb, CODE, "A Node's VM is gone", fault)?;
    Some(finding.fix(format!("kubectl delete node {}", shell_word(&node.name))))
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    test.fires(Warning, "VM is gone: worker-2", |world| {
        world.edit_cloud(|cloud| cloud.gone_vms = ["vm-worker-2".into()].into())
    });
    test.quiet("the VM is in another folder", |world| {
        world.edit_cloud(|cloud| drop(cloud.vms.as_mut().unwrap().pop()))
    });
}
