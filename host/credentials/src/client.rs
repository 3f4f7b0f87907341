//! HTTP clients for endpoints and token services.

use std::error::Error;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{HeaderMap, Request, StatusCode};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::{Certificate, ClientBuilder, RequestBuilder, Response, redirect};
use tokio::sync::OnceCell;
use url::{Host, Url};

use crate::files;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// Azure's load balancers silently drop a connection after four idle minutes.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const TOKEN_TIMEOUT: Duration = Duration::from_secs(20);
/// Keystone sends its whole catalog with a token.
const MAX_TOKEN_REPLY_BYTES: usize = 1 << 20;
const MAX_QUOTED_CHARACTERS: usize = 512;

/// A whole reply.
#[derive(Clone)]
pub struct Reply {
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Bytes,
}

impl Reply {
    /// Words a token service's refusal. The secret that was `sent` is kept out, in case it is quoted.
    pub(crate) fn refusal(&self, said: Option<&str>, sent: Option<&str>) -> String {
        let said = said.unwrap_or("no reason given");
        let said = sent.map_or_else(|| said.to_owned(), |secret| said.replace(secret, "[redacted]"));
        format!("it answered {}: {}", self.status, first_line(&said))
    }
}

/// Which certificate authorities a client accepts.
#[derive(Clone)]
pub enum Trust {
    /// These alone.
    Only(Vec<Certificate>),
    /// The system's, and these.
    SystemAnd(Vec<Certificate>),
}

impl Trust {
    /// The CAs in a PEM file, or without one the system's.
    pub fn read(ca: Option<&Path>) -> Result<Self, String> {
        ca.map_or(Ok(Self::SystemAnd(Vec::new())), |path| read_roots(path).map(Self::Only))
    }

    /// For the token service of a server that is trusted in this way: a private cloud's shares its CA.
    pub fn and_system(&self) -> Self {
        let (Self::Only(roots) | Self::SystemAnd(roots)) = self;
        Self::SystemAnd(roots.clone())
    }
}

/// Whether `HTTPS_PROXY` and `NO_PROXY` apply, as they do in the clouds' own SDKs.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    /// Never through a proxy.
    Direct,
    /// As the variables say, except to loopback.
    Environment,
}

/// A client for one server, built on first use because reading the system's roots is slow.
#[derive(Default)]
pub struct Client(OnceCell<reqwest::Client>);

impl Client {
    /// The first call's arguments hold for good.
    pub async fn get(&self, url: &Url, trust: &Trust, route: Route) -> Result<&reqwest::Client, String> {
        let build = || async {
            let mut builder = match trust.clone() {
                _ if url.scheme() == "http" => builder().tls_certs_only([]),
                Trust::Only(roots) => builder().tls_certs_only(roots),
                Trust::SystemAnd(roots) => builder().tls_certs_merge(roots),
            };
            if route == Route::Direct || is_loopback(url) {
                builder = builder.no_proxy();
            }
            let built = tokio::task::spawn_blocking(|| builder.build()).await;
            built.map_err(|error| error.to_string())?.map_err(explain)
        };
        self.0.get_or_try_init(build).await
    }
}

/// Sends a request and reads at most `max_bytes` of reply.
pub async fn exchange(request: RequestBuilder, max_bytes: usize) -> Result<Reply, String> {
    let mut response = request.send().await.map_err(explain)?;
    let body = read_body(&mut response, max_bytes as u64).await.map_err(explain)?;
    let body = body.ok_or_else(|| format!("its reply is larger than {} KiB", max_bytes >> 10))?;
    // The originals would keep their connection's read buffer alive for as long as the reply is cached.
    let headers = response.headers().iter();
    let headers = headers.filter_map(|(name, value)| Some((name.clone(), value.as_bytes().try_into().ok()?)));
    Ok(Reply { status: response.status(), headers: headers.collect(), body: body.into() })
}

