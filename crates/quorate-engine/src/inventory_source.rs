//! Schedules the reads that are not watches: the inventory, the vitals and Calico's own etcd.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use quorate_backends::host::Host;
use quorate_backends::inventory::{self, Origin, Survey};
use quorate_backends::kubernetes::Api;
use quorate_backends::registry::Store;
use quorate_backends::snapshot::Opened;
use quorate_backends::{Sink, etcd, vitals};
use quorate_core::analysis::upgrade::{Route, data};
use quorate_core::analysis::{Analysis, what_if};
use quorate_core::model::{
    Event, Freshness, Platform, PodRole, Problem, Proposal, Time, World, group_of, seconds_between,
};
use quorate_core::rules::{admission::webhook_dead, dns::dns_down, routes::routes_missing};
use quorate_core::sources::api_load;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::{CalicoEtcd, Catalogue, Files};

const INVENTORY_EVERY: Duration = Duration::from_secs(300);
const RETRY_AFTER: Duration = Duration::from_secs(30);
const RETRY_SOON_AFTER: Duration = Duration::from_secs(4);
const VITALS_EVERY: Duration = Duration::from_secs(30);
const VITALS_AFTER_A_CHANGE: Duration = Duration::from_secs(2);
const VITALS_IN_TROUBLE_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct SurveyOptions {
    pub catalogue: Arc<Catalogue>,
    pub inventory: bool,
    /// Read the on-demand kinds from the start.
    pub thorough: bool,
    pub vitals: bool,
    /// Read each once and stop.
    pub once: bool,
    pub calico_etcd: Option<CalicoEtcd>,
    pub files: Option<Files>,
    pub snapshot: Option<Opened>,
}

pub struct InventorySource {
    options: SurveyOptions,
    api: Option<Api>,
    hosts: Vec<Host>,
    sink: Sink,
    inventory: JoinSet<()>,
    surveyed: Option<(Survey, Instant)>,
    surveyed_store: bool,
    vitals: JoinSet<()>,
    vitals_read: Option<Instant>,
    /// The Services whose endpoints are watched, beside the webhooks' configurations.
    vitals_watch: (Vec<String>, JoinSet<()>),
    have_vitals_changed: Arc<AtomicBool>,
    calico_etcd: JoinSet<()>,
}

impl InventorySource {
    pub fn new(options: SurveyOptions, api: Option<Api>, hosts: Vec<Host>, sink: Sink) -> Self {
        Self {
            options,
            api,
            hosts,
            sink,
            inventory: JoinSet::new(),
            surveyed: None,
            surveyed_store: false,
            vitals: JoinSet::new(),
            vitals_read: None,
            vitals_watch: Default::default(),
            have_vitals_changed: Arc::default(),
            calico_etcd: JoinSet::new(),
        }
    }

    /// Reads everything again, the on-demand kinds too, unless that was done within that time.
    pub fn refresh(&mut self, unless_within: Duration) {
        self.options.thorough = true;
        self.surveyed.take_if(|(_, at)| at.elapsed() > unless_within);
    }

    pub fn reap(&mut self) {
        // The pause before the next survey counts from the end of this one, however long it took.
        while self.inventory.try_join_next().is_some() {
            self.surveyed.iter_mut().for_each(|(_, at)| *at = Instant::now());
        }
        while self.vitals.try_join_next().is_some() {}
    }

    fn watch_vitals(&mut self, api: &Api, world: &World) {
        let Some(vitals) = world.vitals.as_ref().filter(|it| it.unread.is_empty() && !self.options.once) else {
            return;
        };
        let backends = vitals.all_webhooks().flat_map(|hook| &hook.backend).map(|backend| backend.service.clone());
        let services =
            Vec::from_iter(backends.chain([Platform::of(world).dns_service().into()]).collect::<BTreeSet<_>>());
        if services != self.vitals_watch.0 {
            let (changed, mut watch) = (self.have_vitals_changed.clone(), JoinSet::new());
            watch.spawn(vitals::watch_for_changes(api.clone(), services.clone(), move || {
                changed.store(true, Ordering::Relaxed)
            }));
            self.vitals_watch = (services, watch);
        }
    }

