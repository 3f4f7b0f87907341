//! `nodeseal adopt`: records for nodes that joined some other way, on an operator's word.

mod action;
mod candidate;
mod inventory;
mod review;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use futures::{StreamExt, stream};
use nodeseal_cluster::{Connection, Records, RegisteredNode};
use nodeseal_pki::NodeName;

use self::action::Action;
use self::candidate::Candidate;
use self::review::{Proposal, Replace};
use super::Access;
use crate::report::{self, Format};

#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("origin").required(true))]
pub(crate) struct Args {
    /// A CSV file with the columns name and address, or the same as a .yaml or .json list
    #[arg(group = "origin", value_name = "INVENTORY")]
    inventory: Option<PathBuf>,
    /// Take what each Node says of itself today, in place of an inventory
    #[arg(long, group = "origin")]
    from_nodes: bool,
    /// Leave all other nodes as they are; repeat for more
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<NodeName>,
    /// Replace adopted records that differ; with --only, attested and enrolled ones too, which lose their instance and key
    #[arg(long)]
    replace: bool,
    /// Write the records. Without this, they are only shown
    #[arg(long)]
    write: bool,
    /// The form of the output. JSON can be edited and read back as an inventory
    #[arg(long, short, value_enum, default_value = "table")]
    output: Format,
    #[command(flatten)]
    access: Access,
}

const WRITES_AT_ONCE: usize = 16;

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let listed = args.inventory.as_deref().map(inventory::read).transpose()?;
    let client = Connection::of_user(args.access.kubeconfig.as_deref()).await?.client;
    let (candidates, replace) = match listed {
        Some(candidates) => (candidates, Replace::Adopted),
        // A node that was adopted once does not get to amend its own record.
        None => (
            RegisteredNode::list(&client).await?.iter().filter_map(Candidate::of).collect(),
            Replace::Nothing,
        ),
    };
    for name in &args.only {
        ensure!(
            candidates.iter().any(|candidate| candidate.name == *name),
            "--only: there is no node {name}"
        );
    }
    let records = Records::new(client);
    let stored = records.list().await.context("cannot read the records")?;
    let replace = match (args.replace, args.only.is_empty()) {
        (false, _) => replace,
        (true, true) => Replace::Adopted,
        (true, false) => Replace::Any,
    };
    let mut proposals = review::review(candidates, &stored, replace, &args.only);
    if args.write {
        write(&mut proposals, &records).await;
    }
    let text = match args.output {
        Format::Json => serde_json::to_string_pretty(&proposals)?,
        Format::Table => format!("{}\n\n{}", table(&proposals), summary(&proposals, args.write)),
    };
    report::print(&text, !proposals.iter().any(|proposal| proposal.action.is_trouble()))
}

/// Each write is conditional, so a record that a join or a ban has touched since the review stays.
async fn write(proposals: &mut [Proposal], records: &Records) {
    let due = proposals.iter_mut().filter(|proposal| proposal.action.writes());
    let put = async |proposal: &mut Proposal| {
        if let Err(error) = records.put(&proposal.record).await {
            (proposal.action, proposal.note) = (Action::Failed, error.to_string());
        }
    };
    stream::iter(due).for_each_concurrent(WRITES_AT_ONCE, put).await;
}

fn table(proposals: &[Proposal]) -> String {
    let row = |Proposal { name, action, note, record }: &Proposal| {
        let (addresses, dns_names) =
            (report::joined(&record.spec.addresses), report::joined(&record.spec.dns_names));
        let group = record.spec.group.clone().unwrap_or_default();
        [name.to_string(), action.as_str().to_owned(), addresses, dns_names, group, note.clone()]
    };
    report::table(["NAME", "ACTION", "ADDRESSES", "DNS NAMES", "GROUP", "NOTE"], proposals.iter().map(row))
}

fn summary(proposals: &[Proposal], has_written: bool) -> String {
    let count = |test: fn(Action) -> bool| proposals.iter().filter(|proposal| test(proposal.action)).count();
    let (writes, trouble, all) = (count(Action::writes), count(Action::is_trouble), proposals.len());
    let done = match (has_written, writes) {
        (true, _) => format!("Wrote {writes} of {all} records."),
        (false, 0) => "There is nothing to write.".to_owned(),
        (false, _) => format!("Nothing was written. Add --write to write {writes} of {all} records."),
    };
    if trouble == 0 { done } else { format!("{done} {trouble} cannot be adopted; see the notes.") }
}
