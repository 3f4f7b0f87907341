//! What happened to a node, in order.

use jiff::Timestamp;
use kube::ResourceExt;
use nodeseal_cluster::{NodeIdentity, RefusedJoin};
use serde::Serialize;

use super::dossier::{Dossier, Registration};
use super::requests::{Request, State};

#[derive(Serialize)]
pub(super) struct Moment {
    pub(super) time: Timestamp,
    pub(super) what: &'static str,
    pub(super) reason: String,
    pub(super) detail: String,
}

pub(super) fn of(dossier: &Dossier) -> Vec<Moment> {
    let of_record = dossier.record.iter().flat_map(of_record);
    let all = of_record.chain(dossier.node.iter().flat_map(of_node));
    let all =
        all.chain(dossier.requests.iter().map(of_request)).chain(dossier.refusals.iter().map(of_refusal));
    let mut moments: Vec<_> = all.flatten().collect();
    moments.sort_by_key(|moment| moment.time);
    moments
}

fn of_record(record: &NodeIdentity) -> [Option<Moment>; 4] {
    let spec = &record.spec;
    let created = record.creation_timestamp().map(|time| time.0);
    let voucher = spec.verifier.as_ref().map(|verifier| format!("attested by {verifier}"));
    [
        moment(created, "record made", "", ""),
        moment(spec.last_join, "joined", "", &voucher.unwrap_or_default()),
        spec.ban.as_ref().and_then(|ban| moment(ban.time, "banned", "", &ban.reason)),
        moment(
            spec.certificate_expiry.filter(|expiry| *expiry < Timestamp::now()),
            "certificates expired",
            "",
            "",
        ),
    ]
}

fn of_node(node: &Registration) -> [Option<Moment>; 2] {
    [
        moment(node.created, "Node registered", "", node.provider_id.as_deref().unwrap_or_default()),
        moment(
            node.since,
            if node.is_ready { "Node Ready" } else { "Node not Ready" },
            &node.reason,
            &node.message,
        ),
    ]
}

fn of_request(Request { name, signer, created, state, reason, message, .. }: &Request) -> Option<Moment> {
    let what = match state {
        State::Pending => "CSR pending",
        State::Approved => "CSR approved",
        State::Issued => "CSR issued",
        State::Denied => "CSR denied",
        State::Failed => "CSR failed",
    };
    let detail = format!("{message:.MAX_TEXT$} ({name} to {signer})");
    moment(Some(*created), what, reason, detail.trim_start())
}

fn of_refusal(refusal: &RefusedJoin) -> Option<Moment> {
    let RefusedJoin { reason, message, peer, node, instance, claims, requests, count, first, last, replica } =
        refusal;
    let who = match (node.as_ref().zip(instance.as_ref()), &claims.name) {
        (Some((node, instance)), _) => format!("{node}, instance {instance}"),
        (None, Some(name)) => format!("unattested, says it is {name}"),
        (None, None) => "unattested".to_owned(),
    };
    let repeats =
        if *count > 1 { format!("; {count} times since {}", first.strftime("%TZ")) } else { String::new() };
    let request = requests.last().map_or("", String::as_str);
    let detail =
        format!("{message:.MAX_TEXT$} ({who}; from {peer}{repeats}; request {request} on {replica})");
    moment(Some(*last), "join refused", reason, &detail)
}

/// A kubelet chooses how long its messages are.
const MAX_TEXT: usize = 400;

fn moment(time: Option<Timestamp>, what: &'static str, reason: &str, detail: &str) -> Option<Moment> {
    let (reason, detail) = (format!("{reason:.64}"), format!("{detail:.*}", 2 * MAX_TEXT));
    Some(Moment { time: time?, what, reason, detail })
}
