//! The commands for records. They act with the user's own rights.

pub(crate) mod adopt;
mod change;
pub(crate) mod explain;
mod list;

use std::net::IpAddr;
use std::path::PathBuf;

use nodeseal_cluster::{Connection, Records};
use nodeseal_pki::{DnsName, NodeName};

use crate::report::Format;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the records of nodes
    Nodes {
        /// The form of the output
        #[arg(long, short, value_enum, default_value = "table")]
        output: Format,
        #[command(flatten)]
        access: Access,
    },
    /// Let the holder of a key join under a name
    Enroll {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        enrolment: Enrolment,
    },
    /// Refuse a name and its instance at every door, and the node's writes at the API server
    Ban {
        #[command(flatten)]
        target: Target,
        /// Why, for the audit log
        #[arg(long, default_value = "")]
        reason: String,
    },
    /// Lift a ban
    Unban(Target),
    /// Delete a record, so that another instance may take the name
    Forget(Target),
}

#[derive(clap::Args)]
pub(crate) struct Target {
    /// The node's name
    name: NodeName,
    #[command(flatten)]
    access: Access,
}

#[derive(clap::Args)]
pub(crate) struct Access {
    /// The kubeconfig to use, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct Enrolment {
    /// The machine's P-256 or P-384 public key, as PEM
    #[arg(long, value_name = "FILE")]
    public_key: PathBuf,
    /// Its instance group
    #[arg(long)]
    group: Option<NodeName>,
    /// A DNS name for its serving certificate; repeat for more
    #[arg(long, value_name = "NAME")]
    dns_name: Vec<DnsName>,
    /// An address for its serving certificate; repeat for more
    #[arg(long, value_name = "IP")]
    address: Vec<IpAddr>,
    /// Take the name from the key or instance that has it now
    #[arg(long)]
    replace: bool,
}

pub(crate) async fn run(command: Command) -> anyhow::Result<String> {
    match command {
        Command::Nodes { output, access } => list::nodes(&access.records().await?.list().await?, output),
        Command::Enroll { target, enrolment } => change::enroll(&target, &enrolment).await,
        Command::Ban { target, reason } => change::ban(&target, &reason).await,
        Command::Unban(target) => change::unban(&target).await,
        Command::Forget(target) => change::forget(&target).await,
    }
}

impl Access {
    async fn records(&self) -> anyhow::Result<Records> {
        Ok(Records::new(Connection::of_user(self.kubeconfig.as_deref()).await?.client))
    }
}
