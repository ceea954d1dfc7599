//! The other ways in which a controller writes a value when it stores its typed copy of an object.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::fields::{FieldPath, Step};
use crate::mask::decode_base64;

/// True for the values that a typed copy leaves out. `{}` is not one: it often selects one of several alternatives.
pub(super) fn is_zero(value: &Value) -> bool {
    *value == false || value.as_f64() == Some(0.0) || *value == "" || value.as_array().is_some_and(Vec::is_empty)
}

/// True if `declared` is only there for a controller to fill.
pub(super) fn is_placeholder(path: &FieldPath, declared: &Value) -> bool {
    let is_ca_bundle = matches!(path.0.last(), Some(Step::Field(name)) if name == "caBundle");
    match declared {
        Value::Null => true,
        Value::String(text) if is_ca_bundle => {
            !String::from_utf8_lossy(&decode_base64(text).unwrap_or_else(|| text.clone().into())).contains("-----BEGIN")
        }
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// True if `live` is the same duration, time or quantity as `declared`, in the form that Go prints.
pub(super) fn is_respelled(declared: &Value, live: &Value) -> bool {
    let declared = match declared {
        Value::String(text) => text.clone(),
        Value::Number(number) if live.is_number() => {
            return number.as_f64() == live.as_f64() && live.is_f64() != number.is_f64();
        }
        Value::Number(number) => number.to_string(),
        _ => return false,
    };
    let Some(live) = live.as_str() else { return false };
    fn same<T: PartialEq>(read: impl Fn(&str) -> Option<T>, texts: [&str; 2]) -> bool {
        read(texts[0]).is_some_and(|first| Some(first) == read(texts[1]))
    }
    let duration = |text: &str| if text == "0" { Some(SignedDuration::ZERO) } else { text.parse().ok() };
    // A quantity is printed without a decimal point, so the versions 1.10 and 1.1 are not taken for one.
    live.ends_with('s') && same(duration, [&declared, live])
        || same(|text| text.parse::<Timestamp>().ok(), [&declared, live])
        || !live.contains('.') && same(nanos, [&declared, live])
}

/// A quantity, in billionths.
fn nanos(text: &str) -> Option<u128> {
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let place = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|at| at as u32);
    let unit = match place(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        Some(power) => 1024u128.pow(power) * 1_000_000_000,
        None => 1000u128.pow(place(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"])?),
    };
    let scaled = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(unit)?;
    let divisor = 10u128.checked_pow(u32::try_from(fraction.len()).ok()?)?;
    (scaled % divisor == 0).then_some(scaled / divisor)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_same_value_is_a_respelling() {
        let same = json!([
            ["48h", "48h0m0s"],
            ["90m", "1h30m0s"],
            ["1.5h", "1h30m0s"],
            ["0", "0s"],
            ["1000m", "1"],
            [0.5, "500m"],
            [2, "2"],
            ["1024Mi", "1Gi"],
            ["1.5Gi", "1536Mi"],
            ["2030-01-01T01:00:00+01:00", "2030-01-01T00:00:00Z"],
            [1.0, 1],
        ]);
        let other = json!([
            ["48h", "47h0m0s"],
            ["1.10", "1.1"],
            ["1G", "1Gi"],
            ["a", "A"],
            ["1", 1],
            [true, "true"],
            ["", "0"],
            [1, 2],
            ["9".repeat(60), "9".repeat(61)],
        ]);
        for (pairs, expected) in [(same, true), (other, false)] {
            for pair in pairs.as_array().unwrap() {
                assert_eq!(is_respelled(&pair[0], &pair[1]), expected, "{pair}");
            }
        }
    }

    #[test]
    fn a_ca_bundle_without_a_certificate_is_a_placeholder() {
        let bundle = FieldPath::of(&["clientConfig", "caBundle"]);
        assert!(is_placeholder(&bundle, &json!("Cg==")));
        assert!(!is_placeholder(&bundle, &json!("LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0t")));
        assert!(!is_placeholder(&FieldPath::of(&["data", "a"]), &json!("Cg==")));
    }
}
