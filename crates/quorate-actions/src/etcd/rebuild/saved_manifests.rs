//! `--saved-manifests`: the side file's manifests, beside those that they would replace.

use quorate_backends::host::{Difference, Manifest};
use quorate_backends::snapshot::Opened;
use quorate_core::model::text::names;
use quorate_core::model::{Failure, Guard, Machine, Rebuild, StaticPod};

use super::commands::{Commands, saved_copy};
use super::on_host::OnHost;
use super::survey::host;
use crate::Env;
use crate::run::{Halt, Run};

#[derive(Default)]
pub struct Comparison {
    /// Each text begins with its host and file.
    pub changes: Vec<Difference>,
    /// Why some manifest could not be installed at all.
    obstacles: Vec<String>,
}

/// Its secret values may be hidden.
pub fn text<'a>(opened: &'a Opened, machine: &Machine, pod: &StaticPod) -> Option<&'a str> {
    let saved = opened.side.as_ref()?.hosts.values().find(|host| host.hostname.as_ref() == Some(&machine.hostname))?;
    saved.manifests.get(&pod.file).map(String::as_str)
}

/// The host's own manifest, and the saved one with its hidden values taken from that.
async fn pair(
    env: &Env,
    commands: &Commands<'_>,
    opened: &Opened,
    pod: &StaticPod,
) -> Result<Result<[Manifest; 2], String>, Failure> {
    let (machine, file) = (commands.machine, &pod.file);
    let paths = [format!("{}/manifests/{file}", machine.folder), commands.parked(file)];
    let files = host(env, &machine.host)?.files(&paths.each_ref().map(String::as_str)).await?;
    let own = paths.iter().find_map(|path| files.get(path)).and_then(|text| Manifest::parse(text));
    let host = &machine.host;
    Ok(match (own, text(opened, machine, pod).and_then(Manifest::parse)) {
        (_, None) => Err(format!("The side file has no {file} of {host}. Leave out --saved-manifests.")),
        (None, _) => Err(format!("{file} on {host} cannot be read, so it cannot be compared.")),
        (Some(own), Some(saved)) => saved.with_secrets_of(&own).map(|saved| [own, saved]).map_err(|name| {
            format!(
                "The side file does not keep the value of {name}, and {file} on {host} no longer has it. Add it there."
            )
        }),
    })
}

/// It is empty unless the saved manifests are used.
pub async fn compare(env: &Env, rebuild: &Rebuild, opened: &Opened) -> Result<Comparison, Failure> {
    let mut all = Comparison::default();
    for machine in rebuild.present().filter(|_| rebuild.uses_saved_manifests) {
        for pod in machine.pods() {
            let placed =
                |it: Difference| Difference { text: format!("{} {} {}", machine.host, pod.file, it.text), ..it };
            match pair(env, &Commands { token: &rebuild.token, machine }, opened, pod).await? {
                Ok([own, saved]) => all.changes.extend(own.differences(&saved).into_iter().map(placed)),
                Err(why) => all.obstacles.push(why),
            }
        }
    }
    Ok(all)
}

impl Comparison {
    /// Nothing distinguishes an edit by hand from one by the upgrade, so a person has to.
    pub fn guard(&self) -> Guard {
        let edits: Vec<_> = self.changes.iter().filter(|it| !it.is_release).map(|it| &it.text).collect();
        if !self.obstacles.is_empty() {
            Guard::fail("manifests", self.obstacles.join(" ")).absolute()
        } else if edits.is_empty() {
            Guard::pass("manifests", "The saved manifests differ from the hosts' own in nothing but the release.")
        } else {
            let advice = "To keep these, leave out --saved-manifests and set the release by hand.";
            Guard::fail("manifests", format!("Later changes would be overwritten: {}. {advice}", names(&edits, 8)))
        }
    }
}

/// Puts them in the run's folder, so that the run can be finished without the side file.
pub async fn upload(on: &OnHost<'_>, pods: &[&StaticPod], opened: &Opened, run: &mut Run) -> Result<(), Halt> {
    for pod in pods {
        let [_, saved] = pair(on.env, &on.commands, opened, pod).await?.map_err(Halt::failed)?;
        let text = saved.text();
        on.run(&format!("store the saved {}", pod.file), &on.commands.store(&saved_copy(pod), &text), &text, run)
            .await?;
    }
    Ok(())
}
