//! A secret, ready to be sent as a header.

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};

/// It has neither `Debug` nor `Display`.
#[derive(Clone)]
pub(crate) struct Token {
    pub(crate) header: HeaderName,
    value: HeaderValue,
}

impl Token {
    pub(crate) fn new(header: HeaderName, value: &str) -> Result<Self, String> {
        let mut value = HeaderValue::try_from(value)
            .map_err(|_| "the token has a line break or control character in it")?;
        value.set_sensitive(true);
        Ok(Self { header, value })
    }

    pub(crate) fn bearer(token: &str) -> Result<Self, String> {
        Self::new(AUTHORIZATION, &format!("Bearer {token}"))
    }

    pub(crate) fn secret(&self) -> &[u8] {
        let value = self.value.as_bytes();
        value.strip_prefix(b"Bearer ").unwrap_or(value)
    }

    pub(crate) fn add_to(&self, headers: &mut HeaderMap) {
        headers.insert(&self.header, self.value.clone());
    }
}
