//! The part of the OCI distribution protocol that a pull needs. Every read has a limit.

use std::time::Duration;

use nodeseal_credentials::client::{is_loopback, read_body};
use reqwest::header::{ACCEPT, WWW_AUTHENTICATE};
use reqwest::{Certificate, Client, RequestBuilder, Response, StatusCode, redirect};
use serde::Deserialize;
use url::Url;

use crate::artifact::Descriptor;
use crate::login::host_of;
use crate::{Error, Login, Pull};

/// The limit on anything but the module.
pub(crate) const MAX_DOCUMENT_BYTES: u64 = 1 << 20;
const MAX_REDIRECTS: usize = 5;
const SILENCE: Duration = Duration::from_secs(10);
const MANIFESTS: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
                         application/vnd.docker.distribution.manifest.v2+json";

/// One repository.
pub(crate) struct Registry<'a> {
    client: Client,
    base: Url,
    scope: String,
    login: Option<&'a Login>,
    authorization: Authorization,
}

enum Authorization {
    None,
    Basic,
    Bearer(String),
}

impl<'a> Registry<'a> {
    pub(crate) fn new(Pull { reference, login, roots, .. }: &'a Pull) -> Result<Self, Error> {
        let path = format!("{}/v2/{}/", host_of(&reference.registry), reference.repository);
        let url = |scheme| Url::parse(&format!("{scheme}://{path}")).expect("a reference is safe in a URL");
        let is_plain = roots.is_empty() && is_loopback(&url("http"));
        let base = url(if is_plain { "http" } else { "https" });

        let origin = base.clone();
        let redirects = redirect::Policy::custom(move |attempt| {
            match attempt.previous().len() <= MAX_REDIRECTS && may_lead(&origin, attempt.url()) {
                true => attempt.follow(),
                false => attempt.error("it redirects too often, or to plain HTTP"),
            }
        });
        let roots = roots.iter().map(|root| Certificate::from_der(root.der()));
        let roots = roots.collect::<Result<Vec<_>, _>>().map_err(Error::unavailable)?;
        let builder = Client::builder()
            .user_agent(concat!("nodeseal/", env!("CARGO_PKG_VERSION")))
            .redirect(redirects)
            .connect_timeout(SILENCE / 2)
            .read_timeout(SILENCE);
        let builder = if is_plain { builder.tls_certs_only([]) } else { builder.tls_certs_merge(roots) };
        let builder = if is_loopback(&base) { builder.no_proxy() } else { builder };
        Ok(Self {
            client: builder.build().map_err(Error::unavailable)?,
            base,
            scope: format!("repository:{}:pull", reference.repository),
            login: login.as_ref(),
            authorization: Authorization::None,
        })
    }

    /// The manifest or index with a tag or digest, if there is one.
    pub(crate) async fn manifest(&mut self, version: &str) -> Result<Option<Vec<u8>>, Error> {
        self.get(&format!("manifests/{version}"), MAX_DOCUMENT_BYTES).await
    }

    /// A blob's bytes, and no more of them than were announced.
    pub(crate) async fn blob(&mut self, blob: &Descriptor) -> Result<Vec<u8>, Error> {
        self.get(&format!("blobs/{}", blob.digest), blob.size).await?.ok_or(Error::Missing("layer"))
    }

    pub(crate) async fn get(&mut self, path: &str, limit: u64) -> Result<Option<Vec<u8>>, Error> {
        let mut response = self.send(path).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            self.authorization = self.answer_challenge(&response).await?;
            response = self.send(path).await?;
        }
        match response.status().as_u16() {
            // How some registries say that they lack the referrers API.
            400 | 405 | 406 | 501 if path.starts_with("referrers/") => Ok(None),
            _ => read(response, limit).await,
        }
    }

    /// reqwest takes the `Authorization` header off when a redirect leaves the registry.
    async fn send(&self, path: &str) -> Result<Response, Error> {
        let request = self.client.get(format!("{}{path}", self.base)).header(ACCEPT, MANIFESTS);
        let request = match &self.authorization {
            Authorization::None => request,
            Authorization::Basic => self.with_login(request),
            Authorization::Bearer(token) => request.bearer_auth(token),
        };
        request.send().await.map_err(Error::unavailable)
    }

    /// A registry either takes the login itself, or names a service that trades it for a token.
    async fn answer_challenge(&self, refusal: &Response) -> Result<Authorization, Error> {
        #[derive(Deserialize)]
        struct Grant {
            token: Option<String>,
            access_token: Option<String>,
        }

        // The storage that a blob redirects to has no claim on the login.
        if refusal.url().origin() != self.base.origin() {
            return Err(Error::Refused(refusal.status().as_u16()));
        }
        let challenge = refusal.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
        let bearer = challenge.and_then(|challenge| challenge.split_once(' '));
        let Some((_, parameters)) = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(Authorization::Basic);
        };
        let parameter = |name| {
            let mut pairs = parameters.split(',').filter_map(|pair| pair.trim().split_once('='));
            pairs.find(|(key, _)| *key == name).map(|(_, value)| value.trim_matches('"'))
        };
        let realm = parameter("realm").and_then(|realm| Url::parse(realm).ok());
        let realm = (realm.filter(|realm| may_lead(&self.base, realm)))
            .ok_or_else(|| Error::Unavailable("its token service has no https:// address".into()))?;
        let query = [("service", parameter("service")), ("scope", Some(&self.scope))];
        let response = self.with_login(self.client.get(realm).query(&query)).send().await;
        let body = read(response.map_err(Error::unavailable)?, MAX_DOCUMENT_BYTES).await?;
        let grant = body.and_then(|body| serde_json::from_slice::<Grant>(&body).ok());
        (grant.and_then(|grant| grant.token.or(grant.access_token)).map(Authorization::Bearer))
            .ok_or_else(|| Error::Unavailable("its token service gave no token".into()))
    }

    fn with_login(&self, request: RequestBuilder) -> RequestBuilder {
        match self.login {
            Some(Login { user, password }) => request.basic_auth(user, Some(password)),
            None => request,
        }
    }
}

async fn read(mut response: Response, limit: u64) -> Result<Option<Vec<u8>>, Error> {
    match response.status().as_u16() {
        200 => {}
        404 => return Ok(None),
        status @ (401 | 403) => return Err(Error::Refused(status)),
        _ => return Err(Error::Unavailable(format!("it answered {}", response.status()))),
    }
    let body = read_body(&mut response, limit).await.map_err(Error::unavailable)?;
    body.map(Some).ok_or(Error::LongAnswer(limit))
}

/// Whether a registry may send the host on to a URL: only one on loopback may lead to plain HTTP, there.
fn may_lead(registry: &Url, to: &Url) -> bool {
    to.scheme() == "https" || (is_loopback(registry) && is_loopback(to))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_stays_on_loopback() {
        for (registry, to, expected) in [
            ("https://reg.example", "https://storage.example", true),
            ("https://reg.example", "http://storage.example", false),
            ("https://reg.example", "http://127.0.0.1", false),
            ("http://localhost:5000", "http://[::1]:5001", true),
            ("http://127.0.0.1", "http://localhost.example", false),
        ] {
            assert_eq!(may_lead(&registry.parse().unwrap(), &to.parse().unwrap()), expected, "{to}");
        }
    }
}
