//! A recipe keeps the journal's spelling. These patterns name each of its fields, so that a new one does not compile
//! until someone has decided that it may leave the machine.

use quorate_core::model::*;

pub fn name_every_field(recipe: &Recipe) {
    let Recipe {
        title: _,
        target: _,
        confirm: _,
        cluster,
        job,
        steps,
        diff: _,
        blast_radius: _,
        losses: _,
        undo,
        undoes: _,
    } = recipe;
    let ClusterId { context: _, server: _, ca_fingerprint: _, kube_system_uid: _ } = cluster;
    let Undo { possible: _, how: _ } = undo;
    match job {
        Job::Objects { scope: _ } | Job::Targets { group: _ } | Job::Traffic(_) => {}
        Job::Upkeep { host, cluster_id: _ } | Job::Save { host, cluster_id: _ } => host.iter().for_each(of_host),
        Job::Roll { host, container: _, resources: _, in_place: _ }
        | Job::Request { host, change: _ }
        | Job::Backup { host } => of_host(host),
        Job::Revive { machines } | Job::StaticPods { token: _, cluster_id: _, machines } => {
            machines.iter().for_each(of_machine)
        }
        Job::Hosts { token: _, machines, had_expired: _ } => machines.iter().for_each(of_machine),
        Job::Manual(Manual { kube_system_uid: _, members: _, replaces: _ }) => {}
        Job::Rebuild(rebuild) => of_rebuild(rebuild),
    }
    for Step { title: _, by_hand: _, op } in steps {
        match op {
            Op::Edit(ObjectEdit { object: _, uid: _, fields }) => {
                fields.iter().for_each(|Field { pointer: _, before: _, after: _ }| {})
            }
            Op::Create { object: _, saved, without: _ } => of_saved(saved),
            Op::Delete { object: _, uid: _, saved } => saved.iter().for_each(of_saved),
            Op::Replace { object: _, uid: _, before, after } => [before, after].into_iter().for_each(of_saved),
            Op::Certificates { host: _, files, restore_from: _ } => files
                .iter()
                .for_each(|CertificateFile { name: _, path: _, folder: _, common_name: _, not_after: _ }| {}),
            Op::SetOwners { object: _, owners: _ }
            | Op::FreeVolume { object: _, claim_uid: _ }
            | Op::Approve { object: _, uid: _ }
            | Op::AwaitWebhooks { object: _, webhooks: _ }
            | Op::MoveLeader { from: _, to: _ }
            | Op::Defragment { member: _ }
            | Op::Compact { revision: _ }
            | Op::Disarm
            | Op::TestWrite
            | Op::RemoveMember { member: _ }
            | Op::Resize { pod: _ }
            | Op::Restart { pod: _, uid: _ }
            | Op::Submit { request: _ }
            | Op::Follow
            | Op::Save { file: _ }
            | Op::OnHost { host: _, task: _ }
            | Op::AwaitStop
            | Op::CheckEtcd
            | Op::CreateKey { key: _, value: _ }
            | Op::Revive { host: _ }
            | Op::RestartProgram { host: _, program: _, unit: _ }
            | Op::AwaitEtcd { host: _ }
            | Op::Rewrite { host: _, member: _, resources: None | Some(Shift { before: _, after: _ }) }
            | Op::Targets { targets: _, adds: _ }
            | Op::Share(_) => {}
        }
    }
}

fn of_saved(saved: &Saved) {
    let (Saved::Plan { object: _ }
    | Saved::History { revision: _ }
    | Saved::BeforeEdit { revision: _ }
    | Saved::AfterEdit { revision: _ }
    | Saved::Etcd { revision: _ }
    | Saved::Snapshot { file: _, revision: _ }
    | Saved::Revision { name: _ }) = saved;
}

fn of_host(Host { object, uid: _, tls_secret: _, auth_secret: _ }: &Host) {
    let ObjectRef { api_version: _, kind: _, plural: _, namespace: _, name: _, file: _ } = object;
}

fn of_rebuild(rebuild: &Rebuild) {
    let Rebuild {
        token: _,
        source,
        machines,
        founders: _,
        absent,
        fenced: _,
        bump: _,
        expected,
        uses_saved_manifests: _,
        had_quorum: _,
        is_rollback: _,
        afterwards: _,
    } = rebuild;
    let (Source::Snapshot { file: _, sha256: _, bytes: _ } | Source::Survivor { bytes: _ }) = source;
    let Expected { revision: _, kube_system_uid: _, nodes: _ } = expected;
    absent.iter().for_each(|Absent { name: _, client_urls: _ }| {});
    machines.iter().for_each(of_machine);
}

fn of_machine(Machine { host: _, hostname: _, folder: _, etcd, etcd_client: _, api_server, controllers }: &Machine) {
    let (None | Some(ApiSetup { pod: _, url: _, certificate: _, encryption_config: _ })) = api_server;
    controllers.iter().for_each(|StaticPod { file: _, program: _, image: _, mark: _ }| {});
    if let Some(EtcdSetup {
        name: _,
        peer_url: _,
        client_url: _,
        data: _,
        server_certificate: _,
        peer_certificate: _,
        version: _,
        runner,
        tool,
    }) = etcd
    {
        let (Runner::Pod(_) | Runner::Service { unit: _, enabled: _ }) = runner;
        let (None | Some(Tool { words: _, version: _, can_bump: _ })) = tool;
    }
}
