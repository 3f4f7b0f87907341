//! Why something was decided, and the ways of saying no.

use std::fmt::Display;

use nodeseal_sandbox::{Failure, wit};

/// A rule and what it found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reason {
    /// The rule's fixed name, such as `Banned`. Anyone may learn it.
    pub code: String,
    /// The particulars, for operators only.
    pub message: String,
}

/// A request that got nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", reason.message)]
pub struct Refusal {
    /// What the caller should do about it.
    pub kind: RefusalKind,
    /// Why.
    pub reason: Reason,
}

/// What a refused caller should do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    /// Give up: this is a verdict.
    Denied,
    /// Ask again: something failed, or is not known yet.
    Retry,
    /// Ask again, more slowly.
    Throttled,
    /// Send a proper request, or answer the callback.
    Malformed,
    /// Keep the credentials that its running node has.
    AlreadyRunning,
}

impl Reason {
    /// A reason of the host's own.
    pub fn new(code: &str, message: impl Display) -> Self {
        Self { code: code.to_owned(), message: message.to_string() }
    }
}

impl RefusalKind {
    /// A refusal of this kind.
    pub fn because(self, code: &str, message: impl Display) -> Refusal {
        Refusal { kind: self, reason: Reason::new(code, message) }
    }
}

impl From<wit::Reason> for Reason {
    fn from(wit::Reason { code, message }: wit::Reason) -> Self {
        Self { code, message }
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        let kind = if matches!(failure, Failure::Throttled(_)) {
            RefusalKind::Throttled
        } else {
            RefusalKind::Retry
        };
        kind.because(failure.code(), &failure)
    }
}

impl From<nodeseal_cluster::Error> for Refusal {
    fn from(error: nodeseal_cluster::Error) -> Self {
        RefusalKind::Retry
            .because(if error.is_conflict() { Self::CONFLICT } else { "ClusterUnavailable" }, error)
    }
}

impl Refusal {
    const CONFLICT: &str = "Conflict";

    /// Whether the caller brought it on itself, and no outage or wait did.
    pub fn is_deserved(&self) -> bool {
        !matches!(self.kind, RefusalKind::Retry | RefusalKind::Throttled)
            || self.reason.code == crate::join::TOKEN_SPENT
    }

    /// Whether a write lost a race, so that deciding again at once is worthwhile.
    pub fn is_conflict(&self) -> bool {
        self.kind == RefusalKind::Retry && self.reason.code == Self::CONFLICT
    }
}
