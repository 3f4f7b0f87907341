//! Each profile, installed by Helm on a real API server, with its pod run as it was stored.

use std::fs;

use nodeseal_tests::cloud::{Hetzner, IdOnly, Instance, MockCloud};
use nodeseal_tests::csr::Csr;
use nodeseal_tests::{Ca, Cluster, KeyKind, Machine, Scratch, paths, server_name};
use serde_json::json;

use super::pod::Pod;
use super::site::Site;
use super::{BROUGHT, bring, bring_with, machine_key};

/// The API server's port is not the usual one, and each release leaves the CRD behind for the next.
const TEST_CLUSTER: &str =
    "--set=apiServer.host=$(HOST_IP),apiServer.port=26443 --take-ownership --force-conflicts";

/// They listen on every address, so they run on a machine of their own, one after the other.
#[tokio::test]
async fn each_profile_installs_and_does_its_work() {
    Machine::run(async |_| {
        let site = Site { cluster: Cluster::start().await, dir: Scratch::new("site") };
        site.cluster.open_to_requests().await;
        approver(&site).await;
        kubeadm(&site).await;
        kops(&site).await;
    })
    .await;
}

async fn approver(site: &Site) {
    site.restrict("approver").await;
    site.run(
        "kubectl",
        &format!("-n approver create configmap mine --from-file=a.wasm={}", nodeseal_test_plugins::UNRULY),
    )
    .await;
    let args = "--set=mounts.plugins.configMap.name=mine";
    let deployment = site.install("approver", "Deployment", args).await;
    site.admit(&deployment).await.unwrap();
    let pod = Pod::start(&site.cluster, &deployment).await;
    assert_ne!(fs::read_dir(pod.path("/var/cache/nodeseal")).unwrap().count(), 0);

    site.dir.write("nodes.csv", "name,address\nold-1,10.0.0.11\n");
    site.operate("adopt nodes.csv --write").await;
    site.cluster.node("old-1", None, "True").await;
    assert_eq!(site.verdict(Csr::serving("old-1", "old-1 10.0.0.11")).await, "Approved");

    // A configuration of one's own, with a plugin from the ConfigMap, reaches the same process.
    site.dir.write("plugins/a.wasm", fs::read(nodeseal_test_plugins::UNRULY).unwrap());
    let config = fs::read_to_string(pod.path("/etc/nodeseal/nodeseal.yaml")).unwrap();
    let config = config
        .replace("{plugin: builtin:attested-node}", "{plugin: plugins/a.wasm, settings: {evaluate: deny}}");
    bring(&site.dir, &config.replace("policies:", "grace: 0s\n    policies:")).await;
    let upgraded = site.install("approver", "Deployment", &format!("{args} {BROUGHT}")).await;
    assert_eq!(upgraded["spec"], deployment["spec"]);
    pod.reload(&site.cluster, &upgraded).await;
    assert_eq!(site.verdict(Csr::serving("old-1", "old-1 10.0.0.11")).await, "Denied");

    site.run("helm", "uninstall nodeseal -n approver").await;
    let role = site.cluster.get("rbac.authorization.k8s.io/v1", "ClusterRole", "nodeseal:approver").await;
    assert_eq!(role, None);
    assert!(site.cluster.record("old-1").await.is_some());
}

async fn kubeadm(site: &Site) {
    let _signer = site.cluster.controller_manager(&["--controllers=csrsigning"]);
    let join_ca = Ca::new("join-ca", KeyKind::P256);
    site.dir.write("join-ca.crt", &join_ca.cert);
    site.dir.write("join-ca.key", &join_ca.key);
    site.restrict("joins").await;
    site.run("kubectl", "-n joins create secret tls nodeseal-join-ca --cert join-ca.crt --key join-ca.key")
        .await;

    // As the guide leaves it.
    bring(&site.dir, &profile_file("kubeadm/nodeseal.yaml").replace("release-namespace", "joins")).await;
    site.run("kubectl", "apply -f manifests.yaml").await;

    let args = &format!("--set=profile=kubeadm {TEST_CLUSTER}");
    let behind_service = format!("{args} --set=hostNetwork=false,kind=Deployment,service.type=NodePort");
    site.admit(&site.install("joins", "Deployment", &behind_service).await).await.unwrap();

    let daemons = site.install("joins", "DaemonSet", args).await;
    let refusal = site.admit(&daemons).await.unwrap_err().to_string();
    assert!(
        refusal.contains("restricted:latest\": host namespaces (hostNetwork=true), hostPort"),
        "{refusal}"
    );
    let _pod = Pod::start(&site.cluster, &daemons).await;
    machine_key(&site.dir);
    site.operate("enroll new-1 --public-key machine.pub --address 10.0.0.12").await;
    site.join("new-1", "--verifier enrolled-key --key machine.key --name new-1 --join-ca join-ca.crt", 3988)
        .await;
    site.run("helm", "uninstall nodeseal -n joins").await;
}

