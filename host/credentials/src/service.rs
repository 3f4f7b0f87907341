//! A server, and the credential that it gets.

use bytes::Bytes;
use http::{HeaderMap, Method, Request};
use url::Url;

use crate::Credential;
use crate::client::{self, Client, Reply, Route, Trust};

/// A server with its connections and credential. Nothing connects before the first request.
pub struct Service {
    /// None where the credential's catalog has it.
    url: Option<Url>,
    trust: Trust,
    client: Client,
    credential: Option<Credential>,
}

impl Service {
    /// `url` is an origin. With Keystone it may have a path as in the catalog, or be left to the catalog.
    pub fn new(url: Option<&str>, trust: Trust, credential: Option<Credential>) -> Result<Self, String> {
        let url = match (url, credential.as_ref().is_some_and(Credential::has_catalog)) {
            (Some(url), true) => Some(client::parse_base(url)?),
            (Some(url), false) => Some(client::parse_origin(url)?),
            (None, true) => None,
            (None, false) => return Err("give this endpoint's origin, such as https://api.example".into()),
        };
        Ok(Self { url, trust, client: Client::default(), credential })
    }

    /// Where requests go, for people to read.
    pub fn place(&self) -> &str {
        self.url.as_ref().map_or("(Keystone's catalog)", |url| url.as_str().trim_end_matches('/'))
    }

    /// The name of the credential's scheme, if there is one.
    pub fn scheme(&self) -> Option<&'static str> {
        self.credential.as_ref().map(|credential| credential.scheme)
    }

    /// Sends one request, and reads at most `max_bytes` of reply. `target` is an encoded path and query.
    pub async fn send(
        &self,
        method: Method,
        target: &str,
        headers: HeaderMap,
        body: Bytes,
        max_bytes: usize,
    ) -> Result<Reply, String> {
        let no_credential = |cause| format!("no credential: {cause}");
        let proof = match &self.credential {
            Some(credential) => Some(credential.proof().await.map_err(no_credential)?),
            None => None,
        };
        let listed = proof.as_ref().and_then(|proof| proof.catalog_url());
        let url = self.url.as_ref().map(Ok).or(listed).ok_or("it has no URL")??;
        // Parsed as the client will parse it, so that a signature covers what is sent.
        let whole = Url::parse(&format!("{}{target}", url.as_str().trim_end_matches('/'))).ok();
        let uri = whole.and_then(|whole| whole.as_str().parse().ok()).ok_or("the path is not valid")?;
        let mut request = Request::new(body);
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, uri, headers);
        if let Some(proof) = &proof {
            request = proof.add_to(request).await.map_err(no_credential)?;
        }
        let client = self.client.get(url, &self.trust, Route::Environment).await?;
        let mut reply = client::exchange(client::adopt(client, request), max_bytes).await?;
        if let Some(proof) = &proof {
            proof.heed(&mut reply);
        }
        Ok(reply)
    }
}
