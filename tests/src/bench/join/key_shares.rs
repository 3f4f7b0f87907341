//! Go's key exchange, except that a share which no server answered goes to the next caller. Under overload
//! most are never answered, and making them would take the server's cores.

use parking_lot::Mutex;
use rustls::crypto::aws_lc_rs::kx_group::X25519MLKEM768;
use rustls::crypto::{ActiveKeyExchange, SharedSecret, SupportedKxGroup};
use rustls::{Error, NamedGroup};

#[derive(Debug)]
pub(super) struct KeyShares;

/// Empty once it is used.
struct Share(Option<Box<dyn ActiveKeyExchange>>);

static UNANSWERED: Mutex<Vec<Box<dyn ActiveKeyExchange>>> = Mutex::new(Vec::new());

impl SupportedKxGroup for KeyShares {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let spare = UNANSWERED.lock().pop();
        Ok(Box::new(Share(Some(spare.map_or_else(|| X25519MLKEM768.start(), Ok)?))))
    }

    fn name(&self) -> NamedGroup {
        X25519MLKEM768.name()
    }
}

impl ActiveKeyExchange for Share {
    fn complete(mut self: Box<Self>, peer: &[u8]) -> Result<SharedSecret, Error> {
        self.0.take().expect("it is unused").complete(peer)
    }

    fn pub_key(&self) -> &[u8] {
        self.0.as_ref().expect("it is unused").pub_key()
    }

    fn group(&self) -> NamedGroup {
        KeyShares.name()
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        UNANSWERED.lock().extend(self.0.take());
    }
}
