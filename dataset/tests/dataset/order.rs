use std::collections::BTreeMap;

use feedmill_dataset::{LastBatch, Manifest, Order, RowList, Sampling, Schedule};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::support::*;

fn manifest(rows: u64) -> Manifest {
    let dir = tree((0..rows).map(|row| format!("{row}.jpg")));
    tokio::runtime::Runtime::new().unwrap().block_on(index(dir.path())).unwrap()
}

fn shuffled() -> Sampling {
    Sampling { shuffle: Some(true), ..Sampling::default() }
}

fn rows(order: &Order, epoch: u64) -> Vec<u64> {
    let epoch = order.epoch(epoch);
    (0..order.epoch_length()).map(|position| epoch.row(position)).collect()
}

fn sorted(mut rows: Vec<u64>) -> Vec<u64> {
    rows.sort();
    rows
}

#[test]
fn orders_are_the_same_in_every_release() {
    let manifest = manifest(10);
    let weights: Vec<_> = (0..10).map(f64::from).collect();
    let samplings = [
        shuffled(),
        Sampling { replacement: true, ..shuffled() },
        Sampling { weights: weights.clone(), ..shuffled() },
        Sampling { weights, replacement: true, ..shuffled() },
    ];
    let answers = samplings.map(|sampling| {
        let order = Order::new(&manifest, &sampling, 7).unwrap();
        format!(
            "{:?} {} {:.8}",
            rows(&order, 3),
            order.epoch(3).substitute(5, 1),
            order.digest().to_hex().as_str()
        )
    });
    assert_eq!(
        answers,
        [
            "[6, 5, 4, 0, 1, 9, 3, 7, 8, 2] 6 bd053fb8",
            "[5, 3, 8, 4, 6, 7, 3, 9, 0, 8] 6 c5a007ef",
            "[7, 9, 5, 2, 4, 6, 3, 8, 1] 8 976ce58f",
            "[7, 6, 9, 6, 8, 8, 6, 9, 1, 9] 8 f14a8a6f"
        ]
    );
}

#[test]
fn a_shuffle_visits_each_row_once_per_pass() {
    for len in [1, 2, 3, 255, 256, 257, 1025] {
        let order =
            Order::new(&manifest(len), &Sampling { epoch_length: Some(2 * len), ..shuffled() }, len).unwrap();
        let rows = rows(&order, 0);
        let (first, second) = rows.split_at(len as usize);
        assert!([first, second].iter().all(|pass| sorted(pass.to_vec()).into_iter().eq(0..len)));
        assert!(len < 4 || first != second);
    }
}

#[test]
fn every_order_of_a_small_set_is_equally_likely() {
    let order = Order::new(&manifest(4), &shuffled(), 0).unwrap();
    let mut counts = BTreeMap::<_, f64>::new();
    for epoch in 0..2400 {
        *counts.entry(rows(&order, epoch)).or_default() += 1.0;
    }
    let chi_squared: f64 = counts.values().map(|count| (count - 100.0).powi(2) / 100.0).sum();
    // The 99.9th percentile for 23 degrees of freedom.
    assert!(counts.len() == 24 && chi_squared < 49.7, "{chi_squared}");
}

#[test]
fn rows_are_drawn_in_proportion_to_their_weights() {
    let manifest = manifest(4);
    for replacement in [true, false] {
        let sampling = Sampling { weights: vec![1.0, 0.0, 3.0, 0.0], replacement, ..Sampling::default() };
        let order = Order::new(&manifest, &sampling, 1).unwrap();
        let mut counts = [0; 4];
        for epoch in (0..2000).map(|epoch| order.epoch(epoch)) {
            counts[epoch.row(0) as usize] += 1;
            counts[epoch.substitute(0, 0) as usize] += 1;
        }
        assert!(matches!(counts, [900..1100, 0, _, 0]), "{counts:?}");
        assert!(replacement || sorted(rows(&order, 0)) == [0, 2]);
    }
}

#[test]
fn repeats_and_given_rows_shape_the_epoch() {
    let manifest = manifest(7);
    let order = |sampling| Order::new(&manifest, &sampling, 0).unwrap();
    assert_eq!(rows(&order(Sampling { repeats: 3, ..Sampling::default() }), 0), [0, 0, 0, 1, 1, 1, 2]);
    let given = order(Sampling { rows: Some(RowList { ids: vec![5, 2, 5] }), ..shuffled() });
    assert_eq!(rows(&given, 9), [5, 2, 5]);
    assert!((0..50).all(|attempt| [2, 5].contains(&given.epoch(0).substitute(1, attempt))));
}

