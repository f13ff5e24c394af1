//! Stops an agent that is stuck repeating one call.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, Hash, RandomState};

use ic_config::CircuitBreaker;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::stop::Stop;

/// Calls remembered in each of two generations. One that keeps coming moves to the newer, so only
/// calls that are not being repeated are forgotten early.
const GENERATION: usize = 4096;

type Times = HashMap<u64, VecDeque<Instant>>;

#[derive(Default)]
pub(crate) struct Breaker {
    hasher: RandomState,
    /// Newer first.
    generations: Mutex<[Times; 2]>,
}

/// One call's standing with the breaker.
pub(crate) struct Repeat<'a> {
    breaker: &'a Breaker,
    limit: CircuitBreaker,
    key: u64,
}

impl Breaker {
    pub(crate) fn repeat(&self, limit: CircuitBreaker, call: impl Hash) -> Repeat<'_> {
        Repeat { breaker: self, limit, key: self.hasher.hash_one(call) }
    }
}

impl Repeat<'_> {
    pub(crate) fn check(&self) -> Result<(), Stop> {
        self.if_room(|_, _| ())
    }

    /// Only calls that pass are counted.
    pub(crate) fn count(&self) -> Result<(), Stop> {
        self.if_room(VecDeque::push_back)
    }

    fn if_room(&self, then: impl FnOnce(&mut VecDeque<Instant>, Instant)) -> Result<(), Stop> {
        let CircuitBreaker { max_repeats, window } = self.limit;
        let [newer, older] = &mut *self.breaker.generations.lock();
        if newer.len() >= GENERATION {
            std::mem::swap(newer, older);
            newer.clear();
        }
        let times = newer.entry(self.key).or_insert_with(|| older.remove(&self.key).unwrap_or_default());
        let now = Instant::now();
        while times.pop_front_if(|time| now - *time >= window).is_some() {}
        if times.len() >= max_repeats as usize {
            let seconds = window.as_secs();
            let text = format!(
                "CIRCUIT BREAKER: this exact call has run {max_repeats} times in {seconds} s. \
                 Try something else, or wait (rule: circuit-breaker)"
            );
            return Err(Stop::refused("circuit-breaker", text));
        }
        then(times, now);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;

    const LIMIT: CircuitBreaker = CircuitBreaker { max_repeats: 2, window: Duration::from_secs(60) };

    #[tokio::test(start_paused = true)]
    async fn the_window_slides_and_refusals_do_not_count() {
        let breaker = Breaker::default();
        let passes = |arguments| breaker.repeat(LIMIT, arguments).count().is_ok();
        assert!(passes(json!({"a": 1, "b": 2})));
        tokio::time::advance(Duration::from_secs(30)).await;
        assert!(passes(json!({"b": 2, "a": 1})));
        assert!(!passes(json!({"a": 1, "b": 2})));
        assert!(passes(json!({"a": 1, "b": 3})));
        tokio::time::advance(Duration::from_secs(30)).await;
        assert!(passes(json!({"a": 1, "b": 2})));
        assert!(!passes(json!({"a": 1, "b": 2})));
    }

    #[tokio::test(start_paused = true)]
    async fn the_table_is_bounded_and_keeps_a_call_that_is_repeated() {
        let breaker = Breaker::default();
        let mut passed = 0;
        for other in 0..10 * GENERATION {
            breaker.repeat(LIMIT, other).count().unwrap();
            passed += usize::from(other % 1000 == 0 && breaker.repeat(LIMIT, "stuck").count().is_ok());
        }
        assert_eq!(passed, 2);
        assert!(breaker.generations.lock().iter().all(|times| times.len() <= GENERATION));
    }

    #[tokio::test(start_paused = true)]
    async fn twenty_calls_count_for_sixty_seconds() {
        let (breaker, limit) = (Breaker::default(), CircuitBreaker { max_repeats: 20, ..LIMIT });
        let passes = || breaker.repeat(limit, "stuck").count().is_ok();
        assert!((0..20).all(|_| passes()));
        tokio::time::advance(Duration::from_millis(59_999)).await;
        assert!(!passes());
        tokio::time::advance(Duration::from_millis(1)).await;
        assert!(passes());
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_is_remembered_among_the_last_4096() {
        for (place, is_remembered) in [(4096, true), (4097, false)] {
            let (breaker, limit) = (Breaker::default(), CircuitBreaker { max_repeats: 1, ..LIMIT });
            // The last call of a generation is the one that is forgotten soonest.
            let last = 4095;
            (0..last + place).for_each(|call| breaker.repeat(limit, call).count().unwrap());
            assert_eq!(breaker.repeat(limit, last).check().is_err(), is_remembered);
        }
    }
}
