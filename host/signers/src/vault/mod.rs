//! A key in Vault's Transit engine.

mod api;
mod login;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use nodeseal_credentials::SecretConfig;
use nodeseal_pki::{KeyType, PublicKey, Signer, SignerError};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::api::{Api, Failure, path};
use self::login::{KubernetesAuth, Login};
use crate::{SettingError, at, in_time};

/// A key in Vault's Transit engine. Give `token` or `kubernetes`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct VaultConfig {
    /// Such as `https://vault.example:8200`. Plain `http` is only for loopback.
    address: String,
    /// A PEM file of the only CAs to trust. Default: the system's.
    pub ca: Option<PathBuf>,
    /// Vault's namespace. Default: the root.
    namespace: Option<String>,
    /// Where the Transit engine is mounted.
    #[serde(default = "transit")]
    mount: String,
    /// The key's name. Of its versions, the one that matches the certificate signs.
    key: String,
    /// A token that something else keeps alive, such as Vault Agent.
    token: Option<SecretConfig>,
    /// Logs in with a ServiceAccount's token instead.
    kubernetes: Option<KubernetesAuth>,
}

/// Signs in Vault.
pub struct VaultKey {
    api: Api,
    login: Login,
    mount: String,
    name: String,
    /// The version that matched, until a signature fails.
    version: Mutex<Option<u32>>,
}

#[derive(Deserialize)]
struct Data<T> {
    data: T,
}

impl VaultKey {
    /// Relative paths start from `base_dir`. Nothing is sent yet.
    pub fn new(config: &VaultConfig, base_dir: &Path) -> Result<Self, SettingError> {
        let login = match (&config.token, &config.kubernetes) {
            (Some(token), None) => Login::Token(token.clone().locate(base_dir).map_err(at("token"))?),
            (None, Some(auth)) => auth.login(base_dir)?,
            _ => return Err(at("token")("give either `token` or `kubernetes`")),
        };
        Ok(Self {
            api: Api::new(config, base_dir)?,
            login,
            mount: path(&config.mount).map_err(at("mount"))?,
            name: path(&config.key).map_err(at("key"))?,
            version: None.into(),
        })
    }

    async fn signature(&self, key: &PublicKey, message: &[u8]) -> Result<Vec<u8>, SignerError> {
        #[derive(Deserialize)]
        struct Signed {
            signature: String,
        }
        let known = *self.version.lock();
        let version = match known {
            Some(version) => version,
            None => self.find_version(key).await?,
        };
        let mut request = json!({"input": BASE64_STANDARD.encode(message), "key_version": version});
        match key.key_type() {
            KeyType::Rsa(_) => request["signature_algorithm"] = "pkcs1v15".into(),
            KeyType::P384 => request["hash_algorithm"] = "sha2-384".into(),
            KeyType::P256 | KeyType::Ed25519 => {}
        }
        let signed = self.ask::<Signed>("sign", Some(&request)).await;
        *self.version.lock() = signed.is_ok().then_some(version);
        // It reads `vault:v1:BASE64`.
        let signature =
            signed?.signature.rsplit(':').next().and_then(|text| BASE64_STANDARD.decode(text).ok());
        Ok(signature.ok_or_else(|| "its signature is not base64".to_owned())?)
    }

    async fn find_version(&self, key: &PublicKey) -> Result<u32, SignerError> {
        #[derive(Deserialize)]
        struct Key {
            /// A symmetric key's versions are mere numbers.
            keys: BTreeMap<u32, Value>,
        }
        let is_ours = |public: &str| match key.key_type() {
            KeyType::Ed25519 => {
                BASE64_STANDARD.decode(public).is_ok_and(|raw| raw.len() == 32 && key.der().ends_with(&raw))
            }
            _ => PublicKey::from_pem(public.as_bytes()).is_ok_and(|public| public == *key),
        };
        let mut versions = self.ask::<Key>("keys", None).await?.keys.into_iter();
        let found = versions.rfind(|(_, version)| version["public_key"].as_str().is_some_and(is_ours));
        found.map(|(number, _)| number).ok_or(SignerError::Mismatch)
    }

    /// Asks once more if the token is refused and another can be had.
    async fn ask<T: DeserializeOwned + Send>(&self, action: &str, body: Option<&Value>) -> Result<T, String> {
        let path = format!("{}/{action}/{}", self.mount, self.name);
        let token = self.login.token(&self.api, None).await?;
        let mut reply = self.api.call::<Data<T>>(&path, Some(&token), body).await.map(|reply| reply.data);
        if let Err(Failure { is_forbidden: true, .. }) = reply {
            let next = self.login.token(&self.api, Some(&token)).await?;
            if next != token {
                reply = self.api.call::<Data<T>>(&path, Some(&next), body).await.map(|reply| reply.data);
            }
        }
        reply.map_err(|failure| failure.message)
    }
}

#[async_trait]
impl Signer for VaultKey {
    async fn sign(&self, key: &PublicKey, message: &[u8]) -> Result<Vec<u8>, SignerError> {
        in_time(self, self.signature(key, message)).await
    }
}

impl fmt::Display for VaultKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the key {}/{} of Vault at {}", self.mount, self.name, self.api.origin())
    }
}

fn transit() -> String {
    "transit".into()
}
