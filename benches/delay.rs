//! Measures the time to compute one retry delay.

use criterion::{Criterion, criterion_group, criterion_main};
use harrier::domain::ids::ActionId;
use harrier::domain::retry::backoff::{BackoffType, DelayPolicy, Jitter};
use std::hint::black_box;

fn benchmark_retry_delay(criterion: &mut Criterion) {
    for jitter in [Jitter::None, Jitter::Full, Jitter::Equal, Jitter::Decorrelated] {
        let policy = DelayPolicy {
            backoff_type: BackoffType::Exponential,
            initial_delay_seconds: 30,
            max_delay_seconds: 900,
            multiplier: 2.0,
            jitter,
        };
        criterion.bench_function(&format!("delay/{jitter:?}"), |bencher| {
            // Cycle through all valid retry numbers, since a higher number takes more steps.
            let mut inputs = (1..).map(ActionId).zip((1..=100).cycle());
            bencher.iter(|| {
                let (action_id, retry_number) =
                    black_box(inputs.next().expect("the input iterator is infinite"));
                black_box(&policy).compute_delay(action_id, retry_number)
            });
        });
    }
}

criterion_group!(benches, benchmark_retry_delay);
criterion_main!(benches);
