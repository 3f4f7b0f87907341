//! What the reqsign crates need from their host: HTTP, files, variables and cryptography.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use aws_lc_rs::{digest, hmac};
use bytes::Bytes;
use http::{Method, Request, Response};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::time::Timestamp;
use reqsign_core::{Context, Error, FileRead, HttpSend, Result, StaticEnv};
use rustls_pki_types::PrivateKeyDer;
use rustls_pki_types::pem::PemObject;

use crate::client::{self, Client, Route, Trust};
use crate::files;
use crate::secret::variable;

/// How soon keys that never expire are read again is half of this.
const STATIC_LIFETIME: Duration = Duration::from_secs(20);

/// A context in which `settings` take the place of the variables that they name.
pub(crate) fn context<const N: usize>(trust: Trust, settings: [(&str, Option<String>); N]) -> Context {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let mut envs: HashMap<_, _> =
        names.filter_map(|name| variable(&name).ok().map(|it| (name, it))).collect();
    envs.extend(settings.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
    Context::new()
        .with_env(StaticEnv { home_dir: std::env::home_dir(), envs })
        .with_http_send(Http(trust))
        .with_file_read(Files)
        .with_crypto(AwsLc)
}

/// How long a credential that ends at `expiry` may be used.
pub(crate) fn lifetime(expiry: Option<Timestamp>) -> Duration {
    expiry.map_or(STATIC_LIFETIME, |expiry| {
        expiry.as_system_time().duration_since(std::time::SystemTime::now()).unwrap_or_default()
    })
}

pub(crate) fn explain(error: Error) -> String {
    client::with_causes(&error)
}

struct Http(Trust);

impl fmt::Debug for Http {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Http")
    }
}

impl HttpSend for Http {
    async fn http_send(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let send = async {
            let url = client::parse_url(&request.uri().to_string())?;
            // Metadata services speak plain HTTP and take no POST. Token services get a secret by POST.
            if request.method() == Method::POST {
                client::require_tls(&url)?;
            }
            let route = if url.scheme() == "http" { Route::Direct } else { Route::Environment };
            let client = Client::default();
            client::ask_for_token(client::adopt(client.get(&url, &self.0, route).await?, request)).await
        };
        let reply = send.await.map_err(Error::unexpected)?;
        let mut response = Response::new(reply.body);
        (*response.status_mut(), *response.headers_mut()) = (reply.status, reply.headers);
        Ok(response)
    }
}

#[derive(Debug)]
struct Files;

impl FileRead for Files {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        // reqsign looks at the source to tell a missing file from a broken one.
        let text = files::read_trimmed(path.as_ref());
        text.map(Into::into)
            .map_err(|error| Error::unexpected(format!("cannot read {path}")).with_source(error))
    }
}

#[derive(Debug)]
struct AwsLc;

impl CryptoProvider for AwsLc {
    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        fixed(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        fixed(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }

    fn rsa_pkcs1v15_sha256_sign(&self, private_key_pem: &[u8], message: &[u8]) -> Result<Vec<u8>> {
        let key = match PrivateKeyDer::from_pem_slice(private_key_pem) {
            Ok(PrivateKeyDer::Pkcs8(der)) => RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).ok(),
            Ok(PrivateKeyDer::Pkcs1(der)) => RsaKeyPair::from_der(der.secret_pkcs1_der()).ok(),
            _ => None,
        };
        let key = key.ok_or_else(|| Error::credential_invalid("private_key is not an RSA key as PEM"))?;
        let mut signature = vec![0; key.public_modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signature)
            .map_err(|_| Error::unexpected("cannot sign with private_key"))?;
        Ok(signature)
    }

    fn sha1(&self, _: &[u8]) -> Result<[u8; 20]> {
        Err(Error::unexpected("no scheme here uses SHA-1"))
    }

    fn hmac_sha1(&self, _: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        self.sha1(input)
    }
}

fn fixed(hash: impl AsRef<[u8]>) -> Result<[u8; 32]> {
    hash.as_ref().try_into().map_err(|_| Error::unexpected("the hash is not SHA-256"))
}
