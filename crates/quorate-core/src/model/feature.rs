//! What an object relies on, and a release may take away.

#[derive(Clone, Debug, PartialEq)]
pub enum Feature {
    /// Without its dashes. `value` is kept only for the few flags whose value is judged, since it may be secret.
    Flag {
        program: String,
        name: String,
        value: Option<String>,
    },
    Gate {
        program: String,
        name: String,
        is_on: bool,
    },
    AdmissionPlugin(String),
    /// The API version of a program's configuration.
    ConfigApi(String),
    /// The object that an autoscaler scales.
    ScaleTarget {
        api_version: String,
        kind: String,
        name: String,
    },
    /// An object in the manifest that Helm has stored for a release.
    Released {
        api_version: String,
        kind: String,
        name: String,
    },
    /// An object inside this one, which is deployed with it.
    Contained {
        api_version: String,
        kind: String,
        name: String,
    },
    /// By its field in a volume, such as `glusterfs`.
    VolumePlugin(String),
    /// A plugin in a Corefile, or a plugin and one of its options.
    DnsPlugin(String),
}

/// What some rules need to know of particular kinds.
#[derive(Clone, Debug, PartialEq)]
pub enum Detail {
    /// Of anything with pods. `replicas` is `None` where it is not written.
    Pods {
        replicas: Option<usize>,
        labels: super::Labels,
        image: Option<String>,
    },
    /// Each amount is a number or a percentage. Only a cluster says how many pods are expected.
    Budget {
        min_available: Option<String>,
        max_unavailable: Option<String>,
        expected: Option<usize>,
    },
    Autoscaler {
        min_replicas: usize,
    },
    /// Calico may not lend one node's addresses to another.
    StrictAffinity,
}
