//! What the programs on a node are started with, for the checks before an upgrade.

use quorate_core::model::program::{API_SERVER, KUBELET, SCHEDULER};
use quorate_core::model::{Failure, Object, ObjectRef, invalid};

use super::Host;
use super::manifest::flag_in;
use crate::documents;
use crate::objects::outside_the_api;
use crate::objects::settings::{self, Features};

/// Where kubeadm, the packages and kubespray keep the kubelet's flags.
const KUBELET_FLAGS: [&str; 4] = [
    "/var/lib/kubelet/kubeadm-flags.env",
    "/etc/default/kubelet",
    "/etc/sysconfig/kubelet",
    "/etc/kubernetes/kubelet.env",
];
const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";

fn of_words(program: &str, words: &[String]) -> Features {
    settings::of_command(Some(program), words.iter().map(|word| (String::new(), word.as_str())))
}

impl Host {
    /// An object for each static pod, unit, file and process that gives a program its settings.
    pub async fn settings(&self) -> Result<Vec<Object>, Failure> {
        let facts = self.verdict().await?;
        if let Some(why) = &facts.summary.denied {
            return Err(why.clone());
        }
        let hostname = &facts.summary.hostname;
        let on_host =
            |kind, what: &str, features| Object { features, ..outside_the_api(kind, &format!("{hostname}:{what}")) };
        let mut objects = Vec::new();
        for component in facts.components.iter().filter(|component| component.program != KUBELET) {
            let Some(layer) = component.layers.first() else { continue };
            let features = of_words(component.program, &layer.words);
            objects.push(match component.manifest {
                // As the API server calls its mirror pod.
                Some(_) => {
                    let name = format!("{}-{hostname}", component.program);
                    Object { id: ObjectRef::of("v1", "Pod", Some("kube-system"), &name), features, ..Object::default() }
                }
                None => on_host("Process", component.program, features),
            });
        }

        let processes = self.inspect("processes", &[]).await?.processes();
        let is_kubelet = |words: &&Vec<String>| words.first().and_then(|path| settings::program(path)) == Some(KUBELET);
        let kubelet = processes.values().find(is_kubelet).map_or(&[][..], Vec::as_slice);
        let named = [(API_SERVER, "audit-policy-file"), (SCHEDULER, "config")];
        let named: Vec<_> = named.iter().filter_map(|(program, flag)| facts.component(program)?.path(flag)).collect();
        let mut paths = Vec::from(KUBELET_FLAGS);
        paths.push(flag_in(kubelet, "config").unwrap_or(KUBELET_CONFIG));
        paths.extend(named.iter().chain(facts.platform().service.iter().map(|it| &it.config)).map(String::as_str));
        let mut of_process = of_words(KUBELET, kubelet);
        let answer = self.inspect("files", &paths).await?;
        if let Some(why) = self.denial(&answer) {
            return Err(why);
        }
        for (path, text) in answer.files() {
            let features = match KUBELET_FLAGS.contains(&path.as_str()) {
                true => settings::of_script(KUBELET, &text),
                false => {
                    let configs = documents::values(text.as_bytes())
                        .map_err(|why| invalid(format!("{path} on {} {why}", self.name()), "Correct it there."))?;
                    configs.iter().flat_map(|config| settings::of_config("", config)).collect()
                }
            };
            of_process.retain(|(feature, _)| features.iter().all(|(written, _)| written != feature));
            objects.push(on_host("File", &path, features));
        }
        // A platform that starts the kubelet itself also chooses the rest of its flags anew.
        objects.extend(facts.platform().service.is_none().then(|| on_host("Process", KUBELET, of_process)));
        Ok(objects)
    }
}
