//! `enroll`, `ban`, `unban` and `forget`.

use anyhow::{Context, ensure};
use jiff::Timestamp;
use kube::ResourceExt;
use nodeseal_cluster::{Ban, NodeIdentity, RecordSpec, Records, Source};
use nodeseal_pki::{KeyType, NodeName, PublicKey, San};

use super::{Enrolment, Target};

pub(super) async fn enroll(target: &Target, enrolment: &Enrolment) -> anyhow::Result<String> {
    let (name, path) = (&target.name, enrolment.public_key.display());
    let pem = std::fs::read(&enrolment.public_key).with_context(|| format!("cannot read {path}"))?;
    let key = PublicKey::from_pem(&pem)
        .with_context(|| format!("{path} is not what `openssl pkey -pubout` writes"))?;
    ensure!(
        matches!(key.key_type(), KeyType::P256 | KeyType::P384),
        "{path} is {}; use P-256 or P-384",
        key.key_type()
    );
    let addresses = enrolment.address.iter().copied().map(San::from);
    let names = enrolment.dns_name.iter().cloned().map(San::Dns).chain(addresses).collect();

    edit(&target.access.records().await?, name, |spec| {
        let is_same = spec.instance_id == Some(key.fingerprint());
        if let Some(holder) = spec.instance_id.as_ref().filter(|_| !is_same) {
            ensure!(enrolment.replace, "{name} belongs to {holder:?}; add --replace to take it over");
        }
        *spec = RecordSpec {
            source: Some(Source::Enroll),
            verifier: Some("enrolled-key".to_owned()),
            instance_id: Some(key.fingerprint()),
            group: enrolment.group.as_ref().map(ToString::to_string),
            public_key: Some(key.to_pem()),
            last_join: spec.last_join.filter(|_| is_same),
            spent_tokens: std::mem::take(&mut spec.spent_tokens),
            certificate_expiry: spec.certificate_expiry,
            certificate_granted: spec.certificate_granted,
            ban: spec.ban.take(),
            ..RecordSpec::default()
        };
        spec.set_names(&names);
        let banned = if spec.ban.is_some() { "; it is still banned" } else { "" };
        Ok(format!("{name} is enrolled with the key {}{banned}", key.fingerprint()))
    })
    .await
}

pub(super) async fn ban(Target { name, access }: &Target, reason: &str) -> anyhow::Result<String> {
    let records = access.records().await?;
    let banned = edit(&records, name, |spec| {
        let ban = spec.ban.get_or_insert_with(|| Ban { reason: String::new(), time: Some(Timestamp::now()) });
        if !reason.is_empty() {
            ban.reason = reason.to_owned();
        }
        Ok(spec.clone())
    })
    .await?;
    let until = banned.certificate_expiry.map_or("they expire".to_owned(), |expiry| expiry.to_string());
    let by_name = if banned.source.is_none() { " by name; it had no record" } else { "" };
    let report = format!("{name} is banned{by_name}. Certificates already issued can read until {until}");
    edit_other_names(&records, (name, &banned), report, |other| {
        other.ban = other.ban.take().or_else(|| banned.ban.clone());
    })
    .await
}

pub(super) async fn unban(Target { name, access }: &Target) -> anyhow::Result<String> {
    let records = access.records().await?;
    let before = edit(&records, name, |spec| Ok(RecordSpec { ban: spec.ban.take(), ..spec.clone() })).await?;
    let report =
        format!("{name} {}", if before.ban.is_some() { "is no longer banned" } else { "was not banned" });
    // A ban of another time was given on its own, perhaps to a successor that has the same provider ID.
    let began = before.ban.as_ref().and_then(|ban| ban.time);
    edit_other_names(&records, (name, &before), report, |other| {
        other.ban.take_if(|ban| began.is_some() && ban.time == began);
    })
    .await
}

pub(super) async fn forget(target: &Target) -> anyhow::Result<String> {
    let name = &target.name;
    edit(&target.access.records().await?, name, |spec| {
        ensure!(spec.ban.is_none(), "{name} is banned, and forgetting it would lift that; unban it first");
        ensure!(std::mem::take(spec).source.is_some(), "{name} has no record");
        Ok(format!("{name} is forgotten; the next machine that is attested under this name gets it"))
    })
    .await
}

/// Changes the records of the same machine under other names, since the API server knows a ban only by name.
/// Adds a line to `report` for each.
async fn edit_other_names(
    records: &Records,
    (name, RecordSpec { instance_id, provider_id, .. }): (&NodeName, &RecordSpec),
    mut report: String,
    change: impl Fn(&mut RecordSpec),
) -> anyhow::Result<String> {
    if instance_id.is_none() && provider_id.is_none() {
        return Ok(report);
    }
    let is_same = |spec: &RecordSpec| spec.is_of(instance_id.as_deref(), provider_id.as_deref());
    let all = records.list().await.with_context(|| format!("{report}, but its other names are unknown"))?;
    let names =
        all.iter().filter(|record| is_same(&record.spec)).flat_map(|record| record.name_any().parse());
    for other in Vec::from_iter(names.filter(|other: &NodeName| other != name)) {
        report += &edit(records, &other, |spec| {
            if is_same(spec) {
                change(spec);
            }
            let state = if spec.ban.is_some() { "banned" } else { "not banned" };
            Ok(format!("\n{other} is the same machine, and is {state}"))
        })
        .await?;
    }
    Ok(report)
}

/// Applies a change until no other writer gets in between. A record that is left empty is deleted.
async fn edit<T>(
    records: &Records,
    name: &NodeName,
    change: impl Fn(&mut RecordSpec) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    loop {
        let mut record = records.get(name).await?.unwrap_or_else(|| NodeIdentity::new(name));
        let before = record.spec.clone();
        let outcome = change(&mut record.spec)?;
        let written = match &record.spec {
            after if *after == RecordSpec::default() && record.uid().is_some() => {
                records.delete(&record).await
            }
            after if *after == before && !record.is_mislabelled() => Ok(()),
            _ => records.put(&record).await.map(drop),
        };
        match written {
            Err(error) if error.is_conflict() => {}
            written => return Ok(written.map(|()| outcome)?),
        }
    }
}
