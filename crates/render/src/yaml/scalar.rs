//! What a scalar means.

use mooring_core::mask::decode_base64;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Scalar {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(String),
    /// The key `<<`.
    Merge,
}

impl Scalar {
    /// The meaning of `text`, which is `plain` if it has no quotes and is no block.
    pub(super) fn new(text: String, plain: bool, tag: Option<&str>) -> Result<Self, String> {
        let Some(tag) = tag else {
            return Ok(plain.then(|| resolve(&text)).flatten().unwrap_or(Self::Text(text)));
        };
        let name = tag.strip_prefix("tag:yaml.org,2002:").unwrap_or_default();
        match (name, resolve(&text)) {
            ("null", Some(found @ Self::Null))
            | ("bool", Some(found @ Self::Bool(_)))
            | ("int", Some(found @ Self::Int(_)))
            | ("float", Some(found @ Self::Float(_)))
            | ("merge", Some(found @ Self::Merge)) => Ok(found),
            ("float", Some(Self::Int(number))) => Ok(Self::Float(number as f64)),
            ("null" | "bool" | "int" | "float", _) => Err(format!("the value is no !!{name}")),
            ("binary", _) => (decode_base64(&text).and_then(|bytes| String::from_utf8(bytes).ok()).map(Self::Text))
                .ok_or_else(|| "the !!binary value is not the base64 of UTF-8 text; remove the tag".to_owned()),
            _ => Ok(Self::Text(text)),
        }
    }

    pub(super) fn into_value(self) -> Result<Value, String> {
        let finite =
            |float| number(float).ok_or_else(|| "JSON has no infinity or NaN; put the value in quotes".to_owned());
        match self {
            Self::Null => Ok(Value::Null),
            Self::Bool(value) => Ok(value.into()),
            Self::Int(value) => i64::try_from(value).map(Value::from).or_else(|_| finite(value as f64)),
            Self::Float(value) => finite(value),
            Self::Text(text) => Ok(text.into()),
            Self::Merge => Ok("<<".into()),
        }
    }

    /// The name that this makes as a key: `on` gives `true`, and `0x10` gives `16`.
    pub(super) fn into_key(self) -> Result<String, String> {
        match self {
            Self::Bool(value) => Ok(value.to_string()),
            Self::Int(value) if i64::try_from(value).is_ok() => Ok(value.to_string()),
            Self::Float(value) => Ok(go_float(value as f32)),
            Self::Text(text) => Ok(text),
            Self::Merge => Ok("<<".to_owned()),
            Self::Null | Self::Int(_) => {
                Err("this key is empty, null or too large a number; put it in quotes".to_owned())
            }
        }
    }
}

/// A float as kubectl sends it: one without a fraction is an integer.
pub(crate) fn number(float: f64) -> Option<Value> {
    // Through its shortest decimal form, as Go writes it.
    let integer = (float.fract() == 0.0).then(|| float.to_string().parse::<i64>().ok()).flatten();
    integer.map(Value::from).or_else(|| serde_json::Number::from_f64(float).map(Value::Number))
}

/// Go's `%g`.
pub(crate) fn go_float(float: impl std::fmt::Display + std::fmt::LowerExp) -> String {
    let scientific = format!("{float:e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        Some(_) => float.to_string(),
        None => scientific.to_lowercase().replace("inf", ".inf").replace("nan", ".nan"),
    }
}

/// Whether `text` without quotes would be read as text.
pub(crate) fn is_text(text: &str) -> bool {
    resolve(text).is_none()
}

/// What a plain scalar is, unless it is text.
fn resolve(text: &str) -> Option<Scalar> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Scalar::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Scalar::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Scalar::Bool(false),
        ".nan" | ".NaN" | ".NAN" => Scalar::Float(f64::NAN),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Scalar::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Scalar::Float(f64::NEG_INFINITY),
        "<<" => Scalar::Merge,
        _ if text.starts_with('.') => {
            let between_digits = |at: usize| {
                text[..at].ends_with(|c: char| c.is_ascii_digit())
                    && text[at + 1..].starts_with(|c: char| c.is_ascii_digit())
            };
            float(&text.replace('_', "")).filter(|_| text.match_indices('_').all(|(at, _)| between_digits(at)))?
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-') => {
            let digits = text.replace('_', "");
            integer(&digits).or_else(|| float(&digits))?
        }
        _ => return None,
    })
}

fn integer(text: &str) -> Option<Scalar> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    let value = if text.starts_with('-') { -magnitude } else { magnitude };
    (text == unsigned || i64::try_from(value).is_ok()).then_some(Scalar::Int(value))
}

fn float(text: &str) -> Option<Scalar> {
    // Rust's grammar is YAML's, but for the words `inf` and `nan`.
    text.parse().ok().filter(|float: &f64| float.is_finite()).map(Scalar::Float)
}
