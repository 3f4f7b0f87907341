use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};

use super::Instance;
use super::id_only::{SECRET, Vendor};

/// DigitalOcean, with Droplets tagged as by kOps 1.35.
pub struct DigitalOcean;

impl Vendor for DigitalOcean {
    const NAME: &str = "digitalocean";
    const SCHEME: &str = "x-digitalocean-droplet-id";

    /// No Node may be named after an address on loopback.
    fn settings() -> Value {
        json!({"nodeNames": "name"})
    }

    fn host_env(_: &str) -> Vec<(&'static str, String)> {
        vec![("DIGITALOCEAN_ACCESS_TOKEN", SECRET.into())]
    }

    fn api(machine: &Instance, request: &Request<Bytes>) -> Option<Value> {
        let cluster = machine.cluster.replace('.', "-");
        let mut tags = vec![format!("KubernetesCluster:{cluster}"), "kops-instancegroup:nodes".into()];
        tags.extend(machine.control_plane.then(|| format!("KubernetesCluster-Master:{cluster}")));
        let droplet = json!({
            "id": machine.serial,
            "name": machine.name,
            "status": if machine.running { "active" } else { "off" },
            "created_at": "2026-01-01T00:00:00Z",
            "size_slug": "s-2vcpu-4gb",
            "region": {"slug": "fra1", "name": "Frankfurt 1"},
            "networks": {
                "v4": [
                    {"ip_address": machine.public, "netmask": "255.255.192.0", "type": "public"},
                    {"ip_address": machine.private, "netmask": "255.255.0.0", "type": "private"},
                ],
                "v6": [{"ip_address": machine.public_ipv6(), "netmask": 64, "type": "public"}],
            },
            "tags": tags,
        });
        (request.uri().path() == format!("/v2/droplets/{}", machine.serial))
            .then(|| json!({"droplet": droplet}))
    }

    fn error(status: u16) -> Value {
        let id = match status {
            401 => "unauthorized",
            404 => "not_found",
            _ => "too_many_requests",
        };
        json!({"id": id, "message": id.replace('_', " ")})
    }

    fn metadata(machine: &Instance, path: &str, _: &Request<Bytes>) -> Option<String> {
        (path == "metadata/v1/id").then(|| machine.serial.to_string())
    }

    fn provider_id(machine: &Instance) -> String {
        format!("digitalocean://{}", machine.serial)
    }
}
