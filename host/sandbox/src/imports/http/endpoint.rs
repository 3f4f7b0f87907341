//! A named endpoint: its connections, credential, quota and cache.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{Method, StatusCode};
use moka::future::Cache;
use nodeseal_credentials::client::Trust;
use nodeseal_credentials::{Credential, Service};

use super::misses::Misses;
use super::pace::{Pace, Progress};
use super::{Error, Permitted, Reply, usable};
use crate::bucket::Bucket;
use crate::gate::Reach;
use crate::wit::{EndpointGrant, Quota};
use crate::{LoadError, PluginSpec, text};

const CACHE_BYTES: u64 = 8 << 20;
/// A new machine may not be visible yet.
const NOT_FOUND_LIFETIME: Duration = Duration::from_secs(1);
const MAX_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Endpoint {
    service: Service,
    pace: Pace,
    misses: Arc<Misses>,
    replies: Cache<Arc<Permitted>, Reply>,
    max_reply_bytes: usize,
}

impl Endpoint {
    pub(crate) fn new(grant: &EndpointGrant, spec: &PluginSpec<'_>) -> Result<Self, LoadError> {
        let at = |key: &'static str| {
            move |problem| LoadError::at(format!("endpoints.{}.{key}", grant.name), problem)
        };
        let ca = spec.endpoints.get(&grant.name).and_then(|config| config.ca.as_ref());
        let trust = Trust::read(ca.map(|ca| spec.base_dir.join(ca)).as_deref()).map_err(at("ca"))?;
        let credential = |json| {
            let config = serde_json::from_str(json).map_err(|error| {
                format!("the plugin proposes a credential that this host lacks ({error}); name another")
            })?;
            Credential::new(config, spec.base_dir, trust.and_system())
        };
        let credential =
            grant.credential.as_deref().map_or(Ok(None), credential).map_err(at("credential"))?;
        let service = Service::new(grant.url.as_deref(), trust, credential).map_err(at("url"))?;
        let quota = grant.quota.map(bucket).transpose().map_err(at("quota"))?;
        Ok(Self {
            service,
            pace: Pace::new(quota, MAX_PATIENCE.min(spec.limits.wall_time / 4)),
            misses: Misses::new(grant.quota).into(),
            replies: Cache::builder()
                .max_capacity(CACHE_BYTES)
                .weigher(|request: &Arc<Permitted>, reply| weight(request, reply))
                .expire_after(Lifetime(Duration::from_secs(grant.cache_seconds.into())))
                .build(),
            max_reply_bytes: spec.limits.reply_bytes(),
        })
    }

    pub(crate) fn grant_line(&self, grant: &EndpointGrant) -> String {
        let EndpointGrant { name, methods, paths, actions, headers, cache_seconds, quota, .. } = grant;
        let origin = self.service.place();
        let parts = [
            Some(format!("http {name}: {} {origin} {}", methods.join(","), paths.join(" "))),
            (!actions.is_empty()).then(|| format!("actions {}", actions.join(","))),
            (!headers.is_empty()).then(|| format!("headers {}", headers.join(","))),
            self.service.scheme().map(|scheme| format!("credential {scheme}")),
            (*cache_seconds > 0).then(|| format!("cached {cache_seconds}s")),
            quota.map(|quota| format!("at most {} a minute, {} at once", quota.per_minute, quota.burst)),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }

    pub(crate) async fn send(&self, request: Permitted, reach: &Reach) -> Result<Reply, Error> {
        if request.method != Method::GET {
            return self.fetch(&request, reach).await;
        }
        let request = Arc::new(request);
        if reach.call.fresh {
            self.replies.invalidate(&request).await;
        }
        // Callers with an equal request share one fetch. If its caller leaves, the next takes over.
        let fetch = Box::pin(self.fetch(&request, reach));
        self.replies.try_get_with(request.clone(), fetch).await.map_err(Arc::unwrap_or_clone)
    }

    async fn fetch(&self, request: &Permitted, reach: &Reach) -> Result<Reply, Error> {
        let attempt = self.misses.attempt(reach.peer.as_deref())?;
        let mut reply = self.exchange(request, reach.progress).await;
        if reach.progress == Progress::UnderWay && matches!(reply, Err(Error::Throttled)) {
            reply = self.exchange(request, reach.progress).await;
        }
        // A plugin may have to look in several places for an honest machine.
        let is_faulty = |status: StatusCode| status.is_client_error() && status != StatusCode::NOT_FOUND;
        if !reply.as_ref().is_ok_and(|reply| is_faulty(reply.status)) {
            attempt.forgive();
        }
        reply
    }

    async fn exchange(&self, request: &Permitted, progress: Progress) -> Result<Reply, Error> {
        self.pace.turn(progress).await?;
        let Permitted { method, target, headers, body, .. } = request;
        let headers = headers.iter().cloned().collect();
        let sent =
            self.service.send(method.clone(), target.as_str(), headers, body.clone(), self.max_reply_bytes);
        let reply = sent.await.map_err(|cause| Error::Unavailable(text::one_line(&cause)))?;
        self.pace.heed(&reply);
        usable(reply, self.service.scheme().is_some())
    }
}

fn bucket(quota: Quota) -> Result<Bucket, String> {
    match (NonZeroU32::new(quota.per_minute), NonZeroU32::new(quota.burst)) {
        (Some(per_minute), Some(burst)) => Ok(Bucket::new(per_minute, burst)),
        _ => Err("perMinute and burst must be at least 1".into()),
    }
}

/// The memory that an entry takes, with an allowance for its maps.
fn weight(request: &Permitted, reply: &Reply) -> u32 {
    let headers = request.headers.iter().map(|(_, value)| value).chain(reply.headers.values());
    let bytes = request.target.as_str().len() + request.body.len() + reply.body.len();
    (bytes + headers.map(|value| value.len()).sum::<usize>() + 4096).try_into().unwrap_or(u32::MAX)
}

/// How long a successful reply is reused.
struct Lifetime(Duration);

impl<K> moka::Expiry<K, Reply> for Lifetime {
    fn expire_after_create(&self, _: &K, reply: &Reply, _: Instant) -> Option<Duration> {
        Some(match reply.status {
            StatusCode::NOT_FOUND => self.0.min(NOT_FOUND_LIFETIME),
            status if status.is_success() => self.0,
            _ => Duration::ZERO,
        })
    }

    fn expire_after_update(
        &self,
        key: &K,
        reply: &Reply,
        now: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        self.expire_after_create(key, reply, now)
    }
}
