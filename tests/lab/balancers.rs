//! Each link from a Service to a VM, broken in turn: on the real API server and the stand-in cloud.

use serde_json::{Value, json};

use crate::harness::{Lab, User, assert_holds, blockers, guard, text};

struct Bench {
    lab: Lab,
    user: User,
}

/// The merge patch that takes `patch` back.
fn inverse(patch: &Value, before: &Value) -> Value {
    match patch.as_object().filter(|_| before.is_object()) {
        Some(fields) => fields.iter().map(|(key, value)| (key.clone(), inverse(value, &before[key]))).collect(),
        None => before.clone(),
    }
}

impl Bench {
    fn new(options: &[&str]) -> Self {
        let lab = Lab::up(&["--no-calico"]);
        let (_, user) = lab.cloud(options);
        Self { lab, user }
    }

    /// Exactly these codes are found, and the first one's finding holds `parts`.
    #[track_caller]
    fn finds(&self, codes: &[&str], parts: &[&str]) {
        let findings = self.user.ask("status lb").1["findings"].take();
        let mut found: Vec<_> = findings.as_array().unwrap().iter().map(|it| text(&it["code"])).collect();
        found.dedup();
        assert_eq!(found, codes, "{findings:#}");
        assert_holds(&findings[0].to_string(), parts);
    }

    #[track_caller]
    fn why(&self, service: &str, link: &str, state: &str) {
        let (code, why) = self.user.ask(&format!("lb why {service}"));
        assert_eq!(
            (text(&why["first"]["name"]), text(&why["state"]), code),
            (link, state, i32::from(state == "broken")),
            "{why:#}"
        );
    }

    fn with_cloud(&self, patch: Value, look: impl FnOnce()) {
        let before = self.lab.cloud_state(json!({}));
        self.lab.cloud_state(patch.clone());
        look();
        self.lab.cloud_state(inverse(&patch, &before));
    }

    fn targets(&self) -> Vec<Value> {
        serde_json::from_value(self.lab.cloud_state(json!({}))["target_groups"]["tg1"]["targets"].take()).unwrap()
    }

    fn add_node(&self, name: &str, spec: Value) {
        self.lab.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": spec}));
    }
}

fn vm(name: &str, subnet: &Value, addresses: &[String]) -> Value {
    let interface = |address| json!({"subnet_id": subnet, "primary_v4_address": {"address": address}, "security_group_ids": ["sg1"]});
    json!({"name": name, "status": "RUNNING", "network_interfaces": addresses.iter().map(interface).collect::<Value>()})
}

