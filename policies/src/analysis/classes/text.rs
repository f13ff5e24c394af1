//! Classes of strings under literals, globs and regexes.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::Analysis;
use super::automaton::{Dfa, DfaCursor, Expression, ExtraPatterns, Samples, cover};
use crate::analysis::scope::TooLarge;
use crate::roles::infer::{DELETING_VERBS, TREE_VERBS};
use crate::rules::pattern::{GLOB_CHARACTERS, Pattern};

/// Stands for any string that no rule names.
pub(crate) const OTHER: &str = "other";
/// How often a search is repeated because a sample turned out to be a name with a class of its own.
const MAX_RETRIES: usize = 16;

static TEXT: LazyLock<Dfa> = LazyLock::new(|| built_in("^(?s:.*)$"));
static VERBS: LazyLock<[Dfa; 2]> = LazyLock::new(|| [DELETING_VERBS, TREE_VERBS].map(says_one_of));

pub(super) fn built_in(regex: &str) -> Dfa {
    Dfa::new(regex, false).expect("the built-in regexes are small")
}

/// The regex form of `infer::tool_says`: a word ends at anything but a letter, and where lower case turns upper.
fn says_one_of(verbs: &[&str]) -> Dfa {
    let spellings = verbs.iter().flat_map(|verb| {
        (0..=verb.len()).map(move |capitals| {
            let before = if capitals == 0 { "[^a-zA-Z]" } else { "[^A-Z]" };
            let after = if capitals == verb.len() { "[^a-zA-Z]" } else { "[^a-z]" };
            format!("(^|{before}){}{}($|{after})", verb[..capitals].to_uppercase(), &verb[capitals..])
        })
    });
    Dfa::new(&format!("(?-u){}", spellings.collect::<Vec<_>>().join("|")), true).expect("the verbs are few")
}

impl Expression {
    /// The same regex with ASCII word boundaries, since a Unicode `\b` has no automaton. It proves nothing about the
    /// original, but gives likely examples.
    fn with_ascii_boundaries(&self) -> Option<Self> {
        let regex = self.regex.replace(r"\b", r"(?-u:\b)");
        (!self.is_glob && regex != self.regex && !self.regex.contains(r"\\b"))
            .then_some(Self { regex, is_glob: false })
    }
}

/// All that some conditions ask of one string.
#[derive(Debug, Default)]
pub(crate) struct StringConditions {
    pub literals: BTreeSet<String>,
    pub prefixes: BTreeSet<String>,
    expressions: BTreeSet<Expression>,
    /// Matches of the globs that read better than the shortest ones.
    examples: Vec<String>,
}

impl StringConditions {
    pub(crate) fn add(&mut self, pattern: &Pattern) {
        match pattern {
            Pattern::Exact(text) => _ = self.literals.insert(text.clone()),
            Pattern::Prefix(text) => _ = self.prefixes.insert(text.clone()),
            Pattern::Glob(matcher) => {
                self.expressions.insert(Expression { regex: matcher.glob().regex().into(), is_glob: true });
                self.examples.extend(example_of(matcher.glob().glob(), OTHER));
            }
        }
    }

    pub(crate) fn add_regex(&mut self, regex: &str) {
        self.expressions.insert(Expression { regex: regex.into(), is_glob: false });
    }

    pub(crate) fn has_patterns(&self) -> bool {
        !self.prefixes.is_empty() || !self.expressions.is_empty()
    }

    pub(crate) fn samples(&self, analysis: &Analysis) -> Result<Samples, TooLarge> {
        self.samples_with(analysis, ExtraPatterns::NONE.variants, || ExtraPatterns::NONE.machines)
    }

    /// Inference also reads a tool's name, for words such as `delete` and `move`.
    pub(crate) fn tool_names(&self, analysis: &Analysis) -> Result<Samples, TooLarge> {
        let variants = |name: &str| {
            let around = |verb| [format!("{name}_{verb}"), format!("{verb}_{name}")];
            [name.to_owned()]
                .into_iter()
                .chain(["delete", "move", "move_delete"].into_iter().flat_map(around))
                .collect()
        };
        self.samples_with(analysis, variants, || VERBS.iter().map(|dfa| dfa.after("")).collect())
    }

