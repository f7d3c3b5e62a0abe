//! Reads and saves the OIDC tokens in the kubeconfig that defines the user. This is our only write to a kubeconfig.

use std::fs::{self, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use quorate_core::model::{Failure, Problem};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::kubeconfig_file::{Entry, File, User};
use super::oidc::Settings;
use crate::{documents, text_file};

/// Longer than another quorate may wait for its issuer.
const TURN_TIMEOUT: Duration = Duration::from_secs(70);
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
const ROOM_FOR_TOKENS: usize = 64 << 10;

pub struct Store {
    path: PathBuf,
    user: String,
    /// As they were at the start.
    settings: Settings,
}

/// Has shown that the file can be written.
pub struct Writer<'a> {
    store: &'a Store,
    /// Behind any symbolic link.
    real_path: PathBuf,
    file: fs::File,
    /// Takes the file's place in one step. `None` where that would lose its owner or its other names.
    replacement: Option<NamedTempFile>,
}

/// kubectl's `FILE.lock`. kubectl fails rather than wait for it, so it is held only for a moment.
struct Lock(PathBuf);

impl Lock {
    fn take(kubeconfig: &Path) -> io::Result<Self> {
        let path = kubeconfig.with_added_extension("lock");
        let create = || OpenOptions::new().write(true).create_new(true).open(&path);
        let is_held = |outcome: &io::Result<_>| outcome.as_ref().is_err_and(|it| it.kind() == ErrorKind::AlreadyExists);
        retry(LOCK_TIMEOUT, create, is_held)
            .map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
        Ok(Self(path))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

pub fn retry<T>(limit: Duration, attempt: impl Fn() -> T, is_busy: impl Fn(&T) -> bool) -> T {
    let began = Instant::now();
    loop {
        match attempt() {
            outcome if is_busy(&outcome) && began.elapsed() < limit => std::thread::sleep(Duration::from_millis(20)),
            outcome => return outcome,
        }
    }
}

impl Store {
    pub fn of(user: &Entry, settings: &Settings) -> Self {
        Self { path: user.file.clone(), user: user.name.clone(), settings: settings.clone() }
    }

    fn cannot_save(&self, cause: impl std::fmt::Display) -> Failure {
        let detail =
            format!("the OIDC token has expired, and a new one cannot be saved in {}: {cause}", self.path.display());
        let next_step = "Fix that, or log in again. The refresh token was not used, so it is still valid.";
        Failure::new(Problem::Unauthorized, detail, next_step)
    }

    /// The provider's settings as they are now.
    pub fn read(&self) -> Result<Settings, Failure> {
        if !self.path.is_file() {
            return Err(self.cannot_save("it is not a regular file"));
        }
        self.settings_in(&File::read(&self.path)?)
    }

    fn settings_in(&self, file: &File) -> Result<Settings, Failure> {
        let user = file.entries("user").filter(|user| user.name == self.user).last().unwrap_or_default();
        let settings = user.parse::<User>()?.auth_provider.unwrap_or_default().config;
        // The name may now stand for a login to another cluster, whose tokens this server must not get.
        if ["idp-issuer-url", "client-id"].iter().any(|key| settings.get(*key) != self.settings.get(*key)) {
            let detail = format!("the user {} in {} has been replaced or removed", self.user, self.path.display());
            return Err(Failure::new(Problem::Unauthorized, detail, "Start quorate again."));
        }
        Ok(settings)
    }

    /// Keeps two quorates from using one refresh token. The folder is locked, since the file gets replaced.
    pub fn wait_for_turn(&self) -> Result<Option<fs::File>, Failure> {
        let folder = fs::canonicalize(&self.path).ok().and_then(|path| fs::File::open(path.parent()?).ok());
        let is_held = |outcome: &_| matches!(outcome, Err(TryLockError::WouldBlock));
        // Some network file systems have no such locks. There we continue without one, as kubectl does everywhere.
        match folder.as_ref().is_some_and(|folder| is_held(&retry(TURN_TIMEOUT, || folder.try_lock(), is_held))) {
            true => Err(self.cannot_save("another program has locked its folder")),
            false => Ok(folder),
        }
    }

    /// Fails now, before the refresh token is used, for what would stop the save.
    pub fn prepare(&self) -> Result<Writer<'_>, Failure> {
        let prepare = || {
            let real_path = fs::canonicalize(&self.path)?;
            let file = OpenOptions::new().write(true).open(&real_path)?;
            let old = file.metadata()?;
            drop(Lock::take(&self.path)?);
            let mut replacement = NamedTempFile::new_in(real_path.parent().unwrap_or(&real_path))?;
            // Takes the space on the disk.
            replacement.write_all(&vec![b'\n'; old.len() as usize + ROOM_FOR_TOKENS])?;
            let has_owner = std::os::unix::fs::fchown(&replacement, Some(old.uid()), Some(old.gid())).is_ok();
            replacement.as_file().set_permissions(old.permissions())?;
            let replacement = (has_owner && old.nlink() == 1).then_some(replacement);
            Ok(Writer { store: self, real_path, file, replacement })
        };
        let writer = prepare().map_err(|error: io::Error| self.cannot_save(error))?;
        let trial = edited(&File::read(&self.path)?, &self.user, &[("id-token", "a.b.c"), ("refresh-token", "d")]);
        trial.map(|_| writer).ok_or_else(|| self.cannot_save("quorate cannot write its format"))
    }
}

impl Writer<'_> {
    pub fn save(self, tokens: &[(&str, &str)]) -> Result<(), Failure> {
        let store = self.store;
        self.write(tokens).map_err(|error| {
            let detail = format!("the new OIDC tokens could not be saved in {}: {error}", store.path.display());
            Failure::new(Problem::Unauthorized, detail, "Fix that, and log in again.")
        })
    }

