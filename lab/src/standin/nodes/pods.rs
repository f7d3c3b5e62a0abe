//! Starts, reports and ends the pods that are bound to the nodes.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::kubelets::Kubelets;
use super::machine::{Health, Machine};
use super::restarting::{Program, Restarting};
use super::running_pod::RunningPod;
use crate::api::{condition, is_terminating, name_of, path_of, text, uid_of};
use crate::daemon::{Daemon, Launch, Role};
use crate::dir;
use crate::standin::kubelet::pod::Pod;
use crate::standin::quantity::amount;

/// A sandbox that failed is tried again at one tick in so many.
const RETRY_ONE_IN: u8 = 20;

impl Kubelets {
    pub(super) async fn sync_pods(&self) {
        let pods = self.pods.matching(|pod| pod["spec"]["nodeName"].is_string());
        let is_gone = |uid: &String| pods.iter().all(|pod| uid_of(pod) != uid);
        for (_, ended) in self.running.borrow_mut().extract_if(.., |uid, _| is_gone(uid)) {
            self.server.serve_logs(&ended.id, None);
        }
        for pod in &pods {
            let machine =
                self.machine(text(pod, "/spec/nodeName")).ok().filter(|it| it.health.get() == Health::Working);
            if let Some(machine) = machine {
                let mut pod = Value::clone(pod);
                (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
                // What fails now is tried again at the next tick.
                let _ = self.sync_pod(&pod, machine).await;
            }
        }
    }

    async fn sync_pod(&self, pod: &Value, machine: Rc<Machine>) -> Result<()> {
        let (uid, id) = (uid_of(pod), format!("{}/{}", text(pod, "/metadata/namespace"), name_of(pod)));
        if is_terminating(pod) {
            return self
                .api
                .delete(&path_of(pod), &json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}))
                .await;
        } else if self.server.pod(&id).is_ok() {
            return Ok(());
        }
        let known = self.running.borrow().get(uid).cloned();
        let Some(running) = known else { return self.start_pod(pod, id, machine).await };
        if pod["metadata"]["labels"]["k8s-app"] == "cni"
            && (running.process.is_crashing() || running.process.is_ready())
        {
            machine.lacks_network.set(running.process.is_crashing());
        }
        let status = running.status(pod);
        // The node controller marks the pods of a lost node as not Ready.
        let is_overruled = condition(pod, "Ready").is_some_and(|it| it["status"] != status["conditions"][0]["status"]);
        if is_overruled || *running.reported.borrow() != status {
            self.api
                .merge(&format!("{}/status", path_of(pod)), &json!({"metadata": {"uid": uid}, "status": status}))
                .await?;
            running.reported.replace(status);
        }
        Ok(())
    }

    async fn start_pod(&self, pod: &Value, id: String, machine: Rc<Machine>) -> Result<()> {
        let has_failed = pod["status"]["containerStatuses"].is_array();
        if (has_failed && fastrand::u8(..RETRY_ONE_IN) > 0)
            || (machine.lacks_network.get() && pod["spec"]["hostNetwork"] != true)
        {
            return Ok(());
        }
        let container = &pod["spec"]["containers"][0];
        let address = match self.address_for(pod, &machine).await {
            Ok(address) => address,
            Err(cause) => {
                let creating = json!({
                    "name": container["name"], "image": container["image"], "imageID": "", "ready": false, "restartCount": 0,
                    "state": {"waiting": {"reason": "ContainerCreating"}},
                });
                self.api
                    .merge(&format!("{}/status", path_of(pod)), &json!({"status": {"containerStatuses": [creating]}}))
                    .await?;
                return self.report_failed_sandbox(pod, &cause.to_string()).await;
            }
        };
        let adopted = self.adopted.borrow().get(name_of(pod)).cloned();
        let process = match adopted {
            Some(process) => process,
            None => {
                let process = Restarting::start(self.program(pod, &machine).await?);
                process
                    .memory_limit
                    .set(Some(amount(&container["resources"]["limits"]["memory"])).filter(|it| *it > 0.0));
                process.restarts_on_exit.set(pod["spec"]["restartPolicy"] != "Never");
                process
            }
        };
        self.server.serve_logs(&id, Some(Pod::new(pod.clone(), &machine.node, process.container.clone())));
        let (began, reported) = (Timestamp::now(), RefCell::default());
        let running =
            RunningPod { address, id, process, machine, began, readiness: Cell::new((false, began)), reported };
        self.running.borrow_mut().insert(uid_of(pod).to_owned(), Rc::new(running));
        Ok(())
    }

    /// Only CoreDNS really runs. Of any other command, just `echo TEXT; exit CODE` has an effect.
    async fn program(&self, pod: &Value, machine: &Machine) -> Result<Program> {
        let container = &pod["spec"]["containers"][0];
        let words = ["command", "args"].into_iter().flat_map(|key| container[key].as_array()).flatten();
        let (image, command) =
            (text(container, "/image"), words.filter_map(Value::as_str).collect::<Vec<_>>().join(" "));
        let after = |word: &str| Some(command.split_once(word)?.1.split(';').next()?.trim_matches([' ', '"', '\'']));
        Ok(match after("exit ").and_then(|code| code.parse().ok()) {
            _ if image.contains("missing") => Program::Missing,
            Some(code) => Program::Exits(after("echo ").unwrap_or_default().into(), code),
            None if image.starts_with("coredns") => Program::Real(Rc::new(self.coredns(pod, machine).await?)),
            None => Program::Idle,
        })
    }

    /// In a network namespace of its own, so that no Corefile can make it listen or ask anywhere else.
    async fn coredns(&self, pod: &Value, machine: &Machine) -> Result<Daemon> {
        let file = |ending: &str| self.dir.on_node(&machine.node.name, &format!("{}.{ending}", name_of(pod)));
        let config = self.api.get("/api/v1/namespaces/kube-system/configmaps/coredns").await?;
        dir::write(&file("conf"), text(&config, "/data/Corefile"))?;
        let (busybox, coredns) = (self.busybox.display().to_string(), self.coredns.display().to_string());
        let script = r#""$0" ip link set lo up && exec "$1" -conf "$2""#;
        let arguments = ["unshare", "-Urn", "/bin/sh", "-c", script, &busybox, &coredns, &file("conf")].map(Into::into);
        Ok(Daemon::new(
            name_of(pod).into(),
            Launch::new(self.busybox.clone(), arguments.into()),
            Role::Main,
            file("log"),
        ))
    }
}
