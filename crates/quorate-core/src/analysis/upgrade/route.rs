//! The way from the cluster's version to a later one.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::data::data;
use crate::model::program::API_SERVER;
use crate::model::{Detail, Node, NodeChange, Platform, Proposal, Version, World};

pub struct Route {
    /// `None` if neither the cluster nor the files tell.
    pub from: Option<Version>,
    /// `from` is only a kubelet's version.
    pub is_from_guessed: bool,
    pub to: Version,
    pub platform: &'static Platform,
    /// Nothing says which platform it is.
    pub is_platform_assumed: bool,
}

impl Route {
    pub fn of(world: &World, proposal: &Proposal) -> Option<Self> {
        let to = proposal.upgrade_to?;
        let stated = proposal.upgrade_from.or_else(|| api_server_version(world, Some(to)));
        let named = proposal.platform.filter(|_| world.chosen_platform.is_none()).and_then(Platform::named);
        let platform = named.or_else(|| Platform::found(world));
        Some(Self {
            from: stated.or_else(|| guess(world)),
            is_from_guessed: stated.is_none(),
            to,
            platform: platform.unwrap_or_else(Platform::kubeadm),
            is_platform_assumed: platform.is_none(),
        })
    }

    /// The way that leads nowhere, for judging files by the version that they say the cluster has.
    pub fn staying(world: &World) -> Option<Self> {
        world.is_from_files().then_some(())?;
        let upgrade_to = api_server_version(world, None).or_else(|| guess(world));
        Self::of(world, &Proposal { upgrade_to, ..Proposal::default() })
    }

    /// What the platform does to the nodes' labels and taints, in each minor on the way.
    pub fn node_changes(&self) -> Vec<(u32, Vec<&'static NodeChange>)> {
        // Most likely the cluster has had such a label for years, and its selectors were written for that.
        let is_long_past =
            |minor, change: &NodeChange| self.from.is_none() && minor < self.to.minor && change.set_label.is_some();
        let on_the_way = self.every_node_change().filter(|(minor, _)| self.minors().contains(minor));
        let left = |(minor, all): (u32, &'static [NodeChange])| {
            (minor, all.iter().filter(|change| !is_long_past(minor, change)).collect())
        };
        on_the_way.map(left).collect()
    }

    /// The labels that the platform has removed before this upgrade, each with its minor.
    pub fn labels_removed_earlier(&self) -> impl Iterator<Item = (u32, &'static str)> {
        let earlier = self.every_node_change().filter(|(minor, _)| !self.is_ahead(*minor));
        earlier.flat_map(|(minor, all)| all.iter().filter_map(move |it| Some((minor, it.remove_label.as_deref()?))))
    }

    fn every_node_change(&self) -> impl Iterator<Item = (u32, &'static [NodeChange])> {
        let kubeadm =
            data().release.iter().filter(|_| self.platform.uses_kubeadm).map(|it| (it.minor, &it.kubeadm[..]));
        kubeadm.chain(self.platform.release.iter().map(|it| (it.minor, &it.changes[..])))
    }

    /// The minors on the way for which we have data.
    pub fn minors(&self) -> RangeInclusive<u32> {
        let last = if self.to.major > 1 { u32::MAX } else { self.to.minor };
        self.from.map_or(0, |from| from.minor.saturating_add(1)).max(data().oldest)..=last.min(data().newest)
    }

    /// Every minor whose removals hold at the target.
    pub fn up_to_target(&self) -> RangeInclusive<u32> {
        0..=*self.minors().end()
    }

    /// The cluster is not known to have reached that minor.
    pub fn is_ahead(&self, minor: u32) -> bool {
        self.from.is_none_or(|from| from.minor < minor)
    }

    /// Why kubeadm's label changes may not apply: no Node says what the cluster is, and the files suggest another.
    pub fn platform_doubt(&self, world: &World) -> Option<String> {
        (self.is_platform_assumed && world.is_from_files() && world.nodes.value.is_none()).then_some(())?;
        let groups: BTreeSet<_> = world.objects().map(|object| object.id.group()).collect();
        let name = &Platform::all().iter().find(|it| groups.iter().any(|group| it.has_api_group(group)))?.name;
        Some(format!("The files use APIs of {name}, where kubeadm's changes do not apply. Set `platform` to be sure."))
    }
}

/// In files, the image of the API server's static pod says it. One past the target is from another cluster.
fn api_server_version(world: &World, target: Option<Version>) -> Option<Version> {
    world.version.as_deref().and_then(Version::parse).or_else(|| {
        let pods = world.objects().filter(|it| world.is_from_files() && it.id.kind == "Pod");
        let images =
            pods.filter(|pod| pod.id.name.starts_with(API_SERVER)).filter_map(|pod| match pod.detail.as_deref()? {
                Detail::Pods { image, .. } => Version::of_image(image.as_ref()?),
                _ => None,
            });
        images.filter(|it| it.minor >= data().oldest - 1 && target.is_none_or(|to| it.minor <= to.minor)).min()
    })
}

/// No kubelet should be newer than its API server, and those of the control plane move first. But a node that still has
/// a label which some release removes has not seen that release.
fn guess(world: &World) -> Option<Version> {
    world.source_label()?;
    let versions = |is_chosen: fn(&Arc<Node>) -> bool| {
        world.nodes.iter().filter(move |node| is_chosen(node)).filter_map(|node| Version::parse(node.kubelet.as_ref()?))
    };
    let behind = versions(|node| data().removed_labels().any(|label| node.labels.contains_key(label)));
    behind.min().or_else(|| versions(|node| node.is_control_plane()).max()).or_else(|| versions(|_| true).max())
}
