//! CA keys that are held outside the process, so that a sandbox escape need not find them.
//!
//! Making a signer checks its settings and reaches nothing. It connects when it is first asked to sign,
//! and again after any failure.

mod pkcs11;
mod vault;

use std::time::Duration;

use nodeseal_pki::SignerError;

pub use self::pkcs11::{Pkcs11Config, Pkcs11Key};
pub use self::vault::{VaultConfig, VaultKey};

/// A setting that cannot be right.
#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct SettingError {
    /// The key at fault, within the signer's mapping.
    pub key: &'static str,
    problem: String,
}

/// For one signature, with all waiting and logging in. It leaves a join time for its other steps.
const DEADLINE: Duration = Duration::from_secs(5);

fn at<E: Into<String>>(key: &'static str) -> impl Fn(E) -> SettingError {
    move |problem| SettingError { key, problem: problem.into() }
}

/// Gives a signature its deadline, and a failure the name of the key's holder.
async fn in_time(
    holder: &(impl std::fmt::Display + Sync),
    signing: impl Future<Output = Result<Vec<u8>, SignerError>>,
) -> Result<Vec<u8>, SignerError> {
    let late = |_| Err(format!("no answer within {}s", DEADLINE.as_secs()).into());
    tokio::time::timeout(DEADLINE, signing).await.unwrap_or_else(late).map_err(|error| match error {
        SignerError::Unavailable(cause) => format!("cannot sign with {holder}: {cause}").into(),
        mismatch => mismatch,
    })
}
