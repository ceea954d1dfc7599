//! Versions and their ranges, as Helm and Flux write them.

use std::cmp::Ordering;
use std::str::FromStr;

use semver::Prerelease;
pub use semver::Version;

/// Reads a version that may start with `v` and may lack its last numbers, such as `v1.2`.
pub fn parse(text: &str) -> Option<Version> {
    partial(text).filter(|_| !text.split(['-', '+']).next().is_some_and(|head| head.contains(WILD))).map(|(v, _)| v)
}

/// Whether `text` is one whole version, and so as a range means only that.
pub fn is_exact(text: &str) -> bool {
    partial(text).is_some_and(|(_, given)| given == 3)
}

const WILD: [char; 3] = ['x', 'X', '*'];

/// The least version that `text` stands for, and how many of its numbers are given.
fn partial(text: &str) -> Option<(Version, usize)> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (head, tail) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let parts: Vec<_> = head.split('.').collect();
    let given = parts.iter().take_while(|part| part.strip_prefix(WILD) != Some(""));
    let numbers: Vec<u64> = given.map(|part| part.parse().ok()).collect::<Option<_>>().filter(|_| parts.len() <= 3)?;
    let [major, minor, patch] = [0, 1, 2].map(|at| numbers.get(at).unwrap_or(&0));
    Some((format!("{major}.{minor}.{patch}{tail}").parse().ok()?, numbers.len()))
}

/// A range such as `>=1.0.0 <2.0.0`, `1.x || ^2.1` or `1.2 - 1.4`.
#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    text: String,
    alternatives: Vec<Vec<Bound>>,
}

#[derive(Clone, Debug, PartialEq)]
struct Bound {
    operator: &'static str,
    version: Version,
    given: usize,
}

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let alternatives = text.split("||").map(bounds).collect::<Option<_>>();
        let complaint = || format!("{text} is no version range; write one such as 1.x, ^1.2 or '>=1.0.0 <2.0.0'");
        Ok(Self { text: text.to_owned(), alternatives: alternatives.ok_or_else(complaint)? })
    }
}

fn bounds(text: &str) -> Option<Vec<Bound>> {
    const SEPARATORS: [char; 2] = [' ', ','];
    let (mut rest, mut bounds) = (text.trim(), Vec::<Bound>::new());
    while !rest.is_empty() {
        let operators = [">=", "=>", "<=", "=<", "!=", "~>", "- ", ">", "<", "=", "~", "^", ""];
        let mut operator = operators.into_iter().find(|operator| rest.starts_with(operator))?;
        rest = rest[operator.len()..].trim_start();
        let (word, after) = rest.split_once(SEPARATORS).unwrap_or((rest, ""));
        if operator == "- " {
            (bounds.last_mut().filter(|from| from.operator.is_empty())?.operator, operator) = (">=", "<=");
        }
        let (version, given) = partial(word)?;
        bounds.push(Bound { operator, version, given });
        rest = after.trim_start_matches(SEPARATORS);
    }
    (!bounds.is_empty()).then_some(bounds)
}

impl Range {
    /// Whether `version` lies in the range. A pre-release does only beside a bound that has one, such as `>=1.0.0-0`.
    pub fn contains(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|bounds| {
            (version.pre.is_empty() || bounds.iter().any(|bound| bound.version.pre != Prerelease::EMPTY))
                && bounds.iter().all(|bound| bound.admits(version))
        })
    }
}

impl std::fmt::Display for Range {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

impl Bound {
    fn admits(&self, version: &Version) -> bool {
        let numbers = |version: &Version| [version.major, version.minor, version.patch];
        let (theirs, own) = (numbers(version), numbers(&self.version));
        let shares = |count: usize| theirs[..count.min(self.given)] == own[..count.min(self.given)];
        let exact = version.cmp_precedence(&self.version);
        let order = if self.given == 3 { exact } else { theirs[..self.given].cmp(&own[..self.given]) };
        match self.operator {
            ">=" | "=>" => exact.is_ge(),
            "<=" | "=<" => order.is_le(),
            ">" => order.is_gt(),
            "<" => exact.is_lt(),
            "!=" => order.is_ne(),
            "~" | "~>" => exact.is_ge() && shares(2),
            "^" => exact.is_ge() && shares(own.iter().position(|number| *number > 0).map_or(3, |at| at + 1)),
            _ => order == Ordering::Equal,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_mean_what_they_mean_to_helm_and_flux() {
        for (range, inside, outside) in [
            (">=1.0.0 <2.0.0", "1.0.0 v1.9.9 1.2 1.0.0+build", "0.9.9 2.0.0 1.5.0-rc.1"),
            (">= 1.0, < 2", "1.0.0 1.9.9", "2.0.0"),
            ("1.x", "1.0.0 1.7.2", "2.0.0 0.1.0"),
            ("*", "0.0.1 9.0.0", "1.0.0-rc.1"),
            ("v1.2.3", "1.2.3", "1.2.4"),
            ("1.2", "1.2.9", "1.3.0"),
            ("~1.2.3", "1.2.9", "1.2.2 1.3.0"),
            ("~1", "1.9.0", "2.0.0"),
            ("^1.2", "1.2.0 1.9.0", "1.1.0 2.0.0"),
            ("^0.2.3", "0.2.9", "0.3.0"),
            ("^0.0.3", "0.0.3", "0.0.4"),
            ("1.2 - 1.4", "1.2.0 1.4.9", "1.5.0"),
            ("1.x || >2.1", "1.1.0 2.2.0", "2.1.9"),
            (">=1.0.0-0 !=1.3.x", "1.0.0-rc.1 1.4.0-beta", "1.3.1 0.9.0"),
        ] {
            let contains = |version| range.parse::<Range>().unwrap().contains(&parse(version).unwrap());
            assert!(inside.split(' ').all(contains) && !outside.split(' ').any(contains), "{range}");
        }
    }

    #[test]
    fn words_are_neither_versions_nor_ranges() {
        for text in ["", "latest", ">=", "1.2.3.4", "1 ||", "- 2", "é"] {
            assert!(text.parse::<Range>().is_err() && parse(text).is_none(), "{text}");
        }
        assert!(parse("1.x").is_none() && is_exact("v1.2.3-x") && !is_exact("1.2"));
    }
}
