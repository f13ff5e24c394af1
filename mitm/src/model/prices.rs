//! The price table: the user's entries first, then the built-in ones.

use ic_base::{Document, Format, Problem};
use serde::Deserialize;

use super::provider::{check_version, matches};
use super::usage::Usage;

#[derive(Debug, Clone)]
pub struct Prices(Vec<Price>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PricesFile {
    #[serde(rename = "version")]
    _version: u32,
    prices: Vec<Price>,
}

/// US dollars for a million tokens.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Price {
    model: String,
    input: f64,
    output: f64,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
}

impl Prices {
    pub fn load(own: Option<&Document>) -> Result<Self, Problem> {
        let built_in = Document::parse("prices.yaml", include_str!("prices.yaml"), Format::Yaml)?;
        let mut all = Vec::new();
        for document in own.into_iter().chain([&built_in]) {
            check_version(document)?;
            for (index, price) in document.deserialize::<PricesFile>()?.prices.into_iter().enumerate() {
                let rates = [Some(price.input), Some(price.output), price.cache_read, price.cache_write];
                if rates.into_iter().flatten().any(|rate| rate < 0.0) {
                    let (at, fix) = (["prices", &index.to_string()], "write dollars for a million tokens");
                    return Err(document.problem_at(&at, "a price is below zero", fix));
                }
                all.push(price);
            }
        }
        Ok(Self(all))
    }

    /// The built-in table ends with an entry for every other model.
    pub(super) fn cost_usd(&self, model: &str, usage: &Usage) -> f64 {
        // OpenRouter puts the maker in front of the name.
        let bare = model.rsplit('/').next().unwrap_or(model);
        let price = self.0.iter().find(|price| matches(&price.model, model) || matches(&price.model, bare));
        let (Some(price), None) = (price, usage.billed_usd) else { return usage.billed_usd.unwrap_or(0.0) };
        let long_write = usage.long_cache_write.min(usage.tokens.cache_write);
        let parts = [
            (usage.tokens.input, price.input),
            (usage.tokens.output, price.output),
            (usage.tokens.cache_read, price.cache_read.unwrap_or(price.input / 10.0)),
            (usage.tokens.cache_write - long_write, price.cache_write.unwrap_or(price.input * 1.25)),
            (long_write, price.input * 2.0),
        ];
        parts.into_iter().map(|(tokens, rate)| tokens as f64 * rate).sum::<f64>() / 1e6
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::TokenCounts;

    #[test]
    fn the_users_entry_wins_and_an_unknown_model_has_the_fallback() {
        let own = "version: 1\nprices: [{model: 'GPT-5', input: 1, output: 2, cacheRead: 0}]";
        let prices = Prices::load(Some(&Document::parse("own", own, Format::Yaml).unwrap())).unwrap();
        let tokens =
            TokenCounts { input: 1_000_000, output: 1_000_000, cache_read: 1_000_000, cache_write: 0 };
        let usage = Usage { tokens, ..Usage::default() };
        for (model, want) in [
            ("gpt-5", 3.0),
            ("gpt-5-pro-2025-10-06", 136.5),
            ("anthropic/claude-haiku-4.5", 6.1),
            ("claude-opus-4-1-20250805", 91.5),
            ("never-heard-of", 18.3),
        ] {
            assert!((prices.cost_usd(model, &usage) - want).abs() < 1e-9, "{model}");
        }
        assert_eq!(prices.cost_usd("gpt-5", &Usage { billed_usd: Some(0.5), ..usage }), 0.5);
    }

    #[test]
    fn no_built_in_entry_is_hidden_by_an_earlier_one() {
        let Prices(all) = Prices::load(None).unwrap();
        for (index, price) in all.iter().enumerate() {
            let example = price.model.replace('*', "").replace('?', "-");
            assert_eq!(all.iter().position(|it| matches(&it.model, &example)), Some(index), "{example}");
        }
    }
}
