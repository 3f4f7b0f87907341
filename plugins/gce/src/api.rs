//! The two reads of the Compute Engine API: an instance, and the public half of its attestation key.

use nodeseal_plugin_sdk::Retry;
use nodeseal_plugin_sdk::cloud::Api;
use nodeseal_plugin_sdk::http::{self, Endpoint};
use rsa::pkcs8::DecodePublicKey;
use serde_json::Value;

use crate::instance::Instance;
use crate::name::{InstanceName, instances_path, is_id};

const API: Api = Api {
    cloud: "Google Cloud",
    error_code: "/error/errors/0/reason",
    is_not_found: |reason| reason == "notFound",
};

pub(crate) fn endpoint(project: &str) -> Endpoint {
    let instances = instances_path(project, "*");
    Endpoint::new(Api::ENDPOINT)
        .url("https://compute.googleapis.com")
        .credential(r#"{"google": {}}"#)
        .method("GET")
        .path(format!("{instances}/*"))
        .path(format!("{instances}/*/getShieldedInstanceIdentity"))
        .cache_seconds(5)
        .quota(1500, 250)
}

pub(crate) fn instance(name: InstanceName<'_>) -> Result<Option<Instance>, Retry> {
    match API.get::<Instance>(&format!("{}/{}", name.instances_path(), name.instance))? {
        Some(instance) if !is_id(&instance.id) => {
            Err(Retry::new("UnreadableReply", format_args!("the ID of {name} is not a number")))
        }
        found => Ok(found),
    }
}

/// Asks by ID, because a name passes to a successor: no cache or race can pair one instance with another's key.
pub(crate) fn signing_key(name: InstanceName<'_>, id: &str) -> Result<Option<rsa::PublicKey>, Retry> {
    const KEY: &str = "/signingKey/ekPub";
    let path = format!("{}/{id}/getShieldedInstanceIdentity", name.instances_path());
    let reply = http::get(Api::ENDPOINT, &path)?;
    let document: Value = reply.json()?;
    let text = |pointer| document.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    match (reply.status, text(API.error_code)) {
        (200, _) if text(KEY).is_empty() => Ok(None),
        (200, _) => match pem::parse(text(KEY)) {
            Ok(pem) => Ok(rsa::PublicKey::from_public_key_der(pem.contents()).ok()),
            Err(_) => Err(Retry::new("UnreadableReply", format_args!("the key of {name} is not PEM"))),
        },
        // It has no TPM. A 404 may instead be about a predecessor that is still in the cache.
        (400, reason) if !matches!(reason, "" | "resourceNotReady") => Ok(None),
        (status, reason) => Err(Api::failure(API.cloud, status, reason, path)),
    }
}
