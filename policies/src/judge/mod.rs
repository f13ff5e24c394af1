//! One request: resolved into canonical values, then decided from them.

pub(crate) mod call;
mod decide;
mod matching;
mod paths;
pub(crate) mod replay;
pub(crate) mod resolve;
mod tool;
pub mod trace;
mod urls;

use self::call::method_of;
use crate::{Judgement, Request, ResolvedValue, Resolver, ServerPolicy, Verdict};

impl ServerPolicy {
    /// Decides one request. Anything that goes wrong is a deny.
    pub fn judge(&self, request: &Request, resolver: &dyn Resolver) -> Judgement {
        self.variant_for(request).try_judge(request, resolver).unwrap_or_else(Judgement::from)
    }

    fn try_judge(&self, request: &Request, resolver: &dyn Resolver) -> Result<Judgement, Verdict> {
        let resolved = resolve::resolve(self, method_of(request)?, request, resolver)?;
        let (verdict, escalated) = decide::decide(&resolved.call)?;
        let items = resolved.call.items.into_iter().zip(escalated);
        let values = items.filter(|(item, _)| item.judged && item.role.is_resource());
        Ok(Judgement {
            verdict,
            values: values
                .map(|(item, escalated)| ResolvedValue { role: item.role, value: item.text, escalated })
                .collect(),
            arguments: resolved.arguments,
            uri: resolved.uri,
            sets_working_dir: resolved.sets_working_dir,
        })
    }
}
