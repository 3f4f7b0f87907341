//! `./dev bench idle`: a host with all three doors open, and nothing to do.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures::FutureExt;
use nodeseal_tests::azure::Azure;
use nodeseal_tests::{Ca, Cluster, Host, KeyKind, Scratch, paths};
use serde_json::{Value, json};

use crate::load::median;
use crate::table::{Table, mebibytes, millis};
use crate::usage;

#[derive(clap::Parser)]
pub(crate) struct Args {
    /// How long the host is watched
    #[arg(long, default_value_t = 20)]
    seconds: u64,
}

/// Has the API server log each request of a ServiceAccount, which only nodeseal has.
const AUDIT_POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
rules: [{level: Metadata, userGroups: [system:serviceaccounts]}]
";

pub(crate) async fn run(Args { seconds }: Args) -> anyhow::Result<()> {
    let dir = Scratch::new("idle");
    let policy = format!("--audit-policy-file={}", dir.write("policy.yaml", AUDIT_POLICY).display());
    let log = format!("--audit-log-path={}", dir.join("requests").display());
    let cluster = Cluster::start_with(Ca::new("kubernetes-ca", KeyKind::Rsa2048), &[&policy, &log]).await;
    for crd in fs::read_dir(paths::source("tests/fixtures/crds"))? {
        cluster.install_crd(&crd?.path().file_stem().unwrap_or_default().to_string_lossy()).await;
    }
    let azure = Azure::start().await;
    let mut many = nodeseal_tests::yaml(include_str!("idle.yaml"));
    many["verifiers"] = json!([azure.verifier(), {"plugin": "builtin:enrolled-key"}]);
    let mut few = many.clone();
    for list in ["/verifiers", "/signers/kubernetes.io~1kubelet-serving/policies", "/provisioners"] {
        few.pointer_mut(list).and_then(Value::as_array_mut).context(list)?.truncate(1);
    }

    let [cpu, asked] = ["CPU", "API requests"].map(|what| format!("{what} in {seconds} s"));
    let table = Table::start(&["Plugins          ", "Start to ready", "Memory  ", &cpu, &asked]);
    for (label, config) in [("One for each door", few), ("Nine", many)] {
        let mut host = Host::start(&cluster, config).await;
        let ready = median(9, async || restart(&mut host).await).await?;
        tokio::time::sleep(Duration::from_secs(3)).await;
        let earlier = dir.read("requests").len();
        let nothing = tokio::time::sleep(Duration::from_secs(seconds)).map(Ok);
        let ((), _, costs) = usage::watch(&[host.process().pid()], nothing).await?;
        let requests = count(&dir.read("requests")[earlier..])?;
        table.row(&[label.into(), millis(ready), mebibytes(costs[0].memory), millis(costs[0].cpu), requests]);
    }
    Ok(())
}

async fn restart(host: &mut Host) -> anyhow::Result<Duration> {
    host.terminate().await;
    let start = Instant::now();
    host.spawn();
    while !matches!(host.admin("/readyz").await, Some((200, _))) {
        ensure!(start.elapsed().as_secs() < 60, "the host is not ready:\n{}", host.process().log());
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    Ok(start.elapsed())
}

/// Such as `4 update leases`.
fn count(audit_log: &str) -> anyhow::Result<String> {
    let mut counts = BTreeMap::<String, u32>::new();
    for line in audit_log.lines() {
        let event: Value = serde_json::from_str(line)?;
        if event["stage"] == "RequestReceived" {
            let words =
                [&event["verb"], &event["objectRef"]["resource"]].map(|word| word.as_str().unwrap_or("?"));
            *counts.entry(words.join(" ")).or_default() += 1;
        }
    }
    Ok(Vec::from_iter(counts.iter().map(|(kind, count)| format!("{count} {kind}"))).join(", "))
}
