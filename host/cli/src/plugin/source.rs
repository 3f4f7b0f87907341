//! From a plugin's name to its code: `builtin:NAME`, `oci://…` or a path.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use nodeseal_oci::{Login, Pull, Pulled, Reference, TrustedKey};
use nodeseal_pki::Certificate;
use nodeseal_sandbox::{MAX_MODULE_MIB, Module, Runtime};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::builtins;
use crate::config::Pulls;

/// How an `oci://` plugin is fetched and trusted.
#[derive(Clone, Default, PartialEq, Deserialize, clap::Args, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct PullConfig {
    /// A cosign public key, one of which must have signed an oci:// plugin
    #[arg(long, value_name = "FILE")]
    signed_by: Vec<PathBuf>,
    /// A Docker config.json with credentials for the registry
    #[arg(long, value_name = "FILE")]
    docker_config: Option<PathBuf>,
    /// The registry's CA
    #[arg(long = "registry-ca", value_name = "FILE")]
    ca: Option<PathBuf>,
}

pub(crate) enum Source {
    Builtin(Module<'static>),
    File(PathBuf),
    Pulled(String, Box<Pulled>),
}

/// A problem, and the key at fault within the plugin's entry.
pub(crate) struct SourceError {
    pub(crate) key: &'static str,
    pub(crate) problem: String,
    /// Whether a registry's outage is to blame.
    pub(crate) may_pass: bool,
}

impl Source {
    /// `locate` says where a named file is.
    pub(crate) async fn find(
        name: &str,
        pull: &PullConfig,
        locate: impl Fn(&Path) -> PathBuf,
        pulls: &Pulls,
        runtime: &Runtime,
    ) -> Result<Self, SourceError> {
        let at_plugin = |problem: &dyn Display| SourceError::at("plugin", problem.to_string());
        if name.starts_with(Reference::SCHEME) {
            // Not quoted until it has parsed, since it may hold a password.
            let reference = name.parse().map_err(|error| at_plugin(&error))?;
            let pulled = pull.read(reference, locate, pulls, runtime)?.run().await.map_err(|error| {
                pulls.was_put_off.fetch_or(error.may_pass(), Ordering::Relaxed);
                SourceError { may_pass: error.may_pass(), ..at_plugin(&format!("{name}: {error}")) }
            })?;
            pulls.fallbacks.lock().extend(pulled.is_fallback().then(|| name.to_owned()));
            return Ok(Self::Pulled(name.into(), pulled.into()));
        }
        if *pull != PullConfig::default() {
            let problem =
                "only an oci:// plugin is pulled and has its signature checked; remove `pull` or its flags";
            return Err(SourceError::at("pull", problem.into()));
        }
        let builtin = builtins::module(name).map_err(|error| at_plugin(&error))?;
        Ok(builtin.map_or_else(|| Self::File(locate(name.as_ref())), Self::Builtin))
    }

    pub(crate) fn module(&self) -> Module<'_> {
        match self {
            Self::Builtin(module) => *module,
            Self::File(path) => Module::File(path),
            Self::Pulled(name, pulled) => Module::Fetched(name, pulled.module()),
        }
    }

    pub(crate) fn is_missing(&self) -> bool {
        matches!(self, Self::File(path) if !path.exists())
    }

    /// Caches a pulled module, once it has loaded.
    pub(crate) fn keep(&self) {
        if let Self::Pulled(_, pulled) = self {
            pulled.keep();
        }
    }
}

impl SourceError {
    fn at(key: &'static str, problem: String) -> Self {
        Self { key, problem, may_pass: false }
    }
}

impl PullConfig {
    fn read(
        &self,
        reference: Reference,
        locate: impl Fn(&Path) -> PathBuf,
        pulls: &Pulls,
        runtime: &Runtime,
    ) -> Result<Pull, SourceError> {
        let key = |path: &PathBuf| parse("pull.signedBy", &locate(path), TrustedKey::from_pem);
        let roots = |path| parse("pull.ca", &locate(path), Certificate::bundle_from_pem);
        let login = |path| {
            parse("pull.dockerConfig", &locate(path), |json| Login::from_docker_config(json, &reference))
        };
        Ok(Pull {
            keys: self.signed_by.iter().map(key).collect::<Result<_, _>>()?,
            login: self.docker_config.as_deref().map(login).transpose()?,
            roots: self.ca.as_deref().map(roots).transpose()?.unwrap_or_default(),
            max_bytes: MAX_MODULE_MIB << 20,
            cache: runtime.cache_dir().map(|folder| folder.join("pulled")),
            is_patient: pulls.is_retry,
            reference,
        })
    }
}

fn parse<T, E: Display>(
    key: &'static str,
    path: &Path,
    parse: impl Fn(&[u8]) -> Result<T, E>,
) -> Result<T, SourceError> {
    crate::config::parse_file(path, parse).map_err(|problem| SourceError::at(key, problem))
}