    fn samples_with(
        &self,
        analysis: &Analysis,
        variants: fn(&str) -> Vec<String>,
        extras: fn() -> Vec<DfaCursor<'static>>,
    ) -> Result<Samples, TooLarge> {
        analysis.budget.spend(self.prefixes.len().pow(2) / 16 + self.literals.len())?;
        let starts = [""].into_iter().chain(self.prefixes.iter().map(String::as_str));
        let seeds = starts.map(|start| self.only_starting_with(start)).chain(self.examples.iter().cloned());
        let mut texts: Vec<_> =
            self.literals.iter().cloned().chain(seeds.flat_map(|it| variants(&it))).collect();
        if self.expressions.is_empty() {
            return Ok(Samples { texts, is_partial: false });
        }
        let prefixes = self.prefixes.iter().map(|start| format!("^{}", regex::escape(start)));
        let prefixes = prefixes.map(|regex| Expression { regex, is_glob: false });
        let likenesses = self.expressions.iter().filter_map(Expression::with_ascii_boundaries);
        let expressions = self.expressions.iter().cloned().chain(prefixes).chain(likenesses);
        let dfas = expressions.map(|it| analysis.automaton(&it));
        let dfas = dfas.collect::<Result<Vec<_>, _>>()?;
        let machines: Vec<_> = [&*TEXT].into_iter().chain(dfas.iter().flatten().map(|dfa| &**dfa)).collect();
        let machines: Vec<_> = machines.into_iter().map(|dfa| dfa.after("")).collect();
        let is_literal =
            |text: &str| self.literals.contains(text).then(|| format!("^{}$", regex::escape(text)));
        let found =
            avoiding(analysis, &machines, &ExtraPatterns { machines: extras(), variants }, is_literal)?;
        texts.extend(found.texts);
        Ok(Samples { texts, is_partial: found.is_partial || dfas.iter().any(Option::is_none) })
    }

    /// A string that has the prefix `start`, has none of the longer prefixes, and is not one of the literals.
    fn only_starting_with(&self, start: &str) -> String {
        let endings =
            [OTHER.to_owned()].into_iter().chain(('a'..=char::MAX).map(|letter| format!("{letter}x")));
        let mut texts = endings.map(|ending| format!("{start}{ending}"));
        let is_longer = |prefix: &&String| prefix.len() > start.len();
        let is_taken = |text: &String| {
            self.literals.contains(text)
                || self.prefixes.iter().filter(is_longer).any(|it| text.starts_with(it))
        };
        texts.find(|text| !is_taken(text)).unwrap_or_default()
    }
}

/// Repeats the search until `taken` rejects no sample. For each that it rejects, it gives a regex that the next
/// search tells apart.
pub(super) fn avoiding(
    analysis: &Analysis,
    machines: &[DfaCursor],
    extras: &ExtraPatterns,
    taken: impl Fn(&str) -> Option<String>,
) -> Result<Samples, TooLarge> {
    let mut avoided = BTreeSet::<String>::new();
    for retry in 0.. {
        let regex = avoided.iter().map(String::as_str).collect::<Vec<_>>().join("|");
        let dfa =
            if retry == 0 { None } else { analysis.automaton(&Expression { regex, is_glob: false })? };
        let all: Vec<_> = machines.iter().copied().chain(dfa.iter().map(|dfa| dfa.after(""))).collect();
        let mut found = cover(&all, extras, &analysis.budget)?;
        let before = avoided.len();
        avoided.extend(found.texts.iter().filter_map(|text| taken(text)));
        found.is_partial |= retry == MAX_RETRIES || (retry > 0 && dfa.is_none());
        if avoided.len() == before || found.is_partial {
            return Ok(found);
        }
    }
    unreachable!("the last retry is partial")
}

pub(super) fn example_of(glob: &str, filler: &str) -> Option<String> {
    Some(glob.replace("**/", "").replace("**", "*").replace('*', filler))
        .filter(|it| !it.contains(GLOB_CHARACTERS))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::roles::infer::takes_trees;

    #[test]
    fn the_verb_automaton_agrees_with_inference() {
        let parts = ["", "mv", "Mv", "MV", "mV", "a", "A", "_", "é"];
        for name in
            parts.iter().flat_map(|a| parts.iter().flat_map(move |b| parts.map(|c| format!("{a}{b}{c}"))))
        {
            assert_eq!(VERBS[1].after("").accepts(&name), takes_trees(&name), "{name}");
        }
    }
}
