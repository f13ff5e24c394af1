//! Exact comparison of JSON numbers, from their spelling.

use std::cmp::Ordering;
use std::fmt;

/// `0.digits` times ten to the `exponent`, with no zero at either end of `digits`. Zero has no digits.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Decimal {
    sign: i8,
    exponent: i64,
    digits: String,
}

impl Decimal {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        if whole.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let significant = all.trim_start_matches('0');
        let exponent = i64::from(exponent.parse::<i32>().ok()?) + i64::try_from(significant.len()).ok()?
            - i64::try_from(fraction.len()).ok()?;
        Some(match significant.trim_end_matches('0') {
            "" => Self { sign: 0, exponent: 0, digits: String::new() },
            digits => Self { sign, exponent, digits: digits.to_owned() },
        })
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.sign == 0
    }
}

/// An integer of up to 40 digits is written out.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, digits) = (if self.sign < 0 { "-" } else { "" }, &self.digits);
        match usize::try_from(self.exponent) {
            _ if self.is_zero() => f.write_str("0"),
            Ok(width) if (digits.len()..=40).contains(&width) => write!(f, "{sign}{digits:0<width$}"),
            _ => write!(f, "{sign}0.{digits}e{}", self.exponent),
        }
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let magnitude = (self.exponent, &self.digits).cmp(&(other.exponent, &other.digits));
        self.sign.cmp(&other.sign).then(if self.sign < 0 { magnitude.reverse() } else { magnitude })
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
