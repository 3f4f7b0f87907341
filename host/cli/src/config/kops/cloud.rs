//! The clouds that kOps knows.

use std::fmt;

use clap::ValueEnum;
use serde::Deserialize;

/// As `cloud` spells them.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
#[value(rename_all = "lower")]
pub(crate) enum Cloud {
    Aws,
    Azure,
    DigitalOcean,
    Gce,
    Hetzner,
    Linode,
    Metal,
    OpenStack,
    Scaleway,
}

impl Cloud {
    /// Whether nodeup listens for a callback there.
    pub(crate) fn has_callback(self) -> bool {
        !matches!(self, Self::Aws | Self::Gce | Self::Metal | Self::OpenStack)
    }

    /// The verifier of its machines.
    pub(crate) fn plugin(self) -> String {
        if self == Self::Metal { "builtin:enrolled-key".to_owned() } else { format!("builtin:{self}") }
    }
}

impl fmt::Display for Cloud {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no cloud is hidden").get_name())
    }
}
