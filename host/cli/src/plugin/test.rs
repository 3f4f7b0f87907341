//! `nodeseal plugin test`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};

use super::case::{Case, CaseFile};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    plugin: super::Named,
    /// YAML case files, or folders of them
    #[arg(required = true)]
    cases: Vec<PathBuf>,
    /// A YAML file with settings for the cases that have none, as recorded ones do
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let settings = args.settings.as_deref().map(super::read_yaml).transpose()?.unwrap_or_default();
    let mut files = Vec::new();
    for path in &args.cases {
        let found = files.len();
        find_files(path, &mut files).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(files.len() > found, "{} holds no .yaml file", path.display());
    }
    let read = |path: &PathBuf| {
        super::read_yaml::<CaseFile>(path)?.cases().with_context(|| path.display().to_string())
    };
    let suites: Vec<Vec<Case>> = files.iter().map(read).collect::<anyhow::Result<_>>()?;

    let plugin = super::compile(&args.plugin).await?;
    let mut out = std::io::stdout();
    let (mut passed, mut failed) = (0, 0);
    for (path, cases) in files.iter().zip(suites) {
        for case in cases {
            let name = crate::report::printable(&case.name);
            match case.check(&plugin, &settings).await {
                Ok(()) => passed += 1,
                Err(problem) => {
                    failed += 1;
                    let details = format!("{problem:#}").trim_end().replace('\n', "\n    ");
                    writeln!(out, "FAILED {}: {name}\n    {details}\n", path.display())?;
                }
            }
        }
    }
    writeln!(out, "{passed} passed, {failed} failed")?;
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn find_files(path: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    if !path.metadata()?.is_dir() {
        files.push(path.into());
        return Ok(());
    }
    let mut entries = fs::read_dir(path)?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries.iter().filter(|entry| !entry.file_name().to_string_lossy().starts_with('.')) {
        let path = entry.path();
        if entry.file_type()?.is_dir() || path.extension().is_some_and(|end| end == "yaml" || end == "yml") {
            find_files(&path, files)?;
        }
    }
    Ok(())
}
