use feedmill_pipeline::{KERNEL_ABI, Plan, abilities, parse};
use feedmill_proto::v1::Abilities;
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::*;

const JOB: CallId = CallId(100);
const BATCHES: u64 = 20;

fn rank() -> RankStatus {
    RankStatus { batch_size: 8, ..RankStatus::default() }
}

fn healthy(address: impl ToString) -> Heartbeat {
    Heartbeat {
        address: address.to_string(),
        healthy: true,
        abilities: Some(abilities()),
        ..Heartbeat::default()
    }
}

fn needs() -> Needs {
    let pipeline = br#"{"version": 1, "steps": [{"op": "decode"}, {"op": "invert"}], "outputs": [{}]}"#;
    Plan::new(&parse(pipeline).unwrap()).unwrap().needs()
}

/// One job, and workers that are known by number.
struct Scene {
    state: State,
    now: Instant,
    decisions: UnboundedReceiver<Decision>,
}

impl Scene {
    fn new(workers: u64, credit: u64) -> Self {
        let (sender, decisions) = mpsc::unbounded_channel();
        let mut scene = Self { state: State::default(), now: Instant::now(), decisions };
        scene.pass(0, 0..workers);
        scene.apply(Event::Opened {
            job: JOB,
            batches: 0..BATCHES,
            rank: rank(),
            needs: needs(),
            decisions: sender,
        });
        scene.apply(Event::Credit { job: JOB, below: credit });
        scene
    }

    fn apply(&mut self, event: Event) {
        self.state.apply(event, self.now);
    }

    /// Lets time pass, in which only the `living` send heartbeats.
    fn pass(&mut self, seconds: u64, living: Range<u64>) {
        self.now += Duration::from_secs(seconds);
        for worker in living {
            self.apply(Event::Heartbeat(CallId(worker), healthy(worker)));
        }
        self.apply(Event::Tick);
    }

    /// The batches and workers of the assignments since the last look.
    fn assigned(&mut self) -> Vec<(u64, u64)> {
        let decisions = std::iter::from_fn(|| self.decisions.try_recv().ok());
        let assignments = decisions.filter_map(|decision| match decision {
            Decision::Assign { batch, worker, .. } => Some((batch, worker.parse().unwrap())),
            Decision::Unplaced(_) => None,
        });
        assignments.collect()
    }

    fn fail(&mut self, batch: u64, worker: u64, refusal: &str) {
        let failure = FetchFailed { batch, worker: worker.to_string(), refusal: refusal.into() };
        self.apply(Event::Failed { job: JOB, failure });
    }

    fn load(&self) -> u64 {
        self.state.workers().iter().map(|worker| worker.assigned_samples).sum()
    }
}

#[test]
fn batches_are_assigned_up_to_the_credit_and_the_jobs_end() {
    let mut scene = Scene::new(2, 3);
    assert_eq!(scene.assigned(), [(0, 0), (1, 1), (2, 0)]);
    scene.apply(Event::Credit { job: JOB, below: u64::MAX });
    assert_eq!(scene.assigned().len() as u64, BATCHES - 3);
    scene.apply(Event::Ended(JOB));
    assert_eq!(scene.load(), 0);
}

#[test]
fn the_earliest_batch_is_assigned_again_when_later_ones_have_used_all_credit() {
    let mut scene = Scene::new(2, 4);
    scene.assigned();
    (1..4).for_each(|batch| scene.apply(Event::Fetched { job: JOB, batch }));
    scene.apply(Event::Ended(CallId(0)));
    assert_eq!(scene.assigned(), [(0, 1)]);
}

#[test]
fn a_silent_worker_loses_its_batches() {
    let mut scene = Scene::new(2, 4);
    scene.assigned();
    scene.pass(5, 0..1);
    assert_eq!(scene.assigned(), [(1, 0), (3, 0)]);
}

