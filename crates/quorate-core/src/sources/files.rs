use super::prelude::*;

pub static FILES: Source = Source {
    name: "files",
    reads: "Manifests or an etcd snapshot, instead of a cluster. Read once.",
    status,
    ..Source::DEFAULT
};

fn status(&Facts { world, .. }: &Facts, status: &mut Status) {
    let partial = |detail: String, next_step| Some(Failure::new(Problem::NotConfigured, detail, next_step));
    if world.is_from_files() {
        let mut detail = "files may hold only part of it".to_owned();
        let has_peers = world.bgp_peers.iter().next().is_some();
        if has_peers && world.bgp_configs.get("default").is_none() {
            detail += "; with no BGPConfiguration, the mesh is assumed on and the AS 64512";
        }
        if has_peers && world.ip_pools.iter().next().is_none() {
            detail += "; with no IPPool, BIRD is assumed to carry pod routes";
        }
        let next_step = "Check the live cluster too.";
        status.gap("The rest of the cluster", partial(detail, next_step));
        let mut skipped: Vec<_> = world.skipped_files().collect();
        skipped.sort_by_key(|(_, reason)| *reason);
        for alike in skipped.chunk_by(|a, b| a.1 == b.1) {
            let detail = format!("{} ({})", names(alike.iter().map(|(file, _)| file), 3), alike[0].1);
            status.gap("Skipped", partial(detail, "`quorate check -o json` lists every file."));
        }
        let mut left_out: Vec<_> = world.left_out().collect();
        left_out.sort_by_key(|(_, why)| (why.problem.is_absence(), &why.detail));
        for alike in left_out.chunk_by(|a, b| a.1 == b.1 && a.1.problem.is_absence()) {
            status.gap(names(alike.iter().map(|(file, _)| file), 3), Some(alike[0].1.clone()));
        }
    }
    if let Some(snapshot) = &world.snapshot {
        let taken = snapshot.as_of.map(|at| format!(", as of {}", text::date_time(at))).unwrap_or_default();
        let doubt = if snapshot.proven { "" } else { ", and its integrity is unproven" };
        let doubt = if snapshot.possibly_stale { ", saved without quorum and possibly stale" } else { doubt };
        let detail =
            format!("this is a snapshot at revision {}{taken}{doubt}", text::number(snapshot.revision as usize));
        status.gap("The live cluster", partial(detail, "`quorate diff` compares the two."));
    }
}
