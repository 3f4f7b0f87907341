//! The schemes, and what each adds to a request.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderName, Request, StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::client::{Reply, Trust};
use crate::refresh::{Issuer, Refreshing};
use crate::secret::{HeaderConfig, SecretConfig, Stored};
use crate::token::Token;
use crate::{aws, azure, google, keystone};

/// How nodeseal proves itself to a server. It says where a secret is, and never holds one.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum CredentialConfig {
    /// Sends no credential.
    None,
    /// A fixed token, sent as `Authorization: Bearer`.
    Bearer(SecretConfig),
    /// A fixed token, sent as the whole value of a header.
    Header(HeaderConfig),
    /// AWS Signature Version 4, with keys from the usual AWS sources.
    Aws(aws::AwsConfig),
    /// A Google OAuth2 token, from application default credentials.
    Google(google::GoogleConfig),
    /// An OpenStack Keystone token, from a password or an application credential.
    Keystone(Box<keystone::KeystoneConfig>),
    /// A Microsoft Entra token for the VM's managed identity.
    AzureManagedIdentity(azure::ManagedIdentityConfig),
    /// A Microsoft Entra token, in exchange for a federated token.
    AzureWorkloadIdentity(azure::WorkloadIdentityConfig),
    /// A Microsoft Entra token, in exchange for an application's secret.
    AzureClientSecret(azure::ClientSecretConfig),
}

/// A source of proof. Its tokens are shared by all callers.
pub struct Credential {
    /// The scheme's name in the configuration.
    pub scheme: &'static str,
    source: Source,
}

enum Source {
    Stored(Stored),
    Issued(Arc<Refreshing<Token>>),
    Aws(aws::Signer),
    Keystone(Arc<Refreshing<keystone::Session>>),
}

/// What one request carries.
pub(crate) enum Proof<'a> {
    Stored(Token),
    Issued(&'a Refreshing<Token>, Arc<Token>),
    Aws(&'a aws::Signer, Arc<aws::Keys>),
    Keystone(&'a Refreshing<keystone::Session>, Arc<keystone::Session>),
}

impl Credential {
    /// Files are relative to `base_dir`, and `trust` applies to the token service, if there is one.
    pub fn new(config: CredentialConfig, base_dir: &Path, trust: Trust) -> Result<Option<Self>, String> {
        use CredentialConfig::*;
        let (scheme, source) = match config {
            None => return Ok(Option::None),
            Bearer(config) => ("bearer", Source::Stored(config.bearer(base_dir)?)),
            Header(config) => ("header", Source::Stored(config.header(base_dir)?)),
            Aws(config) => ("aws", Source::Aws(config.signer(base_dir, trust)?)),
            Google(config) => ("google", issued(config.issuer(base_dir, trust)?)),
            Keystone(config) => {
                ("keystone", Source::Keystone(Refreshing::new(config.issuer(base_dir, trust)?)))
            }
            AzureManagedIdentity(config) => ("azureManagedIdentity", issued(config.issuer(trust)?)),
            AzureWorkloadIdentity(config) => {
                ("azureWorkloadIdentity", issued(config.issuer(base_dir, trust)?))
            }
            AzureClientSecret(config) => ("azureClientSecret", issued(config.issuer(base_dir, trust)?)),
        };
        Ok(Some(Self { scheme, source }))
    }

    /// Adds the credential to a request that someone else will send.
    pub async fn authorize(&self, request: Request<Bytes>) -> Result<Request<Bytes>, String> {
        self.proof().await?.add_to(request).await
    }

    /// Whether a login tells where the service is.
    pub(crate) fn has_catalog(&self) -> bool {
        matches!(self.source, Source::Keystone(_))
    }

    pub(crate) async fn proof(&self) -> Result<Proof<'_>, String> {
        Ok(match &self.source {
            Source::Stored(stored) => Proof::Stored(stored.token()?),
            Source::Issued(tokens) => Proof::Issued(tokens, tokens.current().await?),
            Source::Aws(signer) => Proof::Aws(signer, signer.keys.current().await?),
            Source::Keystone(sessions) => Proof::Keystone(sessions, sessions.current().await?),
        })
    }
}

fn issued(issuer: impl Issuer<Token>) -> Source {
    Source::Issued(Refreshing::new(issuer))
}

impl Proof<'_> {
    /// The service's URL in the catalog that came with the token.
    pub(crate) fn catalog_url(&self) -> Option<Result<&Url, &String>> {
        let Self::Keystone(_, session) = self else { return None };
        Some(session.url.as_ref())
    }

    pub(crate) async fn add_to(&self, mut request: Request<Bytes>) -> Result<Request<Bytes>, String> {
        match self {
            Self::Stored(token) => token.add_to(request.headers_mut()),
            Self::Issued(_, token) => token.add_to(request.headers_mut()),
            Self::Keystone(_, session) => session.token.add_to(request.headers_mut()),
            Self::Aws(signer, keys) => return signer.sign(request, keys).await,
        }
        Ok(request)
    }

    /// Forgets a token that the server refused, and keeps an echo of it out of the reply.
    pub(crate) fn heed(&self, reply: &mut Reply) {
        reply.headers.remove(self.header());
        if let Some(secret) = self.secret().filter(|_| !reply.status.is_success()) {
            // All that follows goes too: S3 quotes a request as text, and then in hex.
            let echo = reply.body.windows(secret.len()).position(|bytes| bytes == secret);
            reply.body.truncate(echo.unwrap_or(usize::MAX));
        }
        match (self, reply.status) {
            (Self::Issued(tokens, token), StatusCode::UNAUTHORIZED) => tokens.discard(token),
            (Self::Keystone(sessions, session), StatusCode::UNAUTHORIZED) => sessions.discard(session),
            (Self::Aws(signer, keys), StatusCode::UNAUTHORIZED) => signer.keys.discard(keys),
            (Self::Aws(..), _) if aws::is_throttled(reply) => reply.status = StatusCode::TOO_MANY_REQUESTS,
            (Self::Issued(..), _) if google::is_throttled(reply) => {
                reply.status = StatusCode::TOO_MANY_REQUESTS;
            }
            _ => {}
        }
    }

    fn header(&self) -> &HeaderName {
        match self {
            Self::Stored(token) => &token.header,
            Self::Issued(_, token) => &token.header,
            Self::Keystone(_, session) => &session.token.header,
            Self::Aws(..) => &aws::SESSION_TOKEN,
        }
    }

    /// What the server is sent, and could quote.
    fn secret(&self) -> Option<&[u8]> {
        let secret = match self {
            Self::Stored(token) => token.secret(),
            Self::Issued(_, token) => token.secret(),
            Self::Keystone(_, session) => session.token.secret(),
            Self::Aws(_, keys) => keys.session_token.as_ref()?.as_bytes(),
        };
        (!secret.is_empty()).then_some(secret)
    }
}
