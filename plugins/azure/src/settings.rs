use nodeseal_plugin_sdk::cloud::TagKeys;
use nodeseal_plugin_sdk::verifier::{Rejection, refuse};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::resource::{Scope, Uuid, is_resource_group};

/// Attests the virtual machines of one Azure resource group.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Azure {
    /// The ID of the subscription that holds the cluster.
    subscription: String,
    /// The resource group that holds the cluster's VMs and their NICs.
    resource_group: String,
    /// The forms of token to accept.
    token_forms: Vec<TokenForm>,
    /// The tags that mark a VM as a worker of the cluster.
    #[serde(default)]
    pub(crate) tags: TagKeys,
}

/// One of the incompatible payloads that kOps has sent under one scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum TokenForm {
    /// kOps 1.28 to 1.34.
    ScaleSet,
    /// kOps 1.35 and 1.36.
    VmId,
    /// kOps 1.37. Not supported.
    Attested,
}

impl Azure {
    pub(crate) fn checked(self) -> Result<Self, String> {
        let Self { subscription, resource_group, token_forms, tags } = &self;
        if Uuid::parse(subscription).is_none() {
            return Err(format!("subscription: {subscription:?} is not a subscription ID, which is a UUID"));
        }
        if !is_resource_group(resource_group) {
            return Err(format!("resourceGroup: {resource_group:?} is not the name of a resource group"));
        }
        if token_forms.is_empty() {
            return Err(
                "tokenForms: list scale-set (kOps 1.28 to 1.34), vm-id (1.35 and 1.36) or both".into()
            );
        }
        if token_forms.contains(&TokenForm::Attested) {
            return Err("tokenForms: the attested form is not supported; use scale-set or vm-id".into());
        }
        tags.check()?;
        Ok(self)
    }

    pub(crate) fn scope(&self) -> Scope<'_> {
        Scope { subscription: &self.subscription, resource_group: &self.resource_group }
    }

    pub(crate) fn require_form(&self, form: TokenForm) -> Result<(), Rejection> {
        if self.token_forms.contains(&form) {
            return Ok(());
        }
        let name = match form {
            TokenForm::ScaleSet => "scale-set",
            TokenForm::VmId => "vm-id",
            TokenForm::Attested => "attested",
        };
        refuse(
            "TokenFormDisabled",
            format_args!("the token has the form {name}; add it to tokenForms to accept it"),
        )
    }
}
