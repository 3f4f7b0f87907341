//! Making the next generation whenever a file or Secret changes or SIGHUP arrives, or what failed is worth
//! another try.

use std::collections::BTreeSet;
use std::future::pending;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{join_all, select_all};
use nodeseal_decision::{Refusal, RefusalKind};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{sleep, timeout};

use super::generation::{Candidate, Generation};
use super::{Process, watch};
use crate::config::{Args, ConfigFile, Inputs};

pub(super) struct Reloader {
    args: Args,
    /// Those of the latest attempt, good or bad.
    inputs: Inputs,
    /// The references for which a cached copy stands in, in the running generation.
    fallbacks: BTreeSet<String>,
    /// Before the next retry.
    pause: Duration,
    hangups: Signal,
    metrics: Metrics,
}

#[derive(Default)]
struct Metrics {
    reloads: Family<[(&'static str, &'static str); 1], Counter>,
    failing: Gauge,
    fallbacks: Gauge,
}

/// How an attempt ends if nothing supersedes it.
enum Outcome {
    Fit(Box<Candidate>),
    /// It changes nothing, and a registry, a signer or the audit log may be to blame.
    Unsettled,
    /// Only a change to a file or Secret can mend it.
    Mistaken,
}

/// How long caches may fill before the reload is reported as failed.
const PATIENCE: Duration = Duration::from_secs(10);
/// The first and the longest pause before another try.
const PAUSES: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(300)];
/// By then an attempt has named the files that it reads before its pulls, so they can be watched.
const HEAD_START: Duration = Duration::from_secs(1);

impl Reloader {
    pub(super) fn new(args: Args, registry: &mut Registry) -> std::io::Result<Self> {
        let metrics = Metrics::default();
        registry.register("reloads", "Reloads by outcome", metrics.reloads.clone());
        registry.register("reload_failing", "1 while the latest reload has failed", metrics.failing.clone());
        registry.register(
            "pull_fallbacks",
            "Tags served from the cache for want of their registry",
            metrics.fallbacks.clone(),
        );
        let (inputs, hangups) = (Inputs::default(), signal(SignalKind::hangup())?);
        Ok(Self { args, inputs, fallbacks: BTreeSet::new(), pause: PAUSES[0], hangups, metrics })
    }

    /// Begins an attempt.
    pub(super) async fn read(&mut self, is_retry: bool) -> anyhow::Result<ConfigFile> {
        self.inputs = Inputs::new(is_retry);
        ConfigFile::open(&self.args, Some(self.inputs.clone())).await
    }

    /// Waits until there is a generation fit to replace `current`.
    pub(super) async fn next(&mut self, process: &mut Process, current: &Generation) -> Candidate {
        let lacks_pull = self.inputs.pulls.was_put_off.load(Ordering::Relaxed);
        let mut is_retry = self.idle(!self.fallbacks.is_empty() || lacks_pull).await;
        loop {
            self.pause = if is_retry { PAUSES[1].min(self.pause * 2) } else { PAUSES[0] };
            let earlier = self.inputs.clone();
            let file = self.read(is_retry).await;
            let Self { inputs, fallbacks, hangups, metrics, .. } = self;
            let is_in_force = || {
                metrics.failing.get() == 0
                    && earlier.changed().is_none()
                    && earlier.has_secrets_of(inputs)
                    && *inputs.pulls.fallbacks.lock() == *fallbacks
            };
            let attempt = async {
                match async { Candidate::load(file?, process, Some(current)).await }.await {
                    // A swap would only empty the caches and refill the quotas.
                    Ok(candidate) if is_retry && is_in_force() && candidate.waits_like(current) => {
                        Outcome::Unsettled
                    }
                    Ok(candidate) => Outcome::Fit(when_ready(candidate, current, metrics).await.into()),
                    Err(error) => {
                        metrics.fail(&format!("{error:#}"));
                        let was_put_off = inputs.pulls.was_put_off.load(Ordering::Relaxed);
                        if was_put_off || is_passing(&error) { Outcome::Unsettled } else { Outcome::Mistaken }
                    }
                }
            };
            let outcome = tokio::select! {
                outcome = attempt => Some(outcome),
                () = request(hangups, inputs, HEAD_START) => None,
            };
            is_retry = match outcome {
                Some(Outcome::Fit(candidate)) => return *candidate,
                Some(Outcome::Unsettled) => self.idle(true).await,
                Some(Outcome::Mistaken) => self.idle(false).await,
                None => false,
            };
        }
    }

