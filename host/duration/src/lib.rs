//! Lengths of time, as the configuration and the flags spell them.
//!
//! A field of the standard library's type reads the same way with `#[serde(with = "nodeseal_duration")]`.

use std::fmt;

use jiff::{SignedDuration, Span, SpanRelativeTo};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Such as `500ms`, `30s`, `1h30m` or `90d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(title = "duration")]
pub struct Duration(pub std::time::Duration);

const DAY_MILLIS: u128 = 24 * 3600 * 1000;

impl Duration {
    /// The duration, unless it is shorter than this many seconds.
    pub fn at_least(self, seconds: u64) -> Result<std::time::Duration, String> {
        if self.0.as_secs() >= seconds { Ok(self.0) } else { Err(format!("give at least {seconds}s")) }
    }
}

impl TryFrom<String> for Duration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let signed =
            text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let parsed = signed.ok().and_then(|signed| signed.try_into().ok());
        parsed.map(Self).ok_or_else(|| format!("{text:?} is not a duration such as 500ms, 30s, 12h or 90d"))
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_millis() {
            millis @ 1.. if millis.is_multiple_of(DAY_MILLIS) => write!(f, "{}d", millis / DAY_MILLIS),
            _ => write!(f, "{:#}", SignedDuration::try_from(self.0).unwrap_or(SignedDuration::MAX)),
        }
    }
}

impl Serialize for Duration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Reads the standard library's type.
pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<std::time::Duration, D::Error> {
    Ok(Duration::deserialize(deserializer)?.0)
}

/// Writes the standard library's type.
pub fn serialize<S: Serializer>(duration: &std::time::Duration, serializer: S) -> Result<S::Ok, S::Error> {
    Duration(*duration).serialize(serializer)
}
