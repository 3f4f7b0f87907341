//! One file for each reference: a line of evidence, then the module.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::NamedTempFile;

use crate::Pull;
use crate::artifact::Evidence;
use crate::reference::Digest;
use crate::registry::MAX_DOCUMENT_BYTES;

/// Each load uses every module of its configuration, so those that make way are no longer named in it.
const MAX_FILES: usize = 64;

/// A module that has passed every check, and the evidence that it passed on.
pub(crate) struct Verified {
    pub(crate) evidence: Evidence,
    pub(crate) module: Vec<u8>,
}

impl Verified {
    /// The cached module, if it passes today's checks with today's keys.
    pub(crate) fn recall(folder: &Path, pull: &Pull) -> Option<Self> {
        let mut bytes = Vec::new();
        let file = File::open(place(folder, pull)).ok()?;
        // A folder that cannot be written is not pruned either.
        let _ = file.set_modified(SystemTime::now());
        file.take(pull.max_bytes + 8 * MAX_DOCUMENT_BYTES).read_to_end(&mut bytes).ok()?;
        let line = bytes.iter().position(|&byte| byte == b'\n')?;
        let evidence: Evidence = serde_json::from_slice(bytes.drain(..=line).as_slice()).ok()?;
        evidence.check(pull).ok()?.digest.check(&bytes).ok()?;
        Some(Self { evidence, module: bytes })
    }

    pub(crate) fn keep(&self, folder: &Path, pull: &Pull) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let mut file = NamedTempFile::new_in(folder)?;
        writeln!(file, "{}", serde_json::to_string(&self.evidence)?)?;
        file.write_all(&self.module)?;
        file.persist(place(folder, pull))?;
        prune(folder);
        Ok(())
    }
}

/// Leaves the files that were used last. Another host may be doing the same.
fn prune(folder: &Path) {
    let mut files = Vec::from_iter(fs::read_dir(folder).into_iter().flatten().flatten());
    files.sort_by_cached_key(|file| Reverse(file.metadata().and_then(|it| it.modified()).ok()));
    files.iter().skip(MAX_FILES).for_each(|file| _ = fs::remove_file(file.path()));
}

fn place(folder: &Path, pull: &Pull) -> PathBuf {
    folder.join(Digest::of(pull.reference.to_string()).hex())
}
