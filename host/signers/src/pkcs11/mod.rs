//! A key in a PKCS#11 token, such as an HSM.

mod module;
mod signature;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use nodeseal_credentials::{Secret, SecretConfig};
use nodeseal_pki::{PublicKey, Signer, SignerError};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::oneshot;

use self::module::Module;
use crate::{SettingError, at, in_time};

/// A key in a PKCS#11 token. Give `keyLabel`, `keyID` or both.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Pkcs11Config {
    /// The path of the vendor's shared library.
    module: PathBuf,
    /// The token's label.
    token_label: String,
    /// The private key's `CKA_LABEL`.
    key_label: Option<String>,
    /// Its `CKA_ID` in hex.
    #[serde(rename = "keyID")]
    key_id: Option<String>,
    /// The user's PIN.
    pin: SecretConfig,
}

/// Signs in a token.
pub struct Pkcs11Key {
    module: Arc<Module>,
    locator: Arc<Locator>,
    pin: Arc<Secret>,
}

/// Which key of a module is meant.
#[derive(PartialEq)]
struct Locator {
    token: String,
    label: Option<String>,
    id: Option<Vec<u8>>,
}

impl Pkcs11Key {
    /// Relative paths start from `base_dir`. The library is not loaded yet.
    pub fn new(config: &Pkcs11Config, base_dir: &Path) -> Result<Self, SettingError> {
        let Pkcs11Config { module, token_label, key_label, key_id, pin } = config.clone();
        if key_label.is_none() && key_id.is_none() {
            return Err(at("keyLabel")("name the key with `keyLabel`, `keyID` or both"));
        }
        let id = key_id.map(|id| hex::decode(id.replace(':', ""))).transpose();
        let id = id.map_err(|_| at("keyID")("give whole bytes in hex, such as \"01a7\""))?;
        // A bare name would be looked for along the system's library path.
        let path =
            std::path::absolute(base_dir.join(module)).map_err(|error| at("module")(error.to_string()))?;
        Ok(Self {
            pin: pin.locate(base_dir).map_err(at("pin"))?.into(),
            locator: Locator { token: token_label, label: key_label, id }.into(),
            module: Module::at(path),
        })
    }
}

#[async_trait]
impl Signer for Pkcs11Key {
    async fn sign(&self, key: &PublicKey, message: &[u8]) -> Result<Vec<u8>, SignerError> {
        let (module, locator, pin) = (self.module.clone(), self.locator.clone(), self.pin.clone());
        let (key_type, message) = (key.key_type(), message.to_vec());
        in_time(self, async {
            // The turn stays with the thread, so calls that hang cannot pile up. It is not one of tokio's
            // threads, since the process would wait for those at exit.
            let (turn, (reply, signed)) = (module.turn().await, oneshot::channel());
            let call = move || {
                let signed = module.with_key(&locator, &pin, |key| signature::make(key, key_type, &message));
                drop((reply.send(signed), turn));
            };
            std::thread::Builder::new()
                .name("pkcs11".into())
                .spawn(call)
                .map_err(|error| error.to_string())?;
            signed.await.map_err(|_| "the call broke off".to_owned())?
        })
        .await
    }
}

impl fmt::Display for Pkcs11Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Locator { token, label, id } = &*self.locator;
        let name = label.clone().or_else(|| id.as_ref().map(hex::encode)).unwrap_or_default();
        write!(f, "the key {name:?} of the PKCS#11 token {token:?}")
    }
}
