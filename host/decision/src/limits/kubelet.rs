//! The profiles of the kubelet's two signers, as kube-controller-manager enforces them when it signs.

use nodeseal_pki::{
    Draft, KUBELET_CLIENT_SIGNER, KUBELET_SERVING_SIGNER, NODES_GROUP, NodeName, Subject, Usage,
};

use crate::policies::Denial;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum KubeletSigner {
    Serving,
    Client,
}

impl KubeletSigner {
    pub(crate) fn named(signer: &str) -> Option<Self> {
        match signer {
            KUBELET_SERVING_SIGNER => Some(Self::Serving),
            KUBELET_CLIENT_SIGNER => Some(Self::Client),
            _ => None,
        }
    }

    /// Returns the node that a well-formed request is for.
    pub(crate) fn check_profile(self, draft: &Draft) -> Result<NodeName, Denial> {
        let node = NodeName::from_username(&draft.subject.common_name).and_then(Result::ok);
        let Some(node) = node.filter(|node| draft.subject == Subject::kubelet(node)) else {
            let message =
                format!("the subject is {}, not O={NODES_GROUP},CN=system:node:<name>", draft.subject);
            return Err(Denial::firm("WrongSubject", message));
        };
        let (purpose, has_names, names_fault) = match self {
            Self::Serving => {
                (Usage::ServerAuth, true, "a serving certificate needs a DNS name or an address")
            }
            Self::Client => (Usage::ClientAuth, false, "a kubelet's client certificate has no names"),
        };
        if draft.names.is_empty() == has_names {
            return Err(Denial::firm("WrongNames", names_fault));
        }
        let essential = draft.usages.iter().filter(|usage| **usage != Usage::KeyEncipherment);
        if !essential.eq(&[Usage::DigitalSignature, purpose]) {
            let message = format!("the usages must be digital signature and {}", purpose.as_str());
            return Err(Denial::firm("WrongUsages", message + ", with or without key encipherment"));
        }
        Ok(node)
    }
}
