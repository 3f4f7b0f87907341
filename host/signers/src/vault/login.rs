//! Where Vault's token comes from.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nodeseal_credentials::Secret;
use reqwest::header::HeaderValue;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;

use super::api::{Api, path};
use crate::{SettingError, at};

/// Vault's Kubernetes auth method.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct KubernetesAuth {
    /// The role to log in as.
    role: String,
    /// Where the method is mounted, beneath `auth/`. Default: `kubernetes`.
    mount: Option<String>,
    /// A ServiceAccount's token, which Vault gets to see. Default: the pod's.
    token_file: Option<PathBuf>,
}

pub(super) enum Login {
    Token(Secret),
    Kubernetes { path: String, role: String, jwt: Secret, session: Mutex<Option<Session>> },
}

pub(super) struct Session {
    token: HeaderValue,
    began: Instant,
    /// Zero for a token without an end.
    lease: Duration,
}

const POD_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";
/// A token that is refused sooner lacks a right, and each new one would only burden Vault.
const LOGIN_PAUSE: Duration = Duration::from_secs(2);

impl KubernetesAuth {
    pub(super) fn login(&self, base_dir: &Path) -> Result<Login, SettingError> {
        let mount = path(self.mount.as_deref().unwrap_or("kubernetes")).map_err(at("kubernetes.mount"))?;
        Ok(Login::Kubernetes {
            path: format!("auth/{mount}/login"),
            role: self.role.clone(),
            jwt: Secret::File(base_dir.join(self.token_file.as_deref().unwrap_or(POD_TOKEN.as_ref()))),
            session: Mutex::default(),
        })
    }
}

impl Login {
    /// A token; if possible, another than the one that was just `refused`.
    pub(super) async fn token(
        &self,
        api: &Api,
        refused: Option<&HeaderValue>,
    ) -> Result<HeaderValue, String> {
        #[derive(Deserialize)]
        struct Reply {
            auth: Auth,
        }
        #[derive(Deserialize)]
        struct Auth {
            client_token: String,
            lease_duration: u64,
        }
        let (path, role, jwt, mut session) = match self {
            Self::Token(token) => return header(&token.read()?),
            // Calls at once share one login.
            Self::Kubernetes { path, role, jwt, session } => (path, role, jwt, session.lock().await),
        };
        if let Some(session) = session.as_ref().filter(|session| session.serves(refused)) {
            return Ok(session.token.clone());
        }
        let (began, request) = (Instant::now(), json!({"role": role, "jwt": jwt.read()?}));
        let Reply { auth } = api.call(path, None, Some(&request)).await.map_err(|failure| failure.message)?;
        let (token, lease) = (header(&auth.client_token)?, Duration::from_secs(auth.lease_duration));
        Ok(session.insert(Session { token, began, lease }).token.clone())
    }
}

impl Session {
    fn serves(&self, refused: Option<&HeaderValue>) -> bool {
        let age = self.began.elapsed();
        let is_ending = !self.lease.is_zero() && age > self.lease - self.lease / 10;
        !is_ending && (refused != Some(&self.token) || age < LOGIN_PAUSE)
    }
}

fn header(token: &str) -> Result<HeaderValue, String> {
    let mut value = HeaderValue::from_str(token).map_err(|_| "the token is not one line of text")?;
    value.set_sensitive(true);
    Ok(value)
}
