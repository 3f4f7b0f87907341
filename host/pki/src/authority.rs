//! A CA and its key.

use std::fmt;

use der::Encode;
use jiff::Timestamp;
use rcgen::SigningKey;
use rustls_pki_types::CertificateDer;

use crate::encode::{self, ToBeSigned};
use crate::{
    Certificate, Checked, KeyError, KeyType, PrivateKey, PublicKey, Signer, SignerError, armor, certificate,
};

/// A CA that can sign.
#[derive(Debug)]
pub struct Authority {
    /// Its own certificate, then each issuer that was given with it.
    chain: Vec<Certificate>,
    public: PublicKey,
    key: Key,
}

enum Key {
    Held(Box<PrivateKey>),
    Outside(Box<dyn Signer>),
}

/// A certificate that was just signed.
#[derive(Clone, Debug)]
pub struct Issued {
    /// The leaf, then the intermediates that lead to the root.
    pub chain: Vec<CertificateDer<'static>>,
    /// The serial number in hex.
    pub serial: String,
    /// When it expires.
    pub not_after: Timestamp,
}

/// A certificate and key that do not make a CA.
#[derive(Debug, thiserror::Error)]
pub enum AuthorityError {
    /// They do not belong together.
    #[error("the key does not belong to the certificate")]
    KeyMismatch,
    /// The certificate is a leaf.
    #[error("the certificate is not a CA's: it needs basicConstraints CA:TRUE and the key usage keyCertSign")]
    NotACa,
    /// The certificate is for a kind of key that nodeseal does not sign with.
    #[error(transparent)]
    Key(#[from] KeyError),
}

/// A signature that could not be made.
#[derive(Debug, thiserror::Error)]
pub enum SignError {
    /// The CA, or one above it, is past its end.
    #[error("the CA expired at {0}")]
    Expired(Timestamp),
    /// The draft has no DER form.
    #[error("cannot encode the certificate: {0}")]
    Encode(#[from] der::Error),
    /// The key or the random source failed.
    #[error("the signing key failed")]
    Key,
    /// The key is held elsewhere, and gave no good signature.
    #[error(transparent)]
    Outside(#[from] SignerError),
}

impl Authority {
    /// Pairs a key with its certificate, which may stand anywhere in the bundle among its issuers and
    /// unrelated CAs. Of several certificates for the key, the one that lasts longest is used.
    pub fn new(bundle: Vec<Certificate>, key: PrivateKey) -> Result<Self, AuthorityError> {
        Self::with(bundle, key.public_key().clone(), Key::Held(key.into()))
    }

    /// The CA of the bundle's first certificate, whose key `signer` is said to have.
    pub fn outside(bundle: Vec<Certificate>, signer: Box<dyn Signer>) -> Result<Self, AuthorityError> {
        let public = PublicKey::from_der(&bundle.first().ok_or(AuthorityError::NotACa)?.spki)?;
        Self::with(bundle, public, Key::Outside(signer))
    }

    fn with(mut bundle: Vec<Certificate>, public: PublicKey, key: Key) -> Result<Self, AuthorityError> {
        bundle.sort_by_key(|certificate| std::cmp::Reverse(certificate.not_after()));
        let own = bundle.iter().position(|certificate| certificate.certifies(&public));
        let mut chain = vec![bundle.remove(own.ok_or(AuthorityError::KeyMismatch)?)];
        if !chain[0].may_issue() {
            return Err(AuthorityError::NotACa);
        }
        while let Some(last) = chain.last().filter(|last| !last.is_root())
            && let Some(issuer) = [Certificate::is_signed_by, Certificate::may_be_signed_by]
                .iter()
                .find_map(|is_issuer| bundle.iter().position(|candidate| is_issuer(last, candidate)))
        {
            chain.push(bundle.remove(issuer));
        }
        Ok(Self { chain, public, key })
    }

    /// Signs a draft. The certificate ends with its CA at the latest.
    pub async fn sign(&self, draft: &Checked, now: Timestamp) -> Result<Issued, SignError> {
        if self.not_after() <= now {
            return Err(SignError::Expired(self.not_after()));
        }
        let (not_before, not_after) =
            (now.checked_sub(draft.backdate).unwrap_or(now), self.expiry_of(draft, now));

        let mut serial = [0; 16];
        aws_lc_rs::rand::fill(&mut serial).map_err(|_| SignError::Key)?;
        // Positive and of full length, so that every tool prints it as the audit log does.
        serial[0] = serial[0] & 0x3f | 0x40;

        let key_type = self.key_type();
        let content = ToBeSigned::new(draft, &serial, [not_before, not_after], self.certificate(), key_type)?
            .to_der()?;
        let signature = match &self.key {
            Key::Held(key) => key.pair.sign(&content).map_err(|_| SignError::Key)?,
            Key::Outside(signer) => self.verified(&**signer, &content).await?,
        };
        let leaf = encode::certificate(&content, key_type, &signature)?;

        let intermediates = self.chain.iter().filter(|ca| !ca.is_root()).map(|ca| ca.der().clone());
        let chain = [leaf.into()].into_iter().chain(intermediates).collect();
        Ok(Issued { chain, serial: hex::encode(serial), not_after })
    }

    /// Shows that a key which is held elsewhere is at hand and the certificate's.
    pub async fn prove_key(&self) -> Result<(), SignerError> {
        let Key::Outside(signer) = &self.key else { return Ok(()) };
        // No DER, so the signature is good for nothing else.
        self.verified(&**signer, b"nodeseal checks that this key matches its certificate").await.map(drop)
    }

    async fn verified(&self, signer: &dyn Signer, message: &[u8]) -> Result<Vec<u8>, SignerError> {
        let signature = signer.sign(&self.public, message).await?;
        if self.public.verifies(message, &signature) { Ok(signature) } else { Err(SignerError::Mismatch) }
    }

    /// When the draft would expire, if it were signed at `now`.
    pub fn expiry_of(&self, draft: &Checked, now: Timestamp) -> Timestamp {
        draft.expiry(now).min(self.not_after())
    }

    /// The kind of its key.
    pub fn key_type(&self) -> KeyType {
        self.public.key_type()
    }

    /// Its own certificate.
    pub fn certificate(&self) -> &Certificate {
        &self.chain[0]
    }

    /// When the first certificate of its chain expires.
    pub fn not_after(&self) -> Timestamp {
        self.chain.iter().map(Certificate::not_after).fold(Timestamp::MAX, Ord::min)
    }

    /// Whether someone who trusts `root` could accept what this CA signs: it has the same key, or
    /// descends from it.
    pub fn is_trusted_through(&self, root: &Certificate) -> bool {
        self.chain.iter().any(|ca| ca.shares_key_with(root) || ca.may_be_signed_by(root))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Held(key) => write!(f, "{key:?}"),
            Self::Outside(signer) => write!(f, "{signer}"),
        }
    }
}

impl Issued {
    /// The chain as PEM, leaf first.
    pub fn to_pem(&self) -> String {
        self.chain.iter().map(|der| armor::encode(certificate::LABEL, der)).collect()
    }
}
