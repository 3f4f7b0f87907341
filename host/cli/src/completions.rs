//! `nodeseal completions`: a script for the shell to source.

use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The shell
    shell: Shell,
}

pub(crate) fn run(Args { shell }: &Args) -> anyhow::Result<String> {
    let mut script = Vec::new();
    clap_complete::generate(*shell, &mut crate::Cli::command(), "nodeseal", &mut script);
    Ok(String::from_utf8(script)?)
}
