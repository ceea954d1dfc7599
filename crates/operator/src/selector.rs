//! Parses label selectors in kubectl's syntax.

use std::str::FromStr;

use kube::core::Expression;

/// Which GitSources an operator works on. The default is all.
#[derive(Clone, Debug, Default)]
pub struct Selector(pub(crate) kube::core::Selector);

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut depth = 0;
        let terms = text.split(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        });
        let read = |term: &str| {
            expression(term.trim()).ok_or_else(|| {
                format!("write terms such as a=b, a!=b, a, !a, a in (b,c) or a notin (b,c), not '{term}'")
            })
        };
        terms.map(read).collect::<Result<_, _>>().map(Self)
    }
}

fn expression(term: &str) -> Option<Expression> {
    let word = |text: &str| {
        Some(text.trim().to_owned())
            .filter(|word| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)))
    };
    let key = |text: &str| word(text).filter(|key| !key.is_empty());
    let set = |text: &str| {
        text.trim()
            .strip_prefix('(')?
            .strip_suffix(')')?
            .split(',')
            .map(word)
            .collect::<Option<std::collections::BTreeSet<_>>>()
    };
    let operator = ["!=", "==", "=", " notin", " in"]
        .into_iter()
        .find_map(|operator| Some((operator, term.split_once(operator)?)));
    Some(match operator {
        Some((" notin", (name, values))) => Expression::NotIn(key(name)?, set(values)?),
        Some((" in", (name, values))) => Expression::In(key(name)?, set(values)?),
        Some(("!=", (name, value))) => Expression::NotEqual(key(name)?, word(value)?),
        Some((_, (name, value))) => Expression::Equal(key(name)?, word(value)?),
        None if let Some(name) = term.strip_prefix('!') => Expression::DoesNotExist(key(name)?),
        None => Expression::Exists(key(term)?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use kube::core::SelectorExt;

    #[test]
    fn every_form_of_term_is_read_and_a_mistake_is_refused() {
        let labels = [("a", "1"), ("x.io/b", "in")].map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let selects = |text: &str| text.parse::<Selector>().map(|selector| selector.0.matches(&labels)).ok();
        for text in ["a=1", "a == 1, x.io/b = in", "a in (1, 2),c notin (1),!c,a", "c!=1"] {
            assert_eq!(selects(text), Some(true), "{text}");
        }
        for text in ["a=2", "!a", "c", "a notin (1,2)"] {
            assert_eq!(selects(text), Some(false), "{text}");
        }
        for text in ["", "a,", "=1", "a in 1", "a in (1", "a b", "a=1=2"] {
            assert_eq!(selects(text), None, "{text}");
        }
    }
}
