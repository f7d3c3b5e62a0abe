//! The lab's folder: its layout, its lock and its file modes.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf, absolute};

use anyhow::{Context, Result, bail, ensure};

use crate::tools;

/// Held by the supervisor. Its presence also says that the entries below were made by a lab.
const LOCK: &str = "quorate-lab.lock";
pub const CONTROL: &str = "control.sock";
pub const MANIFEST: &str = "lab.json";
pub const JOURNAL: &str = "lab.log";
pub const EXEC_LOG: &str = "exec.log";
pub const PODS_LOG: &str = "pods.log";
pub const KUBECONFIG: &str = "kubeconfig";
pub const SHOP_KUBECONFIG: &str = "kubeconfig-shop";
pub const OBSERVER_KUBECONFIG: &str = "kubeconfig-observer";
pub const OPERATOR_KUBECONFIG: &str = "kubeconfig-operator";
pub const AUDIT_LOG: &str = "audit.log";
pub const SNAPSHOT: &str = "etcd-snapshot.db";
pub const PKI: &str = "pki";
pub const SSH: &str = "ssh";
pub const EDGE: &str = "edge";
pub const CLOUD: &str = "cloud";
const VOLUMES: &str = "volumes";
const NODES: &str = "nodes";
const OWNED: [&str; 17] = [
    EDGE,
    CLOUD,
    CONTROL,
    MANIFEST,
    JOURNAL,
    EXEC_LOG,
    PODS_LOG,
    VOLUMES,
    KUBECONFIG,
    SHOP_KUBECONFIG,
    OBSERVER_KUBECONFIG,
    OPERATOR_KUBECONFIG,
    AUDIT_LOG,
    SNAPSHOT,
    PKI,
    SSH,
    NODES,
];

const SOCKET_PATH_LIMIT: usize = 107;

#[derive(Clone)]
pub struct LabDir(String);

impl LabDir {
    pub fn locate(given: Option<PathBuf>) -> Result<Self> {
        let default = || Some(tools::xdg("XDG_STATE_HOME", ".local/state")?.join("quorate/lab"));
        let path = absolute(given.or_else(default).context("pass --dir or set HOME")?)?;
        let dir = Self(path.to_str().context("--dir must be valid UTF-8")?.trim_end_matches('/').to_owned());
        let excess = dir.bird_socket("worker-1").len().saturating_sub(SOCKET_PATH_LIMIT);
        ensure!(excess == 0, "{} is too long for Unix sockets by {excess} bytes; pass a shorter --dir", dir.0);
        Ok(dir)
    }

    pub fn root(&self) -> &str {
        &self.0
    }

    pub fn path(&self, entry: &str) -> String {
        format!("{}/{entry}", self.0)
    }

    pub fn pki(&self, file: &str) -> String {
        format!("{}/{PKI}/{file}", self.0)
    }

    pub fn ssh(&self, file: &str) -> String {
        format!("{}/{SSH}/{file}", self.0)
    }

    pub fn on_node(&self, node: &str, file: &str) -> String {
        format!("{}/{NODES}/{node}/{file}", self.0)
    }

    /// The folder behind a claim or an emptyDir, by the UID of the claim or the pod.
    pub fn volume(&self, uid: &str) -> String {
        format!("{}/{VOLUMES}/{uid}", self.0)
    }

    pub fn bird_socket(&self, node: &str) -> String {
        self.on_node(node, "bird.ctl")
    }

    /// Locks the folder for as long as the returned file is open, and clears what an earlier lab left.
    pub fn claim(&self) -> Result<File> {
        create_private_folder(Path::new(&self.0))?;
        let present = || OWNED.iter().map(|entry| self.path(entry)).filter(|path| fs::symlink_metadata(path).is_ok());
        if !fs::exists(self.path(LOCK))?
            && let Some(path) = present().next()
        {
            bail!("{path} was not made by a lab and would be overwritten; pass another --dir");
        }
        let lock = append_to(&self.path(LOCK))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                bail!("a lab is already running in {}; end it with `quorate-lab down` or pass another --dir", self.0)
            }
            Err(TryLockError::Error(error)) => return Err(error).context("cannot lock the lab's folder"),
        }
        present().try_for_each(|path| remove(&path))?;
        Ok(lock)
    }

    pub fn wait_until_released(&self) -> Result<()> {
        Ok(File::open(self.path(LOCK))?.lock_shared()?)
    }
}

/// Replaces a file in one step, so that no reader sees half of it. Only the owner may read it.
pub fn write(path: &str, content: impl AsRef<[u8]>) -> Result<()> {
    write_with_mode(path, content, 0o600)
}

pub fn write_with_mode(path: &str, content: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    let draft = format!("{path}.quorate-lab-draft");
    remove(&draft)?;
    append_to(&draft)?.write_all(content.as_ref()).with_context(|| format!("cannot write {path}"))?;
    fs::set_permissions(&draft, Permissions::from_mode(mode))?;
    fs::rename(&draft, path).with_context(|| format!("cannot write {path}"))
}

/// Makes `path` a symbolic link, in place of whatever was there.
pub fn link(path: &str, target: impl AsRef<Path>) -> Result<()> {
    Path::new(path).parent().map(create_private_folder).transpose()?;
    remove(path)?;
    symlink(target, path).with_context(|| format!("cannot write {path}"))
}

pub fn append_to(path: &str) -> Result<File> {
    Path::new(path).parent().map(create_private_folder).transpose()?;
    OpenOptions::new().create(true).append(true).mode(0o600).open(path).with_context(|| format!("cannot write {path}"))
}

/// Removes a file or a folder, if it is there.
pub fn remove(path: &str) -> Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
    .with_context(|| format!("cannot remove {path}"))
}

fn create_private_folder(path: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.with_context(|| format!("cannot create {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_labs_own_files_are_cleared() {
        let folder = tempfile::tempdir().unwrap();
        let dir = LabDir::locate(Some(folder.path().into())).unwrap();
        write(&dir.path("notes.txt"), "mine").unwrap();
        write(&dir.path(KUBECONFIG), "mine").unwrap();
        for _ in 0..2 {
            assert!(dir.claim().unwrap_err().to_string().contains("not made by a lab"));
        }

        remove(&dir.path(KUBECONFIG)).unwrap();
        drop(dir.claim().unwrap());
        write(&dir.path(KUBECONFIG), "the lab's").unwrap();
        dir.claim().unwrap();
        assert!(!fs::exists(dir.path(KUBECONFIG)).unwrap());
        assert!(fs::exists(dir.path("notes.txt")).unwrap());
    }

    #[test]
    fn a_folder_too_deep_for_sockets_is_refused() {
        let error = LabDir::locate(Some(format!("/tmp/{}", "x".repeat(100)).into())).err().unwrap();
        assert!(error.to_string().contains("shorter --dir"));
    }
}
