//! `spec.ignore`, ready to be matched.

use mooring_api::IgnoreRule;
use serde_json::Value;
use wildmatch::WildMatch;

use crate::fields::Pattern;
use crate::id::ObjectId;

/// The most steps that the rules may take on one object. It is a second of work at worst.
const STEPS: usize = 200_000_000;

/// The rules of one source.
#[derive(Clone, Debug, Default)]
pub struct IgnoreRules(Vec<Rule>);

#[derive(Clone, Debug)]
struct Rule {
    /// For group, kind, namespace and name.
    globs: [Option<WildMatch>; 4],
    patterns: Vec<Pattern>,
}

impl IgnoreRules {
    /// Reads the rules. The error names the first path that is none.
    pub fn new(rules: &[IgnoreRule]) -> Result<Self, String> {
        let read = |(index, rule): (usize, &IgnoreRule)| {
            let pattern =
                |path: &String| path.parse().map_err(|error| format!("spec.ignore[{index}]: {path}: {error}"));
            Ok(Rule {
                globs: [&rule.group, &rule.kind, &rule.namespace, &rule.name]
                    .map(|glob| glob.as_deref().map(WildMatch::new_case_insensitive)),
                patterns: rule.paths.iter().map(pattern).collect::<Result<_, String>>()?,
            })
        };
        rules.iter().enumerate().map(read).collect::<Result<_, _>>().map(Self)
    }

    /// True if there are no rules.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// True if the rules take at most this many comparisons of two characters on `object`.
    pub fn take_at_most(&self, steps: usize, id: &ObjectId, object: &Value) -> bool {
        self.patterns(id)
            .try_fold(steps, |left, it| Some(it.steps_left_after(object, left)).filter(|left| *left > 0))
            .is_some()
    }

    /// Fails if the rules would take too long on `object`.
    pub fn check_cost(&self, id: &ObjectId, object: &Value) -> Result<(), String> {
        if self.take_at_most(STEPS, id, object) {
            return Ok(());
        }
        Err("spec.ignore takes too long on this object; use fewer paths or wildcards, or limit rules by kind and name"
            .into())
    }

    pub(super) fn patterns<'a>(&'a self, id: &'a ObjectId) -> impl Iterator<Item = &'a Pattern> {
        let parts = [&id.kind.group, &id.kind.kind, &id.namespace, &id.name];
        let applies = move |rule: &&Rule| {
            rule.globs.iter().zip(parts).all(|(glob, part)| glob.as_ref().is_none_or(|glob| glob.matches(part)))
        };
        self.0.iter().filter(applies).flat_map(|rule| &rule.patterns)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::id::GroupKind;

    fn rules(rules: serde_json::Value) -> Result<IgnoreRules, String> {
        IgnoreRules::new(&serde_json::from_value::<Vec<IgnoreRule>>(rules).unwrap())
    }

    #[test]
    fn each_selector_narrows_a_rule() {
        let rules = rules(json!([{"kind": "deployment", "name": "web-*", "paths": ["spec.replicas"]}])).unwrap();
        let count = |kind, name| rules.patterns(&ObjectId::new(GroupKind::parse(kind), "shop", name)).count();
        assert_eq!(count("Deployment.apps", "web-1"), 1);
        assert_eq!(count("Deployment.apps", "db"), 0);
        assert_eq!(count("StatefulSet.apps", "web-1"), 0);
    }

    #[test]
    fn a_bad_path_is_named() {
        let error = rules(json!([{"paths": ["a"]}, {"paths": ["/spec/replicas"]}])).unwrap_err();
        assert!(error.starts_with("spec.ignore[1]: /spec/replicas: this is a JSON pointer"), "{error}");
    }

    #[test]
    fn rules_that_would_take_too_long_on_an_object_are_refused() {
        let check = |paths: Vec<String>| {
            let rule: IgnoreRule = serde_json::from_value(serde_json::json!({"paths": paths})).unwrap();
            let keys = Value::from_iter((0..20_000).map(|key| (format!("key-{key}"), "")));
            let object = serde_json::json!({"data": keys, "list": ["a".repeat(1 << 20)]});
            let id = ObjectId::new(crate::id::GroupKind::new("", "ConfigMap"), "shop", "large");
            IgnoreRules::new(&[rule]).unwrap().check_cost(&id, &object)
        };
        assert_eq!(check(vec!["data.*".into(), "data.key-*7".into(), "list[=*b]".into()]), Ok(()));
        assert!(check(vec![format!("list[=*{}b]", "a".repeat(400))]).is_err());
        assert!(check(vec![format!("data.*{}", "a".repeat(400)); 64]).is_err());
    }
}
