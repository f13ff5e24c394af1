//! Approvals, denials, cancellations and retries, racing on real threads.

use std::collections::{HashMap, HashSet};
use std::sync::Barrier;
use std::thread;

use ic_approvals::{Answer, Id, Outcome, Request};

use crate::support::{DENY, Gateway, outcome_now, write};

const ROUNDS: usize = 1000;

#[derive(Clone, Copy)]
enum Move {
    Approve,
    Deny,
    Cancel,
    Retry,
}

/// What one thread achieved: the approvals that it gave, and those that it ran a call on.
#[derive(Default)]
struct Tally {
    approved: Vec<Id>,
    ran: Vec<Id>,
}

fn play(gateway: &Gateway, request: &Request, next: Move, tally: &mut Tally) {
    let mut ticket = gateway.ask(request);
    let id = ticket.id();
    for _ in 0..fastrand::u8(..3) {
        thread::yield_now();
    }
    match next {
        Move::Approve => tally.approved.extend(gateway.queue.answer(id, Answer::Approve, "test").map(|_| id)),
        Move::Deny => drop(gateway.queue.answer(id, DENY, "test")),
        Move::Cancel => ticket.cancel(),
        Move::Retry => {
            if let Some(Outcome::Approved(approval)) = outcome_now(&mut ticket) {
                assert!(approval.covers(request));
                tally.ran.push(approval.id);
            }
        }
    }
}

#[tokio::test]
async fn no_call_runs_twice_or_unapproved() {
    let gateway = Gateway::start();
    let runtime = tokio::runtime::Handle::current();
    let barrier = Barrier::new(4);
    let player = || {
        let _timers = runtime.enter();
        let mut tally = Tally::default();
        for round in 0..ROUNDS {
            let request = write(&format!("/data/{}", round % 8), "");
            let mut moves = [Move::Approve, Move::Deny, Move::Cancel, Move::Retry];
            fastrand::shuffle(&mut moves);
            barrier.wait();
            moves.into_iter().take(2).for_each(|next| play(&gateway, &request, next, &mut tally));
        }
        tally
    };
    let tallies =
        thread::scope(|scope| [(); 4].map(|()| scope.spawn(player)).map(|player| player.join().unwrap()));

    let approved: HashSet<_> = tallies.iter().flat_map(|tally| &tally.approved).collect();
    let ran: Vec<_> = tallies.iter().flat_map(|tally| &tally.ran).collect();
    assert!(ran.iter().all(|id| approved.contains(id)), "a call ran unapproved");
    assert_eq!(ran.iter().collect::<HashSet<_>>().len(), ran.len(), "an approval was spent twice");

    let mut stories = HashMap::<_, String>::new();
    for line in gateway.lines() {
        *stories.entry(line["id"].to_string()).or_default() +=
            &format!(" {}", line["event"].as_str().unwrap());
    }
    let count = |story: &str| stories.values().filter(|told| told.trim() == story).count();
    assert_eq!(count("opened approved spent"), ran.len());
    let endings = ["approved spent", "approved withdrawn", "denied", "denied withdrawn", "withdrawn"];
    let ended = endings.map(|ending| count(&format!("opened {ending}")));
    assert!(ended.iter().all(|count| *count > 0), "some race never happened: {ended:?}");
    assert_eq!(ended.iter().sum::<usize>() + count("opened") + count("opened approved"), stories.len());
}
