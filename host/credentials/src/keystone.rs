//! OpenStack Keystone v3: a token, and the catalog that says where a service is.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use http::HeaderName;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use crate::client::{self, Client, Route, Trust};
use crate::refresh::Issuer;
use crate::secret::{Secret, SecretConfig, setting, variable};
use crate::token::Token;

/// A Keystone login. A password outranks an application credential that is only in the environment.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KeystoneConfig {
    /// The service's type in the catalog, such as `compute` or `object-store`.
    service: String,
    /// Keystone, with or without `/v3`. Default: `OS_AUTH_URL`.
    auth_url: Option<String>,
    /// Which region's endpoint to use. Default: `OS_REGION_NAME`, or the only one.
    region: Option<String>,
    /// Which of the service's endpoints to use: `public`, `internal` or `admin`. Default: `public`.
    interface: Option<String>,
    /// The application credential to log in with. Default: `OS_APPLICATION_CREDENTIAL_ID`.
    application_credential_id: Option<String>,
    /// In place of the ID, together with the user. Default: `OS_APPLICATION_CREDENTIAL_NAME`.
    application_credential_name: Option<String>,
    /// The application credential's secret. Default: `OS_APPLICATION_CREDENTIAL_SECRET`.
    application_credential_secret: Option<SecretConfig>,
    /// The user to log in as. Default: `OS_USERNAME`, or the ID in `OS_USERID`.
    username: Option<String>,
    /// The user's password. Default: `OS_PASSWORD`.
    password: Option<SecretConfig>,
    /// The project that a password's token is for. Default: `OS_PROJECT_ID` or `OS_TENANT_ID`.
    project_id: Option<String>,
    /// In place of the ID. Default: `OS_PROJECT_NAME` or `OS_TENANT_NAME`.
    project_name: Option<String>,
    /// The domain of the user and the project. Default: `OS_USER_DOMAIN_*` or `OS_PROJECT_DOMAIN_*`,
    /// then `OS_DOMAIN_*`, by `ID` or `NAME`.
    domain_name: Option<String>,
}

impl KeystoneConfig {
    pub(crate) fn issuer(
        self,
        base_dir: &Path,
        trust: Trust,
    ) -> Result<impl Issuer<Session> + use<>, String> {
        self.auth_url
            .as_deref()
            .map(client::parse_base)
            .transpose()
            .map_err(|it| format!("authUrl: {it}"))?;
        if !matches!(self.interface.as_deref(), None | Some("public" | "internal" | "admin")) {
            return Err("interface: give public, internal or admin".into());
        }
        let locate = |secret: &Option<SecretConfig>, name: &str| {
            secret.clone().map_or(Ok(Secret::Variable(name.into())), |secret| secret.locate(base_dir))
        };
        Ok(Keystone {
            password: locate(&self.password, "OS_PASSWORD")?,
            application_secret: locate(
                &self.application_credential_secret,
                "OS_APPLICATION_CREDENTIAL_SECRET",
            )?,
            config: self,
            trust,
            client: Client::default(),
        })
    }

    /// The body of a login by password.
    fn by_password(&self, password: &str) -> Result<Value, String> {
        let mut user = self.user()?;
        user["password"] = password.into();
        let by_id = |id| json!({"id": id});
        let by_name = |name| json!({"name": name, "domain": self.domain("PROJECT")});
        let project = (self.project_id.clone().map(by_id))
            .or(self.project_name.clone().map(by_name))
            .or(first_of(&["OS_PROJECT_ID", "OS_TENANT_ID"]).map(by_id))
            .or(first_of(&["OS_PROJECT_NAME", "OS_TENANT_NAME"]).map(by_name));
        let mut auth = json!({"identity": {"methods": ["password"], "password": {"user": user}}});
        // Without a scope, Keystone takes the user's default project.
        if let Some(project) = project {
            auth["scope"] = json!({"project": project});
        }
        Ok(auth)
    }

    /// Names the application credential, if one is to be used.
    fn application(&self) -> Result<Option<Value>, String> {
        // kOps passes on both, and gophercloud then takes the password. What is configured comes first.
        let has_password = self.password.is_some()
            || (self.application_credential_secret.is_none() && variable("OS_PASSWORD").is_ok());
        let chosen = |configured: &Option<String>, name| {
            configured.clone().or(variable(name).ok().filter(|_| !has_password))
        };
        if let Some(id) = chosen(&self.application_credential_id, "OS_APPLICATION_CREDENTIAL_ID") {
            return Ok(Some(json!({"id": id})));
        }
        let name = chosen(&self.application_credential_name, "OS_APPLICATION_CREDENTIAL_NAME");
        name.map(|name| Ok(json!({"name": name, "user": self.user()?}))).transpose()
    }

