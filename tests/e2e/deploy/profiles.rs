//! Each profile, installed by Helm on a real API server, with its pod run as it was stored.

use std::fs;

use nodeseal_tests::csr::{self, Csr};
use nodeseal_tests::{CLUSTER_NAME, Ca, Certificate, Cluster, KeyKind, Machine, Scratch};
use nodeseal_tests::{eventually, isolated, paths, run, until};
use serde_json::{Value, json};

use super::pod::Pod;
use super::{BROUGHT, bring, helm, machine_key};

/// They listen on every address, so they run on a machine of their own, one after the other.
#[tokio::test]
async fn each_profile_installs_and_does_its_work() {
    Machine::run(async |_| {
        let site = Site { cluster: Cluster::start().await, dir: Scratch::new("site") };
        site.cluster.open_to_requests().await;
        approver(&site).await;
        kubeadm(&site).await;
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
    let config = config.replace("{plugin: builtin:attested-node}", OWN_POLICY);
    bring(&site.dir, &config.replace("policies:", "grace: 0s\n    policies:")).await;
    let upgraded = site.install("approver", "Deployment", &format!("{args} {BROUGHT}")).await;
    assert_eq!(upgraded["spec"], deployment["spec"]);
    pod.sync(&site.cluster, &upgraded).await;
    let reloaded = async || pod.process.log().contains("reloaded").then_some(());
    pod.process.eventually("it has reloaded", reloaded).await;
    assert_eq!(site.verdict(Csr::serving("old-1", "old-1 10.0.0.11")).await, "Denied");

    site.run("helm", "uninstall nodeseal -n approver").await;
    let role = site.cluster.get("rbac.authorization.k8s.io/v1", "ClusterRole", "nodeseal:approver").await;
    assert_eq!(role, None);
    assert!(site.cluster.record("old-1").await.is_some());
}

const OWN_POLICY: &str = "{plugin: plugins/a.wasm, settings: {evaluate: deny}}";

async fn kubeadm(site: &Site) {
    let _signer = site.cluster.controller_manager(&["--controllers=csrsigning"]);
    let join_ca = Ca::new("join-ca", KeyKind::P256);
    site.dir.write("join-ca.crt", &join_ca.cert);
    site.dir.write("join-ca.key", &join_ca.key);
    site.restrict("joins").await;
    site.run("kubectl", "-n joins create secret tls nodeseal-join-ca --cert join-ca.crt --key join-ca.key")
        .await;

    // As the guide leaves it.
    let config = fs::read_to_string(paths::source("deploy/chart/profiles/kubeadm/nodeseal.yaml")).unwrap();
    bring(&site.dir, &config.replace("release-namespace", "joins")).await;
    site.run("kubectl", "apply -f manifests.yaml").await;

    let args = "--set=profile=kubeadm,apiServer.host=$(HOST_IP),apiServer.port=26443 --take-ownership --force-conflicts";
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

/// A cluster and its administrator's folder.
struct Site {
    cluster: Cluster,
    dir: Scratch,
}

impl Site {
    async fn restrict(&self, namespace: &str) {
        let metadata =
            json!({"name": namespace, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
        self.cluster.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).await;
    }

    /// Installs or upgrades, and returns the workload.
    async fn install(&self, namespace: &str, kind: &str, args: &str) -> Value {
        let mut helm = helm(&self.dir, "upgrade", &format!("--install -n {namespace} {args}"));
        run(helm.env("KUBECONFIG", self.cluster.admin_kubeconfig())).await.success();
        let (admin, path) = (self.cluster.admin(), "/apis/nodeseal.dev/v1alpha1/nodeidentities");
        let list = async || admin.request_text(http::Request::get(path).body(vec![]).unwrap()).await.is_ok();
        until("the CRD is served", list).await;
        self.cluster.get("apps/v1", kind, &format!("{namespace}/nodeseal")).await.unwrap()
    }

    /// Asks the admission plugins about the workload's pod.
    async fn admit(&self, workload: &Value) -> kube::Result<Value> {
        let mut pod = workload["spec"]["template"].clone();
        pod["metadata"]["name"] = json!("nodeseal");
        let namespace = workload["metadata"]["namespace"].as_str().unwrap();
        let request = http::Request::post(format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"));
        self.cluster.admin().request(request.body(pod.to_string().into_bytes()).unwrap()).await
    }

    async fn verdict(&self, request: Csr) -> Value {
        let filed = request.file(&self.cluster.admin()).await;
        eventually("the request is judged", async || {
            let now =
                self.cluster.get("certificates.k8s.io/v1", "CertificateSigningRequest", csr::name(&filed));
            now.await?.pointer("/status/conditions/0/type").cloned()
        })
        .await
    }

    async fn join(&self, node: &str, proof: &str, port: u16) {
        self.dir.write("ca.crt", &self.cluster.ca.cert);
        let (server, api_server) = (Machine::ADDRESS, self.cluster.url());
        self.operate(&format!(
            "join {proof} --cluster {CLUSTER_NAME} --server {server}:{port} --api-server {api_server} \
             --ca ca.crt --out {node} --attempts 10"
        ))
        .await;
        let certificate = Certificate::new(self.dir.read(&format!("{node}/kubelet.pem")));
        certificate.assert_issued_by(&Certificate::new(&self.cluster.ca.cert));
        assert_eq!(certificate.subject(), format!("O=system:nodes, CN=system:node:{node}"));
    }

    async fn operate(&self, args: &str) {
        self.run(paths::built("nodeseal").to_str().unwrap(), args).await;
    }

    async fn run(&self, program: &str, args: &str) {
        let mut command = isolated(program, &Vec::from_iter(args.split(' ')));
        command.current_dir(self.dir.path()).env("HOME", self.dir.path());
        run(command.env("KUBECONFIG", self.cluster.admin_kubeconfig())).await.success();
    }
}
