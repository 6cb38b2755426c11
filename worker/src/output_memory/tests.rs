use feedmill_proto::Caller;
use futures::{FutureExt, future::BoxFuture};

use super::{
    recall::{PATIENCE, SILENCE},
    *,
};

fn asker(job: u64) -> Asker {
    Asker { job, since: Instant::now() }
}

/// A request that has joined the queue, or its share.
fn ask(memory: &Arc<OutputMemory>, asker: Asker, bytes: u64) -> Result<Share, BoxFuture<'static, Share>> {
    let memory = memory.clone();
    let mut request = async move { memory.take(asker, bytes).await }.boxed();
    (&mut request).now_or_never().ok_or(request)
}

fn granted(memory: &Arc<OutputMemory>, job: u64, bytes: u64) -> Share {
    ask(memory, asker(job), bytes).ok().expect("it fits")
}

fn refused(memory: &Arc<OutputMemory>, job: u64, bytes: u64) -> BoxFuture<'static, Share> {
    ask(memory, asker(job), bytes).err().expect("it does not fit")
}

/// A fetch that never ends. Once it is recalled, it gives up its share.
fn stall(share: Share, earlier_recalls: u32) -> BoxFuture<'static, Option<()>> {
    let mut fetch = async move { share.fetch(std::future::pending(), earlier_recalls).await }.boxed();
    assert!((&mut fetch).now_or_never().is_none());
    fetch
}

fn recalled(fetches: &mut [BoxFuture<Option<()>>]) -> Vec<bool> {
    fetches.iter_mut().map(|fetch| fetch.now_or_never().is_some()).collect()
}

#[test]
fn what_a_job_has_lately_wanted_is_kept_for_it_and_lent_out_once_it_has_gone() {
    let memory = OutputMemory::new(10);
    drop(granted(&memory, 0, 3));
    let _held = granted(&memory, 1, 7);
    let mut more = refused(&memory, 1, 1);
    drop(granted(&memory, 0, 3));
    (1..=2).for_each(|periods| memory.review(Instant::now() + PERIOD * periods));
    assert!((&mut more).now_or_never().is_some());
}

#[test]
fn a_jobs_oldest_request_goes_first_and_cancelled_ones_leave_nothing() {
    let (memory, now) = (OutputMemory::new(1), Instant::now());
    let first = granted(&memory, 0, 1);
    let [mut later, mut earlier] = [2, 1].map(|seconds| {
        ask(&memory, Asker { job: 0, since: now + Duration::from_secs(seconds) }, 1).err().unwrap()
    });
    drop(first);
    assert!((&mut later).now_or_never().is_none());
    assert!((&mut earlier).now_or_never().is_some());
    drop(later);
    (1..=2).for_each(|periods| memory.review(Instant::now() + PERIOD * periods));
    assert_eq!((memory.taken(), memory.0.lock().accounts.len()), (0, 0));
}

#[test]
fn stalled_fetches_give_back_only_what_another_job_needs_of_their_loan() {
    let memory = OutputMemory::new(10);
    let mut fetches: Vec<_> = (0..5).map(|_| stall(granted(&memory, 0, 2), 0)).collect();
    let _own = refused(&memory, 0, 2);
    memory.review(Instant::now() + PATIENCE);
    assert_eq!(recalled(&mut fetches), [false; 5], "a job alone may wait for its store");

    let mut other = refused(&memory, 1, 3);
    (0..2).for_each(|_| memory.review(Instant::now() + PATIENCE));
    assert_eq!(recalled(&mut fetches), [false, false, false, true, true]);
    assert!((&mut other).now_or_never().is_some());
    assert_eq!(memory.taken(), 6, "what was recalled is not lent again");
}

#[test]
fn a_stalled_order_that_fills_the_memory_gives_way_later_each_time() {
    let memory = OutputMemory::new(10);
    let mut fetches = [stall(granted(&memory, 0, 10), 3)];
    let _other = refused(&memory, 1, 1);
    memory.review(Instant::now() + PATIENCE);
    assert_eq!(recalled(&mut fetches), [false]);
    memory.review(Instant::now() + PATIENCE * 8);
    assert_eq!(recalled(&mut fetches), [true]);
}

#[test]
fn a_client_that_has_stopped_reading_loses_its_connection_only_when_memory_is_wanted() {
    let (memory, caller) = (OutputMemory::new(10), Caller::default());
    let answer = granted(&memory, 0, 10);
    answer.send_to(caller.clone());
    memory.review(Instant::now() + SILENCE);
    assert!(!caller.is_hung_up());
    let _other_rank = refused(&memory, 0, 1);
    memory.review(Instant::now() + SILENCE);
    assert!(caller.is_hung_up());
}
