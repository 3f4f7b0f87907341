//! The certificates that the host itself presents.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use nodeseal_decision::{Corridor, Door, RefusalKind};
use nodeseal_pki::{Certificate, Draft, PrivateKey, San, Subject, Usage};
use parking_lot::RwLock;
use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::ServerError;

/// One certificate and key, shared by all connections.
#[derive(Debug)]
pub(super) struct OwnCertificate {
    current: RwLock<Arc<CertifiedKey>>,
    /// None for a certificate that the operator gave.
    template: Option<Template>,
}

#[derive(Debug)]
struct Template {
    subject: Subject,
    names: BTreeSet<San>,
    purpose: Usage,
}

const LIFETIME: Duration = Duration::from_hours(24);
const RENEWAL: Duration = Duration::from_hours(6);
const RETRY: Duration = Duration::from_mins(1);
/// Nodes check these certificates, perhaps before they have set their clocks.
const BACKDATE: Duration = Duration::from_hours(48);

impl OwnCertificate {
    pub(super) fn given(chain: &[Certificate], key: &PrivateKey) -> Result<Arc<Self>, ServerError> {
        let chain = chain.iter().map(|certificate| certificate.der().clone()).collect();
        let current = Arc::new(CertifiedKey::from_der(chain, key.der(), &default_provider())?);
        Ok(Arc::new(Self { current: current.into(), template: None }))
    }

    pub(super) async fn issued(
        common_name: &str,
        names: BTreeSet<San>,
        purpose: Usage,
        corridor: &Corridor,
    ) -> Result<Arc<Self>, ServerError> {
        let template = Template { subject: Subject::named(common_name), names, purpose };
        Ok(Arc::new(Self { current: template.issue(corridor).await?.into(), template: Some(template) }))
    }

    pub(super) async fn keep_renewed(&self, corridor: &Corridor) {
        let mut pause = RENEWAL;
        while let Some(template) = &self.template {
            tokio::time::sleep(pause).await;
            match template.issue(corridor).await {
                Ok(renewed) => (*self.current.write(), pause) = (renewed, RENEWAL),
                Err(error) => {
                    tracing::warn!("{error}");
                    pause = RETRY;
                }
            }
        }
    }
}

impl Template {
    /// The key is P-256, whatever the CA's is: it signs once in every handshake.
    async fn issue(&self, corridor: &Corridor) -> Result<Arc<CertifiedKey>, ServerError> {
        let key = PrivateKey::generate().map_err(|error| RefusalKind::Retry.because("NoKey", error))?;
        let draft = Draft {
            subject: self.subject.clone(),
            names: self.names.clone(),
            usages: [Usage::DigitalSignature, self.purpose].into(),
            key: key.public_key().clone(),
            backdate: BACKDATE,
            lifetime: LIFETIME,
        };
        let draft =
            draft.check().map_err(|error| RefusalKind::Denied.because("InvalidCertificate", error))?;
        let issued =
            corridor.authorities.permit_own(draft)?.issue(&mut corridor.audit.trail(Door::Own)).await?;
        let chain = issued.into_iter().flat_map(|issued| issued.chain).collect();
        Ok(CertifiedKey::from_der(chain, key.der(), &default_provider())?.into())
    }
}

impl ResolvesServerCert for OwnCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.read().clone())
    }
}

impl ResolvesClientCert for OwnCertificate {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.current.read().clone())
    }

    fn has_certs(&self) -> bool {
        true
    }
}