#[test]
fn each_fault_in_the_cloud_is_found_and_named() {
    let it = Bench::new(&[]);
    it.finds(&[], &[]);
    let (code, why) = it.user.ask("lb why edge");
    assert!(
        code == 0
            && why.to_string().contains("1 of 9 healthy, rightly: under Local, nodes without a pod fail the check"),
        "{why:#}"
    );
    only_a_source_that_can_reach_the_balancer_counts(&it);
    it.lab.cloud_state(json!({"controller": "stopped"}));
    // Its Lease must not run out on a slow machine.
    let lease = json!({"spec": {"renewTime": "2200-01-01T00:00:00.000000Z"}});
    it.lab.change(&format!("patch lease cloud-controller-manager -n kube-system --type merge -p '{lease}'"));
    let (state, targets) = (it.lab.cloud_state(json!({})), it.targets());
    let (front, subnet) = (&state["balancers"]["nlb-shop-front"], &targets[0]["subnet_id"]);
    let of_front = |patch: Value| json!({"balancers": {"nlb-shop-front": patch}});
    let group = |targets: Vec<Value>| json!({"target_groups": {"tg1": {"targets": targets}}});

    it.with_cloud(of_front(json!({"status": "STOPPED"})), || {
        it.finds(&["lb-stopped", "lb-unhealthy"], &["critical", "network-load-balancer start nlb-shop-front"]);
        it.why("shop/front", "balancer", "broken");
        assert_eq!(it.user.ask("check").0, 1);
    });
    it.with_cloud(of_front(Value::Null), || it.finds(&["lb-missing"], &["critical", "the folder folder1 has no a"]));
    let mut listeners = front["listeners"].clone();
    listeners[0]["target_port"] = 31_000.into();
    it.with_cloud(of_front(json!({"listeners": listeners})), || {
        it.finds(&["lb-listener"], &["sends to 31000, but the nodePort is 30080"])
    });
    let zones = |ids: Vec<&Value>| {
        of_front(json!({"disable_zone_statuses": ids.iter().map(|id| json!({"zone_id": id})).collect::<Value>()}))
    };
    let all_zones: Vec<_> = state["instances"].as_object().unwrap().values().map(|vm| &vm["zone_id"]).collect();
    it.with_cloud(zones(all_zones[..1].into()), || it.why("shop/front", "zones", "suspect"));
    it.with_cloud(zones(all_zones), || it.finds(&["lb-zone-disabled"], &["critical", "every healthy target"]));
    let rules = state["security_groups"]["sg1"]["rules"].as_array().unwrap();
    for (kept, blocked) in [(1, "health checks"), (0, "clients")] {
        it.with_cloud(json!({"security_groups": {"sg1": {"rules": [rules[kept]]}}}), || {
            let first = it.user.ask("lb why shop/front").1["first"].take();
            assert_holds(&first.to_string(), &["security groups", "broken", &format!("sg1 blocks {blocked}")]);
        });
    }
    let sick = json!({"health": {text(&targets[0]["address"]): "UNHEALTHY"}});
    it.with_cloud(sick, || it.finds(&["lb-unhealthy"], &["warning", "8 of 9 healthy"]));

    // Of two balancers without a Service, one leads to another cluster.
    let orphan = |digit: &str, group| {
        let attached = json!([{"target_group_id": group}]);
        json!({"name": format!("a{}", digit.repeat(31)), "status": "ACTIVE", "created_at": front["created_at"], "attached_target_groups": attached})
    };
    let theirs = json!({"name": "othernet1", "targets": [{"subnet_id": subnet, "address": "127.250.0.1"}]});
    it.with_cloud(
        json!({"balancers": {"x": orphan("1", "tg2"), "y": orphan("2", "tg1")}, "target_groups": {"tg2": theirs}}),
        || {
            it.finds(&["lb-orphan"], &["a2222"]);
        },
    );
    it.with_cloud(group(targets[1..].into()), || {
        it.finds(&["lb-target-missing"], &["lacks 1 target", "Restart the cloud controller"])
    });
    let address = &state["instances"]["vm-worker-1"]["network_interfaces"][0]["primary_v4_address"]["address"];
    it.with_cloud(group(targets.iter().filter(|it| it["address"] != *address).cloned().collect()), || {
        it.why("shop/edge", "target group", "broken");
        it.finds(&["lb-target-missing", "lb-unhealthy"], &["worker-1"]);
    });
    it.with_cloud(json!({"instances": {"vm-worker-1": {"status": "STOPPED"}}}), || {
        it.why("shop/edge", "nodes", "broken")
    });
    let mut claimed = group(targets[1..].into());
    claimed["target_groups"]["tg2"] = json!({"name": "api", "targets": [targets[0]]});
    it.with_cloud(claimed, || it.finds(&["lb-target-claimed"], &["api holds it"]));
    let mut surplus = group(
        [targets.clone(), ["127.250.0.1", "127.250.0.2"].map(|it| json!({"subnet_id": subnet, "address": it})).into()]
            .concat(),
    );
    surplus["instances"] = json!({"vm-db": vm("db", subnet, &["127.250.0.2".into()])});
    it.with_cloud(surplus, || it.finds(&["lb-target-stale", "lb-target-foreign", "lb-unhealthy"], &[]));
    let crowd: Vec<_> = (1..=250).map(|n| format!("127.251.0.{n}")).collect();
    let mut interfaces = vm("", subnet, &crowd)["network_interfaces"].take();
    interfaces.as_array_mut().unwrap().push(state["instances"]["vm-cp-1"]["network_interfaces"][0].clone());
    let of_cp_1 = |patch: Value| json!({"instances": {"vm-cp-1": patch}});
    it.with_cloud(of_cp_1(json!({"network_interfaces": interfaces})), || {
        it.finds(&["lb-target-limit"], &["needs 259 targets"])
    });

    it.with_cloud(of_cp_1(json!({"status": "STOPPED"})), || {
        it.finds(&["vm-stopped", "lb-unhealthy"], &["instance start vm-cp-1"])
    });
    it.with_cloud(of_cp_1(Value::Null), || {
        it.finds(&["vm-gone", "lb-target-stale", "lb-unhealthy"], &["vm-cp-1, which does not exist"])
    });
    it.with_cloud(of_cp_1(json!({"zone_id": "elsewhere"})), || {
        it.finds(&["node-zone"], &["topology.kubernetes.io/zone=elsewhere"])
    });
    let mut routes = state["route_tables"]["rt1"]["static_routes"].clone();
    routes[0]["next_hop_address"] = "127.250.0.9".into();
    routes[1]["labels"]["yandex.cpi.flant.com/node-role"] = "long-gone".into();
    it.with_cloud(json!({"route_tables": {"rt1": {"static_routes": routes}}}), || {
        it.finds(&["vpc-route-stale"], &["2 stale routes", "127.250.0.9"])
    });
    it.finds(&[], &[]);

    each_fault_in_the_cluster_is_found_and_named(&it);
}

