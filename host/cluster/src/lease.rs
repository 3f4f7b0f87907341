//! Leader election.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1 as coordination;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{Error, Permission, bounded};

/// Lets one replica at a time run a controller. Only the local clock is trusted.
///
/// A leader stops two thirds of a term after its last renewal. Another replica takes over once it has seen
/// the Lease unchanged for three quarters of one, and it looks ten times a term, so it is at work before
/// the term is over. A leader that is paused may wake with a write on its way; each names the version that
/// was judged, so it fails if the successor has been there.
pub struct Lease {
    api: Api<coordination::Lease>,
    name: String,
    term: Duration,
}

/// One for the process, so that a Lease stays held when a reload replaces its controller.
static IDENTITY: LazyLock<String> = LazyLock::new(|| {
    format!("{}_{:016x}", rustix::system::uname().nodename().to_string_lossy(), fastrand::u64(..))
});

impl Lease {
    /// The Lease `name` in `namespace`. After a crash, another replica takes over within `term`.
    pub fn new(client: Client, namespace: &str, name: &str, term: Duration) -> Self {
        Self { api: Api::namespaced(client, namespace), name: name.to_owned(), term }
    }

    /// What holding it takes. RBAC cannot limit `create` to a name.
    pub fn permissions(namespace: &str, name: &str) -> [Permission; 2] {
        let leases = |verbs| Permission::new("coordination.k8s.io", "leases", verbs).within(namespace);
        [leases(&["create"]), leases(&["get", "update"]).named(name)]
    }

    /// Runs `work` whenever this replica leads, and drops it when the Lease is lost. It never ends.
    pub async fn lead<F: Future<Output = ()>>(&self, work: impl Fn() -> F) {
        loop {
            let since = self.acquire().await;
            tracing::info!("leading as the holder of the Lease {}", self.name);
            tokio::select! {
                biased;
                () = self.keep(since) => tracing::warn!("lost the Lease {}", self.name),
                () = work() => {}
            }
        }
    }

    /// Releases it if this replica holds it, so that the next need not wait out the term.
    pub async fn resign(&self) {
        if !matches!(timeout(Duration::from_secs(2), self.release()).await, Ok(Ok(()))) {
            tracing::warn!("cannot release the Lease {}; it lapses by itself", self.name);
        }
    }

    /// Returns when the term began.
    async fn acquire(&self) -> Instant {
        let (mut seen, mut complaint) = (None, String::new());
        loop {
            let began = Instant::now();
            match self.try_acquire(&mut seen).await {
                Ok(true) => return began,
                Err(error) if !error.is_conflict() && complaint != error.to_string() => {
                    complaint = error.to_string();
                    tracing::warn!("cannot take the Lease {}: {complaint}", self.name);
                }
                _ => {}
            }
            let left = seen.as_ref().and_then(|(_, lapse)| lapse.checked_duration_since(Instant::now()));
            sleep(left.unwrap_or(Duration::MAX).min(self.term / 10)).await;
        }
    }

    /// `seen` is the version last read, and when that lapses.
    async fn try_acquire(&self, seen: &mut Option<(Option<String>, Instant)>) -> Result<bool, Error> {
        let Some(lease) = bounded(self.api.get_opt(&self.name)).await? else {
            let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
            let lease = self.held(coordination::Lease { metadata, spec: None });
            return bounded(self.api.create(&PostParams::default(), &lease)).await.map(|_| true);
        };
        let version = &lease.metadata.resource_version;
        seen.take_if(|(known, _)| known != version);
        let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or(0);
        let their_term = Duration::from_secs(seconds.unsigned_abs().into());
        let (_, lapse) = seen.get_or_insert_with(|| (version.clone(), Instant::now() + their_term * 3 / 4));
        if holder(&lease).is_some_and(|holder| holder != *IDENTITY) && Instant::now() < *lapse {
            return Ok(false);
        }
        self.write(&self.held(lease)).await.map(|()| true)
    }

    /// Renews until another replica holds the Lease or could soon take it.
    async fn keep(&self, mut renewed: Instant) {
        while let Ok(Some(began)) = timeout_at(renewed + self.term * 2 / 3, self.next_renewal()).await {
            renewed = began;
        }
    }

    /// Returns when it began, or none if the Lease is another's.
    async fn next_renewal(&self) -> Option<Instant> {
        sleep(self.term / 5).await;
        loop {
            let began = Instant::now();
            match self.renew().await {
                Ok(is_held) => return is_held.then_some(began),
                Err(_) => sleep(self.term / 10).await,
            }
        }
    }

    async fn renew(&self) -> Result<bool, Error> {
        let Some(lease) = self.own().await? else { return Ok(false) };
        self.write(&self.held(lease)).await.map(|()| true)
    }

    async fn release(&self) -> Result<(), Error> {
        while let Some(mut lease) = self.own().await? {
            lease.spec.get_or_insert_default().holder_identity = None;
            match self.write(&lease).await {
                // A renewal was still on its way.
                Err(error) if error.is_conflict() => {}
                released => return released,
            }
        }
        Ok(())
    }

    async fn own(&self) -> Result<Option<coordination::Lease>, Error> {
        Ok(bounded(self.api.get_opt(&self.name)).await?.filter(|lease| holder(lease) == Some(&*IDENTITY)))
    }

    async fn write(&self, lease: &coordination::Lease) -> Result<(), Error> {
        bounded(self.api.replace(&self.name, &PostParams::default(), lease)).await.map(drop)
    }

    fn held(&self, mut lease: coordination::Lease) -> coordination::Lease {
        let spec = lease.spec.get_or_insert_default();
        spec.renew_time = Some(MicroTime(Timestamp::now()));
        spec.lease_duration_seconds = Some(self.term.as_secs_f64().ceil() as i32);
        if spec.holder_identity.replace(IDENTITY.clone()).as_ref() != Some(&*IDENTITY) {
            spec.acquire_time = spec.renew_time.clone();
        }
        lease
    }
}

fn holder(lease: &coordination::Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}
