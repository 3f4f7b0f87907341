//! One join, from the parsed request to the certificates.

use std::net::IpAddr;

use futures::FutureExt;
use nodeseal_cluster::{Freshness, View};
use nodeseal_decision::{NodeRequest, Outcome, Proof, Proven, Reason, Refusal, Token, Trail};
use nodeseal_sandbox::Stranger;

use super::Server;
use super::request::{JoinRequest, Received};
use crate::callback::Answer;
use crate::wire::{BootstrapResponse, Challenge};

impl Server {
    pub(super) async fn bootstrap(
        &self,
        received: &Received,
        peer: IpAddr,
        trail: &mut Trail,
    ) -> Result<BootstrapResponse, Refusal> {
        let corridor = &self.joins.corridor;
        let view = View::new(&corridor.caches, Freshness::Cached, None);

        let request = received.parse(&self.offer)?;
        trail.claims.name = request.kubelet_csr.as_ref().and_then(NodeRequest::node);
        let caller = &Stranger::new(peer);
        let token = Token {
            authorization: &received.authorization,
            body_sha256: request.body_sha256.as_ref(),
            caller,
        };
        let attested = corridor.verifiers.attest(token, &view, trail).await?;
        let proven = attested.prove(trail, |address| self.call_back(address, &request.challenge)).await?;
        let provided = self.provide(&proven, &request, trail).await;
        if !provided.as_ref().is_err_and(Refusal::is_deserved) {
            caller.acquit();
        }
        provided
    }

    async fn provide(
        &self,
        proven: &Proven,
        request: &JoinRequest,
        trail: &mut Trail,
    ) -> Result<BootstrapResponse, Refusal> {
        let csr = request.kubelet_csr.as_ref();
        if let Some(node) = self.joins.rightful_name(proven, csr) {
            let reason = Reason::new("CsrRenamed", format!("the machine was told to ask again as {node}"));
            trail.remark(Outcome::Retry, &reason).await;
            return Ok(BootstrapResponse { node_name: node.to_string(), ..Default::default() });
        }
        let mut node_config = None;
        let fetch = async { self.state_store.node_config(proven).await.map(|it| node_config = Some(it)) };
        let errand = request.wants_node_config.then(|| fetch.boxed());
        let grant =
            self.joins.decide(proven, &request.keys, &request.keypair_ids, csr, errand, trail).await?;
        let issued = grant.issue(trail).await?;

        let certs = request
            .keys
            .iter()
            .zip(issued)
            .map(|((profile, _), issued)| (profile.to_string(), issued.to_pem()));
        Ok(BootstrapResponse { certs: certs.collect(), node_config, ..Default::default() })
    }

    async fn call_back(&self, address: std::net::SocketAddr, challenge: &Challenge) -> Result<Proof, Reason> {
        match self.caller.call(address, challenge).await {
            Ok(Answer::Proof) => Ok(Proof::Nonces),
            Ok(Answer::Constant) => Ok(Proof::Constant),
            Err(error) => Err(Reason::new(error.code(), &error)),
        }
    }
}