#[test]
fn bad_sampling_is_refused_with_the_cause() {
    let manifest = manifest(2);
    let weighted = |weights: &[f64]| Sampling { weights: weights.into(), ..Sampling::default() };
    let given = |ids: &[u64]| Sampling { rows: Some(RowList { ids: ids.into() }), ..Sampling::default() };
    for (sampling, cause) in [
        (weighted(&[1.0]), "1 sample weights for 2"),
        (weighted(&[1.0, f64::NAN]), "sample 1 is NaN"),
        (weighted(&[0.0, 0.0]), "every sample weight is 0"),
        (Sampling { epoch_length: Some(2), ..weighted(&[0.0, 1.0]) }, "only 1 have"),
        (given(&[2]), "row 2"),
        (Sampling { replacement: true, ..given(&[0]) }, "given rows"),
        (Sampling { epoch_length: Some(1), ..given(&[]) }, "the most is 0"),
    ] {
        assert_fails(Order::new(&manifest, &sampling, 0), &[cause]);
    }
}

#[test]
fn the_tail_is_split_evenly_and_only_an_empty_rank_is_padded() {
    let epoch = Order::new(&manifest(21), &Sampling::default(), 0).unwrap().epoch(0);
    let last_step = |length, world_size| -> Vec<Vec<_>> {
        let schedules =
            (0..world_size).map(|rank| Schedule::new(length, 4).unwrap().for_rank(rank, world_size).unwrap());
        let batches = schedules.map(|schedule| schedule.rows(&epoch, schedule.steps() - 1));
        batches.map(|rows| rows.iter().map(|row| row.valid.then_some(row.id)).collect()).collect()
    };
    assert_eq!(last_step(21, 2), [vec![Some(16), Some(17), Some(18)], vec![Some(19), Some(20)]]);
    assert_eq!(last_step(3, 4), [[Some(0)], [Some(1)], [Some(2)], [None]]);
}

#[test]
fn a_filled_tail_ends_in_its_invalid_rows_whether_it_is_ordered_or_given() {
    let epoch = Order::new(&manifest(5), &Sampling::default(), 0).unwrap().epoch(0);
    let ranks = [0, 1]
        .map(|rank| Schedule::new(5, 3).unwrap().for_rank(rank, 2).unwrap().with_last_batch(LastBatch::Fill));
    let rows = ranks.map(|rank| rank.rows(&epoch, 0));
    let gathered: Vec<_> = rows.iter().flatten().map(|row| (row.id, row.valid)).collect();
    assert_eq!(gathered, [(0, true), (1, true), (2, true), (3, true), (4, true), (0, false)]);
    assert_eq!(ranks.map(|rank| rank.share_out(0, &[0, 1, 2, 3, 4]).unwrap()), rows);
}

#[test]
fn ranks_take_equal_steps_and_cover_each_position_once_from_any_start() {
    let manifest = manifest(5);
    let policies =
        prop::sample::select(&[LastBatch::Short, LastBatch::Pad, LastBatch::Drop, LastBatch::Fill][..]);
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    proptest!(config, |(start in 0..30u64, left in 0..70u64, batch in 1..6u32, world in 1..9u32, policy in policies)| {
        let length = start + left;
        let epoch = Order::new(&manifest, &Sampling { epoch_length: Some(length), ..Sampling::default() }, 0)?.epoch(0);
        let whole = Schedule::new(length, batch)?.starting_at(start)?.with_last_batch(policy);
        let ranks: Vec<_> = (0..world).map(|rank| whole.for_rank(rank, world).unwrap()).collect();
        prop_assert!(ranks.iter().all(|rank| rank.steps() == ranks[0].steps()));
        let mut next = start;
        for step in 0..ranks[0].steps() {
            for rows in ranks.iter().map(|rank| rank.rows(&epoch, step)) {
                prop_assert!(rows.len() == batch as usize || policy == LastBatch::Short && !rows.is_empty());
                for row in rows.iter().filter(|row| row.valid) {
                    prop_assert_eq!((row.position, row.id), (next, next % 5));
                    next += 1;
                }
            }
            prop_assert!(ranks.iter().all(|rank| rank.position_after(step) == next));
        }
        let dropped = if policy == LastBatch::Drop { left % u64::from(batch * world) } else { 0 };
        prop_assert_eq!(next, length - dropped);
    });
}
