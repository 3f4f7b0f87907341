//! Reaching keys that are not in files, and what to do when they cannot be reached.
//!
//! At the start there is nothing to fall back on, so an outage is sat out. At a reload a new key that cannot
//! be reached may be a slip of the pen, so the last good configuration stays until it can.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use nodeseal_cluster::{Connection, bounded};
use nodeseal_decision::authority_in;
use nodeseal_pki::{Authority, Certificate, SignerError};
use parking_lot::Mutex;

use crate::config::{ConfigFile, SecretInput};

/// Outlasts every reload.
#[derive(Default)]
pub(crate) struct Keeper {
    /// Whether a configuration is in force.
    pub(crate) has_started: bool,
    in_use: Mutex<Vec<(Origin, Weak<Authority>)>>,
    /// Each entry that has never had its Secret, with that Secret. It holds up no other's arrival.
    awaited: Mutex<BTreeSet<(String, String)>>,
}

/// All that an outside key was made from: its settings, and its certificates.
type Origin = (String, Vec<Certificate>);

impl Keeper {
    /// Has a new outside key prove itself. One that is in use stays as it is, with its login, so that its
    /// outage holds up no reload.
    pub(super) async fn admit(
        &self,
        origin: Origin,
        authority: Authority,
        file: &ConfigFile,
    ) -> Result<Arc<Authority>, SignerError> {
        let same = |(known, kept): &(Origin, Weak<Authority>)| kept.upgrade().filter(|_| *known == origin);
        let kept = self.in_use.lock().iter().find_map(same);
        if let Some(kept) = kept {
            return Ok(kept);
        }
        match authority.prove_key().await {
            Err(outage @ SignerError::Unavailable(_)) if !self.has_started => {
                tracing::warn!("whatever needs this key is told to retry for now: {outage}");
            }
            // The remedy may change no file.
            proof => proof.inspect_err(|_| file.pulls().was_put_off.store(true, Ordering::Relaxed))?,
        }
        let (authority, mut in_use) = (Arc::new(authority), self.in_use.lock());
        in_use.retain(|(_, kept)| kept.strong_count() > 0);
        in_use.push((origin, Arc::downgrade(&authority)));
        Ok(authority)
    }

    /// Reads the CA in a Secret, and has the host reload when that changes. None while the host has had to do
    /// without it since its start.
    pub(super) async fn secret(
        &self,
        at: &str,
        (namespace, name): (&str, &str),
        cluster: &Connection,
        file: &ConfigFile,
    ) -> Result<Option<Authority>, String> {
        let api = Api::<Secret>::namespaced(cluster.client.clone(), namespace);
        let about = |problem: String| format!("the Secret {namespace}/{name}: {problem}");
        let found = bounded(api.get_opt(name)).await.map_err(|error| error.to_string());
        if found.is_err() && self.has_started {
            // A watch that sees what this read could not asks for the next reload at once.
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let found = found.and_then(|found| found.ok_or("it does not exist".to_owned()));
        file.note_secret(at, SecretInput::new(api, name, found.as_ref().ok()));
        let (place, mut awaited) = ((at.to_owned(), format!("{namespace}/{name}")), self.awaited.lock());
        match found {
            Err(problem) if !self.has_started || awaited.contains(&place) => {
                tracing::warn!("waiting for {}", about(problem));
                awaited.insert(place);
                Ok(None)
            }
            found => {
                let authority = found.and_then(|secret| authority_in(&secret)).map_err(about)?;
                awaited.remove(&place);
                Ok(Some(authority))
            }
        }
    }
}
