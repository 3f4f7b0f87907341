use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};

use super::Instance;
use super::id_only::{SECRET, Vendor};

const SESSION: &str = "mock-metadata-session";

/// Linode, with each machine in a VPC as kOps puts it.
pub struct Linode;

impl Vendor for Linode {
    const NAME: &str = "linode";
    const SCHEME: &str = "x-linode-instance-id";

    fn host_env(_: &str) -> Vec<(&'static str, String)> {
        vec![("LINODE_TOKEN", SECRET.into())]
    }

    fn api(machine: &Instance, request: &Request<Bytes>) -> Option<Value> {
        match request.uri().path().strip_prefix(&format!("/v4/linode/instances/{}", machine.serial))? {
            "" => Some(json!({
                "id": machine.serial,
                "label": machine.name,
                "status": if machine.running { "running" } else { "offline" },
                "created": "2026-01-01T00:00:00",
                "region": "us-ord",
                "type": "g6-standard-2",
                "ipv4": [machine.public],
                "ipv6": format!("{}/128", machine.public_ipv6()),
                "tags": [
                    format!("kops.k8s.io/cluster:{}", machine.cluster),
                    "kops.k8s.io/instance-group:nodes",
                    format!("kops.k8s.io/instance-role:{}", machine.role()),
                ],
            })),
            "/ips" => Some(json!({
                "ipv4": {
                    "public": [{"address": machine.public, "public": true}],
                    "private": [],
                    "vpc": [{"address": machine.private, "address_range": null, "active": true, "vpc_id": 7}],
                },
                "ipv6": {"slaac": {"address": machine.public_ipv6()}, "global": []},
            })),
            _ => None,
        }
    }

    fn error(status: u16) -> Value {
        let reason = match status {
            401 => "Invalid Token",
            404 => "Not found",
            _ => "Too Many Requests",
        };
        json!({"errors": [{"reason": reason}]})
    }

    fn metadata(machine: &Instance, path: &str, request: &Request<Bytes>) -> Option<String> {
        let header = |name| request.headers().get(name)?.to_str().ok();
        match (request.method().as_str(), path, header("metadata-token")) {
            ("PUT", "v1/token", _) => header("metadata-token-expiry-seconds").map(|_| SESSION.into()),
            ("GET", "v1/instance", Some(SESSION)) if header("accept") == Some("application/json") => {
                Some(json!({"id": machine.serial, "label": machine.name}).to_string())
            }
            ("GET", "v1/instance", Some(SESSION)) => {
                Some(format!("id: {}\nlabel: {}\n", machine.serial, machine.name))
            }
            _ => None,
        }
    }

    fn provider_id(machine: &Instance) -> String {
        format!("linode://{}", machine.serial)
    }
}
