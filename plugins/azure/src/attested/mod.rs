//! The attested form: a document that Azure's metadata service signs for the VM that asks.
//!
//! Each step gives what the next one demands: [`SignedData`] proves who signed, [`Trust`] that the
//! signer is Azure, and only then is there a [`Document`] to read.

mod algorithms;
mod document;
mod issuers;
mod pkcs7;
mod trust;

use nodeseal_plugin_sdk::verifier::Rejection;

use self::document::Document;
pub(crate) use self::issuers::endpoint;
use self::pkcs7::SignedData;
pub(crate) use self::trust::Trust;

/// What Azure says in `base64`, if Azure signed it.
pub(crate) fn open(base64: &str, trust: &Trust, now: i64) -> Result<Document, Rejection> {
    let content =
        SignedData::verify(base64)?.content_if(|signer, others| trust.check(signer, others, now))?;
    Document::parse(&content)
}
