//! The wiring of each door: from its section of the configuration to a running task.

mod authorities;
mod csr;
mod join;
mod provision;
mod records;

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use nodeseal_cluster::{Lease, Permission, Want};
use nodeseal_decision::{Authorities, Corridor, Signer};
use nodeseal_sandbox::Runtime;
use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;

pub(crate) use self::authorities::{Keeper, read_authorities};
use crate::config::{ConfigFile, Mistake};
use crate::serve::Process;

/// A door whose plugins are loaded.
#[async_trait(?Send)]
pub(crate) trait Door {
    /// Its name in `/readyz`.
    fn name(&self) -> &'static str;

    /// What it reads through caches.
    fn wants(&self) -> Vec<Want>;

    /// What else it needs to be allowed, when nodeseal's own namespace is this one.
    fn permissions(&self, namespace: &str) -> Vec<Permission>;

    /// The signers that it serves.
    fn signers(&self) -> &[Signer] {
        &[]
    }

    /// Checks all that takes keys and other files, and says what the door will do.
    fn check(&self, file: &ConfigFile, authorities: &Authorities) -> Result<Vec<String>, Mistake>;

    /// Prepares it, and starts nothing: a reload may yet fail. The task must give no verdict before
    /// `ready`, and ends soon after the host's `shutdown`.
    async fn open(&self, host: &mut Host<'_>, ready: Ready) -> anyhow::Result<BoxFuture<'static, ()>>;
}

/// What a door gets from the running host.
pub(crate) struct Host<'a> {
    pub(crate) file: &'a ConfigFile,
    pub(crate) corridor: Arc<Corridor>,
    pub(crate) process: &'a mut Process,
    /// They start afresh at each reload.
    pub(crate) metrics: &'a mut Registry,
    /// Fires when a reload replaces the door, or the process exits.
    pub(crate) shutdown: CancellationToken,
    /// What else must happen before the door that is being opened counts as ready.
    pub(crate) also_awaited: Vec<BoxFuture<'static, ()>>,
}

/// Completes once the caches of the door and of the verifiers are filled.
pub(crate) type Ready = futures::future::Shared<BoxFuture<'static, ()>>;

/// The doors whose sections are present.
pub(crate) async fn load(file: &ConfigFile, runtime: &Runtime) -> Result<Vec<Box<dyn Door>>, Mistake> {
    let (join, csr, provision) =
        tokio::join!(join::load(file, runtime), csr::load(file, runtime), provision::load(file, runtime));
    let mut doors: Vec<_> = [join?, csr?, provision?].into_iter().flatten().collect();
    doors.extend(records::load(file, &doors));
    Ok(doors)
}

impl Host<'_> {
    /// Runs a controller once it is ready, whenever this replica holds its Lease. Each has a Lease of its
    /// own, so that one in trouble holds up no other.
    pub(crate) fn lead<W, F>(
        &self,
        lease: &str,
        ready: Ready,
        work: W,
    ) -> impl Future<Output = ()> + use<W, F>
    where
        W: Fn() -> F,
        F: Future<Output = ()>,
    {
        let (kubernetes, client) =
            (&self.file.config.kubernetes, &self.corridor.caches.clusters().own.client);
        let lease =
            Lease::new(client.clone(), kubernetes.namespace.as_str(), lease, kubernetes.lease_duration.0);
        let (shutdown, exit) = (self.shutdown.clone(), self.process.exit.clone());
        async move {
            if shutdown.run_until_cancelled(ready).await.is_some() {
                shutdown.run_until_cancelled(lease.lead(work)).await;
            }
            // After a reload the next generation carries on under the same Lease.
            if exit.is_cancelled() {
                lease.resign().await;
            }
        }
    }
}
