//! Honest and dishonest requests at all three doors of two replicas, under one fault after another.
//!
//! `NODESEAL_SOAK_SEED` and `NODESEAL_SOAK_SECONDS` make it the long form. See `docs/soak.md`.

mod checker;
mod evidence;
mod faults;
mod planted;
mod stage;
mod traffic;

use std::time::{Duration, Instant};

use fastrand::Rng;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::faults::{Fault, Replicas};
use self::stage::Stage;
use self::traffic::Wave;

#[tokio::test]
async fn every_certificate_is_accounted_for_whatever_fails() {
    let setting =
        |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().expect(name));
    let (seed, seconds) = (setting("NODESEAL_SOAK_SEED", 1), setting("NODESEAL_SOAK_SECONDS", 0));
    let (stage, mut replicas) = Stage::set(seconds).await;
    let (mut rng, started) = (Rng::with_seed(seed), Instant::now());
    println!("seed {seed}, for at least {seconds} s");

    let mut each_alone = Fault::all();
    rng.shuffle(&mut each_alone);
    for number in 0.. {
        let (faults, longest_ms) = match each_alone.get(number) {
            Some(fault) => (vec![*fault], 1_500),
            None if started.elapsed().as_secs() >= seconds => break,
            // Now and then, past every time-out of the host.
            None => (Fault::together(&mut rng), if rng.u8(..6) == 0 { 20_000 } else { 3_000 }),
        };
        let hold = Duration::from_millis(rng.u64(500..longest_ms));
        round(&stage, &mut replicas, number, (&faults, hold), rng.fork()).await;
        println!("{:>6.1} s  round {number}: {faults:?}", started.elapsed().as_secs_f32());
        if !stage.evidence.borrow().unanswered.is_empty() {
            break;
        }
    }

    let evidence = stage.close(&mut replicas).await;
    let findings = checker::check(&evidence);
    println!("{evidence}\n{} findings", findings.len());
    assert!(findings.is_empty(), "with the seed {seed}:\n{findings:#?}");
    planted::are_caught(&evidence, &stage.cluster.ca);
}

/// One wave of requests is in flight when the faults strike, and another arrives while they last. Every
/// request has its answer before the next round, so no later restart can free one that was stuck.
async fn round(
    stage: &Stage,
    replicas: &mut Replicas,
    number: usize,
    plan: (&[Fault], Duration),
    mut rng: Rng,
) {
    let (faults, hold) = plan;
    let has_policies = !faults.contains(&Fault::PluginApprovesAll);
    let wave = |part| Wave { stage, name: format!("r{number}{part}"), has_policies };
    let (early, late) = (wave("a"), wave("b"));
    let (early, late) = (early.run(rng.fork()), late.run(rng.fork()));
    let leader = replicas.leader().await;
    let strike = async {
        sleep(Duration::from_millis(rng.u64(..400))).await;
        let mut struck = Vec::new();
        for fault in faults {
            struck.push(fault.inflict(stage, replicas, leader).await);
        }
        let served = CancellationToken::new();
        let recover = async {
            sleep(hold).await;
            while let Some(blow) = struck.pop() {
                // What is no outage lasts until the whole wave has been served in spite of it.
                if !faults[..=struck.len()].iter().any(|fault| fault.is_outage()) {
                    served.cancelled().await;
                }
                blow.lift(stage, replicas).await;
            }
        };
        let late = async {
            late.await;
            served.cancel();
        };
        tokio::join!(late, recover);
    };
    tokio::join!(Box::pin(early), Box::pin(strike));
    stage.collect_requests().await;
}
