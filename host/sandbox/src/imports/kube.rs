//! The `kube` import: reads of granted kinds, served by the caller's [`KubeReader`].

use std::sync::Arc;

use async_trait::async_trait;
use nodeseal_pki::syntax::{is_dns_label, is_dns_subdomain, is_label, is_object_name};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::timeout_at;

use super::size_of_pairs;
use crate::gate::Gate;
use crate::grants::Granted;
use crate::wit::imports::kube::{Error, Host};
use crate::wit::{KubeGrant, ResourceType};
use crate::{Failure, LoadError, text};

/// Serves a plugin's reads, as JSON. The sandbox has checked the grant, and that the namespace, the
/// name and the labels are safe to put in a URL.
#[async_trait]
pub trait KubeReader: Send + Sync {
    /// One object, or none if it does not exist.
    async fn get(
        &self,
        resource: &ResourceType,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Arc<str>>, Unavailable>;

    /// The objects that have all of these labels, ordered by namespace and name.
    async fn list(
        &self,
        resource: &ResourceType,
        namespace: Option<&str>,
        labels: &[(String, String)],
    ) -> Result<Vec<Arc<str>>, Unavailable>;
}

/// The API server did not answer, or a cache is not ready.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

/// One kind of object.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct KubeConfig {
    /// An entry of `kubernetes.others`. Default: the cluster that nodeseal serves.
    cluster: Option<String>,
    /// Such as `v1` or `apps/v1`.
    api_version: String,
    /// Such as `nodes`.
    plural: String,
    /// The one namespace. Default: all.
    namespace: Option<String>,
    /// What the cache keeps besides name, namespace, UID, labels and deletion time, such as
    /// `status.addresses`.
    #[serde(default)]
    fields: Vec<String>,
}

impl KubeConfig {
    pub(crate) fn to_grant(&self) -> KubeGrant {
        let Self { cluster, api_version, plural, namespace, fields } = self.clone();
        KubeGrant { resource: ResourceType { cluster, api_version, plural }, namespace, fields }
    }
}

/// The names end up in URLs and RBAC rules, where `*` or `pods/exec` would mean much more.
pub(crate) fn check_grantable(grant: &KubeGrant) -> Result<(), LoadError> {
    let ResourceType { api_version, plural, .. } = &grant.resource;
    let problem = if !api_version.splitn(2, '/').all(is_dns_subdomain) {
        format!("{api_version:?} is not an API version such as v1 or apps/v1")
    } else if !is_dns_label(plural) {
        format!("{plural:?} is not a lower-case plural such as nodes")
    } else if plural == "secrets" && !api_version.contains('/') {
        "Secrets are never granted to a plugin".to_owned()
    } else if let Some(namespace) = grant.namespace.as_ref().filter(|namespace| !is_dns_label(namespace)) {
        format!("{namespace:?} is not a namespace; leave it out to grant all of them")
    } else {
        return Ok(());
    };
    Err(LoadError::at("grants.kube", problem))
}

pub(super) fn grant_line(grant: &KubeGrant) -> String {
    format!("kube: get and list {}", place(&grant.resource, grant.namespace.as_deref()))
}

impl Host for Gate {
    async fn get(
        &mut self,
        resource: ResourceType,
        namespace: Option<String>,
        name: String,
    ) -> wasmtime::Result<Result<Option<String>, Error>> {
        let (namespace, deadline) = (namespace.as_deref(), self.import_deadline);
        let bytes = name.len() + namespace.map_or(0, str::len);
        let ((), reach) = self.admit(bytes, |granted| check(granted, &resource, namespace))?;
        if !namespace.is_none_or(is_dns_label) || !is_object_name(&name) {
            return Ok(Ok(None));
        }
        let read = timeout_at(deadline, reach.call.kube.get(&resource, namespace, &name)).await;
        Ok(match read.unwrap_or_else(|_| Err(too_slow())) {
            Ok(object) => Ok(object.as_deref().map(Into::into)),
            Err(cause) => Err(self.unavailable(&resource, namespace, cause)),
        })
    }

    async fn list(
        &mut self,
        resource: ResourceType,
        namespace: Option<String>,
        labels: Vec<(String, String)>,
    ) -> wasmtime::Result<Result<Vec<String>, Error>> {
        let (namespace, deadline) = (namespace.as_deref(), self.import_deadline);
        let bytes = size_of_pairs(&labels) + namespace.map_or(0, str::len);
        let ((), reach) = self.admit(bytes, |granted| check(granted, &resource, namespace))?;
        if !namespace.is_none_or(is_dns_label) || !labels.iter().all(|(key, value)| is_label(key, value)) {
            return Ok(Ok(Vec::new()));
        }
        let read = timeout_at(deadline, reach.call.kube.list(&resource, namespace, &labels)).await;
        match read.unwrap_or_else(|_| Err(too_slow())) {
            Ok(objects)
                if objects.iter().map(|object| object.len()).sum::<usize>() > self.limits.reply_bytes() =>
            {
                Err(Failure::OverLimit("replyKiB").into())
            }
            Ok(objects) => Ok(Ok(objects.iter().map(|object| object.as_ref().into()).collect())),
            Err(cause) => Ok(Err(self.unavailable(&resource, namespace, cause))),
        }
    }
}

impl Gate {
    fn unavailable(&mut self, resource: &ResourceType, namespace: Option<&str>, cause: Unavailable) -> Error {
        let message = text::one_line(&format!("cannot read {}: {cause}", place(resource, namespace)));
        self.note(Failure::Unavailable(message.clone()));
        Error::Unavailable(message)
    }
}

fn covers(grant: &KubeGrant, resource: &ResourceType, namespace: Option<&str>) -> bool {
    grant.resource == *resource && grant.namespace.as_deref().is_none_or(|only| Some(only) == namespace)
}

fn check(granted: &Granted, resource: &ResourceType, namespace: Option<&str>) -> Result<(), Failure> {
    if granted.in_force.kube.iter().any(|grant| covers(grant, resource, namespace)) {
        return Ok(());
    }
    Err(Failure::not_granted(format!("{}; see grants.kube", place(resource, namespace))))
}

fn place(resource: &ResourceType, namespace: Option<&str>) -> String {
    let namespace = namespace.map(|name| format!(" in namespace {name}")).unwrap_or_default();
    let cluster = resource.cluster.as_ref().map(|name| format!(" of cluster {name}")).unwrap_or_default();
    format!("{} ({}){namespace}{cluster}", resource.plural, resource.api_version)
}

fn too_slow() -> Unavailable {
    Unavailable("no answer within limits.wallTime".into())
}
