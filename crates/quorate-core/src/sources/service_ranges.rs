use super::prelude::*;

pub static SERVICE_RANGES: Source = Source {
    name: "service-ranges",
    reads: "The IPv4 range of Services, from ServiceCIDRs or the API server's pod, and the number of Services. Every \
            minute, or 6 s with under 300 addresses free. The Services themselves only if they may fill it.",
    via: Via::ApiServer,
    polls: Some("Service addresses"),
    permissions: &[
        "{apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list]}",
        "{apiGroups: [''], resources: [services], verbs: [list]}",
    ],
    ..Source::DEFAULT
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServiceRange {
    pub ranges: Vec<String>,
    /// The first ServiceCIDR's, on a cluster that has them.
    pub name: Option<String>,
    pub size: usize,
    pub used: usize,
    /// The namespace with the most Services, and their number. It is counted only when the range is nearly full.
    pub busiest: Option<(String, usize)>,
    pub newest: Option<Time>,
}

impl Kept for ServiceRange {
    const SOURCE: &'static Source = &SERVICE_RANGES;
}

impl ServiceRange {
    pub fn is_nearly_full(&self) -> bool {
        self.used * 10 >= self.size * 9
    }
}