    pub(super) fn succeed(&mut self) {
        tracing::info!("reloaded {}", self.args);
        self.note_fallbacks();
        self.metrics.failing.set(0);
        self.metrics.reloads.get_or_create(&[("outcome", "succeeded")]).inc();
    }

    /// For when the latest attempt comes into force.
    pub(super) fn note_fallbacks(&mut self) {
        self.fallbacks.clone_from(&self.inputs.pulls.fallbacks.lock());
        self.metrics.fallbacks.set(self.fallbacks.len() as i64);
    }

    /// Waits for a reason to make an attempt, and says whether that is a mere retry.
    async fn idle(&mut self, may_retry: bool) -> bool {
        tokio::select! {
            biased;
            () = request(&mut self.hangups, &self.inputs, Duration::ZERO) => false,
            () = sleep(self.pause), if may_retry => true,
        }
    }
}

impl Metrics {
    fn fail(&self, cause: &str) {
        tracing::error!("the reload failed, so the last good configuration stays: {cause}");
        self.failing.set(1);
        self.reloads.get_or_create(&[("outcome", "failed")]).inc();
    }
}

/// A generation signs and audits its own certificates, and an outage of either ends with no file changing.
fn is_passing(error: &anyhow::Error) -> bool {
    error.chain().filter_map(|cause| cause.downcast_ref::<Refusal>()).any(|it| it.kind == RefusalKind::Retry)
}

/// Keeps waiting after it has complained, since the remedy is in the cluster and changes no file.
async fn when_ready(candidate: Candidate, current: &Generation, metrics: &Metrics) -> Candidate {
    // Settled once, or a later hiccup of a working door would let in one that never fills.
    let awaited = candidate.awaited(current);
    let ready = || join_all(awaited.iter().map(|(_, ready)| ready.clone()));
    if timeout(PATIENCE, ready()).await.is_err() {
        let doors: Vec<_> =
            awaited.iter().filter(|(_, ready)| ready.peek().is_none()).map(|(name, _)| *name).collect();
        metrics.fail(&format!(
            "the caches of the {} door do not fill; apply what `nodeseal manifests` prints, and the reload \
             finishes by itself",
            doors.join(" and the ")
        ));
        ready().await;
    }
    candidate
}

/// Waits for SIGHUP, or for a change to a file or Secret that is among `inputs` after `delay`.
async fn request(hangups: &mut Signal, inputs: &Inputs, delay: Duration) {
    tokio::select! {
        _ = hangups.recv() => tracing::info!("reloading on SIGHUP"),
        path = sleep(delay).then(|()| change(inputs)) => tracing::info!("reloading, since {path:?} has changed"),
        name = sleep(delay).then(|()| secret_change(inputs)) => tracing::info!("reloading, since the Secret {name} has changed"),
    }
}

async fn secret_change(inputs: &Inputs) -> String {
    let changes =
        Vec::from_iter(inputs.secrets.lock().values().map(|secret| secret.clone().change().boxed()));
    if changes.is_empty() { pending().await } else { select_all(changes).await.0 }
}

async fn change(inputs: &Inputs) -> PathBuf {
    match watch::change(inputs).await {
        Ok(path) => path,
        Err(error) => {
            tracing::warn!("cannot watch files, so only SIGHUP reloads; raise fs.inotify's limits: {error}");
            pending().await
        }
    }
}