#[test]
fn a_late_batch_gets_one_more_copy_and_its_worker_no_new_work() {
    let mut scene = Scene::new(2, 2);
    scene.assigned();
    scene.apply(Event::Fetched { job: JOB, batch: 1 });
    scene.pass(4, 0..2);
    assert_eq!(scene.assigned(), []);
    scene.pass(2, 0..2);
    scene.apply(Event::Credit { job: JOB, below: 4 });
    assert_eq!(scene.assigned(), [(0, 1), (2, 1), (3, 1)]);
}

#[test]
fn a_job_without_workers_is_told_so_and_goes_on_when_one_joins() {
    let mut scene = Scene::new(0, 1);
    assert_eq!(scene.decisions.try_recv(), Ok(Decision::Unplaced(Unplaced::default())));
    scene.pass(1, 0..1);
    assert_eq!(scene.assigned(), [(0, 0)]);
}

#[test]
fn an_unhealthy_worker_gets_no_work() {
    let mut scene = Scene::new(2, 0);
    scene.apply(Event::Heartbeat(CallId(0), Heartbeat { healthy: false, ..healthy(0) }));
    scene.apply(Event::Credit { job: JOB, below: 2 });
    assert_eq!(scene.assigned(), [(0, 1), (1, 1)]);
}

#[test]
fn a_job_goes_only_to_workers_with_its_abi_and_operators_and_is_told_what_others_lack() {
    let without = |name| {
        let operators = abilities().operators.into_iter().filter(|operator| operator != name).collect();
        Abilities { operators, ..abilities() }
    };
    let newer = Abilities { kernel_abi: KERNEL_ABI + 1, ..abilities() };
    for (unfit, lack) in [(without("invert"), "lacks the operator invert;"), (newer, "has kernel ABI")] {
        let mut scene = Scene::new(0, 0);
        scene.apply(Event::Heartbeat(CallId(0), Heartbeat { abilities: Some(unfit), ..healthy(0) }));
        scene.apply(Event::Credit { job: JOB, below: 2 });
        let Ok(Decision::Unplaced(unplaced)) = scene.decisions.try_recv() else { panic!("it was placed") };
        assert!(unplaced.cause.starts_with(&format!("worker 0 {lack}")), "{}", unplaced.cause);

        scene.apply(Event::Heartbeat(CallId(1), Heartbeat { abilities: Some(without("hue")), ..healthy(1) }));
        scene.apply(Event::Tick);
        assert_eq!(scene.assigned(), [(0, 1), (1, 1)]);
    }
}

fn peer(sequence: u64, workers: &[&str], ranks: Vec<RankStatus>) -> Event {
    let workers = workers.iter().map(healthy).collect();
    Event::Peers(Ok(vec![CoordinatorStatus {
        id: "b".into(),
        sequence,
        workers,
        ranks,
        ..Default::default()
    }]))
}

#[test]
fn a_peers_workers_serve_while_redis_is_away_and_go_when_the_peer_drops_them_or_falls_silent() {
    let mut scene = Scene::new(0, 2);
    scene.apply(peer(1, &["7", "8"], Vec::new()));
    for _ in 0..5 {
        scene.apply(Event::Peers(Err("cannot use Redis".into())));
        scene.pass(2, 0..0);
    }
    assert_eq!(scene.assigned(), [(0, 7), (1, 8)]);
    scene.apply(peer(2, &["8"], Vec::new()));
    assert_eq!(scene.assigned(), [(0, 8)]);
    for _ in 0..2 {
        scene.apply(peer(2, &["8"], Vec::new()));
        scene.pass(2, 0..0);
    }
    assert!(matches!(scene.decisions.try_recv(), Ok(Decision::Unplaced(Unplaced { cut_off: true, .. }))));
}

