//! The questions that a legacy server has open during one call.

use futures_util::StreamExt;
use futures_util::future::{AbortHandle, Abortable, BoxFuture};
use futures_util::stream::FuturesUnordered;
use ic_mcp::server_edge::QUESTION_BURST;
use ic_mcp::wire::{Id, Request};
use tokio::time::{Instant, sleep_until};

use crate::questions::Asker;
use crate::stop::Outcome;

const MAX_OPEN: usize = 16;

type Answers = Vec<(Id, Outcome)>;

pub(crate) struct OpenQuestions<'a> {
    asker: &'a Asker<'a>,
    /// A modern client takes one round at a time, so these wait to share the next. Each has its due time.
    gathered: Vec<(Id, Request, Instant)>,
    rounds: FuturesUnordered<Abortable<BoxFuture<'a, Answers>>>,
    /// Each question in `rounds`, with the way to end its round.
    asked: Vec<(Id, AbortHandle)>,
}

impl<'a> OpenQuestions<'a> {
    pub(crate) fn new(asker: &'a Asker<'a>) -> Self {
        Self { asker, gathered: Vec::new(), rounds: FuturesUnordered::new(), asked: Vec::new() }
    }

    pub(crate) fn is_open(&self) -> bool {
        !(self.gathered.is_empty() && self.rounds.is_empty())
    }

    pub(crate) fn is_full(&self) -> bool {
        self.gathered.len() + self.asked.len() >= MAX_OPEN
    }

    pub(crate) fn add(&mut self, id: Id, question: Request) {
        let caller = self.asker.caller;
        let reaches_client = caller.capabilities().missing_for(&question.method, &question.params).is_none();
        if caller.revision().is_modern() && reaches_client {
            self.gathered.push((id, question, Instant::now() + QUESTION_BURST));
        } else {
            self.begin_round(vec![(id, question)]);
        }
    }

    /// A modern client that has been asked holds no request on which it could be told, so its round runs on.
    pub(crate) fn withdraw(&mut self, id: &Id) {
        self.gathered.retain(|(gathered, ..)| gathered != id);
        if !self.asker.caller.revision().is_modern() {
            self.asked.extract_if(.., |(asked, _)| asked == id).for_each(|(_, round)| round.abort());
        }
    }

    /// The answers of the next round to end; none if it was withdrawn. Nothing is lost if this is dropped.
    pub(crate) async fn answers(&mut self) -> Answers {
        if let Some((.., due)) = self.gathered.first().filter(|_| self.rounds.is_empty()) {
            sleep_until(*due).await;
            let round = self.gathered.drain(..).map(|(id, question, _)| (id, question)).collect();
            self.begin_round(round);
        }
        let answers = self.rounds.next().await.and_then(Result::ok).unwrap_or_default();
        self.asked.retain(|(asked, _)| answers.iter().all(|(answered, _)| answered != asked));
        answers
    }

    fn begin_round(&mut self, questions: Vec<(Id, Request)>) {
        let (handle, registration) = AbortHandle::new_pair();
        self.asked.extend(questions.iter().map(|(id, _)| (id.clone(), handle.clone())));
        self.rounds.push(Abortable::new(Box::pin(self.asker.ask_each(questions)), registration));
    }
}