fn only_a_source_that_can_reach_the_balancer_counts(it: &Bench) {
    let rules = it.lab.cloud_state(json!({}))["security_groups"]["sg1"]["rules"].take();
    let ranges = |all: &[&str]| json!({"cidr_blocks": {"v4_cidr_blocks": all}});
    let (own_group, private) =
        (json!({"predefined_target": "self_security_group"}), ranges(&["10.0.0.0/8", "172.20.0.0/16"]));
    let only_ipv6 = json!({"cidr_blocks": {"v6_cidr_blocks": ["::/0"]}});
    for (kind, source, is_broken) in [
        ("EXTERNAL", &own_group, true),
        ("EXTERNAL", &private, true),
        ("EXTERNAL", &only_ipv6, true),
        ("EXTERNAL", &ranges(&["10.0.0.0/8", "203.0.113.0/24"]), false),
        ("INTERNAL", &own_group, false),
        ("INTERNAL", &private, false),
    ] {
        let mut rule = source.clone();
        (rule["direction"], rule["ports"]) = ("INGRESS".into(), rules[1]["ports"].clone());
        let patch = json!({"security_groups": {"sg1": {"rules": [rules[0], rule]}}, "balancers": {"nlb-shop-front": {"type": kind}}});
        it.with_cloud(patch, || {
            let (code, why) = it.user.ask("lb why shop/front");
            assert_eq!(code, i32::from(is_broken), "{kind} from {source}: {why:#}");
            let seen = if is_broken { "sg1 blocks clients from the Internet" } else { "only some addresses" };
            assert_holds(&why.to_string(), &[seen]);
        });
    }
}

fn each_fault_in_the_cluster_is_found_and_named(it: &Bench) {
    let target_port = |port: Value| {
        let patch = json!([{"op": "replace", "path": "/spec/ports/0/targetPort", "value": port}]);
        it.lab.change(&format!("patch service front -n shop --type json -p '{patch}'"));
    };
    target_port(9_090.into());
    it.why("shop/front", "targetPort", "suspect");
    it.lab.change("delete endpointslice front-1 -n shop");
    it.why("shop/front", "endpoints", "broken");
    target_port("htpp".into());
    it.why("shop/front", "targetPort", "broken");
    it.finds(&["lb-target-port", "lb-no-endpoints"], &["`htpp`"]);
    it.lab.change("delete service front -n shop");
    it.lab.cloud_state(json!({"balancers": {"nlb-shop-front": null}}));

    it.add_node("odd", json!({"providerID": "yandex://a/b"}));
    it.add_node("blank", json!({}));
    it.finds(&["node-provider-id"], &["blank has an empty providerID", "odd has the providerID yandex://a/b"]);
    it.user.configure("[[accept]]\ncode = 'node-provider-id'\nsubject = 'Node/blank'\nreason = 'known'");
    it.finds(&["node-provider-id"], &[r#""severity":"warning""#]);
    it.user.configure("");
    it.lab.change("delete node odd blank");

    it.lab.change("create service loadbalancer new -n shop --tcp 80");
    it.why("shop/new", "endpoints", "broken");
    let uid = it.lab.get("service new -n shop")["metadata"]["uid"].take();
    it.lab.create(&json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": "new.1", "namespace": "shop"}, "type": "Warning",
        "involvedObject": {"kind": "Service", "namespace": "shop", "name": "new", "uid": uid},
        "reason": "SyncLoadBalancerFailed", "message": "Quota limit ylb.networkLoadBalancers.count exceeded",
    }));
    it.finds(&["lb-missing", "lb-no-endpoints"], &["the controller says: Quota limit", "have that quota raised"]);
    it.add_node(
        "fresh",
        json!({"taints": [{"key": "node.cloudprovider.kubernetes.io/uninitialized", "effect": "NoSchedule"}]}),
    );
    it.why("shop/new", "nodes", "broken");
    it.lab.stop_the_controller();
    it.why("shop/new", "controller", "broken");
    it.finds(&["controller-leaderless", "node-uninitialized", "lb-missing", "lb-no-endpoints"], &["has no leader"]);

    let master = "node-role.kubernetes.io/master";
    let selector = json!({"spec": {"template": {"spec": {"nodeSelector": {master: ""}}}}});
    it.lab.change(&format!("patch daemonset yandex-cloud-controller-manager -n kube-system -p '{selector}'"));
    it.lab.change(&format!("label node -l {master} {master}-"));
    it.finds(
        &["controller-unschedulable", "node-uninitialized", "lb-missing", "lb-no-endpoints"],
        &["master label back"],
    );
}

