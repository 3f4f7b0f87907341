//! `enroll`, `ban`, `unban` and `forget`.

use anyhow::{Context, ensure};
use jiff::Timestamp;
use nodeseal_cluster::{Ban, NodeIdentity, RecordSpec, Source};
use nodeseal_pki::{KeyType, PublicKey, San};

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

    edit(target, |spec| {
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

pub(super) async fn ban(target: &Target, reason: &str) -> anyhow::Result<String> {
    edit(target, |spec| {
        let ban = spec.ban.get_or_insert_with(|| Ban { reason: String::new(), time: Some(Timestamp::now()) });
        if !reason.is_empty() {
            ban.reason = reason.to_owned();
        }
        let until = spec.certificate_expiry.map_or("they expire".to_owned(), |expiry| expiry.to_string());
        let by_name = if spec.source.is_none() { " by name; it had no record" } else { "" };
        Ok(format!("{} is banned{by_name}. Certificates already issued can read until {until}", target.name))
    })
    .await
}

pub(super) async fn unban(target: &Target) -> anyhow::Result<String> {
    edit(target, |spec| {
        let state = if spec.ban.take().is_some() { "is no longer banned" } else { "was not banned" };
        Ok(format!("{} {state}", target.name))
    })
    .await
}

pub(super) async fn forget(target: &Target) -> anyhow::Result<String> {
    let name = &target.name;
    edit(target, |spec| {
        ensure!(spec.ban.is_none(), "{name} is banned, and forgetting it would lift that; unban it first");
        ensure!(std::mem::take(spec).source.is_some(), "{name} has no record");
        Ok(format!("{name} is forgotten; the next machine that is attested under this name gets it"))
    })
    .await
}

/// Applies a change until no other writer gets in between. A record that is left empty is deleted.
async fn edit(
    target: &Target,
    change: impl Fn(&mut RecordSpec) -> anyhow::Result<String>,
) -> anyhow::Result<String> {
    let records = target.access.records().await?;
    loop {
        let mut record = records.get(&target.name).await?.unwrap_or_else(|| NodeIdentity::new(&target.name));
        let before = record.spec.clone();
        let report = change(&mut record.spec)?;
        let written = match &record.spec {
            after if *after == before && !record.is_mislabelled() => Ok(()),
            after if *after == RecordSpec::default() => records.delete(&record).await,
            _ => records.put(&record).await.map(drop),
        };
        match written {
            Err(error) if error.is_conflict() => {}
            written => return Ok(written.map(|()| report)?),
        }
    }
}
