//! Google OAuth2 tokens, from application default credentials.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use reqsign_core::{Context, ProvideCredential, Result as Outcome};
use reqsign_google::{
    Credential, EnvCredentialProvider, ServiceAccountTokenCredentialProvider, VmMetadataCredentialProvider,
    WellKnownCredentialProvider,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::client::{self, Reply, Trust};
use crate::refresh::Issuer;
use crate::reqsign;
use crate::token::Token;

/// Where a Google identity comes from: the first of a credentials file, gcloud's own file and the
/// metadata server.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GoogleConfig {
    /// A service account's key, or a workload identity federation's configuration, as JSON.
    /// Default: `GOOGLE_APPLICATION_CREDENTIALS`.
    file: Option<PathBuf>,
    /// The metadata server, as `http://HOST`. Default: `GCE_METADATA_HOST`, or
    /// `http://metadata.google.internal`.
    metadata_url: Option<String>,
    /// Where a service account's key is exchanged for a token. Default: the file's `token_uri`.
    token_url: Option<String>,
    /// The OAuth2 scope. Default: `https://www.googleapis.com/auth/cloud-platform`.
    scope: Option<String>,
}

impl GoogleConfig {
    pub(crate) fn issuer(self, base_dir: &Path, trust: Trust) -> Result<impl Issuer<Token> + use<>, String> {
        let Self { file, metadata_url, token_url, scope } = self;
        token_url.as_deref().map(client::parse_base).transpose().map_err(|it| format!("tokenUrl: {it}"))?;
        let host = metadata_url.map(|url| match client::parse_url(&url) {
            Ok(url) if url.scheme() == "http" && url.path() == "/" => Ok(url.authority().to_owned()),
            _ => Err("metadataUrl: give it as http://HOST"),
        });
        let context = reqsign::context(
            trust,
            [
                (
                    "GOOGLE_APPLICATION_CREDENTIALS",
                    file.map(|file| base_dir.join(file).to_string_lossy().into()),
                ),
                ("GCE_METADATA_HOST", host.transpose()?),
                ("GOOGLE_SCOPE", scope),
            ],
        );
        Ok(Google { context, token_url })
    }
}

/// Compute Engine says "slow down" with a 403, and a reason in the body.
pub(crate) fn is_throttled(reply: &Reply) -> bool {
    let reasons = [r#""rateLimitExceeded""#, r#""userRateLimitExceeded""#];
    reply.status == http::StatusCode::FORBIDDEN
        && str::from_utf8(&reply.body).is_ok_and(|body| reasons.iter().any(|reason| body.contains(reason)))
}

struct Google {
    context: Context,
    token_url: Option<String>,
}

#[async_trait]
impl Issuer<Token> for Google {
    async fn issue(&self) -> Result<(Token, Duration), String> {
        let found = self.find().await.map_err(|error| format!("Google: {}", reqsign::explain(error)))?;
        let token = found.as_ref().and_then(Credential::token).ok_or(
            "Google's metadata server gave no token; give the instance a service account, \
             or set GOOGLE_APPLICATION_CREDENTIALS",
        )?;
        Ok((Token::bearer(token.access_token())?, reqsign::lifetime(token.expires_at())))
    }
}

impl Google {
    /// reqsign's own chain passes over a file that fails, which would act under another identity.
    async fn find(&self) -> Outcome<Option<Credential>> {
        let mut found = EnvCredentialProvider::new().provide_credential(&self.context).await?;
        if found.is_none() {
            found = WellKnownCredentialProvider::new().provide_credential(&self.context).await?;
        }
        let Some(found) = found else {
            return VmMetadataCredentialProvider::new().provide_credential(&self.context).await;
        };
        let Some(account) = found.service_account() else { return Ok(Some(found)) };
        let mut exchange = ServiceAccountTokenCredentialProvider::new(account.clone());
        if let Some(url) = self.token_url.as_deref().or(account.token_uri()) {
            exchange = exchange.with_token_uri(url)?;
        }
        exchange.provide_credential(&self.context).await
    }
}
