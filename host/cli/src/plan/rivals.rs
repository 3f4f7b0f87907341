//! Others who approve or sign for the kubelet's signers. Whoever answers a request first decides it.

use std::collections::BTreeSet;

use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Subject};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use nodeseal_cluster::{Error, bounded};
use nodeseal_decision::{Mode, Signer};
use nodeseal_pki::KUBELET_SERVING_SIGNER;
use serde::Serialize;

#[derive(Default, Serialize)]
pub(super) struct Survey {
    rivals: BTreeSet<Rival>,
    /// Where rivals could not be looked for, and why.
    unchecked: Vec<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Rival {
    signer: String,
    /// `approver` or `signer`.
    role: &'static str,
    name: String,
    evidence: String,
}

/// Something that nodeseal does for a signer: the role, its verb and its subresource.
type Duty = (&'static str, &'static str, &'static str);

/// The field managers of nodeseal's own writes, and of a person's.
const NO_RIVALS: [&str; 2] = ["unknown", "kubectl"];
/// kube-controller-manager's account may approve client requests, but does so only for these rights' holders.
const BUILT_IN_CONTROLLER: &str = "system:controller:certificate-controller";
const AUTO_APPROVED: [&str; 2] =
    ["certificatesigningrequests/nodeclient", "certificatesigningrequests/selfnodeclient"];

impl Survey {
    /// Looks at who has the right to, and at who has done so lately. `home` is nodeseal's namespace.
    pub(super) async fn take(client: &Client, signers: &[Signer], home: &str) -> Self {
        let mut survey = Self::default();
        let signers: Vec<_> = signers.iter().filter(|signer| signer.name.is_for_kubelets()).collect();
        let (entitled, seen) = tokio::join!(entitled(client, &signers, home), seen(client, &signers));
        for (place, found) in [("RBAC", entitled), ("recent requests", seen)] {
            match found {
                Ok(rivals) => survey.rivals.extend(rivals),
                Err(error) if error.status() == Some(403) => {
                    survey.unchecked.push(format!("{place}: this user may not list them"))
                }
                Err(error) => survey.unchecked.push(format!("{place}: {error}")),
            }
        }
        survey
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = String> {
        let rivals = self.rivals.iter().map(|Rival { signer, role, name, evidence }| {
            format!("warning: another {role} for {signer}: {name} ({evidence})")
        });
        let unchecked = |why| format!("note: did not look for other approvers and signers in {why}");
        rivals.chain(self.unchecked.iter().map(unchecked))
    }
}

fn duties(signer: &Signer) -> impl Iterator<Item = Duty> {
    let approves = (signer.mode() != Mode::Observe).then_some(("approver", "approve", "approval"));
    approves.into_iter().chain(signer.signs().then_some(("signer", "sign", "status")))
}

/// Roles that cover every resource are passed over: an administrator is no rival.
async fn entitled(client: &Client, signers: &[&Signer], home: &str) -> Result<Vec<Rival>, Error> {
    let (roles, bindings) =
        (Api::<ClusterRole>::all(client.clone()), Api::<ClusterRoleBinding>::all(client.clone()));
    let all = ListParams::default();
    let (roles, bindings) = tokio::try_join!(bounded(roles.list(&all)), bounded(bindings.list(&all)))?;
    let is_other =
        |subject: &&Subject| (&*subject.name, subject.namespace.as_deref()) != ("nodeseal", Some(home));

    let mut rivals = Vec::new();
    for binding in &bindings {
        let role_name = &binding.role_ref.name;
        let role = roles.iter().find(|role| role.metadata.name.as_ref() == Some(role_name));
        let rules = role.and_then(|role| role.rules.as_deref()).unwrap_or_default();
        let grants = |verb, resource, name| rules.iter().any(|rule| allows(rule, verb, resource, name));
        for (signer, (role, verb, _)) in
            signers.iter().flat_map(|it| duties(it).map(|duty| (it.name.as_str(), duty)))
        {
            let is_client_approver = role == "approver" && signer != KUBELET_SERVING_SIGNER;
            let by =
                if is_client_approver && AUTO_APPROVED.iter().any(|right| grants("create", right, signer)) {
                    "kube-controller-manager, for "
                } else if grants(verb, "signers", signer)
                    && !(is_client_approver && role_name == BUILT_IN_CONTROLLER)
                {
                    ""
                } else {
                    continue;
                };
            for subject in binding.subjects.iter().flatten().filter(is_other) {
                let namespace = subject.namespace.as_ref().map(|name| format!("{name}/")).unwrap_or_default();
                let name = format!("{by}{} {namespace}{}", subject.kind, subject.name);
                let evidence = format!("ClusterRoleBinding {}", binding.name_any());
                rivals.push(Rival { signer: signer.to_owned(), role, name, evidence });
            }
        }
    }
    Ok(rivals)
}

fn allows(rule: &PolicyRule, verb: &str, resource: &str, signer: &str) -> bool {
    let has = |list: &[String], wanted: &[&str]| list.iter().any(|item| wanted.contains(&item.as_str()));
    let names = rule.resource_names.as_deref().unwrap_or_default();
    has(&rule.verbs, &[verb, "*"])
        && has(rule.api_groups.as_deref().unwrap_or_default(), &["certificates.k8s.io", "*"])
        && has(rule.resources.as_deref().unwrap_or_default(), &[resource])
        && (names.is_empty() || has(names, &[signer, "kubernetes.io/*"]))
}

/// The API server notes which program wrote each subresource, and keeps a finished request for an hour.
async fn seen(client: &Client, signers: &[&Signer]) -> Result<Vec<Rival>, Error> {
    let (api, mut rivals) = (Api::<CertificateSigningRequest>::all(client.clone()), Vec::new());
    for signer in signers {
        let sample = ListParams::default().fields(&format!("spec.signerName={}", signer.name)).limit(500);
        let requests = bounded(api.list_metadata(&sample)).await?;
        for write in requests.iter().flat_map(|request| request.managed_fields()) {
            let duty =
                duties(signer).find(|(.., subresource)| write.subresource.as_deref() == Some(subresource));
            let manager = write.manager.clone().filter(|manager| !NO_RIVALS.contains(&manager.as_str()));
            if let (Some((role, ..)), Some(name)) = (duty, manager) {
                let evidence = "it answered a recent request".to_owned();
                rivals.push(Rival { signer: signer.name.to_string(), role, name, evidence });
            }
        }
    }
    Ok(rivals)
}