#[test]
fn nodes_leave_by_their_label_and_a_group_is_mended_only_without_the_controller() {
    let it = Bench::new(&[]);
    let (lab, user) = (&it.lab, &it.user);
    // The only pod of the Local Service runs there.
    for words in ["lb exclude worker-1", "node label worker-1 node.kubernetes.io/exclude-from-external-load-balancers="]
    {
        let plan = user.plan(&format!("{words} --override targets --reason try"));
        assert_eq!(
            (&plan["blocked"], text(&guard(&plan, "targets")["detail"])),
            (&json!(true), "It removes the last healthy target of shop/edge.")
        );
    }
    assert_eq!(blockers(&lab.observer().plan("lb exclude worker-2")), ["targets"]);
    let done = user.act("lb exclude worker-2 --confirm worker-2");
    assert_holds(
        &done.to_string(),
        &["shop/front shares the group, and keeps 8 of 9", "shop/edge shares", "have followed"],
    );
    assert_eq!(it.targets().len(), 8);
    user.act("lb include worker-2 --confirm worker-2");
    let whole = it.targets();
    assert_eq!((whole.len(), &user.ask("lb sync").1["outcome"]), (9, &json!("unneeded")));

    let stray = json!({"subnet_id": whole[0]["subnet_id"], "address": "127.250.0.2"});
    let db = vm("db", &stray["subnet_id"], &["127.250.0.2".into()]);
    lab.cloud_state(json!({"instances": {"vm-db": db}, "target_groups": {"tg1": {"targets": [stray]}}}));
    assert_eq!(blockers(&user.plan("lb sync")), ["controller", "targets"]);
    lab.stop_the_controller();
    assert_holds(
        text(&guard(&user.plan("lb sync"), "targets")["detail"]),
        &["last healthy target of shop/front", "--add-only"],
    );
    assert_eq!(blockers(&user.ask("lb sync --add-only --read-only --confirm labnet1").1), ["read-only"]);
    user.act("lb sync --add-only --confirm labnet1");
    assert_holds(text(&user.act("lb exclude worker-3 --confirm worker-3")["detail"]), &["NOT followed"]);
    assert_holds(&user.act("lb sync --confirm labnet1")["diff"].to_string(), &["- worker-3 (", "- the VM db ("]);
    assert_eq!(it.targets().len(), 8);
    user.act("undo --confirm labnet1");
    assert_eq!(it.targets().len(), 10);
}

#[test]
fn managed_kubernetes_is_joined_by_its_labels_and_left_to_its_owner() {
    let it = Bench::new(&["--managed"]);
    let status = it.user.ask("status lb").1;
    assert_eq!(
        (&status["findings"], &status["services"][0]["balancer"]["found_by"]),
        (&json!([]), &json!("the label service-uid"))
    );
    let patch = json!({"controller": "stopped", "target_groups": {"tg1": {"targets": it.targets()[1..]}}});
    it.with_cloud(patch, || {
        it.finds(&["lb-target-missing"], &["Managed Kubernetes owns this group"]);
        assert_eq!(blockers(&it.user.plan("lb sync")), ["controller"]);
    });
}
