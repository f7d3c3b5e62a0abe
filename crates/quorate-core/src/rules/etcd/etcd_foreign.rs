use super::*;

rule! {
    /// The etcd that is being read belongs to another cluster than the kubeconfig.
    ///
    /// It is a warning. The UID of the namespace kube-system differs between the two.
    ///
    /// What to do: check `--context`, `--etcd-endpoints` and `ETCDCTL_ENDPOINTS` before you act.
    code: "etcd-foreign",
    needs: [ETCD],
    also_reads: [API_SERVER, ETCD_QUORUM],
}

fn check(cx: &Context) -> Vec<Finding> {
    let finding = |cluster: &EtcdCluster| {
        let uids = cx.world.kube_system_uid.as_ref().zip(cluster.kube_system_uid.as_ref());
        let (ours, theirs) = uids.filter(|(ours, theirs)| ours != theirs)?;
        let finding = about(cluster, CODE, Warning, "This etcd belongs to another cluster than the kubeconfig".into())
            .evidence([format!("kube-system has the UID {ours} in the API server and {theirs} in etcd.")])
            .fix("Check --context, --etcd-endpoints and ETCDCTL_ENDPOINTS before you act on what the etcd pane says.");
        Some(finding)
    };
    cx.etcd.iter().filter_map(finding).collect()
}

#[cfg(test)]
fn scenarios(test: &mut Scenarios) {
    let holding = |uid: &'static str| {
        move |world: &mut World| {
            world.put(Event::KubeSystemUid("ours".into()));
            world.edit_etcd(|round| round.endpoints[0].kube_system_uid = Some(uid.into()));
        }
    };
    test.fires(Warning, "belongs to another cluster", holding("theirs"));
    test.quiet("the UIDs agree", holding("ours"));
}
