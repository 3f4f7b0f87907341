//! Secrets in files and environment variables.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use http::HeaderName;
use jiff::Timestamp;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::files;
use crate::token::Token;

/// Where a secret is: give `file` or `env`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "SECRET")]
pub struct SecretConfig {
    /// A file that holds it. A change needs no reload.
    file: Option<PathBuf>,
    /// The environment variable that holds it.
    env: Option<String>,
}

/// A header, and where its value is: give `file` or `env`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HeaderConfig {
    /// The header's name, such as `X-Auth-Token`.
    name: String,
    /// A file that holds the value. A change needs no reload.
    file: Option<PathBuf>,
    /// The environment variable that holds the value.
    env: Option<String>,
}

impl SecretConfig {
    /// A relative path starts from `base_dir`.
    pub fn locate(self, base_dir: &Path) -> Result<Secret, String> {
        match (self.file, self.env) {
            (Some(file), None) => Ok(Secret::File(base_dir.join(file))),
            (None, Some(name)) => Ok(Secret::Variable(name)),
            _ => Err("give either `file` or `env`".into()),
        }
    }

    pub(crate) fn bearer(self, base_dir: &Path) -> Result<Stored, String> {
        Ok(Stored { secret: self.locate(base_dir)?, header: None, last: Mutex::default() })
    }
}

impl HeaderConfig {
    pub(crate) fn header(self, base_dir: &Path) -> Result<Stored, String> {
        let Self { name, file, env } = self;
        let header = name.parse().map_err(|_| format!("{name:?} is not a header name"))?;
        Ok(Stored { header: Some(header), ..SecretConfig { file, env }.bearer(base_dir)? })
    }
}

/// Where a secret is.
pub enum Secret {
    /// This file.
    File(PathBuf),
    /// This environment variable.
    Variable(String),
    /// The file that this variable names.
    FileInVariable(&'static str),
}

impl Secret {
    /// What it holds now, without outer whitespace.
    pub fn read(&self) -> Result<String, String> {
        match self {
            Self::File(path) => read_file(path),
            Self::Variable(name) => variable(name),
            Self::FileInVariable(name) => read_file(variable(name)?.as_ref()),
        }
    }
}

/// A secret that is sent as it is. Its file is read again only when it has changed.
pub(crate) struct Stored {
    secret: Secret,
    /// None for a bearer token.
    header: Option<HeaderName>,
    last: Mutex<Option<(Version, Token)>>,
}

/// A file's inode and the second of its last change.
type Version = (u64, i64);

impl Stored {
    pub(crate) fn token(&self) -> Result<Token, String> {
        let version = self.settled_version();
        if let Some((_, token)) = self.last.lock().as_ref().filter(|(read, _)| Some(*read) == version) {
            return Ok(token.clone());
        }
        let secret = self.secret.read()?;
        let token = match &self.header {
            Some(header) => Token::new(header.clone(), &secret)?,
            None => Token::bearer(&secret)?,
        };
        *self.last.lock() = version.map(|version| (version, token.clone()));
        Ok(token)
    }

    /// A file that has just changed could change again under the same time stamp.
    fn settled_version(&self) -> Option<Version> {
        let Secret::File(path) = &self.secret else { return None };
        let file = path.metadata().ok()?;
        (file.ctime() + 1 < Timestamp::now().as_second()).then(|| (file.ino(), file.ctime()))
    }
}

/// An environment variable without its outer whitespace. An empty one counts as unset.
pub fn variable(name: &str) -> Result<String, String> {
    let value = std::env::var(name).unwrap_or_default();
    match value.trim_start_matches('\u{feff}').trim() {
        "" => Err(format!("the environment variable {name} is not set")),
        value => Ok(value.into()),
    }
}

/// The configuration's `key`, or else the variable `name`.
pub(crate) fn setting(configured: &Option<String>, key: &str, name: &str) -> Result<String, String> {
    configured.clone().map_or_else(|| variable(name).map_err(|unset| format!("{unset}, nor is `{key}`")), Ok)
}

fn read_file(path: &Path) -> Result<String, String> {
    Some(files::read_text(path)?)
        .filter(|text| !text.is_empty())
        .ok_or_else(|| format!("{} is empty", path.display()))
}
