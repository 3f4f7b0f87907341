//! Signatures that cosign made with a key. Certificates and transparency logs are not looked at.

use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, ParsedPublicKey, RSA_PKCS1_2048_8192_SHA256};
use base64::prelude::{BASE64_STANDARD, Engine};
use nodeseal_pki::{KeyType, PublicKey};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Error;
use crate::artifact::{Descriptor, Manifest};
use crate::reference::Digest;
use crate::registry::{MAX_DOCUMENT_BYTES, Registry};

/// A key whose signature admits a module.
pub struct TrustedKey(ParsedPublicKey);

/// A signed payload. The signature is in base64.
#[derive(Deserialize, Serialize)]
pub(crate) struct Signature {
    format: Format,
    payload: String,
    signature: String,
}

#[derive(Deserialize, Serialize)]
enum Format {
    /// cosign 3: an in-toto statement in a DSSE envelope, in a Sigstore bundle that refers to the manifest.
    Bundle,
    /// cosign 2: a "simple signing" payload under the tag `sha256-<digest>.sig`.
    Simple,
}

/// How many of the newest entries of any list are tried.
const MAX_TRIED: usize = 32;
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const SIGNATURE_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
/// Some lists give the type of a referrer's config, which for a bundle is the empty one.
const CARRIER_TYPES: [&str; 3] =
    [BUNDLE, "application/vnd.dev.cosign.artifact.sig.v1+json", "application/vnd.oci.empty.v1+json"];

impl TrustedKey {
    /// Reads a key such as `cosign.pub`.
    pub fn from_pem(text: &[u8]) -> Result<Self, Error> {
        let wrong = |problem| Error::Setting(format!("{problem}; name the signer's cosign.pub"));
        let key = PublicKey::from_pem(text).map_err(|error| wrong(error.to_string()))?;
        let parsed = match key.key_type() {
            KeyType::P256 => ParsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, key.der()),
            KeyType::Rsa(_) => ParsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.der()),
            other => return Err(Error::Setting(format!("this is a {other} key; sign with P-256 or RSA"))),
        };
        parsed.map(Self).map_err(|error| wrong(error.to_string()))
    }
}

impl Signature {
    /// Searches the registry for a signature that holds. Whatever cannot be read is passed over.
    pub(crate) async fn find(
        registry: &mut Registry<'_>,
        manifest: &Digest,
        keys: &[TrustedKey],
    ) -> Result<Self, Error> {
        let mut errors = Vec::new();
        for version in carriers(registry, manifest, &mut errors).await? {
            let carrier = registry.manifest(&version).await.unwrap_or_else(|error| {
                errors.push(error);
                None
            });
            for layer in Manifest::read(&carrier.unwrap_or_default()).layers.iter().rev().take(MAX_TRIED) {
                match Self::fetch(registry, layer).await {
                    Ok(Some(signature)) if signature.holds(manifest, keys) => return Ok(signature),
                    Ok(Some(_)) => errors.push(Error::BadSignature(manifest.to_string())),
                    Ok(None) => {}
                    Err(error) => errors.push(error),
                }
            }
        }
        // What the registry withheld may have been the signature.
        let weightiest = errors
            .into_iter()
            .max_by_key(|error| (error.may_pass(), matches!(error, Error::BadSignature(_))));
        Err(weightiest.unwrap_or_else(|| Error::Unsigned(manifest.to_string())))
    }

    /// Whether one of the keys signed this very manifest. An attestation about it, such as a failed
    /// scan's report, is signed in the same way and does not count.
    pub(crate) fn holds(&self, manifest: &Digest, keys: &[TrustedKey]) -> bool {
        let Self { format, payload, signature } = self;
        let claim: Value = serde_json::from_str(payload).unwrap_or_default();
        let (signed, is_for_manifest) = match format {
            Format::Bundle => (
                format!("DSSEv1 28 application/vnd.in-toto+json {} {payload}", payload.len()),
                claim["predicateType"] == SIGNATURE_PREDICATE
                    && claim["subject"][0]["digest"]["sha256"] == manifest.hex(),
            ),
            Format::Simple => (
                payload.clone(),
                claim["critical"]["type"] == "cosign container image signature"
                    && claim["critical"]["image"]["docker-manifest-digest"] == manifest.to_string(),
            ),
        };
        let signature = BASE64_STANDARD.decode(signature).unwrap_or_default();
        is_for_manifest && keys.iter().any(|key| key.0.verify_sig(signed.as_bytes(), &signature).is_ok())
    }

