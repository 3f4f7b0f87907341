//! The files, Secrets and registries that a configuration is made from.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use aws_lc_rs::digest::{Context, SHA256};
use nodeseal_sandbox::MAX_MODULE_MIB;
use parking_lot::Mutex;

use super::SecretInput;

/// What one attempt to load has asked for.
#[derive(Clone, Default)]
pub(crate) struct Inputs {
    /// Each with a digest of what it held, if anything.
    files: Arc<Mutex<BTreeMap<PathBuf, Option<Vec<u8>>>>>,
    /// By the key that names each.
    pub(crate) secrets: Arc<Mutex<BTreeMap<String, SecretInput>>>,
    pub(crate) pulls: Arc<Pulls>,
}

/// How one attempt has fared with registries.
#[derive(Default)]
pub(crate) struct Pulls {
    /// Nobody waits for a retry, so it can wait for a slow registry.
    pub(crate) is_retry: bool,
    /// The references for which a cached copy stands in.
    pub(crate) fallbacks: Mutex<BTreeSet<String>>,
    /// Whether one, or a new outside key, failed for a reason that may pass.
    pub(crate) was_put_off: AtomicBool,
}

impl Inputs {
    pub(crate) fn new(is_retry: bool) -> Self {
        Self { pulls: Arc::new(Pulls { is_retry, ..Pulls::default() }), ..Self::default() }
    }

    /// Comes before the read, so that a change in between counts as one.
    pub(crate) fn note(&self, path: &Path) {
        self.files.lock().entry(path.into()).or_insert_with(|| digest(path));
    }

    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        self.files.lock().keys().cloned().collect()
    }

    /// Whether both attempts found the same in their Secrets.
    pub(crate) fn has_secrets_of(&self, other: &Self) -> bool {
        let digests =
            |inputs: &Self| Vec::from_iter(inputs.secrets.lock().values().map(|it| it.digest.clone()));
        digests(self) == digests(other)
    }

    /// A file that now holds something else.
    pub(crate) fn changed(&self) -> Option<PathBuf> {
        self.files.lock().iter().find(|(path, noted)| digest(path) != **noted).map(|(path, _)| path.clone())
    }
}

fn digest(path: &Path) -> Option<Vec<u8>> {
    // Opening a pipe would block, and a device may have no end.
    path.metadata().ok().filter(|found| found.is_file() && found.len() <= MAX_MODULE_MIB << 20)?;
    let (mut reader, mut digest) = (BufReader::new(File::open(path).ok()?), Context::new(&SHA256));
    while let chunk @ [_, ..] = reader.fill_buf().ok()? {
        digest.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    Some(digest.finish().as_ref().into())
}
