use std::process::Command;

use serde_json::Value;

use super::{Instance, MockCloud};
use crate::azure::{Azure, Fault, Vm};

impl MockCloud for Azure {
    const NAME: &str = "azure";
    const SCHEME: &str = "x-azure-id";

    async fn start() -> Self {
        Self::start().await
    }

    fn verifier(&self) -> Value {
        self.verifier()
    }

    fn list(&self, machine: &Instance) {
        self.add(machine.into());
    }

    fn unlist(&self, machine: &Instance) {
        self.remove(&machine.into());
    }

    fn throttle(&self, throttled: bool) {
        self.fault(throttled.then_some(Fault::Throttled));
    }

    fn calls(&self) -> usize {
        self.requests()
    }

    fn run_on(&self, machine: &Instance, join: &mut Command) {
        join.args(["--metadata-url", &self.metadata_url(&machine.into())]);
    }

    fn provider_id(&self, machine: &Instance) -> String {
        Vm::from(machine).provider_id()
    }
}

impl From<&Instance> for Vm {
    fn from(machine: &Instance) -> Self {
        let role = if machine.control_plane { "k8s.io_role_control-plane" } else { "k8s.io_role_node" };
        let tags =
            [("KubernetesCluster", &*machine.cluster), (role, "1"), ("kops.k8s.io_instancegroup", "nodes")];
        Self {
            vm_id: machine.uuid(),
            scale_set: Some((format!("nodes.{}", machine.cluster), machine.serial & 0xffff)),
            addresses: vec![machine.private.into(), machine.public.into()],
            tags: tags.map(|(key, value)| (key.into(), value.into())).into(),
            power_state: if machine.running { "running" } else { "deallocated" },
            ..Self::new(&machine.name)
        }
    }
}
