//! The `dns` import.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use hickory_resolver::TokioResolver;
use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig};
use hickory_resolver::net::NetError;
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::rr::{Name, RecordType};
use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserialize, Deserializer, MapAccess};
use tokio::sync::OnceCell;
use tokio::time::timeout_at;

use crate::gate::Gate;
use crate::wit::IpAddress;
pub(crate) use crate::wit::imports::dns::Error;
use crate::wit::imports::dns::Host;
use crate::{Failure, text};

impl Host for Gate {
    async fn resolve(&mut self, name: String) -> wasmtime::Result<Result<Vec<IpAddress>, Error>> {
        let deadline = self.import_deadline;
        let ((), reach) = self.admit(name.len(), |granted| {
            granted.in_force.dns.then_some(()).ok_or_else(|| Failure::not_granted("dns; see grants.dns"))
        })?;
        let resolved = timeout_at(deadline, reach.outside.resolve(&name)).await;
        let resolved =
            resolved.unwrap_or_else(|_| Err(Error::TryAgain("no answer within limits.wallTime".into())));
        if let Err(Error::TryAgain(cause)) = &resolved {
            self.note(Failure::Unavailable(text::one_line(&format!("cannot resolve {name}: {cause}"))));
        }
        Ok(resolved.map(|addresses| addresses.into_iter().map(Into::into).collect()))
    }
}

/// Asks the configured servers, or the system's.
pub(super) struct Resolver {
    servers: Vec<SocketAddr>,
    client: OnceCell<TokioResolver>,
}

impl Resolver {
    pub(super) fn new(config: Option<&DnsConfig>) -> Self {
        Self {
            servers: config.map(|config| config.servers.clone()).unwrap_or_default(),
            client: OnceCell::new(),
        }
    }

    pub(super) fn grant_line(&self) -> String {
        let servers: Vec<_> = self.servers.iter().map(ToString::to_string).collect();
        let servers = if servers.is_empty() { "the system's servers".into() } else { servers.join(", ") };
        format!("dns: any name, through {servers}")
    }

    pub(super) async fn resolve(&self, name: &str) -> Result<Vec<IpAddr>, Error> {
        let mut name = Name::from_ascii(name).map_err(|_| Error::NoSuchName)?;
        name.set_fqdn(true);
        let try_again = |error: NetError| Error::TryAgain(error.to_string());
        let client = self.client.get_or_try_init(|| async { self.connect() }).await.map_err(try_again)?;
        // `lookup_ip` hides the failure of one family, and half an answer could cause a denial.
        let (v4, v6) =
            tokio::join!(client.lookup(name.clone(), RecordType::A), client.lookup(name, RecordType::AAAA));
        let mut addresses = Vec::new();
        for family in [v4, v6] {
            match family {
                Ok(found) => {
                    addresses.extend(found.answers().iter().filter_map(|record| record.data.ip_addr()))
                }
                Err(error) if error.is_no_records_found() => {}
                Err(error) => return Err(try_again(error)),
            }
        }
        if addresses.is_empty() { Err(Error::NoSuchName) } else { Ok(addresses) }
    }

    fn connect(&self) -> Result<TokioResolver, NetError> {
        let mut builder = if self.servers.is_empty() {
            TokioResolver::builder_tokio()?
        } else {
            let config = ResolverConfig::from_name_servers(self.servers.iter().map(name_server).collect());
            let mut builder = TokioResolver::builder_with_config(config, TokioRuntimeProvider::default());
            builder.options_mut().use_hosts_file = ResolveHosts::Never;
            builder
        };
        let options = builder.options_mut();
        options.timeout = Duration::from_secs(2);
        // A new node's name appears while its request waits, so no answer is remembered.
        options.cache_size = 0;
        builder.build()
    }
}

fn name_server(address: &SocketAddr) -> NameServerConfig {
    let mut server = NameServerConfig::udp_and_tcp(address.ip());
    server.connections.iter_mut().for_each(|connection| connection.port = address.port());
    server
}

/// `grants.dns`: a boolean, or `{servers: [...]}`.
#[derive(Clone, Debug)]
pub(crate) struct DnsConfig {
    pub(crate) granted: bool,
    servers: Vec<SocketAddr>,
}

#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "it only describes; an untagged enum could not say what is wrong")]
pub(crate) enum DnsForms {
    Granted(bool),
    Listed(Listed),
}

#[derive(serde::Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Listed {
    /// The only name servers that are asked, each an address with an optional port.
    servers: Vec<String>,
}

impl<'de> Deserialize<'de> for DnsConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DnsVisitor)
    }
}

struct DnsVisitor;

impl<'de> de::Visitor<'de> for DnsVisitor {
    type Value = DnsConfig;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("true, false or {servers: [ADDRESS, ...]}")
    }

    fn visit_bool<E>(self, granted: bool) -> Result<DnsConfig, E> {
        Ok(DnsConfig { granted, servers: Vec::new() })
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<DnsConfig, A::Error> {
        let parse = |server: &String| {
            let address = server.parse().or_else(|_| server.parse().map(|ip| SocketAddr::new(ip, 53)));
            address.map_err(|_| {
                de::Error::custom(format!("{server:?} is not an IP address with an optional port"))
            })
        };
        let listed = Listed::deserialize(MapAccessDeserializer::new(map))?;
        Ok(DnsConfig { granted: true, servers: listed.servers.iter().map(parse).collect::<Result<_, _>>()? })
    }
}
