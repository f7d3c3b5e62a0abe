//! Who programs the routes to an IPPool's pods: Felix, BIRD, or nobody.

use crate::model::{BgpConfig, CalicoPart, Failure, IpPool, Problem, Version, World};

/// From this minor of Calico 3, Felix programs the routes of IPIP pools by default.
const FELIX_TAKES_IPIP: u32 = 33;

/// How Calico is installed, as far as routes depend on it.
#[derive(Clone, Debug, Default)]
pub struct Install {
    pub version: Option<Version>,
    /// `vxlan` or `none`, where BIRD does not run.
    pub backend_without_bird: Option<String>,
    /// Felix's `programClusterRoutes` for the whole cluster.
    felix: Option<String>,
    /// The same, from FelixConfigurations for some nodes.
    felix_on_some_nodes: Vec<String>,
    felix_unread: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Programmer {
    Felix,
    Bird,
    /// Calico only enforces policy.
    AnotherPlugin,
    Nobody(WhyNotBird),
    Unknown(Failure),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WhyNotBird {
    NotRunning,
    TurnedOff,
    NotExported,
}

/// What a `programClusterRoutes` says of a pool. Calico takes a value that it does not know as unset.
fn covers(setting: Option<&str>, pool: &IpPool) -> Option<bool> {
    match setting?.to_ascii_lowercase().as_str() {
        "enabled" => Some(true),
        "disabled" => Some(false),
        "enabledipiponly" => Some(pool.ipip),
        "enablednoencaponly" => Some(!pool.ipip),
        _ => None,
    }
}

impl Install {
    pub fn of(world: &World) -> Self {
        use CalicoPart::{ClusterInformation, DaemonSet, FelixConfiguration};
        let mut versions = world.calico_part(ClusterInformation).chain(world.calico_part(DaemonSet));
        let (general, particular): (Vec<_>, Vec<_>) =
            world.calico_part(FelixConfiguration).partition(|config| config.name == "default");
        // Felix's environment outweighs every FelixConfiguration.
        let in_environment = world.calico_part(DaemonSet).find_map(|it| it.felix_routes.clone());
        let configs = world.calico_parts.get(&FelixConfiguration).filter(|it| it.value.is_none());
        let install = Self {
            version: versions.find_map(|it| Version::parse(it.version.as_deref()?)),
            backend_without_bird: world.calico_backend().filter(|_| !world.runs_bird()).map(Into::into),
            ..Self::default()
        };
        match in_environment {
            Some(_) => Self { felix: in_environment, ..install },
            None => Self {
                felix: general.first().and_then(|config| config.felix_routes.clone()),
                felix_on_some_nodes: particular.iter().filter_map(|config| config.felix_routes.clone()).collect(),
                felix_unread: configs.and_then(|it| it.failure.clone()).filter(|why| !why.problem.is_absence()),
                ..install
            },
        }
    }

    pub fn runs_bird(&self) -> bool {
        self.backend_without_bird.is_none()
    }

    pub fn is_policy_only(&self) -> bool {
        self.backend_without_bird.as_deref() == Some("none")
    }

    /// `config` is the BGPConfiguration `default`.
    pub fn programmer(&self, pool: &IpPool, config: Option<&BgpConfig>) -> Programmer {
        let bird_setting = config.and_then(|config| config.program_cluster_routes.as_deref());
        let is_new = match self.version {
            Some(version) => (version.major, version.minor) >= (3, FELIX_TAKES_IPIP),
            // These values came with the new default.
            None => [bird_setting, self.felix.as_deref()].iter().flatten().any(|value| value.ends_with("Only")),
        };
        let by_felix = covers(self.felix.as_deref(), pool).unwrap_or(is_new && pool.ipip);
        let differs = self.felix_on_some_nodes.iter().any(|value| covers(Some(value), pool) == Some(!by_felix));
        let why_not_bird = match covers(bird_setting, pool).unwrap_or(!(is_new && pool.ipip)) {
            _ if !self.runs_bird() => Some(WhyNotBird::NotRunning),
            false => Some(WhyNotBird::TurnedOff),
            true => (!pool.exported).then_some(WhyNotBird::NotExported),
        };
        match (why_not_bird, &self.felix_unread) {
            _ if pool.vxlan || (by_felix && !differs) => Programmer::Felix,
            _ if self.is_policy_only() && !pool.ipip => Programmer::AnotherPlugin,
            (None, _) => Programmer::Bird,
            (_, Some(failure)) => Programmer::Unknown(failure.clone()),
            _ if differs => Programmer::Unknown(Failure::new(
                Problem::NoData,
                format!("Felix programs the routes of IPPool {} on some nodes only, and BIRD on none", pool.name),
                "Give programClusterRoutes the same value in every FelixConfiguration.",
            )),
            (Some(why), None) => Programmer::Nobody(why),
        }
    }
}
