//! Refused joins, as Events that any replica writes and `nodeseal explain` reads.
//!
//! Anyone who reaches the join port can cause a refusal. So a replica rewrites a fixed set of Events, at a
//! fixed pace, and the [`Ledger`] decides who gets them.

mod ledger;
mod refused;

use std::time::Duration;

use k8s_openapi::api::core::v1::Event;
use kube::api::{ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use self::ledger::{Ledger, REWRITE_AFTER};
pub use self::refused::{Claims, RefusedJoin};
use crate::{Error, Permission, bounded};

/// The ValidatingAdmissionPolicy that keeps others from writing what `nodeseal explain` reads, and its
/// binding, as YAML. Any kubelet may write Events.
pub const EVENT_POLICY: &str = include_str!("event_policy.yaml");

/// The refusals of one replica.
pub struct Refusals {
    ledger: Mutex<Ledger>,
    noted: Notify,
    /// Keeps its Events apart from those of other replicas.
    tag: u64,
}

const PAUSE: Duration = Duration::from_millis(200);
/// Where Kubernetes keeps the Events of cluster-scoped objects.
const NAMESPACE: &str = "default";

impl Refusals {
    /// What publishing takes.
    pub fn permission() -> Permission {
        Permission::new("", "events", &["create", "update"]).within(NAMESPACE)
    }

    /// Those of every replica that the API server still has.
    pub async fn list(client: &Client) -> Result<Vec<RefusedJoin>, Error> {
        let events = Api::<Event>::namespaced(client.clone(), NAMESPACE);
        let listed = bounded(events.list(&ListParams::default().labels(refused::MARK))).await?;
        Ok(listed.iter().filter_map(RefusedJoin::from_event).collect())
    }

    /// Takes note of one, and waits for nothing.
    pub fn note(&self, refusal: RefusedJoin) {
        self.ledger.lock().enter(refusal);
        self.noted.notify_one();
    }

    /// Writes what is noted, for ever. A write that fails is made up for by the machine's next attempt.
    pub async fn publish(&self, client: Client) {
        let (events, mut last_complaint) = (Api::<Event>::namespaced(client, NAMESPACE), None);
        loop {
            let (next, is_settled) = {
                let mut ledger = self.ledger.lock();
                (ledger.take_due(Instant::now()), ledger.is_settled())
            };
            match next {
                Some((slot, refusal)) => {
                    let event = refusal.to_event(format!("nodeseal.{:016x}.{slot}", self.tag));
                    // An update creates an Event that does not exist.
                    let written =
                        bounded(events.replace(&event.name_any(), &PostParams::default(), &event)).await;
                    let complaint = written.as_ref().err().map(Error::status);
                    if let Some(error) = written.err().filter(|_| complaint != last_complaint) {
                        tracing::warn!(
                            "cannot write a refusal's Event: {}",
                            error.to_string().escape_debug()
                        );
                    }
                    last_complaint = complaint;
                    sleep(PAUSE).await;
                }
                None if is_settled => self.noted.notified().await,
                None => _ = timeout(REWRITE_AFTER / 4, self.noted.notified()).await,
            }
        }
    }
}

impl Default for Refusals {
    fn default() -> Self {
        Self { ledger: Mutex::default(), noted: Notify::new(), tag: fastrand::u64(..) }
    }
}
