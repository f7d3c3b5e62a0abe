//! `lb exclude` and `lb include`.

use quorate_core::model::text::count;
use quorate_core::model::{Failure, Recipe};

use super::{Fix, nodes};
use crate::Env;
use crate::balancers::Evidence;
use crate::balancers::exclusion::{pointer, targets_of};
use crate::request::Nodes;

pub async fn recipe(env: &Env, wanted: &Nodes, out: bool) -> Result<Recipe, Failure> {
    let (mut drafts, evidence) = (nodes::read(env, wanted).await?, Evidence::read(env).await?);
    for draft in &mut drafts {
        let present = draft.read.pointer(&pointer()).cloned();
        draft.set(pointer(), out.then(|| present.unwrap_or("".into())));
    }
    let (lb, who) = (evidence.state(), nodes::listed(&drafts));
    let own = targets_of(&lb, |name| drafts.iter().any(|draft| draft.edit.object.name == *name));
    let mut blast_radius = Vec::new();
    for (service, bound) in evidence.exposure.services.iter().zip(&lb.bound).filter(|(it, _)| it.class.is_none()) {
        let serving: Vec<_> = bound.iter().flat_map(|(it, _)| &it.attached).flat_map(|it| it.serving()).collect();
        let left = serving.iter().filter(|target| !own.contains(*target)).count();
        let (key, healthy) = (&service.key, count(serving.len(), "healthy target"));
        blast_radius.push(match bound {
            None => format!("{key} may share the group."),
            Some(_) if !out => format!("{key} shares the group, and has {healthy}."),
            Some((it, _)) if it.attached.iter().any(|it| it.states.is_none()) => {
                format!("{key} shares the group. How many healthy targets it keeps is not known.")
            }
            Some(_) => format!("{key} shares the group, and keeps {left} of {healthy}."),
        });
    }
    blast_radius
        .extend(out.then(|| "Open connections through those targets are cut. Pods stay where they are.".into()));
    let (title, verb) = match out {
        true => (format!("Take {who} out of the load balancers"), "Exclude"),
        false => (format!("Put {who} back in the load balancers"), "Include"),
    };
    Ok(Fix { title, scope: "nodes", verb, drafts, blast_radius }.recipe(env))
}
