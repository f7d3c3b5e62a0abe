use super::prelude::*;

pub static EVENTS: Source = Source {
    name: "events",
    reads: "Events, without the routine ones of pods. Watched. A recording keeps what quorate recognized in them, \
            but not their text.",
    via: Via::ApiServer,
    watches: &[Kind { field_selector: UNUSUAL, ..Kind::new("Events", "events", keep) }],
    ..Source::DEFAULT
};

/// A field selector cannot list the reasons that it wants, only those that it does not.
const UNUSUAL: &str = "reason!=Scheduled,reason!=Pulling,reason!=Pulled,reason!=Created,reason!=Started,reason!=Killing,\
    reason!=SuccessfulCreate,reason!=SuccessfulDelete,reason!=ScalingReplicaSet,reason!=Completed,reason!=SawCompletedJob,\
    reason!=Unhealthy,reason!=BackOff,reason!=Failed,reason!=FailedScheduling,reason!=FailedMount,reason!=SuccessfulAttachVolume,\
    reason!=SuccessfulRescale,reason!=PolicyViolation,reason!=AddedInterface,reason!=Sync,reason!=Updated";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub object: ObjectRef,
    pub what: What,
    /// The node that reported it.
    pub node: Option<String>,
    pub first: Time,
    pub last: Time,
    pub count: usize,
    #[serde(skip)]
    pub message: String,
}

impl Kept for Notice {
    const SOURCE: &'static Source = &EVENTS;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum What {
    WebhookFailed {
        webhook: String,
        how: CallFailure,
    },
    /// A controller may not create its pod.
    PodRefused(Refuser),
    SandboxFailed(SandboxFailure),
    /// By that pod.
    Preempted(Option<ObjectRef>),
    EvictedByTaint,
    NoPodRange,
    NodeRegistered,
    /// It was cordoned or scaled down, so its removal was planned.
    NodeRetired,
    NodeRemoved,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Refuser {
    Quota(String),
    PodSecurity,
    Policy(String),
    Webhook(String),
    /// Such as a LimitRange, or a ServiceAccount that is missing.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SandboxFailure {
    NoAddress,
    Unauthorized,
    Other,
}

/// The name that follows `before`, without quotes.
fn name_after(message: &str, before: &str) -> Option<String> {
    let rest = message.split_once(before)?.1.trim_start_matches(['"', '\'', '\\']);
    json::known(rest.split(|c: char| !(c.is_alphanumeric() || "-._".contains(c))).next()?)
}

fn refuser(message: &str) -> Refuser {
    let quota =
        name_after(message, "exceeded quota: ").or_else(|| name_after(message, "failed quota: ")).map(Refuser::Quota);
    let policy = || name_after(message, "ValidatingAdmissionPolicy ").map(Refuser::Policy);
    let webhook = || name_after(message, "admission webhook ").map(Refuser::Webhook);
    let other = if message.contains("violates PodSecurity") { Refuser::PodSecurity } else { Refuser::Other };
    quota.or_else(policy).or_else(webhook).unwrap_or(other)
}

fn sandbox_failure(message: &str) -> SandboxFailure {
    let message = message.to_lowercase();
    let no_address = [
        "no ip addresses available",
        "range is full",
        "failed to assign an ip address",
        "no ips available",
        "no more free affine blocks",
        "assigned 0 out of",
    ];
    match no_address.iter().any(|sign| message.contains(sign)) {
        true => SandboxFailure::NoAddress,
        false if message.contains("unauthorized") && !message.contains("pull") => SandboxFailure::Unauthorized,
        false => SandboxFailure::Other,
    }
}

fn reference(object: &Value) -> Option<ObjectRef> {
    let (kind, version) = (json::text(&object["kind"])?, json::text(&object["apiVersion"]).unwrap_or("v1".into()));
    let namespace = json::text(&object["namespace"]).filter(|_| kind != "Node");
    Some(ObjectRef::of(&version, &kind, namespace.as_deref(), &json::text(&object["name"])?))
}

fn keep(event: &Value) -> Option<Fields> {
    let (message, object) = (event["message"].as_str().unwrap_or_default(), reference(&event["involvedObject"])?);
    let what = match event["reason"].as_str()? {
        _ if let Some((webhook, how)) = CallFailure::in_text(message) => What::WebhookFailed { webhook, how },
        "FailedCreate" if message.contains("forbidden") || message.contains("denied") => {
            (!message.contains("being terminated")).then(|| What::PodRefused(refuser(message)))?
        }
        "FailedCreatePodSandBox" => What::SandboxFailed(sandbox_failure(message)),
        "Preempted" => What::Preempted(reference(&event["related"])),
        "TaintManagerEviction" if message.starts_with("Marking") => What::EvictedByTaint,
        _ if object.kind != "Node" => return None,
        "CIDRNotAvailable" => What::NoPodRange,
        "RegisteredNode" => What::NodeRegistered,
        "NodeNotSchedulable" | "ScaleDown" | "DisruptionTerminating" | "SpotInterrupted" => What::NodeRetired,
        "RemovingNode" | "DeletingNode" => What::NodeRemoved,
        _ => return None,
    };
    let time = |pointers: &[&str]| pointers.iter().find_map(|pointer| json::time(event.pointer(pointer)?));
    let first = time(&["/firstTimestamp", "/eventTime", "/metadata/creationTimestamp"])?;
    Some(Fields::of(Notice {
        node: json::text(&event["source"]["host"]),
        last: time(&["/series/lastObservedTime", "/lastTimestamp"]).unwrap_or(first),
        count: json::count(&event["count"]).max(json::count(&event["series"]["count"])).max(1),
        message: text::shorten(json::message(&event["message"]).unwrap_or_default(), 400),
        object,
        what,
        first,
    }))
}

/// Those of the last so many seconds.
pub fn recent<'a>(facts: &Facts<'a>, seconds: f64) -> impl Iterator<Item = &'a Notice> + Clone + use<'a> {
    let now = facts.cluster_time();
    facts.world.all::<Notice>().filter(move |notice| seconds_between(notice.last, now) < seconds)
}

/// The calls of admission webhooks that failed, by the API server's log and by Events.
pub fn failed_calls(world: &World) -> impl Iterator<Item = FailedCall> {
    let in_events = world.all::<Notice>().filter_map(|notice| match &notice.what {
        What::WebhookFailed { webhook, how } => Some(FailedCall::new(webhook.clone(), *how, notice.last)),
        _ => None,
    });
    world.vitals.iter().flat_map(|vitals| &vitals.failed_calls).cloned().chain(in_events)
}
