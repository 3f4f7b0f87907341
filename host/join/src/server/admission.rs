//! Who goes next.
//!
//! A caller waits in line three times: for TLS, behind others with its token, and for the work itself.
//! Each source may fill only part of each stage, and its other callers wait in a line of their own, so
//! a noisy source delays only itself while any number of honest nodes behind one address get their turn.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use nodeseal_sandbox::source_of;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) struct Admission {
    connections: Stage<IpAddr>,
    tokens: Stage<(IpAddr, u64)>,
    work: Stage<IpAddr>,
    apologies: DefaultDirectRateLimiter,
    /// Tokens are keyed by their hash, which a caller must not be able to predict.
    hasher: RandomState,
}

/// The most sockets that are held open. One that only waits costs no buffers.
const MAX_SOCKETS: usize = 16_384;
/// Each holds a connection while it waits, which others at its address may need.
const MAX_PER_TOKEN: usize = 32;
const APOLOGIES: Quota =
    Quota::per_second(NonZeroU32::new(25).unwrap()).allow_burst(NonZeroU32::new(512).unwrap());

impl Admission {
    pub(super) fn new() -> Self {
        Self {
            connections: Stage::new(1024, 256),
            tokens: Stage::new(Semaphore::MAX_PERMITS, 1),
            work: Stage::new(96, 64),
            apologies: RateLimiter::direct(APOLOGIES),
            hasher: RandomState::new(),
        }
    }

    /// A place for a new socket, unless its source already holds as many as remain.
    pub(super) fn socket(&self, peer: IpAddr) -> Option<Place<IpAddr>> {
        let place = self.connections.line_up(source_of(peer));
        let of_all = self.connections.0.places.load(Ordering::Relaxed);
        (of_all + Arc::strong_count(&place.line) <= MAX_SOCKETS).then_some(place)
    }

    /// Whether a caller whose turn did not come gets a 503. That takes a handshake, and under lasting overload
    /// those would crowd out the joins; the rest are disconnected, which a node takes the same way.
    pub(super) fn may_apologise(&self) -> bool {
        self.apologies.check().is_ok()
    }

    /// A place behind the source's other requests with this token, unless that line is full.
    pub(super) fn token(&self, peer: IpAddr, token: &str) -> Option<Place<(IpAddr, u64)>> {
        let place = self.tokens.line_up((source_of(peer), self.hasher.hash_one(token)));
        (Arc::strong_count(&place.line) <= MAX_PER_TOKEN).then_some(place)
    }

    pub(super) fn work(&self, peer: IpAddr) -> Place<IpAddr> {
        self.work.line_up(source_of(peer))
    }
}

struct Stage<K>(Arc<Lines<K>>);

struct Lines<K> {
    shared: Arc<Semaphore>,
    share: usize,
    by_key: Mutex<HashMap<K, Arc<Semaphore>>>,
    places: AtomicUsize,
}

/// A place in a line. Dropping it gives up the place, and the turn if it has come.
pub(super) struct Place<K: Hash + Eq> {
    lines: Arc<Lines<K>>,
    key: K,
    line: Arc<Semaphore>,
    /// The permit of its own line is forgotten and handed back by hand, so that only places refer to a line.
    has_share: bool,
    turn: Option<OwnedSemaphorePermit>,
}

impl<K: Hash + Eq + Clone> Stage<K> {
    fn new(capacity: usize, share: usize) -> Self {
        let shared = Arc::new(Semaphore::new(capacity));
        Self(Arc::new(Lines { shared, share, by_key: Mutex::default(), places: 0.into() }))
    }

    fn line_up(&self, key: K) -> Place<K> {
        let lines = self.0.clone();
        lines.places.fetch_add(1, Ordering::Relaxed);
        let line = lines
            .by_key
            .lock()
            .entry(key.clone())
            .or_insert_with(|| Semaphore::new(lines.share).into())
            .clone();
        Place { lines, key, line, has_share: false, turn: None }
    }
}

impl<K: Hash + Eq> Place<K> {
    /// Waits for its turn.
    pub(super) async fn reach(&mut self) {
        // Neither semaphore is ever closed.
        self.has_share = self.line.acquire().await.map(|permit| permit.forget()).is_ok();
        self.turn = self.lines.shared.clone().acquire_owned().await.ok();
    }
}

impl<K: Hash + Eq> Drop for Place<K> {
    fn drop(&mut self) {
        self.line.add_permits(self.has_share.into());
        self.lines.places.fetch_sub(1, Ordering::Relaxed);
        let mut by_key = self.lines.by_key.lock();
        // Let go of the line under the lock, so that exactly one place finds itself the last.
        let line = std::mem::replace(&mut self.line, self.lines.shared.clone());
        if Arc::strong_count(&line) == 2 {
            by_key.remove(&self.key);
        }
        drop(line);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_noisy_source_fills_only_its_share_and_leaves_nothing_behind() {
        let stage = Stage::new(3, 2);
        let mut places = ["noisy", "noisy", "noisy", "quiet", "late"].map(|key| stage.line_up(key));
        let reached = places.each_mut().map(|place| place.reach().now_or_never().is_some());
        assert_eq!(reached, [true, true, false, true, false]);

        drop(places);
        assert!(stage.0.by_key.lock().is_empty());
        assert_eq!((stage.0.shared.available_permits(), stage.0.places.load(Ordering::Relaxed)), (3, 0));
    }

    #[test]
    fn one_source_gets_at_most_half_of_the_sockets() {
        let (admission, [noisy, quiet]) =
            (Admission::new(), [[10, 0, 0, 1], [10, 0, 0, 2]].map(IpAddr::from));
        let held: Vec<_> = std::iter::from_fn(|| admission.socket(noisy)).collect();
        assert!((MAX_SOCKETS / 2 - 1..=MAX_SOCKETS / 2).contains(&held.len()));
        assert!(admission.socket(quiet).is_some());
    }
}
