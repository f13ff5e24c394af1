//! Finds payment card numbers and US social security numbers.

use super::found::{Found, Mask, is_word_break, run_length};

/// The length of `123-45-6789`. Looking at one byte in this many cannot miss a number.
const SHORTEST: usize = 11;

/// The lengths of the digit groups in which cards are printed, longest first.
const CARD_LAYOUTS: [&[usize]; 6] =
    [&[4, 4, 4, 4, 3], &[4, 4, 4, 4], &[4, 6, 5], &[4, 4, 4, 3], &[4, 6, 4], &[4, 4, 4, 1]];

pub(super) fn find(text: &[u8], finds: &mut Vec<Found>) {
    let is_digit = |at: usize| text.get(at).is_some_and(u8::is_ascii_digit);
    let in_number = |at: usize| {
        is_digit(at) || (at > 0 && is_digit(at + 1) && matches!(text[at], b' ' | b'-') && is_digit(at - 1))
    };
    let mut probe = SHORTEST - 1;
    while probe < text.len() {
        if in_number(probe) {
            let start = (0..probe).rfind(|at| !in_number(*at)).map_or(0, |at| at + 1);
            probe = (probe..text.len()).find(|at| !in_number(*at)).unwrap_or(text.len());
            find_in_groups(text, start, probe, finds);
        }
        probe += SHORTEST;
    }
}

/// Tries each group of digits in `text[at..end]` as the start of a number.
fn find_in_groups(text: &[u8], mut at: usize, end: usize, finds: &mut Vec<Found>) {
    while at + SHORTEST <= end {
        let found = if stands_apart_from(&text[..at]) { number(&text[at..]) } else { None };
        finds.extend(found.map(|(length, mask)| Found { range: at..at + length, mask }));
        at += found.map_or_else(|| digit_count(&text[at..]), |(length, _)| length) + 1;
    }
}

/// Digits that continue a UUID, a hash or a decimal fraction are not a number of their own.
fn stands_apart_from(before: &[u8]) -> bool {
    match before {
        [.., digit, b'.' | b'-'] if digit.is_ascii_digit() => false,
        [.., a, b, c, d, b'-'] if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) => false,
        _ => is_word_break(before),
    }
}

fn ends_a_number(after: &[u8]) -> bool {
    match after {
        [b'-', next, ..] => !next.is_ascii_hexdigit(),
        [next, ..] => !next.is_ascii_alphanumeric(),
        [] => true,
    }
}

fn number(text: &[u8]) -> Option<(usize, Mask)> {
    let card = |length: usize| is_card(&text[..length]).then_some((length, Mask::Card));
    match digit_count(text) {
        3 => grouped(text, &[3, 2, 4])
            .filter(|length| is_social_security(&text[..*length]))
            .map(|length| (length, Mask::SocialSecurity)),
        4 => CARD_LAYOUTS.iter().find_map(|layout| card(grouped(text, layout)?)),
        digits @ 13..=19 => card(grouped(text, &[digits])?),
        _ => None,
    }
}

/// The length of the number at the start of `text`, if it has these groups with one kind of separator.
fn grouped(text: &[u8], layout: &[usize]) -> Option<usize> {
    let separator = text.get(layout[0]).filter(|byte| matches!(byte, b' ' | b'-'));
    let mut length = layout[0];
    for digits in &layout[1..] {
        if text.get(length)? != separator? || digit_count(&text[length + 1..]) != *digits {
            return None;
        }
        length += 1 + digits;
    }
    ends_a_number(&text[length..]).then_some(length)
}

fn digit_count(text: &[u8]) -> usize {
    run_length(text, |byte| byte.is_ascii_digit())
}

/// One number in ten passes Luhn, so the issuer's prefix must fit too. That spares dates and epoch times.
fn is_card(number: &[u8]) -> bool {
    let digits =
        number.iter().rev().filter(|byte| byte.is_ascii_digit()).map(|byte| usize::from(byte - b'0'));
    let sum: usize =
        digits.enumerate().map(|(place, digit)| digit << (place % 2)).map(|n| n / 10 + n % 10).sum();
    matches!(number, [b'3'..=b'6', ..] | [b'2', b'2'..=b'7', ..]) && sum.is_multiple_of(10)
}

fn is_social_security(number: &[u8]) -> bool {
    let (area, group, serial) = (&number[..3], &number[4..6], &number[7..]);
    !matches!(area, b"000" | b"666" | [b'9', ..]) && group != b"00" && serial != b"0000"
}