    async fn fetch(registry: &mut Registry<'_>, layer: &Descriptor) -> Result<Option<Self>, Error> {
        Ok(match layer.media_type.as_str() {
            _ if layer.size > MAX_DOCUMENT_BYTES => None,
            BUNDLE => Self::bundled(&registry.blob(layer).await?),
            "application/vnd.dev.cosign.simplesigning.v1+json" => {
                let payload = String::from_utf8(registry.blob(layer).await?).ok();
                let signature = layer.annotations.get("dev.cosignproject.cosign/signature").cloned();
                let signed = payload.zip(signature);
                signed.map(|(payload, signature)| Self { format: Format::Simple, payload, signature })
            }
            _ => None,
        })
    }

    fn bundled(bundle: &[u8]) -> Option<Self> {
        let envelope = &serde_json::from_slice::<Value>(bundle).ok()?["dsseEnvelope"];
        Some(Self {
            format: Format::Bundle,
            payload: String::from_utf8(BASE64_STANDARD.decode(envelope["payload"].as_str()?).ok()?).ok()?,
            signature: envelope["signatures"][0]["sig"].as_str()?.into(),
        })
    }
}

/// The manifests that may carry a signature. A registry without the referrers API lists them under a tag.
async fn carriers(
    registry: &mut Registry<'_>,
    manifest: &Digest,
    outages: &mut Vec<Error>,
) -> Result<Vec<String>, Error> {
    let tag = format!("sha256-{}", manifest.hex());
    let index = match registry.get(&format!("referrers/{manifest}"), MAX_DOCUMENT_BYTES).await {
        Ok(Some(index)) => index,
        unlisted => {
            outages.extend(unlisted.err().filter(|error| matches!(error, Error::Unavailable(_))));
            registry.manifest(&tag).await?.unwrap_or_default()
        }
    };
    let referrers = Manifest::read(&index).manifests.into_iter().rev().filter(may_carry).take(MAX_TRIED);
    Ok(referrers.map(|referrer| referrer.digest.to_string()).chain([format!("{tag}.sig")]).collect())
}

/// False for what the list itself shows to be something else, such as an SBOM or an attestation.
fn may_carry(referrer: &Descriptor) -> bool {
    let predicate = referrer.annotations.get("dev.sigstore.bundle.predicateType");
    referrer.artifact_type.as_deref().is_none_or(|kind| CARRIER_TYPES.contains(&kind))
        && predicate.is_none_or(|predicate| predicate == SIGNATURE_PREDICATE)
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::rand::SystemRandom;
    use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair};
    use serde_json::json;

    use super::*;

    #[test]
    fn an_attestation_by_a_trusted_key_is_no_signature() {
        let (pair, manifest) =
            (EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).unwrap(), Digest::of(""));
        let keys = [TrustedKey(ParsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, pair.public_key()).unwrap())];
        for (predicate, expected) in
            [("https://sigstore.dev/cosign/sign/v1", true), ("https://slsa.dev/provenance/v1", false)]
        {
            let subject = json!({"digest": {"sha256": manifest.hex()}});
            let payload = json!({"predicateType": predicate, "subject": [subject]}).to_string();
            let envelope = format!("DSSEv1 28 application/vnd.in-toto+json {} {payload}", payload.len());
            let signature =
                BASE64_STANDARD.encode(pair.sign(&SystemRandom::new(), envelope.as_bytes()).unwrap());
            assert_eq!(
                Signature { format: Format::Bundle, payload, signature }.holds(&manifest, &keys),
                expected
            );
        }
    }
}
