//! The hook through which the gateway decides and records each connection.

use crate::intercept::Interception;
use crate::{DialError, HostRules, Opening, Target};

/// The judge of one sandbox's connections.
pub trait Gate: Send + Sync + 'static {
    /// Decides and records. Nothing is resolved or dialled until this returns a permit.
    ///
    /// It may wait for a person. The future is dropped if the client hangs up first.
    fn admit(&self, target: &Target) -> impl Future<Output = Result<Permit, Refusal>> + Send;

    /// Asked once a client has begun to speak on a tunnel, and before any of it is passed on.
    fn divert(&self, _opening: &Opening) -> impl Future<Output = Option<Diversion>> + Send {
        async { None }
    }

    /// An admitted target was not reached. [`DialError::Refused`] means that its address was not allowed.
    fn dial_failed(&self, target: &Target, error: &DialError);

    /// A handshake or a request on an intercepted connection was refused. `reason` holds no secret.
    fn request_refused(&self, _target: &Target, _reason: &str) {}
}

/// Leave to reach one target: by a tunnel, or through an interceptor if [`crate::Interceptors`] made it.
#[derive(Debug)]
pub struct Permit(pub(crate) Route);

#[derive(Debug)]
pub(crate) enum Route {
    Tunnel(HostRules),
    Intercept(Interception),
}

impl Permit {
    /// The rules still judge each address of the target: it must be public or written in them, and not denied.
    pub fn under(rules: &HostRules) -> Self {
        Self(Route::Tunnel(rules.clone()))
    }
}

/// Hands a connection that would have been tunnelled to an interceptor. [`crate::Interceptors`] makes it.
pub struct Diversion(pub(crate) Interception);

/// The client is shown `reason`.
#[derive(Debug)]
pub struct Refusal {
    pub reason: String,
}
