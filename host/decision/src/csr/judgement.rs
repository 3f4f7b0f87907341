//! What a signing request comes to.

use nodeseal_pki::Checked;
use nodeseal_sandbox::wit;

use crate::policies::Denial;
use crate::{Mode, Reason};

/// What should become of a request.
pub enum Judgement {
    /// It may have its certificate.
    Approve(Approval),
    /// It may not.
    Deny {
        /// Why.
        reason: Reason,
        /// Whether facts that are still arriving could overturn this.
        provisional: bool,
    },
    /// It may not, but it is to stay pending.
    Hold(Reason),
    /// It is none of the policies' business.
    Abstain(Reason),
    /// The same for now, but its node may get a record without any watched object changing.
    Await(Reason),
    /// The policies only observe. This is what would have been said.
    Observe(Reason),
}

/// A request that has passed the policies and the limits.
pub struct Approval {
    /// Why.
    pub reason: Reason,
    /// What to sign; none if that is another signer's job.
    pub order: Option<Order>,
}

/// A certificate to sign, once its CA is at hand.
pub struct Order {
    pub(super) draft: Box<Checked>,
    pub(super) issuer: Issuer,
    pub(super) is_for_custom_signer: bool,
}

pub(super) enum Issuer {
    Configured(String),
    Secret(wit::ObjectName),
}

impl Judgement {
    /// What a denial of the host's own comes to, when this is the most that the signer's policies may do.
    pub(super) fn refusing(Denial { reason, provisional }: Denial, mode: Mode) -> Self {
        match mode {
            Mode::Enforce => Self::Deny { reason, provisional },
            Mode::ApproveOnly => Self::Hold(reason),
            Mode::Observe => Self::Observe(reason),
        }
    }
}
