//! The CAs that nodeseal makes itself: one for each Service.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, KeyUsagePurpose};

use crate::{Authority, Certificate, Draft, PrivateKey, SignError};

/// A self-signed CA whose key nodeseal stores.
#[derive(Clone)]
pub struct ServiceCa {
    authority: Arc<Authority>,
    key_pem: String,
}

impl ServiceCa {
    /// A new P-256 CA that can sign only leaves, backdated as they are.
    pub fn generate(now: Timestamp, lifetime: Duration) -> Result<Self, SignError> {
        let key = PrivateKey::generate().map_err(|_| SignError::Key)?;
        let mut params = CertificateParams::default();
        // A name of its own lets a client pick the right CA from a bundle of two.
        let id = &key.public_key().fingerprint()["sha256:".len()..][..16];
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, format!("nodeseal-service-ca-{id}"));
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params.not_before = (SystemTime::from(now) - Draft::BACKDATE).into();
        params.not_after = (SystemTime::from(now) + lifetime).into();
        let signed = params.self_signed(&key.pair).map_err(|_| SignError::Key)?;
        let certificate = Certificate::from_der(signed.der().to_vec()).map_err(|_| SignError::Key)?;
        Self::new(certificate, key).ok_or(SignError::Key)
    }

    /// Reads what was stored, unless it is damaged.
    pub fn from_pem(certificate: &[u8], key: &[u8]) -> Option<Self> {
        let certificate = Certificate::bundle_from_pem(certificate).ok()?.into_iter().next()?;
        Self::new(certificate, PrivateKey::from_pem(key).ok()?)
    }

    fn new(certificate: Certificate, key: PrivateKey) -> Option<Self> {
        let key_pem = key.to_pem();
        let authority = Authority::new(vec![certificate], key).ok()?;
        authority.certificate().is_root().then(|| Self { authority: Arc::new(authority), key_pem })
    }

    /// What signs.
    pub fn authority(&self) -> &Arc<Authority> {
        &self.authority
    }

    /// Its certificate.
    pub fn certificate(&self) -> &Certificate {
        self.authority.certificate()
    }

    /// Its key, for the Secret that stores it.
    pub fn key_pem(&self) -> &str {
        &self.key_pem
    }
}
