//! Keeps to an endpoint's quota, and to the pauses that it asks for.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use http::StatusCode;
use jiff::Timestamp;
use nodeseal_credentials::client::retry_after;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{Error, Reply};
use crate::bucket::Bucket;

const DEFAULT_PAUSE: Duration = Duration::from_secs(1);
/// One reply about one machine must not shut every node out for long.
const MAX_PAUSE: Duration = Duration::from_secs(60);

pub(super) struct Pace {
    quota: Option<Bucket>,
    /// The longest that a call's first request waits for its turn.
    patience: Duration,
    paused_until: Mutex<Instant>,
    /// First requests join the line one at a time, so later ones never wait behind many of them.
    entrance: Semaphore,
    line: Semaphore,
    waiting: AtomicU32,
}

/// How far a plugin's call has come.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Progress {
    /// It has had no reply yet.
    #[default]
    Starting,
    /// It has, and turning it away now would waste the quota that it has spent.
    UnderWay,
}

impl Pace {
    pub(super) fn new(quota: Option<Bucket>, patience: Duration) -> Self {
        let [entrance, line] = [1, 1].map(Semaphore::new);
        Self { quota, patience, paused_until: Mutex::new(Instant::now()), entrance, line, waiting: 0.into() }
    }

    /// Waits briefly for leave to send one request. One that has no hope of that is told at once.
    pub(super) async fn turn(&self, progress: Progress) -> Result<(), Error> {
        let place = Place::take(&self.waiting);
        let (patience, ahead) = match progress {
            Progress::Starting => (self.patience, place.ahead),
            Progress::UnderWay => (2 * self.patience, 0),
        };
        if self.wait_behind(ahead) > patience {
            return Err(Error::Throttled);
        }
        let advance = async {
            // Neither semaphore is ever closed.
            let _entrance =
                if progress == Progress::Starting { Some(self.entrance.acquire().await) } else { None };
            let _head = self.line.acquire().await;
            while let Some(wait) = Some(self.wait_behind(0)).filter(|wait| !wait.is_zero()) {
                tokio::time::sleep(wait).await;
            }
            self.quota.iter().for_each(|quota| quota.take(Instant::now()));
        };
        tokio::time::timeout(patience, advance).await.map_err(|_| Error::Throttled)
    }

    /// Pauses the endpoint if the reply asks for it. Requests then resume at the quota's rate, with no burst.
    pub(super) fn heed(&self, reply: &Reply) {
        let asked = || retry_after(&reply.headers, Timestamp::now()).map(|pause| pause.min(MAX_PAUSE));
        let pause = match reply.status {
            StatusCode::TOO_MANY_REQUESTS => asked().or(Some(DEFAULT_PAUSE)),
            StatusCode::SERVICE_UNAVAILABLE => asked(),
            _ => None,
        };
        if let Some(end) = pause.map(|pause| Instant::now() + pause) {
            let mut paused_until = self.paused_until.lock();
            *paused_until = end.max(*paused_until);
            self.quota.iter().for_each(|quota| quota.drain_until(end));
        }
    }

    fn wait_behind(&self, others: u32) -> Duration {
        let now = Instant::now();
        let pause = self.paused_until.lock().saturating_duration_since(now);
        self.quota.as_ref().map_or(pause, |quota| quota.wait_behind(others, now).max(pause))
    }
}

/// Counts a request as waiting, until it is dropped.
struct Place<'a> {
    waiting: &'a AtomicU32,
    ahead: u32,
}

impl<'a> Place<'a> {
    fn take(waiting: &'a AtomicU32) -> Self {
        Self { waiting, ahead: waiting.fetch_add(1, Ordering::Relaxed) }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.waiting.fetch_sub(1, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_call_that_is_under_way_overtakes_those_that_are_starting() {
        let quota = Bucket::new(3000.try_into().unwrap(), 1.try_into().unwrap());
        let (pace, order) = (Pace::new(Some(quota), Duration::from_secs(600)), Mutex::new(String::new()));
        let request = async |name, progress| {
            assert!(pace.turn(progress).await.is_ok());
            order.lock().push(name);
        };
        let busy = pace.line.acquire().await;
        let starting = ['a', 'b', 'c'].map(|name| request(name, Progress::Starting));
        tokio::join!(biased; futures::future::join_all(starting), request('z', Progress::UnderWay), async { drop(busy) });
        assert_eq!((order.lock().as_str(), pace.waiting.load(Ordering::Relaxed)), ("azbc", 0));
    }

    #[test]
    fn pauses_for_a_minute_at_most() {
        let pace = Pace::new(None, Duration::ZERO);
        let headers = [(http::header::RETRY_AFTER, 86400.into())].into_iter().collect();
        pace.heed(&Reply { status: StatusCode::TOO_MANY_REQUESTS, headers, body: Default::default() });
        assert!((MAX_PAUSE / 2..=MAX_PAUSE).contains(&pace.wait_behind(0)));
    }
}