    fn write(self, tokens: &[(&str, &str)]) -> Result<(), Box<dyn std::error::Error>> {
        // The old token is spent by now, so a lock that nobody releases must not cost the new one.
        let _lock = Lock::take(&self.store.path);
        // Read again, to keep what others have changed meanwhile.
        let current = File::read(&self.store.path).map_err(|why| why.detail)?;
        self.store.settings_in(&current).map_err(|why| why.detail)?;
        let text = edited(&current, &self.store.user, tokens).ok_or("quorate cannot write its format")?;
        let overwrite = |mut file: &fs::File| {
            file.rewind()?;
            file.write_all(text.as_bytes())?;
            file.set_len(text.len() as u64)?;
            file.sync_all()
        };
        if let Some(replacement) = self.replacement {
            overwrite(replacement.as_file())?;
            // It fails on a file that is mounted into a container.
            if replacement.persist(&self.real_path).is_ok() {
                return Ok(());
            }
        }
        Ok(overwrite(&self.file)?)
    }
}

/// The file with the new tokens. Only a text that reads back as exactly that is returned.
fn edited(file: &File, user: &str, tokens: &[(&str, &str)]) -> Option<String> {
    let mut wanted = file.documents.clone();
    let mut text = text_file::decode(&file.bytes).ok();
    let reads_as = |text: &str, wanted: &[Value]| documents::values(text.as_bytes()).is_ok_and(|read| read == wanted);
    for (key, token) in tokens {
        let users = wanted.iter_mut().filter_map(|document| document.get_mut("users")?.as_array_mut()).flatten();
        let entry = users.filter(|entry| entry["name"] == user).last()?;
        let old =
            entry.pointer_mut("/user/auth-provider/config")?.as_object_mut()?.insert((*key).into(), (*token).into());
        // Replacing only the token keeps the file's comments and layout.
        text = text.zip(old).and_then(|(text, old)| {
            let old = old.as_str().filter(|old| !old.is_empty())?;
            let places = text.match_indices(old).map(|(at, _)| (&text[..at], &text[at + old.len()..]));
            let spellings = [(*token).to_owned(), Value::from(*token).to_string()];
            let mut texts =
                places.flat_map(|(before, after)| spellings.iter().map(move |it| [before, it, after].concat()));
            texts.find(|text| reads_as(text, &wanted))
        });
    }
    // Otherwise the whole file is written anew, which is what kubectl always does.
    let whole = |write: fn(&Value) -> Option<String>| {
        let text = wanted.iter().map(write).collect::<Option<Vec<_>>>()?.join("---\n");
        reads_as(&text, &wanted).then_some(text)
    };
    text.or_else(|| whole(|it| serde_saphyr::to_string(it).ok())).or_else(|| whole(|it| Some(format!("{it:#}\n"))))
}
