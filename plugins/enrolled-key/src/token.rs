use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nodeseal_plugin_sdk::is_dns_subdomain;
use nodeseal_plugin_sdk::verifier::{OrReject, Rejection, refuse};
use serde::Deserialize;

const AUDIENCE: &str = "kops.k8s.io/node-bootstrap";
const MALFORMED: &str = "MalformedToken";

/// A well-formed token for a join, whose signature is not checked yet. Every field but the signature
/// is read from `signed`.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Token {
    pub(crate) signed: Vec<u8>,
    pub(crate) signature: Vec<u8>,
    pub(crate) node_name: String,
    body_sha256: Vec<u8>,
    pub(crate) timestamp: i64,
}

impl Token {
    pub(crate) fn parse(token: &str) -> Result<Self, Rejection> {
        let envelope: Envelope = serde_json::from_slice(&decode(token, "the token")?)
            .ok()
            .or_refuse(MALFORMED, "the token is not a JSON object with signature and data")?;
        let signed = decode(&envelope.data, "data")?;
        let data: Data = serde_json::from_slice(&signed).ok().or_refuse(
            MALFORMED,
            "data is not a JSON object with instance, requestHash, timestamp and audience",
        )?;
        if data.audience != AUDIENCE {
            return refuse("WrongAudience", format_args!("the token's audience is not {AUDIENCE}"));
        }
        // nodeup sends the host name as it is, and the kubelet registers it in lower case.
        let node_name = data.instance.to_ascii_lowercase();
        if !is_dns_subdomain(&node_name) {
            return refuse("BadNodeName", "the token's instance is not a name that a Node can have");
        }
        Ok(Self {
            signed,
            signature: decode(&envelope.signature, "signature")?,
            node_name,
            body_sha256: decode(&data.request_hash, "requestHash")?,
            timestamp: data.timestamp,
        })
    }

    pub(crate) fn require_fresh(&self, now: i64, max_skew_seconds: u32) -> Result<(), Rejection> {
        let skew = now.abs_diff(self.timestamp);
        if skew <= max_skew_seconds.into() {
            return Ok(());
        }
        let side = if self.timestamp < now { "behind" } else { "ahead of" };
        let message = format_args!(
            "the token of {} is {skew} s {side} the host's clock, and maxTimeSkewSeconds is {max_skew_seconds}",
            self.node_name
        );
        refuse("TimeSkew", message)
    }

    pub(crate) fn require_body(&self, body_sha256: &[u8]) -> Result<(), Rejection> {
        if self.body_sha256 != body_sha256 {
            return refuse(
                "BodyMismatch",
                format_args!("the token of {} is for another request", self.node_name),
            );
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct Envelope {
    signature: String,
    data: String,
}

/// It also has `keyID`, the key as the node states it, which is no evidence.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    instance: String,
    request_hash: String,
    timestamp: i64,
    audience: String,
}

fn decode(text: &str, what: &str) -> Result<Vec<u8>, Rejection> {
    BASE64_STANDARD.decode(text).ok().or_refuse(MALFORMED, format_args!("{what} is not padded base64"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wrap(data: &[u8]) -> String {
        BASE64_STANDARD.encode(format!(r#"{{"signature":"AQID","data":"{}"}}"#, BASE64_STANDARD.encode(data)))
    }

    fn data(timestamp: i64) -> String {
        format!(
            r#"{{"instance":"node-1","requestHash":"BAUG","timestamp":{timestamp},"audience":"{AUDIENCE}"}}"#
        )
    }

    #[test]
    fn edited_data_is_refused_or_names_a_valid_node_and_is_kept_byte_for_byte() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut accepted = 0;
        for _ in 0..20_000 {
            let mut bytes = data(1_800_000_000).into_bytes();
            for _ in 0..random.usize(1..3) {
                let place = random.usize(..bytes.len());
                match random.u8(..3) {
                    0 => bytes[place] = random.u8(..),
                    1 => bytes.insert(place, random.u8(..128)),
                    _ => drop(bytes.remove(place)),
                }
            }
            match Token::parse(&wrap(&bytes)) {
                Ok(token) => {
                    accepted += 1;
                    assert_eq!(token.signed, bytes);
                    assert!(token.node_name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)));
                }
                Err(rejection) => assert!(matches!(rejection, Rejection::Refused(_))),
            }
        }
        assert!(accepted > 100, "only {accepted} edits parsed, too few to show anything");
    }

    #[test]
    fn every_truncated_token_is_refused() {
        let token = wrap(data(0).as_bytes());
        assert!(Token::parse(&token).is_ok());
        assert!((0..token.len()).all(|length| Token::parse(&token[..length]).is_err()));
    }

    #[test]
    fn no_timestamp_overflows_into_the_window() {
        let mut random = fastrand::Rng::with_seed(2);
        let now = 1_800_000_000;
        let near = (now - 302..=now + 302).chain([i64::MIN, i64::MAX, i64::MIN + now, now + (1 << 32)]);
        for timestamp in near.chain(std::iter::repeat_with(|| random.i64(..)).take(1_000)) {
            let token = Token::parse(&wrap(data(timestamp).as_bytes())).unwrap();
            let within = (i128::from(timestamp) - i128::from(now)).abs() <= 300;
            assert_eq!(token.require_fresh(now, 300).is_ok(), within, "{timestamp}");
        }
    }
}
