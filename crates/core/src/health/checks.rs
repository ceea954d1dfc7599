//! `spec.healthChecks`, ready to be evaluated.

use std::collections::HashMap;

use mooring_api::HealthCheck;
use serde_json::Value;

use super::{State, Unhealthy, explain, require};
use crate::expression::Expression;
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
        let unmet = object.list("/status/conditions").iter().find(|condition| condition["status"] == "False");
        let tell =
            |head: &str| unmet.map_or(head.to_owned(), |condition| format!("{head}, and {}", explain(condition)));
        Some(State(object).is_up_to_date().and_then(|()| match healthy.holds(object) {
            _ if failed.as_ref().is_some_and(|failed| failed.holds(object) == Ok(true)) => {
                Err(Unhealthy::failed(tell("has failed by its health check")))
            }
            Ok(met) => require(met, &tell("does not pass its health check")),
            // A new object has no status yet.
            Err(cause) => Err(Unhealthy::progressing(format!("does not pass its health check: {cause}"))),
        }))
    }
}
