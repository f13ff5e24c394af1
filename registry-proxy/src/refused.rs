//! Why a request is not answered.

use hyper::StatusCode;
use jiff::Timestamp;

use crate::rules::Hold;
use crate::{Ecosystem, Event, Rule};

pub(crate) type Outcome<T> = Result<T, Refused>;

#[derive(Clone, Debug)]
pub(crate) struct Refused {
    pub(crate) status: StatusCode,
    pub(crate) rule: Rule,
    pub(crate) reason: String,
    pub(crate) until: Option<Timestamp>,
    /// It needs no log line: it has been logged already, or it is the registry's own "not found".
    pub(crate) is_quiet: bool,
}

impl Refused {
    pub(crate) fn new(status: StatusCode, rule: Rule, reason: impl Into<String>) -> Self {
        Self { status, rule, reason: reason.into(), until: None, is_quiet: false }
    }

    pub(crate) fn forbidden(rule: Rule, reason: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, rule, reason)
    }

    pub(crate) fn upstream(reason: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, Rule::Upstream, reason)
    }

    /// The refusal of a host that the sandbox may not reach. `cause` is a sentence that ends with that host.
    pub(crate) fn closed(ecosystem: Ecosystem, cause: &str) -> Self {
        let fix = format!("add that host to it, or the registry to packageInstall.registries.{ecosystem}");
        Self::forbidden(Rule::UnknownRequest, format!("{cause}, which is not in allowedDomains; {fix}"))
    }

    pub(crate) fn not_found() -> Self {
        Self::of_status(StatusCode::NOT_FOUND)
    }

    /// The registry's own text is not passed on: it may repeat the credential.
    pub(crate) fn of_status(status: StatusCode) -> Self {
        let answered = format!("the registry answered {status}");
        match status {
            StatusCode::NOT_FOUND | StatusCode::GONE => Self::new(status, Rule::Upstream, answered).quiet(),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                Self::forbidden(Rule::Upstream, format!("{answered}; check the gateway's credential for it"))
            }
            StatusCode::TOO_MANY_REQUESTS | StatusCode::UNAVAILABLE_FOR_LEGAL_REASONS => {
                Self::new(status, Rule::Upstream, answered)
            }
            _ => Self::upstream(answered),
        }
    }

    pub(crate) fn quiet(self) -> Self {
        Self { is_quiet: true, ..self }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self.status, StatusCode::NOT_FOUND | StatusCode::GONE)
    }

    /// The registry has no such package, or none that it will show us.
    pub(crate) fn is_withheld(&self) -> bool {
        self.is_not_found() || (self.rule, self.status) == (Rule::Upstream, StatusCode::FORBIDDEN)
    }

    /// The log line for this refusal, with the other fields taken from `about`.
    pub(crate) fn event(&self, about: Event) -> Event {
        let (rule, reason, until) = (self.rule, self.reason.clone(), self.until);
        Event { decision: crate::Decision::Deny, rule, reason, until, ..about }
    }
}

impl From<Hold> for Refused {
    fn from(hold: Hold) -> Self {
        Self { until: hold.until, ..Self::forbidden(hold.rule, hold.reason) }
    }
}
