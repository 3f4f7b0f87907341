//! `nodeseal init`: a commented starting configuration.

mod clouds;
mod kops;

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use nodeseal_pki::DnsName;

use crate::config::Cloud;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder to write nodeseal.yaml into
    dir: PathBuf,
    /// What the host is to do
    #[arg(long, value_enum, default_value = "enrolled-key")]
    profile: Profile,
    /// The cluster's name
    #[arg(long, default_value = "demo.example", conflicts_with = "kops_version")]
    cluster: DnsName,
    /// For the kops profile: the release that the nodes run, such as 1.34.2; during an upgrade, both
    #[arg(long, value_name = "VERSION", value_delimiter = ',', required_if_eq("profile", "kops"))]
    kops_version: Vec<kops::Release>,
    /// For the kops profile: the cluster's cloud
    #[arg(long, value_enum, required_if_eq("profile", "kops"), requires = "kops_version")]
    cloud: Option<Cloud>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Profile {
    /// Admit machines by keys that you enroll
    EnrolledKey,
    /// Admit EC2 instances
    Aws,
    /// Admit Azure virtual machines
    Azure,
    /// Admit DigitalOcean Droplets
    Digitalocean,
    /// Admit Compute Engine instances
    Gce,
    /// Admit Hetzner Cloud servers
    Hetzner,
    /// Admit Linodes
    Linode,
    /// Admit OpenStack servers
    Openstack,
    /// Admit Scaleway Instances
    Scaleway,
    /// Only approve kubelet serving certificates; needs no CA key
    Approver,
    /// Serve the joins of a kOps cluster, with --kops-config
    Kops,
}

pub(crate) fn run(Args { dir, profile, cluster, kops_version, cloud }: &Args) -> anyhow::Result<String> {
    let is_kops = matches!(profile, Profile::Kops);
    ensure!(is_kops || kops_version.is_empty(), "--kops-version goes with --profile kops");
    let head = &include_str!("../profiles/head.yaml").replace("demo.example", cluster.as_str());
    let joins =
        |verifiers: &str| ([head, verifiers, include_str!("../profiles/join.yaml")].join("\n"), COPY_CA);
    let in_cloud = |starter: clouds::Starter| joins(&starter.section(cluster.as_str()));
    let (text, to_do) = match profile {
        Profile::EnrolledKey => joins(include_str!("../profiles/enrolled-key.yaml")),
        Profile::Aws => in_cloud(clouds::AWS),
        Profile::Azure => in_cloud(clouds::AZURE),
        Profile::Digitalocean => in_cloud(clouds::DIGITALOCEAN),
        Profile::Gce => in_cloud(clouds::GCE),
        Profile::Hetzner => in_cloud(clouds::HETZNER),
        Profile::Linode => in_cloud(clouds::LINODE),
        Profile::Openstack => in_cloud(clouds::OPENSTACK),
        Profile::Scaleway => in_cloud(clouds::SCALEWAY),
        Profile::Approver => (
            [head, include_str!("../profiles/approver.yaml")].join("\n"),
            "Set your nodes' names and ranges in it",
        ),
        Profile::Kops => {
            let exceptions = kops::exceptions(cloud.expect("clap demands it"), kops_version)?;
            (
                [include_str!("../profiles/kops.yaml"), &exceptions].join("\n"),
                "Save kops-controller's file as kops.yaml",
            )
        }
    };

    let path = dir.join("nodeseal.yaml");
    let shown = path.display();
    fs::create_dir_all(dir)
        .and_then(|()| File::create_new(&path)?.write_all(format!("{}\n", text.trim_end()).as_bytes()))
        .with_context(|| format!("cannot write {shown}"))?;
    let schema = dir.join("nodeseal.schema.json");
    fs::write(&schema, format!("{:#}\n", crate::schema::generate()))
        .with_context(|| format!("cannot write {}", schema.display()))?;
    let flags = format!("--config {shown}{}", if is_kops { " --kops-config kops.yaml" } else { "" });
    Ok(format!(
        "Wrote {shown}. {to_do}, then:\n  nodeseal check {flags}\n  \
         nodeseal manifests {flags} | kubectl apply -f -\n  nodeseal serve {flags}"
    ))
}

const COPY_CA: &str = "Read it, put the cluster's ca.crt and ca.key beside it";
