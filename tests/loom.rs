//! Explores every interleaving of the lock-free structures. Needs `RUSTFLAGS="--cfg loom"`.
#![cfg(loom)]

use loom::sync::Arc;
use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use loom::thread;
use vernier_rs_core::record::{Ring, SignalTargets};

fn drain(ring: &Ring, records: &mut Vec<Vec<u64>>) {
    let mut payload = Vec::new();
    while ring.pop(&mut payload) {
        records.push(payload.clone());
    }
}

#[test]
fn two_producers_never_tear_or_lose_a_record() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(|| {
        let ring = Arc::new(Ring::new(8));
        let producers = [10, 20].map(|first| {
            let ring = ring.clone();
            thread::spawn(move || ring.push(2, first..).unwrap())
        });
        let mut records = Vec::new();
        drain(&ring, &mut records);
        producers
            .into_iter()
            .for_each(|producer| producer.join().unwrap());
        drain(&ring, &mut records);
        records.sort();
        assert_eq!(records, [[10, 11], [20, 21]]);
    });
}

#[test]
fn words_are_reused_only_after_they_were_read() {
    loom::model(|| {
        let ring = Arc::new(Ring::new(4));
        ring.push(2, 10..).unwrap();
        let producer = thread::spawn({
            let ring = ring.clone();
            move || ring.push(2, 20..).is_ok()
        });
        let mut records = Vec::new();
        drain(&ring, &mut records);
        let accepted = producer.join().unwrap();
        drain(&ring, &mut records);
        assert_eq!(records, [[10, 11], [20, 21]][..1 + usize::from(accepted)]);
    });
}

#[test]
fn no_signal_is_sent_to_a_thread_that_has_unregistered() {
    loom::model(|| {
        let targets = Arc::new(SignalTargets::<u8>::default());
        let left = Arc::new(AtomicBool::new(false));
        let collector = thread::spawn({
            let (targets, left) = (targets.clone(), left.clone());
            move || targets.for_each(|guard| guard.signal(|| assert!(!left.load(Relaxed))))
        });
        let id = targets.register(&7).unwrap();
        targets.unregister(id);
        left.store(true, Relaxed);
        collector.join().unwrap();
        assert!(targets.is_empty());
    });
}
