//! A signer's policies come into force together, or not at all.

use nodeseal_test_plugins::UNRULY;
use nodeseal_tests::csr::{Csr, KUBELET_CLIENT, SERVING};
use nodeseal_tests::until;

use super::desk::{Desk, YES};

#[tokio::test]
async fn a_waiting_request_gets_no_verdict_before_the_slowest_policy_has_loaded() {
    let slow = format!("{{plugin: '{UNRULY}', settings: {{describe: {{sleep: 500}}, evaluate: deny}}}}");
    let mut desk = Desk::new(&format!("signers: {{{SERVING}: {{policies: [{YES}, {slow}]}}}}")).await;
    let name = desk.file(&Csr::serving("early", "early")).await;
    desk.start().await;
    desk.reaches(&name, "denied Denied").await;
    assert_eq!(desk.said(&name), ["denied Denied"]);
}

#[tokio::test]
async fn a_module_that_goes_missing_is_not_skipped_and_stops_no_other() {
    let policy = |file, act| format!("{{plugin: {file}, settings: {{evaluate: {act}}}}}");
    let [a, b, c] = [("a.wasm", "approve"), ("b.wasm", "deny"), ("c.wasm", "approve")]
        .map(|(file, act)| policy(file, act));
    let signers =
        format!("signers: {{{SERVING}: {{policies: [{a}, {b}]}}, {KUBELET_CLIENT}: {{policies: [{c}]}}}}");
    let mut desk = Desk::new(&signers).await;
    for file in ["a.wasm", "b.wasm", "c.wasm"] {
        std::fs::copy(UNRULY, desk.dir.join(file)).unwrap();
    }
    desk.start().await;

    std::fs::remove_file(desk.dir.join("b.wasm")).unwrap();
    until("the reload fails", async || desk.metric("nodeseal_reload_failing", &[]).await == 1.0).await;
    desk.expect([
        (Csr::serving("kept", "kept"), "denied Denied"),
        (Csr::renewal("kept"), "approved Approved"),
    ])
    .await;

    desk.spawn();
    assert!(!desk.process().wait().await.success());
    assert!(desk.process().log().lines().rev().take(5).any(|line| line.contains("b.wasm")));
}
