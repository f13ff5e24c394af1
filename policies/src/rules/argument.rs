//! `args` conditions: tests on the value at a JSON Pointer.

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::pattern::Pattern;
use crate::many::{Many, present};
use crate::values::arguments::{member, raw_elements, raw_members};
use crate::values::number::Decimal;
use crate::verdict::Match;
use crate::{Arguments, Verdict};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Operators {
    #[serde(deserialize_with = "present")]
    equals: Option<Value>,
    #[serde(rename = "in", deserialize_with = "present")]
    one_of: Option<Vec<Value>>,
    #[serde(deserialize_with = "present")]
    glob: Option<Many<Pattern>>,
    #[serde(deserialize_with = "present")]
    regex: Option<String>,
    #[serde(deserialize_with = "present")]
    min: Option<Value>,
    #[serde(deserialize_with = "present")]
    max: Option<Value>,
    #[serde(deserialize_with = "present")]
    is: Option<ValueState>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "State")]
pub(crate) enum ValueState {
    Present,
    Absent,
    Truthy,
    Falsy,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Literal {
    Number(Decimal),
    Other(Value),
}

#[derive(Debug, Clone)]
pub(crate) enum Operator {
    Equals(Literal),
    In(Vec<Literal>),
    Glob(Vec<Pattern>),
    Regex(Regex),
    Min(Decimal),
    Max(Decimal),
    Is(ValueState),
}

#[derive(Debug, Clone)]
pub(crate) struct ArgumentTest {
    /// Never empty.
    pub pointer: Vec<String>,
    pub operators: Vec<Operator>,
    /// Whether `in`, `glob` and `regex` test each string of an array.
    looks_into_arrays: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum BadArgumentTest {
    #[error("`{0}` is not a JSON Pointer; write `/{0}`")]
    Pointer(String),
    #[error("`min` and `max` take a number, and {0} is not one")]
    Bound(Value),
    #[error("`min` is above `max`, so this can never match")]
    EmptyRange,
    #[error("an empty list can never match")]
    EmptyList,
    #[error("invalid regex: {}", .0.to_string().lines().last().unwrap_or_default())]
    Regex(#[from] regex::Error),
    #[error("one of equals, in, glob, regex, min, max or is is needed")]
    NoOperator,
    #[error("an absent value can never pass another test")]
    AbsentAndMore,
}

/// A value, with its spelling if the test compares numbers.
#[derive(Clone, Copy)]
struct Found<'a> {
    value: &'a Value,
    raw: Option<&'a str>,
}

impl ArgumentTest {
    pub(crate) fn new(pointer: &str, operators: Operators) -> Result<Self, BadArgumentTest> {
        let Some(steps) = pointer.strip_prefix('/') else {
            return Err(BadArgumentTest::Pointer(pointer.to_owned()));
        };
        let pointer = steps.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
        Ok(Self { pointer, operators: operators.compile()?, looks_into_arrays: true })
    }

    pub(crate) fn of_scalar(name: String, operators: Operators) -> Result<Self, BadArgumentTest> {
        Ok(Self { pointer: vec![name], operators: operators.compile()?, looks_into_arrays: false })
    }

    pub(crate) fn matches(&self, arguments: &Arguments) -> Result<Match, Verdict> {
        let value = arguments.value();
        // Finding a spelling means parsing again, so it is done only for a number that needs it.
        let inexact = reaches_float(value, &self.pointer);
        self.descend(Some(Found { value, raw: inexact.then(|| arguments.raw()) }), &self.pointer)
    }

    /// Matches a value that the first `depth` steps of the pointer lead to.
    pub(crate) fn level_at(&self, value: Option<&Value>, depth: usize) -> Match {
        let steps = &self.pointer[depth..];
        let raw = value.filter(|value| reaches_float(value, steps)).map(Value::to_string);
        self.descend(value.map(|value| Found { value, raw: raw.as_deref() }), steps).unwrap_or(Match::Partly)
    }

    pub(crate) fn looks_into(&self, operator: &Operator) -> bool {
        self.looks_into_arrays && matches!(operator, Operator::In(_) | Operator::Glob(_) | Operator::Regex(_))
    }

    /// Equal for tests that were written alike.
    pub(crate) fn meaning(&self) -> String {
        format!("{self:?}")
    }

    fn descend(&self, found: Option<Found>, steps: &[String]) -> Result<Match, Verdict> {
        let (Some(Found { value, raw }), [step, rest @ ..]) = (found, steps) else {
            let levels = self.operators.iter().map(|operator| self.apply(operator, found));
            return Ok(levels.min().unwrap_or(Match::No));
        };
        match value {
            Value::Object(members) => {
                let raw = raw.and_then(|raw| Some(raw_members(raw)?.get(step)?.get()));
                self.descend(member(members, step)?.map(|value| Found { value, raw }), rest)
            }
            Value::Array(elements) => {
                let spellings = raw.and_then(raw_elements).unwrap_or_default();
                let element = |index: usize| {
                    let raw = spellings.get(index).map(|raw| raw.get());
                    self.descend(elements.get(index).map(|value| Found { value, raw }), rest)
                };
                match step.parse() {
                    Ok(index) => element(index),
                    Err(_) if step == "*" => {
                        Ok(Match::of_all((0..elements.len()).map(element).collect::<Result<Vec<_>, _>>()?))
                    }
                    Err(_) => Ok(Match::Partly),
                }
            }
            Value::Null => self.descend(None, rest),
            _ => Ok(Match::Partly),
        }
    }

