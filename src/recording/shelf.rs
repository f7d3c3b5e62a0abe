//! The folder in which consoles leave their recordings, one for each cluster.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::model::Time;

pub const ENDING: &str = "qrec";

pub struct Shelf(PathBuf);

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The one that was last written to comes first.
fn newest_first(folders: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let is_ours = |path: &PathBuf| {
        let is_dated =
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(|c: char| c.is_ascii_digit()));
        is_dated && path.extension().is_some_and(|it| it == ENDING)
    };
    let mut all: Vec<_> = folders.flat_map(|folder| entries(&folder)).filter(is_ours).collect();
    all.sort_by_cached_key(|path| std::cmp::Reverse(path.metadata().and_then(|it| it.modified()).ok()));
    all
}

impl Shelf {
    pub fn in_state(state: &Path) -> Self {
        Self(state.join("recordings"))
    }

    pub fn new_path(&self, cluster: &str) -> PathBuf {
        let name = format!("{}-{:04x}.{ENDING}", Time::now().strftime("%Y%m%d-%H%M%S"), fastrand::u16(..));
        self.0.join(cluster).join(name)
    }

    /// Newest first. Without a cluster, those of all.
    pub fn of(&self, cluster: Option<&str>) -> Vec<PathBuf> {
        newest_first(entries(&self.0).filter(|folder| cluster.is_none_or(|key| folder.ends_with(key))))
    }

    /// Deletes the oldest until the rest fit. One that is still growing stays, and so does each cluster's newest.
    pub fn prune(&self, most_bytes: u64) {
        let (mut total, mut folders) = (0, std::collections::BTreeSet::new());
        for path in self.of(None) {
            total += path.metadata().map_or(0, |it| it.len());
            let is_newest = folders.insert(path.parent().map(Path::to_owned));
            if total > most_bytes && !is_newest && File::open(&path).is_ok_and(|file| file.try_lock_shared().is_ok()) {
                let _ = std::fs::remove_file(path);
            }
        }
    }
}
