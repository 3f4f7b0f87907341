//! A signed token is good once.
//!
//! Its bytes are no identity: base64, JSON and ECDSA each have many spellings. What its signature binds
//! is the machine, the body and the second, and the machine's record remembers the last two.

use nodeseal_cluster::SpentToken;

use crate::Refusal;
use crate::RefusalKind::Retry;

pub(crate) const TOKEN_SPENT: &str = "TokenSpent";

/// A boot takes two.
const REMEMBERED: usize = 8;

/// Adds `token` to those that a machine has spent, unless it may be among them. Only the newest are kept,
/// so once the list is full, all that is as old as its first counts as spent.
///
/// An honest node can repeat a token within one second, and signs a new one when told to try again.
pub(super) fn spend(spent: &mut Vec<SpentToken>, token: &SpentToken) -> Result<(), Refusal> {
    let horizon = spent.first().filter(|_| spent.len() >= REMEMBERED).map(|oldest| oldest.signed_at);
    let fault = if spent.contains(token) {
        "has been used"
    } else if horizon.is_some_and(|horizon| token.signed_at <= horizon) {
        "is older than those that the record remembers; check the machine's clock"
    } else {
        spent.push(token.clone());
        spent.sort_by_key(|token| token.signed_at);
        spent.drain(..spent.len().saturating_sub(REMEMBERED));
        return Ok(());
    };
    Err(Retry.because(TOKEN_SPENT, format!("the token that was signed at {} {fault}", token.signed_at)))
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    #[test]
    fn no_token_passes_twice_and_a_later_one_always_passes() {
        let token = |second, body| SpentToken::new(Timestamp::from_second(second).unwrap(), &[body; 32]);
        let (mut random, mut spent, mut passed) = (fastrand::Rng::with_seed(1), Vec::new(), Vec::new());
        for step in 0..3_000 {
            let offered = token(step / 10 + random.i64(0..6), random.u8(..3));
            let is_latest = passed.iter().all(|earlier: &SpentToken| earlier.signed_at < offered.signed_at);
            if spend(&mut spent, &offered).is_ok() {
                assert!(!passed.contains(&offered) && spent.len() <= REMEMBERED);
                passed.push(offered);
            } else {
                assert!(!is_latest);
            }
        }
        assert!(passed.len() > 300);
    }
}