    fn user(&self) -> Result<Value, String> {
        match (setting(&self.username, "username", "OS_USERNAME"), variable("OS_USERID")) {
            (Ok(name), _) => Ok(json!({"name": name, "domain": self.domain("USER")})),
            (_, Ok(id)) => Ok(json!({"id": id})),
            (Err(unset), _) => Err(unset),
        }
    }

    fn domain(&self, of: &str) -> Value {
        let from = |prefix: &str| {
            let by = |key: &str, suffix: &str| {
                variable(&format!("{prefix}_{suffix}")).ok().map(|it| json!({key: it}))
            };
            by("id", "ID").or(by("name", "NAME"))
        };
        let configured = self.domain_name.as_ref().map(|name| json!({"name": name}));
        configured
            .or(from(&format!("OS_{of}_DOMAIN")))
            .or(from("OS_DOMAIN"))
            .unwrap_or(json!({"id": "default"}))
    }

    fn find_in(&self, catalog: &Value) -> Result<Url, String> {
        // kOps takes the quotes off too.
        let region =
            self.region.clone().or(variable("OS_REGION_NAME").ok().map(|it| it.trim_matches('\'').into()));
        let (service, interface) = (&self.service, self.interface.as_deref().unwrap_or("public"));
        let services = catalog.as_array().into_iter().flatten().filter(|entry| entry["type"] == **service);
        let mut urls: Vec<_> = (services.filter_map(|entry| entry["endpoints"].as_array()).flatten())
            .filter(|it| it["interface"] == interface)
            .filter(|it| {
                region.as_deref().is_none_or(|region| it["region_id"] == region || it["region"] == region)
            })
            .filter_map(|it| it["url"].as_str())
            .collect();
        urls.dedup();
        let problem = match (urls.as_slice(), &region) {
            ([url], _) | ([url, ..], Some(_)) => match client::parse_base(url) {
                Ok(url) => return Ok(url),
                Err(problem) => format!("an unusable {interface} URL for {service}: {problem}"),
            },
            ([], Some(region)) => format!("no {interface} endpoint for {service} in the region {region}"),
            ([], None) => format!("no {interface} endpoint for {service}"),
            _ => format!("several endpoints for {service}; set `region` or OS_REGION_NAME"),
        };
        Err(format!("Keystone's catalog has {problem}"))
    }
}

fn first_of(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| variable(name).ok())
}

/// What a login gives.
pub(crate) struct Session {
    pub(crate) token: Token,
    /// The service's URL, or why the catalog lacks it.
    pub(crate) url: Result<Url, String>,
}

struct Keystone {
    config: KeystoneConfig,
    password: Secret,
    application_secret: Secret,
    trust: Trust,
    client: Client,
}

#[async_trait]
impl Issuer<Session> for Keystone {
    async fn issue(&self) -> Result<(Session, Duration), String> {
        let url = setting(&self.config.auth_url, "authUrl", "OS_AUTH_URL")?;
        let url = client::parse_base(&url).map_err(|problem| format!("OS_AUTH_URL: {problem}"))?;
        let application = self.config.application()?;
        let secret = if application.is_some() { &self.application_secret } else { &self.password }.read()?;
        let auth = match application {
            Some(mut application) => {
                application["secret"] = secret.as_str().into();
                json!({"identity": {"methods": ["application_credential"], "application_credential": application}})
            }
            None => self.config.by_password(&secret)?,
        };
        let login = self.log_in(&url, auth, &secret).await;
        login.map_err(|cause| format!("Keystone: {cause}"))
    }
}

impl Keystone {
    async fn log_in(&self, url: &Url, auth: Value, secret: &str) -> Result<(Session, Duration), String> {
        let root = url.as_str().trim_end_matches('/').trim_end_matches("/v3");
        let client = self.client.get(url, &self.trust, Route::Environment).await?;
        let request = client.post(format!("{root}/v3/auth/tokens")).json(&json!({"auth": auth}));
        let reply = client::ask_for_token(request).await?;
        let fields: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        if !reply.status.is_success() {
            return Err(reply.refusal(fields["error"]["message"].as_str(), Some(secret)));
        }
        let token = reply.headers.get("x-subject-token").and_then(|token| token.to_str().ok());
        let expiry = fields["token"]["expires_at"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
        let (token, expiry) = token.zip(expiry).ok_or("its reply lacks X-Subject-Token or expires_at")?;
        let session = Session {
            token: Token::new(HeaderName::from_static("x-auth-token"), token)?,
            url: self.config.find_in(&fields["token"]["catalog"]),
        };
        Ok((session, expiry.duration_since(Timestamp::now()).try_into().unwrap_or_default()))
    }
}
