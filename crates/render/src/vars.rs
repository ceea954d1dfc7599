//! `${vars.NAME}` in the strings of an object, and the condition under which it is rendered.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mooring_api::names;
use mooring_core::expression::Expression;
use mooring_core::mask::decode_base64;
use mooring_core::object::Object;
use regex::Regex;
use serde_json::{Value, json};

use crate::{limits, object};

/// A variable's value, by where it comes from.
#[derive(Clone, PartialEq)]
pub enum Var {
    /// The spec or a ConfigMap.
    Plain(String),
    /// A Secret.
    Secret(String),
    /// A field of a live object.
    Observed(String),
    /// The same, but this field is not set yet.
    Awaited(String),
}

type Vars = BTreeMap<String, Var>;

#[allow(clippy::unwrap_used, reason = "the pattern is fixed")]
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?<escape>\$)?\$\{(?:vars\.(?<name>[-.\w]+)|(?<type>int|bool)\(vars\.(?<typed>[-.\w]+)\))\}").unwrap()
});

/// The results of `mooring.dev/when` in one render. Each expression is evaluated once.
#[derive(Default)]
pub(crate) struct Conditions {
    results: HashMap<String, Result<bool, String>>,
    cost: usize,
}

impl Conditions {
    /// Whether the object's `when` holds. The cluster's running state has no say in what exists.
    pub(crate) fn is_wanted(&mut self, object: &Value, vars: &Vars) -> Result<bool, String> {
        let source = match &object["metadata"]["annotations"][names::WHEN] {
            Value::Null => return Ok(true),
            Value::String(source) => source,
            _ => return Err(format!("{} must be a string; put it in quotes", names::WHEN)),
        };
        if let Some(result) = self.results.get(source) {
            return result.clone();
        }
        let result = self.evaluate(source, vars);
        self.results.insert(source.clone(), result.clone());
        result
    }

    fn evaluate(&mut self, source: &str, vars: &Vars) -> Result<bool, String> {
        if self.cost > limits::CONDITIONS_COST {
            return Err(format!("the different values of {} cost too much together; use fewer", names::WHEN));
        }
        self.cost += limits::CONDITION_BYTE_COST * source.len();
        let expression: Expression = source.parse().map_err(|error| format!("{} {error}", names::WHEN))?;
        let mut readable = serde_json::Map::new();
        for (name, var) in vars {
            match var {
                Var::Plain(value) | Var::Secret(value) => {
                    // The variables are copied for each evaluation.
                    self.cost += 2 + value.len() / 256;
                    readable.insert(name.clone(), value.as_str().into());
                }
                _ if source.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name) => {
                    return Err(format!("{} cannot read {name}, which comes from an objectRef", names::WHEN));
                }
                _ => {}
            }
        }
        let result = expression.evaluate(&json!({"vars": readable}), &mut self.cost);
        result.map_err(|error| format!("{}: {error}", names::WHEN))
    }
}

/// Whether the object's `when` is an expression, whatever it comes to.
pub(crate) fn is_readable(object: &Value) -> bool {
    object.annotation(names::WHEN).is_some_and(|source| source.parse::<Expression>().is_ok())
}

/// The references to variables in `value`, as they are written.
pub(crate) fn references(value: &Value) -> Vec<String> {
    REFERENCE.find_iter(&value.to_string()).map(|found| found.as_str().to_owned()).collect()
}

/// Keeps text that looks like a variable from being taken for one.
pub(crate) fn escape(text: &str) -> String {
    REFERENCE.replace_all(text, "$$$0").into()
}

