//! kOps's `x-azure-id` token, made from the instance metadata service.

use async_trait::async_trait;
use serde::Deserialize;

use super::Metadata;
use crate::node::{AttemptError, Identity};

/// How an Azure token names its machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AzureTokenForm {
    /// `<vmId> <scale set> <index>`, as kOps 1.28 to 1.34 send.
    ScaleSet,
    /// `<resourceId> <vmId>`, as kOps 1.35 and 1.36 send.
    VmId,
}

/// An Azure machine. Its token is only a claim, which the callback proves.
#[derive(Debug)]
pub struct Azure {
    /// Its metadata service.
    pub metadata: Metadata,
    /// The form of its token.
    pub form: AzureTokenForm,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Compute {
    vm_id: String,
    resource_id: String,
}

#[async_trait]
impl Identity for Azure {
    async fn token(&self, _body: &[u8]) -> Result<String, AttemptError> {
        let path = "/metadata/instance/compute?api-version=2021-02-01&format=json";
        self.metadata.json::<Compute>(path, &[("Metadata", "true")]).await?.token(self.form)
    }
}

impl Compute {
    fn token(&self, form: AzureTokenForm) -> Result<String, AttemptError> {
        let Self { vm_id, resource_id } = self;
        match (form, resource_id.split('/').collect::<Vec<_>>().as_slice()) {
            (AzureTokenForm::VmId, _) => Ok(format!("x-azure-id {resource_id} {vm_id}")),
            (AzureTokenForm::ScaleSet, [.., kind, set, _, index])
                if kind.eq_ignore_ascii_case("virtualMachineScaleSets") =>
            {
                Ok(format!("x-azure-id {vm_id} {set} {index}"))
            }
            (AzureTokenForm::ScaleSet, _) => Err(AttemptError::NotInScaleSet(resource_id.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::AzureTokenForm::{ScaleSet, VmId};
    use super::*;

    #[test]
    fn writes_each_form_as_nodeup_does() {
        let cases = [
            (
                ScaleSet,
                "/x/virtualMachineScaleSets/nodes.c/virtualMachines/7",
                Some("x-azure-id id nodes.c 7"),
            ),
            (
                ScaleSet,
                "/x/virtualmachinescalesets/nodes.c/virtualmachines/7",
                Some("x-azure-id id nodes.c 7"),
            ),
            (ScaleSet, "/providers/Microsoft.Compute/virtualMachines/alone", None),
            (ScaleSet, "", None),
            (VmId, "/x/virtualMachines/alone", Some("x-azure-id /x/virtualMachines/alone id")),
        ];
        for (form, resource, token) in cases {
            let compute = Compute { vm_id: "id".into(), resource_id: resource.into() };
            assert_eq!(compute.token(form).ok().as_deref(), token, "{resource}");
        }
    }
}
