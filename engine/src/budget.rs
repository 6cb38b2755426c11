//! Bytes that threads wait for. The job that has spent the least time goes first.
//!
//! One job may hold all of them, and for long. So there are a quarter as many again for the jobs that hold few.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use parking_lot::{Condvar, Mutex};

use crate::sharing::{Resource, Shift};

pub(crate) struct Stock {
    total: u64,
    state: Mutex<State>,
    has_changed: Condvar,
}

#[derive(Clone, Copy)]
enum Part {
    Main,
    Spare,
}

#[derive(Default)]
struct State {
    /// Of each part.
    taken: [u64; 2],
    held_by_account: HashMap<u64, u64>,
    waiting: BTreeSet<Place>,
    arrivals: u64,
}

type Place = (Duration, u64);

impl Stock {
    pub fn new(total: u64) -> Self {
        Self { total, state: Mutex::default(), has_changed: Condvar::new() }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn budget<'a>(&'a self, shift: &'a Shift<'a>) -> Budget<'a> {
        Budget { stock: self, shift }
    }
}

/// A stock as one thread draws on it.
pub(crate) struct Budget<'a> {
    stock: &'a Stock,
    shift: &'a Shift<'a>,
}

impl<'a> Budget<'a> {
    /// Blocks until `bytes` are free. A need above the whole budget waits until it has the budget to itself.
    pub fn reserve(&self, bytes: u64) -> Reservation<'a> {
        self.try_reserve(bytes).unwrap_or_else(|| self.shift.waiting(|| self.wait_for(bytes)))
    }

    pub fn try_reserve(&self, bytes: u64) -> Option<Reservation<'a>> {
        self.take(&mut self.stock.state.lock(), bytes, None)
    }

    fn wait_for(&self, bytes: u64) -> Reservation<'a> {
        let mut state = self.stock.state.lock();
        let place = (self.shift.account().spent(Resource::Host), state.arrivals);
        state.arrivals += 1;
        state.waiting.insert(place);
        loop {
            if let Some(reservation) = self.take(&mut state, bytes, Some(&place)) {
                state.waiting.remove(&place);
                self.stock.has_changed.notify_all();
                return reservation;
            }
            self.stock.has_changed.wait(&mut state);
        }
    }

    fn take(&self, state: &mut State, bytes: u64, place: Option<&Place>) -> Option<Reservation<'a>> {
        let (stock, account) = (self.stock, self.shift.account().id);
        let bytes = bytes.clamp(1, stock.total);
        let held = state.held_by_account.get(&account).copied().unwrap_or(0);
        let part = match state.taken {
            [main, _] if main + bytes <= stock.total && state.waiting.first() == place => Part::Main,
            [_, spare] if spare.max(held) + bytes <= stock.total / 4 => Part::Spare,
            _ => return None,
        };
        state.taken[part as usize] += bytes;
        state.held_by_account.insert(account, held + bytes);
        Some(Reservation { stock, account, part, bytes })
    }
}

/// Gives its bytes back when dropped.
pub(crate) struct Reservation<'a> {
    stock: &'a Stock,
    account: u64,
    part: Part,
    bytes: u64,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut state = self.stock.state.lock();
        state.taken[self.part as usize] -= self.bytes;
        let held = state.held_by_account.remove(&self.account).unwrap_or(0) - self.bytes;
        state.held_by_account.extend((held > 0).then_some((self.account, held)));
        self.stock.has_changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sharing::Ledger;

    #[test]
    fn a_job_that_holds_everything_gets_no_more_and_leaves_others_the_spare() {
        let (ledger, stock) = (Ledger::new(1), Stock::new(100));
        let jobs = [1, 2].map(|job| ledger.enter(job, 0..1, 0));
        let shifts = jobs.each_ref().map(|job| Shift::new(job, None, &|| false));
        let [greedy, modest] = shifts.each_ref().map(|shift| stock.budget(shift));
        let everything = greedy.reserve(1000);
        assert!(greedy.try_reserve(1).is_none());
        let _spare = modest.try_reserve(25).unwrap();
        assert!(modest.try_reserve(1).is_none());
        drop(everything);
        assert!(modest.try_reserve(100).is_some());
    }
}
