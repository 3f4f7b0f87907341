//! `nodeseal init`: a commented starting configuration.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use nodeseal_pki::DnsName;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder to write nodeseal.yaml into
    dir: PathBuf,
    /// What the host is to do
    #[arg(long, value_enum, default_value = "enrolled-key")]
    profile: Profile,
    /// The cluster's name
    #[arg(long, default_value = "demo.example")]
    cluster: DnsName,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Profile {
    /// Admit machines by keys that you enroll
    EnrolledKey,
    /// Admit Azure virtual machines
    Azure,
    /// Only approve kubelet serving certificates; needs no CA key
    Approver,
}

pub(crate) fn run(Args { dir, profile, cluster }: &Args) -> anyhow::Result<String> {
    let joins = include_str!("profiles/join.yaml");
    let (sections, to_do) = match profile {
        Profile::EnrolledKey => ([include_str!("profiles/enrolled-key.yaml"), joins], COPY_CA),
        Profile::Azure => ([include_str!("profiles/azure.yaml"), joins], COPY_CA),
        Profile::Approver => {
            ([include_str!("profiles/approver.yaml"), ""], "Set your nodes' names and ranges in it")
        }
    };
    let head = include_str!("profiles/head.yaml").replace("demo.example", cluster.as_str());
    let text = [head.as_str(), sections[0], sections[1]].join("\n");

    let path = dir.join("nodeseal.yaml");
    let shown = path.display();
    fs::create_dir_all(dir)
        .and_then(|()| File::create_new(&path)?.write_all(format!("{}\n", text.trim_end()).as_bytes()))
        .with_context(|| format!("cannot write {shown}"))?;
    let schema = dir.join("nodeseal.schema.json");
    fs::write(&schema, format!("{:#}\n", crate::schema::generate()))
        .with_context(|| format!("cannot write {}", schema.display()))?;
    Ok(format!(
        "Wrote {shown}. {to_do}, then:\n  nodeseal check --config {shown}\n  \
         nodeseal manifests --config {shown} | kubectl apply -f -\n  nodeseal serve --config {shown}"
    ))
}

const COPY_CA: &str = "Read it, put the cluster's ca.crt and ca.key beside it";
