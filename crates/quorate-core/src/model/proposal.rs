//! A change to the nodes that has not been made.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Taint {
    pub key: String,
    pub value: String,
    /// Empty only where it stands for any effect.
    pub effect: String,
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |sign: &str, text: &str| if text.is_empty() { String::new() } else { format!("{sign}{text}") };
        write!(f, "{}{}{}", self.key, part("=", &self.value), part(":", &self.effect))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum NodeEdit {
    RemoveLabel(String),
    SetLabel(String, String),
    RemoveTaint(Taint),
    SetTaint(Taint),
    RemoveNode,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Proposal {
    pub edits: Vec<NodeEdit>,
    /// A Kubernetes selector for the nodes that the edits apply to; all if `None`.
    pub nodes: Option<String>,
    pub upgrade_to: Option<Version>,
    /// Outweighs what the cluster or the files say.
    pub upgrade_from: Option<Version>,
    /// The ID of the platform that a version names, as `v1.24.3+k3s1` does.
    pub platform: Option<&'static str>,
    /// Search other custom resources for the labels' names.
    pub mentions: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: Option<u32>,
}

impl Version {
    /// Takes `1.24`, `v1.29.4-eks-036c24b` and the like.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.trim().trim_start_matches(['v', 'V']).split(['-', '+']).next()?.split('.');
        let (major, minor) = (numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?);
        let patch = numbers.next().filter(|patch| *patch != "x").map(str::parse).transpose().ok()?;
        numbers.next().is_none().then_some(Self { major, minor, patch })
    }

    pub fn of_image(image: &str) -> Option<Self> {
        Self::parse(&tag_version(image)?)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}{}", self.major, self.minor, self.patch.map(|patch| format!(".{patch}")).unwrap_or_default())
    }
}

/// An image's tag, if that is a version.
pub fn tag_version(image: &str) -> Option<String> {
    let (_, tag) = image.split('@').next()?.rsplit_once(':')?;
    Version::parse(tag).map(|_| tag.to_owned())
}
