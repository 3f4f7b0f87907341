//! Finding records through a view: by name, by machine and by the names that they hold.

use std::collections::BTreeSet;

use kube::ResourceExt;
use nodeseal_pki::{NodeName, San};

use super::{NodeIdentity, RESOURCE};
use crate::json::path;
use crate::{Error, Freshness, Key, View, revision};

impl View {
    /// A node's record.
    pub async fn record(&self, node: &NodeName) -> Result<Option<NodeIdentity>, Error> {
        self.get_as(&RESOURCE, Key::new(None, node.as_str())).await
    }

    /// The records of one machine, whatever their names.
    pub async fn records_of_machine(
        &self,
        instance_id: Option<&str>,
        provider_id: Option<&str>,
    ) -> Result<Vec<NodeIdentity>, Error> {
        let mut found = BTreeSet::new();
        for (field, id) in [("instanceID", instance_id), ("providerID", provider_id)] {
            if let Some(id) = id {
                found.extend(self.having(&RESOURCE, path(["spec", field]), id).await?);
            }
        }
        let malformed = |source| Error::Malformed { object: "a record of the same machine".into(), source };
        let records = found.iter().map(|json| serde_json::from_str(json).map_err(malformed));
        let mut records = records.collect::<Result<Vec<NodeIdentity>, _>>()?;
        records.retain(|record| record.spec.is_of(instance_id, provider_id));
        Ok(records)
    }

    /// Each cached record that has one of these names or addresses, or is named so, with that name.
    pub async fn records_naming(&self, names: &BTreeSet<San>) -> Result<Vec<(San, NodeIdentity)>, Error> {
        // Unsubscribed, or a change to any record would wake the reader.
        let all = View::new(&self.caches, Freshness::Cached, None).list(&RESOURCE, None, &[]).await?;
        let (mut found, malformed) =
            (Vec::new(), |source| Error::Malformed { object: "a record".into(), source });
        let texts: BTreeSet<_> = names.iter().map(San::to_string).collect();
        // Few records hold one of these strings at all, and looking for them is far cheaper than parsing.
        for json in all.iter().filter(|json| json.split('"').any(|text| texts.contains(text))) {
            let record: NodeIdentity = serde_json::from_str(json).map_err(malformed)?;
            let mut held = record.spec.names().into_iter().chain(record.name_any().parse());
            if let Some(name) = held.find(|name| names.contains(name)) {
                found.push((name, record));
            }
        }
        Ok(found)
    }

    /// Waits until the cache shows this write. It then shows every earlier one too, so an absence in it
    /// is as good as a live read, at no cost to the API server.
    pub async fn catch_up_with(&self, written: &NodeIdentity) -> Result<(), Error> {
        self.catch_up(&RESOURCE, revision(written)).await
    }
}
