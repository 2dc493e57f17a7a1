//! JSON's numbers. Times never pass through a float, which is 250 ns coarse at epoch microseconds.

use planedb_schema::Value;

/// Far beyond any real time, and small enough to multiply into picoseconds.
const LARGEST_NS: i128 = 10_i128.pow(33);

/// An integer if it is written as one and fits, else a float.
#[inline(always)]
pub(in crate::formats) fn parse(text: &[u8]) -> Option<Value> {
    if !matches!(text.first()?, b'0'..=b'9' | b'-') {
        return None;
    }
    if let Some(small) = digits(text) {
        return Some(Value::Int(small));
    }
    let text = str::from_utf8(text).ok()?;
    let integer = text.parse().map(Value::Int).or_else(|_| text.parse().map(Value::Uint));
    integer.ok().or_else(|| text.parse().ok().map(Value::float))
}

/// Up to 18 decimal digits and nothing else.
#[inline(always)]
pub(in crate::formats) fn digits(text: &[u8]) -> Option<i64> {
    (1..=18).contains(&text.len()).then_some(())?;
    text.iter().try_fold(0, |value, byte| byte.is_ascii_digit().then(|| value * 10 + i64::from(byte - b'0')))
}

pub(super) fn unquote(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\"")).unwrap_or(text)
}

/// Microseconds, in any spelling and perhaps in quotes, to the nearest nanosecond.
#[inline(always)]
pub(super) fn micros_to_ns(text: &[u8]) -> Option<i128> {
    let usual = || match text {
        [whole @ .., b'.', a, b, c] => Some((digits(whole)?, digits(&[*a, *b, *c])?)),
        whole => Some((digits(whole)?, 0)),
    };
    match usual() {
        Some((whole, fraction)) => Some(i128::from(whole) * 1000 + i128::from(fraction)),
        None => scaled(str::from_utf8(unquote(text)).ok()?, 3),
    }
}

/// A decimal number times ten to the power `shift`, rounded half away from zero.
pub(in crate::formats) fn scaled(text: &str, shift: i64) -> Option<i128> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all_digits = whole.bytes().chain(fraction.bytes());
    if mantissa.trim_matches('.').is_empty() || !all_digits.clone().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let leading_zeros = all_digits.clone().take_while(|&byte| byte == b'0').count();
    let mut significant =
        all_digits.skip(leading_zeros).map(|byte| i128::from(byte - b'0')).chain(std::iter::repeat(0));
    let length = whole.len() as i64 - leading_zeros as i64 + i64::from(exponent.parse::<i32>().ok()?) + shift;
    let value = significant.by_ref().take(length.clamp(0, 36) as usize).fold(0, |value, digit| value * 10 + digit);
    let rounds_up = length >= 0 && significant.next() >= Some(5);
    Some(sign * (value + i128::from(rounds_up)).min(LARGEST_NS))
}

#[cfg(test)]
mod tests {
    use super::micros_to_ns;

    #[test]
    fn every_spelling_of_a_time_is_exact() {
        for (text, ns) in [
            ("1712867402348628.123", Some(1_712_867_402_348_628_123)),
            ("1.712867402348628123E+15", Some(1_712_867_402_348_628_123)),
            ("19000000000000000", Some(19_000_000_000_000_000_000)),
            ("0.2", Some(200)),
            ("100.69999999999999", Some(100_700)),
            ("\"12.50\"", Some(12_500)),
            ("-3", Some(-3000)),
            ("5e-4", Some(1)),
            ("5e-05", Some(0)),
            ("0e999", Some(0)),
            ("1e999", Some(super::LARGEST_NS)),
            ("null", None),
            ("1.2.3", None),
            ("", None),
        ] {
            assert_eq!(micros_to_ns(text.as_bytes()), ns, "{text}");
        }
    }
}
