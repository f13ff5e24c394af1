//! Classes of numbers: each bound, and each stretch between two of them.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Number, Value};

use crate::values::number::Decimal;

/// The samples, and whether a stretch has none because it is too narrow or too far out for a JSON value here.
pub(crate) fn samples(bounds: &BTreeSet<Decimal>) -> (Vec<Value>, bool) {
    let sorted: Vec<_> = bounds.iter().collect();
    let floats: Vec<f64> = sorted.iter().filter_map(|bound| bound.to_string().parse().ok()).collect();
    let mut numbers = Vec::new();
    for (bound, float) in sorted.iter().zip(&floats) {
        let whole = bound.to_string().parse().unwrap_or(*float as i128);
        let near = [whole, whole.saturating_add(1), whole.saturating_sub(1)];
        numbers.extend(near.into_iter().filter_map(Number::from_i128));
    }
    let between = floats.windows(2).map(|pair| pair[0].midpoint(pair[1]));
    let beyond = floats.iter().map(|float| 2.0 * float);
    numbers.extend(floats.iter().copied().chain(between).chain(beyond).filter_map(Number::from_f64));
    // A witness reads better with a positive number than with zero or less.
    numbers.sort_by_key(|number| number.as_f64().is_some_and(|float| float <= 0.0));

    let mut stretches = HashSet::new();
    numbers.retain(|number| {
        Decimal::parse(&number.to_string()).is_some_and(|it| stretches.insert(sorted.binary_search(&&it)))
    });
    let is_partial = stretches.len() < 2 * sorted.len() + 1;
    (numbers.into_iter().map(Value::Number).collect(), is_partial)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(bounds: &[&str]) -> (String, bool) {
        let (values, is_partial) = samples(&bounds.iter().map(|it| Decimal::parse(it).unwrap()).collect());
        (Value::from(values).to_string(), is_partial)
    }

    #[test]
    fn covers_each_bound_and_gap_or_says_so() {
        assert_eq!(of(&["0", "50", "51"]), ("[1,50,51,52,50.5,0,-1]".into(), false));
        assert!(!of(&["-0.25", "0", "0.001", "1e30"]).1);
        assert!(!of(&["0", "9007199254740993"]).1);
        assert!(of(&["1", "1.00000000000000000001"]).1);
    }
}