    /// Returns whether an answer that a command should wait for is still to come.
    pub fn reconcile(
        &mut self,
        world: &World,
        analysis: &Analysis,
        proposal: Option<&Proposal>,
        store: Option<Store>,
    ) -> bool {
        let survey = survey_for(world, proposal, self.options.thorough);
        let is_new = self.surveyed.as_ref().is_none_or(|(done, _)| *done != survey);
        if let Some(files) = &self.options.files {
            if is_new && (self.surveyed.is_some() || !survey.mentions.is_empty()) {
                self.inventory.spawn(self.sink.send(Event::Inventory(Ok(files.searched_for(&survey.mentions)))));
            }
            self.surveyed = Some((survey, Instant::now()));
            return !self.inventory.is_empty();
        }
        let no_crds = (self.api.is_none() && world.bgp_peers.value.is_none())
            || world.bgp_peers.problem() == Some(Problem::NotInstalled);
        if let Some(etcd) = self.options.calico_etcd.take_if(|etcd| no_crds || etcd.named) {
            self.calico_etcd.spawn(etcd::calico::follow(etcd, self.options.catalogue.clone(), self.sink.clone()));
        }
        let store_awaited = !self.calico_etcd.is_empty() && world.calico_store.is_loading();

        // The nodes and Calico come first, and a server that is down is left in peace.
        let api_state = world.api.freshness(Time::now());
        let api = self.api.clone().filter(|_| api_state.is_current());
        let origin = store.map(Origin::Store).or(api.clone().map(Origin::Api));
        let Some(origin) = origin.filter(|_| !world.nodes.is_loading() && !world.bgp_peers.is_loading()) else {
            return store_awaited;
        };
        let from_store = matches!(origin, Origin::Store(_));
        let is_crowded = api_load::is_crowded(world);
        if !from_store && analysis.has_critical() && (api_state != Freshness::Live || is_crowded) && proposal.is_none()
        {
            return store_awaited;
        }
        if !from_store && proposal.is_some_and(|proposal| proposal.upgrade_to.is_some()) && world.version.is_none() {
            return true;
        }
        let is_new = std::mem::replace(&mut self.surveyed_store, from_store) != from_store || is_new;
        let failed = world.inventory.failure.is_some()
            || world.inventory.value.iter().flat_map(|i| &i.unread).any(|(_, why)| why.problem.is_transient());
        let is_old = |(_, at): &(Survey, Instant)| {
            // What failed while the server was in trouble is worth another try as soon as it is well.
            let recovered = world.api.troubled_at.is_some_and(|troubled| {
                (1.0..at.elapsed().as_secs_f64() + 10.0).contains(&seconds_between(troubled, Time::now()))
            });
            let retry_after = if recovered { RETRY_SOON_AFTER } else { RETRY_AFTER };
            !self.options.once && at.elapsed() > if failed { retry_after } else { INVENTORY_EVERY }
        };
        if self.options.inventory
            && (is_new || (self.inventory.is_empty() && self.surveyed.as_ref().is_some_and(is_old)))
        {
            // Pods are too many to read again unasked.
            let again = !is_new && proposal.is_none() && std::mem::take(&mut self.options.thorough);
            let survey = if again { survey_for(world, None, false) } else { survey };
            self.surveyed = Some((survey.clone(), Instant::now()));
            let (catalogue, hosts, sink) = (self.options.catalogue.clone(), self.hosts.clone(), self.sink.clone());
            self.inventory = JoinSet::new();
            self.inventory.spawn(async move {
                sink.send(Event::Inventory(inventory::read(&origin, &hosts, &catalogue, &survey).await)).await
            });
        }
        let Some(api) = api.filter(|_| !from_store || api_state == Freshness::Live || self.options.once) else {
            return store_awaited || !self.inventory.is_empty();
        };
        self.watch_vitals(&api, world);
        let troubles = [routes_missing::CODE, webhook_dead::CODE, dns_down::CODE];
        let in_trouble = analysis.findings.iter().any(|finding| troubles.contains(&finding.code));
        // An action may have left a mark, or taken one away.
        let last_action = world.runs().filter_map(|run| Some(run.ended.as_ref()?.0)).max();
        let is_due = |at: Instant| {
            let acted_since = last_action
                .is_some_and(|ended| (0.0..at.elapsed().as_secs_f64()).contains(&seconds_between(ended, Time::now())));
            let pause = match self.have_vitals_changed.load(Ordering::Relaxed) {
                true => VITALS_AFTER_A_CHANGE,
                false if in_trouble => VITALS_IN_TROUBLE_EVERY,
                false => VITALS_EVERY,
            };
            !self.options.once && (acted_since || at.elapsed() > pause)
        };
        if self.options.vitals
            && self.vitals.is_empty()
            && self.vitals_read.is_none_or(is_due)
            && !world.pods_loading(PodRole::ControlPlane)
        {
            self.vitals_read = Some(Instant::now());
            self.have_vitals_changed.store(false, Ordering::Relaxed);
            let servers = world.pods_of(PodRole::ControlPlane).filter(|pod| pod.app == "kube-apiserver").take(3);
            let container = |pod: &Arc<quorate_core::model::Pod>| Some(pod.container(pod.containers.first()?));
            let (servers, sink) = (servers.filter_map(container).collect::<Vec<_>>(), self.sink.clone());
            let dns = Platform::of(world).dns_service();
            self.vitals.spawn(async move { sink.send(Event::Vitals(vitals::read(&api, dns, &servers).await)).await });
        }
        store_awaited || !self.inventory.is_empty() || (self.options.vitals && world.vitals.is_none())
    }
}

pub fn survey_for(world: &World, proposal: Option<&Proposal>, thorough: bool) -> Survey {
    let removed = |route: Route| {
        let mut kinds = BTreeSet::new();
        let minors = route.minors();
        let removals = data().releases(&minors).flat_map(|release| &release.removed);
        for removal in removals.filter(|removal| removal.stored != Some(false)) {
            let group = group_of(removal.replacement.as_ref().unwrap_or(&removal.api));
            kinds.extend(removal.kinds.iter().map(|kind| (group.to_owned(), kind.clone())));
        }
        Vec::from_iter(kinds)
    };
    let route = proposal.and_then(|proposal| Route::of(world, proposal));
    Survey {
        minor: route.as_ref().and_then(|route| route.from).map(|from| from.minor),
        thorough: thorough || proposal.is_some(),
        removed: route.map(removed),
        mentions: proposal.filter(|it| it.mentions).map(|it| what_if::labels_at_stake(world, it)).unwrap_or_default(),
    }
}
