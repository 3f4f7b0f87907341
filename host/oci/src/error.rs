//! Why there is no module.

/// A pull failed. Whatever these quote from a registry is escaped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The reference does not parse.
    #[error("{0}; write oci://REGISTRY/NAME@sha256:DIGEST or oci://REGISTRY/NAME:TAG")]
    Reference(&'static str),
    /// A key or a Docker configuration cannot be used.
    #[error("{0}")]
    Setting(String),
    /// Nothing says which bytes are meant.
    #[error(
        "whoever can push may move a tag; add @sha256:DIGEST (`oras resolve` prints it), or name the cosign \
         key that must have signed it in pull.signedBy (--signed-by)"
    )]
    Unpinned,
    /// The registry gave no usable answer.
    #[error(
        "the registry is unavailable ({0}); check its address, and name a private CA in pull.ca (--registry-ca)"
    )]
    Unavailable(String),
    /// It wants credentials, or other ones.
    #[error(
        "the registry refuses access ({0}); check the name, and give credentials that may pull it in \
         pull.dockerConfig (--docker-config)"
    )]
    Refused(u16),
    /// It has no such thing.
    #[error("the registry has no such {0}; check the name and the tag or digest, or push it again")]
    Missing(&'static str),
    /// It sent other bytes than were asked for.
    #[error("the registry sent {actual} in place of {wanted}; push it again, or find out who changed it")]
    WrongDigest {
        /// What was asked for.
        wanted: String,
        /// What came.
        actual: String,
    },
    /// A manifest or a signature is past its limit.
    #[error("the registry's answer is longer than the {0} bytes expected; push the artifact again")]
    LongAnswer(u64),
    /// The module is past its limit.
    #[error("the module has {size} bytes, and the limit is {} MiB; build it without debug information", .limit >> 20)]
    TooLarge {
        /// What the manifest says.
        size: u64,
        /// The limit in bytes.
        limit: u64,
    },
    /// The manifest is of something else, such as a container image.
    #[error(
        "this is not a Wasm artifact, which has one layer of type application/wasm; push it with \
         `oras push REFERENCE plugin.wasm:application/wasm`"
    )]
    NotWasm,
    /// No signature was found.
    #[error("{0} has no cosign signature; sign it with `cosign sign --key`")]
    Unsigned(String),
    /// None of its signatures holds.
    #[error(
        "no signature is both for {0} and by a trusted key; sign that digest with `cosign sign --key`, or \
         add the signer's public key to pull.signedBy (--signed-by)"
    )]
    BadSignature(String),
}

impl Error {
    /// Whether the registry kept its contents to itself, so that asking again may end differently.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::Refused(_))
    }

    pub(crate) fn unavailable(error: reqwest::Error) -> Self {
        Self::Unavailable(nodeseal_credentials::client::explain(error))
    }
}
