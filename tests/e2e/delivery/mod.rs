//! Getting plugins and configuration into a host: registries, reloads and recorded cases.

mod hosted;
mod oci;
mod recording;
mod registry;
mod reload;
mod waiting;

use nodeseal_tests::Host;
use serde_json::{Value, json};

/// A policy that denies every join with this code.
fn denying(code: &str) -> Value {
    json!({"plugin": "builtin:cel", "settings": {"rules": [{"deny": "true", "reason": code}]}})
}

/// The test plugin under another digest, by way of a custom section.
fn variant(mark: u8) -> Vec<u8> {
    [std::fs::read(nodeseal_test_plugins::UNRULY).unwrap(), vec![0, 3, 1, b'v', mark]].concat()
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes)))
}

/// Makes a change, and waits for the next reload with this outcome.
pub(crate) async fn reload(host: &Host, outcome: &str, change: impl FnOnce()) {
    let count = async || host.metric("nodeseal_reloads_total", &[("outcome", outcome)]).await;
    let before = count().await;
    change();
    host.process().eventually("the reload ends", async || (count().await > before).then_some(())).await;
}

/// Replaces a file in one step, as a careful operator would.
fn replace(host: &Host, name: &str, contents: impl AsRef<[u8]>) {
    std::fs::rename(host.dir.write("next", contents), host.dir.join(name)).unwrap();
}

/// Writes `host.config` out, and waits for the reload.
pub(crate) async fn reconfigure(host: &Host, outcome: &str) {
    reload(host, outcome, || replace(host, "nodeseal.yaml", host.config.to_string())).await;
}
