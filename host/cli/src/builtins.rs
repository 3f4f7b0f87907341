//! The plugins that `build.rs` compiles into the binary.

use anyhow::Context;
use nodeseal_sandbox::Module;

static COMPONENTS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/builtins.rs"));

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    COMPONENTS.iter().map(|(name, _)| *name)
}

/// The component that `builtin:<name>` stands for; none if the reference is a path.
pub(crate) fn module(reference: &str) -> anyhow::Result<Option<Module<'static>>> {
    let Some(wanted) = reference.strip_prefix("builtin:") else { return Ok(None) };
    let (_, component) = COMPONENTS.iter().find(|(name, _)| *name == wanted).with_context(|| {
        let names: Vec<_> = names().collect();
        format!("there is no {reference}; the built-in plugins are {}", names.join(", "))
    })?;
    Ok(Some(Module::Builtin(component)))
}
