//! The flags that say where the configuration is.

use std::fmt;
use std::path::{Path, PathBuf};

use url::Url;

#[derive(clap::Args)]
#[group(id = "configuration")]
pub(crate) struct Args {
    /// The configuration file
    #[arg(
        long,
        short,
        env = "NODESEAL_CONFIG",
        value_name = "FILE",
        required_unless_present = "kops_config"
    )]
    pub(crate) config: Option<PathBuf>,
    /// kops-controller's own file, which supplies whatever --config leaves out
    #[arg(long, value_name = "FILE")]
    pub(super) kops_config: Option<PathBuf>,
    /// The metadata service to ask for what that file lacks on Azure and Scaleway [default: the cloud's for
    /// `serve`, and otherwise none]
    #[arg(long, value_name = "URL", requires = "kops_config")]
    pub(super) metadata_url: Option<Url>,
}

impl Args {
    /// One file or two, the upper first.
    pub(super) fn files(&self) -> impl Iterator<Item = &Path> {
        self.config.iter().chain(&self.kops_config).map(PathBuf::as_path)
    }
}

impl fmt::Display for Args {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.files().map(Path::to_string_lossy)).join(" over "))
    }
}
