//! Keeps a short-lived token current.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
/// Azure's metadata service allows five requests a second.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
const MAX_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// A token service.
#[async_trait]
pub(crate) trait Issuer<T>: Send + Sync + 'static {
    /// A token, and how long it lasts.
    async fn issue(&self) -> Result<(T, Duration), String>;
}

/// Fetches one token at a time, and replaces it in the background once half of its life is over.
pub(crate) struct Refreshing<T> {
    issuer: Box<dyn Issuer<T>>,
    state: Mutex<State<T>>,
    fetching: Arc<tokio::sync::Mutex<()>>,
}

struct State<T> {
    /// The token and when it expires, or why there is none.
    held: Result<(Arc<T>, Instant), String>,
    next_fetch: Instant,
}

impl<T: Send + Sync + 'static> Refreshing<T> {
    pub(crate) fn new(issuer: impl Issuer<T>) -> Arc<Self> {
        let state = State { held: Err("no token was issued yet".into()), next_fetch: Instant::now() };
        Arc::new(Self { issuer: Box::new(issuer), state: Mutex::new(state), fetching: Arc::default() })
    }

    pub(crate) async fn current(self: &Arc<Self>) -> Result<Arc<T>, String> {
        if let Ok(token) = self.valid() {
            if self.is_due()
                && let Ok(turn) = self.fetching.clone().try_lock_owned()
            {
                tokio::spawn(self.clone().fetch(turn));
            }
            return Ok(token);
        }
        let turn = self.fetching.clone().lock_owned().await;
        // As a task, a slow fetch outlives its caller and serves the next one.
        tokio::spawn(self.clone().fetch(turn)).await.map_err(|error| error.to_string())?;
        self.valid()
    }

    pub(crate) fn discard(&self, refused: &Arc<T>) {
        let mut state = self.state.lock();
        if state.held.as_ref().is_ok_and(|(token, _)| Arc::ptr_eq(token, refused)) {
            *state =
                State { held: Err("the endpoint refused the last token".into()), next_fetch: Instant::now() };
        }
    }

    fn valid(&self) -> Result<Arc<T>, String> {
        match self.state.lock().held.clone()? {
            (token, expiry) if Instant::now() < expiry => Ok(token),
            _ => Err("the last token has expired".into()),
        }
    }

    fn is_due(&self) -> bool {
        self.state.lock().next_fetch <= Instant::now()
    }

    async fn fetch(self: Arc<Self>, _turn: OwnedMutexGuard<()>) {
        if !self.is_due() {
            return;
        }
        let issued = tokio::time::timeout(FETCH_TIMEOUT, self.issuer.issue()).await;
        let (now, still_valid) = (Instant::now(), self.valid().is_ok());
        let mut state = self.state.lock();
        match issued.unwrap_or_else(|_| Err("the token service did not answer".into())) {
            Ok((token, lifetime)) => {
                let lifetime = lifetime.clamp(PAUSE_AFTER_FAILURE, MAX_LIFETIME);
                *state =
                    State { held: Ok((Arc::new(token), now + lifetime)), next_fetch: now + lifetime / 2 };
            }
            Err(cause) => {
                state.next_fetch = now + PAUSE_AFTER_FAILURE;
                if still_valid {
                    tracing::warn!("cannot refresh a token, so the current one stays in use: {cause}");
                } else {
                    state.held = Err(cause);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    /// Issues these tokens for 100 seconds each, and fails at a `None`.
    struct Scripted(Mutex<VecDeque<Option<&'static str>>>);

    #[async_trait]
    impl Issuer<&'static str> for Scripted {
        async fn issue(&self) -> Result<(&'static str, Duration), String> {
            let token = self.0.lock().pop_front().expect("one fetch too many").ok_or("down")?;
            Ok((token, Duration::from_secs(100)))
        }
    }

    #[tokio::test]
    async fn refreshes_early_and_keeps_a_valid_token_when_that_fails() {
        let tokens =
            Refreshing::new(Scripted(Mutex::new([Some("a"), None, Some("b"), None, Some("c")].into())));
        let steps = [
            (0, Ok("a")),
            (20, Ok("a")),
            (31, Ok("a")),
            (2, Ok("a")),
            (0, Ok("b")),
            (101, Err("down")),
            (2, Ok("c")),
        ];
        for (step, (seconds, expected)) in steps.into_iter().enumerate() {
            let passed = Duration::from_secs(seconds);
            {
                let mut state = tokens.state.lock();
                state.next_fetch -= passed;
                state.held.iter_mut().for_each(|(_, expiry)| *expiry -= passed);
            }
            let current = tokens.current().await.map(|token| token.to_string());
            assert_eq!(current.as_deref().map_err(String::as_str), expected, "step {step}");
            drop(tokens.fetching.lock().await);
        }
    }
}