/// The whole body, or none if that is longer than `max_bytes`.
pub async fn read_body(response: &mut Response, max_bytes: u64) -> reqwest::Result<Option<Vec<u8>>> {
    let announced = response.content_length().unwrap_or(0);
    if announced > max_bytes {
        return Ok(None);
    }
    let mut body = Vec::with_capacity(announced as usize);
    while let Some(chunk) = response.chunk().await? {
        if (body.len() + chunk.len()) as u64 > max_bytes {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// The wait that a reply asks for, as seconds or a date (RFC 9110, section 10.2.3).
pub fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?;
    value.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = DateTimeParser::new().parse_timestamp(value).ok()?;
        Some(date.duration_since(now).try_into().unwrap_or_default())
    })
}

pub(crate) async fn ask_for_token(request: RequestBuilder) -> Result<Reply, String> {
    exchange(request.timeout(TOKEN_TIMEOUT), MAX_TOKEN_REPLY_BYTES).await
}

pub(crate) fn adopt(client: &reqwest::Client, request: Request<Bytes>) -> RequestBuilder {
    let (head, body) = request.into_parts();
    client.request(head.method, head.uri.to_string()).headers(head.headers).body(body)
}

fn read_roots(path: &Path) -> Result<Vec<Certificate>, String> {
    let wrong = |problem| format!("{}: {problem}; it must hold CA certificates as PEM", path.display());
    let damaged = |error| wrong(format!("a certificate is damaged ({})", explain(error)));
    let bundle = nodeseal_pki::Certificate::bundle_from_pem(files::read_text(path)?.as_bytes());
    let bundle = bundle.map_err(|error| wrong(error.to_string()))?;
    let roots = bundle.iter().map(|root| Certificate::from_der(root.der())).collect::<Result<Vec<_>, _>>();
    let roots = roots.map_err(damaged)?;
    // Only building a client shows that TLS can use them.
    builder().tls_certs_only(roots.clone()).build().map_err(damaged)?;
    Ok(roots)
}

/// Parses the URL of a server. Errors never quote it, since it may hold a password.
pub(crate) fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text)
        .map_err(|error| format!("this is not a URL such as https://api.example: {error}"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("the URL must start with https://".into());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("the URL must not hold a user or password; use `credential`".into());
    }
    Ok(url)
}

/// Parses the URL, with any path, of a server that gets credentials or gives facts, and so needs TLS.
pub(crate) fn parse_base(text: &str) -> Result<Url, String> {
    let url = parse_url(text)?;
    require_tls(&url)?;
    if url.query().is_some() || url.fragment().is_some() {
        return Err(format!("give only the origin, {}", url.origin().ascii_serialization()));
    }
    Ok(url)
}

/// The same, without a path.
pub fn parse_origin(text: &str) -> Result<Url, String> {
    match parse_base(text)? {
        url if url.path() == "/" => Ok(url),
        url => Err(format!("give only the origin, {}", url.origin().ascii_serialization())),
    }
}

pub(crate) fn require_tls(url: &Url) -> Result<(), String> {
    match url.scheme() {
        "http" if !is_loopback(url) => Err("plain http is only for loopback addresses; use https".into()),
        _ => Ok(()),
    }
}

fn builder() -> ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("nodeseal/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT)
}

/// Whether a URL names this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// Leaves the URL out, since its query may carry a node's token or a redirect's signature.
pub fn explain(error: reqwest::Error) -> String {
    with_causes(&error.without_url())
}

/// HTTP clients keep the useful part at the bottom.
pub(crate) fn with_causes(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    first_line(&causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}

/// What is safe to quote of a server's words.
fn first_line(text: &str) -> String {
    text.chars().take_while(|character| !character.is_control()).take(MAX_QUOTED_CHARACTERS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_both_forms_of_retry_after() {
        let now = "2030-01-01T00:00:00Z".parse().unwrap();
        let cases = [
            ("3", Some(3)),
            ("Tue, 01 Jan 2030 00:00:09 GMT", Some(9)),
            ("Mon, 31 Dec 2029 00:00:00 GMT", Some(0)),
            ("-1", None),
            ("soon", None),
        ];
        for (value, seconds) in cases {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, value.parse().unwrap())]);
            assert_eq!(retry_after(&headers, now), seconds.map(Duration::from_secs), "{value}");
        }
    }
}
