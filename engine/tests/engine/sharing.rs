//! No job keeps another from the engine, whatever its samples cost.

use std::{
    pin::pin,
    sync::{Arc, RwLock},
    task::{Context, Waker},
    thread,
    time::Duration,
};

use feedmill_engine::{Delivery, Engine, Fusion, InMemory, JpegDecoder, ReadError, Samples, explain};
use feedmill_pipeline::{Plan, SampleKey, Size};
use serde_json::{Value, json};
use turbojpeg::Subsamp;

use crate::support::*;

fn samples(count: usize) -> Arc<InMemory> {
    let file = jpeg(Size { width: 40, height: 30 }, 90, Subsamp::None);
    Arc::new(InMemory((0..count).map(|index| (key(index), file.clone())).collect()))
}

/// Runs a few small batches as a job of their own, and asserts that `neighbour` outlasts them.
fn assert_a_modest_job_passes(engine: &Engine, neighbour: impl Future) {
    let steps = json!([{"op": "decode"}, {"op": "random_resized_crop", "size": 16}]);
    let program = engine.program(plan(steps), Delivery::Compact);
    for _ in 0..4 {
        let batch = pollster::block_on(engine.run_for(1, program.clone(), samples(8))).unwrap();
        assert!(batch.iter().all(Result::is_ok));
    }
    assert!(pin!(neighbour).poll(&mut Context::from_waker(Waker::noop())).is_pending());
}

fn wait_until(condition: impl Fn() -> bool) {
    for _ in 0..12_000 {
        if condition() {
            return;
        }
        thread::sleep(Duration::from_millis(10));
    }
    panic!("it has not happened in two minutes");
}

#[test]
fn slow_filters_let_other_jobs_pass_and_stop_when_their_caller_has_gone() {
    let engine = engine(JpegDecoder::Auto);
    for (op, window) in [("median", 15), ("erode", 255)] {
        let steps = json!([
            {"op": "decode"},
            {"op": "resize", "size": 4096},
            {"op": op, "window": window},
            {"op": "resize", "size": 8},
        ]);
        // On a CPU this is hours of work.
        let (batch, submitted) = (samples(512), engine.stats().submissions);
        let slow = engine.run_for(2, engine.program(plan(steps), Delivery::Compact), batch.clone());
        wait_until(|| engine.stats().submissions > submitted);
        assert_a_modest_job_passes(&engine, slow);
        wait_until(|| Arc::strong_count(&batch) == 1);
    }
}

/// Large files that cannot be read while the lock is held.
struct Stalled(Arc<RwLock<()>>);

impl Samples for Stalled {
    fn count(&self) -> usize {
        4096
    }

    fn key(&self, index: usize) -> SampleKey {
        key(index)
    }

    fn label(&self, _: usize) -> Option<i64> {
        None
    }

    fn size(&self, _: usize) -> u64 {
        1 << 29
    }

    fn read(&self, _: usize, _: &mut Vec<u8>) -> Result<(), ReadError> {
        drop(self.0.read());
        Ok(())
    }
}

#[test]
fn a_job_that_holds_every_thread_and_a_whole_budget_lets_others_pass() {
    let (engine, lock) = (engine(JpegDecoder::Auto), Arc::new(RwLock::new(())));
    let _stall = lock.write().unwrap();
    let program = engine.program(plan(json!([{"op": "decode"}])), Delivery::Compact);
    let stalled = engine.run_for(2, program, Arc::new(Stalled(lock.clone())));
    thread::sleep(Duration::from_millis(100));
    assert_a_modest_job_passes(&engine, stalled);
}

/// A step that adds up so many normal draws.
fn noise(first: u32, draws: u32) -> Value {
    let lines: String =
        (first..first + draws).map(|draw| format!("sum += normal(seed, at, {draw}u);\n")).collect();
    json!({"op": "wgsl", "code": format!("var sum = rgb;\n{lines}return sum;")})
}

#[test]
fn a_kernel_holds_one_long_step_at_most() {
    let steps = json!([{"op": "decode"}, {"op": "invert"}, noise(0, 142), noise(200, 142), noise(0, 1), {"op": "solarize"}]);
    let kernels = explain(plan(steps), Delivery::Declared, Fusion::On).kernels;
    let draws = kernels.iter().map(|(_, source)| source.matches("sum += normal").count());
    assert_eq!(draws.filter(|&draws| draws > 1).collect::<Vec<_>>(), [142, 142]);
}

#[test]
fn a_long_step_gives_the_bytes_of_a_short_one_that_does_the_same() {
    let with_idle_draws = |draws: usize| -> Plan {
        let idle = "if seed == 0u && size.x == 0 { return normal(seed, at, 1u); }\n".repeat(draws);
        let code = format!("{idle}return rgb.gbr + other * 0.5 - vec3f(vec2f(at), 0.5);");
        plan(json!([
            {"op": "decode", "name": "decoded"},
            {"op": "invert", "name": "inverted"},
            {"op": "wgsl_pair", "inputs": ["inverted", "decoded"], "code": code},
            {"op": "solarize"},
        ]))
    };
    let [short, long] = [0, 8].map(with_idle_draws);
    assert!(long.routines().iter().any(|routine| routine.is_bulky));
    let files = [16, 13].map(|width| jpeg(Size { width, height: 9 }, 90, Subsamp::None));
    assert!(run(&DEFAULTS, &long, &files) == run(&DEFAULTS, &short, &files));
}

#[test]
fn programs_that_are_held_do_not_hold_their_kernels() {
    let engine = engine(JpegDecoder::Auto);
    let program = |level: usize| {
        let step = json!({"op": "wgsl", "code": format!("return rgb + {level}.0;")});
        let program = engine
            .program(plan(json!([{"op": "decode"}, {"op": "crop", "size": 4}, step])), Delivery::Compact);
        engine.compile(&program).unwrap();
        program
    };
    let programs: Vec<_> = (0..if engine.adapter().is_cpu { 50 } else { 260 }).map(program).collect();
    let compiled = engine.kernel_counts().unsaved;
    pollster::block_on(engine.run(programs[0].clone(), samples(1))).unwrap().remove(0).unwrap();
    assert_eq!(engine.kernel_counts().unsaved, compiled + 1);
}
