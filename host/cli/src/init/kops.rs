//! The exceptions that each release of kOps needs, from its source at every tag.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::str::FromStr;

use anyhow::ensure;

use crate::config::Cloud;

/// A release of kOps 1.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Release {
    minor: u8,
    patch: u8,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Alpha(u8),
    Beta(u8),
    Final,
}

const OLDEST: Release = Release::new(27, 0, Stage::Final);
const NEWEST_MINOR: u8 = 37;

/// The last patch of each line that never got the callback's fix. Another might have it, or not.
const NEVER_FIXED: [(u8, u8); 5] = [(27, 3), (28, 7), (29, 2), (30, 4), (31, 0)];

/// The configuration's verifiers for a cluster whose nodes run `releases`.
pub(super) fn exceptions(cloud: Cloud, releases: &[Release]) -> anyhow::Result<String> {
    let (since, line) = match cloud {
        Cloud::Azure => (Release::new(28, 0, Stage::Alpha(2)), "1.28"),
        Cloud::Metal => (Release::new(29, 0, Stage::Alpha(3)), "1.29"),
        Cloud::Linode => (Release::new(36, 0, Stage::Alpha(1)), "1.36"),
        _ => (OLDEST, "1.27"),
    };
    ensure!(
        releases.iter().all(|release| *release >= since),
        "on {cloud}, nodes join through kops-controller only since kOps {line}"
    );

    let (mut settings, mut callback) = (String::new(), String::new());
    let forms: BTreeSet<_> = releases.iter().map(|release| release.azure_token_form()).collect();
    if cloud == Cloud::Azure && forms != ["attested"].into() {
        settings += "    settings:\n      # Before kOps 1.37 the token is only the machine's ID, and the callback the only proof.\n";
        writeln!(settings, "      tokenForms: [{}]", Vec::from_iter(forms).join(", "))?;
    }
    if cloud.has_callback() && releases.iter().any(|release| release.answers_with_a_constant()) {
        callback += "      # This nodeup answers every callback alike. Remove this once no node runs it.\n";
        callback += "      acceptConstantAnswer: true\n";
    }
    if cloud == Cloud::Scaleway {
        callback += "      # kOps makes no private network on Scaleway, so nodes are called at their public addresses.\n";
        callback += "      networks: [0.0.0.0/0]\n";
    }
    if !callback.is_empty() {
        callback.insert_str(0, "    callback:\n");
    }
    Ok(match settings + &callback {
        none if none.is_empty() => format!("# On {cloud}, this kOps needs no exception.\n"),
        entry => format!("verifiers:\n  - plugin: {}\n{entry}", cloud.plugin()),
    })
}

impl Release {
    const fn new(minor: u8, patch: u8, stage: Stage) -> Self {
        Self { minor, patch, stage }
    }

    fn answers_with_a_constant(self) -> bool {
        match self.minor {
            32 => self.patch < 3,
            33 | 34 => self.patch < 2,
            _ => self < Self::new(35, 0, Stage::Final),
        }
    }

    fn azure_token_form(self) -> &'static str {
        match self.minor {
            ..=34 => "scale-set",
            35 | 36 => "vm-id",
            _ => "attested",
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text).strip_prefix("1.")?;
        let (numbers, stage) = match text.split_once('-') {
            None => (text, Stage::Final),
            Some((numbers, stage)) => match stage.split_once('.')? {
                ("alpha", number) => (numbers, Stage::Alpha(number.parse().ok()?)),
                ("beta", number) => (numbers, Stage::Beta(number.parse().ok()?)),
                _ => return None,
            },
        };
        let (minor, patch) = numbers.split_once('.')?;
        Some(Self::new(minor.parse().ok()?, patch.parse().ok()?, stage))
            .filter(|release| release.patch == 0 || stage == Stage::Final)
    }
}

impl FromStr for Release {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let release =
            Self::parse(text).ok_or("give a whole version such as 1.34.2, as `kops version` prints it")?;
        let is_unheard_of =
            NEVER_FIXED.iter().any(|&(minor, last)| release.minor == minor && release.patch > last);
        if release < OLDEST || release.minor > NEWEST_MINOR || is_unheard_of {
            return Err(format!(
                "nodeseal knows only the published releases from 1.27.0 to 1.{NEWEST_MINOR}"
            ));
        }
        Ok(release)
    }
}
