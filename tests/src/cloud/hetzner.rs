use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};

use super::Instance;
use super::id_only::{SECRET, Vendor};

/// Hetzner Cloud.
pub struct Hetzner;

impl Vendor for Hetzner {
    const NAME: &str = "hetzner";
    const SCHEME: &str = "x-hetzner-id";

    fn host_env(_: &str) -> Vec<(&'static str, String)> {
        vec![("HCLOUD_TOKEN", SECRET.into())]
    }

    fn api(machine: &Instance, request: &Request<Bytes>) -> Option<Value> {
        let network = std::net::Ipv6Addr::from_bits(machine.public_ipv6().to_bits() - 1);
        let server = json!({
            "id": machine.serial,
            "name": machine.name,
            "status": if machine.running { "running" } else { "off" },
            "created": "2026-01-01T00:00:00Z",
            "server_type": {"id": 114, "name": "cx23"},
            "location": {"id": 1, "name": "fsn1", "network_zone": "eu-central"},
            "public_net": {
                "ipv4": {"id": 1, "ip": machine.public, "blocked": false, "dns_ptr": "static.example"},
                "ipv6": {"id": 2, "ip": format!("{network}/64"), "blocked": false, "dns_ptr": []},
                "floating_ips": [],
            },
            "private_net": [{"network": 4711, "ip": machine.private, "alias_ips": []}],
            "labels": {
                "kops.k8s.io/cluster": machine.cluster,
                "kops.k8s.io/instance-group": "nodes",
                "kops.k8s.io/instance-role": machine.role(),
            },
        });
        (request.uri().path() == format!("/v1/servers/{}", machine.serial)).then(|| json!({"server": server}))
    }

    fn error(status: u16) -> Value {
        let code = match status {
            401 => "unauthorized",
            404 => "not_found",
            _ => "rate_limit_exceeded",
        };
        json!({"error": {"code": code, "message": code.replace('_', " "), "details": null}})
    }

    fn metadata(machine: &Instance, path: &str, _: &Request<Bytes>) -> Option<String> {
        (path == "hetzner/v1/metadata/instance-id").then(|| machine.serial.to_string())
    }

    fn provider_id(machine: &Instance) -> String {
        format!("hcloud://{}", machine.serial)
    }
}
