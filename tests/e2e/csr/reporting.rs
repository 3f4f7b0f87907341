//! Where a reason shows.

use nodeseal_tests::csr::{Csr, SERVING};
use nodeseal_tests::{Certificate, text, until};

use super::desk::{Desk, YES};

async fn signing() -> Desk {
    Desk::open(&format!("signers: {{{SERVING}: {{authority: kubernetes-ca, policies: [{YES}]}}}}")).await
}

#[tokio::test]
async fn a_reason_reaches_the_condition_an_event_the_audit_log_and_metrics() {
    let desk = signing().await;
    let denied = desk.file(&Csr::serving("loud", "loud kubernetes")).await;
    let stored = desk.reaches(&denied, "denied ForbiddenName").await;
    let entry = desk.audited(|entry| entry["object"] == denied).await;
    let message = text(&entry["message"]);
    assert!(message.starts_with("kubernetes is reserved"), "{entry}");
    assert_eq!(stored["status"]["conditions"][0]["message"], message);
    assert_eq!([&entry["door"], &entry["node"], &entry["requester"]], ["csr", "loud", "system:node:loud"]);
    assert!(text(&entry["plugins"][0]["digest"]).starts_with("sha256:"), "{entry}");
    let event = desk.event(&denied, "ForbiddenName").await;
    assert_eq!(event["note"], format!("denied: {message} (request {})", text(&entry["id"])));
    assert_eq!(event["regarding"]["uid"], stored["metadata"]["uid"]);

    let issued = desk.file(&Csr::serving("loud", "loud")).await;
    let certificate = Certificate::new(desk.issued(&issued).await);
    assert_eq!(desk.said(&issued), ["approved Anything", "issued Anything"]);
    let entry = desk.audited(|entry| entry["object"] == issued).await;
    assert_eq!(entry["certificates"][0]["serial"], hex::encode(certificate.parsed().raw_serial()));
    assert_eq!(desk.event(&issued, "Anything").await["type"], "Normal");

    for (outcome, reason) in [("denied", "ForbiddenName"), ("approved", "Anything"), ("issued", "Anything")] {
        let labels = [("door", "csr"), ("outcome", outcome), ("reason", reason)];
        assert_eq!(desk.metric("nodeseal_decisions_total", &labels).await, 1.0, "{outcome}");
    }
    until("nothing is pending", async || desk.metric("nodeseal_csrs_pending", &[]).await == 0.0).await;
}

#[tokio::test]
async fn a_request_may_have_any_name() {
    let desk = signing().await;
    // The first is how a kubelet names its bootstrap request.
    for name in ["node-csr-Ab_9-Zz", "a b?c=d#e&f+g", "ünï:\"code\"\n", "...", &"long".repeat(100)] {
        desk.expect([(Csr::serving("odd", "odd").named(name), "issued Anything")]).await;
        desk.event(name, "Anything").await;
    }
}

#[tokio::test]
async fn a_name_that_is_used_again_is_another_request() {
    let desk = signing().await;
    let name = desk.file(&Csr::serving("again", "again").named("again")).await;
    desk.reaches(&name, "issued Anything").await;
    desk.cluster.delete_requests().await;
    desk.file(&Csr::serving("again", "kubernetes").named("again")).await;
    desk.audited(|entry| entry["reason"] == "ForbiddenName").await;
    desk.reaches(&name, "denied ForbiddenName").await;
}
