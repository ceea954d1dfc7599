//! `spec.healthChecks`, ready to be evaluated.

use std::collections::HashMap;

use mooring_api::HealthCheck;
use serde_json::Value;

use super::{State, Unhealthy, explain, require, without_outdated_conditions};
use crate::expression::{EvaluationError, Expression};
use crate::id::GroupKind;
use crate::object::Object;

/// The checks of one source: for each kind, when it is healthy and when it has failed.
#[derive(Clone, Debug, Default)]
pub struct HealthChecks(HashMap<GroupKind, (Expression, Option<Expression>)>);

impl HealthChecks {
    /// Reads the checks. The error names the first that cannot be used.
    pub fn new(checks: &[HealthCheck]) -> Result<Self, String> {
        let mut read = HashMap::new();
        for (index, HealthCheck { group, kind, healthy, failed, .. }) in checks.iter().enumerate() {
            let parse =
                |field, text: &str| text.parse().map_err(|cause| format!("spec.healthChecks[{index}].{field} {cause}"));
            let expressions =
                (parse("healthy", healthy)?, failed.as_deref().map(|text| parse("failed", text)).transpose()?);
            if read.insert(GroupKind::new(group, kind), expressions).is_some() {
                return Err(format!("spec.healthChecks[{index}] is the second for {kind}; join the two with &&"));
            }
        }
        Ok(Self(read))
    }

    /// Whether there is a check for this kind.
    pub fn covers(&self, kind: &GroupKind) -> bool {
        self.0.contains_key(kind)
    }

    /// The object's health, if there is a check for its kind.
    pub fn assess(&self, kind: &GroupKind, object: &Value) -> Option<Result<(), Unhealthy>> {
        let (healthy, failed) = self.0.get(kind)?;
        let object = &*without_outdated_conditions(kind, object);
        let unmet = object.list("/status/conditions").iter().find(|condition| condition["status"] == "False");
        let tell =
            |head: &str| unmet.map_or(head.to_owned(), |condition| format!("{head}, and {}", explain(condition)));
        let refusal =
            |field| Unhealthy::failed(format!("cannot be checked by `{field}`: {}", EvaluationError::TooCostly));
        Some(State(object).is_up_to_date().and_then(|()| {
            match failed.as_ref().map(|failed| failed.evaluate(object, &mut 0)) {
                Some(Ok(true)) => return Err(Unhealthy::failed(tell("has failed by its health check"))),
                Some(Err(EvaluationError::TooCostly)) => return Err(refusal("failed")),
                _ => {}
            }
            match healthy.evaluate(object, &mut 0) {
                Ok(met) => require(met, &tell("does not pass its health check")),
                Err(EvaluationError::TooCostly) => Err(refusal("healthy")),
                // A new object has no status yet.
                Err(cause) => Err(Unhealthy::progressing(format!("does not pass its health check: {cause}"))),
            }
        }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn assess(healthy: &str, failed: &str, object: &Value) -> Result<(), Unhealthy> {
        let check = serde_json::from_value(json!({"kind": "Kite", "healthy": healthy, "failed": failed})).unwrap();
        HealthChecks::new(&[check]).unwrap().assess(&GroupKind::new("", "Kite"), object).unwrap()
    }

    #[test]
    fn a_condition_of_an_older_generation_neither_passes_nor_fails_a_check() {
        let check = |status: &str, seen: Value| {
            let condition = json!({"type": "Flying", "status": status, "observedGeneration": seen});
            let object = json!({"metadata": {"generation": 2}, "status": {"conditions": [condition]}});
            let all =
                |wanted| format!("status.conditions.filter(c, c.type == 'Flying').all(c, c.status == '{wanted}')");
            assess(&all("True"), &all("False"), &object).map_err(|state| state.fails_at.is_some())
        };
        assert_eq!(check("True", json!(2)), Ok(()));
        assert_eq!(check("False", json!("2")), Err(true));
        assert_eq!(check("True", json!("1")), Err(false));
        assert_eq!(check("False", json!(1)), Err(false));
    }

    #[test]
    fn a_check_that_costs_too_much_fails_and_says_so() {
        let object = json!({"data": Value::from_iter((0..2000).map(|key| (key.to_string(), "")))});
        let costly = "data.all(a, data.all(b, true))";
        for (healthy, failed) in [(costly, "false"), ("true", costly)] {
            let state = assess(healthy, failed, &object).unwrap_err();
            assert!(state.fails_at.is_some());
            assert!(state.message.contains("costs too much"), "{}", state.message);
        }
    }
}
