//! The check between a plugin's request and an endpoint.

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Method};

use super::Reply;
use super::path::{Pattern, Target};
use crate::wit::EndpointGrant;
use crate::wit::imports::http::{Request, Response};
use crate::{Failure, LoadError};

/// These would change where a request goes or where it ends.
const HOSTS_HEADERS: [&str; 7] =
    ["connection", "content-length", "host", "proxy-authorization", "te", "transfer-encoding", "upgrade"];

/// What may be asked of one endpoint.
pub(crate) struct Grant {
    methods: Vec<Method>,
    paths: Vec<Pattern>,
    actions: Vec<String>,
    headers: Vec<HeaderName>,
}

/// A request that a grant covers. Only [`Grant::permit`] makes one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Permitted {
    pub(crate) endpoint: String,
    pub(crate) method: Method,
    pub(crate) target: Target,
    pub(super) headers: Vec<(HeaderName, HeaderValue)>,
    pub(super) body: Bytes,
}

impl Grant {
    pub(crate) fn new(grant: &EndpointGrant) -> Result<Self, LoadError> {
        let at =
            |key: &str, problem: String| LoadError::at(format!("endpoints.{}.{key}", grant.name), problem);
        if grant.paths.is_empty() {
            return Err(at(
                "paths",
                "list the paths that the plugin may ask for, such as /v1/machines/*".into(),
            ));
        }
        let method = |name: &String| {
            match name.as_str() {
                "GET" | "HEAD" | "POST" | "PUT" | "PATCH" | "DELETE" => name.parse().ok(),
                _ => None,
            }
            .ok_or_else(|| at("methods", format!("{name:?} is not GET, HEAD, POST, PUT, PATCH or DELETE")))
        };
        let path = |text: &String| {
            Pattern::parse(text)
                .map_err(|problem| at("paths", format!("{text:?} is not a path pattern: {problem}")))
        };
        let header = |name: &String| match name.parse::<HeaderName>() {
            Ok(name)
                if HOSTS_HEADERS.contains(&name.as_str())
                    || (name == "authorization" && grant.credential.is_some()) =>
            {
                Err(at("headers", format!("only the host sets `{name}`; remove it")))
            }
            parsed => parsed.map_err(|_| at("headers", format!("{name:?} is not a header name"))),
        };
        Ok(Self {
            methods: grant.methods.iter().map(method).collect::<Result<_, _>>()?,
            paths: grant.paths.iter().map(path).collect::<Result<_, _>>()?,
            actions: grant.actions.clone(),
            headers: grant.headers.iter().map(header).collect::<Result<_, _>>()?,
        })
    }

    pub(super) fn permit(&self, request: Request) -> Result<Permitted, Failure> {
        let Request { endpoint, method, path, headers, body } = request;
        let refuse = |what: String| Failure::not_granted(format!("on endpoint `{endpoint}` {what}"));
        let method = (self.methods.iter().find(|granted| granted.as_str() == method).cloned())
            .ok_or_else(|| refuse(format!("the method {method}")))?;
        // Refusals leave the query out, since it may carry a node's token.
        let shown = path.split('?').next().unwrap_or_default();
        let target =
            Target::parse(&path).map_err(|problem| refuse(format!("the path {shown}: {problem}")))?;
        if !self.paths.iter().any(|pattern| pattern.matches(&target)) {
            return Err(refuse(format!("the path {shown}")));
        }
        self.check_actions(&target, &body).map_err(refuse)?;
        let header = |(name, value): &(String, String)| {
            let granted = self.headers.iter().find(|granted| name.eq_ignore_ascii_case(granted.as_str()));
            let granted = granted.ok_or_else(|| refuse(format!("the header {name}")))?;
            let value =
                value.parse().map_err(|_| refuse(format!("control characters in the header {name}")))?;
            Ok((granted.clone(), value))
        };
        let headers = headers.iter().map(header).collect::<Result<_, Failure>>()?;
        Ok(Permitted { endpoint, method, target, headers, body: body.into() })
    }

    /// What the plugin sees of a reply.
    pub(crate) fn response(&self, reply: &Reply) -> Response {
        let passing = reply.headers.iter().filter(|(name, _)| self.headers.contains(name));
        let headers =
            passing.map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
        Response { status: reply.status.as_u16(), headers: headers.collect(), body: reply.body.to_vec() }
    }

    /// AWS reads `Action` from the query or from a form, so every one in either must be granted.
    /// Some of its services still take `Operation` for the same.
    fn check_actions(&self, target: &Target, body: &[u8]) -> Result<(), String> {
        if self.actions.is_empty() {
            return Ok(());
        }
        let forms =
            [target.query().as_bytes(), body].into_iter().flat_map(|form| form.split(|&byte| byte == b';'));
        let parameters = forms.flat_map(url::form_urlencoded::parse);
        let is_action =
            |name: &str| ["Action", "Operation"].iter().any(|it| name.trim().eq_ignore_ascii_case(it));
        let mut actions = parameters.filter(|(name, _)| is_action(name)).peekable();
        if actions.peek().is_none() {
            return Err("a request without an Action".into());
        }
        match actions.find(|(_, action)| !self.actions.iter().any(|granted| granted == action)) {
            Some((_, action)) => Err(format!("the action {action}")),
            None => Ok(()),
        }
    }
}
