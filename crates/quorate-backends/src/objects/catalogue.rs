//! Which kinds keep a selector where: assets/selectors.toml, and users' additions in the same format.

use quorate_core::model::{Effect, Selects, Syntax, group_of, plural_of};
use serde::Deserialize;
use serde::de::IntoDeserializer;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Catalogue {
    version: Option<FormatVersion>,
    #[serde(rename = "kind")]
    pub kinds: Vec<Kind>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "u32")]
struct FormatVersion;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kind {
    #[serde(deserialize_with = "kind_name")]
    pub kind: String,
    /// The first that the server has is read.
    pub groups: Vec<String>,
    plural: Option<String>,
    /// Read only for a what-if, or when asked for: there may be very many.
    #[serde(default)]
    pub on_demand: bool,
    #[serde(default)]
    pub immutable: bool,
    /// Its controller's template is what counts.
    #[serde(default)]
    pub unless_controlled: bool,
    /// It configures the network, so a copy should exist outside the cluster.
    #[serde(default)]
    pub network: bool,
    #[serde(default)]
    pub selectors: Vec<Place>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Place {
    pub path: Path,
    pub syntax: Layout,
    #[serde(default)]
    pub selects: Selects,
    #[serde(default)]
    pub effect: Effect,
}

/// A JSON pointer in which `*` stands for any key or index, and `*Suffix` for any key that ends so.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Path(pub Vec<String>);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Layout {
    PodSpec,
    /// A pod spec whose tolerations an operator fills in, so that those written say nothing.
    PodSelectors,
    /// Helm values or kustomize patches, with pod specs anywhere inside.
    Values,
    One(Syntax),
}

/// One that is not could never match, and would be passed over in silence.
pub fn is_kind_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

fn kind_name<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let name = Some(String::deserialize(deserializer)?).filter(|name| is_kind_name(name));
    name.ok_or_else(|| serde::de::Error::custom("a kind has only letters and digits"))
}

impl TryFrom<u32> for FormatVersion {
    type Error = &'static str;

    fn try_from(version: u32) -> Result<Self, Self::Error> {
        if version == 1 { Ok(Self) } else { Err("this release reads only version 1") }
    }
}

impl TryFrom<String> for Path {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let rest = text.strip_prefix('/').ok_or("a path starts with a slash, as in /spec/nodeSelector")?;
        Ok(Self(rest.split('/').map(super::unescaped).collect()))
    }
}

impl TryFrom<String> for Layout {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.as_str() {
            "pod-spec" => Ok(Self::PodSpec),
            "pod-selectors" => Ok(Self::PodSelectors),
            "values" => Ok(Self::Values),
            _ => Syntax::deserialize(name.into_deserializer())
                .map(Self::One)
                .map_err(|error: serde::de::value::Error| format!("{error}, `pod-spec`, `pod-selectors`, `values`")),
        }
    }
}

impl Kind {
    /// One that has no selectors, and is read only for the API versions it was written through.
    pub fn bare(group: &str, kind: &str) -> Self {
        Self { kind: kind.into(), groups: vec![group.into()], on_demand: true, ..Self::default() }
    }

    pub fn with_plural(self, plural: &str) -> Self {
        Self { plural: Some(plural.into()), ..self }
    }

    pub fn plural(&self) -> String {
        self.plural.clone().unwrap_or_else(|| plural_of(&self.kind))
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.groups.iter().any(|own| own == group)
    }
}

impl Catalogue {
    pub fn built_in() -> Self {
        toml::from_str(include_str!("../../../../assets/selectors.toml")).expect("every what-if test loads this file")
    }

    /// A kind that is already known gains the new selectors.
    pub fn extend(&mut self, more: Self) {
        for kind in more.kinds {
            match self.kinds.iter_mut().find(|known| kind.groups.iter().any(|group| known.is(group, &kind.kind))) {
                Some(known) => known.selectors.extend(kind.selectors),
                None => self.kinds.push(kind),
            }
        }
    }

    pub fn find(&self, api_version: &str, kind: &str) -> Option<&Kind> {
        self.kinds.iter().find(|known| known.is(group_of(api_version), kind))
    }
}
