//! Two replicas under one Lease.

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::Api;
use nodeseal_tests::csr::{Csr, SERVING};
use nodeseal_tests::{Host, until, yaml};
use rustix::process::Signal;

use super::desk::{Desk, YES, conditions};

/// The first is the leader.
async fn replicas(namespace: &str, seconds: u32) -> (Desk, Host) {
    let config = format!(
        "kubernetes: {{namespace: {namespace}, leaseDuration: {seconds}s}}\n\
         signers: {{{SERVING}: {{authority: kubernetes-ca, policies: [{YES}]}}}}"
    );
    let desk = Desk::open(&config).await;
    desk.certificate(&request()).await;
    let second = Host::start(desk.cluster, yaml(&config)).await;
    (desk, second)
}

fn request() -> Csr {
    Csr::serving("led", "led")
}

async fn lease(desk: &Desk) -> LeaseSpec {
    let namespace = desk.config["kubernetes"]["namespace"].as_str().unwrap();
    Api::<Lease>::namespaced(desk.client.clone(), namespace).get("nodeseal-csr").await.unwrap().spec.unwrap()
}

#[tokio::test]
async fn one_replica_works_and_the_other_takes_over_within_the_term_or_when_it_is_handed_over() {
    const TERM: u32 = 30;
    let (mut desk, second) = replicas("handed-over", TERM).await;
    desk.certificate(&request()).await;
    assert_eq!(second.audit().len(), 0);

    desk.kill();
    let last = lease(&desk).await;
    desk.issued(&desk.file(&request()).await).await;
    let next = lease(&desk).await;
    let vacant = next.acquire_time.unwrap().0.duration_since(last.renew_time.unwrap().0).as_secs();
    assert!((i64::from(TERM * 2 / 3)..i64::from(TERM)).contains(&vacant), "taken over after {vacant} s");

    assert!(second.terminate().await.success());
    assert_eq!(lease(&desk).await.holder_identity, None);
    desk.serve().await;
    desk.certificate(&request()).await;
}

#[tokio::test]
async fn a_leader_that_wakes_after_its_term_overturns_nothing() {
    let (desk, mut second) = replicas("paused", 8).await;
    // However loaded the machine, it is the first that leads when it is paused.
    second.kill();
    desk.certificate(&request()).await;
    desk.process().signal(Signal::STOP);
    second.serve().await;

    // The sleeper's watch holds both requests as they were filed, and by the time it wakes it would grant both.
    desk.operate(&["ban", "overslept"]).await;
    let (signed, denied) =
        (desk.file(&request()).await, desk.file(&Csr::serving("overslept", "overslept")).await);
    let certificate = desk.issued(&signed).await;
    until("the ban is enforced", async || conditions(&desk.stored(&denied).await) == ["denied Banned"]).await;
    desk.operate(&["unban", "overslept"]).await;
    let (verdict, losses) = (desk.stored(&denied).await, steps_down(&desk));

    desk.process().signal(Signal::CONT);
    until("it steps down", async || steps_down(&desk) > losses).await;
    // Whatever it had on its way has arrived once it has led again.
    second.kill();
    desk.certificate(&request()).await;
    assert_eq!((desk.issued(&signed).await, desk.stored(&denied).await), (certificate, verdict));
}

fn steps_down(host: &Host) -> usize {
    host.process().log().matches("lost the Lease").count()
}
