//! The hooks that the working tree would run.

use std::sync::Arc;

use mooring_api::Occasion;
use mooring_core::hooks::{Effect, LastApplied, Revised, run_for, to_run};
use mooring_core::manifest::Manifest;
use mooring_core::order::Obstacle;
use mooring_engine::Change;

use super::Planner;
use crate::error::Error;
use crate::plan::{Action, Plan, Step};

impl Planner<'_> {
    /// Dry-runs the hooks, and adds them to `plan`, which has all other steps by now. Returns those that
    /// the caller may not dry-run.
    pub(super) async fn plan_hooks(&self, effect: Effect, plan: &mut Plan) -> Vec<Arc<Manifest>> {
        let mut denied = Vec::new();
        let remedies = self.remedies();
        for step in to_run(&self.target.hooks, self.occasion(effect, plan)) {
            let manifest = Arc::new(step.hook.instance("plan", step.position.part, &self.session.shared.key));
            let change = Change { manifest, previous: None, exists: false, autoscaled: false };
            match self.agent.check_creation(&change, &self.mask).await {
                Err(problem) if problem.obstacle == Obstacle::Denied => {
                    denied.push(step.hook.clone());
                    plan.changes.push(Step::of(Action::Run, &step.hook, &self.mask));
                }
                Err(problem) if step.hook.awaits.is_none() && !self.may_pass_later(&step.hook, &problem, &remedies) => {
                    // A hook that runs in several phases fails in each.
                    let message = Error::from(problem).message;
                    if !plan.errors.contains(&message) {
                        plan.errors.push(message);
                    }
                }
                _ => plan.changes.push(Step::of(Action::Run, &step.hook, &self.mask)),
            }
        }
        denied
    }

    fn occasion(&self, effect: Effect, plan: &Plan) -> Option<Occasion> {
        let key = &self.session.shared.key;
        let render = self.target.rendered();
        // The digests in status are keyed, so to the caller every render seems to differ from the applied one.
        let is_applied = match &self.previous {
            Some(previous) => previous.digest == self.target.digest,
            None => LastApplied::of(&self.status, render, key) != LastApplied::Nothing && !plan.has_changes(),
        };
        if is_applied {
            return None;
        }
        let next = Revised { render, is_provisional: self.target.is_provisional(), effect };
        run_for(&self.status, next, key, String::new).map(|run| run.occasion)
    }
}
