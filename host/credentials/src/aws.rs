//! AWS Signature Version 4, and the chain of places where its keys may be.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use http::{HeaderName, Request};
pub(crate) use reqsign_aws_v4::Credential as Keys;
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, DefaultCredentialProvider, ECSCredentialProvider,
    EnvCredentialProvider, IMDSv2CredentialProvider, PayloadHash, RequestSigner,
};
use reqsign_core::{Context, ProvideCredentialDyn, SignRequest};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::client::{self, Reply, Trust};
use crate::refresh::{Issuer, Refreshing};
use crate::reqsign;
use crate::secret::{Secret, SecretConfig, variable};

pub(crate) static SESSION_TOKEN: HeaderName = HeaderName::from_static("x-amz-security-token");

/// What to sign for, and optionally where the keys are. Without `accessKeyId` they are taken from the
/// first of: the `AWS_*` variables, a web identity, the shared files, the container's agent and the
/// instance's role.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AwsConfig {
    /// The service's signing name, such as `ec2`, `sts` or `s3`.
    service: String,
    /// The region to sign for, such as `eu-west-1`.
    region: String,
    /// The ID of a fixed key. It goes with `secretAccessKey`.
    access_key_id: Option<SecretConfig>,
    /// The secret of a fixed key.
    secret_access_key: Option<SecretConfig>,
    /// The instance metadata service. Default: `AWS_EC2_METADATA_SERVICE_ENDPOINT`, or
    /// `http://169.254.169.254`.
    metadata_url: Option<String>,
    /// Where a web identity is exchanged for keys. Default: `AWS_ENDPOINT_URL_STS`, or the region's STS.
    sts_url: Option<String>,
}

impl AwsConfig {
    pub(crate) fn signer(self, base_dir: &Path, trust: Trust) -> Result<Signer, String> {
        let Self { service, region, access_key_id, secret_access_key, metadata_url, sts_url } = self;
        for (key, name) in [("service", &service), ("region", &region)] {
            if name.is_empty()
                || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
            {
                return Err(format!("{key}: {name:?} is not the name of a {key}"));
            }
        }
        metadata_url
            .as_deref()
            .map(client::parse_url)
            .transpose()
            .map_err(|it| format!("metadataUrl: {it}"))?;
        sts_url.as_deref().map(client::parse_origin).transpose().map_err(|it| format!("stsUrl: {it}"))?;
        let metadata_url = metadata_url.or(variable("AWS_EC2_METADATA_SERVICE_ENDPOINT").ok());
        let context = reqsign::context(
            trust,
            [
                (
                    "AWS_EC2_METADATA_SERVICE_ENDPOINT",
                    metadata_url.map(|url| url.trim_end_matches('/').into()),
                ),
                ("AWS_ENDPOINT_URL_STS", sts_url),
                ("AWS_REGION", variable("AWS_REGION").ok().or(Some(region.clone()))),
                ("AWS_STS_REGIONAL_ENDPOINTS", Some("regional".into())),
            ],
        );
        let keys = match (access_key_id, secret_access_key) {
            (None, None) => Refreshing::new(Chain(context.clone())),
            (Some(id), Some(secret)) => {
                Refreshing::new(Fixed(id.locate(base_dir)?, secret.locate(base_dir)?))
            }
            _ => return Err("give both `accessKeyId` and `secretAccessKey`, or neither".into()),
        };
        Ok(Signer { keys, context, signer: RequestSigner::new(&service, &region) })
    }
}

pub(crate) struct Signer {
    pub(crate) keys: Arc<Refreshing<Keys>>,
    context: Context,
    signer: RequestSigner,
}

impl Signer {
    pub(crate) async fn sign(&self, request: Request<Bytes>, keys: &Keys) -> Result<Request<Bytes>, String> {
        let (mut head, body) = request.into_parts();
        head.extensions
            .insert(PayloadHash::new(hex::encode(digest(&SHA256, &body))).map_err(reqsign::explain)?);
        self.signer
            .sign_request(&self.context, &mut head, Some(keys), None)
            .await
            .map_err(reqsign::explain)?;
        // The client derives it from the URL, and HTTP/2 carries it elsewhere.
        head.headers.remove(http::header::HOST);
        Ok(Request::from_parts(head, body))
    }
}

/// Where a service is in a region.
pub fn aws_origin(service: &str, region: &str) -> String {
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    format!("https://{service}.{region}.{domain}")
}

/// AWS says "slow down" with a 400 or a 503, and a code in the body.
pub(crate) fn is_throttled(reply: &Reply) -> bool {
    let codes = ["<Code>RequestLimitExceeded<", "<Code>Throttling<", "<Code>SlowDown<"];
    matches!(reply.status.as_u16(), 400 | 503)
        && str::from_utf8(&reply.body).is_ok_and(|body| codes.iter().any(|code| body.contains(code)))
}

struct Fixed(Secret, Secret);

#[async_trait]
impl Issuer<Keys> for Fixed {
    async fn issue(&self) -> Result<(Keys, Duration), String> {
        let keys =
            Keys { access_key_id: self.0.read()?, secret_access_key: self.1.read()?, ..Keys::default() };
        Ok((keys, reqsign::lifetime(None)))
    }
}

/// reqsign's own chain passes over a source that fails, which would act under another identity.
struct Chain(Context);

#[async_trait]
impl Issuer<Keys> for Chain {
    async fn issue(&self) -> Result<(Keys, Duration), String> {
        let files = DefaultCredentialProvider::builder().no_web_identity().no_ecs().no_imds().build();
        let sources: [(_, &dyn ProvideCredentialDyn<Credential = Keys>); 5] = [
            ("the AWS variables", &EnvCredentialProvider::new()),
            ("the web identity", &AssumeRoleWithWebIdentityCredentialProvider::new()),
            ("the shared AWS files", &files),
            ("the container's agent", &ECSCredentialProvider::new()),
            ("EC2's metadata service", &IMDSv2CredentialProvider::new()),
        ];
        for (name, source) in sources {
            let found = source.provide_credential_dyn(&self.0).await;
            if let Some(keys) = found.map_err(|error| format!("{name}: {}", reqsign::explain(error)))? {
                let lifetime = reqsign::lifetime(keys.expires_in);
                return Ok((keys, lifetime));
            }
        }
        Err("no AWS keys were found; give the instance a role, or set AWS_ACCESS_KEY_ID".into())
    }
}
