//! Bounded reads of the files that a configuration names.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MAX_TEXT_MIB: u64 = 1;

/// Reads a regular file of at most `max_mib`.
pub fn read(path: &Path, max_mib: u64) -> io::Result<Vec<u8>> {
    // Opening a pipe would block, so look first.
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > max_mib << 20 {
        let problem = format!("it has {} bytes, and the limit is {max_mib} MiB", metadata.len());
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    File::open(path)?.take(max_mib << 20).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads a small text file, without its byte-order mark and outer whitespace.
pub(crate) fn read_trimmed(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&read(path, MAX_TEXT_MIB)?).trim_start_matches('\u{feff}').trim().to_owned())
}

/// The same, with an error that names the file.
pub fn read_text(path: &Path) -> Result<String, String> {
    read_trimmed(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}
