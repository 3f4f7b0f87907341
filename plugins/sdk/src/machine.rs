use std::net::IpAddr;

use crate::Name;
use crate::bindings::types::{self, IpAddress};

/// What a cloud or an inventory says about one machine.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Machine {
    /// An ID that is never edited and never reused. The host binds the node name to it.
    pub instance_id: String,
    /// What the Node's `spec.providerID` will be, if known.
    pub provider_id: Option<String>,
    /// The name of its Node: a lower-case DNS subdomain.
    pub node_name: String,
    /// Its instance group, node pool or the like.
    pub group: Option<String>,
    /// The DNS names that its serving certificate may carry.
    pub dns_names: Vec<String>,
    /// The addresses that its serving certificate may carry.
    pub addresses: Vec<IpAddr>,
    /// Which of `addresses` the host calls back.
    pub callback_address: Option<IpAddr>,
    /// Further facts for policies and operators, such as zone or creation time.
    pub attributes: Vec<(String, String)>,
}

impl Machine {
    /// For a token that signs the request's body and a time: that time, in Unix seconds. The host then
    /// accepts the token only once, however it is encoded.
    #[must_use]
    pub fn signed_at(mut self, seconds: i64) -> Self {
        self.attributes.push(("nodeseal.dev/signed-at".into(), seconds.to_string()));
        self
    }

    /// Whether this is the node's own name, or one of the machine's names or addresses.
    pub fn vouches_for(&self, name: Name<'_>) -> bool {
        match name {
            Name::Dns(name) => {
                name == self.node_name || self.dns_names.iter().any(|own| own.eq_ignore_ascii_case(name))
            }
            Name::Ip(address) => self.addresses.contains(&address),
        }
    }
}

impl From<types::Machine> for Machine {
    fn from(machine: types::Machine) -> Self {
        Self {
            instance_id: machine.instance_id,
            provider_id: machine.provider_id,
            node_name: machine.node_name,
            group: machine.group,
            dns_names: machine.dns_names,
            addresses: machine.addresses.into_iter().map(Into::into).collect(),
            callback_address: machine.callback_address.map(Into::into),
            attributes: machine.attributes,
        }
    }
}

impl From<Machine> for types::Machine {
    fn from(machine: Machine) -> Self {
        Self {
            instance_id: machine.instance_id,
            provider_id: machine.provider_id,
            node_name: machine.node_name,
            group: machine.group,
            dns_names: machine.dns_names,
            addresses: machine.addresses.into_iter().map(Into::into).collect(),
            callback_address: machine.callback_address.map(Into::into),
            attributes: machine.attributes,
        }
    }
}

impl From<IpAddress> for IpAddr {
    fn from(address: IpAddress) -> Self {
        match address {
            IpAddress::V4(octets) => <[u8; 4]>::from(octets).into(),
            IpAddress::V6(segments) => <[u16; 8]>::from(segments).into(),
        }
    }
}

impl From<IpAddr> for IpAddress {
    fn from(address: IpAddr) -> Self {
        match address {
            IpAddr::V4(address) => Self::V4(address.octets().into()),
            IpAddr::V6(address) => Self::V6(address.segments().into()),
        }
    }
}
