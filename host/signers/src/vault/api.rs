//! One request to Vault.

use std::path::Path;

use nodeseal_credentials::client::{self, Client, Route, Trust};
use reqwest::StatusCode;
use reqwest::header::HeaderValue;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::VaultConfig;
use crate::{SettingError, at};

pub(super) struct Api {
    address: Url,
    namespace: Option<String>,
    trust: Trust,
    client: Client,
}

pub(super) struct Failure {
    /// Vault answers an expired token and a missing right alike.
    pub(super) is_forbidden: bool,
    pub(super) message: String,
}

/// Holds a thousand versions of an RSA-4096 key.
const MAX_REPLY_BYTES: usize = 1 << 20;

impl Api {
    pub(super) fn new(config: &VaultConfig, base_dir: &Path) -> Result<Self, SettingError> {
        let ca = config.ca.as_ref().map(|ca| base_dir.join(ca));
        Ok(Self {
            address: client::parse_origin(&config.address).map_err(at("address"))?,
            namespace: config.namespace.as_deref().map(path).transpose().map_err(at("namespace"))?,
            trust: Trust::read(ca.as_deref()).map_err(at("ca"))?,
            client: Client::default(),
        })
    }

    pub(super) fn origin(&self) -> String {
        self.address.origin().ascii_serialization()
    }

    /// Posts the body, or without one reads.
    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        path: &str,
        token: Option<&HeaderValue>,
        body: Option<&Value>,
    ) -> Result<T, Failure> {
        #[derive(Default, Deserialize)]
        struct Complaint {
            errors: Vec<String>,
        }
        let client = self.client.get(&self.address, &self.trust, Route::Environment).await?;
        let url = format!("{}v1/{path}", self.address);
        let mut request = match body {
            Some(body) => client.post(url).json(body),
            None => client.get(url),
        };
        // Vault Proxy may insist on it.
        request = request.header("X-Vault-Request", "true");
        if let Some(token) = token {
            request = request.header("X-Vault-Token", token);
        }
        if let Some(namespace) = &self.namespace {
            request = request.header("X-Vault-Namespace", namespace);
        }
        let reply = client::exchange(request, MAX_REPLY_BYTES).await?;
        if reply.status != StatusCode::OK {
            let said = serde_json::from_slice::<Complaint>(&reply.body).unwrap_or_default().errors.join("; ");
            let said = Vec::from_iter(said.split_whitespace()).join(" ").escape_debug().to_string();
            let message = format!("{path} gives {} {said:.200}", reply.status).trim_end().to_owned();
            return Err(Failure { is_forbidden: reply.status == StatusCode::FORBIDDEN, message });
        }
        // serde's error could quote a token.
        Ok(serde_json::from_slice(&reply.body)
            .map_err(|_| format!("{path} gives a reply that is not Vault's"))?)
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { is_forbidden: false, message }
    }
}

/// A name or path that means the same in a URL, without outer slashes.
pub(super) fn path(text: &str) -> Result<String, String> {
    let is_plain = |part: &str| {
        !matches!(part, "" | "." | "..")
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let path = text.trim_matches('/');
    match path.split('/').all(is_plain) {
        true => Ok(path.to_owned()),
        false => Err(format!("{text:?} is not a name of letters, digits, dots, dashes and underscores")),
    }
}
