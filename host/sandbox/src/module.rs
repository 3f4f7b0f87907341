//! Where a plugin's code is, and reading it.

use std::borrow::Cow;
use std::io::ErrorKind;
use std::path::Path;

use nodeseal_credentials::files;

/// The size of the largest module that is loaded.
pub const MAX_MODULE_MIB: u64 = 128;

/// Where a plugin's code is.
#[derive(Clone, Copy, Debug)]
pub enum Module<'a> {
    /// In the binary. The grants that it proposes are accepted.
    Builtin(&'static [u8]),
    /// In a file. It gets only what the configuration grants.
    File(&'a Path),
    /// Fetched from the place that is named. It too gets only what the configuration grants.
    Fetched(&'a str, &'a [u8]),
}

impl Module<'_> {
    pub(crate) fn name(self) -> String {
        match self {
            Self::Builtin(_) => "the built-in plugin".into(),
            Self::File(path) => path.display().to_string(),
            Self::Fetched(place, _) => place.into(),
        }
    }

    /// Its bytes, if they start as a component does.
    pub(crate) fn read(self) -> Result<Cow<'static, [u8]>, String> {
        let bytes = match self {
            Self::Builtin(bytes) => Cow::Borrowed(bytes),
            Self::Fetched(_, bytes) => Cow::Owned(bytes.to_vec()),
            Self::File(path) => {
                Cow::Owned(files::read(path, MAX_MODULE_MIB).map_err(|error| match error.kind() {
                    ErrorKind::FileTooLarge => {
                        format!("is too large: {error}; build it without debug information")
                    }
                    _ => format!("cannot be read: {error}"),
                })?)
            }
        };
        check_preamble(&bytes)?;
        Ok(bytes)
    }
}

/// After the magic number come a version and a layer: 0 for a core module, 1 for a component.
fn check_preamble(bytes: &[u8]) -> Result<(), &'static str> {
    match bytes {
        [0, b'a', b's', b'm', _, _, 0, 0, ..] => {
            Err("is a core module, not a component; convert it with `wasm-tools component new`")
        }
        [0, b'a', b's', b'm', ..] => Ok(()),
        [] => Err("is empty; copy or build it again"),
        _ => Err("is not WebAssembly; name the .wasm file that the plugin's build made"),
    }
}
