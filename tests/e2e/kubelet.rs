//! A real kubelet, from `nodeseal join` to the renewal of both its certificates.

use std::fs;

use nodeseal_tests::azure::Vm;
use nodeseal_tests::{Certificate, Cluster, Door, Kubelet, Machine, run};
use serde_json::json;

const SERVING: &str = "kubernetes.io/kubelet-serving";
const CLIENT: &str = "kubernetes.io/kube-apiserver-client-kubelet";

/// A kubelet renews after 70 to 90% of a certificate's validity, which includes five minutes of
/// backdating. With this lifetime that is within half a minute.
const LIFETIME: &str = "60s";

#[tokio::test]
async fn serves_and_renews_when_nodeseal_signs() {
    Machine::run(async |machine| {
        let cluster = Cluster::start().await;
        let signer = json!({"authority": "kubernetes-ca", "maxLifetime": LIFETIME});
        join_serve_and_renew(&machine, &cluster, signer).await;
    })
    .await;
}

#[tokio::test]
async fn serves_and_renews_when_nodeseal_approves_and_the_cluster_signs() {
    Machine::run(async |machine| {
        let cluster = Cluster::start().await;
        let duration = format!("--cluster-signing-duration={LIFETIME}");
        let _signer = cluster.controller_manager(&["--controllers=csrsigning", &duration]);
        join_serve_and_renew(&machine, &cluster, json!({})).await;
    })
    .await;
}

async fn join_serve_and_renew(machine: &Machine, cluster: &Cluster, mut signer: serde_json::Value) {
    signer["policies"] = json!([{"plugin": "builtin:attested-node"}]);
    let door = Door::start_on(cluster, |door| {
        // Backdated by two days, so the kubelet finds it due for renewal at once.
        door.host.config["join"]["lifetime"] = json!("1h");
        door.host.config["signers"] = json!({SERVING: signer, CLIENT: signer});
    })
    .await;
    let mut vm = Vm::new(Machine::NAME);
    vm.addresses[1] = Machine::ADDRESS;
    run(door.join_command(&door.azure.add(vm)).args(["--attempts", "3"])).await.success();
    let joined = Certificate::new(door.host.dir.read("node-1/kubelet.pem"));

    let kubeconfig = door.host.dir.join("node-1/kubelet.kubeconfig");
    let kubelet = machine.kubelet(cluster, &[&format!("--kubeconfig={}", kubeconfig.display())]).await;
    kubelet.await_serving(cluster).await;
    let serving = newer(&kubelet, "server", &joined).await;
    assert_eq!(serving.names(), [Machine::ADDRESS.to_string().as_str(), Machine::NAME]);

    let client = newer(&kubelet, "client", &joined).await;
    assert_eq!(client.subject(), joined.subject());
    for renewed in [newer(&kubelet, "server", &serving).await, client] {
        renewed.assert_issued_by(&Certificate::new(&cluster.ca.cert));
    }
    kubelet.await_serving(cluster).await;
}

/// Waits until the kubelet's `client` or `server` certificate is another than `old`.
pub(crate) async fn newer(kubelet: &Kubelet, kind: &str, old: &Certificate) -> Certificate {
    let path = kubelet.dir.join(&format!("kubelet-{kind}-current.pem"));
    let changed = async || {
        Some(Certificate::new(fs::read(&path).ok()?)).filter(|new| new.parsed().serial != old.parsed().serial)
    };
    kubelet.process.eventually(&format!("the kubelet has a new {kind} certificate"), changed).await
}
