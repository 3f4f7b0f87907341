//! A ban holds for the name and for the instance, under any name.

use kube::ResourceExt;
use nodeseal_cluster::{Error, Freshness, NodeIdentity, View};

use crate::Reason;

/// The ban on this record's name or on the machine with these IDs, if there is one.
pub(crate) async fn ban_on(
    record: Option<&NodeIdentity>,
    instance_id: Option<&str>,
    provider_id: Option<&str>,
    view: &View,
) -> Result<Option<Reason>, Error> {
    if let Some(ban) = record.and_then(explain) {
        return Ok(Some(ban));
    }
    for other in view.records_of_machine(instance_id, provider_id).await? {
        // Its cached copy may not show the ban yet.
        if record.is_none_or(|record| record.name_any() != other.name_any())
            && let Ok(name) = other.name_any().parse()
            && let Some(ban) = view.fork(Freshness::Live).record(&name).await?.as_ref().and_then(explain)
        {
            return Ok(Some(ban));
        }
    }
    Ok(None)
}

fn explain(record: &NodeIdentity) -> Option<Reason> {
    let (name, ban) = (record.name_any(), record.spec.ban.as_ref()?);
    let why = if ban.reason.is_empty() { String::new() } else { format!(" ({:?})", ban.reason) };
    Some(Reason::new("Banned", format!("{name} is banned{why}; `nodeseal unban {name}` lifts that")))
}
