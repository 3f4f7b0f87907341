//! A vendor's library and its sessions. Its state belongs to the process, and so outlasts every reload.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_lc_rs::digest::{SHA256, digest};
use cryptoki::context::{CInitializeArgs, CInitializeFlags, Pkcs11};
use cryptoki::error::{Error, RvError};
use cryptoki::object::{Attribute, ObjectClass, ObjectHandle};
use cryptoki::session::{Session, UserType};
use nodeseal_credentials::Secret;
use nodeseal_pki::SignerError;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Locator;

pub(super) struct Module {
    path: PathBuf,
    turns: Arc<Semaphore>,
    /// Each call holds it for reading, so that none is in the library while that starts over.
    library: RwLock<Option<Library>>,
    idle: Mutex<Vec<(Arc<Locator>, OpenKey)>>,
    /// The token and the digest of each PIN that was refused. A few more tries would lock the token.
    refused_pins: Mutex<BTreeSet<(String, Vec<u8>)>>,
}

/// A session that is logged in, and a private key in it.
pub(super) struct OpenKey {
    pub(super) session: Session,
    pub(super) handle: ObjectHandle,
}

struct Library {
    context: Pkcs11,
    started: Instant,
}

/// The most calls at once, and the most sessions kept open between calls.
const SESSIONS: usize = 8;
/// The least time between two initialisations.
const RESTART_PAUSE: Duration = Duration::from_secs(2);

impl Module {
    pub(super) fn at(path: PathBuf) -> Arc<Self> {
        static MODULES: Mutex<BTreeMap<PathBuf, Arc<Module>>> = Mutex::new(BTreeMap::new());
        // Two names for one library share its state.
        let identity = path.canonicalize().unwrap_or_else(|_| path.clone());
        let (turns, (library, idle, refused_pins)) = (Semaphore::new(SESSIONS).into(), Default::default());
        let new = || Arc::new(Self { path, turns, library, idle, refused_pins });
        MODULES.lock().entry(identity).or_insert_with(new).clone()
    }

    pub(super) async fn turn(&self) -> OwnedSemaphorePermit {
        self.turns.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    /// Blocks. Some libraries find a token that has come back only once they are initialised again.
    pub(super) fn with_key<T>(
        &self,
        locator: &Arc<Locator>,
        pin: &Secret,
        work: impl Fn(&OpenKey) -> Result<T, SignerError>,
    ) -> Result<T, SignerError> {
        if self.library.read().is_none() {
            self.start(&mut self.library.write())?;
        }
        let attempt = || self.attempt(locator, pin, &work);
        match attempt() {
            Err(SignerError::Unavailable(_)) if self.restart()? => attempt(),
            done => done,
        }
    }

    fn attempt<T>(
        &self,
        locator: &Arc<Locator>,
        pin: &Secret,
        work: impl Fn(&OpenKey) -> Result<T, SignerError>,
    ) -> Result<T, SignerError> {
        let library = self.library.read();
        let context = &library.as_ref().ok_or_else(|| "the module is not initialised".to_owned())?.context;
        let kept = self.idle.lock().extract_if(.., |(kept, _)| kept == locator).next();
        let (done, key) = match kept.and_then(|(_, key)| Some((work(&key).ok()?, key))) {
            Some(done) => done,
            // There was none, or the token has dropped it.
            None => {
                let key = self.open(context, locator, pin)?;
                (work(&key)?, key)
            }
        };
        let _oldest = {
            let mut idle = self.idle.lock();
            idle.push((locator.clone(), key));
            (idle.len() > SESSIONS).then(|| idle.remove(0))
        };
        Ok(done)
    }

    fn start(&self, library: &mut Option<Library>) -> Result<(), String> {
        if library.is_none() {
            let context = Pkcs11::new(&self.path).map_err(explain)?;
            match context.initialize(CInitializeArgs::new(CInitializeFlags::OS_LOCKING_OK)) {
                Ok(()) | Err(Error::Pkcs11(RvError::CryptokiAlreadyInitialized, _)) => {}
                Err(error) => return Err(explain(error)),
            }
            *library = Some(Library { context, started: Instant::now() });
        }
        Ok(())
    }

    /// Says whether it started over, which it does not while a call hangs.
    fn restart(&self) -> Result<bool, String> {
        let is_due = |library: &Library| library.started.elapsed() >= RESTART_PAUSE;
        let wanted = self.library.read().as_ref().is_some_and(is_due);
        let library = wanted.then(|| self.library.try_write_for(Duration::from_secs(1))).flatten();
        let Some(mut library) = library else { return Ok(false) };
        if let Some(Library { context, .. }) = library.take_if(|library| is_due(library)) {
            self.idle.lock().clear();
            // The clone keeps the library mapped. A failure here shows in the next step.
            let _ = context.clone().finalize();
            self.start(&mut library)?;
        }
        Ok(true)
    }

    fn open(&self, context: &Pkcs11, locator: &Locator, pin: &Secret) -> Result<OpenKey, String> {
        let mut slots = context.get_slots_with_token().map_err(explain)?;
        slots.retain(|&slot| context.get_token_info(slot).is_ok_and(|token| token.label() == locator.token));
        let session = context.open_ro_session(only(&slots, "token")?).map_err(explain)?;
        self.log_in(&session, &locator.token, pin.read()?)?;

        let mut template = vec![Attribute::Class(ObjectClass::PRIVATE_KEY)];
        template.extend(locator.label.clone().map(|label| Attribute::Label(label.into())));
        template.extend(locator.id.clone().map(Attribute::Id));
        let handle = only(&session.find_objects(&template).map_err(explain)?, "private key")?;
        Ok(OpenKey { session, handle })
    }

    fn log_in(&self, session: &Session, token: &str, pin: String) -> Result<(), String> {
        let tried = (token.to_owned(), digest(&SHA256, pin.as_bytes()).as_ref().to_vec());
        // Held throughout, so that calls at once spend only one of the token's tries.
        let mut refused = self.refused_pins.lock();
        if !refused.contains(&tried) {
            match session.login(UserType::User, Some(&pin.into())) {
                Ok(()) | Err(Error::Pkcs11(RvError::UserAlreadyLoggedIn, _)) => return Ok(()),
                Err(Error::Pkcs11(RvError::PinIncorrect | RvError::PinInvalid | RvError::PinLenRange, _)) => {
                    refused.insert(tried);
                }
                Err(error) => return Err(explain(error)),
            }
        }
        Err("the token has refused this PIN, which is not tried again lest the token lock".into())
    }
}

fn only<T: Copy>(found: &[T], what: &str) -> Result<T, String> {
    match found {
        [one] => Ok(*one),
        [] => Err(format!("there is no such {what}")),
        _ => Err(format!("there is more than one such {what}")),
    }
}

/// The library's own text for a code is a paragraph of the standard.
pub(super) fn explain(error: Error) -> String {
    match error {
        Error::Pkcs11(code, function) => format!("C_{function:?} failed with {code:?}"),
        Error::LibraryLoading(error) => {
            let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}"));
            format!("cannot load the module: {error}{}", cause.unwrap_or_default())
        }
        other => other.to_string(),
    }
}