#[test]
fn a_batch_is_shared_only_with_near_ranks_and_kept_for_those_that_lack_it() {
    let mut scene = Scene::new(1, 0);
    let mut followers = |sequence, places: &[u64], below| {
        let twin = |(loader, &next_batch)| RankStatus { loader, next_batch, ..rank() };
        let ranks = (1..).zip(places).map(twin).collect();
        scene.apply(peer(sequence, &[], ranks));
        scene.pass(0, 0..1);
        scene.apply(Event::Credit { job: JOB, below });
        let Ok(Decision::Assign { followers, .. }) = scene.decisions.try_recv() else { panic!() };
        followers
    };
    assert_eq!(followers(1, &[1 << 30], 1), None);
    assert_eq!(followers(2, &[5], 2), Some(0));
    assert_eq!(followers(3, &[0, 2, 5], 3), Some(2));
}

#[test]
fn a_loader_that_opens_its_job_again_does_not_follow_itself() {
    let mut scene = Scene::new(1, 0);
    let (job, (decisions, mut decided)) = (CallId(JOB.0 + 1), mpsc::unbounded_channel());
    scene.apply(Event::Opened { job, batches: 0..BATCHES, rank: rank(), needs: needs(), decisions });
    for (job, decided) in [(job, &mut decided), (JOB, &mut scene.decisions)] {
        scene.state.apply(Event::Credit { job, below: 1 }, scene.now);
        assert!(matches!(decided.try_recv(), Ok(Decision::Assign { followers: None, .. })));
    }
}

#[test]
fn a_refusal_is_final_only_when_all_workers_have_refused_and_none_has_just_left() {
    let mut scene = Scene::new(3, 1);
    let refuse = |scene: &mut Scene, seconds, living| {
        scene.pass(seconds, living);
        let mut decisions = std::iter::from_fn(|| scene.decisions.try_recv().ok());
        let assigned = decisions.find(|decision| matches!(decision, Decision::Assign { .. }));
        let Some(Decision::Assign { worker, has_alternatives, .. }) = assigned else { panic!("none has it") };
        scene.fail(0, worker.parse().unwrap(), "no");
        (worker.parse::<u64>().unwrap(), has_alternatives)
    };
    assert_eq!([(); 3].map(|()| refuse(&mut scene, 0, 0..3)), [(0, true), (1, true), (2, false)]);
    scene.apply(Event::Ended(CallId(2)));
    assert_eq!([(); 2].map(|()| refuse(&mut scene, 0, 0..2)), [(0, true), (1, true)]);
    assert_eq!(refuse(&mut scene, 31, 0..2), (0, false));
}

#[test]
fn a_large_fleet_is_loaded_evenly() {
    let mut scene = Scene::new(70, BATCHES);
    let workers: HashSet<_> = scene.assigned().into_iter().map(|(_, worker)| worker).collect();
    assert_eq!(workers.len() as u64, BATCHES);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
    #[test]
    fn every_batch_arrives_and_no_load_is_left_after_any_faults(faults in vec((0..5u8, 0..3u64), 0..60)) {
        let mut scene = Scene::new(3, BATCHES);
        let mut under_way = std::collections::VecDeque::new();
        let mut fetched = std::collections::BTreeSet::new();
        let calm = std::iter::repeat_n([(4, 2), (0, 0)], 200).flatten();
        for (fault, chosen) in faults.into_iter().chain(calm) {
            under_way.extend(scene.assigned());
            match fault {
                0 | 1 => match under_way.pop_front() {
                    Some((batch, _)) if fault == 0 => {
                        fetched.insert(batch);
                        scene.apply(Event::Fetched { job: JOB, batch });
                    }
                    Some((batch, worker)) => {
                        scene.fail(batch, worker, "");
                    }
                    None => {}
                },
                2 => {
                    under_way.retain(|&(_, worker)| worker != chosen);
                    scene.apply(Event::Ended(CallId(chosen)));
                }
                3 => scene.pass(40, 0..chosen),
                _ => scene.pass(1, 0..chosen + 1),
            }
        }
        prop_assert_eq!(fetched.len() as u64, BATCHES);
        prop_assert_eq!(scene.load(), 0);
    }
}
