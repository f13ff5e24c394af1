//! The name of a request that is not a tool call: a resource's URI, or a prompt's name.

use std::collections::HashSet;

use serde_json::Map;
use url::Url;

use super::outline::TargetOutline;
use super::reading::{SampleReader, SampleReading};
use super::space::VariableSpace;
use crate::Arguments;
use crate::analysis::classes::text::StringConditions;
use crate::analysis::logic::{FALSE, Formula, TRUE};
use crate::analysis::scope::TooLarge;
use crate::request::Method;
use crate::rules::pattern::Pattern;

/// A resource's URI names a file only if it starts with one of these.
const FILE_STARTS: [&str; 4] = ["file:///", "/", "~", "."];

#[derive(Default)]
pub(super) struct RequestName {
    /// The possible names, each with the condition that selects it. Exactly one condition holds.
    pub texts: Vec<(Formula, String)>,
    /// The spellings that `uri` conditions see.
    pub spellings: Vec<(Formula, String)>,
    /// How each policy reads the name: the condition, the policy's position, and the reading.
    pub readings: Vec<(Formula, usize, SampleReading)>,
    pub is_partial: bool,
}

impl RequestName {
    pub(super) fn new(
        space: &VariableSpace,
        outline: &TargetOutline,
        readers: &mut [SampleReader],
    ) -> Result<Self, TooLarge> {
        let (logic, target) = (&space.logic, outline.target);
        if target.is_tool() {
            return Ok(Self { texts: vec![(TRUE, target.tool.to_owned())], ..Self::default() });
        }
        let rules = outline.sides.iter().flat_map(|side| side.rules.values());
        let patterns: Vec<&Pattern> = rules.flat_map(|rule| rule.uris.iter().chain(&rule.tools)).collect();
        let answers = |text: &str| patterns.iter().map(|pattern| pattern.matches(text)).collect::<Vec<_>>();
        let mut language = StringConditions::default();
        patterns.iter().for_each(|pattern| language.add(pattern));
        let is_resource = target.method == Method::ReadResource;
        language.prefixes.extend(FILE_STARTS.iter().filter(|_| is_resource).map(|start| (*start).to_owned()));
        let classes = language.samples(space.analysis)?;
        space.analysis.budget.spend(classes.texts.len() * patterns.len())?;

        let mut candidates = vec![match target.method {
            Method::ReadResource => "other://resource".to_owned(),
            Method::GetPrompt => "other".to_owned(),
            _ => target.method_name.to_owned(),
        }];
        if is_resource {
            let paths = &space.analysis.paths()?.texts;
            candidates
                .extend(paths.iter().filter_map(|path| Url::from_file_path(path).ok()).map(String::from));
        }
        let plain = candidates.len();
        candidates.extend(classes.texts.iter().cloned());
        if is_resource && !patterns.is_empty() {
            let files = candidates[1..plain].to_vec();
            candidates.extend(
                classes.texts.iter().flat_map(|text| files.iter().map(move |it| format!("{it}/{text}"))),
            );
            // A server may fold the scheme's case, so this is seen in two spellings.
            candidates.extend(
                classes
                    .texts
                    .iter()
                    .filter_map(|it| it.split_once(':'))
                    .map(|(scheme, rest)| format!("{}:{rest}", scheme.to_uppercase())),
            );
        }
        let (no_arguments, mut seen) = (Arguments::of(Map::new()), HashSet::new());
        let mut samples = Vec::new();
        for text in candidates {
            let (readings, mut spellings): (Vec<_>, Vec<_>) =
                readers.iter_mut().map(|reader| reader.read(&text, &no_arguments, None)).unzip();
            let spellings = spellings.swap_remove(0);
            let of_spellings: Vec<_> = spellings.iter().map(|it| answers(it)).collect();
            if seen.insert((answers(&text), of_spellings, readings.clone())) {
                samples.push((text, spellings, readings));
            }
        }

        // The samples miss some combinations of a URI's text, its other spelling and the file that it names. A
        // made-up URI covers those.
        let made_up = if is_resource && !patterns.is_empty() { space.made_up() } else { FALSE };
        let one_of = |count: usize, within: Formula| {
            let options = logic.choice(&(0..count as u32).collect::<Vec<_>>());
            options.into_iter().map(move |option| logic.and(within, option))
        };
        let mut name = Self { is_partial: classes.is_partial, ..Self::default() };
        for (case, (text, spellings, readings)) in one_of(samples.len(), logic.not(made_up)).zip(&samples) {
            name.texts.push((case, text.clone()));
            name.spellings.extend(spellings.iter().map(|spelling| (case, spelling.clone())));
            name.readings.extend(readings.iter().enumerate().map(|(side, it)| (case, side, it.clone())));
        }
        if made_up != FALSE {
            let any_text = || {
                one_of(classes.texts.len(), made_up).zip(classes.texts.iter().cloned()).collect::<Vec<_>>()
            };
            let (given, first, second) = (any_text(), any_text(), any_text());
            let files =
                first.iter().filter(|(_, text)| FILE_STARTS.iter().any(|start| text.starts_with(start)));
            let names_a_file = logic.any(files.map(|(case, _)| *case));
            // A file has one spelling.
            let second = second.into_iter().map(|(case, text)| (logic.without(case, names_a_file), text));
            name.spellings.extend(first.iter().cloned().chain(second));
            name.texts.extend(given);
            let mut seen = HashSet::new();
            let readings: Vec<_> = samples.iter().map(|it| &it.2).filter(|it| seen.insert(*it)).collect();
            for (case, readings) in one_of(readings.len(), names_a_file).zip(readings) {
                name.readings.extend(readings.iter().enumerate().map(|(side, it)| (case, side, it.clone())));
            }
        }
        Ok(name)
    }
}