async fn kops(site: &Site) {
    let cloud = IdOnly::<Hetzner>::start().await;
    let mut verifier = cloud.verifier();
    let mock_ca = std::mem::replace(&mut verifier["endpoints"]["api"]["ca"], json!("mock/ca.crt"));
    site.dir.write("mock/ca.crt", fs::read(mock_ca.as_str().unwrap()).unwrap());
    site.run("kubectl", "-n kube-system create configmap mock --from-file=mock").await;
    install_kops_controller(site, cloud.host_env()).await;

    let args = format!("--set=profile=kops,mounts.mock.configMap.name=mock {TEST_CLUSTER}");
    let daemons = site.install("kube-system", "DaemonSet", &args).await;
    let pod = Pod::start(&site.cluster, &daemons).await;

    // To point at the mock takes a configuration of one's own. It changes no right.
    let own = profile_file("kops/nodeseal.yaml") + &format!("verifiers: [{verifier}]\n");
    let flags = ["--kops-config", "config.yaml"];
    bring_with(&site.dir, &own.replace("release-namespace", "kube-system"), &flags).await;
    let rights = |manifests: String| manifests.split_once('\n').unwrap().1.to_owned();
    let presets = profile_file("kops/manifests.yaml").replace("release-namespace", "kube-system");
    assert_eq!(rights(site.dir.read("manifests.yaml")), rights(presets));
    let upgraded = site.install("kube-system", "DaemonSet", &format!("{args} {BROUGHT}")).await;
    pod.reload(&site.cluster, &upgraded).await;

    let machine = Instance::new("nodes");
    cloud.list(&machine);
    let (metadata, callback) = (cloud.metadata_url(&machine), machine.callback_address());
    let proof = format!("--verifier hetzner --metadata-url {metadata} --callback-listen {callback}");
    site.join(&machine.name, &proof, 13988).await;
}

/// The parts of it that the chart reads: its key folder, its ConfigMap and its DaemonSet's variables.
async fn install_kops_controller(site: &Site, credentials: Vec<(String, String)>) {
    let (ca, serving) = (&site.cluster.ca, site.cluster.ca.server(&[&server_name()]));
    for (name, content) in [
        ("kops-controller.crt", &*serving.cert),
        ("kops-controller.key", &serving.key),
        ("kubernetes-ca.crt", &ca.cert),
        ("kubernetes-ca.key", &ca.key),
        ("keypair-ids.yaml", "kubernetes-ca: '1'"),
    ] {
        site.cluster.dir.write(&format!("etc/kubernetes/kops-controller/{name}"), content);
    }
    site.dir.write("config.yaml", profile_file("kops/sample.yaml"));
    site.run("kubectl", "-n kube-system create configmap kops-controller --from-file=config.yaml").await;

    let env = [("KUBERNETES_SERVICE_HOST".into(), "127.0.0.1".into())].into_iter().chain(credentials);
    let env: Vec<_> = env.map(|(name, value)| json!({"name": name, "value": value})).collect();
    let labels = json!({"k8s-app": "kops-controller"});
    let pod = json!({"containers": [{"name": "kops-controller", "image": "kops-controller", "env": env}]});
    site.cluster
        .apply(json!({
            "apiVersion": "apps/v1", "kind": "DaemonSet",
            "metadata": {"namespace": "kube-system", "name": "kops-controller"},
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        }))
        .await;
}

fn profile_file(name: &str) -> String {
    fs::read_to_string(paths::source("deploy/chart/profiles").join(name)).unwrap()
}
