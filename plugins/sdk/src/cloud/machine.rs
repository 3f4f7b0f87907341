use std::fmt::Display;
use std::net::IpAddr;

use crate::verifier::{OrReject, Rejection, refuse, retry};
use crate::{Machine, is_dns_subdomain};

impl Machine {
    /// A machine that its cloud calls `name`. In lower case, as the kubelet takes it, that is its node name
    /// and, unless it is an address, its first DNS name.
    pub fn new(instance_id: impl Display, name: &str) -> Result<Self, Rejection> {
        let node_name = name.to_ascii_lowercase();
        if !is_dns_subdomain(&node_name) {
            return refuse(
                "BadNodeName",
                format_args!("{instance_id} is called {name:?}, which no Node can be"),
            );
        }
        let dns_names = Vec::from_iter(name.parse::<IpAddr>().is_err().then(|| node_name.clone()));
        Ok(Self { instance_id: instance_id.to_string(), node_name, dns_names, ..Self::default() })
    }

    /// Adds DNS names in lower case, except empty ones and repeats.
    #[must_use]
    pub fn with_dns_names(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let names = names.into_iter().map(|name| name.as_ref().to_ascii_lowercase());
        extend_unique(&mut self.dns_names, names.filter(|name| !name.is_empty()));
        self
    }

    /// Adds addresses, except repeats.
    #[must_use]
    pub fn with_addresses(mut self, addresses: impl IntoIterator<Item = IpAddr>) -> Self {
        extend_unique(&mut self.addresses, addresses);
        self
    }

    /// Adds the attributes that have a value. Use the keys `created`, `zone` and `size` for those facts.
    #[must_use]
    pub fn with_attributes<'a>(
        mut self,
        facts: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
    ) -> Self {
        let known =
            facts.into_iter().filter_map(|(key, value)| Some((key, value.filter(|text| !text.is_empty())?)));
        self.attributes.extend(known.map(|(key, value)| (key.to_owned(), value.to_owned())));
        self
    }

    /// Sets the address to call back. A machine without one may try again: networks are attached late.
    pub fn called_back_at(mut self, address: Option<IpAddr>) -> Result<Self, Rejection> {
        let id = &self.instance_id;
        let address = address.or_retry("NoAddress", format_args!("{id} has no address to call back"))?;
        self.callback_address = Some(address);
        Ok(self.with_addresses([address]))
    }
}

/// Whether the default `callback.networks` admits this address.
pub fn is_private(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_private(),
        IpAddr::V6(address) => address.is_unique_local(),
    }
}

/// The first private address, or failing that the first of all.
pub fn prefer_private(addresses: impl IntoIterator<Item = IpAddr>) -> Option<IpAddr> {
    addresses.into_iter().min_by_key(|address| !is_private(address))
}

/// Passes a machine whose `state` is among `running`, and refuses one among `stopped`. Any other may try
/// again: a cloud's view trails the guest while it boots, and clouds add states.
pub fn require_running(
    machine: impl Display,
    state: &str,
    running: &[&str],
    stopped: &[&str],
) -> Result<(), Rejection> {
    if running.contains(&state) {
        Ok(())
    } else if stopped.contains(&state) {
        refuse("NotRunning", format_args!("{machine} is {state}"))
    } else {
        retry("NotRunningYet", format_args!("{machine} is {state}, and not yet running"))
    }
}

fn extend_unique<T: PartialEq>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
