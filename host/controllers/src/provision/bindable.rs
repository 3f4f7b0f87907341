//! Roles and subjects, as the configuration spells them.

use std::fmt;

use nodeseal_pki::syntax::is_dns_label;
use nodeseal_sandbox::wit::ObjectName;
use nodeseal_sandbox::wit::provisioner::{BindingSubject, Role};
use schemars::JsonSchema;
use serde::Deserialize;

/// A role that may be bound: `ClusterRole/name`, `Role/namespace/name`, or `Role/name` in any namespace.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct BindableRole {
    pub(super) role: Role,
    pub(super) namespace: Option<String>,
}

/// A pattern for those who may get a role, such as `Group/agents:*`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct SubjectPattern(pub(super) String);

impl TryFrom<String> for BindableRole {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (role, namespace) = match text.split('/').collect::<Vec<_>>()[..] {
            ["ClusterRole", name] if is_plain(name) => (Role::ClusterRole(name.into()), None),
            ["Role", name] if is_plain(name) => (Role::Role(name.into()), None),
            ["Role", namespace, name] if is_dns_label(namespace) && is_plain(name) => {
                (Role::Role(name.into()), Some(namespace.into()))
            }
            _ => {
                return Err(format!(
                    "{text:?} is not ClusterRole/NAME, Role/NAME or Role/NAMESPACE/NAME with an exact name"
                ));
            }
        };
        Ok(Self { role, namespace })
    }
}

impl TryFrom<String> for SubjectPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split_once('/') {
            Some(("Group" | "User" | "ServiceAccount", name)) if !name.is_empty() => Ok(Self(text)),
            _ => Err(format!("{text:?} is not Group/NAME, User/NAME or ServiceAccount/NAMESPACE/NAME")),
        }
    }
}

impl fmt::Display for BindableRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (role_ref(&self.role), &self.namespace) {
            ((kind, name), Some(namespace)) => write!(f, "{kind}/{namespace}/{name}"),
            ((kind, name), None) => write!(f, "{kind}/{name}"),
        }
    }
}

/// The kind and the name.
pub(super) fn role_ref(role: &Role) -> (&'static str, &str) {
    match role {
        Role::Role(name) => ("Role", name),
        Role::ClusterRole(name) => ("ClusterRole", name),
    }
}

/// A subject as patterns see it.
pub(super) fn spell(subject: &BindingSubject) -> String {
    match subject {
        BindingSubject::User(name) => format!("User/{name}"),
        BindingSubject::Group(name) => format!("Group/{name}"),
        BindingSubject::ServiceAccount(ObjectName { namespace, name }) => {
            format!("ServiceAccount/{namespace}/{name}")
        }
    }
}

/// RBAC allows more, but these names end up in URLs and logs.
pub(super) fn is_plain(name: &str) -> bool {
    name.len() <= 1024
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":._-@".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_is_listed_by_kind_and_exact_name() {
        for text in
            ["reader", "ClusterRole/", "ClusterRole/*", "Role/*/editor", "clusterrole/a", "ClusterRole/a/b"]
        {
            assert!(BindableRole::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
