//! Microsoft Entra tokens: from a VM's managed identity, or by the client-credentials flow.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use reqwest::RequestBuilder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::client::{self, Client, Route, Trust};
use crate::refresh::Issuer;
use crate::secret::{Secret, setting};
use crate::token::Token;

const METADATA_SERVICE: &str = "http://169.254.169.254";
const METADATA_TOKEN_PATH: &str = "/metadata/identity/oauth2/token";
const AUTHORITY_HOST: &str = "https://login.microsoftonline.com";
const RESOURCE: &str = "https://management.azure.com/";
const SCOPE: &str = "https://management.azure.com/.default";

/// Which of the VM's identities to use.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ManagedIdentityConfig {
    /// The metadata service. Default: `http://169.254.169.254`.
    url: Option<String>,
    /// A user-assigned identity. Default: `AZURE_CLIENT_ID`, or the VM's own identity.
    client_id: Option<String>,
    /// What the token is for. Default: `https://management.azure.com/`.
    resource: Option<String>,
}

/// An application that trusts a Kubernetes service account.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WorkloadIdentityConfig {
    /// Microsoft Entra. Default: `AZURE_AUTHORITY_HOST`, or `https://login.microsoftonline.com`.
    authority_host: Option<String>,
    /// The application's tenant. Default: `AZURE_TENANT_ID`.
    tenant_id: Option<String>,
    /// The application. Default: `AZURE_CLIENT_ID`.
    client_id: Option<String>,
    /// The service account's token. Default: `AZURE_FEDERATED_TOKEN_FILE`.
    token_file: Option<PathBuf>,
    /// What the token is for. Default: `https://management.azure.com/.default`.
    scope: Option<String>,
}

/// An application with a client secret.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClientSecretConfig {
    /// Microsoft Entra. Default: `AZURE_AUTHORITY_HOST`, or `https://login.microsoftonline.com`.
    authority_host: Option<String>,
    /// The application's tenant. Default: `AZURE_TENANT_ID`.
    tenant_id: Option<String>,
    /// The application. Default: `AZURE_CLIENT_ID`.
    client_id: Option<String>,
    /// A file that holds the secret. Default: the value of `AZURE_CLIENT_SECRET`.
    secret_file: Option<PathBuf>,
    /// What the token is for. Default: `https://management.azure.com/.default`.
    scope: Option<String>,
}

impl ManagedIdentityConfig {
    pub(crate) fn issuer(self, trust: Trust) -> Result<impl Issuer<Token>, String> {
        let url = client::parse_url(self.url.as_deref().unwrap_or(METADATA_SERVICE));
        let mut url = url.map_err(|problem| format!("url: {problem}"))?;
        if url.path() == "/" {
            url.set_path(METADATA_TOKEN_PATH);
        }
        let client_id = setting(&self.client_id, "clientId", "AZURE_CLIENT_ID").ok();
        url.query_pairs_mut()
            .append_pair("api-version", "2018-02-01")
            .append_pair("resource", self.resource.as_deref().unwrap_or(RESOURCE))
            .extend_pairs(client_id.map(|id| ("client_id", id)));
        Ok(ManagedIdentity { url, trust, client: Client::default() })
    }
}

impl WorkloadIdentityConfig {
    pub(crate) fn issuer(self, base_dir: &Path, trust: Trust) -> Result<impl Issuer<Token> + use<>, String> {
        let Self { authority_host, tenant_id, client_id, token_file, scope } = self;
        let file = token_file.map(|file| Secret::File(base_dir.join(file)));
        let proof = Proof::Assertion(file.unwrap_or(Secret::FileInVariable("AZURE_FEDERATED_TOKEN_FILE")));
        let authority = authority(&authority_host)?;
        Ok(Application { authority, tenant_id, client_id, scope, proof, trust, client: Client::default() })
    }
}