/// Fills in the variables. Returns the field that one of them waits for, and leaves that one as it is written.
pub(crate) fn substitute(object: &mut Value, vars: &Vars, more: bool) -> Result<Option<String>, String> {
    for text in [object.name(), object.namespace()].into_iter().filter(|text| text.contains("vars.")) {
        let names = REFERENCE.captures_iter(text).filter_map(|found| found.name("name").or(found.name("typed")));
        for name in names.map(|name| name.as_str()) {
            if vars.get(name).is_some_and(|var| !matches!(var, Var::Plain(_))) {
                return Err(format!("{name} comes from a Secret or an objectRef, so it cannot be part of a name"));
            }
        }
    }
    let mut filler = Filler { vars, more, room: limits::OBJECT_BYTES, awaits: None };
    let is_secret = object::id(object).kind.is_secret();
    for (field, value) in object.as_object_mut().into_iter().flatten() {
        match value {
            Value::Object(entries) if is_secret && field == "data" => {
                entries.values_mut().try_for_each(|value| filler.encoded(value))?;
            }
            value => filler.value(value)?,
        }
    }
    Ok(filler.awaits)
}

struct Filler<'a> {
    vars: &'a Vars,
    /// Whether a variable that is not among them may yet exist.
    more: bool,
    /// How many more bytes may be filled in.
    room: usize,
    awaits: Option<String>,
}

impl Filler<'_> {
    fn value(&mut self, value: &mut Value) -> Result<(), String> {
        match value {
            Value::Object(map) => map.iter_mut().try_for_each(|(key, value)| {
                if key.contains("vars.") && REFERENCE.is_match(key) {
                    return Err(format!("the key {key} has a variable, and only values can"));
                }
                self.value(value)
            }),
            Value::Array(items) => items.iter_mut().try_for_each(|value| self.value(value)),
            Value::String(text) if text.contains("vars.") => self.text(text).map(|filled| *value = filled),
            _ => Ok(()),
        }
    }

    /// Charts and generators encode a Secret's text before it gets here.
    fn encoded(&mut self, value: &mut Value) -> Result<(), String> {
        let decoded = value.as_str().and_then(decode_base64).and_then(|bytes| String::from_utf8(bytes).ok());
        let Some(text) = decoded.filter(|text| text.contains("vars.") && REFERENCE.is_match(text)) else {
            return self.value(value);
        };
        *value = STANDARD.encode(plain_text(self.text(&text)?)).into();
        Ok(())
    }

    fn text(&mut self, text: &str) -> Result<Value, String> {
        let (mut filled, mut done) = (String::new(), 0);
        for found in REFERENCE.captures_iter(text) {
            let whole = found.get_match();
            let name = found.name("name").or(found.name("typed")).map_or("", |name| name.as_str());
            let type_ = found.name("type").map(|type_| type_.as_str());
            let value = match self.vars.get(name) {
                _ if found.name("escape").is_some() => whole.as_str()[1..].into(),
                Some(Var::Plain(value) | Var::Secret(value) | Var::Observed(value)) => {
                    let too_large = || format!("its variables are larger than {}", limits::mib(limits::OBJECT_BYTES));
                    self.room = self.room.checked_sub(value.len()).ok_or_else(too_large)?;
                    typed(value, type_)
                        .ok_or_else(|| format!("the variable {name} is no {}", type_.unwrap_or_default()))?
                }
                Some(Var::Awaited(field)) => {
                    self.awaits = Some(field.clone());
                    whole.as_str().into()
                }
                None if self.more => {
                    self.awaits = Some(format!("the variable {name}"));
                    whole.as_str().into()
                }
                None => {
                    let written = whole.as_str();
                    return Err(format!(
                        "there is no variable {name}; add it to spec.vars, or write ${written} to keep this text"
                    ));
                }
            };
            if whole.len() == text.len() {
                return Ok(value);
            }
            filled.extend([&text[done..whole.start()], &plain_text(value)]);
            done = whole.end();
        }
        Ok((filled + &text[done..]).into())
    }
}

fn typed(value: &str, type_: Option<&str>) -> Option<Value> {
    match type_ {
        Some("int") => value.trim().parse::<i64>().ok().map(Into::into),
        Some(_) => value.trim().to_ascii_lowercase().parse::<bool>().ok().map(Into::into),
        None => Some(value.into()),
    }
}

fn plain_text(value: Value) -> String {
    if let Value::String(text) = value { text } else { value.to_string() }
}
