//! What a plugin may reach: its proposal and the configuration, merged and checked once.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::imports::dns::{DnsConfig, DnsForms};
use crate::imports::kube::KubeConfig;
use crate::imports::{http, kube};
use crate::{EndpointConfig, LoadError, wit};

/// A key that is given replaces a built-in plugin's proposal.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct GrantsConfig {
    /// The kinds of object that it may get and list. Never Secrets.
    kube: Option<Vec<KubeConfig>>,
    /// Whether it may look up addresses: `true` for the system's servers and hosts file, or a list of
    /// `servers`.
    #[schemars(with = "Option<DnsForms>")]
    pub(crate) dns: Option<DnsConfig>,
}

/// Grants that are known to be well-formed and grantable.
pub(crate) struct Granted {
    pub(crate) in_force: wit::Grants,
    pub(crate) endpoints: BTreeMap<String, http::Grant>,
}

impl Granted {
    pub(crate) fn new(in_force: wit::Grants) -> Result<Self, LoadError> {
        in_force.kube.iter().try_for_each(kube::check_grantable)?;
        let endpoints =
            in_force.endpoints.iter().map(|grant| Ok((grant.name.clone(), http::Grant::new(grant)?)));
        Ok(Self { endpoints: endpoints.collect::<Result<_, LoadError>>()?, in_force })
    }
}

/// Lays the configuration over the `accepted` proposal, which only a built-in plugin has.
pub(crate) fn in_force(
    accepted: Option<&wit::Grants>,
    endpoints: &BTreeMap<String, EndpointConfig>,
    config: &GrantsConfig,
) -> Result<wit::Grants, LoadError> {
    let mut grants = accepted.cloned().unwrap_or(wit::Grants { endpoints: vec![], kube: vec![], dns: false });
    for (name, endpoint) in endpoints {
        match grants.endpoints.iter_mut().find(|grant| grant.name == *name) {
            Some(proposed) => endpoint.apply_to(proposed),
            None if accepted.is_none() => grants.endpoints.push(endpoint.to_grant(name)),
            None => return Err(not_proposed(name, &grants)),
        }
    }
    if let Some(kube) = &config.kube {
        grants.kube = kube.iter().map(KubeConfig::to_grant).collect();
    }
    if let Some(dns) = &config.dns {
        grants.dns = dns.granted;
    }
    Ok(grants)
}

fn not_proposed(name: &str, proposal: &wit::Grants) -> LoadError {
    let known: Vec<_> = proposal.endpoints.iter().map(|grant| grant.name.as_str()).collect();
    let remedy = match known.as_slice() {
        [] => "it uses none, so remove the key".to_owned(),
        _ => format!("it has: {}", known.join(", ")),
    };
    LoadError::at(format!("endpoints.{name}"), format!("the plugin has no endpoint `{name}`; {remedy}"))
}