    fn apply(&self, operator: &Operator, found: Option<Found>) -> Match {
        match (operator, found) {
            (Operator::Is(state), None) => matches!(state, ValueState::Absent | ValueState::Falsy).into(),
            (_, None) => Match::No,
            (_, Some(Found { value: Value::Array(all), .. }))
                if self.looks_into(operator) && all.iter().all(Value::is_string) =>
            {
                Match::of_all(all.iter().map(|value| operator.level_of(value)))
            }
            (_, Some(found)) => operator.level(found),
        }
    }
}

impl Found<'_> {
    fn number(self) -> Option<Decimal> {
        let number = self.value.as_number()?;
        if number.is_f64() { Decimal::parse(self.raw?) } else { Decimal::parse(&number.to_string()) }
    }

    /// `None` if the types differ.
    fn equals(self, literal: &Literal) -> Option<bool> {
        match literal {
            Literal::Number(wanted) => Some(self.number()? == *wanted),
            Literal::Other(wanted) => (std::mem::discriminant(wanted) == std::mem::discriminant(self.value))
                .then(|| wanted == self.value),
        }
    }

    fn is_falsy(self) -> bool {
        match self.value {
            Value::Null | Value::Bool(false) => true,
            Value::String(text) => text.is_empty(),
            _ => self.number().is_some_and(|number| number.is_zero()),
        }
    }
}

impl Operator {
    /// Applies the operator to a value. A fraction never matches fully here, because its exact spelling is not at
    /// hand.
    pub(crate) fn level_of(&self, value: &Value) -> Match {
        self.level(Found { value, raw: None })
    }

    fn level(&self, found: Found) -> Match {
        let text = found.value.as_str();
        let holds = match self {
            Self::Equals(literal) => found.equals(literal),
            Self::In(literals) => literals.iter().filter_map(|literal| found.equals(literal)).max(),
            Self::Glob(patterns) => text.map(|text| patterns.iter().any(|pattern| pattern.matches(text))),
            Self::Regex(regex) => text.map(|text| regex.is_match(text)),
            Self::Min(min) => found.number().map(|number| number >= *min),
            Self::Max(max) => found.number().map(|number| number <= *max),
            Self::Is(ValueState::Present) => Some(!found.value.is_null()),
            Self::Is(ValueState::Absent) => Some(found.value.is_null()),
            Self::Is(ValueState::Truthy) => Some(!found.is_falsy()),
            Self::Is(ValueState::Falsy) => Some(found.is_falsy()),
        };
        holds.map_or(Match::Partly, Match::from)
    }
}

impl Operators {
    fn compile(self) -> Result<Vec<Operator>, BadArgumentTest> {
        let (min, max) = (self.min.map(bound).transpose()?, self.max.map(bound).transpose()?);
        if min.as_ref().zip(max.as_ref()).is_some_and(|(min, max)| min > max) {
            return Err(BadArgumentTest::EmptyRange);
        }
        if self.one_of.as_ref().is_some_and(Vec::is_empty)
            || self.glob.as_ref().is_some_and(|it| it.0.is_empty())
        {
            return Err(BadArgumentTest::EmptyList);
        }
        let regex = self.regex.map(|text| Regex::new(&text)).transpose()?;
        let operators = [
            self.equals.map(literal).map(Operator::Equals),
            self.one_of.map(|values| Operator::In(values.into_iter().map(literal).collect())),
            self.glob.map(|Many(patterns)| Operator::Glob(patterns)),
            regex.map(Operator::Regex),
            min.map(Operator::Min),
            max.map(Operator::Max),
            self.is.map(Operator::Is),
        ];
        match operators.into_iter().flatten().collect::<Vec<_>>() {
            none if none.is_empty() => Err(BadArgumentTest::NoOperator),
            several if several.len() > 1 && self.is == Some(ValueState::Absent) => {
                Err(BadArgumentTest::AbsentAndMore)
            }
            operators => Ok(operators),
        }
    }
}

fn reaches_float(value: &Value, steps: &[String]) -> bool {
    match (value, steps) {
        (_, []) => value.is_f64(),
        (Value::Object(members), [key, rest @ ..]) => {
            members.get(key).is_some_and(|it| reaches_float(it, rest))
        }
        (Value::Array(elements), [_, rest @ ..]) => elements.iter().any(|it| reaches_float(it, rest)),
        _ => false,
    }
}

fn literal(value: Value) -> Literal {
    let number = value.as_number().and_then(|number| Decimal::parse(&number.to_string()));
    number.map_or(Literal::Other(value), Literal::Number)
}

/// A bound may be quoted, which keeps digits that the file's parser would round away.
fn bound(value: Value) -> Result<Decimal, BadArgumentTest> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Decimal::parse(&text).ok_or(BadArgumentTest::Bound(value))
}
