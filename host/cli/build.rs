//! Compiles the built-in plugins, and lists them and the plugin templates for the binary to embed.

#[path = "build/components.rs"]
mod components;
#[path = "build/templates.rs"]
mod templates;

use std::fmt::Write;
use std::fs;

use components::{Result, Workspace};

fn main() {
    components::report(embed());
}

fn embed() -> Result<()> {
    let workspace = Workspace::build()?;
    let root = workspace.dir.parent().ok_or("no repository root")?;
    fs::write(workspace.out_dir.join("templates.rs"), templates::table(root)?)?;
    let mut names = Vec::new();
    for entry in fs::read_dir(&workspace.dir)? {
        let entry = entry?;
        if entry.path().join("Cargo.toml").is_file() && entry.file_name() != "sdk" {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    names.sort();
    let mut table = String::from("&[\n");
    for name in names {
        let component = workspace.component(&name, &workspace.dir.join(&name))?;
        writeln!(table, "({name:?}, include_bytes!({component:?})),")?;
    }
    Ok(fs::write(workspace.out_dir.join("builtins.rs"), table + "]")?)
}
