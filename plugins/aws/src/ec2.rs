//! `DescribeInstances`, for one instance.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use nodeseal_plugin_sdk::Retry;
use nodeseal_plugin_sdk::cloud::{Api, Tags};
use nodeseal_plugin_sdk::http::{self, Endpoint};

use crate::query::{self, Element};

/// The host takes 512 names in all, and the largest instances can hold more addresses for their pods.
const MAX_ADDRESSES: usize = 500;

/// The quota is that of EC2's non-mutating actions. The cache covers nodeup's two requests.
pub(crate) fn endpoint(region: &str) -> Endpoint {
    query::signed_endpoint(Api::ENDPOINT, "ec2", region, "DescribeInstances")
        .cache_seconds(5)
        .quota(1200, 100)
}

pub(crate) fn describe(id: InstanceId<'_>) -> Result<Option<Instance>, Retry> {
    let reply =
        http::get(Api::ENDPOINT, format!("/?Action=DescribeInstances&InstanceId.1={id}&Version=2016-11-15"))?;
    if reply.status != 200 {
        return match (reply.status, query::error_code(&reply).as_str()) {
            (400, "InvalidInstanceID.NotFound") => Ok(None),
            (status, code) => Err(Api::failure("EC2", status, code, id)),
        };
    }
    query::read(&reply, "DescribeInstancesResponse", |root| {
        root.at("reservationSet")?;
        let instances =
            root.items("reservationSet").flat_map(|reservation| reservation.items("instancesSet"));
        match *instances.collect::<Vec<_>>() {
            [] => Some(None),
            [instance] => Instance::read(instance).filter(|instance| instance.id == id.0).map(Some),
            _ => None,
        }
    })
}

/// `i-` and 8 or 17 lower-case hex digits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct InstanceId<'a>(&'a str);

impl<'a> InstanceId<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let digits = text.strip_prefix("i-").filter(|digits| matches!(digits.len(), 8 | 17))?;
        digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')).then_some(Self(text))
    }

    /// Reads `aws:///<zone>/<ID>`, unless the zone is another region's. It may be left out.
    pub(crate) fn of_provider_id(text: &'a str, region: &str) -> Option<Self> {
        let path = text.strip_prefix("aws:///")?;
        let (zone, id) = path.split_once('/').unwrap_or(("", path));
        let is_here = |rest: &str| !rest.starts_with(|next: char| next.is_ascii_digit());
        Self::parse(id).filter(|_| zone.is_empty() || zone.strip_prefix(region).is_some_and(is_here))
    }
}

impl fmt::Display for InstanceId<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0)
    }
}

/// What EC2 leaves out is empty.
pub(crate) struct Instance {
    pub(crate) id: String,
    pub(crate) state: String,
    /// The name of its instance profile.
    pub(crate) profile: Option<String>,
    pub(crate) private_dns_name: String,
    pub(crate) public_dns_name: String,
    /// Its primary private address first.
    pub(crate) addresses: Vec<IpAddr>,
    private_ipv4: Option<Ipv4Addr>,
    tags: Vec<(String, String)>,
    zone: String,
    size: String,
    image: String,
    launched: String,
}

impl Instance {
    fn read(instance: Element) -> Option<Self> {
        let text = |element: Element, path| element.text(path).unwrap_or_default().to_owned();
        Some(Self {
            id: instance.text("instanceId")?.into(),
            state: instance.text("instanceState/name")?.into(),
            profile: instance
                .text("iamInstanceProfile/arn")
                .and_then(|arn| Some(arn.rsplit_once('/')?.1.into())),
            private_dns_name: text(instance, "privateDnsName"),
            public_dns_name: text(instance, "dnsName"),
            addresses: addresses(instance)?,
            private_ipv4: instance.text("privateIpAddress").and_then(|address| address.parse().ok()),
            tags: instance.items("tagSet").map(|tag| (text(tag, "key"), text(tag, "value"))).collect(),
            zone: text(instance, "placement/availabilityZone"),
            size: text(instance, "instanceType"),
            image: text(instance, "imageId"),
            launched: text(instance, "launchTime"),
        })
    }

    pub(crate) fn tags(&self) -> Tags<'_> {
        Tags::pairs(self.tags.iter().map(|(key, value)| (key, value)))
    }

    pub(crate) fn provider_id(&self) -> String {
        format!("aws:///{}/{}", self.zone, self.id)
    }

    /// The name that EC2 derives from the private address, whatever the instance's own host name is.
    pub(crate) fn ip_name(&self, region: &str) -> Option<String> {
        let domain = if region == "us-east-1" { "ec2".into() } else { format!("{region}.compute") };
        Some(format!("ip-{}.{domain}.internal", self.private_ipv4?.to_string().replace('.', "-")))
    }

    pub(crate) fn attributes(&self) -> [(&str, Option<&str>); 4] {
        [("zone", &self.zone), ("size", &self.size), ("image", &self.image), ("created", &self.launched)]
            .map(|(key, value)| (key, Some(value.as_str())))
    }
}

/// Those that cloud-provider-aws reports: of each interface in use, every private IPv4 address and the
/// first IPv6 address; and the public address.
fn addresses(instance: Element) -> Option<Vec<IpAddr>> {
    let mut interfaces: Vec<_> =
        instance.items("networkInterfaceSet").filter(|it| it.text("status") == Some("in-use")).collect();
    interfaces.sort_by_key(|it| {
        it.text("attachment/deviceIndex").and_then(|index| index.parse().ok()).unwrap_or(u32::MAX)
    });
    let ipv6 = interfaces.iter().filter_map(|it| it.text("ipv6AddressesSet/item/ipv6Address"));
    let ipv4 = interfaces.iter().flat_map(|it| it.items("privateIpAddressesSet"));
    let all = (instance.text("privateIpAddress").into_iter().chain(ipv6).chain(instance.text("ipAddress")))
        .chain(ipv4.filter_map(|it| it.text("privateIpAddress")));
    all.take(MAX_ADDRESSES).map(|address| address.parse().ok()).collect()
}