impl ClientSecretConfig {
    pub(crate) fn issuer(self, base_dir: &Path, trust: Trust) -> Result<impl Issuer<Token> + use<>, String> {
        let Self { authority_host, tenant_id, client_id, secret_file, scope } = self;
        let file = secret_file.map(|file| Secret::File(base_dir.join(file)));
        let proof = Proof::Password(file.unwrap_or(Secret::Variable("AZURE_CLIENT_SECRET".into())));
        let authority = authority(&authority_host)?;
        Ok(Application { authority, tenant_id, client_id, scope, proof, trust, client: Client::default() })
    }
}

struct ManagedIdentity {
    url: Url,
    trust: Trust,
    client: Client,
}

#[async_trait]
impl Issuer<Token> for ManagedIdentity {
    async fn issue(&self) -> Result<(Token, Duration), String> {
        let client = self.client.get(&self.url, &self.trust, Route::Direct).await?;
        let issued = redeem(client.get(self.url.clone()).header("Metadata", "true"), None).await;
        issued.map_err(|cause| format!("Azure's metadata service: {cause}"))
    }
}

struct Application {
    authority: Url,
    tenant_id: Option<String>,
    client_id: Option<String>,
    scope: Option<String>,
    proof: Proof,
    trust: Trust,
    client: Client,
}

enum Proof {
    Assertion(Secret),
    Password(Secret),
}

#[async_trait]
impl Issuer<Token> for Application {
    async fn issue(&self) -> Result<(Token, Duration), String> {
        let tenant = setting(&self.tenant_id, "tenantId", "AZURE_TENANT_ID")?;
        if !tenant.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte)) {
            return Err(format!("{tenant:?} is not a tenant's ID or domain"));
        }
        let client_id = setting(&self.client_id, "clientId", "AZURE_CLIENT_ID")?;
        let (Proof::Assertion(secret) | Proof::Password(secret)) = &self.proof;
        let secret = secret.read()?;
        let scope = self.scope.as_deref().unwrap_or(SCOPE);
        let mut form =
            vec![("grant_type", "client_credentials"), ("client_id", &client_id), ("scope", scope)];
        match self.proof {
            Proof::Assertion(_) => form.extend([
                ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
                ("client_assertion", &secret),
            ]),
            Proof::Password(_) => form.push(("client_secret", &secret)),
        }
        let client = self.client.get(&self.authority, &self.trust, Route::Environment).await?;
        let request = client.post(format!("{}{tenant}/oauth2/v2.0/token", self.authority)).form(&form);
        redeem(request, Some(&secret)).await.map_err(|cause| format!("Microsoft Entra: {cause}"))
    }
}

fn authority(configured: &Option<String>) -> Result<Url, String> {
    let host = setting(configured, "authorityHost", "AZURE_AUTHORITY_HOST").unwrap_or(AUTHORITY_HOST.into());
    client::parse_origin(&host).map_err(|problem| format!("authorityHost or AZURE_AUTHORITY_HOST: {problem}"))
}

/// `sent` is kept out of the error, in case the service quotes it.
async fn redeem(request: RequestBuilder, sent: Option<&str>) -> Result<(Token, Duration), String> {
    let reply = client::ask_for_token(request).await?;
    let fields: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    if !reply.status.is_success() {
        return Err(reply.refusal(fields["error_description"].as_str().or(fields["error"].as_str()), sent));
    }
    // The metadata service sends numbers as strings, and may send a token that it has held for hours.
    let number = |key: &str| fields[key].as_u64().or_else(|| fields[key].as_str()?.parse().ok());
    let left = number("expires_on")
        .and_then(|expiry| expiry.checked_sub(Timestamp::now().as_second().unsigned_abs()));
    match (fields["access_token"].as_str(), number("expires_in").into_iter().chain(left).min()) {
        (Some(token), Some(seconds)) => Ok((Token::bearer(token)?, Duration::from_secs(seconds))),
        _ => Err("its reply lacks access_token or expires_in".into()),
    }
}
