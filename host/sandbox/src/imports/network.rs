//! The real outside.

use std::collections::BTreeMap;
use std::net::IpAddr;

use async_trait::async_trait;

use super::{clock, dns, http, kube};
use crate::gate::{Outside, Reach};
use crate::{LoadError, PluginSpec, wit};

/// One plugin's endpoints and resolver. Nothing connects before its first use.
pub(crate) struct Network {
    endpoints: BTreeMap<String, http::Endpoint>,
    resolver: dns::Resolver,
}

impl Network {
    pub(crate) fn new(grants: &wit::Grants, spec: &PluginSpec<'_>) -> Result<Self, LoadError> {
        let endpoints =
            grants.endpoints.iter().map(|grant| Ok((grant.name.clone(), http::Endpoint::new(grant, spec)?)));
        Ok(Self {
            endpoints: endpoints.collect::<Result<_, LoadError>>()?,
            resolver: dns::Resolver::new(spec.grants.dns.as_ref()),
        })
    }

    pub(crate) fn grant_lines(&self, grants: &wit::Grants) -> Vec<String> {
        let http = grants.endpoints.iter().map(|grant| self.endpoints[&grant.name].grant_line(grant));
        let dns = grants.dns.then(|| self.resolver.grant_line());
        http.chain(grants.kube.iter().map(kube::grant_line)).chain(dns).collect()
    }
}

#[async_trait]
impl Outside for Network {
    async fn send(&self, request: http::Permitted, reach: &Reach) -> Result<http::Reply, http::Error> {
        self.endpoints[&request.endpoint].send(request, reach).await
    }

    async fn resolve(&self, name: &str) -> Result<Vec<IpAddr>, dns::Error> {
        self.resolver.resolve(name).await
    }

    fn now(&self) -> i64 {
        clock::system_time()
    }
}
